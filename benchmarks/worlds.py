"""Made-up populations, from which any number of fresh rows can be drawn."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy import sparse

Rows = tuple[np.ndarray | sparse.csr_array, np.ndarray]
FRESH_ROWS = 5000
RARE_POSITIVES = 40  # expected among the training rows


def gaussian(rng: np.random.Generator, n: int, prior: float, shift: float, columns: int, raised: int) -> Rows:
    """Standard normal columns, of which the first few are raised by ``shift`` for the positives."""
    y = (rng.random(n) < prior).astype(int)
    X = rng.standard_normal((n, columns), np.float32)
    X[:, :raised] += shift * y[:, None]
    return X, y


def documents(rng: np.random.Generator, n: int, prior: float, shift: float) -> Rows:
    """Forty words of 5,000 in each, by Zipf's law. Positives favour fifty of them. Rows have length one."""
    y = (rng.random(n) < prior).astype(int)
    words = np.floor(5000 ** rng.random((n, 40))).astype(np.int32)
    topical = (rng.random((n, 40)) < 0.06 * shift) & (y[:, None] == 1)
    words[topical] = rng.integers(200, 250, topical.sum())
    rows = np.repeat(np.arange(n, dtype=np.int32), 40)
    return sparse.csr_array((np.full(40 * n, 40**-0.5), (rows, words.ravel())), (n, 5000)), y


# Each shape, with its training rows: there are at least 30 positives, on average, even when they are rare.
SHAPES: dict[str, tuple[Callable[..., Rows], int]] = {
    "tall": (partial(gaussian, columns=8, raised=4), 2000),
    "square": (partial(gaussian, columns=300, raised=4), 300),
    "wide": (lambda rng, n, prior, shift: gaussian(rng, n, prior, 0.3 * shift, 2000, 100), 300),
    "sparse": (documents, 300),
}


@lru_cache(1)
def draw(shape: str, classes: str, signal: str, seed: int) -> tuple[Rows, Rows]:
    """Training rows and fresh ones. Each seed has its own, or one sample's luck would shift a whole cell."""
    world, n = SHAPES[shape]
    rng = np.random.default_rng(seed)
    prior = RARE_POSITIVES / n if classes == "rare" else 0.5
    strength = float(signal == "signal")
    return world(rng, n, prior, strength), world(rng, FRESH_ROWS, prior, strength)
