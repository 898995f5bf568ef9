"""Which columns of a file are numbers, and with which decimal mark; and which labels are one class."""

import re
from types import SimpleNamespace as Options
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import TRUTH, listing
from lfrac._messages import Note, option
from lfrac.schema.cells import ANY_GAP, number, spell, tidy
from lfrac.schema.kinds import SAMPLE, fitting, merges

TEXT = "string[pyarrow]"
CODE = re.compile(r"0\d+|\d{19,}")  # which no number keeps as it is


def place(line: Any) -> str:
    """A table's index holds lines, or pairs of a file and a line."""
    return f"on line {line[1]} of file {line[0] + 1}" if isinstance(line, tuple) else f"on line {line}"


def first(cells: pd.Series) -> str:
    """The first of these cells, and where it is."""
    return f"{listing(cells[:1].dropna().tolist())} {place(cells.index[0])}".lstrip()


def is_text(dtype: Any) -> bool:
    return dtype.kind not in "biuf"


def parse_columns(table: pd.DataFrame, kinds: dict[Any, str], options: Options) -> pd.DataFrame:
    """Each column as text or as numbers: as ``kinds`` says, or else as its cells do.

    The marks that were used are left in ``attrs``: the usual one, and those of the columns that differ.
    """
    names = [name for name, dtype in table.dtypes.items() if is_text(dtype) or kinds.get(name) == "text"]
    found = {name: _find_numbers(table[name], kinds.get(name, ""), options.notes) for name in names}
    shown = {name: next(iter(readings)) for name, readings in found.items() if len(readings) == 1}
    usual = set(shown.values()) or set(table.attrs.get("mark", ""))
    was = {name: options.origin.get("marks", {}).get(name, options.origin.get("decimal")) for name in names}
    changed = {mark for name, mark in shown.items() if mark != was[name]}
    parsed, marks = {}, {}
    for name, readings in found.items():
        mark = next(iter(readings), "")
        if len(readings) == 2 and (unclear := abs(readings["."] - readings[","]) > 0).any():
            fits = usual
            if was[name] and options.origin["sep"] == table.attrs.get("sep"):  # a file like the first
                fits = changed or {was[name]}
            if len(mark := options.decimal or "".join(fits)) != 1:
                problem = f"has {first(table[name][unclear])}, where the mark may part decimals or thousands"
                raise ValueError(f"column {name!r} {problem}; set {option('decimal')} to '.' or ','")
            marks[name] = mark
        parsed[name] = _as_numbers(table[name], readings[mark], options) if mark else as_text(table[name])
    decimal = options.decimal or ("".join(usual) if len(usual) == 1 else "")
    marks = {name: mark for name, mark in (marks | shown).items() if mark != decimal}
    table = replaced(table, parsed)
    numbers = table.select_dtypes([float, bool])
    is_whole = [((row == row.round()) & (abs(row) < 2**53)).all() for row in numbers.to_numpy(float).T]
    table = replaced(table, numbers.loc[:, is_whole].astype(np.int64))
    table.attrs = {"decimal": decimal, "marks": marks}
    return table


def replaced(table: pd.DataFrame, columns: Any) -> pd.DataFrame:
    """With these columns for those of their names; at once, which is quicker for a wide table."""
    new = pd.DataFrame(columns, index=table.index)
    if new.columns.empty:
        return table.copy(deep=False)
    return pd.concat([table.drop(columns=new.columns), new], axis=1).reindex(columns=table.columns)


def as_text(column: pd.Series) -> Array:
    return column.astype(TEXT).to_numpy(dtype=object, na_value=np.nan)


