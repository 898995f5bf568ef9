"""The warnings about a table that would make a model look better on held-out rows than on new ones.

Most come from one measurement: how alike the labels of neighbouring rows are, in the order of some column.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from lfrac._arrays import Array, count_rows, first_places, is_table
from lfrac._messages import option
from lfrac.decisions.copies import has_few_distinct_rows, pair_codes
from lfrac.decisions.sample import Sample
from lfrac.schema import Schema

# With this fraction of copies among the rarer classes, it matters whether they are copies.
MANY_COPIES = 1 / 3
MANY_SHARED = 0.1  # In a table of counts, at least this fraction of the rows share their X with another.
# The rows of an oversampled class repeat this many times as often as the commonest class's.
OVERSAMPLED = 1.5
ALIKE = 0.25  # From this agreement between neighbours on, shuffled folds are clearly optimistic.
GIVEN_AWAY = 0.95  # From this agreement on, a column all but equals the label.
FEWEST_CHANGES = 30  # Where a random order would change the label less often, no order says much.
LARGEST_ID = 0.1  # No id holds a larger fraction of the rows.
SIGNIFICANT = 3.5  # standard errors; a table has many columns to test
FEWEST_IDS = 20  # A column with fewer values is a category, whatever it says of the label.
MOST_ROWS = 50_000  # The columns of a larger table are examined on a sample of so many rows.
SERIES_ROWS, SERIES_COLUMNS = 2000, 50  # So much of a table is enough to recognise a series.


class TableWarning(UserWarning):
    """It has a class of its own, so that `compare` can give it once and silence it in its many fits."""


def features(X: Any, schema: Schema | None) -> Any:
    """Return what a model learns from: a matrix of numbers, or a DataFrame without the ignored columns."""
    if schema is not None:
        columns = {place: cells for place, cells in enumerate(schema.conform(X)) if cells is not None}
        return pd.DataFrame(columns or {0: np.zeros(count_rows(X))}, copy=False)
    X = np.asarray(X) if is_table(X) else X
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
        return X
    cells = np.asarray(X, object)
    return pd.DataFrame(cells.reshape(len(cells), -1)).astype(str)


def warnings_about(table: Any, schema: Schema | None, sample: Sample, is_shuffled: bool) -> list[str]:
    """Return a sentence or two for each finding. The table is what `features` gives.

    ``is_shuffled`` says whether lfrac splits the rows, and not a splitter of the user's.
    """
    assert sample.equal is not None
    labels = sample.target.label_codes()
    # Equal rows are alike in every order, so the columns are examined on one row of each set.
    distinct = np.sort(sample.rows[first_places(sample.equal[sample.rows])])
    found = list(_about_equal_rows(sample.on(sample.rows)))
    may_leak = is_shuffled and not sample.is_clustered
    if may_leak and _is_series(table, labels, distinct):
        found.append(
            "Neighbouring rows are alike, as in a time series, so shuffled folds are optimistic. If new rows "
            f"come later, pass {option('time')}. If they come in runs, name those with {option('groups')}."
        )
    # The rows are shuffled, so that their order does not show among the ties of a column.
    shuffled = np.random.default_rng(0).permutation(distinct)[:MOST_ROWS]
    for place, column in enumerate(schema.columns if schema else ()):
        if column.kind != "ignored":
            values = table[place].to_numpy()[shuffled]
            found += _about_column(column.name, column.kind, values, labels[shuffled], may_leak)
    return found


def _about_equal_rows(sample: Sample) -> Iterator[str]:
    """Warn of a table of counts, of an oversampled class, or of many copies."""
    assert sample.equal is not None
    labels, n = sample.target.label_codes(), len(sample)
    pairs = pair_codes(sample.equal, labels)
    first = first_places(pairs)
    if len(first) == n:
        n_sharing = n - len(first_places(sample.equal))
        if sample.weight is not None and n_sharing > MANY_SHARED * n:
            yield (
                f"{n_sharing:,} rows are equal to another in X and differ in y, as in a table of counts. A "
                f"weight adds no evidence, so if {option('sample_weight')} counts observations, repeat each "
                "row that many times instead."
            )
        return

    commonest = np.bincount(labels[first]).argmax()
    # The geometric mean is not moved by one row that recurs very often, such as a row of defaults.
    repeats = np.exp(pd.Series(np.log(np.bincount(pairs))).groupby(labels[first]).mean())
    is_oversampled = repeats.max() > OVERSAMPLED * repeats[commonest]
    if is_oversampled and sample.target.kind != "labels" and not has_few_distinct_rows(sample.equal):
        in_class = labels == repeats.idxmax()
        yield (
            f"The class {sample.target.labels().tolist()[in_class.argmax()]!r} seems oversampled. Its "
            f"repeated rows take it from {in_class[first].mean():.1%} to the {in_class.mean():.1%} that all "
            "figures assume. Fit the rows as they were observed, or undo the repeats with "
            f"{option('sample_weight')}."
        )
        return

    rarer = sample.on(np.flatnonzero(labels != np.bincount(labels).argmax()))
    if len(rarer) and rarer.n_copies > MANY_COPIES * len(rarer):
        yield (
            f"{sample.n_copies:,} of the {n:,} rows are copies of others: they add weight, but no evidence. "
            f"If they are independent observations, give each row its own value of {option('groups')}."
        )


def _about_column(name: Any, kind: str, values: Array, labels: Array, may_leak: bool) -> Iterator[str]:
    # Missing values come last among numbers, and first among words.
    keys = (
        np.nan_to_num(values, nan=np.inf) if values.dtype.kind == "f" else pd.factorize(values, sort=True)[0]
    )
    order = np.argsort(keys)
    keys, labels = keys[order], labels[order]
    agreement = _agreement(labels)
    if agreement > GIVEN_AWAY:
        yield (
            f"The column {name!r} alone gives the label away. If it is known only afterwards, leave it out "
            f"of X. If it is an amount that the metric needs, pass it in {option('prices')}."
        )
    elif may_leak and kind == "date" and agreement > ALIKE:
        yield (
            f"Rows that are close in {name!r} are alike in their label, so shuffled folds are optimistic. "
            f"If new rows come later, pass that column as {option('time')}."
        )
    elif may_leak and _is_repeated_id(keys, labels):
        yield (
            f"Rows with the same {name!r} are alike in their label, so the model can learn that column by "
            f"heart. If it is an id, and new rows will have other ids, pass it as {option('groups')}."
        )


def _agreement(labels: Array) -> float:
    """Return Cohen's kappa of each label and the next, from 0 in a random order to 1 if sorted."""
    priors = np.bincount(labels) / len(labels)
    differs_by_chance = 1 - priors @ priors
    if differs_by_chance * len(labels) < FEWEST_CHANGES:
        return 0.0
    return float(1 - np.mean(labels[1:] != labels[:-1]) / differs_by_chance)


