"""The one place that splits a sample into training rows and test rows."""

from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from lfrac import _checks as checks
from lfrac._arrays import Array, drawn_seed, first_places, generator
from lfrac._messages import option
from lfrac.decisions.sample import Sample

FOLDS = 5


class Split(NamedTuple):
    train: Array
    test: Array


def split(sample: Sample, cv: Any, random_state: Any, X: Any = None, **split_params: Any) -> list[Split]:
    """Split the rows that have weight, and leave out the splits that would train on one class.

    ``cv`` is a number of folds, the fraction of the rows to test in a single split, or a splitter of
    scikit-learn, which is given X and ``split_params``. With ``sample.time`` the folds go forward.
    """
    cv = FOLDS if cv is None else cv
    if not isinstance(cv, Real):
        return _usable(_given_splits(sample, cv, X, split_params), sample)
    if isinstance(cv, Integral):
        checks.whole(cv, "cv", 2)
    else:
        checks.within(cv, "A cv that is no whole number", 0, 1)
    rows, weighted = sample.rows, sample.on(sample.rows)
    if weighted.groups is not None and not np.ptp(weighted.groups):
        raise ValueError("groups has a single value, so no group can be held out.")
    seed = random_state if isinstance(random_state, Integral) else drawn_seed(random_state)
    splits = (stratified_splits if sample.time is None else _forward_splits)(weighted, cv, seed)
    return _usable((Split(rows[train], rows[test]) for train, test in splits), sample)


def stratified_splits(sample: Sample, cv: Any = FOLDS, seed: Any = 0) -> list[Split]:
    """Split the clusters at random, so that each part has a like number of those that hold a rare class.

    There are fewer folds if fewer clusters hold the rarer of two classes. If only one does, nothing can be
    held out, and the single split tests its own training rows.
    """
    cluster = pd.factorize(sample.clusters)[0]
    classes = np.zeros(len(sample), int) if sample.target.kind == "labels" else sample.target.codes()
    # A cluster's stratum is the rarest class among its rows. Of classes of one size, the first is the rarer.
    commonness = np.bincount(classes).argsort(kind="stable").argsort()[classes]
    rarest_row = _row_with_highest_key(cluster, -commonness)
    strata = classes[rarest_row[first_places(cluster)]]

    is_single_split = not isinstance(cv, Integral)
    holds_rarest_class = strata == classes[commonness.argmin()]
    n_folds = min(cv, holds_rarest_class.sum() if sample.target.kind == "binary" else len(strata))
    if n_folds == 1:
        return [Split(np.arange(len(sample)), np.arange(len(sample)))]

    rng, fold, n_assigned = check_random_state(seed), np.empty(len(strata), int), 0
    for stratum in pd.unique(strata):
        is_member = strata == stratum
        size = is_member.sum()
        if is_single_split:  # Fold 0 is tested. A stratum of two or more gives some clusters to each side.
            folds = np.arange(size) >= np.clip(round(cv * size), 1, size - 1)
        else:  # Each stratum goes on where the last one stopped, so that the folds end equal in size.
            folds = np.sort((n_assigned + np.arange(size)) % n_folds)
        fold[is_member] = rng.permutation(folds)
        n_assigned += size
    masks = (fold[cluster] == number for number in range(1 if is_single_split else n_folds))
    return [Split(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in masks]


def _forward_splits(sample: Sample, cv: Any, seed: Any) -> Iterator[Split]:
    """Cut time into periods of equally many rows. Each but the first is tested by all that came before it.

    A group can span periods. It is tested in the fold of one of its rows, drawn at random, from that period
    on, and none of its rows train that fold.
    """
    assert sample.time is not None
    is_fraction = cv < 1
    starts = np.array([1 - cv]) if is_fraction else np.arange(1, cv + 1) / (cv + 1)
    moments = np.unique(sample.time)
    if len(moments) <= len(starts):
        raise ValueError(
            f"{option('time')} has {len(moments)} distinct moments, but {len(starts)} forward folds need "
            f"{len(starts) + 1}. Give finer moments, or ask for fewer folds."
        )
    edges = np.unique(np.quantile(sample.time, starts, method="higher").clip(min=moments[1]))
    period = np.searchsorted(edges, sample.time, side="right")

    group = sample.observations if sample.groups is None else sample.groups
    fold_of_group = period[_row_with_highest_key(group, generator(seed).random(len(sample)))]
    for fold in range(1, len(edges) + 1):
        is_tested_group = fold_of_group == fold
        is_earlier = period < fold
        train, test = is_earlier & ~is_tested_group, ~is_earlier & is_tested_group
        yield Split(np.flatnonzero(train), np.flatnonzero(test))


def _given_splits(sample: Sample, cv: Any, X: Any, split_params: dict[str, Any]) -> list[Split]:
    """Take a splitter's splits as they are, except that all copies of a row go where one of them does."""
    if sample.time is not None:
        raise ValueError(
            f"{option('cv')} and {option('time')} both say how to split. With {option('time')}, "
            "cv can only be a number of folds or a fraction."
        )
    rows, groups = sample.rows, split_params.pop("groups", sample.groups)
    splits = check_cv(cv, classifier=True).split(X, sample.target.codes(), groups, **split_params)
    # A part may be a mask, or may list a row twice, as a bootstrap does.
    every_row = np.arange(len(sample))
    times_listed = [
        [np.bincount(every_row[part], minlength=len(sample))[rows] for part in one] for one in splits
    ]
    # The copies of an observation can lie in several folds. Observations prefer the folds in turn, class by
    # class, so the folds stay stratified and depend neither on the order of the copies nor on their number.
    is_tested = [tested > 0 for _, tested in times_listed]
    fold = np.argmax([*is_tested, np.ones(len(rows))], axis=0)  # Rows that are never tested come last.
    observation = sample.observations[rows]
    table = pd.DataFrame({"label": sample.target.label_codes()[rows], "observation": observation})
    turn = table.groupby(["label", "observation"]).ngroup().to_numpy()
    preference = (turn - fold) % (fold.max() + 1)
    deciding_row = _row_with_highest_key(observation, preference)
    return [Split(*(rows.repeat(times[deciding_row]) for times in one)) for one in times_listed]


def _row_with_highest_key(group: Array, keys: Array) -> Array:
    """Return, for every row, the row of its group that has the highest key."""
    order = np.argsort(keys)
    drawn = np.zeros(group.max() + 1, int)
    drawn[group[order]] = order  # The last of a group's assignments stays.
    return drawn[group]


def _usable(splits: Iterable[Split], sample: Sample) -> list[Split]:
    """Leave out the splits that would train on one class, or test nothing."""
    labels = sample.target.label_codes()
    usable = [one for one in splits if len(one.test) and len(one.train) and np.ptp(labels[one.train])]
    if not usable:
        raise ValueError("No fold of cv has both classes among its training rows.")
    if sample.target.kind == "binary":
        tested = np.concatenate([one.test for one in usable])
        checks.both_classes(labels[tested], None, "The test part of cv")
    return usable
