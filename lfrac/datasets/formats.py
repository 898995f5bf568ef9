"""Each file format's way to a table of cells, indexed by line."""

import csv
import io
import re
import zipfile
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

from lfrac._checks import listing
from lfrac._messages import Note, option
from lfrac.datasets.cells import TEXT, is_text
from lfrac.datasets.unpacking import BLOCK, check_size
from lfrac.schema.cells import GAPS, NUMBER

Rows = Iterator[tuple[int, list[Any]]]  # each row's line and cells
CHUNK = 2**20  # the cells that pandas parses at once
SAMPLE = 200  # the rows that decide the separator and the header
# pandas reads floats exactly by default only from 3.1 on.
EXACT: dict[str, Any] = {"float_precision": "round_trip"} if pd.__version__ < "3.1" else {}
CODE = r"0\d+|\d{16,}|(?i:inf|infinity)"  # what pandas takes for a number, though it may be none
PLAIN = r"0{0}\d+|\d+{0}(\d\d?|\d{{4,}})"  # a number whose mark cannot part thousands
COMMA = r"[^a-z\n]*\d,\d[^a-z\n]*"
MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
is_number = re.compile("|".join(form.pattern for form in NUMBER.values())).fullmatch


def tidy(name: object) -> str:
    return "" if name is None else " ".join(str(name).split())


def fold(name: object) -> str:
    return normalize("NFC", tidy(name)).casefold()


def among(name: object, cells: Iterable[Any]) -> bool:
    return name is not None and fold(name) in map(fold, cells)


def _is_row(cells: list[Any], options: Options) -> bool:
    """Among new rows, one of empty cells counts, so that predictions line up. A blank line does not."""
    return any(map(tidy, cells)) or 0 < len(options.needed) <= len(cells)


def _head(rows: Rows, options: Options) -> dict[int, list[Any]]:
    return dict(islice((row for row in rows if _is_row(row[1], options)), SAMPLE + (options.header or 0)))


def _names_column(cells: list[Any], options: Options) -> bool:
    names = {fold(name) for name in [options.target, *options.needed[:1]] if name is not None}
    return not names.isdisjoint(fold(cell) for cell in set(cells))


def _find_header(head: dict[int, list[Any]], options: Options) -> tuple[int, list[str]]:
    """Line and names of the first row that is as full as a table's, or of a later one with the target."""
    if not any(any(map(tidy, cells)) for cells in head.values()):
        raise ValueError("it is empty")
    line = options.header
    if line is None:
        rows = {line: [name for name in map(tidy, cells) if name] for line, cells in head.items()}
        typical = np.median([len(row) for row in rows.values() if len(row) > 1] or [1])
        full = [line for line, row in rows.items() if len(row) > typical / 2]
        naming = [line for line in full if _names_column(rows[line], options)]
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
    candidates = (options.origin.get("sep") or "") + "\t;|, "  # the first of equals wins
    sep = options.sep or max(candidates, key=lambda sep: _merit(sep, data, options))
    head = _head(_rows(data, sep, is_sample=True), options)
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
    if options.needed and len(names) == 1:  # then a blank line is a row of empty cells
        start, data = header + 1, data.rstrip(b"\n")
    check_size(cells=(data.count(b"\n") - start) * len(names))
    lines, width = _survey(data, sep, start, len(names), options)
    had_comma = options.origin.get("decimal") == ","
    mark, in_doubt = _decimal_mark(data, sep, options.decimal or ("," if had_comma else None))
    in_doubt |= bool(options.origin.get("marks"))
    words = [j for j, name in enumerate(names) if in_doubt or fold(name or j + 1) in options.words]
    gaps = {j: options.gaps.get(fold(name), GAPS) for j, name in enumerate(names)} if options.gaps else GAPS
    table = _parse(data, start, words, sep=sep, names=range(width), decimal=mark or ".", na_values=gaps)
    table = table.iloc[:, : len(names)].set_axis(names, axis=1).set_axis(lines)
    table.attrs = {"mark": mark, "sep": sep, "row_names": row_names}
    last = data.rstrip(b" \n" + sep.encode()).count(b"\n") + 1 if options.needed else np.inf
    if last >= start and (lines > last).sum() > 1:  # as spreadsheets pad a file; no prediction shifts by it
        options.notes.append(Note(f"dropped the rows of empty cells below line {last}", warns=True))
        return table[(lines > 0) & (lines <= last)]
    return table[lines > 0]


