"""What an analyst does today: logistic regression, and scikit-learn's threshold tuner."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from lfrac._arrays import Array
from lfrac._base import Classifier
from lfrac._paths import public
from lfrac.metrics.names import MetricLike, resolve
from lfrac.metrics.scorers import scorer

CS = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1e4)
SCIKIT_LEARN_SCORERS = {
    **{name: name for name in ("f1", "jaccard", "accuracy", "balanced_accuracy")},
    "mcc": "matthews_corrcoef",
}


def logistic(*, centre: bool = True) -> Pipeline:
    """Logistic regression on standardised features. Sparse ones need ``centre=False``."""
    return make_pipeline(StandardScaler(with_mean=centre), LogisticRegression(max_iter=1000))


@public("lfrac.studies.baselines")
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
