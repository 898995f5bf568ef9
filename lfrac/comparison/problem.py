"""What the methods are compared on: the user's rows, the goal, the encoder and the splits."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.impute import SimpleImputer

from lfrac import _checks as checks
from lfrac._arrays import Array, as_pandas, is_table
from lfrac._messages import option
from lfrac.decisions.constraints import Constraint, as_list
from lfrac.decisions.goals import Goal
from lfrac.decisions.splits import FOLDS, Split, split
from lfrac.decisions.table_warnings import features, warnings_about
from lfrac.decisions.targets import Target, training_labels
from lfrac.metrics.base import Metric
from lfrac.metrics.names import MetricLike, resolve
from lfrac.schema import Schema
from lfrac.schema.encoding import TableEncoder, typed_table
from lfrac.schema.tables import as_numbers
from lfrac.tuning.base import RowArguments

FEW_ROWS = 50  # With fewer rows of a class, every figure is rough.
MANY_ROWS = 10_000  # With more rows, a second round of folds is not worth its time.


@dataclass
class Problem:
    X: Any  # the features alone
    y: Array
    metric: Metric
    pos_label: Any  # None for more than two classes
    constraints: list[Constraint]
    per_row: dict[str, Any]  # those arguments of `fit` with a value for each row that were given
    seed: int
    schema: Schema | None = None  # None for a sparse matrix
    table: Any = None  # X in the types of its schema, so that every split reads it alike
    encoder: Any = None  # It is unfitted, and None if X is a matrix of numbers with no missing value.
    notes: list[str] = field(default_factory=list)  # on the classes, and on what may mislead

    @classmethod
    def of(
        cls, X: Any, y: Any, metric: MetricLike, constraint: Any, pos_label: Any, seed: int, **given: Any
    ) -> "Problem":
        """Check the arguments of `compare`. Those that are ``given`` have a value for each row."""
        checks.whole(seed, "random_state", 0)
        checks.same_rows(X=X, y=y, **given)
        metric, y = resolve(metric), training_labels(y, np.shape(y)[0])
        X, per_row = _take_columns(X, len(y), given)
        weight = checks.weights(per_row.get("sample_weight"), len(y))
        target = Target.to_learn(y, metric, pos_label, weight)
        # The methods are told which class is positive, so each constraint must remember its own.
        constraints = [
            one.set_params(metric=one.metric.having(pos_label=target.positive_for(one.metric)))
            for one in as_list(constraint)
        ]
        if any(one.grouped for one in constraints) != ("sensitive_features" in per_row):
            raise ValueError(
                f"{option('sensitive_features')} and a constraint with max_gap or per_group need each other"
            )
        problem = cls(X, y, metric, target.positive, constraints, per_row, seed, table=X)
        problem._describe_classes(target)
        problem._choose_encoder()
        return problem

    def __getstate__(self) -> dict[str, Any]:
        """The goal is made again when it is needed, so that saved comparisons do not depend on its layout."""
        return {name: value for name, value in vars(self).items() if name != "goal"}

    @cached_property
    def goal(self) -> Goal:
        rows = RowArguments(**self.per_row)
        weight = checks.weights(rows.sample_weight, len(self.y))
        target = Target.of(self.y, self.metric, self.pos_label, weight=weight)
        table = features(self.X, self.schema)
        return rows.goal(self.metric, target, weight, self.constraints, self.X, table)

    def warn_of_table(self, is_shuffled: bool) -> None:
        """Add to the notes what each fit would warn of."""
        self.notes += warnings_about(
            features(self.X, self.schema), self.schema, self.goal.sample, is_shuffled
        )

    def _describe_classes(self, target: Target) -> None:
        sizes = target.truth.sum(axis=1)
        if target.kind == "binary":
            sizes = np.append(sizes, np.sum(self.y == target.negative))
            if sizes.min() < 3:
                raise ValueError(
                    f"the target needs two classes of at least 3 rows each, but one has {sizes.min()}"
                )
            text = f"Positive class: {target.positive!r}, {sizes[0]:,} rows ({sizes[0] / sizes.sum():.1%})"
            if target.reason == "rarity":
                text += f"; it is the rarer, and {option('pos_label')} names the other"
        else:
            text = f"{len(sizes)} {target.kind}, of {sizes.min():,} to {sizes.max():,} rows"
        self.notes.append(text)
        if sizes.min() < FEW_ROWS:
            self.notes.append(f"one class has only {sizes.min()} rows, so every figure below is rough")

    def _choose_encoder(self) -> None:
        """Decide what the columns are, once for all splits."""
        X = self.X
        if sparse.issparse(X):
            if np.isnan(X.data).any():
                self.encoder = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
            return
        self.schema = Schema.of(X, self.y)
        self.notes += [note.text for note in self.schema.notes]
        if self.schema.is_named:
            price_names = self.metric.between(0, 1).columns if self.metric.priced else ()
            keep = sorted(set(price_names).intersection(X.columns))
            self.table, self.encoder = typed_table(self.schema, X, keep), TableEncoder(keep or ())
        elif np.isnan(X).any() or any(note.warns for note in self.schema.notes):
            self.encoder = TableEncoder()


def _take_columns(X: Any, n: int, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return X without the columns that ``given`` names, and each argument as an array."""
    if not is_table(X):
        X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
        if X.ndim == 2 and X.dtype.kind not in "biuf":
            X = pd.DataFrame(X).infer_objects()
    if len(X.shape) != 2 or X.shape[0] != n:
        raise ValueError(f"X must have a row for each of the {n} labels, but has shape {X.shape}")
    columns, taken, per_row = list(getattr(X, "columns", ())), [], {}
    for key, values in given.items():
        if isinstance(values, str | list if key == "prices" else str):
            names = np.ravel(values).tolist()
            if not set(names) <= set(columns):
                raise ValueError(
                    f"{option(key)} names {values!r}, but the columns are {checks.listing(columns)}"
                )
            values = X[names if key == "prices" else values]
            taken += names
        if values is not None:
            per_row[key] = _as_array(key, values, n)
    if taken:
        X = X[[name for name in columns if name not in taken]]
    if not X.shape[1]:
        raise ValueError("no column is left as a feature")
    return X, per_row


