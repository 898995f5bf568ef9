"""Speed beside the peers, as ratios measured in one run. Run it on an otherwise idle machine.

python benchmarks/speed.py default     MetricClassifier and scikit-learn's tuner
python benchmarks/speed.py cvxpy       the exact surrogate utility, by Newton's method and by cvxpy
python benchmarks/speed.py logistic    the same beside one logistic fit
python benchmarks/speed.py project     the projection, by Newton's method and by cvxpy
python benchmarks/speed.py threshold   best_threshold and precision_recall_curve
python benchmarks/speed.py calls       calls of a black box, beside CMA-ES from the extra `benchmarks`

Each time is a median of repeats that take turns, on one thread. The answers are compared in the same run.
"""

import multiprocessing
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import Row, main, named_trials, run, show, show_means, split_named, timed
from quality import opaque_f1
from scipy.stats import gmean
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import lfrac
from lfrac.datasets import BUNDLED, CATALOGUE, EXTERNAL, PAPER_SETS, DatasetUnavailable
from lfrac.studies import dataset
from lfrac.studies.baselines import TunedThreshold

PATIENCE = 60  # seconds that cvxpy gets for a set
SHARE_OF_CALLS = 0.2  # of those that CMA-ES made, which is our budget


def race(*runners: Callable[[], Any], repeats: int = 3) -> tuple[np.ndarray, list[Any]]:
    """The median seconds of each runner, and what each returns."""
    seconds, answers = np.empty((repeats, len(runners))), [None] * len(runners)
    for repeat, k in np.ndindex(seconds.shape):
        answers[k], seconds[repeat, k] = timed(runners[k])
    return np.median(seconds, axis=0), answers


def available(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        try:
            dataset(name)
        except DatasetUnavailable as error:
            print(error)
        else:
            yield name


def report(title: str, rows: dict[str, Row]) -> None:
    table = pd.DataFrame(rows).T.rename_axis("")
    if len(table) > 2:
        table.loc["**geometric mean**"] = table.filter(like="ratio").apply(gmean)
    show(title, table.map("{:.3g}".format, na_action="ignore"))


def default(options: Namespace) -> None:
    rows = {}
    for name in available(PAPER_SETS):
        X, _, y, _ = split_named(name, 0)
        models = lfrac.MetricClassifier(), TunedThreshold(lean=True)
        (ours, lean), _ = race(*(partial(model.fit, X, y) for model in models), repeats=5)
        _, plain = timed(TunedThreshold().fit, X, y)
        rows[name] = {"ours, s": ours, "ratio, lfrac.scorer": lean / ours, "ratio, f1_score": plain / ours}
    report("The tuner's time over MetricClassifier's", rows)


def exact(X: np.ndarray, y: np.ndarray, solver: str = "newton") -> Any:
    return lfrac.SurrogateUtilityClassifier(solver=solver).fit(X, y)


def by_cvxpy(name: str) -> tuple[float, float]:
    model, seconds = timed(exact, *dataset(name), "cvxpy")
    return model.utility_, seconds


def cvxpy(options: Namespace) -> None:
    rows = {}
    by_cvxpy("heart")  # so that no timing holds the import
    for name in available((*BUNDLED, *EXTERNAL)):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                utility, theirs = pool.apply_async(by_cvxpy, [name]).get(PATIENCE)
            except (multiprocessing.TimeoutError, RuntimeError) as error:
                print(f"cvxpy does not finish {name}: {str(error) or f'over {PATIENCE} s'}")
                continue
        (ours,), (model,) = race(partial(exact, *dataset(name)))
        rows[name] = {"ours, s": ours, "ratio": theirs / ours, "difference": abs(model.utility_ - utility)}
    report("The exact optimum: cvxpy's time over Newton's", rows)


def logistic(options: Namespace) -> None:
    rows = {}
    for name in available(name for name in (*BUNDLED, *EXTERNAL) if CATALOGUE[name].rows >= 10_000):
        X, y = StandardScaler().fit_transform(dataset(name)[0]), dataset(name)[1]
        peers = [LogisticRegression(solver=solver, max_iter=1000) for solver in ("lbfgs", "newton-cholesky")]
        (ours, *theirs), (model, *_) = race(
            partial(exact, X, y), *(partial(peer.fit, X, y) for peer in peers)
        )
        rows[name] = {
            "ours, s": ours,
            "ratio": ours / min(theirs),
            "gap": model.upper_bound_ - model.utility_,
        }
    report("The exact optimum's time over that of one logistic fit", rows)


def project(options: Namespace) -> None:
    rows = {}
    X, y = (part[:10_000] for part in dataset("credit-default"))
    for loss in ("logistic", "hinge"):
        profile = lfrac.SurrogateProfile(StandardScaler().fit_transform(X), y, groups=X[:, 1], loss=loss)
        fast, check = (partial(lfrac.project, profile, [0.6] * 4, solver=s) for s in ("newton", "cvxpy"))
        check()  # compiled once, and only solved again in the timings
        (ours, theirs), (a, b) = race(fast, check, repeats=5)
        rows[loss] = {"ours, s": ours, "ratio": theirs / ours, "difference": abs(a.distance - b.distance)}
    report("The projection: cvxpy's time over Newton's", rows)


def threshold(options: Namespace) -> None:
    rng = np.random.default_rng(0)
    y = (rng.random(10**7) < 0.1).astype(int)
    scores = rng.normal(y)

    def peer() -> float:
        precision, recall, _ = precision_recall_curve(y, scores)
        return np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300))

    (ours, theirs), (a, b) = race(lambda: lfrac.best_threshold(y, scores).value, peer)
    row = {"ours, s": ours, "ratio": theirs / ours, "difference": abs(a - b)}
    report("precision_recall_curve's time over best_threshold's", {"10⁷ scores": row})


