"""From whatever a user passes as ``metric`` to a metric object."""

from collections.abc import Callable
from typing import Any, TypeAlias

from sklearn.metrics import get_scorer, get_scorer_names

from lfrac.metrics.averages import Average
from lfrac.metrics.base import Metric
from lfrac.metrics.catalogue import BINARY
from lfrac.metrics.foreign import from_function, from_scorer

MetricLike: TypeAlias = str | Metric | Callable[..., Any]

NAMED: dict[str, Metric] = {metric.name: metric for metric in BINARY}
_ALIASES = {"average_precision": "auc_pr", "matthews_corrcoef": "mcc"}


def resolve(metric: MetricLike) -> Metric:
    """Return the metric object for a name, a function(y_true, y_pred), or a scorer of ours or scikit-learn's.

    It has a ``name``, and says whether ``greater_is_better``.
    """
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        if (name := _ALIASES.get(metric, metric)) in NAMED:
            return NAMED[name]
        if metric in get_scorer_names():
            return from_scorer(get_scorer(metric), negated=metric.startswith("neg_")).having(name=metric)
    if hasattr(metric, "_score_func"):
        return _of_scorer(metric)
    if callable(metric):
        return from_function(metric)
    raise ValueError(f"Unknown metric {metric!r}. Choose from: {', '.join(NAMED)}, or scikit-learn's names.")


def _of_scorer(scorer: Any) -> Metric:
    if not hasattr(scorer._score_func, "takes_any_metric"):
        return from_scorer(scorer)
    inner = resolve(scorer._kwargs["metric"])
    return inner.having(pos_label=scorer._kwargs.get("pos_label", inner.pos_label))


class average(Average):
    """A metric of the four counts, averaged over the classes or the labels.

    Parameters
    ----------
    metric : str or metric object
        Any metric of the four counts.
    how : {"macro", "micro", "weighted", "worst"}
        The plain mean; the metric of the summed counts; the mean weighted by each class's true rows; or the
        value of the worst class.

    Notes
    -----
    As in scikit-learn, 0/0 is 0, a class that is neither true nor predicted for any row is left out, and
    every column of a matrix of labels counts, even an empty one.

    Examples
    --------
    >>> import lfrac
    >>> lfrac.score(average("recall", "worst"), ["a", "a", "b", "c"], ["a", "b", "b", "c"])
    0.5
    """

    def __init__(self, metric: MetricLike, how: str) -> None:
        super().__init__(resolve(metric), how)


NAMED |= {
    f"{name}_{how}": average(name, how)
    for name in ("f1", "jaccard", "precision", "recall")
    for how in ("macro", "micro", "weighted")
}
