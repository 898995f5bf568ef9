"""Studies: the experiments of the two talks, their baselines and their figures."""
