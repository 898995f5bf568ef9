"""Distributions whose best classifier is known, on which calibration and regret can be measured exactly."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn.base import clone

from lfrac._arrays import Array
from lfrac.metrics.names import resolve, score
from lfrac.metrics.thresholds import best_threshold
from lfrac.studies.runner import contained
from lfrac.utility.calibration import check_calibration
from lfrac.utility.classifier import SurrogateUtilityClassifier


class Atoms:
    """A distribution on finitely many points, each with its mass and its η = P(y = 1 | x).

    X has a column for each point, so a linear model is any function at all. The weights are the population.
    """

    def __init__(self, eta: ArrayLike, mass: ArrayLike) -> None:
        self.eta, self.mass = np.asarray(eta, float), np.asarray(mass) / np.sum(mass)
        self.points = np.eye(len(self.eta))
        self.y, self.weight = np.repeat([1, 0], len(self.eta)), np.r_[self.eta, 1 - self.eta]
        self.weight *= np.tile(self.mass, 2)

    @classmethod
    def gaussians(cls, prior: float, distance: float, points: int = 100) -> "Atoms":
        """Two unit Gaussians on a line, ``distance`` apart, on a grid."""
        x = np.linspace(-3.5, distance + 3.5, points)
        positive, negative = prior * norm.pdf(x - distance), (1 - prior) * norm.pdf(x)
        return cls(positive / (positive + negative), positive + negative)

    def f1(self, flagged: ArrayLike) -> float:
        return score("f1", self.y, np.tile(flagged, 2).astype(int), sample_weight=self.weight)

    def best_f1(self) -> float:
        return best_threshold(self.y, np.tile(self.eta, 2), sample_weight=self.weight).value

    def maximise(self, tau: float) -> tuple[float, Array]:
        """sup U_φ for F1, and the score of each point there. The ridge is too small to matter."""
        model = SurrogateUtilityClassifier(tau=tau, alpha=1e-12, standardize=False, tol=1e-6)
        with contained():  # the warning of a collapse is what is being studied
            model.fit(np.vstack([self.points] * 2), self.y, self.weight)
        if model.upper_bound_ - model.utility_ > 1e-4:
            raise RuntimeError(f"The surrogate utility was not maximised for tau={tau}.")
        return model.utility_, model.decision_function(self.points)

    def calibration(self, tau: float) -> dict[str, Any]:
        """The slides' condition, and the F1 lost if the dead zone is called negative, or positive."""
        utility, best = self.maximise(tau)[0], self.best_f1()
        holds, _, (low, high) = check_calibration("f1", tau, utility)
        found = {"sup U": utility, "condition": holds, "zone from": low, "zone to": high, "Bayes": best / 2}
        readings = {"regret, 0 is -": self.eta > high, "regret, 0 is +": self.eta >= low}
        return found | {name: max(0.0, best - self.f1(flagged)) for name, flagged in readings.items()}


class Mixture(NamedTuple):
    """Round Gaussian clusters in the plane. The first holds the positives."""

    shares: Sequence[float]
    centres: Sequence[tuple[float, float]]
    spreads: Sequence[float]

    def sample(self, rows: int, seed: int) -> tuple[Array, Array]:
        """Each cluster gets its share of the rows."""
        cluster = np.repeat(np.arange(len(self.shares)), np.rint(np.multiply(self.shares, rows)).astype(int))
        noise = np.random.default_rng(seed).normal(size=(len(cluster), 2))
        return np.array(self.centres)[cluster] + noise * np.array(self.spreads)[cluster, None], 1 * (
            cluster == 0
        )

    def f1(self, w: Array, b: float) -> float:
        """The population's F1 for the rule w·x + b > 0."""
        flagged = self.shares * norm.cdf((self.centres @ w + b) / self.spreads / (np.hypot(*w) + 1e-300))
        tp, fp, prior = flagged[0], flagged[1:].sum(), self.shares[0]
        return float(resolve("f1").formula(tp, fp, prior - tp, 1 - prior - fp))  # type: ignore[attr-defined]

    def best_line(self) -> tuple[Array, float]:
        """The best of the local optima from twelve directions."""
        starts = ([np.cos(angle), np.sin(angle), 0] for angle in np.arange(12) * np.pi / 6)
        runs = [minimize(lambda theta: -self.f1(theta[:2], theta[2]), start) for start in starts]
        theta = min(runs, key=lambda run: run.fun).x
        return theta[:2], theta[2]


def regrets(world: Mixture, models: Mapping[str, Any], sizes: Sequence[int], samples: int) -> pd.DataFrame:
    """How far the population's F1 of each linear model, fitted to a sample, is below the best line's."""
    best, rows = world.f1(*world.best_line()), []
    with contained():
        for n in sizes:
            for seed in range(samples):
                for name, model in models.items():
                    line = line_of(clone(model).fit(*world.sample(n, seed)))
                    rows.append({"rows": n, "seed": seed, "method": name, "value": best - world.f1(*line)})
    return pd.DataFrame(rows)


def line_of(model: Any) -> tuple[Array, float]:
    """w and b of a linear classifier, or of a `PluginClassifier` around one."""
    if not hasattr(model, "threshold_"):
        return model.coef_[0], model.intercept_[0]
    (w, b), cut = line_of(model.estimator_), model.threshold_
    return w, b - (np.log(cut / (1 - cut)) if hasattr(model.estimator_, "predict_proba") else cut)
