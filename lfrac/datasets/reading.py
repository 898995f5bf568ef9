"""Read a user's file into X and y."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lfrac._checks import listing
from lfrac.datasets import formats
from lfrac.datasets.cells import (
    GAPS,
    NUMBER_GAPS,
    TEXT,
    Caution,
    label_key,
    match_label,
    parse_columns,
    parse_labels,
    place,
)
from lfrac.datasets.unpacking import decode, option, unpack, unzip

__all__ = ["Table", "match_label", "read_data", "read_table"]

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Names = str | Sequence[str]


@dataclass(frozen=True)
class Table:
    """What a file held, and one sentence for each thing that was dropped, merged or assumed."""

    X: Any  # a DataFrame, or a CSR matrix from a LIBSVM file
    y: np.ndarray
    notes: list[str]
    target: str | None = None  # as the file spells it


def read_data(
    path: Paths,
    *,
    target: str | None = None,
    drop: Names = (),
    text: Names = (),
    missing: Names = (),
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    n_features: int | None = None,
    zero_based: bool | None = None,
) -> tuple[Any, np.ndarray]:
    """Read X and y from a CSV, TSV, xlsx, Parquet or LIBSVM file, which may be compressed.

    The format, encoding, separator, header line and decimal mark are found from the content. Where
    that is ambiguous, a ValueError names the option to set. Rows without a label are dropped, with
    a warning.

    Parameters
    ----------
    path : path, or list of paths
        Several files of one data set are read as one, with their rows in the order given.
    target : str
        The column of labels. A LIBSVM file needs none.
    drop, text : str, or list of str
        Columns to leave out, and columns to keep as text even if they look like numbers.
    missing : str, or list of str
        Further spellings of a gap, beside ``NA``, ``?``, nothing and the like.
    sep, decimal, encoding, sheet : str
        The separator, the decimal mark ("." or ","), the text's encoding, the workbook's sheet.
    header : int
        The header's line, counted from 1. With 0 there is none, and the columns are "1", "2", ...
    n_features : int
    zero_based : bool
        For a LIBSVM file read apart from the rest of its data set: the number of features, and
        whether indices start at 0.

    Returns
    -------
    X : DataFrame of number and text columns with NaN for gaps, or a CSR matrix from a LIBSVM file
    y : array of numbers, booleans or text
    """
    table = read_table(**locals())
    for note in table.notes:
        if isinstance(note, Caution):
            warnings.warn(str(note), stacklevel=2)
    return table.X, table.y


def read_table(
    path: Paths,
    *,
    target: str | None = None,
    drop: Names = (),
    text: Names = (),
    missing: Names = (),
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    n_features: int | None = None,
    zero_based: bool | None = None,
) -> Table:
    """``read_data``, with notes in place of warnings."""
    paths = [Path(one).expanduser() for one in ([path] if isinstance(path, str | os.PathLike) else path)]
    sep = "\t" if sep in ("\\t", "tab") else sep
    target = None if target is None else str(target)
    if not paths:
        raise ValueError("the list of files is empty")
    if sep is not None and (len(sep) != 1 or sep in '"\r\n'):
        raise ValueError(f"{option('sep')} must be one character or 'tab', not {sep!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"{option('decimal')} must be '.' or ',', not {decimal!r}")
    if header is not None and header < 0:
        raise ValueError(f"{option('header')} must be a line number, or 0 for none, not {header}")

    notes: list[str] = []
    tables, libsvm, usual_decimal = [], [], ""
    for file in paths:
        with _naming([file]):
            data = unpack(file)
            data = unzip(data) if data.startswith(b"PK\3\4") else data
            if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data):
                table, usual_decimal = formats.read_parquet(data), "."
            elif data.startswith(b"PK\3\4"):
                rows = formats.split_workbook(unzip(data), sheet, target, notes)
                table = formats.tabulate(rows, target, header, notes)
            elif formats.is_libsvm(content := decode(data, encoding, notes)) and sep is None:
                libsvm.append(content)
                continue
            else:
                separator = sep or formats.guess_separator(content, target)
                table = formats.tabulate(formats.split_text(content, separator), target, header, notes)
                usual_decimal = "." if separator in ", " else ""
            tables.append(_tidy_table(table, [*GAPS, *_as_list(missing)], target, notes))

    with _naming(paths):
        if not tables:
            if drop or text:
                raise ValueError(
                    f"a LIBSVM file has no named columns for {option('drop')} or {option('text')}"
                )
            return Table(*formats.read_libsvm(libsvm, n_features, zero_based), notes)
        if libsvm or any(set(table) != set(tables[0]) for table in tables):
            raise ValueError("the files do not have the same columns")
        table = pd.concat(
            tables, keys=[f"file {i + 1}" for i in range(len(paths))] if len(paths) > 1 else [""]
        )
        table, labels = _split_labels(table, target, _as_list(drop), notes)
        as_text = [_find_column(name, table, "text") for name in _as_list(text) if name not in _as_list(drop)]
        X = parse_columns(_drop_empty_columns(table, notes), as_text, decimal, usual_decimal, notes)
        return Table(X, parse_labels(labels, notes), notes, str(labels.name))


@contextmanager
def _naming(paths: list[Path]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot read {', '.join(map(str, paths))}: {error}") from None


def _as_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names or ()]


def _tidy_table(table: pd.DataFrame, gaps: list[str], target: str | None, notes: list[str]) -> pd.DataFrame:
    """Strip spaces, mark gaps, give each column a name of its own, and drop copies of the header."""
    columns: dict[str, pd.Series] = {}
    seen: Counter[str] = Counter()
    is_header = pd.Series(True, index=table.index)
    for j, (raw_name, column) in enumerate(table.items(), start=1):
        name = formats.tidy(raw_name)
        if column.dtype == TEXT:
            column = column.str.strip()
            is_header &= column.isin([name])
            column = column.mask(column.isin(gaps))
        else:
            is_header[:] = False
            column = column.mask(column.isin(pd.to_numeric(pd.Series(gaps), errors="coerce").dropna()))
        if not name and column.isna().all():
            continue
        name = unique = name or str(j)
        while unique in columns:
            if name == target:
                raise ValueError(f"two columns are called {target!r}; rename one of them")
            seen[name] += 1
            unique = f"{name}.{seen[name]}"
        if unique != name:
            notes.append(f"renamed a second column {name!r} to {unique!r}")
        columns[unique] = column
    if is_header.any():
        notes.append(f"skipped copies of the header on lines {listing(table.index[is_header].tolist(), 5)}")
    return pd.DataFrame(columns, index=table.index)[~is_header]


def _find_column(name: str | None, table: pd.DataFrame, role: str) -> str:
    if name in table:
        return str(name)
    alike = [column for column in table if column.casefold() == formats.tidy(name).casefold()]
    if name is not None and len(alike) == 1:
        return alike[0]
    problem = "must name the column of labels" if name is None else f"names {name!r}, which is no column"
    hint = f" (if not, set {option('header')} or {option('sep')})" if role == "target" else ""
    raise ValueError(f"{option(role)} {problem}; the columns are {listing(table, 200)}{hint}")


def _split_labels(
    table: pd.DataFrame, target: str | None, drop: list[str], notes: list[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """The feature columns and the labels, of the rows that have a label."""
    target = _find_column(target, table, "target")
    drop = [_find_column(name, table, "drop") for name in drop]
    if target in drop:
        raise ValueError(f"{option('drop')} names the target, {target!r}")
    labels = table[target]
    if labels.isna().all():
        raise ValueError(f"column {target!r} has no labels")
    if count := labels.isna().sum():
        first = place(labels[labels.isna()])
        notes.append(
            Caution(f"dropped {count} row{'s' * int(count > 1)} without a label, the first on {first}")
        )
    table, labels = table[labels.notna()].drop(columns=target), labels.dropna()
    # A footnote or a row of units with nothing but the label's cell would look like a third class.
    bare = (table.isna() | table.isin(NUMBER_GAPS)).all(axis=1)
    classes = set(map(label_key, labels[~bare].unique())) if bare.any() else set()
    remarks = labels[bare & ~labels.map(label_key).isin(classes)] if len(classes) > 1 else labels[:0]
    if len(remarks):
        notes.append(Caution(f"dropped rows with only {listing(remarks, 5)}, the first on {place(remarks)}"))
    keep = ~labels.index.isin(remarks.index)
    return table[keep].drop(columns=drop), labels[keep]


def _drop_empty_columns(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    empty = table.columns[table.isna().all()]
    if len(empty) == table.shape[1]:
        raise ValueError(f"it has no column of features; if it should, set {option('sep')}")
    if len(empty):
        notes.append(f"dropped the empty columns {listing(empty)}")
    return table.drop(columns=empty)
