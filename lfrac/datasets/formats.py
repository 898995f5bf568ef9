"""Each file format's way to a table of cells, indexed by line, or to a sparse matrix."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pandas as pd

from lfrac._checks import listing
from lfrac.datasets.cells import TEXT, Caution, is_number
from lfrac.datasets.unpacking import check_size, option

Rows = Iterator[tuple[int, list[str]]]  # (line, cells) of each row that is not empty
SAMPLE = 200  # the rows that decide the separator and the header
LIBSVM_LINE = re.compile(r"\s*[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)*+\s*")


def split_text(text: str, sep: str) -> Rows:
    check_size(cells=text.count(sep) + text.count("\n"))
    if '" ' in text:  # spaces after a closing quote, which the strict parser would refuse
        text = re.sub(f'" +(?={re.escape(sep)}|$)', '"', text, flags=re.MULTILINE)
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8"),
        delimiter=sep,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} has a stray quote ({error}); correct it or set {option('sep')}"
        ) from None


def guess_separator(text: str, target: str | None) -> str:
    """The separator that finds the target's name, and then gives the most rows of one length."""
    lines = [line for line in text[: 2**20].split("\n") if line.strip()][:SAMPLE]

    def merit(sep: str) -> tuple[bool, bool, int]:
        rows = [row for row in csv.reader(lines, delimiter=sep, skipinitialspace=True) if len(row) > 1]
        agreeing = max(Counter(map(len, rows)).values(), default=0)
        plausible = len(rows) > len(lines) / 2
        named = plausible and any(_count(target, row) for row in rows)
        return named, plausible and sep != " ", agreeing * (sep != " " or plausible)

    try:
        best = max("\t;|,", key=merit)
        return " " if not merit(best)[1] and merit(" ")[0] else best
    except csv.Error as error:
        raise ValueError(f"it has a stray quote or is not a table ({error}); set {option('sep')}") from None


def _count(name: str | None, cells: list[str]) -> int:
    return 0 if name is None else [tidy(cell).casefold() for cell in cells].count(tidy(name).casefold())


def tidy(name: object) -> str:
    return " ".join(str(name).split())


def split_workbook(data: bytes, sheet: str | None, target: str | None, notes: list[str]) -> Rows:
    from openpyxl import load_workbook

    def rows(name: str) -> Rows:
        book[name].reset_dimensions()  # the stated ones may be wrong
        for line, values in enumerate(book[name].iter_rows(values_only=True), start=1):
            check_size(cells=line * max(len(values), 50))  # empty rows take time too
            if "".join(cells := [_cell_text(value) for value in values]).strip():
                yield line, cells

    try:
        book = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        names = [page.title for page in book.worksheets]
        if sheet is None:
            heads = {name: head for name in names if (head := list(islice(rows(name), SAMPLE)))}
            chosen = [name for name, head in heads.items() if any(_count(target, row) for _, row in head)]
            chosen = chosen or list(heads) or names[:1]
        else:
            chosen = [name for name in names if _count(sheet, [name])]
        if len(chosen) != 1:
            raise ValueError(f"choose one of the sheets {listing(names)} with {option('sheet')}")
        if len(names) > 1:
            notes.append(f"read the sheet {chosen[0]!r}")
        width = max((len(cells) for _, cells in islice(rows(chosen[0]), SAMPLE)), default=0)
        yield from ((line, cells + [""] * (width - len(cells))) for line, cells in rows(chosen[0]))
    except ValueError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise ValueError(f"it is a damaged workbook ({error})") from error


def _cell_text(value: object) -> str:
    text = "" if value is None else str(value)
    # A cell that holds the number 1.234 must never be taken for 1234.
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." else text


