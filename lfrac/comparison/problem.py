"""What the methods are compared on: the rows, what goes with each, the encoder, and the splits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import check_cv

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac._messages import option
from lfrac.comparison.hints import hints
from lfrac.decisions.constraints import Constraint, as_list
from lfrac.decisions.goals import Goal
from lfrac.decisions.sample import Sample
from lfrac.decisions.splits import FOLDS, Split, stratified_splits
from lfrac.decisions.table_warnings import features, warnings_about
from lfrac.decisions.targets import Target, training_labels
from lfrac.metrics.base import Metric
from lfrac.metrics.names import MetricLike, resolve
from lfrac.schema import Schema
from lfrac.schema.encoding import TableEncoder, typed_table
from lfrac.schema.tables import as_numbers
from lfrac.studies.runner import contained

ROUGH = 50  # rows of a class


@dataclass
class Problem:
    X: Any
    y: Array
    metric: Metric
    pos_label: Any  # None for more classes
    constraints: list[Constraint]  # each names the class that it speaks of
    per_row: dict[str, Array]  # whichever of sample_weight, groups, qid and sensitive_features are given
    seed: int
    table: Any = None  # X, in the types that its schema gives it
    encoder: Any = None  # unfitted; None if X is a matrix of numbers without gaps
    work: float = 0.0  # a rough measure of what one fit costs
    time: Any = None
    selects: bool = False  # whether columns of the user's X are no features
    guessed: bool = False  # whether the positive class is just the rarer one
    sample: Any = None
    hints: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, X: Any, y: Any, metric: MetricLike, constraint: Any, pos_label: Any, seed: int, **given: Any
    ) -> "Problem":
        """From the arguments of `compare`. ``given`` are those with a value for each row."""
        checks.whole(seed, "random_state", 0)
        checks.same_rows(X=X, y=y, **given)
        metric, y = resolve(metric), training_labels(y, np.shape(y)[0])
        X, per_row, selects = _take_columns(X, len(y), given)
        target = Target.of(y, metric, pos_label, weight=per_row.get("sample_weight"), guess=True)
        if target.kind != "binary" and pos_label is not None:
            raise ValueError(f"{option('pos_label')} is for two classes, and the target has more")
        constraints = [
            one.set_params(metric=one.metric.having(pos_label=target.positive_for(one.metric)))
            for one in as_list(constraint)
        ]
        if any(one.grouped for one in constraints) != ("sensitive_features" in per_row):
            raise ValueError(
                f"{option('sensitive_features')} and a constraint with max_gap or per_group need each other"
            )
        y = y.astype(int) if y.ndim == 2 else y
        problem = cls(X, y, metric, target.positive, constraints, per_row, seed)
        problem.time = per_row.pop("time", None)
        problem.selects = selects
        problem.guessed = target.reason == "rarity"
        problem._examine()
        return problem

    def goal(self) -> Goal:
        target = Target.of(self.y.astype(bool) if self.y.ndim == 2 else self.y, self.metric, self.pos_label)
        sample = Sample.of(target, self.per_row.get("sample_weight"), qid=self.per_row.get("qid"))
        sensitive = self.per_row.get("sensitive_features")
        return Goal.of(self.metric, sample, self.constraints, X=self.X, sensitive_features=sensitive)

    @property
    def units(self) -> Array | None:
        """What the splits keep together: the groups, or else the queries."""
        return self.per_row.get("groups", self.per_row.get("qid"))

    @property
    def _sizes(self) -> Array:
        return np.unique(self.y, return_counts=True)[1] if self.y.ndim == 1 else self.y.sum(axis=0)

    def _examine(self) -> None:
        """Refuse what no method could score, make the encoder, and gather hints."""
        X, sizes = self.X, self._sizes
        if len(sizes) == 1:
            raise ValueError(
                f"the target must have two classes, but has only {checks.listing(self.y[:1].tolist())}"
            )
        if self.pos_label is not None and sizes.min() < 3:
            raise ValueError(
                f"each class needs at least 3 rows to compare methods, but one has {sizes.min()}"
            )
        goal = self.goal()
        self._choose_encoder()
        table = features(self.table, None)
        self.sample = Sample.of(goal.target, goal.sample.weight, X=table, groups=self.units)
        self.hints += warnings_about(table, None, self.sample, self.time is None)
        with contained():
            encoded = X if self.encoder is None else clone(self.encoder).fit_transform(self.table)
        self.work = measure_work(encoded)
        if sizes.min() < ROUGH:
            self.hints.append(f"one class has only {sizes.min()} rows, so every figure below is rough")

    def _choose_encoder(self) -> None:
        """What the columns are is decided here, once for all splits. Plain numbers need no encoder."""
        X = self.table = self.X
        if sparse.issparse(X):
            if np.isnan(X.data).any():
                self.encoder = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
            return
        schema = Schema.of(X, self.y)
        self.hints += [note.text for note in schema.notes]
        if schema.is_named:
            prices = getattr(self.metric.between(0, 1), "prices", {}).values() if self.metric.priced else ()
            keep = sorted({price for price in prices if isinstance(price, str)})
            self.table, self.encoder = typed_table(schema, X, keep), TableEncoder(keep or ())
            self.hints += hints(self.table, self.y, schema, self.units is not None, self.time is not None)
        elif np.isnan(X).any() or any(note.warns for note in schema.notes):
            self.encoder = TableEncoder()

    def classes(self, column: str | None = None) -> str:
        """The classes in words; ``column`` is the one that held them."""
        sizes, where = self._sizes, f" in {column!r}" if column else ""
        if self.pos_label is None:
            kind = "classes" if self.y.ndim == 1 else "labels"
            return f"{len(sizes)} {kind}{where}, of {sizes.min():,} to {sizes.max():,} rows"
        count = int(np.sum(self.y == self.pos_label))
        share = f"{count:,} rows ({100 * count / len(self.y):.3g}%)"
        remark = f"; it is the rarer, and {option('pos_label')} names the other"
        return f"Positive class: {checks.listing([self.pos_label])}{where}, {share}{remark * self.guessed}"


def _take_columns(X: Any, n: int, given: dict[str, Any]) -> tuple[Any, dict[str, Any], bool]:
    """X without the columns that ``given`` names, each row's values, and whether X lost a column."""
    if not hasattr(X, "columns"):
        X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
        X = pd.DataFrame(X).infer_objects() if X.ndim == 2 and X.dtype.kind not in "biuf" else X
    if len(X.shape) != 2 or X.shape[0] != n:
        raise ValueError(f"X must have a row for each of the {n} labels, but has shape {X.shape}")
    names = {key: name for key, name in given.items() if isinstance(name, str)}
    for key, name in names.items():
        if name not in (columns := list(getattr(X, "columns", []))):
            raise ValueError(
                f"{option(key)} names {name!r}, which is no column; the columns are {checks.listing(columns)}"
            )
    values = {
        key: X[names[key]] if key in names else value for key, value in given.items() if value is not None
    }
    per_row = {key: checks.vector(value, option(key), n) for key, value in values.items() if key != "time"}
    if "time" in values:
        checks.vector(np.zeros(len(values["time"])), option("time"), n)
        per_row["time"] = values["time"]
    if "sample_weight" in values:
        per_row["sample_weight"] = np.asarray(checks.weights(values["sample_weight"], n))
    X = X[[name for name in X.columns if name not in names.values()]] if names else X
    if not X.shape[1]:
        raise ValueError("no column is left as a feature")
    return X, per_row, bool(names)


