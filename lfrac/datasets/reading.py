"""Read a user's file into X and y."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from inspect import signature
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace as Options
from typing import Any, NamedTuple

import pandas as pd

from lfrac._checks import listing
from lfrac._messages import Note, gathered_notes, note, option, tell, with_options
from lfrac.datasets.cells import content_of, rows_of, stacked, stripped, without_rows
from lfrac.datasets.features import as_words, first_rows, new_rows, place
from lfrac.datasets.header import among
from lfrac.datasets.labels import parse_labels
from lfrac.datasets.libsvm import read_libsvm
from lfrac.datasets.like import template_of
from lfrac.schema.cells import ANY_MISSING, MISSING

Names = str | Sequence[str]
MOST_LABELS = 100  # that X remembers; pandas copies them with every operation on it


class Reading(NamedTuple):
    X: Any
    y: Any
    notes: list[Note]


def read_data(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    target: str | None = None,
    like: Any = None,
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
) -> tuple[Any, Any]:
    """Read X and y from a CSV, TSV, xlsx, Parquet or LIBSVM file, or from a list of them, compressed or not.

    ``target`` names the column of labels. X is a DataFrame of numbers and text, or a CSR matrix from a LIBSVM
    file. ``like`` is an earlier X or a fitted model: new rows are read as its own were, into its columns
    and types, and y is None if they have no labels. The rest is found from the content; where that is
    ambiguous, a ValueError names the option to set. docs/data.md describes each one.
    """
    X, y, notes = read(**locals())
    tell(notes)
    return X, y


def read(path: Any, **keywords: Any) -> Reading:
    """Read as `read_data` does, but return as notes what that would log or warn of."""
    options = _options(path, keywords)
    with gathered_notes() as notes:
        contents = _contents(options, notes)
        with _naming(options.paths, notes):
            if set(map(type, contents)) == {bytes} and not options.drop + options.text + options.needed:
                X, y = read_libsvm(contents, options.n_features, options.zero_based, options.like)
            else:
                X, y = _features_and_labels(stacked(contents), contents[0].attrs, options)
    return Reading(X, y, notes)


def read_cells(path: Any, **keywords: Any) -> pd.DataFrame:
    """Return a file's cells as they are written. With ``like``, it has the rows that `read_data` gives.

    The index holds the lines, and ``attrs`` the separator as "sep" and the header's own "names".
    """
    options = _options(path, keywords)
    options.text = []
    return stacked(_contents(options, []))


def _contents(options: Options, notes: list[Note]) -> list[Any]:
    contents = []
    for path in options.paths:
        with _naming([path], notes):
            contents.append(content_of(path, options))
    return contents


@contextmanager
def _naming(paths: list[Path], notes: list[Note]) -> Iterator[None]:
    """Name the files in any error, and the encoding too if that was assumed."""
    failure = f"cannot read {', '.join(map(str, paths))}"
    try:
        yield
    except (ValueError, LookupError) as error:  # the latter for an unknown encoding
        assumed = [one.text for one in notes if option("encoding") in one.text]
        raise ValueError("; ".join([with_options(f"{failure}: {error}"), *assumed[:1]])) from None
    except MemoryError as error:
        raise MemoryError(f"{failure}: it does not fit into memory ({error!r})") from None


def _options(path: Any, keywords: dict[str, Any]) -> Options:
    """Check the options, and add what ``like`` knows: a `Template`, and the columns that are ``needed``."""
    given = signature(read_data).bind(path, **keywords)
    given.apply_defaults()
    options = Options(**given.arguments)
    options.paths = [Path(one).expanduser() for one in _as_list(path)]
    if not options.paths:
        raise ValueError("the list of files is empty")
    options.sep = "\t" if options.sep in ("\\t", "tab") else options.sep
    if options.sep is not None and not re.fullmatch(r"[\t !#-~\x01\x1f]", options.sep):
        raise ValueError(f"{option('sep')} must be one ASCII character or 'tab', not {options.sep!r}")
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"{option('decimal')} must be '.' or ',', not {options.decimal!r}")
    options.columns, options.origin, options.dtypes = template_of(options.like)
    for key in ("target", "header"):
        if vars(options)[key] is None:
            vars(options)[key] = options.origin.get(key)
    for key in ("drop", "text", "missing"):
        vars(options)[key] = [*map(str, _as_list(vars(options)[key])), *options.origin.get(key, ())]
    options.needed = [name for name, column in options.columns.items() if column.kind != "ignored"]
    return options


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | os.PathLike) else given or []


def find_column(name: object, table: pd.DataFrame, role: str) -> str:
    alike = [name] if name in table else [column for column in table if among(name, [column])]
    if len(alike) != 1:
        problem = "must name the column of labels" if name is None else f"names {name!r}, which is no column"
        columns = f"the columns are {listing(table, 200)} (see header= and sep=)"
        raise ValueError(f"{option(role)} {problem}; {with_options(columns)}")
    return str(alike[0])


def _features_and_labels(
    table: pd.DataFrame, layout: dict[str, Any], options: Options
) -> tuple[pd.DataFrame, Any]:
    """``layout`` has the file's separator, the decimal mark that it suggests, and whether rows have names."""
    table = pd.DataFrame(table)  # without attrs
    if options.missing:
        table = table.replace(rf"^\s*(?:{'|'.join(map(re.escape, options.missing))})\s*$", None, regex=True)
    row_names = stripped(table.pop("1")) if layout.get("row_names") else None
    labels = pd.Series(index=table.index, dtype=float)
    if options.like is None or among(options.target, table):
        labels = as_words(table.pop(find_column(options.target, table, "target")), MISSING + options.missing)
    if options.like is None:
        table, labels = _labelled(table, labels, options)
        X, origin = first_rows(table, layout, options)
    else:
        X, origin = new_rows(_needed(table, options), layout, options), options.origin
    y = None
    if len(known := labels.dropna()):
        parsed = pd.Series(parse_labels(known, origin.get("labels", [])), known.index)
        y = parsed.reindex(labels.index).to_numpy(copy=True)
        if parsed.nunique() <= MOST_LABELS:
            origin = {"labels": parsed.unique().tolist()} | origin
    X.index = range(len(X)) if row_names is None else row_names[X.index].tolist()
    X.attrs = {"target": labels.name, "read_data": {"target": labels.name} | origin}  # for like=X and schemas
    return X, y


