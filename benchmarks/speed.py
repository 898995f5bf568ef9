"""Speed beside the peers, as ratios measured in one run: python benchmarks/speed.py [--only PART]

Each time is a median of repeats that alternate between the two sides, and each ratio over sets is a
geometric mean. The answers are compared in the same run. Run it on an otherwise idle machine.
"""

import argparse
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scale
from quality import opaque_f1, split, trials
from scipy.stats import gmean
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from sklearn.preprocessing import StandardScaler
from tables import show, target
from threadpoolctl import threadpool_limits

import lfrac
from lfrac.datasets.catalogue import BUNDLED, CATALOGUE, EXTERNAL, PAPER_SETS, DatasetUnavailable
from lfrac.studies.baselines import TunedThreshold
from lfrac.studies.linear_fractional.benchmark import flags
from lfrac.studies.runner import dataset

PATIENCE = 240  # seconds that the cvxpy solver gets for a set
Targets = list[dict[str, str]]


def race(*runners: Callable[[], Any], repeats: int = 3) -> tuple[np.ndarray, list[Any]]:
    """The median seconds of each runner with one thread and with two, and what each returns."""
    seconds, answers = np.empty((repeats, 2, len(runners))), [None] * len(runners)
    for repeat, threads, k in np.ndindex(seconds.shape):
        with threadpool_limits(threads + 1):
            start = time.perf_counter()
            answers[k] = runners[k]()
            seconds[repeat, threads, k] = time.perf_counter() - start
    return np.median(seconds, axis=0).T, answers


def available(names: Any) -> Iterator[str]:
    for name in names:
        try:
            dataset(name)
        except DatasetUnavailable as error:
            print(error)
        else:
            yield name


def times(ratios: np.ndarray) -> str:
    return f"{digits(ratios[0])} ({digits(ratios[1])} with two threads)"


def digits(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"


def details(title: str, rows: dict[str, Any], columns: list[str]) -> None:
    show(title, pd.DataFrame(rows, index=columns).T.rename_axis("dataset").map(digits))


def exact(X: np.ndarray, y: np.ndarray, solver: str = "newton") -> Any:
    return lfrac.SurrogateUtilityClassifier(solver=solver).fit(X, y)


def cvxpy_once(name: str) -> tuple[float, float]:
    with threadpool_limits(1):
        start = time.perf_counter()
        utility = exact(*dataset(name), "cvxpy").utility_
        return time.perf_counter() - start, utility


def against_cvxpy() -> Targets:
    rows, ratios, worst = {}, [], 0.0
    exact(*dataset("heart"), "cvxpy")  # so that no timing holds its import
    for name in available((*BUNDLED, *EXTERNAL)):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                seconds, utility = pool.apply_async(cvxpy_once, [name]).get(PATIENCE)
            except (multiprocessing.TimeoutError, RuntimeError) as error:
                print(f"cvxpy does not finish {name}: {str(error) or f'over {PATIENCE} s'}")
                continue
        solvers = ("newton", "cvxpy") if seconds < 3 else ("newton",)  # a long run is not repeated
        (ours, *repeated), (model, *_) = race(*(partial(exact, *dataset(name), s) for s in solvers))
        theirs = repeated[0] if repeated else np.full(2, seconds)
        ratios.append(theirs / ours)
        rows[name], worst = [ours[0], theirs[0], ratios[-1][0]], max(worst, abs(model.utility_ - utility))
    details("The exact optimum and cvxpy", rows, ["newton, s", "cvxpy, s", "ratio"])
    ratio, what = (
        gmean(ratios),
        f"Exact optimum: times faster than cvxpy, on the {len(rows)} sets that it finishes",
    )
    quick = [ratios[k] for k, (_, theirs, _) in enumerate(rows.values()) if theirs <= 60]
    measured = f"{times(ratio)}; optima within {worst:.0e}"
    return [
        target(what, "≥ 100", measured, ratio[0] >= 100 and worst <= 1e-6),
        {
            "what": f"The same, on the {len(quick)} that it finishes in a minute",
            "measured": times(gmean(quick)),
        },
    ]


def against_logistic() -> Targets:
    rows, ratios, worst = {}, [], 0.0
    for name in available(name for name in (*BUNDLED, *EXTERNAL) if CATALOGUE[name].rows >= 10_000):
        X, y = StandardScaler().fit_transform(dataset(name)[0]), dataset(name)[1]
        peers = [
            partial(LogisticRegression(solver=s, max_iter=1000).fit, X, y)
            for s in ("lbfgs", "newton-cholesky")
        ]
        (ours, *theirs), (model, *_) = race(partial(exact, X, y), *peers)
        ratios.append(ours / np.min(theirs, axis=0))
        rows[name] = [ours[0], np.min(theirs, axis=0)[0], ratios[-1][0]]
        worst = max(worst, model.upper_bound_ - model.utility_)
    details("The exact optimum and one logistic fit", rows, ["newton, s", "logistic, s", "ratio"])
    ratio, what = gmean(ratios), f"Exact optimum: times the time of one logistic fit, {len(rows)} large sets"
    return [target(what, "≤ 3", f"{times(ratio)}; gaps at most {worst:.0e}", ratio[0] <= 3 and worst <= 1e-6)]


def projection() -> Targets:
    (X, y), found = (part[:10_000] for part in dataset("credit-default")), []
    for loss in ("logistic", "hinge"):
        profile = lfrac.SurrogateProfile(StandardScaler().fit_transform(X), y, groups=X[:, 1], loss=loss)
        fast, check = (partial(lfrac.project, profile, [0.6] * 4, solver=s) for s in ("newton", "cvxpy"))
        check()  # compiled once, and only solved again in the timings
        (ours, theirs), (a, b) = race(fast, check, repeats=5)
        ratio, error = theirs / ours, abs(a.distance - b.distance)
        what = f"`project`, {loss} losses: times faster than cvxpy"
        found.append(
            target(
                what,
                "≥ 200",
                f"{times(ratio)}; distances within {error:.0e}",
                ratio[0] >= 200 and error <= 1e-5,
            )
        )
    return found


def default_classifier() -> Targets:
    rows, ratios, lean, gains = {}, [], [], []
    for name in available(PAPER_SETS):
        X, X_test, y, y_test = split(name, 0)
        models = lfrac.MetricClassifier("f1"), TunedThreshold("f1"), TunedThreshold("f1", lean=True)
        (ours, theirs, leaner), (a, b, _) = race(*(partial(model.fit, X, y) for model in models))
        ratios.append(theirs / ours)
        lean.append(leaner / ours)
        gains.append(a.score(X_test, y_test) - b.score(X_test, y_test))
        rows[name] = [ours[0], theirs[0], ratios[-1][0], lean[-1][0]]
    details(
        "MetricClassifier and the tuner", rows, ["ours, s", "tuner, s", "ratio", "ratio, with `lfrac.scorer`"]
    )
    ratio, least, gain = gmean(ratios), np.min(ratios, axis=0), np.mean(gains)
    what = f"`MetricClassifier`: times faster than the tuner, {len(rows)} sets"
    return [
        target(what, "≥ 5", f"{times(ratio)}; test F1 {gain:+.3f}", ratio[0] >= 5 and gain >= 0),
        target("The same, on its worst set", "≥ 0.67", times(least), least[0] >= 1 / 1.5),
        {"what": "The same, if the tuner is given `lfrac.scorer`", "measured": times(gmean(lean))},
    ]


def threshold() -> Targets:
    rng = np.random.default_rng(0)
    y = (rng.random(10**7) < 0.1).astype(int)
    scores = rng.normal(y)

    def peer() -> float:
        precision, recall, _ = precision_recall_curve(y, scores)
        f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-300)
        return f1[f1.argmax()]

    (ours, theirs), (a, b) = race(lambda: lfrac.best_threshold(y, scores).value, peer)
    ratio, what = theirs / ours, "`best_threshold`, 10⁷ scores: times faster than `precision_recall_curve`"
    return [
        target(
            what,
            "≥ 1.5",
            f"{times(ratio)}; F1 within {abs(a - b):.0e}",
            ratio[0] >= 1.5 and abs(a - b) < 1e-12,
        )
    ]


