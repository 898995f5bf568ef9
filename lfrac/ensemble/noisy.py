"""Many noisy rows and a few clean ones: members for each source, and their blend on the clean rows.

It is the idea of Jiang et al., with models in the place of losses. The many rows fit the members' many
parameters, and the few rows fit the blend's few.
"""

from collections.abc import Callable
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lfrac import _checks as checks
from lfrac._arrays import Array, first_places, is_table
from lfrac.adaptive.diagnosis import ANOTHER_SCALE, is_on_another_scale
from lfrac.adaptive.groups import Labels, agreements, find_groups
from lfrac.decisions.copies import equal_rows
from lfrac.decisions.goals import Goal
from lfrac.decisions.sample import Sample
from lfrac.decisions.splits import FOLDS, Split, stratified_splits
from lfrac.decisions.table_warnings import features
from lfrac.decisions.targets import sorted_classes
from lfrac.ensemble.members import Fit, Member, log_odds
from lfrac.ensemble.regions import nameable
from lfrac.schema import Schema
from lfrac.schema.views import Encoded, Views
from lfrac.tuning import fitting
from lfrac.tuning.base import RowArguments
from lfrac.tuning.folds import Folds
from lfrac.tuning.refinement import held_out_loss
from lfrac.tuning.stacking import Blend, blend

FEW_EQUAL = 5  # among more equal rows than this, one noisy label tells little of its own row
FAR_SHIFT = 3.0  # standard deviations; clean rows that lie nearer to the noisy ones may be a real selection
LEAST_EVIDENCE = 5.0  # in nats; labels on which no member gains so much over a constant are pure noise
DEVIATION, LEAST_DEVIATION = 1.5, 0.2  # of each member's log-odds in the blend; a flatter one is not blown up


class NoisyRows(NamedTuple):
    X: Any
    y: Array
    weight: Array | None


class Source(NamedTuple):
    """The members that learnt from some rows, and their log-odds of the tested clean rows."""

    rows: str
    members: list[Member]
    fits: list[list[Fit]]
    scores: Array
    is_used: bool = True  # whether they may have any weight in the blend


Learn = Callable[[str, Encoded, Folds], Source]


def check_arguments(X: Any, y: Any, rows: RowArguments, X_val: Any, y_val: Any, clean: RowArguments) -> None:
    """Refuse arguments of ``fit`` that do not go with clean rows, or whose lengths disagree."""
    if X_val is None or y_val is None:
        raise ValueError("X_val and y_val must be given together, and any other *_val only with them.")
    for name in ("groups", "time", "prices"):
        if getattr(rows, name) is not None:
            raise ValueError(
                f"{name} cannot be used with X_val, whose rows choose the rule. To split those your way, "
                "pass cv."
            )
    for name in ("qid", "sensitive_features"):
        if getattr(rows, name) is not None and getattr(clean, name) is None:
            raise ValueError(f"The rule is chosen on X_val, so {name}_val must be given for those rows.")
    checks.same_rows(X=X, y=y, sample_weight=rows.sample_weight)
    checks.same_rows(
        X_val=X_val, y_val=y_val, qid_val=clean.qid, sensitive_features_val=clean.sensitive_features
    )
    for name, table, labels in [("y", X, y), ("y_val", X_val, y_val)]:
        if (length := np.shape(labels)[0]) != (n := np.shape(table)[0]):
            raise ValueError(f"Inconsistent lengths: {name} has {length} values for {n} rows.")


def check_clean_table(schema: Schema | None, X: Any, X_val: Any) -> None:
    """Refuse clean rows that the schema cannot read, or that have bypassed a pipeline's scaler."""
    if schema is not None:
        try:
            with checks.hushed(UserWarning):  # The fit will read the table again, and warn then.
                X_val = features(X_val, schema)
        except ValueError as error:
            raise ValueError(f"X_val cannot be used: {error}") from None
        X = features(X, schema)
        numbers = _places_of_numbers(schema)
        X, X_val = (table[numbers].fillna(X[numbers].mean()).to_numpy(float) for table in (X, X_val))
    if X.shape[1] and is_on_another_scale(X, X_val, FAR_SHIFT):
        raise ValueError(ANOTHER_SCALE)


