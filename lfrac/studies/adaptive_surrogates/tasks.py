"""The tasks: for each seed, rows to train on, clean rows to evaluate the metric on, and test rows.

The slides name the data sets, the proxy and the noisy group. The splits, the number of clean rows and the
kinds of noise are our assumptions.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from lfrac._arrays import Array, on_rows
from lfrac._base import Classifier
from lfrac._checks import choice
from lfrac.datasets.catalogue import load_dataset
from lfrac.decisions.scoring import score
from lfrac.metrics.names import resolve
from lfrac.studies.runner import dataset

NOISES = ("negatives", "gaussian", "reversed")
CORRUPTIONS = (
    "none",
    "uniform flips",
    "flips in one region",
    "flips in two regions",
    "features in one region",
)


@dataclass(frozen=True)
class Task:
    """Only the training rows are ever corrupted. ``groups`` has a surrogate group for each of them."""

    metric: str
    X: Array
    y: Array
    X_val: Array
    y_val: Array
    X_test: Array
    y_test: Array
    X_true: Array  # the training rows before the corruption, which only a ceiling may see
    y_true: Array
    groups: Array | None = None
    columns: tuple[str, ...] = ()

    @property
    def validation(self) -> dict[str, Array]:
        return {"X_val": self.X_val, "y_val": self.y_val}

    def score(self, model: Classifier, on: str = "test") -> float:
        """The metric of a fitted model on the "test", "clean" or "training" rows."""
        X, y = {
            "test": (self.X_test, self.y_test),
            "clean": (self.X_val, self.y_val),
            "training": (self.X, self.y),
        }[on]
        respond = model.decision_function if resolve(self.metric).response == "scores" else model.predict
        return score(self.metric, y, respond(X))


@lru_cache(maxsize=1)
def _frame(name: str) -> pd.DataFrame:
    return load_dataset(name, as_frame=True)


def _task(metric: str, X: Array, y: Array, rows: list[Array], groups: Array | None = None) -> Task:
    """The task before any corruption."""
    train, val, test = rows
    groups = on_rows(groups, train)
    return Task(metric, X[train], y[train], X[val], y[val], X[test], y[test], X[train], y[train], groups)


def _shuffled(n: int, seed: int, train: int, clean: int) -> list[Array]:
    """The last third is for testing. The other two parts grow from opposite ends, so sizes are nested."""
    rest, test = np.split(np.random.default_rng(seed).permutation(n), [2 * n // 3])
    if train + clean > len(rest):
        raise ValueError(f"{train} training and {clean} clean rows are asked for, of {len(rest)} in all")
    return [rest[:train], rest[::-1][:clean], test]


@lru_cache(maxsize=1)
def wives(seed: int, clean: int = 488, train: int = 20_000, with_income: bool = False) -> Task:
    """Adult: predict "female" from the label "wife". The groups are the two bands of income.

    Income is the set's usual label, and so is no feature unless asked for.
    """
    people = _frame("adult-raw")
    hidden = ["sex", "relationship", "marital-status", "fnlwgt", "income", "split"]
    X = pd.get_dummies(people.drop(columns=hidden))
    if with_income:
        X["high income"] = people["income"] == ">50K"
    rows = _shuffled(len(X), seed, train, clean)
    female = (people["sex"] == "Female").to_numpy(int)
    wife = (people["relationship"] == "Wife").to_numpy(int)
    task = _task("error", X.to_numpy(float), female, rows, people["income"].to_numpy(str))
    return replace(task, y=wife[rows[0]])


@lru_cache(maxsize=1)
def flipped(seed: int, clean: int = 326, train: int = 32_235) -> Task:
    """Adult: predict a high income, when 30% of the training positives are labelled negative.

    The sizes and the groups, private employees and the rest, are those of the authors' notebook.
    """
    X, y = dataset("adult-raw")
    groups = np.where(_frame("adult-raw")["workclass"] == "Private", "private", "other")
    task = _task("gmean", X, y, _shuffled(len(y), seed, train, clean), groups)
    return replace(task, y=task.y * (np.random.default_rng([seed, 1]).random(train) >= 0.3))


def restaurant_rows(pairs: pd.DataFrame, seed: int) -> list[Array]:
    """Deal the restaurants 2:1:2, a match counting as one, and keep the pairs that lie within a part."""
    ends, ids = pd.factorize(pd.concat([pairs["fodors_id"], -1 - pairs["zagats_id"]]))
    ends = ends.reshape(2, -1)
    same = pairs["label"].to_numpy() == 1
    links = coo_array((np.ones(same.sum()), tuple(ends[:, same])), shape=(len(ids), len(ids)))
    count, restaurant = connected_components(links, directed=False)
    order = np.lexsort([np.random.default_rng(seed).random(count), np.bincount(restaurant)])
    left, right = np.array([0, 2, 1, 0, 2])[np.argsort(order) % 5][restaurant[ends]]
    return [np.flatnonzero((left == part) & (right == part)) for part in range(3)]


def phones(seed: int) -> Task:
    """Fodors-Zagats: predict "same restaurant" from the label "same phone number", which is no feature."""
    X, y = dataset("fodors-zagats")
    rows = restaurant_rows(_frame("fodors-zagats"), seed)
    task = _task("f1", X[:, :-1], y, rows)  # with one match in 600 pairs, every error rate is nearly 0
    return replace(task, y=X[rows[0], -1].astype(int))


@lru_cache(maxsize=1)
def credit(
    seed: int, noise: str, level: float, clean: int = 300, train: int = 10_000, spared: float = 1.0
) -> Task:
    """Credit Default, with a share ``level`` of the group "suspect" corrupted in training.

    The group "trusted" is a share ``spared`` of the women, so that by default the suspects are the men.
    "negatives" adds noise of one standard deviation to every feature but sex, on negative rows only.
    "gaussian" adds two, on rows of both classes. "reversed" mirrors the six months of repayment status about
    their means, as if that scale had been entered the wrong way round.
    """
    choice(noise, "noise", NOISES)
    X, y = dataset("credit-default")
    sex, status = 1, slice(5, 11)
    rng = np.random.default_rng([seed, 1])
    suspect = (X[:, sex] == 1) | (np.random.default_rng([seed, 2]).random(len(y)) >= spared)
    hit = suspect & (rng.random(len(y)) < level)
    seen = X.copy()
    if noise == "reversed":
        seen[hit, status] = 2 * X[:, status].mean(axis=0) - X[hit, status]
    else:
        deviations = hit * (2 if noise == "gaussian" else 1 - y)
        seen += deviations[:, None] * X.std(axis=0) * rng.standard_normal(X.shape)
        seen[:, sex] = X[:, sex]
    rows = _shuffled(len(y), seed, train, clean)
    task = _task("f1", X, y, rows, np.where(suspect, "suspect", "trusted"))
    return replace(task, X=seen[rows[0]], columns=tuple(_frame("credit-default").columns[-24:-1]))


@lru_cache(maxsize=1)
def corrupted(name: str, kind: str, seed: int, clean: int = 300, train: int = 4000) -> Task:
    """Any set, with one of `CORRUPTIONS`. The groups are the rows inside the regions and those outside.

    Uniform flips hit 20% of all labels, and the others 60% of those in a random region of about half the
    rows, or two of a quarter each. "features in one region" mirrors half of the other columns there.
    """
    choice(kind, "corruption", CORRUPTIONS)
    X, y = dataset(name)
    train = min(train, 2 * len(y) // 3 - clean)
    task = _task("f1", X, y, _shuffled(len(y), seed, train, clean))
    rng = np.random.default_rng([seed, 1])
    chance = rng.random(train)
    if kind in ("none", "uniform flips"):
        return task if kind == "none" else replace(task, y=task.y ^ (chance < 0.2))
    shares = [0.25, 0.25] if kind == "flips in two regions" else [0.5]
    columns, regions = zip(*(_region(task.X, share, rng) for share in shares), strict=True)
    inside = np.any(regions, axis=0)
    task = replace(task, groups=np.where(inside, "suspect", "trusted"))
    if kind != "features in one region":
        return replace(task, y=task.y ^ (inside & (chance < 0.6)))
    others = rng.permutation(np.delete(np.arange(X.shape[1]), columns))
    mirrored = np.isin(np.arange(X.shape[1]), others[: X.shape[1] // 2])
    return replace(task, X=np.where(np.outer(inside, mirrored), 2 * task.X.mean(axis=0) - task.X, task.X))


def _region(X: Array, share: float, rng: np.random.Generator) -> tuple[int, Array]:
    """A random column, and the rows at one end of it: about ``share`` of them, as far as ties allow."""
    low, high = np.quantile(X, [share, 1 - share], axis=0)
    ends = np.hstack([high < X, low > X])
    end = rng.choice(np.flatnonzero(ends.mean(axis=0) > share / 2))
    return end % X.shape[1], ends[:, end]


def ranking(name: str, seed: int) -> Task:
    """Clean rows, dealt 3:1:1 within each class, or 1:1:3 for the large protein_homo.

    A patient's rows, or a protein query's, stay together.
    """
    X, y = dataset(name)
    unit = {"kddcup2008": "patient", "protein_homo": "block"}.get(name)
    splitter = (StratifiedGroupKFold if unit else StratifiedKFold)(5, shuffle=True, random_state=seed)
    folds = [rows for _, rows in splitter.split(X, y, _frame(name)[unit] if unit else None)]
    parts = [np.concatenate(folds[:3]), *folds[3:]]
    return _task("prbep", X, y, parts[::-1] if name == "protein_homo" else parts)
