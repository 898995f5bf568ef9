"""Our own estimators: out-of-fold scores, the choice of a rule from them, and the smoothed fit."""

from lfrac._migrations import moved

__getattr__ = moved(__name__)