def _as_array(key: str, values: Any, n: int) -> Array:
    if key == "prices":
        return pd.DataFrame(as_pandas(values)).to_records(index=False)
    if key == "time":  # The whole column may be needed to tell the day from the month.
        return as_numbers(values, option(key).rstrip("="))
    return checks.vector(values, option(key), n)


def forward_folds(count: int) -> float:
    """Return the ``cv`` that gives so many forward folds. A single one has to be asked for as a fraction."""
    return count if count > 1 else 0.5


def make_splits(problem: Problem, cv: Any, count: int | None) -> tuple[list[Split], str]:
    """Return the splits that test two classes, and a word for their kind."""
    checks.optional(checks.whole, count, "splits", 2)
    sample = problem.goal.sample
    if isinstance(cv, Integral | None):
        made, kind = _own_splits(problem, cv, count)
    else:
        made, kind = split(sample, cv, problem.seed, problem.X)[:count], "given"
    if sample.qid is not None and any(
        np.isin(sample.qid[test], sample.qid[train]).any() for train, test in made
    ):
        raise ValueError(
            f"the splits cut through a query of {option('qid')}; each query must lie within one of "
            f"{option('groups')}, and a splitter must keep groups together, as GroupKFold does"
        )
    usable = [one for one in made if len(np.unique(problem.y[one.test])) > 1]
    if not usable:
        raise ValueError("no split has two classes among its test rows")
    if len(usable) < len(made):
        problem.notes.append(
            f"{len(made) - len(usable)} of {len(made)} splits lack a class, and are left out"
        )
    return usable, kind


def _own_splits(problem: Problem, cv: Any, count: int | None) -> tuple[list[Split], str]:
    sample, folds = problem.goal.sample, FOLDS if cv is None else cv
    checks.whole(folds, "cv", 2)
    if count is None:
        is_repeated = cv is None and len(sample) < MANY_ROWS and not sample.is_clustered
        count = 2 * folds if is_repeated else folds
    if sample.time is not None:
        # Of 2 * count periods, the later half is tested. A period needs a moment of its own.
        count = min(count, len(np.unique(sample.time[sample.rows])) // 2)
        return split(sample, forward_folds(2 * count - 1), problem.seed)[-count:], "forward in time"
    if sample.groups is not None and sample.groups.max() < 2:
        raise ValueError("a comparison needs at least 3 groups or queries, since each fit holds one out too")
    # A split that a later round makes again would pass for further evidence.
    distinct: dict[bytes, Split] = {}
    for seed in range(problem.seed, problem.seed + count):
        if len(distinct) < count:
            distinct |= {one.test.tobytes(): one for one in split(sample, folds, seed % 2**32)}
    return list(distinct.values())[:count], "stratified" if sample.groups is None else "grouped"
