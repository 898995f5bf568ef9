"""Read a user's file into X and y."""

import os
from collections.abc import Sequence
from inspect import signature
from pathlib import Path
from types import SimpleNamespace as Options
from typing import Any, NamedTuple

import pandas as pd

from lfrac._checks import listing
from lfrac._messages import Note, option, tell
from lfrac.datasets import cells, formats
from lfrac.datasets.cells import first, is_text
from lfrac.datasets.formats import among, fold
from lfrac.datasets.libsvm import is_libsvm, read_libsvm
from lfrac.datasets.like import template_of, typed_like
from lfrac.datasets.unpacking import decode, unpacked
from lfrac.schema.cells import ANY_GAP, GAPS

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
    """As `read_data`, but what it would log or warn of comes back as notes."""
    given = signature(read_data).bind(path, **keywords)
    given.apply_defaults()
    options = _check_options(Options(**given.arguments, notes=[]))
    return Reading(*_read(options), options.notes)


def _read(options: Options) -> tuple[Any, Any]:
    path, like = options.path, options.like
    paths = [Path(one).expanduser() for one in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not paths:
        raise ValueError("the list of files is empty")
    tables, texts = [], []
    try:
        for at_fault in paths:
            with unpacked(at_fault) as file:
                if (start := file.peek()).startswith(b"\xd0\xcf\x11\xe0"):
                    raise ValueError("it is an old .xls workbook, or has a password; save it as xlsx or CSV")
                if start.startswith(b"PAR1") and b"\0" in start:
                    tables.append(_tidy(formats.read_parquet(file), options))
                elif start.startswith(b"PK\3\4"):
                    tables.append(_tidy(formats.read_workbook(file, options), options))
                else:
                    texts.append(
                        decode(file, options.notes, options.encoding, options.origin.get("encoding"))
                    )
                    if options.sep or not is_libsvm(texts[-1]):
                        tables.append(_tidy(formats.read_delimited(texts.pop(), options), options))
        at_fault = Path(", ".join(map(str, paths)))
        if texts and (tables or options.drop or options.text or options.needed):
            cure = f"or for {option('drop')} or {option('text')}"
            raise ValueError(f"a LIBSVM file has no named columns to match, {cure}")
        if texts:
            return read_libsvm(texts, options.n_features, options.zero_based, like, options.notes)
        return _features_and_labels(tables, options)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"cannot read {at_fault}: line {line} has a byte that is not {options.encoding}"
        ) from None
    except (ValueError, LookupError) as error:  # the latter for an unknown encoding
        raise ValueError(f"cannot read {at_fault}: {error}") from None
    except MemoryError as error:
        raise MemoryError(f"cannot read {at_fault}: it does not fit into memory ({error!r})") from None


def _check_options(options: Options) -> Options:
    """Adds what ``like`` knows: how the first file was read, and the columns that are ``needed``.

    ``words`` are those that a parser must leave as text, and ``gaps`` those with other spellings of a gap.
    """
    for key in ("drop", "text", "missing"):
        names = getattr(options, key)
        setattr(options, key, [names] if isinstance(names, str) else [str(name) for name in names or ()])
    sep = options.sep = "\t" if options.sep in ("\\t", "tab") else options.sep
    if sep is not None and (len(sep) != 1 or sep in '"\r\n'):
        raise ValueError(f"{option('sep')} must be one character or 'tab', not {sep!r}")
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"{option('decimal')} must be '.' or ',', not {options.decimal!r}")
    template = options.template = template_of(options.like)
    origin = options.origin = template.origin
    for key in ("target", "header"):
        setattr(options, key, origin.get(key) if getattr(options, key) is None else getattr(options, key))
    options.text += origin.get("text", [])
    options.missing += origin.get("missing", [])
    options.needed = [name for name, column in template.columns.items() if column.kind != "ignored"]
    gaps = {fold(name): template.gaps(name) for name in options.needed}
    options.gaps = {name: own for name, own in gaps.items() if own != GAPS}
    words = [name for name, kind in template.kinds.items() if kind == "text"]
    options.words = set(map(fold, options.text + (words if options.needed else options.drop)))
    return options