def evolution(X: np.ndarray, y: np.ndarray, seed: int) -> tuple[np.ndarray, int]:
    """CMA-ES from our starting model to its own stop: the best θ, and the calls that it made."""
    import cma

    start = lfrac.AdaptiveSurrogateClassifier(max_calls=1).fit(X, y)
    theta, Z = np.append(start.coef_, start.intercept_), np.column_stack([X, np.ones(len(y))])
    options = {"seed": seed + 1, "verbose": -9, "maxfevals": 10_000}
    search = cma.CMAEvolutionStrategy(theta, 0.5 / np.sqrt(len(theta)), options)  # our perturbations' size
    search.optimize(lambda theta: -opaque_f1(y, (Z @ theta > 0).astype(int)))
    return search.result.xbest, search.result.evaluations


def calls(options: Namespace) -> None:
    def measure(dataset: str, seed: int) -> Row:
        X, X_test, y, y_test = split_named(dataset, seed)
        X, X_test = map(StandardScaler().fit(X).transform, (X, X_test))
        theta, spent = evolution(X, y, seed)
        row = {
            "F1 CMA-ES": opaque_f1(y_test, 1 * (X_test @ theta[:-1] + theta[-1] > 0)),
            "calls CMA-ES": spent,
        }
        for kind in ("logistic", "sigmoid"):
            model = lfrac.AdaptiveSurrogateClassifier(opaque_f1, surrogates=kind, random_state=seed)
            model.set_params(max_calls=int(SHARE_OF_CALLS * spent)).fit(X, y)
            row |= {f"F1 {kind}": model.score(X_test, y_test), f"calls {kind}": model.n_calls_}
        return row

    sets = [name for name in BUNDLED if CATALOGUE[name].rows <= 30_000]
    wide = run("speed-calls", named_trials(sets, options), measure, options)
    trials = pd.wide_to_long(wide, ["F1", "calls"], ["dataset", "seed"], "method", " ", ".+").reset_index()
    show_means("Test F1", trials, "sigmoid", of="F1")
    spent = lfrac.studies.means(trials, of="calls")
    ratios = spent.drop(columns="CMA-ES").rdiv(spent["CMA-ES"], axis=0).add_prefix("ratio, ")
    report("The calls of CMA-ES over ours", ratios.T.to_dict())


if __name__ == "__main__":
    parts = [default, cvxpy, logistic, project, threshold, calls]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):  # of collapses, and of our budgets
        main(__doc__, {part.__name__: part for part in parts})
