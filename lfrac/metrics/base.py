"""What every metric offers, and the metric that is only a Python function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from inspect import signature
from numbers import Real
from typing import Any, SupportsIndex

import numpy as np

from lfrac._arrays import Array
from lfrac._checks import choice
from lfrac._paths import public
from lfrac.metrics.parameters import Parametrised


class Metric(Parametrised, ABC):
    """A measure of a classifier. It knows whether higher is better, and keeps its natural sign."""

    name: str
    greater_is_better: bool = True
    response: str = "labels"  # or "scores"
    per_query: bool = False
    symmetric: bool = False  # whether it is the same whichever class is called positive
    needs_probabilities: bool = False  # a metric of scores, which it reads as log-odds
    pos_label: Any = None  # the positive class, if the metric names one itself
    usual_label: Any = None  # the class that it takes as positive if nobody names one
    price_columns: tuple[str, ...] = ()

    @property
    def sign(self) -> float:
        """The factor that turns the metric into a utility."""
        return 1.0 if self.greater_is_better else -1.0

    @abstractmethod
    def evaluate(
        self, y: Array, scores: Array, weight: Array | None = None, qid: Array | None = None
    ) -> Array:
        """The metric of each model, for two classes. ``scores`` has a row for each model; ``y`` is boolean.

        A metric of labels sees ``scores > 0``. Query ids are 0, 1, 2, ...
        """

    def check(self, weight: Array | None, qid: Any = None) -> None:
        """Refuse weights or queries that this metric cannot honour."""
        if qid is not None and not self.per_query:
            raise ValueError(
                f"{self.name} does not average over queries, so it takes no qid. "
                "These do: ndcg, map, mrr, and precision and recall at k."
            )

    def between(self, negative: Any, positive: Any) -> "Metric":
        """The metric for these two classes. Most have no use for their names."""
        return self

    def __repr__(self) -> str:
        return self.name

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A metric that goes by a name is pickled as that name."""
        from lfrac.metrics.names import NAMED, resolve

        return (resolve, (self.name,)) if NAMED.get(self.name) is self else super().__reduce_ex__(protocol)


@public("lfrac")
class BlackBox(Metric):
    """Any Python function as a metric.

    Parameters
    ----------
    function : callable
        ``function(y_true, y_pred) -> float``. Two classes arrive as 0 and 1, and scores rise towards the
        positive class. More classes arrive under their own labels, and many labels as a 0/1 matrix. To be
        used with weights or queries, it must name a parameter ``sample_weight`` or ``qid``.
    greater_is_better : bool
    response : {"labels", "scores"}
        What ``y_pred`` holds.

    Examples
    --------
    >>> import lfrac
    >>> misses = lfrac.BlackBox(lambda y, p: (y > p).sum(), greater_is_better=False)
    >>> lfrac.score(misses, [1, 1, 0], [1, 0, 0])
    1.0
    """

    def __init__(
        self, function: Callable[..., Any], *, greater_is_better: bool = True, response: str = "labels"
    ) -> None:
        if not callable(function):
            raise ValueError(f"BlackBox needs a function(y_true, y_pred), not {function!r}.")
        choice(response, "response", ("labels", "scores"))
        self.function = function
        self.greater_is_better = greater_is_better
        self.response = response
        self.name = getattr(function, "__name__", type(function).__name__)

    def check(self, weight: Array | None, qid: Any = None) -> None:
        for keyword, value in (("sample_weight", weight), ("qid", qid)):
            if value is not None and keyword not in signature(self.function).parameters:
                raise ValueError(f"The metric {self.name} cannot honour {keyword}: it has no such parameter.")

    def evaluate(
        self, y: Array, scores: Array, weight: Array | None = None, qid: Array | None = None
    ) -> Array:
        return self.finite(np.array([self.call(y, row, weight, qid) for row in scores]))

    def finite(self, values: Array) -> Array:
        if not np.isfinite(values).all():
            raise ValueError(f"The metric {self.name} returned NaN or infinity; it must be a finite number.")
        return values

    def call(self, y: Array, scores: Array, weight: Array | None = None, qid: Array | None = None) -> float:
        """One call for two classes."""
        response = (scores > 0).astype(int) if self.response == "labels" else scores.astype(float)
        return self.apply(y.astype(int), response, weight, qid)

    def apply(self, y: Array, response: Array, weight: Array | None, qid: Array | None = None) -> float:
        """One call, on copies: the function may do as it likes with its arguments."""
        given = {"sample_weight": weight, "qid": qid}
        keywords = {key: value.copy() for key, value in given.items() if value is not None}
        value = self.function(y.copy(), response.copy(), **keywords)
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if not isinstance(value, Real):
            raise ValueError(f"The metric {self.name} must return one number, not {value!r:.60}.")
        return float(value)
