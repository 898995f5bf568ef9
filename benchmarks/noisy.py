"""Many noisy rows and a few clean ones: the ensemble on both, beside each source alone, "auto" and cleanlab.

real FOLDER      tables of two classes, as .csv.xz files with the columns y_noisy and y_true
classes FOLDER   those of more classes, by macro-F1
time FOLDER      a fit's time on the former, beside that of a fit to the noisy rows alone
made             four bundled sets, with labels that are flipped in one region, or all shuffled

35% of the rows test. Of the others 200 are clean, or 400 if under 3% are positive, and at most 4,000 are
noisy. The bundled sets have 300 clean rows. Every method's rule is set on the clean rows.
"""

import argparse
import time
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import common
import numpy as np
import pandas as pd
from common import Row
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lfrac
from lfrac import studies
from lfrac.linear.scikit import inverse_ridge

TEST_SHARE, MOST_NOISY_ROWS = 0.35, 4000
BUNDLED = ("phoneme", "spambase", "letter-z", "credit-default")
BOTH, CLEAN, NOISY, AUTO, CLEANLAB = "both", "clean rows", "noisy rows", "auto", "cleanlab"
LINEAR = {"clean rows, MetricClassifier": lfrac.MetricClassifier}


class Task(NamedTuple):
    X: Any
    y: np.ndarray
    X_val: Any
    y_val: np.ndarray
    X_test: Any
    y_test: np.ndarray

    @property
    def metric(self) -> str:
        return "f1" if len(set(self.y_val)) == 2 else "f1_macro"


def task_of(X: pd.DataFrame, noisy: np.ndarray, true: np.ndarray, clean: int, seed: int) -> Task:
    every = np.arange(len(true))
    rest, test = train_test_split(every, test_size=TEST_SHARE, stratify=true, random_state=seed)
    rest, val = train_test_split(rest, test_size=clean, stratify=true[rest], random_state=seed)
    train = rest[:MOST_NOISY_ROWS]
    return Task(X.iloc[train], noisy[train], X.iloc[val], true[val], X.iloc[test], true[test])


@lru_cache(1)
def real_task(path: Path, seed: int) -> Task:
    X, noisy = common.load_table(path, "y_noisy")
    _, true = common.load_table(path, "y_true")
    is_rare = len(set(true)) == 2 and true.mean() < 0.03
    return task_of(X, noisy, true, 400 if is_rare else 200, seed)


@lru_cache(1)
def made_task(name: str, noise: str, seed: int) -> Task:
    """In a flipped region, 60% of the labels are wrong where a random column is above its median."""
    X, y = studies.dataset(name)
    task, rng = task_of(pd.DataFrame(X).add_prefix("x"), y, y, 300, seed), np.random.default_rng(seed)
    if noise == "shuffled":
        return task._replace(y=rng.permutation(task.y))
    above = (task.X.median() < task.X).to_numpy()
    region = above[:, rng.choice(np.flatnonzero(above.mean(axis=0) > 0.25))]
    return task._replace(y=task.y ^ (region & (rng.random(len(region)) < 0.6)))


def as_numbers(task: Task) -> Task:
    """For the linear models: numbers are standardised, and text becomes the TF-IDF of its words."""
    numbers = list(task.X.select_dtypes("number"))
    steps = [(TfidfVectorizer(min_df=2, sublinear_tf=True), name) for name in task.X if name not in numbers]
    encoder = make_column_transformer((make_pipeline(SimpleImputer(), StandardScaler()), numbers), *steps)
    encode = encoder.fit(task.X).transform
    return task._replace(X=encode(task.X), X_val=encode(task.X_val), X_test=encode(task.X_test))