def _parse(data: bytes, start: int, words: list[int], **layout: Any) -> pd.DataFrame:
    """pandas' reading, but with text in each column where it took a code for a number or changed its mind."""
    layout |= {"skipinitialspace": True, "skip_blank_lines": False, "keep_default_na": False}
    read = partial(pd.read_csv, **layout, **EXACT)
    # In chunks, so that it is we who join them: pandas would warn where their types differ.
    in_chunks = {"chunksize": max(CHUNK // len(layout["names"]), 1000), "low_memory": False}
    chunks = list(read(_from_line(data, start), dtype=dict.fromkeys(words, TEXT) or None, **in_chunks))
    kinds = np.array([[dtype.kind for dtype in chunk.dtypes] for chunk in chunks])
    is_mixed = (kinds != kinds[0]).any(axis=0) & ~np.isin(kinds, ["i", "f"]).all(axis=0)
    table = pd.concat(chunks) if len(chunks) > 1 else chunks[0]
    del chunks
    if is_mixed.any() or _has_cell(data, layout["sep"], CODE):
        for j, cells in read(_from_line(data, start), dtype=TEXT).items():
            if is_mixed[j] or cells.str.fullmatch(f"[ +-]*(?:{CODE}) *").any():
                table[j] = cells
    return table.copy()  # which joins the columns of one type, and so speeds up a wide table


def _from_line(data: bytes, line: int) -> io.BytesIO:
    file = io.BytesIO(data)
    file.seek(sum(map(len, islice(file, line - 1))))
    return file


def _rows(data: bytes, sep: str, is_sample: bool = False) -> Rows:
    """The rows as the standard library sees them. Unlike pandas, it tells their lines and lengths."""
    padded = re.compile(f'" +(?={re.escape(sep)}|$)')
    file = io.BytesIO(data)
    texts = [*file.readlines(BLOCK // 4), *islice(file, 5)] if is_sample else file  # however long the header
    lines = (padded.sub('"', text.decode()) for text in texts)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=not is_sample)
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
        head = _head(_rows(data, sep, is_sample=True), options)
    rows = [cells for cells in head.values() if len(cells) > 1]
    if len(options.needed) == 1 and [fold(options.needed[0])] in (
        list(map(fold, row)) for row in head.values()
    ):
        rows = []  # it is the only column, so a comma is within a cell
    plausible = len(rows) > len(head) / 2
    named = plausible and any(_names_column(cells, options) for cells in rows)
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


def _survey(data: bytes, sep: str, start: int, width: int, options: Options) -> tuple[pd.Index, int]:
    """Each row's line, or 0 if it is empty, and the greatest length. No cell may be lost in silence."""
    if count := _plain_rows(data, sep.encode(), _from_line(data, start).tell(), width):
        return pd.RangeIndex(start, start + count), width
    lines, short, joined, widest = [], [], [], width
    for line, cells in (row for row in _rows(data, sep) if row[0] >= start):
        text = "".join(cells).strip()
        lines.append(line if text or _is_row(cells or [""] * (width == 1), options) else 0)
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
        options.notes.append(Note(text, warns=True))
    if joined:
        text = f"quotes join what may be several rows into one cell, from the lines {listing(joined, 5)}"
        options.notes.append(Note(text, warns=True))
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
            yield line, ["" if cell.value is None and cell.data_type != "n" else cell.value for cell in cells]

    unsaved: set[tuple[str, int]] = set()
    if b"purl.oclc.org/ooxml" in zipfile.ZipFile(file).read("xl/workbook.xml"):
        raise ValueError("it is a Strict Open XML workbook; save it as an ordinary Excel workbook, or as CSV")
    try:
        book, saved = (load_workbook(file, read_only=True, data_only=only) for only in (False, True))
        heads = {sheet.title: _head(rows(sheet.title), options) for sheet in book.worksheets}
        chosen = [name for name in heads if any(_names_column(row, options) for row in heads[name].values())]
        chosen = [name for name in chosen if among(options.origin.get("sheet"), [name])] or chosen
        chosen = chosen or [name for name in heads if heads[name]] or list(heads)[:1]
        chosen = chosen if options.sheet is None else [name for name in heads if among(options.sheet, [name])]
        if len(chosen) != 1:
            raise ValueError(f"choose one of the sheets {listing(heads)} with {option('sheet')}")
        header, names = _find_header(heads[chosen[0]], options)
        body = {line: cells for line, cells in rows(chosen[0]) if line > header}
        _fill_merged(book[chosen[0]], body)
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise ValueError(f"it is a damaged workbook ({error})") from error
    if len(heads) > 1:
        options.notes.append(Note(f"read the sheet {chosen[0]!r}"))
    lines = [
        line for line, cells in body.items() if any(map(tidy, cells)) or (options.needed and "" in cells)
    ]
    if not lines:
        raise ValueError(f"it has no rows below the header on line {header}")
    if options.needed and not among(options.target, names):  # without labels, a blank row may be a record
        lines = list(range(header + 1, lines[-1] + 1))
    body = {line: body[line] for line in lines}
    names += [""] * (max(map(len, body.values())) - len(names))
    check_size(cells=len(body) * len(names))
    if lost := [name for j, name in enumerate(names) if (chosen[0], j) in unsaved]:
        text = f"formulas in {listing(lost)} have no saved value, and are left out; save the file in Excel"
        options.notes.append(Note(text, tuple(lost), warns=True))
    padded = [cells + [None] * (len(names) - len(cells)) for cells in body.values()]
    table = pd.DataFrame(padded, index=list(body), columns=names, dtype=object)
    table.attrs = {"mark": "." if any(float in map(type, cells) for cells in padded) else ""}
    return table


def _fill_merged(sheet: Any, body: dict[int, list[Any]]) -> None:
    """Cells that are merged down a column all get the value, which only the first holds."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:  # a sheet that is read in passing does not list them
        spans = MERGED.findall(source.read())
    last = max(body, default=0)
    for left, top, _, bottom in (range_boundaries(span.decode()) for span in spans):
        for line in range(top + 1, min(bottom, last) + 1) if left <= len(body.get(top, ())) else ():
            body[line] += [None] * (left - len(body[line]))
            body[line][left - 1] = body[top][left - 1]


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