def _is_repeated_id(keys: Array, labels: Array) -> bool:
    """Tell whether rows of one value agree in their label far more than rows of neighbouring values do.

    The keys are sorted. An ordered scale, such as a grade, says nearly as much about its next value as about
    the same one, and an id says nothing.
    """
    value = np.cumsum(np.append(0, keys[1:] != keys[:-1]))
    sizes = np.bincount(value)
    is_repeated = (sizes > 1) & (sizes < LARGEST_ID * len(keys))  # A value as common as a zero is no id.
    if is_repeated.sum() < FEWEST_IDS:
        return False
    is_commonest = labels == np.bincount(labels).argmax()
    rates, sizes = (np.bincount(value, is_commonest) / sizes)[is_repeated], sizes[is_repeated]
    # This is the chance that two rows of a value differ in their label, and that rows of two values do.
    within = 2 * rates * (1 - rates) * sizes / (sizes - 1)
    between = rates[1:] + rates[:-1] - 2 * rates[1:] * rates[:-1]
    excess = (between - within[1:]) * sizes.sum() / len(keys)  # It only matters for the rows that repeat.
    by_chance = 2 * is_commonest.var()
    return bool(excess.mean() > max(ALIKE * by_chance, SIGNIFICANT * excess.std() / np.sqrt(len(excess))))


def _is_series(table: Any, labels: Array, rows: Array) -> bool:
    """Tell whether neighbouring rows are alike in their label and, given the label, in their columns too."""
    labels = labels[rows]
    is_sorted_by_label = np.count_nonzero(np.diff(labels)) < 2 * len(first_places(labels))
    if is_sorted_by_label or _agreement(labels) < max(ALIKE, SIGNIFICANT / np.sqrt(len(rows))):
        return False
    first_rows = _safe_indexing(table, rows[:SERIES_ROWS])
    if sparse.issparse(first_rows):
        first_rows = first_rows[:, :SERIES_COLUMNS].toarray()
    ranks = pd.DataFrame(first_rows).iloc[:, :SERIES_COLUMNS].rank(numeric_only=True)
    residuals = ranks - ranks.groupby(labels[:SERIES_ROWS]).transform("mean")
    correlations = (residuals * residuals.shift()).sum() / (residuals**2).sum()
    return bool(np.sum(correlations > 2 * ALIKE) >= 2)  # Rows that are sorted by a column have one.
