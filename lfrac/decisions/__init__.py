"""Where a metric meets rows: the target, constraints, the goal, thresholds, and their uncertainty."""
