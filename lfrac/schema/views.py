"""A table as numbers, in two views: one for linear models, and one for trees and the like.

The views are learnt from the distinct rows, with neither labels nor weights. So they can be learnt once for
all folds: not even a weight or a copy, which may depend on its row's label, tells them anything about it.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from lfrac._arrays import Array, Matrix, blocks, count_rows
from lfrac._migrations import Migrated
from lfrac.schema.tables import Schema
from lfrac.schema.vocabulary import WORD, Vocabulary

# One ridge serves all of the linear view, so these say how cheaply each kind of feature moves a score.
NUMBER_SCALE, FLAG_SCALE, TEXT_SCALE = 0.4, 0.7, 1.5
DENSE_VALUES, DENSE_WORDS = 20, 100  # so many of the commonest have a feature in the dense view
AXES, AXIS_TERMS = 30, 4000  # the main axes of a text, within its commonest terms
SHORT_TEXT = 40  # words, on average
MOST_TEXTS = 50_000  # from which a column's terms are learnt
DATE_PARTS = 5
# LightGBM takes tiny numbers for zero, and single precision loses the digits that follow a large offset. So
# the dense view rescales a column whose spread is so many powers of ten from 1, or from the median.
SCALE_DIGITS, OFFSET_DIGITS = 12, 5
CELLS_AT_ONCE = 2**20


class View(NamedTuple):
    matrix: Matrix
    sources: Any  # for each feature, the column of the table that it comes from

    def by_column(self, columns: int) -> Matrix:
        """The sum of each column's features."""
        features = np.arange(len(self.sources))
        owners = sparse.csr_array(
            (np.ones(len(features)), (features, self.sources)), (len(features), columns)
        )
        return self.matrix @ owners


