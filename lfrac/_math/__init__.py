"""Mathematics: metrics, thresholds, losses and profiles. Uses numpy and scipy alone."""
