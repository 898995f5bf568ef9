"""Fit any scikit-learn classifier on some rows, and read its scores, whatever the kind of y."""

from collections.abc import Sequence
from inspect import signature
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.special import expit, logit, softmax
from sklearn import clone, config_context, get_config
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from lfrac._arrays import Array, count_rows
from lfrac._checks import hushed
from lfrac._threads import one_thread
from lfrac.utility.classifier import CollapseWarning

LEAST_PROBABILITY = 1e-6  # for a class that a model never saw, or calls impossible

Model = Any  # a classifier or, for a matrix of labels, a list with one for each


def fit_each(
    model: Any,
    X: Any,
    y: Array,
    parts: Sequence[Array],
    params: dict[str, Any],
    n_jobs: int | None,
    hush: type[Warning] = CollapseWarning,  # of which a tuned threshold is the cure
) -> list[Model]:
    """Fit a clone of the model on each part of the rows of X, and of any ``params`` with a value a row."""
    config = get_config()
    return Parallel(n_jobs)(
        delayed(_fit)(_unfitted(model, y), X, rows, params, y, config, hush) for rows in parts
    )


def _fit(model: Model, X: Any, rows: Array, params: dict, y: Array, config: dict, hush: type) -> Model:
    params = {
        name: take(value, rows) if _is_per_row(value, len(y)) else value for name, value in params.items()
    }
    X, y = take(X, rows), y[rows]
    with one_thread(), config_context(**config), hushed(hush):
        if not isinstance(model, list):
            return model.fit(X, y, **params)
        pairs = zip(model, y.T, strict=True)
        return [
            one.fit(X, label, **params) if np.ptp(label) else DummyClassifier().fit(X, label)
            for one, label in pairs
        ]


def _is_per_row(value: Any, n: int) -> bool:
    return (isinstance(value, list | tuple) or np.ndim(value) > 0) and count_rows(value) == n


def take(X: Any, rows: Array) -> Any:
    return X if np.array_equal(rows, np.arange(count_rows(X))) else _safe_indexing(X, rows)


def require_classifier(model: Any) -> None:
    """Refuse what is no estimator at all, such as the result of ``lightgbm.train``."""
    if not hasattr(model, "fit"):
        raise ValueError(
            f"{type(model).__name__} is no scikit-learn classifier, as it has no fit. For a Booster, use "
            "LGBMClassifier or XGBClassifier, or give its scores to lfrac.operating_point."
        )


def _unfitted(model: Any, y: Array) -> Model:
    """A clone or, for a matrix of labels that the model cannot take, one for each label."""
    if y.ndim == 1 or _takes_labels(model):
        return clone(model)
    return [clone(model) for _ in y.T]


def _takes_labels(model: Any) -> bool:
    tags = last_step(model).__sklearn_tags__().classifier_tags
    return bool(tags and tags.multi_label)


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def probabilities(
    model: Model, X: Any, classes: Array, multilabel: bool, method: str = "predict_proba"
) -> Array:
    """Of each class or label, in an array of shape (K, n). A decision value is read as log-odds."""
    if isinstance(model, list):
        return np.array([probabilities(one, X, np.arange(2), False, method)[1] for one in model])
    if hasattr(model, "decision_function") and (
        method == "decision_function" or not hasattr(model, "predict_proba")
    ):
        decisions = model.decision_function(X)
        decisions = np.column_stack([0 * decisions, decisions]) if decisions.ndim == 1 else decisions
        found = from_log_odds(decisions.T, exclusive=not multilabel).T
    else:
        found = model.predict_proba(X)
    if isinstance(found, list):  # forests and neighbours give a matrix for each label
        return np.array([p @ (known == 1) for p, known in zip(found, model.classes_, strict=True)])
    if multilabel:
        return found.T
    return (classes[:, None] == np.asarray(model.classes_)) @ found.T.astype(float)


def log_odds(p: Array, exclusive: bool, least: float = LEAST_PROBABILITY) -> Array:
    """Scores whose softmax, among exclusive classes, or whose sigmoid is p."""
    return np.log(np.maximum(p, least)) if exclusive else logit(np.clip(p, least, 1 - least))


def from_log_odds(scores: Array, exclusive: bool) -> Array:
    """Undo `log_odds`, for scores of shape (K, n)."""
    return softmax(scores, axis=0) if exclusive else expit(scores)


def weight_params(model: Any, weight: Array | None, required: bool = True) -> dict[str, Array]:
    """The keywords that take weights to a model and its steps, when there is no metadata routing."""
    return {} if weight is None else dict.fromkeys(_weight_keywords(model, required), weight)


def _weight_keywords(model: Any, required: bool) -> list[str]:
    if isinstance(model, Pipeline):
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        last = steps[-1][1]
        return [
            f"{name}__{key}"
            for name, step in steps
            for key in _weight_keywords(step, required and step is last)
        ]
    takes_any = any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in signature(model.fit).parameters.values()
    )
    if has_fit_parameter(model, "sample_weight") or (required and takes_any):
        return ["sample_weight"]
    if required:
        raise ValueError(f"{type(model).__name__} cannot honour sample_weight.")
    return []
