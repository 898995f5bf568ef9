"""What every metric offers, and the metric that is only a Python function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy, deepcopy
from functools import wraps
from inspect import signature
from numbers import Real
from typing import Any, Self

import numpy as np

from lfrac._arrays import Array
from lfrac._checks import choice
from lfrac._migrations import migrated


class Immutable:
    """An object that is nothing but the arguments that it was made with, and is saved as those alone."""

    _arguments: dict[str, Any]
    _traits: dict[str, Any] = {}  # see `having`

    def __init_subclass__(cls) -> None:
        build = cls.__init__

        @wraps(build)
        def build_and_freeze(self: Immutable, *args: Any, **keywords: Any) -> None:
            build(self, *args, **keywords)
            if type(self) is cls:
                given = signature(build).bind(self, *args, **keywords)
                given.apply_defaults()
                self._arguments = {name: _own(value) for name, value in list(given.arguments.items())[1:]}

        cls.__init__ = build_and_freeze  # type: ignore[assignment]

    def __setattr__(self, name: str, value: Any) -> None:
        if "_arguments" in vars(self):
            raise AttributeError(f"{self!r} cannot be changed. Its set_params returns a changed copy.")
        super().__setattr__(name, value)

    def having(self, **traits: Any) -> Self:
        """Return a copy with other values for attributes that no argument sets, such as ``pos_label``."""
        other = copy(self)
        vars(other).update(traits, _traits=self._traits | traits)
        return other

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments, as scikit-learn's estimators give theirs."""
        params = dict(self._arguments)
        for name, value in self._arguments.items():
            if deep and isinstance(value, Immutable):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Return a copy with some arguments changed. The object itself stays as it is."""
        arguments = dict(self._arguments)
        for key in sorted(params):
            name, _, inner = key.partition("__")
            if name not in arguments or (inner and not isinstance(arguments[name], Immutable)):
                raise ValueError(f"{self!r} has no parameter {key!r}. It has: {', '.join(arguments)}.")
            arguments[name] = arguments[name].set_params(**{inner: params[key]}) if inner else params[key]
        traits = {trait: value for trait, value in self._traits.items() if trait != "name"}
        return type(self)(**arguments).having(**traits)

    def __sklearn_clone__(self) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments | {"_traits": self._traits}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrated(self, state)
        build = type(self).__init__
        build(self, **{name: state[name] for name in signature(build).parameters if name in state})
        traits = state.get("_traits", {})
        vars(self).update(traits, _traits=traits)


def _own(argument: Any) -> Any:
    """Copy a container, since its owner may change it later."""
    return deepcopy(argument) if isinstance(argument, dict | list | np.ndarray) else argument


class Metric(Immutable, ABC):
    """A measure of a classifier. It knows whether higher is better, and keeps its natural sign."""

    name: str
    greater_is_better: bool = True
    response: str = "labels"  # what it reads: or "scores", or "probabilities", which it is given as log-odds
    per_query: bool = False
    symmetric: bool = False  # whether it is the same whichever class is called positive
    pos_label: Any = None  # the positive class, if the metric names one itself
    usual_label: Any = None  # the class that it takes as positive if nobody names one
    priced: bool = False  # whether it names columns that hold a price for each row
    columns: list[str]  # the names of those columns, once the metric is bound to two classes
    uses_counts: bool = False  # whether it is a function of tables of the four counts
    uses_one_table: bool = False  # whether that is the plain table of two classes
    k: int | None = None  # how many of the highest rows it looks at, if it looks at a fixed number
    recall: float | None = None  # the recall at which it cuts a ranking, if it has one
    advice_for_classes = "Use a metric of the predicted labels, such as 'f1_macro'."

    # Only the metrics of the counts have these.
    of_counts: Callable[..., Array]
    of_tables: Callable[..., Array]
    with_slopes: Callable[..., tuple[Array, Array]]
    mirrored: Callable[..., "Metric"]
    proportion: Callable[..., Array | None]
    coefficients: Callable[..., Array | None]
    # Only a black box has this.
    call: Callable[..., float]

    @property
    def sign(self) -> float:
        """This factor turns the metric into a utility."""
        return 1.0 if self.greater_is_better else -1.0

    @property
    def ranks(self) -> bool:
        """This tells whether it judges the scores themselves, so that no threshold changes it."""
        return self.response != "labels"

    @abstractmethod
    def evaluate(
        self, y: Array, scores: Array, weight: Array | None = None, qid: Array | None = None
    ) -> Array:
        """Return the metric of each model, for two classes.

        ``scores`` has a row for each model, and ``y`` is boolean. A metric of labels sees ``scores > 0``.
        Query ids are 0, 1, 2, ...
        """

    def check(self, weight: Array | None, qid: Any = None) -> None:
        """Refuse weights or queries that this metric cannot honour."""
        if qid is not None and not self.per_query:
            raise ValueError(
                f"{self.name} does not average over queries, so it takes no qid. "
                "These do: ndcg, map, mrr, and precision and recall at k."
            )

    def between(self, negative: Any, positive: Any) -> "Metric":
        """Return the metric for these two classes. Most have no use for their names."""
        return self

    def for_classes(self, classes: list[Any], exclusive: bool) -> "Metric | None":
        """Return the metric's form for more classes, which are ``exclusive``, or for labels; or None."""
        return None

    def equals(self, other: "Metric") -> bool:
        """Tell whether the two are one formula of the four counts, whatever they are called."""
        return False

    def apply(self, y: Array, response: Array, weight: Array | None) -> float:
        """Return the metric of any labels and any response, as only a black box can."""
        raise ValueError(f"{self.name} needs two classes, and one score a row.")

    def price_columns(self, X: Any, prices: Any, n: int) -> dict[str, Array]:
        """Return the columns that the metric names, from X or from the table ``prices``."""
        if prices is not None:
            raise ValueError(
                f"prices is given, but {self.name} names no price. Name a column, as in profit(tp='gift', "
                "fp=-5)."
            )
        return {}

    def amounts(self, truth: Array, prices: dict[str, Array]) -> Array | None:
        """Return what each row adds to each of the metric's own tables, if that is not 1."""
        return None

    def stakes(self, amounts: Array | None) -> Any:
        """Return what flagging each row would have earned, or None if the metric is not one of money."""
        return None

    def gains(self, p: Array, X: Any) -> Array | None:
        """Return what each decision promises, given the probabilities, if the metric has prices that tell."""
        return None

    def quotas(self, y: Array, weight: Array, qid: Array | None) -> Any:
        """Return a ranking metric as `Quotas`, by which it can be trained; or None if it has none."""
        return None

    def reported(self, values: Array) -> Array:
        """Return values as a user is given them, or refuse those that are no numbers."""
        if not np.isfinite(values).all():
            raise ValueError(f"The metric {self.name} returned NaN or infinity; it must be a finite number.")
        return values

    def __repr__(self) -> str:
        return self.name


