"""The ridge of scikit-learn's logistic regression, which its release 1.10 renamed from C to alpha = 1/C."""

from inspect import signature

from sklearn.linear_model import LogisticRegression

_TAKES_ALPHA = "alpha" in signature(LogisticRegression).parameters


def inverse_ridge(C: float, prefix: str = "") -> dict[str, float]:
    """The keyword that has ``LogisticRegression`` minimise C·Σ loss + ‖w‖²/2.

    In a pipeline, ``prefix`` is the step's name and two underscores.
    """
    return {f"{prefix}alpha": 1 / C} if _TAKES_ALPHA else {f"{prefix}C": C}