def _find_numbers(column: pd.Series, kind: str, notes: list[Note]) -> dict[str, Array]:
    """The column's numbers by each decimal mark that fits it; none if it is words.

    ``kind`` is "text" or "number"; "any" if either will do; or empty, when a mixture is an error.
    """
    if kind == "text":
        return {}
    codes, cells = pd.factorize(column.to_numpy(object))
    cells = np.array([None if cell in ANY_GAP else cell for cell in map(tidy, cells)] + [None], object)
    is_gap, about = pd.isna(cells), f"column {column.name!r}"
    values = {mark: np.array([number(cell, mark) for cell in cells]) for mark in ".,"}
    fits = {mark: np.isfinite(values[mark]) | is_gap for mark in values}
    if marks := [mark for mark in values if fits[mark].all()]:
        is_code = np.array([isinstance(cell, str) and bool(CODE.fullmatch(cell)) for cell in cells])
        if kind != "number" and is_code.any() and merges(cells[~is_gap]):
            text = f"{about} is read as text, to tell {first(column[is_code[codes]])} from other codes"
            notes.append(Note(text, (column.name,), topic="text"))
            return {}
        if not kind and is_code.any():
            text = f"{about} is read as numbers, which changes {first(column[is_code[codes]])}"
            notes.append(Note(f"{text}; {option('text')} keeps it as written", (column.name,), True, "codes"))
        return {mark: values[mark][codes] for mark in marks}
    if kind != "number" and (kind == "any" or not column.astype(TEXT).str.contains("[0-9]").any()):
        return {}
    raw, codes = column[~is_gap[codes]], codes[~is_gap[codes]]
    numbers = (fits["."] | fits[","])[codes]
    if kind == "number" or numbers.mean() >= 0.5:
        odd = ~max((fit[codes] for fit in fits.values()), key=np.count_nonzero)
        problem = "has another decimal mark" if numbers[odd][0] else "is not a finite number"
        elsewhere = f"name the column in {option('text')} or {option('drop')}"
        cure = f"correct it, name it as a gap with {option('missing')}, or {elsewhere}"
        raise ValueError(f"{about} holds numbers, but {first(raw[odd])} {problem}; {cure}")
    numeric = raw[numbers | raw.astype(TEXT).str.match("[-−+<>~$€£¥]?[0-9]").to_numpy(bool)]
    are_times = fitting(cells[~is_gap][:SAMPLE], ["day", "month", "duration"])
    if not are_times and (numbers.any() or len(numeric) > len(raw) / 2):
        cure = f"{option('text')} confirms, {option('missing')} names gaps"
        text = f"{about} is read as text, though it has {first(numeric)}; {cure}"
        notes.append(Note(text, (column.name,), warns=True, topic="text"))
    return {}


def _as_numbers(column: pd.Series, values: Array, options: Options) -> Array:
    """A float would round a long id, so those stay whole, with gaps or without."""
    if (abs(values) >= 2**53).any():
        texts = column[np.isfinite(values)].map(spell).reindex(column.index).astype(TEXT)
        if texts.str.fullmatch(r"-?\d{1,18}").all():
            whole = texts.astype("int64[pyarrow]").astype("Int64")
            return whole.array if whole.hasnans else whole.to_numpy(np.int64)
    return np.where(np.isin(values, [number(gap) for gap in options.missing]), np.nan, values)


def label_key(label: object) -> str:
    """What the spellings of one label share: ' >50K.' and '>50k', or '+1' and '1,0'."""
    text = " ".join(str(label).replace("−", "-").split()).casefold()
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?(e[+-]?\d+)?", text):
        return f"{float(text.replace(',', '.')) + 0.0:.17g}"
    return text.rstrip(".") or text


def same_labels(label: object, classes: list[Any]) -> list[Any]:
    """Those of the classes that ``label`` may spell."""
    key, keys = label_key(label), list(map(label_key, classes))
    if key not in keys and {key, *keys} <= TRUTH.keys():
        return [known for known, other in zip(classes, keys, strict=True) if TRUTH[other] == TRUTH[key]]
    return [known for known, other in zip(classes, keys, strict=True) if other == key]


def parse_labels(column: pd.Series, known: list[Any], notes: list[Note]) -> Array:
    """Labels as numbers, booleans or text, with the spellings of one merged, and as ``known`` has them."""
    codes, spellings = pd.factorize(column.astype(TEXT) if is_text(column.dtype) else column)
    keys = pd.Index([label_key(spelling) for spelling in spellings])
    classes = pd.to_numeric(keys, errors="coerce")
    if set(keys) <= {"true", "false"}:
        classes = pd.Index(keys == "true")
    elif not np.isfinite(classes).all():
        plain = pd.Index([" ".join(str(spelling).split()).rstrip(".") for spelling in spellings])
        if set(keys) <= TRUTH.keys() and keys.nunique() > 2:
            classes = keys.map(TRUTH)
        else:
            classes = next(names for names in (spellings, plain, keys) if names.nunique() == keys.nunique())
        if classes.has_duplicates:
            text = f"read the labels {listing(spellings)} as {listing(classes.unique())}"
            notes.append(Note(text, (column.name,)))
    if known:
        classes = pd.Index([[*same_labels(label, known), label][0] for label in classes])
        if new := [label for label in classes.unique() if label not in known]:
            text = f"the labels {listing(new)} are none of the earlier ones, {listing(known)}"
            notes.append(Note(text, (column.name,), warns=True))
    return classes.to_numpy()[codes]
