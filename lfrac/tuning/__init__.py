"""Our own estimators: out-of-fold scores, the choice of a rule from them, and the smoothed fit."""
