"""A bound on a second metric, met by the counts themselves or with a stated confidence."""

import numpy as np
from scipy.special import ndtri

from lfrac._arrays import Array
from lfrac._checks import within
from lfrac._paths import public
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.names import MetricLike, resolve


@public("lfrac")
class Constraint:
    """Require that a metric of the four counts stays within bounds.

    Parameters
    ----------
    metric : str or metric object
    at_least, at_most : float
        One or both.
    confidence : float in [0.5, 1), optional
        Without it, the bound is met by the out-of-fold counts, and so holds on new rows about half of the
        time. With it, the bound is met by a one-sided confidence limit at this level: Agresti and Coull's
        for a proportion, carried to other metrics by the delta method.

    Examples
    --------
    >>> Constraint("precision", at_least=0.9, confidence=0.95)
    Constraint('precision', at_least=0.9, confidence=0.95)
    """

    def __init__(
        self,
        metric: MetricLike,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        confidence: float | None = None,
    ) -> None:
        resolved = resolve(metric)
        if not isinstance(resolved, CountMetric):
            raise ValueError(f"A constraint needs a metric of the four counts, which {resolved.name} is not.")
        if at_least is None and at_most is None:
            raise ValueError("A constraint needs at_least or at_most.")
        if at_least is not None:
            within(at_least, "at_least")
        if at_most is not None:
            within(at_most, "at_most", -np.inf if at_least is None else at_least, ends="[)")
        if confidence is not None:
            within(confidence, "confidence", 0.5, 1, "[)")
        self.metric, self.at_least, self.at_most, self.confidence = resolved, at_least, at_most, confidence

    def __repr__(self) -> str:
        options = "".join(f", {k}={v!r}" for k, v in vars(self).items() if k != "metric" and v is not None)
        return f"Constraint({self.metric.name!r}{options})"


def slack(constraint: Constraint, counts: Array) -> Array:
    """By how much counts of shape (4, m) meet the constraint: negative if they do not."""
    z = ndtri(constraint.confidence or 0.5)
    low = high = constraint.metric.of_counts(counts)
    if z > 0:
        padded = counts + z**2 / 2
        centre, gradient = constraint.metric.with_gradient(padded)
        margin = z * np.sqrt((padded * gradient**2).sum(axis=0))
        low, high = np.minimum(low, centre - margin), np.maximum(high, centre + margin)
    above = np.inf if constraint.at_least is None else low - constraint.at_least
    below = np.inf if constraint.at_most is None else constraint.at_most - high
    return np.nan_to_num(np.minimum(above, below) + 1e-12, nan=-np.inf, neginf=-np.inf)


def unmet(constraint: Constraint, counts: Array) -> ValueError:
    """The error to raise when none of ``counts`` meets the constraint."""
    slacks = slack(constraint, counts)
    closest = constraint.metric.of_counts(counts)[slacks.argmax()]
    limit = f", whose confidence limit misses by {-slacks.max():.3g}" if constraint.confidence else ""
    return ValueError(
        f"No model meets {constraint!r}. "
        f"The closest {constraint.metric.name} reached is {closest:.4g}{limit}."
    )
