"""Bao and Sugiyama: a calibrated lower bound on a linear-fractional utility, and how to maximise it.

The paper's method is in `bound.py`, `hybrid.py` and `calibration.py`. The other files are our additions.
"""

from lfrac.utility.bound import SurrogateUtility
from lfrac.utility.calibration import Calibration, check_calibration
from lfrac.utility.classifier import SurrogateUtilityClassifier
from lfrac.utility.hybrid import hybrid_ascent, quasi_newton_ascent
from lfrac.utility.objective import objective
from lfrac.utility.steps import ConstantStep

__all__ = [
    "Calibration",
    "ConstantStep",
    "SurrogateUtility",
    "SurrogateUtilityClassifier",
    "check_calibration",
    "hybrid_ascent",
    "objective",
    "quasi_newton_ascent",
]