def _labelled(table: pd.DataFrame, labels: pd.Series, options: Options) -> tuple[pd.DataFrame, pd.Series]:
    """Keep the rows that have a label, and the columns that are wanted."""
    if among(labels.name, options.drop):
        raise ValueError(f"drop= names the target, {labels.name!r}")
    if len(lost := labels.index[labels.isna()]) == len(labels):
        raise ValueError(f"column {labels.name!r} has no labels")
    if len(lost):
        text = f"dropped {len(lost)} row{'s' * (len(lost) > 1)} without a label, the first {place(lost[0])}"
        note(f"{text}; if that is part of the header, see header=", warns=True)
    # A footnote or a row of units with nothing but the label's cell would look like a further class.
    remarks = rows_of(table, labels.drop_duplicates(keep=False).dropna().index, repeat(ANY_MISSING))
    if 0 < len(remarks) < labels.nunique() - 1:
        note(
            f"dropped rows with only a remark, the first {labels[remarks[0]]!r} {place(remarks[0])}",
            warns=True,
        )
        lost = lost.union(remarks)
    options.text = [find_column(name, table, "text") for name in options.text]
    unwanted = [find_column(name, table, "drop") for name in options.drop]
    return without_rows(table.drop(columns=unwanted), lost), without_rows(labels, lost)


def _needed(table: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Return the columns of ``like``, under its names. One that the model ignores may be absent."""
    if not options.needed:
        raise ValueError(
            "like= must be a pandas DataFrame, whose columns have names, or a model that was fitted to one"
        )
    names = [
        find_column(name, table, "like") if column.kind != "ignored" or among(name, table) else None
        for name, column in options.columns.items()
    ]
    return table.reindex(columns=names).set_axis(pd.Index(options.columns, tupleize_cols=False), axis=1)
