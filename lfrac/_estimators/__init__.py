"""The scikit-learn estimators: validation, labels and scaling."""