def measure_work(encoded: Any) -> float:
    """The stored cells, and more if a Hessian is wide."""
    rows, columns = encoded.shape
    cells = encoded.nnz if sparse.issparse(encoded) else rows * columns
    return (cells + 10 * rows) * (1 + min(columns, 500) / 100)


def make_splits(problem: Problem, cv: Any, count: int | None) -> tuple[list[Split], str]:
    """The splits that have two classes on both sides, and a word for their kind."""
    checks.whole(2 if count is None else count, "splits", 2)
    made, kind = _all_splits(problem, cv, count)
    qid = problem.goal().sample.qid
    if qid is not None and any(np.isin(qid, qid[test]).sum() > len(test) for _, test in made):
        raise ValueError(
            f"the splits cut through a query of {option('qid')}; each query must lie within one of "
            f"{option('groups')}, and a splitter must keep groups together, as GroupKFold does"
        )
    usable = [split for split in made if all(len(np.unique(problem.y[rows])) > 1 for rows in split)]
    if not usable:
        raise ValueError("no split has two classes both among its training rows and among its test rows")
    if len(usable) < len(made):
        problem.hints.append(
            f"{len(made) - len(usable)} of {len(made)} splits lack a class, and are left out"
        )
    return usable, kind


def _all_splits(problem: Problem, cv: Any, count: int | None) -> tuple[list[Split], str]:
    """Without ``count``, larger data gets fewer."""
    y, groups, time = problem.y, problem.units, problem.time
    if cv is not None and time is not None:
        raise ValueError(f"{option('cv')} and {option('time')} both say how to split; give one of them")
    if cv is not None and not isinstance(cv, Integral):
        made = check_cv(cv, y, classifier=True).split(problem.X, y, groups)
        rows = np.arange(len(y))
        return [Split(rows[train], rows[test]) for train, test in islice(made, count)], "given"
    folds = FOLDS if cv is None else int(cv)
    checks.whole(folds, "cv", 2)
    if count is None:
        is_repeated = problem.work < 4e5 and cv is None and groups is None and time is None
        count = 2 * folds if is_repeated else folds
        count = 3 if problem.work >= 3e7 and cv is None else count
    if time is not None:
        return list(_forward_splits(time, count, groups, problem.per_row.get("qid"))), "forward in time"
    kind = "stratified" if groups is None else "grouped"
    return list(islice(_repeated(problem, folds, count), count)), kind


