"""Each file format's way to a table of cells, indexed by line, or to a sparse matrix."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import SimpleNamespace as Options
from typing import IO, Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.compute import match_substring_regex
from pyarrow.parquet import ParquetFile

from lfrac._arrays import Array, Matrix
from lfrac._checks import listing
from lfrac._messages import Note, option
from lfrac.datasets.cells import GAPS, TEXT, is_number, is_text
from lfrac.datasets.unpacking import BLOCK, check_size

Rows = Iterator[tuple[int, list[Any]]]  # each row's line and cells
SAMPLE = 200  # the rows that decide the separator and the header
# pandas reads floats exactly by default only from 3.1 on.
EXACT: dict[str, Any] = {"float_precision": "round_trip"} if pd.__version__ < "3.1" else {}
CODE = r"0\d+|\d{19,}|(?i:inf|infinity)"  # what pandas takes for a number, though it may be none
PLAIN = r"0{0}\d+|\d+{0}(\d\d?|\d{{4,}})"  # a number whose mark cannot part thousands
COMMA = r"[^a-z\n]*\d,\d[^a-z\n]*"


def tidy(name: object) -> str:
    return "" if name is None else " ".join(str(name).split())


def fold(name: object) -> str:
    return normalize("NFC", tidy(name)).casefold()


def among(name: object, cells: Iterable[Any]) -> bool:
    return name is not None and fold(name) in map(fold, cells)


def _head(rows: Rows, options: Options) -> dict[int, list[Any]]:
    return dict(islice((row for row in rows if any(map(tidy, row[1]))), SAMPLE + (options.header or 0)))


def _find_header(head: dict[int, list[Any]], options: Options) -> tuple[int, list[str]]:
    """Line and names of the first row that is as full as a table's, or of a later one with the target."""
    if not head:
        raise ValueError("it is empty")
    line = options.header
    if line is None:
        rows = {line: [name for name in map(tidy, cells) if name] for line, cells in head.items()}
        typical = np.median([len(row) for row in rows.values() if len(row) > 1] or [1])
        full = [line for line, row in rows.items() if len(row) > typical / 2]
        naming = [line for line in full if among(options.target, rows[line])]
        # A row of data that has the target's name as its label is no header.
        wordy = [line for line in naming if not any(map(is_number, rows[line]))]
        line = (wordy if wordy and all(rows[line] == rows[wordy[0]] for line in naming) else full)[0]
        if all(map(is_number, rows[line])):
            raise ValueError(
                f"line {line} has numbers, not names; set {option('header')} to its line, or to 0 for none"
            )
    if line and line not in head:
        raise ValueError(f"{option('header')} is {line}, but no row begins on that line")
    if line == max(head):
        raise ValueError(f"it has no rows below the header on line {line}")
    if line > min(head):
        options.notes.append(Note(f"took line {line} as the header and skipped the text above it"))
    names = list(map(tidy, head[line])) if line else [""] * max(map(len, head.values()))
    check_size(columns=len(names))
    return line, names