def fit(method: str, task: Task, has_text: bool) -> Any:
    ensemble, clean = lfrac.MetricEnsembleClassifier(task.metric), {"X_val": task.X_val, "y_val": task.y_val}
    if method == BOTH:
        return ensemble.fit(task.X, task.y, **clean)
    if method == CLEAN:
        return ensemble.fit(task.X_val, task.y_val)
    if method in LINEAR:
        return LINEAR[method](task.metric).fit(task.X_val, task.y_val)
    if method == AUTO:  # TF-IDF does better as it is than standardised
        model = lfrac.AdaptiveSurrogateClassifier(task.metric, standardize=not has_text)
        return model.fit(task.X, task.y, surrogate_groups="auto", **clean)
    if method == NOISY:
        model = ensemble.fit(task.X, task.y)
    else:
        from cleanlab.classification import CleanLearning

        logistic = LogisticRegression(**inverse_ridge(10 if has_text else 1), max_iter=1000)
        peer = CleanLearning(logistic, seed=0, find_label_issues_kwargs={"n_jobs": 1})
        model = peer.fit(task.X, task.y).clf
    return lfrac.PluginClassifier(FrozenEstimator(model), metric=task.metric).fit(task.X_val, task.y_val)


def measure(method: str, task: Task) -> Row:
    has_text = task.X.select_dtypes("number").shape != task.X.shape
    task = task if method in (BOTH, CLEAN, NOISY) else as_numbers(task)
    start = time.process_time()
    model = fit(method, task, has_text)
    row = {"seconds": time.process_time() - start}
    row["value"] = lfrac.score(task.metric, task.y_test, model.predict(task.X_test))
    return row | ({"reported": model.best_score_} if method == BOTH else {})


def show(title: str, trials: pd.DataFrame) -> None:
    common.show_means(title, trials, BOTH)
    own = trials[trials["method"] == BOTH]
    excess = own["reported"] - own["value"]
    print(f"\nbest_score_ less the test value: mean {excess.mean():+.4f}, in size {excess.abs().mean():.4f}")
    print("By set:", excess.groupby(own["dataset"]).mean().round(3).to_dict())


def on_tables(name: str, methods: list[str], splits: int, options: argparse.Namespace) -> pd.DataFrame:
    paths = common.tables(options)
    names = [one for one in paths if (real_task(paths[one], 0).metric == "f1") != (name == "classes")]
    trials = common.grid(seed=range(options.splits or splits), dataset=names, method=methods)

    def run(seed: int, dataset: str, method: str) -> Row:
        return measure(method, real_task(paths[dataset], seed))

    return common.run(f"noisy-{name}", trials, run, options)


def real(options: argparse.Namespace) -> None:
    trials = on_tables("real", [BOTH, CLEAN, NOISY, AUTO, CLEANLAB], 10, options)
    show("Real noise: test F1", trials)
    common.show_seconds(trials[trials["method"].isin([BOTH, NOISY])], NOISY)


def classes(options: argparse.Namespace) -> None:
    show("Real noise: test macro-F1", on_tables("classes", [BOTH, CLEAN, NOISY], 10, options))


def seconds(options: argparse.Namespace) -> None:
    common.show_seconds(on_tables("time", [BOTH, NOISY], 2, options), NOISY)


def made(options: argparse.Namespace) -> None:
    """The clean rows are the same under both noises, so their own models are fitted once."""
    levels = {"seed": range(options.splits or 10), "dataset": BUNDLED}
    trials = common.grid(**levels, noise=["region", "shuffled"], method=[BOTH, AUTO])
    trials += common.grid(**levels, noise=["any"], method=[CLEAN, *LINEAR])

    def run(seed: int, dataset: str, noise: str, method: str) -> Row:
        return measure(method, made_task(dataset, noise, seed))

    found = common.run("noisy-made", trials, run, options)
    show("A flipped region: test F1", found[found["noise"] != "shuffled"])
    show("Shuffled labels: test F1", found[found["noise"] != "region"])


if __name__ == "__main__":
    common.main(__doc__, {"real": real, "classes": classes, "time": seconds, "made": made})