def _repeated(problem: Problem, folds: int, count: int) -> Iterator[Split]:
    """A split that a later repeat makes again is left out, as it would pass for further evidence."""
    y, group = problem.y, problem.units
    if group is not None:
        ids, group = checks.codes(group, "groups", len(y))
        if len(ids) < 3:
            name = "groups" if "groups" in problem.per_row else "qid"
            raise ValueError(f"{option(name)} needs at least 3 groups, but has {len(ids)}")
    stream, seen = np.random.RandomState(problem.seed), set()
    for repeat in range(count):
        seed = stream if group is None else (problem.seed + repeat) % 2**32
        for split in stratified_splits(problem.sample, folds, seed):
            if len(split.test) and split.test.tobytes() not in seen:
                seen.add(split.test.tobytes())
                yield split


def _forward_splits(time: Any, count: int, groups: Array | None, qid: Array | None) -> Iterator[Split]:
    """The later half of the rows is tested in blocks, each by all that is earlier and of other groups."""
    moments = pd.factorize(_moments(time), sort=True)[0]
    if qid is not None:  # a query takes place when it ends
        moments = pd.Series(moments).groupby(qid).transform("max").to_numpy()
    edges = np.unique(np.quantile(moments, 0.5 + np.arange(count) / (2 * count), method="higher").clip(min=1))
    for start, end in pairwise([*edges, np.inf]):
        test = (start <= moments) & (moments < end)
        shared = False if groups is None else pd.Series(groups).isin(groups[test]).to_numpy()
        yield Split(np.flatnonzero((moments < start) & ~np.asarray(shared)), np.flatnonzero(test))


def _moments(time: Any) -> Array:
    """Numbers or dates, in any type or spelling, as numbers."""
    cells = as_numbers(time, getattr(time, "name", None) or "time")
    if (gaps := np.isnan(cells)).any():
        raise ValueError(f"{option('time')} has {gaps.sum()} gaps, the first in row {gaps.argmax() + 1}")
    return cells