def read_delimited(data: bytes, options: Options) -> pd.DataFrame:
    sep = options.sep or max("\t;|, ", key=lambda sep: _merit(sep, data, options))
    head = _head(_rows(data, sep, most_bytes=BLOCK // 4), options)
    header, names = _find_header(head, options)
    body = [cells for line, cells in head.items() if line > header]
    starts = {cells[0] for cells in body if len(cells) == len(names) + 1}
    if row_names := len(starts) == len(body) and any(cells[-1].strip() for cells in body):
        may_be_decimal = sep == "," and not data.startswith(b'"')
        text = "the header is one cell shorter than the rows, as R writes it, so their first cells name them"
        options.notes.append(Note(text, warns=may_be_decimal))
        names = ["", *names]
    if options.text:  # a space, which is stripped later, keeps pandas from taking a quoted "NA" for a gap
        data = re.sub(f'(?<!")"({"|".join(map(re.escape, GAPS[1:]))})"(?!")'.encode(), rb'"\1 "', data)
    start = min(line for line in head if line > header)
    check_size(cells=(data.count(b"\n") - start) * len(names))
    lines, width = _survey(data, sep, start, len(names), options.notes)
    mark, in_doubt = _decimal_mark(data, sep, options.decimal)
    words = [j for j, name in enumerate(names) if in_doubt or fold(name or j + 1) in options.words]
    table = _parse(data, sep, start, width, "." if in_doubt else mark or ".", words)
    table = table.iloc[:, : len(names)].set_axis(names, axis=1).set_axis(lines)
    table.attrs = {"mark": mark, "row_names": row_names}
    return table[lines > 0]


def _parse(data: bytes, sep: str, start: int, width: int, mark: str, words: list[int]) -> pd.DataFrame:
    """pandas' reading, but with text in each column where it took a code for a number or changed its mind."""
    layout = {"sep": sep, "names": range(width), "skipinitialspace": True, "skip_blank_lines": False}
    read = partial(pd.read_csv, na_values=GAPS, keep_default_na=False, decimal=mark, **layout, **EXACT)
    with warnings.catch_warnings(record=True, action="always", category=pd.errors.DtypeWarning) as mixed:
        table = read(_from_line(data, start), dtype=dict.fromkeys(words, TEXT) or None)
    if mixed or _has_cell(data, sep, CODE):
        for j, cells in read(_from_line(data, start), dtype=TEXT).items():
            if table[j].dtype == object or cells.str.fullmatch(f"[ +-]*(?:{CODE}) *").any():
                table[j] = cells
    return table.copy()  # which joins the columns of one type, and so speeds up a wide table


def _from_line(data: bytes, line: int) -> io.BytesIO:
    file = io.BytesIO(data)
    file.seek(sum(map(len, islice(file, line - 1))))
    return file


def _rows(data: bytes, sep: str, most_bytes: int = -1) -> Rows:
    """The rows as the standard library sees them. Unlike pandas, it tells their lines and lengths."""
    padded = re.compile(f'" +(?={re.escape(sep)}|$)')
    texts = io.BytesIO(data) if most_bytes < 0 else io.BytesIO(data).readlines(most_bytes)
    lines = (padded.sub('"', text.decode()) for text in texts)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=most_bytes < 0)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        problem = "a cell over the limit of 131,072 characters, or " if "limit" in str(error) else ""
        raise ValueError(
            f"line {line} has {problem}a stray quote; correct it or set {option('sep')}"
        ) from None


def _merit(sep: str, data: bytes, options: Options) -> tuple[bool, bool, int]:
    """Whether a separator parts most rows and finds the target, and how many rows it gives one length."""
    head = {}
    with suppress(ValueError):
        head = _head(_rows(data, sep, most_bytes=BLOCK // 4), options)
    rows = [cells for cells in head.values() if len(cells) > 1]
    plausible = len(rows) > len(head) / 2
    named = plausible and any(among(options.target, cells) for cells in rows)
    if sep == " ":  # it is in many a cell, and so the last resort
        return False, named, -1
    return plausible, named, max(Counter(map(len, rows)).values(), default=0)


def _plain_rows(data: bytes, sep: bytes, offset: int, width: int) -> int:
    """The number of rows if each is one full line, without a quote or a huge cell; otherwise 0."""
    content = bytes(set(range(256)) - set(sep + b'"\n'))
    above = len(data[:offset].translate(None, content))
    skeleton = data.translate(None, content)[above:] + b"\n" * (not data.endswith(b"\n"))
    count = skeleton.count(b"\n")
    has_empty_row = re.compile(rb"\n(?:[ \t%b]*\n|[ \t%b]+\Z)" % (2 * (re.escape(sep),))).search(data, offset)
    has_long_cell = any(data.find(sep, i - 2**16, i) < 0 for i in range(2**16, len(data), 2**16))
    is_full = len(skeleton) == count * width and skeleton == (sep * (width - 1) + b"\n") * count
    return count if is_full and sep != b" " and not has_empty_row and not has_long_cell else 0


def _survey(data: bytes, sep: str, start: int, width: int, notes: list[Note]) -> tuple[pd.Index, int]:
    """Each row's line, or 0 if it is empty, and the greatest length. No cell may be lost in silence."""
    if count := _plain_rows(data, sep.encode(), _from_line(data, start).tell(), width):
        return pd.RangeIndex(start, start + count), width
    lines, short, joined, widest = [], [], [], width
    for line, cells in (row for row in _rows(data, sep) if row[0] >= start):
        text = "".join(cells).strip()
        lines.append(line if text else 0)
        widest = max(widest, len(cells))
        if "".join(cells[width:]).strip():
            cure = f"quote values that hold the separator, or set {option('sep')} or {option('header')}"
            raise ValueError(f"line {line} has {len(cells)} cells, but the header has {width}; {cure}")
        if text and len(cells) < width:
            short.append(line)
        for cell in cells if "\n" in text else ():  # each line in it would be a whole row, or it holds a tab
            rows_inside = len(re.findall("\n+", cell))
            if rows_inside and (
                cell.count(sep) == rows_inside * (width - 1) or (sep == "\t" and sep in cell)
            ):
                joined.append(line)
    check_size(cells=len(lines) * widest)
    if short:
        text = f"filled rows shorter than the header with gaps, on lines {listing(short, 5)}"
        notes.append(Note(text, warns=True))
    if joined:
        text = f"quotes join what may be several rows into one cell, from the lines {listing(joined, 5)}"
        notes.append(Note(text, warns=True))
    return pd.Index(lines), widest


def _has_cell(data: bytes | memoryview, sep: str, pattern: str) -> bool:
    """pyarrow searches a whole file far faster than `re`."""
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    whole = pa.Array.from_buffers(pa.large_binary(), 1, buffers)
    edge = f"[{re.escape(sep)}\n]"
    return match_substring_regex(whole, f'(^|{edge})[ "+-]*({pattern})[ "]*({edge}|$)')[0].as_py()


def _decimal_mark(data: bytes, sep: str, decimal: str | None) -> tuple[str, bool]:
    """The mark to assume, and whether pandas could misread a number such as 1.234 with it."""
    has = partial(_has_cell, data, sep)
    if sep == ",":
        quoted = memoryview(data)[: data.rfind(b'"') + 1]
        return ".", decimal == "," or _has_cell(quoted, sep, r'"[^"a-z\n]*\d,\d[^"a-z\n]*"')
    if sep == " ":
        return ".", decimal == "," or has(COMMA)
    if decimal != "." and has(PLAIN.format(",")) and not has(r"[^\w\n.]*[\d,]*\.\d+[^\w\n.]*"):
        return ",", False
    if decimal == "," or has(COMMA):
        return "", True
    return (".", False) if has(PLAIN.format(r"\.")) else ("", has(r"\d+\.\d{3}"))


def read_workbook(file: IO[bytes], options: Options) -> pd.DataFrame:
    from openpyxl import load_workbook

    def rows(name: str) -> Rows:
        for sheet in (book[name], saved[name]):
            sheet.reset_dimensions()  # the stated ones may be wrong
        results = enumerate(saved[name].rows, start=1)  # read only as far as there are formulas
        for line, cells in enumerate(book[name].rows, start=1):
            check_size(cells=line * max(len(cells), 50))  # empty rows take time too
            if formulas := [j for j, cell in enumerate(cells) if cell.data_type == "f"]:
                cells = next(row for number, row in results if number == line)
            unsaved.update((name, j) for j in formulas if (cells[j].value, cells[j].data_type) == (None, "n"))
            yield line, [cell.value for cell in cells]

    unsaved: set[tuple[str, int]] = set()
    try:
        book, saved = (load_workbook(file, read_only=True, data_only=only) for only in (False, True))
        heads = {sheet.title: _head(rows(sheet.title), options) for sheet in book.worksheets}
        chosen = [name for name in heads if any(among(options.target, row) for row in heads[name].values())]
        chosen = chosen or [name for name in heads if heads[name]] or list(heads)[:1]
        chosen = chosen if options.sheet is None else [name for name in heads if among(options.sheet, [name])]
        if len(chosen) != 1:
            raise ValueError(f"choose one of the sheets {listing(heads)} with {option('sheet')}")
        header, names = _find_header(heads[chosen[0]], options)
        body = {line: cells for line, cells in rows(chosen[0]) if line > header and any(map(tidy, cells))}
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise ValueError(f"it is a damaged workbook ({error})") from error
    if len(heads) > 1:
        options.notes.append(Note(f"read the sheet {chosen[0]!r}"))
    names += [""] * (max(map(len, body.values())) - len(names))
    check_size(cells=len(body) * len(names))
    if lost := [name for j, name in enumerate(names) if (chosen[0], j) in unsaved]:
        text = f"formulas in {listing(lost)} have no saved value, and are left out; save the file in Excel"
        options.notes.append(Note(text, tuple(lost), warns=True))
    padded = [cells + [None] * (len(names) - len(cells)) for cells in body.values()]
    table = pd.DataFrame(padded, index=list(body), columns=names, dtype=object)
    table.attrs = {"mark": "." if any(float in map(type, cells) for cells in padded) else ""}
    return table


def read_parquet(file: IO[bytes]) -> pd.DataFrame:
    try:
        parquet = ParquetFile(file)
        about, schema = parquet.metadata, parquet.schema_arrow
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        check_size(bytes=size, cells=about.num_rows * about.num_columns, columns=about.num_columns)
        if nested := [field.name for field in schema if pa.types.is_nested(field.type)]:
            raise ValueError(f"it has lists or records in the columns {listing(nested)}")
        batches, size = [], 0
        for batch in parquet.iter_batches(1024):  # repeated text unpacks to more than the stated size
            check_size(bytes=(size := size + batch.nbytes))
            batches.append(batch)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise ValueError(f"it is a damaged Parquet file ({error})") from error
    table = pa.Table.from_batches(batches, schema).to_pandas(integer_object_nulls=True)
    table = table.reset_index(drop=not any(table.index.names)).set_axis(range(1, len(table) + 1))
    table.attrs = {"mark": "."}
    for name, kind in table.dtypes.items():
        if is_text(kind) or not isinstance(kind, np.dtype):  # as objects, numbers of any type stay numbers
            table[name] = table[name].astype(TEXT if kind.kind == "M" or kind == "string" else object)
    return table


def is_libsvm(data: bytes) -> bool:
    lines = re.sub(rb"#.*", b"", data[:BLOCK]).strip()
    # No possessive quantifier: early releases of Python 3.11 match them wrongly.
    return bool(re.match(rb"(?:[-+.\deE]+[ \t]*\n\s*)*[-+.\deE]+[ \t]+(qid|\d+):", lines))


def read_libsvm(texts: list[bytes], n_features: int | None, zero_based: bool | None) -> tuple[Matrix, Array]:
    """The rows of all the files, which share their number of features and their first index."""
    from scipy.sparse import vstack

    parts = [_parse_libsvm(text) for text in texts]
    width = max(X.shape[1] for X, _ in parts)
    check_size(features=max(width, n_features or 0))
    for X, _ in parts:
        X.resize(X.shape[0], width)
    X, y = vstack([X for X, _ in parts], format="csr"), np.concatenate([y for _, y in parts])
    has_zero = bool((X.indices == 0).any())
    if has_zero and zero_based is False:
        raise ValueError(f"it has the index 0, but {option('zero_based')} is false")
    X = X if has_zero or zero_based else X[:, 1:]
    if n_features is not None and n_features < X.shape[1]:
        raise ValueError(f"it has {X.shape[1]} features, but {option('n_features')} is {n_features}")
    X.resize(X.shape[0], n_features or X.shape[1])
    X.zero_based = has_zero or bool(zero_based)  # for like=X
    return X, y.astype(int) if (y % 1 == 0).all() else y


def _parse_libsvm(text: bytes, line: int = 1) -> tuple[Matrix, Array]:
    from sklearn.datasets import load_svmlight_file  # slow to import, and tables do without it

    with suppress(ValueError, OverflowError):
        X, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
        if np.isfinite(X.data).all() and np.isfinite(y).all():
            return X, y
    lines = text.splitlines(keepends=True)
    if half := len(lines) // 2:  # one of the halves fails too, and so on down to the line at fault
        _parse_libsvm(b"".join(lines[:half]), line)
        _parse_libsvm(b"".join(lines[half:]), line + half)
    raise ValueError(
        f"line {line} is not 'label index:number ...' with rising indices: {text[:60].decode()!r}"
    )
