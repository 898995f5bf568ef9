"""Time and peak memory of the linear estimators on large made-up data. Each fit has a process of its own."""

import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from tables import show, target

import lfrac

ESTIMATORS = ("MetricClassifier", "SurrogateUtilityClassifier", "AdaptiveSurrogateClassifier")


def problem(rows: int, is_sparse: bool) -> tuple[Any, np.ndarray]:
    """100 Gaussian columns, or 50 non-zeros a row among a million columns; about a fifth are positive."""
    rng = np.random.default_rng(0)
    if is_sparse:  # as with words, a few columns are common and most are rare
        edges = np.unique(np.geomspace(20, 10**6, 51).astype(np.int32))
        columns = rng.integers(edges[:-1], edges[1:], (rows, 50), dtype=np.int32)
        starts = np.arange(0, 50 * rows + 1, 50, dtype=np.int32)
        X = sparse.csr_array((rng.random(50 * rows), columns.ravel(), starts), (rows, 10**6))
    else:
        X = rng.standard_normal((rows, 100))
    signal = X @ np.random.default_rng(1).standard_normal(X.shape[1])
    noisy = 3 * signal / signal.std() + rng.logistic(size=rows)
    return X, (noisy > np.quantile(noisy, 0.8)).astype(int)


def peak() -> int:
    """The most bytes that this process has held. On Linux, ``ru_maxrss`` would count its parent's too."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def fit(name: str, rows: int, is_sparse: bool, repeats: int) -> tuple[float, int, float]:
    """Median seconds, the peak of the whole process (X included), and the training F1."""
    (X, y), model, seconds = problem(rows, is_sparse), getattr(lfrac, name)(), []
    for _ in range(repeats):
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The surrogate has collapsed")
            model.fit(X, y)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), peak(), model.score(X, y)


def measure() -> list[dict[str, str]]:
    found, rows = [], {}
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in ESTIMATORS:
            sizes = {
                "100,000 × 100": (10**5, False, 3),
                "1,000,000 × 100": (10**6, False, 3),
                "sparse": (10**5, True, 1),
            }
            small, large, wide = results = [pool.submit(fit, name, *size).result() for size in sizes.values()]
            for size, (seconds, memory, f1) in zip(sizes, results, strict=True):
                rows[f"{name}, {size}"] = [f"{seconds:.3g}", f"{memory / 2**30:.2f}", f"{f1:.3f}"]
            share, slower, larger = large[1] / 8e8, large[0] / small[0], large[1] / small[1]
            found += [
                target(f"`{name}`, 10⁶ × 100: peak over the size of X", "≤ 3", f"{share:.2f}", share <= 3),
                target(
                    "The same, sparse 10⁵ × 10⁶: peak in GiB",
                    "≤ 2",
                    f"{wide[1] / 2**30:.2f}",
                    wide[1] <= 2**31,
                ),
                target(
                    "The same, ten times the rows: time; memory",
                    "≤ 12",
                    f"{slower:.1f}; {larger:.1f}",
                    max(slower, larger) <= 12,
                ),
            ]
    show("Scale", pd.DataFrame(rows, index=["seconds", "peak, GiB", "training F1"]).T.rename_axis("fit"))
    return found
