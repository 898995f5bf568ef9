"""The second talk's tasks: for each seed, rows to train on, rows to evaluate the metric on, and test rows.

The slides name the data sets, the proxy and the noisy group. The splits, the number of clean rows and the
kinds of noise are our assumptions.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from lfrac._arrays import Array
from lfrac.datasets.catalogue import load_dataset
from lfrac.studies.runner import dataset

NOISES = ("gaussian", "reversed")


@dataclass(frozen=True)
class Task:
    """Only the training rows are ever corrupted. ``groups`` has a surrogate group for each of them."""

    X: Array
    y: Array
    X_val: Array
    y_val: Array
    X_test: Array
    y_test: Array
    X_true: Array  # the training rows before the corruption, which only a ceiling may see
    y_true: Array
    groups: Array | None = None

    @property
    def validation(self) -> dict[str, Array]:
        return {"X_val": self.X_val, "y_val": self.y_val}


@lru_cache(maxsize=1)
def _frame(name: str) -> pd.DataFrame:
    return load_dataset(name, as_frame=True)


def _task(X: Array, y: Array, rows: list[Array], X_seen: Array, y_seen: Array, groups: Array | None) -> Task:
    train, val, test = rows
    seen = X_seen[train], y_seen[train]
    groups = None if groups is None else groups[train]
    return Task(*seen, X[val], y[val], X[test], y[test], X[train], y[train], groups)


def _shuffled(n: int, seed: int, train: int, clean: int) -> list[Array]:
    """The last third is for testing. The other two parts grow from opposite ends, so sizes are nested."""
    rest, test = np.split(np.random.default_rng(seed).permutation(n), [2 * n // 3])
    if train + clean > len(rest):
        raise ValueError(f"{train} training and {clean} clean rows are asked for, of {len(rest)} in all")
    return [rest[:train], rest[::-1][:clean], test]


@lru_cache(maxsize=1)
def _census() -> tuple[Array, Array, Array, Array]:
    people = _frame("adult-raw")
    hidden = ["sex", "relationship", "marital-status", "fnlwgt", "income", "split"]
    X = pd.get_dummies(people.drop(columns=hidden)).to_numpy(float)
    female, wife = people["sex"] == "Female", people["relationship"] == "Wife"
    return X, female.to_numpy(int), wife.to_numpy(int), people["income"].to_numpy(str)


def wives(seed: int, clean: int = 488, train: int = 20_000, with_income: bool = False) -> Task:
    """Adult: predict "female" from the label "wife". The groups are the two bands of income.

    Income is the set's usual label, and so is no feature unless asked for.
    """
    X, female, wife, income = _census()
    X = np.column_stack([X, income == ">50K"]) if with_income else X
    return _task(X, female, _shuffled(len(X), seed, train, clean), X, wife, income)


def flipped(seed: int, clean: int = 488, train: int = 32_000) -> Task:
    """Adult: predict a high income, when 30% of the training positives are labelled negative."""
    X, y = dataset("adult-raw")
    kept = np.random.default_rng([seed, 1]).random(len(y)) >= 0.3
    return _task(X, y, _shuffled(len(y), seed, train, clean), X, y * kept, None)


def restaurant_rows(pairs: pd.DataFrame, seed: int) -> list[Array]:
    """Deal the restaurants 2:1:2, a match counting as one, and keep the pairs that lie within a part."""
    ends, ids = pd.factorize(pd.concat([pairs["fodors_id"], -1 - pairs["zagats_id"]]))
    ends, same = ends.reshape(2, -1), pairs["label"].to_numpy() == 1
    links = coo_array((np.ones(same.sum()), tuple(ends[:, same])), shape=(len(ids), len(ids)))
    count, restaurant = connected_components(links, directed=False)
    order = np.lexsort([np.random.default_rng(seed).random(count), np.bincount(restaurant)])
    left, right = np.array([0, 2, 1, 0, 2])[np.argsort(order) % 5][restaurant[ends]]
    return [np.flatnonzero((left == part) & (right == part)) for part in range(3)]


def phones(seed: int) -> Task:
    """Fodors-Zagats: predict "same restaurant" from the label "same phone number", which is no feature."""
    X, y = dataset("fodors-zagats")
    rows = restaurant_rows(_frame("fodors-zagats"), seed)
    return _task(X[:, :-1], y, rows, X[:, :-1], X[:, -1].astype(int), None)


def credit(seed: int, noise: str, level: float, clean: int = 300, train: int = 10_000) -> Task:
    """Credit Default, with a share ``level`` of the men's training rows corrupted. The groups are the sexes.

    "gaussian" adds noise of two standard deviations to every feature but sex. "reversed" mirrors the six
    months of repayment status about their means, as if that scale had been entered the wrong way round.
    """
    if noise not in NOISES:
        raise ValueError(f"noise must be one of {', '.join(NOISES)}, not {noise!r}")
    X, y = dataset("credit-default")
    sex, status, rng = 1, slice(5, 11), np.random.default_rng([seed, 1])
    male, seen = X[:, sex] == 1, X.copy()
    hit = male & (rng.random(len(y)) < level)
    if noise == "gaussian":
        seen[hit] += (2 * X.std(axis=0) * rng.standard_normal(X.shape))[hit]
        seen[:, sex] = X[:, sex]
    else:
        seen[hit, status] = 2 * X[:, status].mean(axis=0) - X[hit, status]
    return _task(X, y, _shuffled(len(y), seed, train, clean), seen, y, np.where(male, "men", "women"))


def ranking(name: str, seed: int) -> Task:
    """Clean rows, dealt 3:1:1 within each class, or 1:1:3 for the large protein_homo.

    A patient's rows, or a protein query's, stay together.
    """
    (X, y), unit = dataset(name), {"kddcup2008": "patient", "protein_homo": "block"}.get(name)
    splitter = (StratifiedGroupKFold if unit else StratifiedKFold)(5, shuffle=True, random_state=seed)
    folds = [rows for _, rows in splitter.split(X, y, _frame(name)[unit] if unit else None)]
    parts = [np.concatenate(folds[:3]), *folds[3:]]
    return _task(X, y, parts[::-1] if name == "protein_homo" else parts, X, y, None)
