"""A goal together with the splits of its rows, and the one way to concatenate out-of-fold scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.decisions.goals import Goal
from lfrac.decisions.splits import FOLDS, Split, split

# When a confidence level needs rows that no fit has seen, folds are set aside until this fraction is left.
LEFT_TO_FIT = 2 / 3
# A fold has not learnt a class that is this many times rarer among its training rows than among all rows.
UNLEARNT = 5


@dataclass(frozen=True)
class Folds:
    goal: Goal
    rows: Array  # those that the returned model may learn from
    splits: list[Split]
    is_final: bool = False  # whether the model that scores the tested rows is itself the one that is returned

    @classmethod
    def of(cls, goal: Goal, cv: Any, random_state: Any, X: Any = None, **split_params: Any) -> "Folds":
        """Split the goal's sample. The arguments are those of `split`."""
        return cls(goal, goal.sample.rows, split(goal.sample, cv, random_state, X, **split_params))

    @classmethod
    def without_splits(cls, goal: Goal) -> "Folds":
        """Return folds for one fit to all rows, whose scores were already held out from some other model."""
        return cls(goal, goal.sample.rows, [], is_final=True)

    def having(self, goal: Goal) -> "Folds":
        """Return the same splits for another goal on the same rows."""
        return replace(self, goal=goal)

    @cached_property
    def tested(self) -> Array:
        """These are the test rows of each fold in turn. Out-of-fold scores come in this order."""
        return np.concatenate([one.test for one in self.splits])

    @cached_property
    def held_out(self) -> Goal:
        """This is the goal on the ``tested`` rows."""
        if not self.splits:
            return self.goal
        return replace(self.goal.on(self.tested), is_learnt=self._is_learnt())

    @cached_property
    def fold(self) -> Array:
        """Each of the ``tested`` rows has the number of its fold."""
        return np.repeat(np.arange(len(self.splits)), [len(one.test) for one in self.splits])

    @property
    def repeats(self) -> float:
        """A tested row is tested this many times on average."""
        return len(self.tested) / len(np.unique(self.tested))

    @property
    def training_rows(self) -> list[Array]:
        """These are the training rows of each fold and, last, all rows."""
        return [*(one.train for one in self.splits), self.rows]

    @cached_property
    def train_on_every_row(self) -> bool:
        """Whether each row trains some fold's model. When the folds go forward, the newest rows do not."""
        return not self.splits or bool(np.isin(self.rows, np.concatenate(self.training_rows[:-1])).all())

    @property
    def tests_new_rows(self) -> bool:
        """Whether the tested rows are new to their model. They are not if one cluster holds a class."""
        return not any(np.array_equal(train, test) for train, test in self.splits)

    def _is_learnt(self) -> Array | None:
        """Mark the tested rows whose fold has learnt their class, or all their labels. None marks all."""
        truth = self.goal.target.truth
        if len(truth) == 1 or self.is_final:
            return None
        weight = self.goal.sample.normalised_weight
        *in_folds, overall = (np.average(truth[:, rows], 1, weight[rows]) for rows in self.training_rows)
        is_unlearnt = UNLEARNT * np.array(in_folds) < overall
        is_learnt = ~(truth[:, self.tested] & is_unlearnt[self.fold].T).any(axis=0)
        # The rule needs most of the rows.
        return is_learnt if 0.5 < np.average(is_learnt, weights=weight[self.tested]) < 1 else None

    def out_of_fold(self, scores: Callable[[int, Array], Array]) -> Array:
        """Concatenate ``scores(fold, its test rows)`` over the folds, along the last axis."""
        return np.concatenate([scores(fold, one.test) for fold, one in enumerate(self.splits)], axis=-1)

    def set_aside(self, random_state: Any) -> tuple["Folds", Array]:
        """Set the test rows of the last folds aside. Return new folds within the rest, and the rows aside."""
        rest, aside = self.rows, self.rows[:0]
        for one in reversed(self.splits):
            rest, aside = np.intersect1d(rest, one.train), np.union1d(aside, one.test)
            if len(rest) <= LEFT_TO_FIT * len(self.rows):
                break
        checks.both_classes(self.goal.y[rest], None, "What is left of y, once rows are set aside,")
        inner = split(self.goal.sample.on(rest), FOLDS, random_state)
        return Folds(self.goal, rest, [Split(rest[train], rest[test]) for train, test in inner]), aside
