"""The cells of a workbook or a Parquet file, in the types that they are stored in."""

import re
from itertools import zip_longest
from types import SimpleNamespace as Options
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from lfrac._checks import listing
from lfrac._messages import note
from lfrac.datasets.header import Rows, among, find_header, head_of, names_a_column
from lfrac.datasets.unpacking import check_size

# openpyxl tells neither of these when it streams a sheet's values, so they are sought in the sheet's XML.
MERGED = re.compile(r'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
UNSAVED_FORMULA = re.compile(
    r'<c r="([A-Z]+)\d+"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
LINE_BREAK = re.compile("_x000D_(?:\n|_x000A_)?|_x000A_")


def read_workbook(file: IO[bytes], options: Options) -> pd.DataFrame:
    """Return the cells of one sheet, in a table whose index holds the lines."""
    from openpyxl import load_workbook
    from openpyxl.utils import column_index_from_string, range_boundaries

    try:
        sheet = _choose_sheet(load_workbook(file, read_only=True, data_only=True).worksheets, options)
        rows = [cells for _, cells in _rows(sheet)]
        with sheet._get_source() as source:
            xml = source.read().decode()
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        cure = "save it as an ordinary Excel workbook, or as CSV"
        raise ValueError(f"it is damaged, or in Strict Open XML ({error}); {cure}") from error
    check_size(cells=len(rows) * max(map(len, rows), default=0))
    grid = np.array(list(zip_longest(*rows)) or [()], object).T
    for left, top, _, bottom in map(range_boundaries, MERGED.findall(xml)):
        merged = grid[top - 1 : bottom, left - 1 : left]
        merged[:] = merged[:1]  # of cells that are merged down a column, only the first holds the value
    header, names = find_header(head_of(enumerate(grid.tolist(), start=1), options), options)
    if lost := [
        names[column_index_from_string(letters) - 1] for letters in sorted(set(UNSAVED_FORMULA.findall(xml)))
    ]:
        text = f"formulas in {listing(lost)} have no saved value, and are left out; save the file in Excel"
        note(text, warns=True)
    table = pd.DataFrame(grid, range(1, len(grid) + 1), names, object)[header:]
    # Without labels, a blank row between others may be a record.
    table = table.dropna(how="all") if among(options.target, names) else table.loc[: table.last_valid_index()]
    table.attrs = {"mark": "." if float in map(type, grid.flat) else ""}
    return table


def _rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # the stated ones may be wrong
    for line, cells in enumerate(sheet.values, start=1):
        check_size(cells=line * max(len(cells), 50))  # empty rows take time too
        yield line, [LINE_BREAK.sub("\n", cell) if isinstance(cell, str) else cell for cell in cells]


def _choose_sheet(sheets: list[Any], options: Options) -> Any:
    """Choose the sheet that is named, or has the target, or was read from the first file, or has any cell."""

    def merit(sheet: Any) -> list[bool]:
        head = head_of(_rows(sheet), options).values()
        return [
            among(options.sheet, [sheet.title]),
            any(names_a_column(row, options) for row in head),
            among(options.origin.get("sheet"), [sheet.title]),
            any(map(any, head)),
        ]

    merits = list(map(merit, sheets))
    best = sorted(merits)[-1]
    if merits.count(best) > 1 or (options.sheet is not None and not best[0]):
        raise ValueError(f"choose one of the sheets {listing(one.title for one in sheets)} with sheet=")
    sheet = sheets[merits.index(best)]
    if len(sheets) > 1:
        note(f"read the sheet {sheet.title!r}")
    return sheet


def read_parquet(file: IO[bytes]) -> pd.DataFrame:
    """Return the columns of a Parquet file, in a table whose index numbers the rows from 1."""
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
    table = pa.Table.from_batches(batches, schema).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    table = table.reset_index(drop=not any(table.index.names)).set_axis(range(1, len(table) + 1))
    table.attrs = {"mark": "."}
    return table