class BlackBox(Metric):
    """Any Python function as a metric.

    Parameters
    ----------
    function : callable
        ``function(y_true, y_pred) -> float``. Two classes arrive as 0 and 1, and scores rise towards the
        positive class. More classes arrive under their own labels, and many labels as a 0/1 matrix. To be
        used with weights or queries, it must name a parameter ``sample_weight`` or ``qid``.
    greater_is_better : bool
        Pass False for a loss.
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
        return self.reported(np.array([self.call(y, row, weight, qid) for row in scores]))

    def for_classes(self, classes: list[Any], exclusive: bool) -> Metric | None:
        return None if self.ranks else self

    def call(self, y: Array, scores: Array, weight: Array | None = None, qid: Array | None = None) -> float:
        """Call the function once, for two classes."""
        response = (scores > 0).astype(int) if self.response == "labels" else scores.astype(float)
        return self.apply(y.astype(int), response, weight, qid)

    def apply(self, y: Array, response: Array, weight: Array | None, qid: Array | None = None) -> float:
        """Call the function on copies, so that it may do as it likes with its arguments."""
        given = {"sample_weight": weight, "qid": qid}
        keywords = {key: value.copy() for key, value in given.items() if value is not None}
        value = self.function(y.copy(), response.copy(), **keywords)
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if not isinstance(value, Real):
            raise ValueError(f"The metric {self.name} must return one number, not {value!r:.60}.")
        return float(value)
