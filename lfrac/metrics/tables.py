"""The one place that counts.

A *table* is the four counts (tp, fp, fn, tn) of the rows under one weighting: all of them, one class against
the rest, one label, one group, or each row by a price. Counts have the shape (4, ..., T) for T tables.

*Flags* say which rows are called positive, crisply or as fractions, and have the shape (..., K, n). With two
classes K is 1, and every table sees the same flags. With K classes or labels, table k sees flags k.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from lfrac._arrays import Array

RELATIVE_STEP = 1e-5  # of a central difference; near the cube root of the precision


@dataclass
class Tables:
    """``sides[0, t, i]`` is what row i adds to table t as a positive, and ``sides[1]`` as a negative."""

    sides: Array
    shared: bool  # whether all tables see the same flags

    @classmethod
    def of(cls, truth: Array, amounts: Array | None = None, dtype: type = np.float64) -> "Tables":
        """Make the tables from true flags of shape (K, n), and each row's amount in each table if not 1."""
        sides: Array = np.array([truth, ~truth], dtype)
        return cls(sides if amounts is None else sides * amounts.astype(dtype), len(truth) == 1)

    def flagged(self, flags: Array) -> Array:
        """Return TP and FP, in an array of shape (2, ..., T). The flags include any weights of the rows."""
        if not self.shared:
            return np.array([np.vecdot(flags, side) for side in self.sides])
        return (flags.reshape(-1, flags.shape[-1]) @ self.sides.mT).reshape(2, *flags.shape[:-2], -1)

    def counts(self, flags: Array, weight: Array | None = None) -> Array:
        """Return the four counts of crisp flags."""
        unit = 1.0 if weight is None else weight
        return np.concatenate([self.flagged(flags * unit), self.flagged(~flags * unit)])

    def by_flag(self, slopes: Array) -> Array:
        """Turn slopes by TP and FP into slopes by each flag. This is the adjoint of `flagged`."""
        if not self.shared:
            return slopes[0, ..., None] * self.sides[0] + slopes[1, ..., None] * self.sides[1]
        return (np.concatenate(slopes, axis=-1) @ self.sides.reshape(-1, self.sides.shape[-1]))[..., None, :]


def differentiate(function: Callable[[Array], Array], counts: Array) -> tuple[Array, Array]:
    """Return a function's value at counts of shape (4, m, T), and its slope by each, from one call."""
    tables = counts.shape[-1]
    step = RELATIVE_STEP * np.abs(counts) + 1e-300
    up, down = function(counts[:, None, None] + _nudges(tables) * step[:, None, None])
    return up[-1], (up - down)[:-1].reshape(4, tables, -1).swapaxes(1, 2) / (2 * step)


@cache
def _nudges(tables: int) -> Array:
    """Move each count of each table up and down in turn, and then none. The shape is (4, 2, 4T + 1, 1, T)."""
    each = np.eye(4 * tables + 1, 4 * tables).reshape(-1, 4, 1, tables).swapaxes(0, 1)
    return np.stack([each, -each], axis=1)


def differentiate_each(function: Callable[[Array], Array], counts: Array) -> Array:
    """Return the slopes of a function that gives a value for each table from that table alone."""
    step = RELATIVE_STEP * counts
    nudges = np.eye(4).reshape(4, 4, *[1] * (counts.ndim - 1)) * step[:, None]
    return (function(counts[:, None] + nudges) - function(counts[:, None] - nudges)) / (2 * step)