def evolution(X: np.ndarray, y: np.ndarray, seed: int) -> tuple[np.ndarray, int]:
    """CMA-ES from our starting model to its own stop: the best θ, and the calls that it made."""
    import cma

    start = lfrac.AdaptiveSurrogateClassifier(max_calls=1).fit(X, y)
    theta, Z = np.append(start.coef_, start.intercept_), np.column_stack([X, np.ones(len(y))])
    options = {"seed": seed + 1, "verbose": -9, "maxfevals": 10_000}
    search = cma.CMAEvolutionStrategy(theta, 0.5 / np.sqrt(len(theta)), options)  # our perturbations' size
    search.optimize(lambda theta: -opaque_f1(y, (Z @ theta > 0).astype(int)))
    return search.result.xbest, search.result.evaluations


def calls() -> Targets:
    """We get a fifth of the calls that CMA-ES made, on the splits of the quality benchmark."""
    rows = []
    for trial in trials({"sets": [name for name in BUNDLED if CATALOGUE[name].rows <= 30_000]}):
        X, X_test, y, y_test = split(trial["dataset"], seed := trial["seed"])
        X, X_test = map(StandardScaler().fit(X).transform, (X, X_test))
        with threadpool_limits(1):
            theta, spent = evolution(X, y, seed)
        row = {"calls, CMA-ES": spent, "F1, CMA-ES": opaque_f1(y_test, flags(theta, X_test))}
        for kind in ("logistic", "sigmoid"):
            model = lfrac.AdaptiveSurrogateClassifier(opaque_f1, surrogates=kind, random_state=seed)
            model.set_params(max_calls=spent // 5).fit(X, y)
            row |= {f"calls, {kind}": model.n_calls_, f"F1, {kind}": model.score(X_test, y_test)}
        rows.append(pd.Series(row, name=trial["dataset"]))
    means, found = pd.DataFrame(rows).groupby(level=0, sort=False).mean(), []
    details("Calls of an opaque F1", means.T.to_dict("list"), list(means))
    for kind in ("logistic", "sigmoid"):
        ratio = gmean(means["calls, CMA-ES"] / means[f"calls, {kind}"])
        ours, theirs = means[f"F1, {kind}"].mean(), means["F1, CMA-ES"].mean()
        what = f"Opaque F1, {kind} surrogates: times fewer calls than CMA-ES, {len(means)} sets"
        measured = f"{ratio:.3g}; test F1 {ours:.4f} against {theirs:.4f}"
        found.append(target(what, "≥ 5, as good an F1", measured, ratio >= 5 and ours >= theirs))
    return found


PARTS = {
    "cvxpy": against_cvxpy,
    "logistic": against_logistic,
    "project": projection,
    "default": default_classifier,
    "threshold": threshold,
    "calls": calls,
    "scale": scale.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    with warnings.catch_warnings(action="ignore"):  # of the collapse, and of budgets that we set
        targets = [row for part in parser.parse_args().only or PARTS for row in PARTS[part]()]
    show("Targets", pd.DataFrame(targets).set_index("what"))


if __name__ == "__main__":
    main()
