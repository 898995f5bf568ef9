"""The baseline of Jiang et al. for noisy training rows."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator

from lfrac._arrays import Array
from lfrac._base import Classifier
from lfrac.metrics.names import MetricLike
from lfrac.studies.baselines.tuner import clone_or_logistic
from lfrac.tuning.plugin import PluginClassifier


@dataclass(eq=False, repr=False)
class PostShift(Classifier):
    """The second talk's post-shift: fit on X and y, then put the threshold where it is best on X_val, y_val.

    Without those it is tuned on the training rows. The estimator is `logistic` by default.
    """

    metric: MetricLike = "f1"
    _: KW_ONLY
    estimator: Any = None
    pos_label: Any = None

    def fit(self, X: Any, y: ArrayLike, *, X_val: Any = None, y_val: Any = None) -> Self:
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        model = clone_or_logistic(self.estimator, X)
        plugin = PluginClassifier(FrozenEstimator(model.fit(X, y)), self.metric, pos_label=self.pos_label)
        self.plugin_ = plugin.fit(X, y) if X_val is None else plugin.fit(X_val, y_val)
        self.classes_ = plugin.classes_
        self.pos_label_ = plugin.pos_label_
        self.threshold_ = plugin.threshold_
        return self

    def decision_function(self, X: Any) -> Array:
        return self.plugin_.decision_function(X)
