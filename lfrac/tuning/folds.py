"""The splits of a cross-validation, and the one way to pool out-of-fold scores."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    check_cv,
)

from lfrac import _checks as checks
from lfrac._arrays import Array, first_places, generator
from lfrac.decisions.goals import Goal

FOLDS = 5
SET_ASIDE = 1 / 3  # at least this share of the rows, when a confidence level needs rows that no fit has seen


class Split(NamedTuple):
    train: Array
    test: Array


@dataclass(frozen=True)
class Folds:
    """A goal, and how its rows are split. ``rows`` are those that a model may be fitted on."""

    goal: Goal
    rows: Array
    pairs: list[Split]
    final: bool = False  # whether the model that scores the tested rows is the one that is returned

    @classmethod
    def of(cls, goal: Goal, cv: Any, X: Any, random_state: Any, **split_params: Any) -> "Folds":
        """The goal's units stay together, unless ``split_params`` name other groups. So do copies."""
        y = goal.y if goal.target.kind == "binary" else goal.target.codes()
        groups = split_params.pop("groups", goal.units)
        if groups is not None or not (cv is None or isinstance(cv, Real)):
            pairs = splits(cv, X, y, goal.weight, groups, random_state, **split_params)
            return cls(goal, np.flatnonzero(goal.mass), pairs)
        if goal.is_series(X):
            checks.warn(
                "Neighbouring rows are alike, as in a time series, so shuffled folds flatter best_score_ and "
                "mislead the rule. Pass cv=TimeSeriesSplit(5), or groups for rows that belong together."
            )
        return cls.shuffled(goal, FOLDS if cv is None else cv, np.flatnonzero(goal.mass), random_state)

    @classmethod
    def shuffled(cls, goal: Goal, cv: Any, rows: Array, random_state: Any) -> "Folds":
        y = goal.y if goal.target.kind == "binary" else goal.target.codes()
        made = shuffled(cv, y, rows, goal.units, _seed(random_state), goal.observation)
        return cls(goal, rows, _usable(made, y))

    @cached_property
    def tested(self) -> Array:
        return np.concatenate([pair.test for pair in self.pairs])

    @cached_property
    def held_out(self) -> Goal:
        """The goal on the ``tested`` rows."""
        return self.goal.on(self.tested) if self.pairs else self.goal

    @cached_property
    def fold(self) -> Array:
        """The fold of each of the ``tested`` rows."""
        return np.repeat(np.arange(len(self.pairs)), [len(pair.test) for pair in self.pairs])

    @property
    def repeats(self) -> float:
        """How often a tested row is tested, on average."""
        return len(self.tested) / len(np.unique(self.tested))

    @property
    def trains(self) -> list[Array]:
        """The training rows of each fold and, last, all rows."""
        return [*(pair.train for pair in self.pairs), self.rows]

    @cached_property
    def train_on_every_row(self) -> bool:
        """Whether each row trains some fold's model. Under time splits the newest do not."""
        return bool(np.isin(self.rows, np.concatenate(self.trains[:-1])).all())

    @property
    def honest(self) -> bool:
        """False if a class of one row left nothing to hold out."""
        return self.final or not np.array_equal(*self.pairs[0])

    def out_of_fold(self, scores: Callable[[int, Array], Array]) -> Array:
        """The scores of the ``tested`` rows, along the last axis, from ``scores(fold, its test rows)``."""
        return np.concatenate([scores(fold, pair.test) for fold, pair in enumerate(self.pairs)], axis=-1)

    def set_aside(self, random_state: Any) -> tuple["Folds", Array]:
        """The test rows of the last folds are set aside. Return folds within the rest, and those rows."""
        goal, aside = self.goal, np.zeros(len(self.goal.y), bool)
        for pair in reversed(self.pairs):
            aside[pair.test] = True
            if aside.sum() >= SET_ASIDE * len(self.rows):
                break
        rest = self.rows[~aside[self.rows]]
        checks.both_classes(goal.y[rest], None, "What is left of y, once rows are set aside,")
        return self.shuffled(goal, FOLDS, rest, random_state), np.flatnonzero(aside)