@dataclass(eq=False)
class Numbers(Migrated):
    """Numbers, and the parts of dates. Where training had no missing value, one counts as the median."""

    places: Array
    dated: Array
    median: Array
    spread: Array
    has_missing: Array
    offset: Array | float = 0.0  # the dense view subtracts this,
    unit: Array | float = 1.0  # and divides by this

    @classmethod
    def of(cls, places: Array, dated: Array, columns: list[Array], rows: Array, rescale: bool) -> Self:
        summaries = [_summary(values[rows]) for values in _numbers(places, dated, columns)]
        median, spread, has_missing = map(np.array, zip(*summaries, strict=True))
        if not rescale:
            return cls(places, dated, median, spread, has_missing)
        offset = np.where(abs(median) / 10**OFFSET_DIGITS > spread, median, 0)
        return cls(places, dated, median, spread, has_missing, offset, _dense_unit(spread))

    def read(self, columns: list[Array]) -> list[Array]:
        return _numbers(self.places, self.dated, columns)

    @property
    def _sources(self) -> Array:
        return self.places.repeat(np.where(self.dated, DATE_PARTS, 1))

    def linear(self, numbers: list[Array]) -> list[View]:
        """Standardised, with the tails pulled in, and with flags for the missing values."""
        sources = np.append(self._sources, self._sources[self.has_missing])
        matrix = np.empty((len(numbers[0]), len(sources)), np.float32)
        for part in blocks(len(matrix), CELLS_AT_ONCE // len(sources)):
            values = np.array([column[part] for column in numbers]).T
            missing = np.isnan(values)
            squashed = np.arcsinh(np.where(missing, 0, values - self.median) / self.spread)
            matrix[part] = np.hstack([NUMBER_SCALE * squashed, FLAG_SCALE * missing[:, self.has_missing]])
        return [View(matrix, sources)]

    def dense(self, numbers: list[Array]) -> list[View]:
        matrix = np.stack(numbers, axis=1)
        np.copyto(matrix, self.median, where=np.isnan(matrix) & ~self.has_missing)
        matrix -= self.offset
        matrix /= self.unit
        return [View(matrix, self._sources)]


def _dense_unit(size: Array) -> Array:
    """Return 1 for an ordinary size, and for any other a power of two, by which division is exact."""
    return np.where(abs(np.log10(size)) > SCALE_DIGITS, np.ldexp(0.5, np.frexp(size)[1]), 1)


def _numbers(places: Array, dated: Array, columns: list[Array]) -> list[Array]:
    numbers: list[Array] = []
    for place, is_date in zip(places, dated, strict=True):
        numbers += _date_parts(columns[place]) if is_date else [columns[place]]
    return numbers


def _date_parts(seconds: Array) -> list[Array]:
    """The seconds since 1970, the month, the day of the month, the weekday and the time of day."""
    dates = pd.DatetimeIndex(np.floor(seconds).astype("M8[s]"))
    return [seconds, *np.array([dates.month - 1, dates.day - 1, dates.day_of_week, seconds % 86_400])]


def _summary(values: Array) -> tuple[float, float, bool]:
    """Return the median, the standard deviation (infinite for a constant), and whether any is missing."""
    known = np.sort(values[~np.isnan(values)])
    if not len(known):
        return 0.0, np.inf, False
    median = known[len(known) // 2]
    unit = np.abs(known - median).max()  # so that no square overflows
    spread = unit * np.std((known - median) / unit) if unit else np.inf
    return median, spread, len(known) < len(values)


@dataclass(eq=False)
class Category:
    """A flag for each value, of which missing is one. An unseen value has none."""

    place: int
    values: Vocabulary

    @classmethod
    def of(cls, place: int, cells: Array) -> Self:
        return cls(place, Vocabulary.of(zip(map(_term, cells))))

    def read(self, columns: list[Array]) -> Array:
        """Return each row's rank among the values, or -1."""
        return np.array([self.values.ranks.get(_term(cell), -1) for cell in columns[self.place]], np.int32)

    def linear(self, ranks: Array) -> list[View]:
        flags = np.float32(FLAG_SCALE) * (ranks >= 0)
        entries = flags, ranks.clip(0), np.arange(len(ranks) + 1, dtype=np.int32)
        return [View(sparse.csr_array(entries, (len(ranks), len(self.values.shares))), self.place)]

    def dense(self, ranks: Array) -> list[View]:
        """Return flags for the commonest values and, if there are others, how common the row's value is."""
        shares, ranks = self.values.shares, ranks[:, None]
        views = [View(np.float32(ranks == np.arange(len(shares[:DENSE_VALUES]))), self.place)]
        if len(shares) > DENSE_VALUES:
            views.append(View(shares[ranks] * (ranks >= 0), self.place))
        return views


def _term(cell: str | None) -> str:
    return "gap" if cell is None else "=" + cell


class Passages(NamedTuple):
    words: Matrix
    ngrams: Matrix
    axes: Array
    lengths: Array


@dataclass(eq=False)
class Text(Migrated):
    """TF-IDF of words and their pairs, and of character n-grams; and the main axes of the first."""

    place: int
    short: bool
    words: Vocabulary
    ngrams: Vocabulary
    axes: Array
    word_pattern: str  # saved, so that a model keeps the words that it was trained on

    @classmethod
    def of(cls, place: int, cells: Array) -> Self:
        texts = sorted(set(_folded(cells)))
        texts = texts[:: len(texts) // MOST_TEXTS + 1]
        split = [re.findall(WORD, text) for text in texts]
        short = bool(np.mean([len(text.split()) for text in texts]) < SHORT_TEXT)
        words = Vocabulary.of(map(_with_pairs, split), least=2)
        ngrams = Vocabulary.of(_ngrams(texts, split, short))
        commonest = words.tf_idf(map(_with_pairs, split))[:, :AXIS_TERMS]
        count = min(AXES, *commonest.shape)
        axes = randomized_svd(commonest, count, n_iter=4, random_state=0)[2] if count else np.zeros((0, 0))
        return cls(place, short, words, ngrams, np.ascontiguousarray(axes.T, np.float32), WORD)

    def read(self, columns: list[Array]) -> Passages:
        texts = _folded(columns[self.place])
        split = partial(map, re.compile(self.word_pattern).findall, texts)
        words = self.words.tf_idf(map(_with_pairs, split()))
        ngrams = self.ngrams.tf_idf(_ngrams(texts, split(), self.short))
        lengths = np.array([[len(text)] for text in texts], np.float32)
        return Passages(words, ngrams, words[:, :AXIS_TERMS] @ self.axes, lengths)

    def linear(self, read: Passages) -> list[View]:
        return [View(TEXT_SCALE * part, self.place) for part in (read.words, read.ngrams, read.axes)]

    def dense(self, read: Passages) -> list[View]:
        return [
            View(part, self.place)
            for part in (read.lengths, read.words[:, :DENSE_WORDS].toarray(), read.axes)
        ]


def _folded(cells: Iterable[str | None]) -> list[str]:
    return [(cell or "").casefold() for cell in cells]


def _with_pairs(words: list[str]) -> list[str]:
    return [*words, *map(" ".join, pairwise(words))]


def _ngrams(texts: list[str], split: Iterable[list[str]], short: bool) -> Iterable[list[str]]:
    """Give runs of three and four characters. In long text, where those cost too much, each word's start."""
    if not short:
        return ([word[:5] for word in words] for words in split)
    padded = map(" {} ".format, texts)
    return ([text[i : i + size] for size in (3, 4) for i in range(len(text) - size + 1)] for text in padded)


WORD_ENCODERS: dict[str, Any] = {"category": Category, "text": Text}


@dataclass(eq=False)
class Sparse(Migrated):
    """A sparse matrix stays one in both views. In the linear one, each column reaches 1."""

    largest: Array
    unit: Array  # of each column in the dense view

    @classmethod
    def of(cls, X: Matrix) -> Self:
        largest = abs(cls.read(X)).max(axis=0).toarray().ravel()
        largest = np.where(largest > 0, largest, np.inf)
        return cls(largest, _dense_unit(largest))

    @staticmethod
    def read(X: Matrix) -> Matrix:
        """Repeated entries stand for their sum, but LightGBM would take only one of them."""
        return X if X.has_canonical_format else X.tocoo().tocsr()

    def linear(self, X: Matrix) -> list[View]:
        return _divided(X, self.largest)

    def dense(self, X: Matrix) -> list[View]:
        return _divided(X, self.unit)


def _divided(X: Matrix, units: Array) -> list[View]:
    matrix = sparse.csr_array((X.data / units[X.indices], X.indices, X.indptr), X.shape)
    return [View(matrix, np.arange(X.shape[1]))]


def _joined(views: list[View]) -> View:
    """Put features side by side. A view's ``sources`` may be one column for all its features."""
    matrices = [view.matrix for view in views]
    sources = np.concatenate([np.full(matrix.shape[1], source) for matrix, source in views])
    if len(matrices) == 1:
        return View(matrices[0], sources)
    if any(map(sparse.issparse, matrices)):
        return View(sparse.hstack(list(map(sparse.csr_array, matrices)), format="csr"), sources)
    return View(np.hstack(matrices), sources)


@dataclass(eq=False)
class Encoded:
    """A table that has been read. Each view is built when it is first asked for."""

    table: Any  # as it was given
    columns: int  # of the training table
    parts: list[tuple[Any, Any]]  # each encoder, and what it has read

    @cached_property
    def linear(self) -> View:
        """Scaled for one ridge, with nothing missing. It is sparse if the table has categories or text."""
        return _joined([view for encoder, read in self.parts for view in encoder.linear(read)])

    @cached_property
    def dense(self) -> View:
        """Numbers as they are, with NaN where missing, and then a few features for each other column."""
        return _joined([view for encoder, read in self.parts for view in encoder.dense(read)])


@dataclass(eq=False)
class Views:
    """How a table becomes numbers. It is plain data.

    >>> table = pd.DataFrame({"city": ["Oslo", "Lyon", "Oslo"], "bill": [12.5, None, 7.0]})
    >>> Views.of(Schema.of(table), table)(table).dense.matrix
    array([[12.5,  1. ,  0. ],
           [ nan,  0. ,  1. ],
           [ 7. ,  1. ,  0. ]])
    """

    schema: Schema | None  # a sparse matrix, which must be CSR, has none
    encoders: list[Numbers | Category | Text | Sparse]

    @classmethod
    def of(cls, schema: Schema | None, table: Any, rows: Array | None = None, rescale: bool = True) -> Self:
        """Learn from ``rows`` of the table, or else from all. Without ``rescale``, numbers stay as given."""
        rows = np.arange(count_rows(table)) if rows is None else rows
        if schema is None:
            return cls(None, [Sparse.of(table[rows])])
        columns, kinds = _columns(schema, table), np.array([column.kind for column in schema.columns])
        rows = _distinct(columns, rows)
        numeric = np.flatnonzero(~np.isin(kinds, list(WORD_ENCODERS)))
        encoders: list[Any] = []
        if len(numeric):
            encoders.append(Numbers.of(numeric, kinds[numeric] == "date", columns, rows, rescale))
        for kind, encoder in WORD_ENCODERS.items():
            encoders += [encoder.of(j, columns[j][rows]) for j in np.flatnonzero(kinds == kind).tolist()]
        return cls(schema, encoders)

    def __call__(self, table: Any) -> Encoded:
        if self.schema is None:
            columns, width = table, table.shape[1]
        else:
            columns, width = _columns(self.schema, table), len(self.schema.columns)
        return Encoded(table, width, [(encoder, encoder.read(columns)) for encoder in self.encoders])


def _columns(schema: Schema, table: Any) -> list[Array]:
    """An ignored column is all zeros, so that the numbers after it keep their places."""
    zeros = np.zeros(len(table))
    return [zeros if column is None else column for column in schema.conform(table, local=True)]


def _distinct(columns: list[Array], rows: Array) -> Array:
    """One of each set of equal rows."""
    table = pd.DataFrame(dict(enumerate(columns)), copy=False)
    return rows[~pd.util.hash_pandas_object(table, index=False).iloc[rows].duplicated()]
