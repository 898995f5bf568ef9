"""The methods that ours are measured against, as scikit-learn estimators."""

from lfrac.studies.baselines.erm import ERM, HoldOutThreshold, WeightedERM
from lfrac.studies.baselines.kar import KarPRBEP
from lfrac.studies.baselines.post_shift import PostShift
from lfrac.studies.baselines.tuner import TunedThreshold, logistic

__all__ = ["ERM", "HoldOutThreshold", "KarPRBEP", "PostShift", "TunedThreshold", "WeightedERM", "logistic"]
