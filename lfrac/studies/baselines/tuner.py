"""What an analyst does today: logistic regression, and scikit-learn's threshold tuner."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import clone, config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedGroupKFold,
    StratifiedKFold,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from lfrac._arrays import Array
from lfrac._base import Classifier
from lfrac._checks import vector
from lfrac.decisions.scoring import scorer
from lfrac.decisions.targets import Target, known_as
from lfrac.linear.scikit import inverse_ridge
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.names import MetricLike, resolve

CS = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1e4)
SCIKIT_LEARN_SCORERS = {
    **{name: name for name in ("f1", "jaccard", "accuracy", "balanced_accuracy")},
    "mcc": "matthews_corrcoef",
}


def logistic(*, centre: bool = True, C: float = 1.0) -> Pipeline:
    """Logistic regression on standardised features. Sparse ones need ``centre=False``."""
    regression = LogisticRegression(**inverse_ridge(C), max_iter=1000)
    return make_pipeline(StandardScaler(with_mean=centre), regression)


def clone_or_logistic(estimator: Any, X: Any) -> Any:
    """An unfitted copy of the estimator or, if that is None, the `logistic` that suits X."""
    return logistic(centre=not sparse.issparse(X)) if estimator is None else clone(estimator)


@dataclass(eq=False, repr=False)
class TunedThreshold(Classifier):
    """The peer: scikit-learn's ``TunedThresholdClassifierCV`` on standardised logistic regression.

    With ``tune_C``, the harder peer: C is first chosen by cross-validated log loss. ``estimator`` replaces
    the logistic regression. With ``lean`` it scores by `lfrac.scorer`, which gives the same numbers several
    times sooner. Weights reach the model and the metric, and groups are kept within one fold.
    """

    metric: MetricLike = "f1"
    _: KW_ONLY
    estimator: Any = None
    tune_C: bool = False
    lean: bool = False
    pos_label: Any = 1
    random_state: Any = 0

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None) -> Self:
        target = Target.of(vector(y, "y"), resolve(self.metric), self.pos_label)
        target.require_two(None, "y")
        self.classes_, self.pos_label_ = target.classes, target.positive
        y, metric = target.codes(), resolve(self.metric).having(pos_label=None)
        metric = (
            metric.between(target.negative, target.positive) if isinstance(metric, CountMetric) else metric
        )
        model = clone_or_logistic(self.estimator, X)
        splitter, units = StratifiedKFold, np.bincount(y).min()
        if groups is not None:
            splitter, units = StratifiedGroupKFold, min(units, len(np.unique(groups)))
        folds = splitter(max(2, min(5, int(units))), shuffle=True, random_state=self.random_state)
        cv = list(folds.split(y, y, groups))
        scoring = scorer(metric)
        if not self.lean and (name := known_as(metric)) in SCIKIT_LEARN_SCORERS:
            scoring = get_scorer(SCIKIT_LEARN_SCORERS[name])
        log_loss = get_scorer("neg_log_loss")
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        with config_context(enable_metadata_routing=bool(weights)):
            if weights:
                for step in model if isinstance(model, Pipeline) else [model]:
                    step.set_fit_request(sample_weight=True)
                scoring.set_score_request(sample_weight=True)
                log_loss.set_score_request(sample_weight=True)
            if self.tune_C:
                ridges = [inverse_ridge(each, "logisticregression__") for each in CS]
                grid = [{name: [value] for name, value in ridge.items()} for ridge in ridges]
                search = GridSearchCV(model, grid, scoring=log_loss, cv=cv, refit=False).fit(X, y, **weights)
                model.set_params(**search.best_params_)
            self.tuner_ = TunedThresholdClassifierCV(model, scoring=scoring, cv=cv).fit(X, y, **weights)
        self.tuner_.cv = folds  # in place of the lists of rows
        self.threshold_ = self.tuner_.best_threshold_
        return self

    def decision_function(self, X: Any) -> Array:
        """Above zero means ``classes_[1]``. The threshold itself is positive, as in the tuner."""
        margin = self.tuner_.predict_proba(X)[:, 1] - np.nextafter(self.threshold_, -np.inf)
        return margin if self._orientation > 0 else np.nextafter(-margin, np.inf)
