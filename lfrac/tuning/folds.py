"""The splits of a cross-validation."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from lfrac import _checks as checks
from lfrac._arrays import Array, generator


def splits(
    cv: Any, X: Any, y: Array, weight: Array | None, groups: Any, random_state: Any
) -> list[tuple[Array, Array]]:
    """Training and test rows of each fold. Rows of weight zero are in none.

    An integer means shuffled, stratified folds that keep groups together, and fewer if a class has fewer
    rows. A class of one row cannot be held out, so then the one fold trains and tests on everything.
    A fold that would train on one class is left out.
    """
    kept = np.ones(len(y), bool) if weight is None else weight > 0
    rows = np.flatnonzero(kept)
    group = None if groups is None else checks.codes(groups, "groups", len(y))[1]
    if cv is None or isinstance(cv, Integral):
        checks.whole(count := 5 if cv is None else cv, "cv", 2)
        count = min(int(count), np.bincount(y[rows]).min())
        if count < 2:
            return [(rows, rows)]
        if group is not None:
            count = max(2, min(count, len(np.unique(group[rows]))))
        seed = random_state if isinstance(random_state, Integral) else generator(random_state).integers(2**31)
        splitter = (StratifiedKFold if group is None else StratifiedGroupKFold)(
            count, shuffle=True, random_state=seed
        )
        made = splitter.split(rows, y[rows].astype(int), None if group is None else group[rows])
        pairs = [(rows[train], rows[test]) for train, test in made]
    else:
        every = np.arange(len(y))
        made = check_cv(cv, classifier=True).split(X, y.astype(int), groups)
        pairs = [(every[train][kept[train]], every[test][kept[test]]) for train, test in made]
    pairs = [(train, test) for train, test in pairs if len(test) and 0 < y[train].sum() < len(train)]
    if not pairs:
        raise ValueError("No fold of cv has both classes among its training rows.")
    checks.both_classes(y[np.concatenate([test for _, test in pairs])], None, "The test part of cv")
    return pairs