def _places_of_numbers(schema: Schema) -> list[int]:
    return [place for place, column in enumerate(schema.columns) if column.kind == "number"]


def in_order_of(X: Any, X_val: Any) -> Any:
    """The clean table, with the columns of the noisy one."""
    if is_table(X) and is_table(X_val) and list(X.columns) != list(X_val.columns):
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
    if is_table(X) == is_table(X_val):
        return X_val
    return pd.DataFrame(X_val, columns=list(X.columns)) if is_table(X) else np.asarray(X_val)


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
    if not is_table(X):
        return np.vstack([X_val, X], dtype=None if {X.dtype.kind, X_val.dtype.kind} <= {*"biuf"} else object)
    unlike = dict.fromkeys(X.columns[X.dtypes != X_val.dtypes], object)
    return pd.concat([X_val.astype(unlike), X.astype(unlike)], ignore_index=True)


class Sources:
    """The members that learn from the clean rows, from the noisy rows, and from the trusted ones among those.

    All members read one table, which has the clean rows first.
    """

    def __init__(
        self, learn: Learn, schema: Schema | None, X_val: Any, folds: Folds, noisy_rows: NoisyRows
    ) -> None:
        target = folds.goal.target.having(folds.goal.target.flags_of(noisy_rows.y))
        self.folds, self.n_clean = folds, len(folds.goal.y)
        self.noisy = Sample.of(target, noisy_rows.weight, X=features(noisy_rows.X, schema))
        X = joined(X_val, noisy_rows.X)
        self.views = Views.of(schema, X, np.append(folds.rows, self.n_clean + self.noisy.rows))
        table, clean_table = self.views(X), self.views(X_val)
        self.sources = [learn("clean", clean_table, folds)]
        self.groups: list[dict[str, Any]] = []

        is_shared = self._shared(features(X, schema), schema)
        self.n_shared = int(is_shared.sum())
        weight = self.noisy.normalised_weight * ~is_shared
        if len(np.unique(target.label_codes()[weight > 0])) < 2:
            return
        noisy_folds = Folds.of(self._goal(0, weight), FOLDS, 0)
        source = learn("noisy", table, noisy_folds)
        is_learnable = _is_learnable(noisy_folds.held_out.sample, source.scores)
        agreement = self._agreement(table, weight)
        is_misled = agreement.min() < 0 < agreement.max()  # Then the trusted members take these ones' place.
        scores = self._log_odds(source, clean_table)[..., folds.tested]
        self.sources.append(source._replace(scores=scores, is_used=is_learnable and not is_misled))
        if is_learnable and agreement.max() > 0:
            both = self._with_trusted_rows(weight * agreement.clip(0) / agreement.max())
            source = learn("trusted", table, both)
            self.sources.append(source._replace(scores=source.scores[..., both.tested < self.n_clean]))

    def _shared(self, table: Any, schema: Schema | None) -> Array:
        """Mark the noisy rows that are clean rows too. A model that saw one would know its clean label."""
        # One of the two tables may have been stored in single precision.
        with np.errstate(over="ignore"):
            single = table.astype(
                dict.fromkeys(_places_of_numbers(schema), np.float32) if schema else np.float32
            )
        equal = equal_rows(single)
        of_clean, of_noisy = np.split(equal, [self.n_clean])
        n_equal = np.bincount(of_noisy[first_places(self.noisy.observations)], minlength=len(equal))
        return np.isin(of_noisy, of_clean) & (n_equal[of_noisy] <= FEW_EQUAL)

    def _log_odds(self, source: Source, table: Encoded) -> Array:
        return log_odds(source.fits, table, len(self.noisy.priors), self.noisy.target.kind == "labels")

    def _goal(self, clean_factor: float, noisy_weight: Array) -> Goal:
        """Return the goal of learning the labels of the clean rows and the noisy ones, with these weights."""
        clean, noisy = self.folds.goal.sample, self.noisy
        target = clean.target.having(np.hstack([clean.target.truth, noisy.target.truth]))
        weight = np.append(clean_factor * clean.normalised_weight, noisy_weight)
        copies = np.append(clean.observations, self.n_clean + noisy.observations)
        return Goal.of_labels(Sample(target, weight, copies=copies))

    def _agreement(self, table: Encoded, weight: Array) -> Array:
        """Tell for each noisy row how well its group's labels follow the blend of the clean members."""
        held_out, clean, rows = self.folds.held_out.sample, self.sources[0], np.flatnonzero(weight)
        alone = blend(held_out, clean.scores)

        def probabilities(scores: Array) -> Array:
            return fitting.from_log_odds(alone(scores), held_out.target.exclusive)

        p = probabilities(self._log_odds(clean, table))[:, self.n_clean :]
        noisy = Labels(self.noisy.target.truth, p, weight).on(rows)
        X, in_words = nameable(self.views.schema, table.table)
        groups = find_groups(
            X[self.n_clean + rows], noisy.y, noisy.weight, noisy.p, X[self.folds.tested], in_words
        )
        checked = Labels(held_out.target.truth, probabilities(clean.scores), held_out.normalised_weight)
        agreement = agreements(groups, noisy, checked)
        fractions = np.bincount(groups.of_training, noisy.weight) / weight.sum()
        for rule, fraction, own in zip(
            groups.rules.tolist(), fractions.tolist(), agreement.tolist(), strict=True
        ):
            self.groups.append({"group": rule, "share": fraction, "trust": max(own, 0.0)})
        return np.bincount(rows, agreement[groups.of_training], len(weight))

    def _with_trusted_rows(self, weight: Array) -> Folds:
        """Add a fold of the trusted rows to each clean fold, which steadies the choice of when to stop.

        Outside the trusted groups the clean rows stand alone, so they get more weight.
        """
        trusted = np.flatnonzero(weight)
        trusted_splits, places = stratified_splits(self.noisy.on(trusted)), self.n_clean + trusted
        splits = [
            Split(np.append(clean.train, places[more.train]), np.append(clean.test, places[more.test]))
            for clean, more in zip(self.folds.splits, cycle(trusted_splits))
        ]
        goal = self._goal(np.sqrt(1 + weight.sum() / self.n_clean), weight)
        return Folds(goal, np.append(self.folds.rows, places), splits)


def _is_learnable(sample: Sample, scores: Array) -> bool:
    """Tell whether some member's out-of-fold scores fit these labels clearly better than a constant does."""
    constant = fitting.log_odds(sample.priors, sample.target.exclusive)
    of_constant = held_out_loss(sample, constant[:, None] + np.zeros(len(sample)))
    least = min(held_out_loss(sample, one) for one in scores)
    return bool((of_constant - least) * sample.normalised_weight.sum() > LEAST_EVIDENCE)


def standardised_blend(sample: Sample, scores: Array) -> Blend:
    """Centre and scale each member's log-odds before the blend, since noise shifts and flattens them."""
    centres = np.average(scores, axis=2, weights=sample.normalised_weight)
    centred = scores - centres[..., None]
    if sample.target.exclusive:  # What a row's classes have in common means nothing.
        centred -= centred.mean(axis=1, keepdims=True)
    deviations = np.sqrt(np.average((centred**2).mean(axis=1), axis=1, weights=sample.normalised_weight))
    scales = DEVIATION / deviations.clip(LEAST_DEVIATION)
    weights, intercepts = blend(sample, scales[:, None, None] * centred)
    return Blend(weights * scales, intercepts - (weights * scales) @ centres)