def splits(
    cv: Any, X: Any, y: Array, weight: Array | None, groups: Any, random_state: Any, **split_params: Any
) -> list[Split]:
    """Training and test rows of each fold. Rows of weight zero are in none.

    An integer means shuffled, stratified folds that keep groups together, and a fraction one such split.
    """
    kept = np.ones(len(y), bool) if weight is None else weight > 0
    if cv is None or isinstance(cv, Real):
        group = None if groups is None else checks.codes(groups, "groups", len(y))[1]
        made = shuffled(FOLDS if cv is None else cv, y, np.flatnonzero(kept), group, _seed(random_state))
        return _usable(made, y)
    every = np.arange(len(y))
    made = check_cv(cv, classifier=True).split(X, y.astype(int), groups, **split_params)
    return _usable((Split(every[train][kept[train]], every[test][kept[test]]) for train, test in made), y)


def _seed(random_state: Any) -> Any:
    return random_state if isinstance(random_state, Integral) else generator(random_state).integers(2**31)


def shuffled(
    cv: Any, y: Array, rows: Array, group: Array | None, seed: Any, original: Array | None = None
) -> list[Split]:
    """There are fewer folds if one of two classes has fewer rows, and none to hold out if it has one.

    A copy goes where its ``original`` does.
    """
    if original is not None:
        first = np.sort(rows[first_places(original[rows])])
        made = shuffled(cv, y, first, group, seed)
        known, size = original[rows], original.max() + 1
        return [
            Split(*(rows[np.bincount(original[part], None, size)[known] > 0] for part in pair))
            for pair in made
        ]
    strata = y[rows].astype(int) if y.ndim == 1 else np.zeros(len(rows), int)
    group = None if group is None else group[rows]
    if group is not None and group.min() == group.max():
        raise ValueError("groups has a single value, so no group can be held out.")
    if isinstance(cv, Integral):
        checks.whole(cv, "cv", 2)
        sizes = np.bincount(strata)
        count = min(int(cv), sizes.min() if y.dtype == bool else sizes.max())
        if count < 2:
            return [Split(rows, rows)]
        count = count if group is None else min(count, len(np.unique(group)))
        strata = _at_least(count, strata)
        kinds = (StratifiedKFold, StratifiedGroupKFold) if y.ndim == 1 else (KFold, GroupKFold)
        splitter = kinds[group is not None](count, shuffle=True, random_state=seed)
    else:
        checks.within(cv, "A cv that is no whole number", 0, 1)
        kinds = StratifiedShuffleSplit, GroupShuffleSplit
        splitter = kinds[group is not None](1, test_size=cv, random_state=seed)
    return [Split(rows[train], rows[test]) for train, test in splitter.split(rows, strata, group)]


def dealt(goal: Goal) -> list[Split]:
    """The goal's units or observations, dealt in turn to a few parts, kind by kind."""
    unit = goal.observations if goal.units is None else goal.units
    unit = (np.cumsum(np.bincount(unit) > 0) - 1)[unit]  # numbered without gaps
    shuffle = np.random.default_rng(0).permutation(unit.max() + 1)
    kinds = np.bincount(unit, goal.kinds()) / np.bincount(unit)
    part = np.empty(len(shuffle), int)
    part[shuffle[np.argsort(kinds[shuffle], kind="stable")]] = np.arange(len(shuffle)) % FOLDS
    part = part[unit]
    return [Split(np.flatnonzero(part != k), np.flatnonzero(part == k)) for k in range(part.max() + 1)]


def _at_least(count: int, strata: Array) -> Array:
    """Strata with too few rows for every fold join the smallest one that has enough."""
    sizes = np.bincount(strata)
    return np.where(sizes[strata] < count, np.where(sizes < count, np.inf, sizes).argmin(), strata)


def _usable(made: Iterable[Split], y: Array) -> list[Split]:
    """Without the folds that would train on one class, or test nothing."""
    pairs = [
        pair
        for pair in made
        if len(pair.test) and len(pair.train) and (y[pair.train] != y[pair.train[0]]).any()
    ]
    if not pairs:
        raise ValueError("No fold of cv has both classes among its training rows.")
    if y.dtype == bool:
        checks.both_classes(y[np.concatenate([pair.test for pair in pairs])], None, "The test part of cv")
    return pairs
