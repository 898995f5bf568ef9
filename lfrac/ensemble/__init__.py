"""`MetricEnsembleClassifier`: its members, and their blend."""
