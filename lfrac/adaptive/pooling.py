"""Which groups of training rows are as good as clean, so that they can be pooled with the clean rows."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import StratifiedKFold

from lfrac._arrays import Array, Matrix
from lfrac.adaptive.clean import TEMPERATURE, clean_loss, logistic_fit
from lfrac.adaptive.groups import Groups
from lfrac.linear.design import Design
from lfrac.linear.losses import LN2

FOLDS = 3
AS_GOOD = 2  # nats: of the pools whose held-out loss is this near the least, the largest is taken
HEAD_START = 3  # nats, for the pool: it has more rows to set a threshold by, which a likelihood does not see


class Examples(NamedTuple):
    X: Matrix
    y: Array
    weight: Array

    def take(self, which: Array) -> "Examples":
        return Examples(self.X[which], self.y[which], self.weight[which])

    def join(self, other: "Examples") -> "Examples":
        parts = [self.X, other.X]
        is_sparse = any(map(sparse.issparse, parts))
        X = sparse.vstack([*map(sparse.csr_array, parts)], "csr") if is_sparse else np.vstack(parts)
        return Examples(X, np.append(self.y, other.y), np.append(self.weight, other.weight))


class Pool(NamedTuple):
    rows: Examples  # those of some groups, and the clean ones
    share: float  # of the final model, that should rest on these rows


def best_pool(
    noisy: Examples, found: Groups, trusted: list[int], clean: Examples, rival: Array, standardize: bool
) -> Pool:
    """Try each set of the trusted groups: fit it together with some clean rows, and predict the others.

    ``rival`` holds the held-out log-odds of the clean rows under a model that pools nothing.
    """
    subsets = [subset for size in range(len(trusted)) for subset in combinations(trusted, size + 1)]
    members = {subset: np.isin(found.of_training, subset) for subset in subsets}
    losses = {subset: _held_out_loss(noisy.take(members[subset]), clean, standardize) for subset in subsets}
    least = min(losses.values())
    good = [subset for subset in subsets if losses[subset] <= least + AS_GOOD]
    chosen = max(good, key=lambda subset: noisy.weight @ members[subset])
    lead = clean_loss(clean.y, rival) - least + HEAD_START
    # Outside the chosen groups the clean rows stand alone. Their full weight would make the pool a fair
    # sample, but a noisy one, so they get its square root.
    full_weight = 1 + noisy.weight.sum() / len(clean.y)
    weighted = clean._replace(weight=np.where(np.isin(found.of_clean, chosen), 1, np.sqrt(full_weight)))
    return Pool(noisy.take(members[chosen]).join(weighted), float(expit(lead / TEMPERATURE)))


def _held_out_loss(lent: Examples, clean: Examples, standardize: bool) -> float:
    folds = StratifiedKFold(min(FOLDS, np.bincount(clean.y).min()), shuffle=True, random_state=0)
    held_out = np.empty(len(clean.y))
    for train, test in folds.split(clean.y, clean.y):
        design = Design(*lent.join(clean.take(train)), centre=standardize, scale=standardize)
        theta = logistic_fit(design, 1 / (LN2 * design.weight.sum()))
        held_out[test] = design.transform(clean.X[test]).scores(theta)
    return clean_loss(clean.y, held_out)
