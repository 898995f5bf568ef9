"""The methods that ours are measured against, as scikit-learn estimators.

The talks' baselines take X as it is unless told to standardise: the first talk scales to [0, 1] beforehand.
Their hinge and logistic fits run on our Newton engine, which the tests check against scikit-learn's solvers.
"""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import validate_data

from lfrac._estimators.base import LINEAR_INPUT, Classifier, LinearClassifier, generator
from lfrac._estimators.folds import splits
from lfrac._estimators.plugin import PluginClassifier
from lfrac._estimators.scoring import scorer
from lfrac._math.checks import Array
from lfrac._math.design import Design
from lfrac._math.losses import LN2, LOSSES
from lfrac._math.metric import Metric
from lfrac._math.names import MetricLike, resolve
from lfrac._math.profile import SurrogateProfile
from lfrac._math.thresholds import Sweep, ranking_threshold
from lfrac._solvers.newton import weighted_fit
from lfrac._solvers.threads import one_thread

ALPHAS = (1e-1, 1e-3, 1e-5)
LEVELS = np.linspace(1e-3, 1 - 1e-3, 20)  # the costs of W-ERM, and the thresholds of Plug-in
CS = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1e4)
SCIKIT_LEARN_SCORERS = {
    **{name: name for name in ("f1", "jaccard", "accuracy", "balanced_accuracy")},
    "mcc": "matthews_corrcoef",
}


def cost_sensitive_fit(
    design: Design, loss: str, alpha: float, cost: float = 0.5, tol: float = 1e-6
) -> Array:
    """Minimise mean(c·φ(y·f(x))) + (α/2)‖w‖², with c = 2(1 - cost) on positives and 2·cost on negatives.

    φ is the hinge, or the logistic loss in natural logarithms. The result is for unscaled rows.
    """
    weights = 2 * np.array([(1 - cost) * design.prior, cost * (1 - design.prior)])
    weights *= LN2 if loss == "logistic" else 1
    profile = SurrogateProfile.on(design, LOSSES[loss], alpha / weights.sum())
    descent = weighted_fit(profile, weights, tol * weights.min())
    if not descent.converged:
        warnings.warn(f"A baseline's {loss} fit stopped early.", ConvergenceWarning, stacklevel=2)
    return design.original(descent.point.theta)


class _Baseline(LinearClassifier):
    standardize: bool

    def fit(self, X: Any, y: ArrayLike) -> Self:
        metric = self._objective()
        X = validate_data(self, X, **LINEAR_INPUT)
        with one_thread():
            self._set_model(self._train(X, self._labels(y, None, X.shape[0])[0], metric))
        return self

    def _train(self, X: Any, y: Array, metric: Metric) -> Array:
        raise NotImplementedError

    def _design(self, X: Any, y: Array) -> Design:
        return Design(X, y, centre=True, scale=self.standardize)  # the intercept is free, so centring is too


class ERM(_Baseline):
    """The first talk's plain baseline: a linear SVM. The metric serves only ``score``."""

    def __init__(
        self,
        metric: MetricLike = "f1",
        *,
        alpha: float = 1e-2,
        standardize: bool = False,
        pos_label: Any = None,
    ) -> None:
        self.metric, self.alpha, self.standardize, self.pos_label = metric, alpha, standardize, pos_label

    def _train(self, X: Any, y: Array, metric: Metric) -> Array:
        return cost_sensitive_fit(self._design(X, y), "hinge", self.alpha)