def _tidy(table: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Give each column a name of its own, strip spaces, mark gaps, and drop copies of the header."""
    given = pd.Series([formats.tidy(name) for name in table])
    names = given.where(given != "", (given.index + 1).astype(str))
    while (again := names.duplicated()).any():
        if among(options.target, names[again]):
            raise ValueError(f"two columns are called {options.target!r}; rename one of them")
        options.notes.append(
            Note(f"numbered further columns called {listing(names[again])}", tuple(names[again]))
        )
        names[again] += "." + names.groupby(names).cumcount()[again].astype(str)
    table = table.set_axis(names.tolist(), axis=1)
    is_header = pd.Series(all(map(is_text, table.dtypes[(given != "").to_numpy()])), index=table.index)
    for j in (j for j, dtype in enumerate(table.dtypes) if is_text(dtype)):
        column = table.iloc[:, j]
        if column.dtype == object:
            stripped = [cell.strip() if isinstance(cell, str) else cell for cell in column]
            column = pd.Series(stripped, column.index, object)
        else:
            column = column.str.strip()
        is_header &= column.isin([given[j]]) | (column.isna() & (given[j] == ""))
        gaps = [""] if among(names[j], options.text) else options.gaps.get(fold(names[j]), GAPS)
        table[names[j]] = column.mask(column.isin(gaps))
    if options.missing:
        table = table.mask(table.isin([*options.missing, *pd.to_numeric(options.missing, errors="coerce")]))
    if is_header.any():
        options.notes.append(
            Note(f"skipped copies of the header on lines {listing(table.index[is_header], 5)}")
        )
    table = table[~is_header]
    return table.drop(columns=[name for name in names[given == ""] if table[name].isna().all()])


def find_column(name: object, table: pd.DataFrame, role: str) -> str:
    alike = [name] if name in table else [column for column in table if among(name, [column])]
    if len(alike) != 1:
        problem = "must name the column of labels" if name is None else f"names {name!r}, which is no column"
        cure = f"see {option('header')} and {option('sep')}"
        raise ValueError(f"{option(role)} {problem}; the columns are {listing(table, 200)} ({cure})")
    return str(alike[0])


def _features_and_labels(tables: list[pd.DataFrame], options: Options) -> tuple[pd.DataFrame, Any]:
    if any(set(table) != set(tables[0]) for table in tables):
        raise ValueError("the files do not have the same columns")
    table = pd.concat(tables, keys=range(len(tables))) if len(tables) > 1 else tables[0]
    row_names = table.pop("1") if table.attrs.get("row_names") else None
    labels, origin = pd.Series(index=table.index, dtype=float), options.origin
    if options.like is not None and not options.needed:
        wanted = "a pandas DataFrame, whose columns have names, or a model that was fitted to a table"
        raise ValueError(f"like= must be {wanted}")
    if options.like is None or among(options.target, table):
        labels = table.pop(find_column(options.target, table, "target"))
    if options.like is None:
        words = [find_column(name, table, "text") for name in options.text]
        table, labels = _labelled(table, labels, options)
        X = cells.parse_columns(table, dict.fromkeys(words, "text"), options)
        origin = X.attrs | {"target": labels.name, "text": words, "sep": tables[0].attrs.get("sep")}
        origin |= {key: getattr(options, key) for key in ("missing", "encoding", "sheet")}
        origin["header"] = 0 if options.header == 0 else None  # titles come and go
    else:
        X = _new_rows(table, options)
    y = None
    if len(known := labels.dropna()):
        parsed = pd.Series(cells.parse_labels(known, origin.get("labels", []), options.notes), known.index)
        y = parsed.reindex(labels.index).to_numpy(copy=True)
        if options.like is None and parsed.nunique() <= MOST_LABELS:
            origin["labels"] = parsed.drop_duplicates().tolist()
    X.index = range(len(X)) if row_names is None else row_names[X.index].tolist()
    X.attrs = {"target": labels.name, "read_data": origin}  # for like=X, and for a model's schema
    return X, y


def _new_rows(table: pd.DataFrame, options: Options) -> pd.DataFrame:
    """A column that the model ignores may be absent."""
    template = options.template
    names = [
        find_column(name, table, "like") if column.kind != "ignored" or among(name, table) else None
        for name, column in template.columns.items()
    ]
    table = table.reindex(columns=names).set_axis(pd.Index(template.columns, tupleize_cols=False), axis=1)
    if len(empty := table.index[table.isna().all(axis=1)]):
        options.notes.append(Note(f"kept rows of nothing but gaps, on lines {listing(empty, 5)}"))
    return typed_like(cells.parse_columns(table, template.kinds, options), template)


def _labelled(table: pd.DataFrame, labels: pd.Series, options: Options) -> tuple[pd.DataFrame, pd.Series]:
    """The rows that have a label, and the columns that are wanted and not empty."""
    if among(labels.name, options.drop):
        raise ValueError(f"{option('drop')} names the target, {labels.name!r}")
    if (lost := labels.isna()).all():
        raise ValueError(f"column {labels.name!r} has no labels")
    if count := int(lost.sum()):
        text = f"dropped {count} row{'s' * (count > 1)} without a label, the first {first(labels[lost])}"
        options.notes.append(Note(text, (labels.name,), warns=True))
    # A footnote or a row of units with nothing but the label's cell would look like a further class.
    gaps, dashes = table.isna(), table.select_dtypes(exclude=["number", bool]).isin(ANY_GAP - set(GAPS))
    bare = labels[~lost & (gaps.sum(axis=1) + dashes.sum(axis=1) == table.shape[1])]
    classes = set(map(cells.label_key, labels[~lost].drop(bare.index).unique()))
    if len(classes) > 1 and len(remarks := bare[~bare.map(cells.label_key).isin(classes)]):
        text = f"dropped rows with only a remark, the first {first(remarks)}"
        options.notes.append(Note(text, (labels.name,), warns=True))
        lost |= labels.index.isin(remarks.index)
    drop = [find_column(name, table, "drop") for name in options.drop]
    if len(empty := table.columns[gaps[~lost].all()].difference(drop)):
        options.notes.append(Note(f"dropped the empty columns {listing(empty)}", tuple(empty)))
    if (table := table[~lost].drop(columns=[*drop, *empty])).empty:
        raise ValueError(f"it has no column of features; if it should, set {option('sep')}")
    return table, labels[~lost]
