"""Many noisy rows and a few clean ones: members for each source, and their blend on the clean rows.

It is the idea of Jiang et al., with models in the place of losses. The many rows fit the members' many
parameters, and the few rows fit the blend's few.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, softmax

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.adaptive.groups import Labels, agreements, find_groups
from lfrac.decisions.goals import Goal
from lfrac.decisions.targets import Target, sorted_classes
from lfrac.ensemble.members import Fit, Member, log_odds
from lfrac.ensemble.regions import nameable
from lfrac.linear.design import distinct_rows
from lfrac.metrics.names import NAMED
from lfrac.schema.views import Encoded, Views
from lfrac.tuning.folds import FOLDS, Folds, Split, dealt
from lfrac.tuning.refinement import held_out_loss
from lfrac.tuning.stacking import Blend, blend

FEW_TWINS = 5  # among more equal rows than this, one noisy label tells little of its own row
LEAST_EVIDENCE = 5.0  # in nats; labels on which no member gains so much over a constant are pure noise
DEVIATION, LEAST_DEVIATION = 1.5, 0.2  # of each member's log-odds in the blend; a flatter one is not blown up


class Source(NamedTuple):
    """The members that learnt from some rows, and their log-odds of the tested clean rows."""

    rows: str
    members: list[Member]
    fits: list[list[Fit]]
    scores: Array
    counts: bool = True  # whether they may have any weight


Learn = Callable[[str, Encoded, Folds], Source]


def in_order_of(X: Any, X_val: Any) -> Any:
    """The clean table, with the columns of the noisy one."""
    if hasattr(X, "columns") and hasattr(X_val, "columns") and list(X.columns) != list(X_val.columns):
        if odd := set(X.columns) ^ set(X_val.columns):
            lacking = checks.listing(sorted(odd, key=str))
            raise ValueError(f"X_val must have the columns of X, but only one of them has {lacking}.")
        return X_val[list(X.columns)]
    if np.shape(X_val)[1:] != np.shape(X)[1:]:
        raise ValueError(
            f"X_val must have the columns of X, but has shape {np.shape(X_val)}, and X {np.shape(X)}."
        )
    if sparse.issparse(X) or sparse.issparse(X_val):
        return sparse.csr_array(X_val) if sparse.issparse(X) else in_order_of(X, X_val.toarray())
    if hasattr(X, "columns") == hasattr(X_val, "columns"):
        return X_val
    return pd.DataFrame(X_val, columns=list(X.columns)) if hasattr(X, "columns") else np.asarray(X_val)


def check_classes(y: Array, y_val: Array) -> None:
    """The noisy labels may lack a class, but the clean ones may not."""
    if y.shape[1:] != y_val.shape[1:]:
        raise ValueError(f"y_val has shape {y_val.shape}, which does not suit that of y, {y.shape}.")
    classes = sorted_classes(np.append(y.astype(object), y_val.astype(object))) if y.ndim == 1 else []
    for label in classes:
        if (count := np.sum(y_val == label)) < 2:
            raise ValueError(f"y_val needs at least two rows of each class, but has {count} of {label!r}.")


def joined(X_val: Any, X: Any) -> Any:
    """The clean rows, and below them the noisy ones."""
    if sparse.issparse(X):
        return sparse.vstack([X_val, X], "csr")
    if not hasattr(X, "columns"):
        return np.vstack([X_val, X], dtype=None if {X.dtype.kind, X_val.dtype.kind} <= {*"biuf"} else object)
    parts = [one.to_pandas() if hasattr(one, "to_pandas") else one for one in (X_val, X)]
    unlike = [
        name for name, own, other in zip(X.columns, *(p.dtypes for p in parts), strict=True) if own != other
    ]
    return pd.concat([part.astype(dict.fromkeys(unlike, object)) for part in parts], ignore_index=True)


def goal_of(target: Target, truth: Array, weight: Array | None, observation: Array | None = None) -> Goal:
    """The members are fitted for the log loss, so any metric will do."""
    target = replace(target, truth=truth)
    return Goal(target.bind(NAMED["accuracy"]), target, weight, observation=observation)


def twins(table: Encoded, noisy: Goal) -> Array:
    """Which noisy rows are clean rows too. A model that saw one would know too much of its clean label."""
    X, n = table.dense.matrix, len(noisy.y)
    if not sparse.issparse(X):
        X = np.where(np.isnan(X), np.pi, X.astype(np.float32))
    _, equal = distinct_rows(X, np.zeros(X.shape[0], int))
    observed = np.bincount(equal[-n:], noisy.merged_mass > 0)
    return np.isin(equal[-n:], equal[:-n]) & (observed[equal[-n:]] <= FEW_TWINS)


class Sources:
    """The members of each source, and the ``groups`` of the noisy rows. X has the clean rows first."""

    def __init__(self, learn: Learn, views: Views, X_val: Any, X: Any, noisy: Goal, folds: Folds) -> None:
        self.folds, self.noisy, self.m = folds, noisy, len(folds.goal.y)
        table, clean_table = views(X), views(X_val)
        self.twins = twins(table, noisy)
        self.found = [learn("clean", clean_table, folds)]
        self.groups: list[dict[str, Any]] = []
        mass = noisy.mass * ~self.twins
        if len(np.unique(noisy.kinds()[mass > 0])) < 2:
            return
        own = Folds.shuffled(self._goal(0, mass), FOLDS, self.m + np.flatnonzero(mass), 0)
        source = learn("noisy", table, own)
        learnable = _learnable(own.held_out, source.scores)
        agreement = self._agreement(views, table, mass)
        misled = agreement.min() < 0 < agreement.max()  # then the trusted members take these ones' place
        scores = self._log_odds(source, clean_table)[..., folds.tested]
        self.found.append(source._replace(scores=scores, counts=learnable and not misled))
        if learnable and agreement.max() > 0:
            pooled = self._pooled(mass * agreement.clip(0) / agreement.max())
            source = learn("trusted", table, pooled)
            self.found.append(source._replace(scores=source.scores[..., pooled.tested < self.m]))

    def _log_odds(self, source: Source, table: Encoded) -> Array:
        return log_odds(source.fits, table, len(self.noisy.priors), self.noisy.target.kind == "labels")

    def _goal(self, clean_weight: float, mass: Array) -> Goal:
        clean, noisy = self.folds.goal, self.noisy
        truth = np.hstack([clean.target.truth, noisy.target.truth])
        observation = np.append(clean.observations, self.m + noisy.observations)
        return goal_of(clean.target, truth, np.append(clean_weight * clean.mass, mass), observation)

    def _agreement(self, views: Views, table: Encoded, mass: Array) -> Array:
        """Each noisy row's, by how well its group's labels follow the blend of the clean members."""
        held_out, clean, rows = self.folds.held_out, self.found[0], np.flatnonzero(mass)
        alone = blend(held_out, clean.scores)

        def chances(scores: Array) -> Array:
            return softmax(alone(scores), axis=0) if held_out.target.exclusive else expit(alone(scores))

        p = chances(self._log_odds(clean, table))[:, self.m :]
        noisy = Labels(self.noisy.target.truth, p, mass).on(rows)
        X, in_words = nameable(views.schema, table.table)
        groups = find_groups(X[self.m + rows], noisy.y, noisy.weight, noisy.p, X[self.folds.tested], in_words)
        checked = Labels(held_out.target.truth, chances(clean.scores), held_out.mass)
        agreement = agreements(groups, noisy, checked)
        shares = np.bincount(groups.of_training, noisy.weight) / mass.sum()
        for rule, share, own in zip(groups.rules.tolist(), shares.tolist(), agreement.tolist(), strict=True):
            self.groups.append({"group": rule, "share": share, "trust": max(own, 0.0)})
        return np.bincount(rows, agreement[groups.of_training], len(mass))

    def _pooled(self, mass: Array) -> Folds:
        """The clean folds, each with a fold of the trusted rows, which steadies the choice of when to stop.

        Outside the trusted groups the clean rows stand alone, so they get more weight, as they do in "auto".
        """
        lent = np.flatnonzero(mass)
        parts, places = dealt(self.noisy.on(lent)), self.m + lent
        pairs = []
        for fold, (train, test) in enumerate(self.folds.pairs):
            more = parts[fold % len(parts)]
            pairs.append(Split(np.append(train, places[more.train]), np.append(test, places[more.test])))
        goal = self._goal(np.sqrt(1 + mass.sum() / self.m), mass)
        return Folds(goal, np.append(self.folds.rows, places), pairs)


def _learnable(goal: Goal, scores: Array) -> bool:
    constant = np.log(goal.priors if goal.target.exclusive else goal.priors / (1 - goal.priors))
    losses = [held_out_loss(goal, one) for one in (constant[:, None] + np.zeros(len(goal.y)), *scores)]
    return bool((losses[0] - min(losses[1:])) * goal.mass.sum() > LEAST_EVIDENCE)


def standardised_blend(goal: Goal, scores: Array) -> Blend:
    """Noise shifts and flattens a member's log-odds. So each is centred and scaled before the blend."""
    centres = np.average(scores, axis=2, weights=goal.mass)
    centred = scores - centres[..., None]
    if goal.target.exclusive:  # what a row's classes have in common means nothing
        centred -= centred.mean(axis=1, keepdims=True)
    deviations = np.sqrt(np.average((centred**2).mean(axis=1), axis=1, weights=goal.mass))
    scales = DEVIATION / deviations.clip(LEAST_DEVIATION)
    weights, intercepts = blend(goal, scales[:, None, None] * centred)
    return Blend(weights * scales, intercepts - (weights * scales) @ centres)
