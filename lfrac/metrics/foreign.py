"""scikit-learn's scorers, scoring names and metric functions, with the meaning that they have there."""

from collections.abc import Callable
from functools import partial
from inspect import Parameter, signature
from typing import Any

import numpy as np
from scipy.special import expit

from lfrac._arrays import Array
from lfrac.metrics.averages import Average
from lfrac.metrics.base import BlackBox, Metric
from lfrac.metrics.catalogue import BINARY, f_beta

# The functions that are metrics of ours, which can be swept and differentiated and need not be probed.
OWN_NAMES = {
    "f1_score": "f1",
    "jaccard_score": "jaccard",
    "precision_score": "precision",
    "recall_score": "recall",
    "accuracy_score": "accuracy",
    "balanced_accuracy_score": "balanced_accuracy",
    "matthews_corrcoef": "mcc",
    "zero_one_loss": "error",
    "roc_auc_score": "roc_auc",
    "average_precision_score": "auc_pr",
}


class ForeignMetric(BlackBox):
    """A function that is called as a scorer would call it: with the true names of the classes."""

    def __init__(
        self,
        function: Callable[..., Any],
        keywords: dict[str, Any],
        greater_is_better: bool,
        method: str,
        classes: tuple[Any, Any] = (0, 1),
    ) -> None:
        """``method`` is the estimator's, whose output the function reads. The positive class comes last."""
        self.takes_pos_label = "pos_label" in keywords or "pos_label" in signature(function).parameters
        self.classes = np.array(classes)
        self.symmetric = not self.takes_pos_label
        super().__init__(partial(function, **keywords), greater_is_better=greater_is_better)
        self.response = {"predict": "labels", "predict_proba": "probabilities"}.get(method, "scores")
        self.name = getattr(function, "__name__", type(function).__name__)

    def between(self, negative: Any, positive: Any) -> Metric:
        return self.set_params(classes=(negative, positive)).having(name=self.name)

    def call(self, y: Array, scores: Array, weight: Array | None = None, qid: Array | None = None) -> float:
        negative, positive = self.classes.tolist()
        if self.response == "labels":
            response = self.classes[1 * (scores > 0)]
        else:  # without a pos_label, scikit-learn's scores rise towards the greater label
            response = 1.0 * scores if self.takes_pos_label or positive > negative else -1.0 * scores
        if self.response == "probabilities":
            response = expit(response)
        function: BlackBox = self
        is_binary = self.ranks or self._arguments["keywords"].get("average", "binary") == "binary"
        if self.takes_pos_label and is_binary:
            function = BlackBox(partial(self.function, pos_label=positive))
        return function.apply(self.classes[1 * y], response, weight, qid)


def from_scorer(scorer: Any, negated: bool = False) -> Metric:
    """Return the metric of a scorer. Under a name such as "neg_log_loss" it is ``negated``."""
    function, keywords = _unwrapped(scorer._score_func, scorer._kwargs)
    methods = scorer._response_method
    method = methods if isinstance(methods, str) else min(methods)  # a choice of two means any scores
    if negated:
        function = Negated(function)
    return _metric(function, keywords, negated or scorer._sign > 0, method)


def from_function(given: Callable[..., Any]) -> Metric:
    """Return the metric of a function. scikit-learn's own tell by name and signature what they are."""
    function, keywords = _unwrapped(given, {})
    if not _is_scikit_learns(function):
        _refuse_a_scoring_callable(given)
        return _metric(function, keywords, True, "predict") if "pos_label" in keywords else BlackBox(given)
    reads = list(signature(function).parameters)[1]
    method = "decision_function" if reads in ("y_score", "pred_decision") else "predict"
    if "prob" in reads or "log_loss" in function.__name__:
        method = "predict_proba"
    is_loss = function.__name__.endswith(("_loss", "_error", "_deviance")) and "d2_" not in function.__name__
    return _metric(function, keywords, not is_loss, method)


class Negated:
    """A function with its sign changed.

    It is no subclass of ``partial``, because from Python 3.14 a partial of one would drop its ``__call__``.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function  # so that it has the function's signature

    def __call__(self, /, *args: Any, **keywords: Any) -> float:
        return -self.__wrapped__(*args, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return Negated, (self.__wrapped__,)

    def __setstate__(self, state: object) -> None:
        """Release 0.2 also saved the state of a partial, which says nothing more."""


def _metric(function: Callable[..., Any], keywords: dict[str, Any], greater: bool, method: str) -> Metric:
    options = {key: value for key, value in keywords.items() if key != "pos_label"}
    metric = _own(function, options) if _is_scikit_learns(function) else None
    if metric is None or metric.greater_is_better != greater or metric.ranks == (method == "predict"):
        metric = ForeignMetric(function, keywords, greater, method)
    return metric if metric.symmetric else metric.having(pos_label=keywords.get("pos_label"), usual_label=1)


def _own(function: Callable[..., Any], options: dict[str, Any]) -> Metric | None:
    """Return the metric of ours that equals the function with these options, if there is one."""
    name = function.__name__
    how = options.pop("average", "binary")
    if options.get("zero_division") in (0, "warn"):
        del options["zero_division"]
    if name == "fbeta_score" and set(options) == {"beta"} and 0 < options["beta"] < np.inf:
        metric: Metric = f_beta(options["beta"])
    elif name in OWN_NAMES and not options:
        metric = next(known for known in BINARY if known.name == OWN_NAMES[name])
    else:
        return None
    if how == "binary":
        return metric
    return Average(metric, how) if how in ("macro", "micro", "weighted") and not metric.ranks else None


def _unwrapped(function: Callable[..., Any], keywords: dict[str, Any]) -> tuple[Callable[..., Any], dict]:
    while isinstance(function, partial) and not function.args:
        keywords = function.keywords | keywords
        function = function.func
    return function, dict(keywords)


def _is_scikit_learns(function: Callable[..., Any]) -> bool:
    return hasattr(function, "__name__") and str(function.__module__).startswith("sklearn.metrics")


def _refuse_a_scoring_callable(function: Callable[..., Any]) -> None:
    try:
        parameters = signature(function).parameters.values()
    except ValueError:  # a compiled function need not tell
        return
    needed = [
        p.name for p in parameters if p.default is p.empty and p.kind is Parameter.POSITIONAL_OR_KEYWORD
    ]
    if len(set(needed) - {"sample_weight", "qid"}) > 2:
        raise ValueError(
            f"A metric is a function(y_true, y_pred), but this one needs {', '.join(needed)}. "
            "Write it of the labels and the predictions, or make it with sklearn.metrics.make_scorer."
        )
