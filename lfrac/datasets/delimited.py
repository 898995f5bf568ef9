"""The cells of a text file whose rows are parted by a separator."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from types import SimpleNamespace as Options

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from lfrac._checks import listing
from lfrac._messages import note
from lfrac.datasets.header import Head, Rows, find_header, head_of, names_a_column
from lfrac.datasets.unpacking import BLOCK, check_size
from lfrac.schema.cells import MISSING

TEXT = pd.StringDtype("pyarrow")
QUOTED_MISSING = re.compile(f'(?<!")"({"|".join(map(re.escape, MISSING[1:]))})"(?!")'.encode())


def read_delimited(data: bytes, options: Options) -> pd.DataFrame:
    """Return every cell as text, in a table whose index holds the lines."""
    candidates = options.origin.get("sep") or ""
    sep = options.sep or max(candidates + "\t;|, ", key=lambda sep: _merit(sep, data, options))
    head = _head(data, sep, options)
    header, names = find_header(head, options)
    body = [cells for line, cells in head.items() if line > header and any(cells)]
    starts = {cells[0] for cells in body if len(cells) == len(names) + 1}
    if row_names := len(starts) == len(body) and any(cells[-1] for cells in body):
        text = "the header is one cell shorter than the rows, as R writes it, so their first cells name them"
        note(text, warns=sep == "," and not data.startswith(b'"'))  # or a decimal comma
        names = ["", *names]
    nulls = [""]
    if options.text and options.origin.get("sep", True):
        # In such columns "NA" is a word only in quotes. A space, which is stripped later, keeps it one.
        data, nulls = QUOTED_MISSING.sub(rb'"\1 "', data), MISSING
    if data.endswith(b"\n\n"):
        data = data.rstrip(b"\n")
    start = min(line for line in head if line > header)
    lines = range(start, data.count(b"\n", 0, -1) + 2)
    check_size(cells=len(lines) * len(names))
    below = memoryview(data)[sum(map(len, islice(io.BytesIO(data), start - 1))) :]
    table = None
    if b'"' not in data or b' "' not in data:  # Arrow would keep a quote that follows a space
        with suppress(ValueError):  # of rows of other lengths, or fewer rows than lines
            table = _parse(below, sep, len(names), nulls).set_axis(lines)
    if table is None:
        data, kept = _regular(_rows(below, sep, start), len(names), sep)
        table = _parse(data, sep, len(names), nulls).set_axis(kept)
    table.columns = pd.Index(names)
    table.attrs = {"sep": sep, "mark": "." if sep in ", " else "", "row_names": row_names}
    return table


def _parse(data: bytes | memoryview, sep: str, width: int, nulls: list[str]) -> pd.DataFrame:
    """Arrow is fast, but it reads only rows of one length, and does not tell their lines."""
    names = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=4 * BLOCK, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=sep, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, "large_string"),
            null_values=nulls,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table.to_pandas(types_mapper=lambda _: TEXT)


def _regular(rows: Rows, width: int, sep: str) -> tuple[bytes, list[int]]:
    """Write the rows anew, all of one length, and return their lines too. No cell is lost in silence."""
    file, lines, short, joined = io.StringIO(), [], [], []
    writer = csv.writer(file, delimiter=sep)
    for line, cells in rows:
        text = "".join(cells).strip()
        if "".join(cells[width:]).strip():
            cure = "quote values that hold the separator, or set sep= or header="
            raise ValueError(f"line {line} has {len(cells)} cells, but the header has {width}; {cure}")
        if len(cells or [""]) < width:
            if not text:  # a blank line is a row only in a file of one column
                continue
            short.append(line)
        if "\n" in text and any(_holds_rows(cell, width, sep) for cell in cells):
            joined.append(line)
        writer.writerow((cells + [""] * width)[:width])
        lines.append(line)
    if short:
        note(
            f"filled rows shorter than the header with missing values, on lines {listing(short)}", warns=True
        )
    if joined:
        note(
            f"quotes join what may be several rows into one cell, from the lines {listing(joined)}",
            warns=True,
        )
    return file.getvalue().encode(), lines


def _holds_rows(cell: str, width: int, sep: str) -> bool:
    """Tell whether each line of a cell would be a whole row, or one of several lines holds a tab."""
    breaks = len(re.findall("\n+", cell))
    return breaks > 0 and (cell.count(sep) == breaks * (width - 1) or (sep == "\t" and sep in cell))


def _rows(data: bytes | memoryview, sep: str, start: int = 1, strict: bool = True) -> Rows:
    """Yield the rows as the standard library sees them, with spaces allowed around quotes."""
    padded = re.compile(rf'(?<![^" {re.escape(sep)}]")" +(?={re.escape(sep)}|$)')
    texts = (padded.sub('"', text.decode()) for text in io.BytesIO(data))
    reader = csv.reader(texts, delimiter=sep, skipinitialspace=True, strict=strict)
    line = start
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        problem = f"a stray quote, or a cell over the limit of 131,072 characters ({error})"
        raise ValueError(f"line {line} has {problem}; correct it or set sep=") from None


def _head(data: bytes, sep: str, options: Options) -> Head:
    file = io.BytesIO(data)
    lines = [*file.readlines(BLOCK // 4), *islice(file, 5)]  # however long the header is
    return head_of(_rows(b"".join(lines), sep, strict=False), options)


def _merit(sep: str, data: bytes, options: Options) -> tuple[bool, float]:
    """Return whether a separator finds the target, and how many rows it gives one length."""
    fewest = 1 if len(options.needed) == 1 else 2
    try:
        rows = [cells for cells in _head(data, sep, options).values() if len(cells) >= fewest]
    except ValueError:
        rows = []
    count = max(Counter(map(len, rows)).values(), default=0)
    # A space is in many a cell, and so it is the last resort.
    return any(names_a_column(row, options) for row in rows), count / 2 if sep == " " else count
