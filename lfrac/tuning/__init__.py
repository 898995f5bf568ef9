"""Our own estimators: out-of-fold scores, the choice of a rule from them, and the smoothed fit."""

from lfrac.tuning.bins import Bins

__all__ = ["Bins"]  # a saved ensemble names it
