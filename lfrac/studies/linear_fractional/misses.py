"""Where U-GD and U-BFGS are far from the published cells, try other settings and readings of the listing.

All of them were chosen after seeing the published tables.
"""

import pandas as pd

from lfrac._arrays import Array
from lfrac.decisions.scoring import score
from lfrac.linear.losses import LN2
from lfrac.studies.baselines.inferred import erm
from lfrac.studies.linear_fractional.benchmark import METRICS, seeds, text
from lfrac.studies.linear_fractional.protocol import Hybrid, converged_svm, flags, split
from lfrac.studies.runner import dataset
from lfrac.studies.study import Row, Settings, Study, Trial
from lfrac.studies.summaries import means
from lfrac.utility import SurrogateUtility
from lfrac.utility.ascent import Ascent


class NaturalLogarithms(SurrogateUtility):
    """The ratio with every loss in natural logarithms. It is then no lower bound."""

    def __init__(self, metric: str, prior: float) -> None:
        super().__init__(metric, prior)
        self.slopes *= LN2

    def fraction(self, values: Array) -> tuple[Array, Array]:
        return super().fraction(LN2 * values)


def end_of_phase_one(ascent: Ascent) -> Array:
    """The first model whose numerator is positive, or the best one if there is none."""
    return next((step["theta"] for step in ascent.history if step["phase"] == 2), ascent.theta)


def _run(trial: Trial, settings: Settings) -> list[Row]:
    """The test metric of each variant, and the surrogate utility (to base 2) that it reached."""
    X, X_test, y, y_test = split(*dataset(trial["dataset"]), trial["seed"])
    start = erm(X, y, trial["seed"])
    shrunken = converged_svm(X, y)
    rows = []
    for metric in METRICS:
        hybrid = Hybrid(X, y, metric)
        natural = Hybrid(X, y, metric, NaturalLogarithms)
        by_rate = {rate: hybrid.gd(start, rate) for rate in (0.001, 0.1, 10)}
        models = {
            "ERM": start,
            **{f"GD, rate {rate}": ascent.theta for rate, ascent in by_rate.items()},
            "BFGS, 5 steps": hybrid.bfgs(start, steps=5).theta,
            "BFGS": hybrid.bfgs(start).theta,
            "SVM with ridge 0.01": shrunken,
            "GD from it, rate 0.1": hybrid.gd(shrunken, 0.1).theta,
            "BFGS from it, 10 steps": hybrid.bfgs(shrunken, steps=10).theta,
            "GD, rate 0.1, phase 1 alone": end_of_phase_one(by_rate[0.1]),
            "GD, rate 0.1, natural logarithms": natural.gd(start, 0.1).theta,
            "BFGS, natural logarithms": natural.bfgs(start).theta,
        }
        for name, theta in models.items():
            value = score(metric, y_test, flags(theta, X_test))
            utility = float(hybrid.utility(hybrid.profile.at(theta).values))
            rows.append({"metric": metric, "method": name, "value": value, "utility": utility})
    return rows


def _settings(quick: bool) -> Settings:
    if quick:
        return {"sets": ["phoneme"], "splits": [1, 1, 1]}
    return {"sets": ["adult", "cod-rna", "german.numer", "phoneme", "spambase", "w8a"], "splits": [20, 10, 3]}


def _trials(settings: Settings) -> list[Trial]:
    return [{"dataset": name, "seed": seed} for name in settings["sets"] for seed in seeds(name, settings)]


def _summary(trials: pd.DataFrame) -> str:
    return "\n\n".join(text(f"Test {metric}", means(rows).T) for metric, rows in trials.groupby("metric"))


MISSES = Study("table-misses", "why some cells are not as published", 3, _settings, _trials, _run, _summary)