class _HeldOut(_Baseline):
    """Choose ``alpha_`` on a 4:1 split, then ``level_`` among 20 on a 9:1 split, then fit all rows.

    The Jaccard index rises with F1, so the two select the same model, and one fit serves both tables.
    """

    def __init__(
        self,
        metric: MetricLike = "f1",
        *,
        standardize: bool = False,
        pos_label: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.metric, self.standardize = metric, standardize
        self.pos_label, self.random_state = pos_label, random_state

    def _train(self, X: Any, y: Array, metric: Metric) -> Array:
        rng = generator(self.random_state)
        train, test = _hold_out(y, 1 / 5, rng)
        design = self._design(X[train], y[train])
        # A penalty is judged by the best cut-off of its ranking, since the level is still to be chosen.
        sweeps = (Sweep(y[test], _scores(X[test], self._ranker(design, alpha))) for alpha in ALPHAS)
        self.alpha_ = _best(ALPHAS, [np.nanmax(metric.sign * sweep.values(metric)) for sweep in sweeps])
        train, test = _hold_out(y, 1 / 10, rng)
        scores = _scores(X[test], self._models(self._design(X[train], y[train]), LEVELS))
        self.level_ = _best(LEVELS, metric.sign * metric.evaluate(y[test], scores))
        return self._models(self._design(X, y), np.array([self.level_]))[0]

    def _ranker(self, design: Design, alpha: float) -> Array:
        raise NotImplementedError

    def _models(self, design: Design, levels: Array) -> Array:
        raise NotImplementedError


class WeightedERM(_HeldOut):
    """The first talk's W-ERM: a linear SVM whose cost of a false positive, ``level_``, is tuned."""

    def _ranker(self, design: Design, alpha: float) -> Array:
        return cost_sensitive_fit(design, "hinge", alpha, design.prior, tol=1e-3)  # classes weigh the same

    def _models(self, design: Design, levels: Array) -> Array:
        tol = 1e-3 if len(levels) > 1 else 1e-5  # candidates need only be ranked
        return np.array([cost_sensitive_fit(design, "hinge", self.alpha_, cost, tol) for cost in levels])


class PlugIn(_HeldOut):
    """The first talk's Plug-in: logistic regression whose threshold of probability, ``level_``, is tuned."""

    def _ranker(self, design: Design, alpha: float) -> Array:
        return cost_sensitive_fit(design, "logistic", alpha)

    def _models(self, design: Design, levels: Array) -> Array:
        models = np.tile(self._ranker(design, self.alpha_), (len(levels), 1))
        models[:, -1] -= logit(levels)
        return models


class KarPRBEP(_Baseline):
    """The convex PRBEP surrogate of Kar, Narasimhan and Jain (2015), with ``alpha_`` cross-validated:

        Σᵢ max(0, 1 + i-th highest negative score - i-th lowest positive score) / n₊ + (α/2)‖w‖².

    By duality the sum is the least, over b, of Σ max(0, 1/2 - y(s + b)) on all rows. So it is solved exactly,
    as an SVM in 2w.
    """

    def __init__(
        self,
        metric: MetricLike = "prbep",
        *,
        alphas: Sequence[float] = (10, 1, 1e-1, 1e-2, 1e-3, 1e-4),
        cv: Any = 3,
        standardize: bool = True,
        pos_label: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.metric, self.alphas, self.cv, self.standardize = metric, alphas, cv, standardize
        self.pos_label, self.random_state = pos_label, random_state

    def _train(self, X: Any, y: Array, metric: Metric) -> Array:
        def solve(design: Design, alpha: float, tol: float) -> Array:
            return cost_sensitive_fit(design, "hinge", alpha * design.prior / 2, tol=tol) / 2

        values = np.zeros(len(self.alphas))
        for train, test in splits(self.cv, X, y, None, None, self.random_state) if len(values) > 1 else ():
            design = self._design(X[train], y[train])
            models = np.array([solve(design, alpha, 1e-4) for alpha in self.alphas])
            values += metric.sign * metric.evaluate(y[test], _scores(X[test], models))
        self.alpha_ = _best(self.alphas, values)
        theta = solve(self._design(X, y), self.alpha_, 1e-6)
        theta[-1] -= ranking_threshold(metric, y, _scores(X, theta), None, None)
        return theta


def logistic(*, centre: bool = True) -> Pipeline:
    """Logistic regression on standardised features. Sparse ones need ``centre=False``."""
    return make_pipeline(StandardScaler(with_mean=centre), LogisticRegression(max_iter=1000))


class TunedThreshold(Classifier):
    """The peer: scikit-learn's ``TunedThresholdClassifierCV`` on standardised logistic regression.

    With ``tune_C``, the harder peer: C is first chosen by cross-validated log loss. With ``lean`` it scores
    by `lfrac.scorer`, which gives the same numbers several times sooner. Labels are 0 and 1.
    """

    pos_label = 1

    def __init__(
        self, metric: MetricLike = "f1", *, tune_C: bool = False, lean: bool = False, random_state: Any = 0
    ) -> None:
        self.metric, self.tune_C, self.lean, self.random_state = metric, tune_C, lean, random_state

    def fit(self, X: Any, y: ArrayLike) -> Self:
        metric, model = resolve(self.metric), logistic(centre=not sparse.issparse(X))
        rarer = int(np.unique(np.asarray(y), return_counts=True)[1].min())
        cv = StratifiedKFold(max(2, min(5, rarer)), shuffle=True, random_state=self.random_state)
        if self.tune_C:
            search = GridSearchCV(
                model, {"logisticregression__C": CS}, scoring="neg_log_loss", cv=cv, refit=False
            )
            model.set_params(**search.fit(X, y).best_params_)
        scoring = scorer(metric) if self.lean else SCIKIT_LEARN_SCORERS.get(metric.name, scorer(metric))
        self.tuner_ = TunedThresholdClassifierCV(model, scoring=scoring, cv=cv).fit(X, y)
        self.classes_, self.pos_label_, self.C_ = self.tuner_.classes_, 1, model[-1].C
        self.threshold_ = self.tuner_.best_threshold_
        return self

    def decision_function(self, X: Any) -> Array:
        """Above zero where the tuner predicts 1, as it does on the threshold itself."""
        return self.tuner_.predict_proba(X)[:, 1] - np.nextafter(self.threshold_, -np.inf)


class PostShift(Classifier):
    """The second talk's post-shift: fit on X and y, then put the threshold where it is best on X_val, y_val.

    Without those it is tuned on the training rows. The estimator is `logistic` by default.
    """

    def __init__(self, metric: MetricLike = "f1", *, estimator: Any = None, pos_label: Any = None) -> None:
        self.metric, self.estimator, self.pos_label = metric, estimator, pos_label

    def fit(self, X: Any, y: ArrayLike, *, X_val: Any = None, y_val: Any = None) -> Self:
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        model = logistic(centre=not sparse.issparse(X)) if self.estimator is None else clone(self.estimator)
        plugin = PluginClassifier(FrozenEstimator(model.fit(X, y)), self.metric, pos_label=self.pos_label)
        self.plugin_ = plugin.fit(X, y) if X_val is None else plugin.fit(X_val, y_val)
        self.classes_, self.pos_label_, self.threshold_ = (
            plugin.classes_,
            plugin.pos_label_,
            plugin.threshold_,
        )
        return self

    def decision_function(self, X: Any) -> Array:
        return self.plugin_.decision_function(X)


def _scores(X: Any, theta: Array) -> Array:
    return (X @ theta[..., :-1].T + theta[..., -1]).T


def _best(options: Any, values: ArrayLike) -> float:
    """The option of the highest value; of several, the middle one."""
    values = np.nan_to_num(np.asarray(values), nan=-np.inf)
    tied = np.flatnonzero(values >= values.max() - 1e-12)
    return float(options[tied[(len(tied) - 1) // 2]])


def _hold_out(y: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Training and test rows, each with both classes however rare one is. A class of one row is in both."""
    train, test = [], []
    for rows in (rng.permutation(np.flatnonzero(y)), rng.permutation(np.flatnonzero(~y))):
        held = max(1, round(share * len(rows)))
        train.append(rows[min(held, len(rows) - 1) :])
        test.append(rows[:held])
    return np.concatenate(train), np.concatenate(test)
