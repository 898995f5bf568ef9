"""Bao and Sugiyama: a calibrated lower bound on a linear-fractional utility, and how to maximise it."""

from lfrac.utility.calibration import check_calibration
from lfrac.utility.classifier import SurrogateUtilityClassifier

__all__ = ["SurrogateUtilityClassifier", "check_calibration"]