def tabulate(rows: Rows, target: str | None, header: int | None, notes: list[str]) -> pd.DataFrame:
    """The rows below the header, as strings under its names."""
    head = list(islice(rows, SAMPLE + (header or 0)))
    if not head:
        raise ValueError("it is empty")
    header = _find_header(head, target) if header is None else header
    names = dict(head).get(header) if header else [""] * max(len(cells) for _, cells in head)
    if names is None:
        raise ValueError(f"{option('header')} is {header}, but no row begins on that line")
    if head[0][0] < header:
        notes.append(f"took line {header} as the header and skipped the text above it")
    width, blocks, short, count = len(names), [], [], 0
    body = (row for row in chain(head, rows) if row[0] > header)
    check_size(columns=width)
    while block := dict(islice(body, max(2_000_000 // width, 1))):
        check_size(cells=(count := count + len(block)) * width)
        for line, cells in block.items():
            if len(cells) < width:
                short.append(line)
                cells += [""] * (width - len(cells))
            elif "".join(cells[width:]).strip():
                raise ValueError(
                    f"line {line} has {len(cells)} cells, but the header on line {header} has {width}; quote "
                    f"values that hold the separator, or set {option('sep')} or {option('header')}"
                )
            del cells[width:]
        blocks.append(pd.DataFrame(list(block.values()), index=list(block), dtype=TEXT))
    if not blocks:
        raise ValueError(f"it has no rows below the header on line {header}")
    if short:
        notes.append(Caution(f"filled rows shorter than the header with gaps, on lines {listing(short, 5)}"))
    return pd.concat(blocks).set_axis(names, axis=1)


def _find_header(head: list[tuple[int, list[str]]], target: str | None) -> int:
    """The line of the first row that is as full as a table's, or of a later one that names the target."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    typical = np.median([count for count in filled if count > 1] or [1])
    full = [row for row, count in zip(head, filled, strict=True) if count > typical / 2]
    naming = [row for row in full if _count(target, row[1])]
    # A row of data that has the target's name as its label is no header.
    wordy = [row for row in naming if not any(is_number(cell.strip()) for cell in row[1])]
    line, cells = (wordy if wordy and all(row[1] == wordy[0][1] for row in naming) else full)[0]
    if all(is_number(cell.strip()) for cell in cells if cell.strip()):
        raise ValueError(
            f"line {line} has numbers, not names; set {option('header')} to the header's line, or to 0 if "
            "there is none, which names the columns 1, 2, ..."
        )
    return line


def read_parquet(data: bytes) -> pd.DataFrame:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        about = file.metadata
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        check_size(bytes=size, cells=about.num_rows * about.num_columns, columns=about.num_columns)
        if nested := [field.name for field in file.schema_arrow if pyarrow.types.is_nested(field.type)]:
            raise ValueError(f"it has lists or records in the columns {listing(nested)}")
        batches, size = [], 0
        for batch in file.iter_batches(1024):  # repeated text unpacks to more than the stated size
            check_size(bytes=(size := size + batch.nbytes))
            batches.append(batch)
        table = pyarrow.Table.from_batches(batches, file.schema_arrow).to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"it is a damaged Parquet file ({error})") from error
    table = table.reset_index(drop=not any(table.index.names))
    kinds = {name: TEXT for name, dtype in table.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)}
    return table.astype(kinds).set_axis(range(1, len(table) + 1))


def is_libsvm(text: str) -> bool:
    lines = [line for raw in text[: 2**20].split("\n")[:SAMPLE] if (line := raw.partition("#")[0].strip())]
    paired = any(re.match(r"\S+\s+(qid|\d+):", line) for line in lines)
    return paired and bool(re.match(r"[-+.\deE]+(\s+(qid|\d+):|$)", lines[0]))


def read_libsvm(texts: list[str], n_features: int | None, zero_based: bool | None) -> tuple[Any, np.ndarray]:
    """The rows of all the files, which share their number of features and their first index."""
    from scipy.sparse import vstack
    from sklearn.datasets import load_svmlight_files  # slow to import, and tables do without it

    try:
        parts = load_svmlight_files([io.BytesIO(text.encode()) for text in texts], zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(_find_bad_line(texts) or f"it is not valid LIBSVM text ({error})") from None
    X, y = vstack(parts[::2], format="csr"), np.concatenate(parts[1::2])
    if not (np.isfinite(X.data).all() and np.isfinite(y).all()):
        raise ValueError(_find_bad_line(texts) or "it has a value that is not finite")
    check_size(features=max(X.shape[1], n_features or 0))
    has_zero = bool((X.indices == 0).any())
    if has_zero and zero_based is False:
        raise ValueError(f"it has the index 0, but {option('zero_based')} is false")
    X = X if has_zero or zero_based else X[:, 1:]
    if n_features is not None:
        if n_features < X.shape[1]:
            raise ValueError(f"it has {X.shape[1]} features, but {option('n_features')} is {n_features}")
        X.resize(X.shape[0], n_features)
    return X, y.astype(int) if (y % 1 == 0).all() else y


def _find_bad_line(texts: list[str]) -> str | None:
    for text in texts:
        for number, raw in enumerate(text.split("\n"), start=1):
            line = raw.partition("#")[0].strip()
            rising = all(int(i) < int(j) for i, j in pairwise(re.findall(r"\s(\d+):", line)))
            if line and not (rising and LIBSVM_LINE.fullmatch(line)):
                return f"line {number} is not 'label index:number ...' with rising indices: {line[:60]!r}"
    return None
