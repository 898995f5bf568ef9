"""Train binary classifiers for the metric itself.

The supported names are those in ``__all__`` here, in ``lfrac.metrics`` and in ``lfrac.plots``.
Each is imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lfrac import metrics, plots
    from lfrac._data.catalogue import load_dataset
    from lfrac._data.reading import read_data
    from lfrac._estimators.adaptive import AdaptiveSurrogateClassifier
    from lfrac._estimators.metric import MetricClassifier
    from lfrac._estimators.plugin import PluginClassifier
    from lfrac._estimators.scoring import scorer
    from lfrac._estimators.utility import SurrogateUtilityClassifier
    from lfrac._math.calibration import check_calibration
    from lfrac._math.constraint import Constraint
    from lfrac._math.counts import LinearFractional
    from lfrac._math.metric import BlackBox
    from lfrac._math.names import score
    from lfrac._math.profile import SurrogateProfile
    from lfrac._math.thresholds import best_threshold
    from lfrac._solvers.projection import project

__version__ = "0.1.0"

__all__ = [
    "AdaptiveSurrogateClassifier",
    "BlackBox",
    "Constraint",
    "LinearFractional",
    "MetricClassifier",
    "PluginClassifier",
    "SurrogateProfile",
    "SurrogateUtilityClassifier",
    "best_threshold",
    "check_calibration",
    "load_dataset",
    "metrics",
    "plots",
    "project",
    "read_data",
    "score",
    "scorer",
]

_HOMES = {
    "AdaptiveSurrogateClassifier": "_estimators.adaptive",
    "BlackBox": "_math.metric",
    "Constraint": "_math.constraint",
    "LinearFractional": "_math.counts",
    "MetricClassifier": "_estimators.metric",
    "PluginClassifier": "_estimators.plugin",
    "SurrogateProfile": "_math.profile",
    "SurrogateUtilityClassifier": "_estimators.utility",
    "best_threshold": "_math.thresholds",
    "check_calibration": "_math.calibration",
    "load_dataset": "_data.catalogue",
    "project": "_solvers.projection",
    "read_data": "_data.reading",
    "score": "_math.names",
    "scorer": "_estimators.scoring",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'lfrac' has no attribute {name!r}")
    if name not in _HOMES:
        return import_module(f"lfrac.{name}")
    globals()[name] = getattr(import_module(f"lfrac.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
