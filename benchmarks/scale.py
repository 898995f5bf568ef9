"""Time and peak memory on large made-up data. Each fit has a process of its own.

python benchmarks/scale.py linear     the three linear estimators, dense and sparse
python benchmarks/scale.py ensemble   the ensemble, on up to a million rows
python benchmarks/scale.py cores      the same with n_jobs=2
python benchmarks/scale.py classes    100 classes, on sparse rows; `classes-small` is a tenth of the size
python benchmarks/scale.py groups     a bound on the gap between 20 groups, and between 100
"""

import resource
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from common import main, show, timed
from scipy import sparse
from worlds import Rows

import lfrac

WORDS = 50  # the non-zeros of a sparse row


def words(rng: np.random.Generator, rows: int, columns: int) -> sparse.csr_array:
    """A few columns are common, and most are rare."""
    edges = np.unique(np.geomspace(20, columns, WORDS + 1).astype(np.int32))
    places = rng.integers(edges[:-1], edges[1:], (rows, WORDS), dtype=np.int32)
    starts = np.arange(0, WORDS * rows + 1, WORDS, dtype=np.int32)
    return sparse.csr_array((rng.random(WORDS * rows), places.ravel(), starts), (rows, columns))


def two_classes(rows: int, columns: int, is_sparse: bool = False) -> Rows:
    """A fifth of the rows are positive."""
    rng = np.random.default_rng(0)
    X = words(rng, rows, columns) if is_sparse else rng.standard_normal((rows, columns))
    signal = X @ np.random.default_rng(1).standard_normal(columns)
    noisy = 3 * signal / signal.std() + rng.logistic(size=rows)
    return X, (noisy > np.quantile(noisy, 0.8)).astype(int)


def many_classes(rows: int, columns: int, classes: int) -> Rows:
    """Sparse rows, in classes of unequal size."""
    rng = np.random.default_rng(0)
    X = words(rng, rows, columns)
    scores = 0.7 * X @ rng.standard_normal((columns, classes))
    scores -= scores.mean(axis=0) + np.log1p(np.arange(classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def peak() -> int:
    """The most bytes that this process has held. On Linux, ``ru_maxrss`` would count its parent's too."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def fit(model: Any, problem: Callable[[], Rows]) -> dict[str, str]:
    X, y = problem()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The surrogate has collapsed")
        _, seconds = timed(model.fit, X, y)
    memory = peak() / 2**30
    value = model.score(X[:100_000], y[:100_000])
    return {"seconds": f"{seconds:.3g}", "peak, GiB": f"{memory:.2f}", "training F1": f"{value:.3f}"}


def measure(models: list[Any], problems: dict[str, Callable[[], Rows]], options: Namespace) -> None:
    rows = {}
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for model in models:
            for size, problem in problems.items():
                rows[f"{type(model).__name__}, {size}"] = pool.submit(fit, model, problem).result()
    show("Scale; the peak is the whole process's, X included", pd.DataFrame(rows).T.rename_axis("fit"))


def groups(options: Namespace) -> None:
    rng, rows = np.random.default_rng(0), {}
    bound = lfrac.Constraint("positive_rate", max_gap=0.3)
    for count in (20, 100):
        group = rng.integers(count, size=10_000)
        X = rng.normal(size=(len(group), 10)) + 0.3 * rng.normal(size=(count, 10))[group]
        y = X[:, :4].sum(axis=1) + rng.logistic(size=len(group)) > 1.5
        for kind in (lfrac.MetricClassifier, lfrac.PluginClassifier):
            with warnings.catch_warnings(action="ignore"):  # of groups that are too small to show the bound
                _, seconds = timed(kind(constraint=bound).fit, X, y, sensitive_features=group)
            rows.setdefault(kind.__name__, {})[f"{count} groups"] = f"{seconds:.3g}"
    show("Seconds, on 10,000 × 10", pd.DataFrame(rows).T.rename_axis("fit"))


LINEAR = [lfrac.MetricClassifier(), lfrac.SurrogateUtilityClassifier(), lfrac.AdaptiveSurrogateClassifier()]
FIFTY_COLUMNS = {f"{rows:,} × 50": partial(two_classes, rows, 50) for rows in (10**4, 10**5, 10**6)}
PARTS = {
    "linear": partial(
        measure,
        LINEAR,
        {
            "100,000 × 100": partial(two_classes, 10**5, 100),
            "1,000,000 × 100": partial(two_classes, 10**6, 100),
            "sparse 100,000 × 1,000,000": partial(two_classes, 10**5, 10**6, is_sparse=True),
        },
    ),
    "ensemble": partial(measure, [lfrac.MetricEnsembleClassifier()], FIFTY_COLUMNS),
    "cores": partial(measure, [lfrac.MetricEnsembleClassifier(n_jobs=2)], FIFTY_COLUMNS),
    "classes": partial(
        measure,
        [lfrac.MetricClassifier("f1_macro")],
        {"sparse 100,000 × 50,000, 100 classes": partial(many_classes, 10**5, 50_000, 100)},
    ),
    "classes-small": partial(
        measure,
        [lfrac.MetricClassifier("f1_macro")],
        {"sparse 10,000 × 5,000, 100 classes": partial(many_classes, 10**4, 5_000, 100)},
    ),
    "groups": groups,
}

if __name__ == "__main__":
    main(__doc__, PARTS)
