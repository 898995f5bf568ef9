"""The baseline of Jiang et al. for noisy training rows."""

from typing import Any, Self

from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from lfrac._arrays import Array
from lfrac._base import Classifier
from lfrac.metrics.names import MetricLike
from lfrac.studies.baselines.tuner import logistic
from lfrac.tuning.plugin import PluginClassifier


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
        self.classes_ = plugin.classes_
        self.pos_label_ = plugin.pos_label_
        self.threshold_ = plugin.threshold_
        return self

    def decision_function(self, X: Any) -> Array:
        return self.plugin_.decision_function(X)
