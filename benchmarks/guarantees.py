"""Check what is promised for given scores, on made-up populations whose true values are known.

python benchmarks/guarantees.py bounds      how often a bound holds, beside MAPIE from the extra `benchmarks`
python benchmarks/guarantees.py intervals   how often the intervals of operating_point cover the truth
"""

import warnings
from argparse import Namespace
from dataclasses import dataclass

import numpy as np
import pandas as pd
from common import main, show
from scipy.special import expit, logit, ndtr
from scipy.stats import sem

import lfrac

LEVEL = 0.95
SAMPLES = 1000


@dataclass(frozen=True)
class World:
    """Normal scores, higher by ``shift`` for the positives. A group shares a class and half its variance."""

    rows: int
    prior: float
    shift: float
    group_size: int = 1

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        group = np.arange(self.rows) // self.group_size
        y = (rng.random(group[-1] + 1) < self.prior)[group]
        noise = (rng.standard_normal(group[-1] + 1)[group] + rng.standard_normal(self.rows)) / np.sqrt(2)
        return y.astype(int), noise + self.shift * y, group

    def true(self, metric: str, threshold: float | np.ndarray) -> np.ndarray:
        tp = self.prior * ndtr(self.shift - threshold)
        fp = (1 - self.prior) * ndtr(-threshold)
        return lfrac.metrics.resolve(metric).of_counts(
            np.array([tp, fp, self.prior - tp, 1 - self.prior - fp])
        )

    def best_threshold(self, metric: str, constraint: lfrac.Constraint | None) -> float:
        grid = np.linspace(-2, 5, 7001)
        allowed = constraint is None or self.true(constraint.metric, grid) >= constraint.at_least
        return grid[np.where(allowed, self.true(metric, grid), -np.inf).argmax()]

    def probability(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.shift * (scores - self.shift / 2) + logit(self.prior))

    def score(self, probability: float) -> float:
        return (logit(probability) - logit(self.prior)) / self.shift + self.shift / 2


# The bounded metric, its bound, the objective, and the same risk and level in MAPIE's terms.
BOUNDS = [
    ("precision", {"at_least": 0.7}, "recall", ("precision", 0.7)),
    ("recall", {"at_least": 0.8}, "specificity", ("recall", 0.8)),
    ("specificity", {"at_least": 0.95}, "recall", ("fpr", 0.05)),
    ("positive_rate", {"at_most": 0.1}, "recall", ("predicted_positive_fraction", 0.1)),
]
BOUND_WORLDS = [World(500, 0.3, 2.0), World(2000, 0.1, 2.0)]
ORDERING_SHARE = 0.3
# A paired mean needs fewer samples than a share does, and MAPIE takes over a second to learn an order.
PEER_SAMPLES = {"bonferroni_holm": 250, "fixed_sequence": 250, "split_fixed_sequence": 20}

INTERVALS = [
    (World(200, 0.3, 1.5), "f1", None),
    (World(1000, 0.03, 2.0), "f1", None),
    (World(5000, 0.1, 1.5), "mcc", None),
    (World(1000, 0.3, 2.0), "recall", lfrac.Constraint("precision", at_least=0.8)),
    (World(1000, 0.3, 1.5, group_size=10), "f1", None),
]


def threshold_of_lfrac(y: np.ndarray, scores: np.ndarray, objective: str, bound: lfrac.Constraint) -> float:
    try:
        return lfrac.best_threshold(y, scores, objective, constraint=bound).threshold
    except ValueError:  # the rows cannot show the bound
        return np.nan


def threshold_of_mapie(world: World, y: np.ndarray, scores: np.ndarray, risk: tuple, method: str) -> float:
    """It gets the true probabilities, which suit its grid of thresholds."""
    from mapie.risk_control import BinaryClassificationController

    controller = BinaryClassificationController(
        lambda p: np.column_stack([1 - p, p]),
        *risk,
        confidence_level=LEVEL,
        best_predict_param_choice="fpr" if risk[0] == "recall" else "recall",
        fwer_method=method,
    )
    with warnings.catch_warnings(action="ignore"):
        p, first = world.probability(scores), 0
        if method == "split_fixed_sequence":  # some rows are spent on the order of the tests
            first = int(ORDERING_SHARE * len(y))
            controller.learn_fixed_sequence_order(p[:first], y[:first])
        chosen = controller.calibrate(p[first:], y[first:]).best_predict_param
    return np.nan if chosen is None else world.score(chosen)


def bounds(options: Namespace) -> None:
    """A refusal breaks no bound, and reaches an objective of 0."""
    records = []
    for world in BOUND_WORLDS:
        drawn = [world.draw(np.random.default_rng([0, k]))[:2] for k in range(options.splits or SAMPLES)]
        for metric, limit, objective, risk in BOUNDS:
            bound = lfrac.Constraint(metric, confidence=LEVEL, **limit)
            thresholds = np.array([threshold_of_lfrac(*rows, objective, bound) for rows in drawn])
            true = world.true(metric, thresholds)
            broken = (true < limit.get("at_least", 0)) | (true > limit.get("at_most", 1))
            reached = np.nan_to_num(world.true(objective, thresholds))
            record = {"bound": metric, "rows": world.rows, "positive": world.prior, "objective": objective}
            record |= {
                "held": 1 - broken.mean(),
                "refused": np.isnan(thresholds).mean(),
                "mean": reached.mean(),
            }
            in_order = "split_fixed_sequence" if metric == "precision" else "fixed_sequence"
            for name, method in (("MAPIE", "bonferroni_holm"), ("MAPIE in order", in_order)):
                theirs = [
                    threshold_of_mapie(world, *rows, risk, method) for rows in drawn[: PEER_SAMPLES[method]]
                ]
                gain = reached[: len(theirs)] - np.nan_to_num(world.true(objective, np.array(theirs)))
                record |= {f"gain over {name}": gain.mean(), f"its error ({name})": sem(gain)}
            records.append(record)
    table = pd.DataFrame(records)
    show("Bounds at a confidence of 0.95", table.round(3).set_index("bound"))


def intervals(options: Namespace) -> None:
    records = []
    for world, metric, constraint in INTERVALS:
        trials, best = [], world.best_threshold(metric, constraint)
        for k in range(options.splits or SAMPLES):
            y, scores, group = world.draw(np.random.default_rng([0, k]))
            groups = group if world.group_size > 1 else None
            point = lfrac.operating_point(
                y, scores, metric, constraint=constraint, groups=groups, random_state=k
            )
            true = world.true(metric, point.threshold)
            low, high = point.value_interval
            trials.append(
                {"covered": low <= true <= high, "width": high - low}
                | {"apparent bias": point.apparent_value - true, "bias": point.value - true}
                | {"threshold covered": point.threshold_interval[0] <= best <= point.threshold_interval[1]}
            )
        case = {"rows": world.rows, "positive": world.prior, "group size": world.group_size, "metric": metric}
        records.append(case | pd.DataFrame(trials).mean().to_dict())
    table = pd.DataFrame(records)
    show("95% intervals of the value", table.round(3).set_index("metric"))


if __name__ == "__main__":
    main(__doc__, {"bounds": bounds, "intervals": intervals})
