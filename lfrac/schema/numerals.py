"""Decide which columns of a table hold numbers, with which decimal mark, and which hold codes.

`read_data` and `Schema.of` both decide it here.
"""

import re
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lfrac._arrays import Array
from lfrac._messages import note
from lfrac.schema.cells import OTHER_MARK
from lfrac.schema.formats import Cells, Place, at_position, best_readings, may_fit, parse, sample_of

MOST_CATEGORIES = 40  # so few different words are categories, whatever they look like
REPEATS = 5  # digits that are kept as text are codes, if each value comes so often on average

# These patterns search a column's text, a cell a line. Each begins with a literal, which makes it fast.
# A mark parts decimals if it cannot group digits: it is not before three, or it is after 0, 1234 or 1 234.
DECIMAL = {
    mark: rf"\{mark}(?=\d)(?:(?!\d\d\d(?![\deE])|\d\d\{mark})|(?<!\d.)|(?<=\D0.)|(?<=\d{{4}}.)"
    rf"|(?<=\d[^\d\n{mark}]\d{{3}}.))"
    for mark in ".,"
}
# A mark that comes twice groups digits, so the decimal mark is the other one.
GROUPED = {mark: rf"\{other}\d{{2,3}}\{other}\d" for mark, other in OTHER_MARK.items()}
CODE = r"\n *(0\d+|9\d{18}|\d{20,}) *\n"  # no integer keeps these as they are
BARE_INTEGER = r"\n[^\d\n]*[1-9]\d{0,2}[^\d\n]*\n"
# A cell that is a number, perhaps with a unit; or something like a date.
LOOKALIKE = re.compile(
    r"\W{0,2}\d+([.,]\d+)?( ?[a-z°]\D{0,4}| \D{1,5})?|(?=.*\b(19|20)\d\d\b)(?=.*\d:\d\d|\d\d?\W).{8,35}"
)


class Numbers(NamedTuple):
    values: Array  # with infinity for the few odd cells
    mark: str = ""  # the decimal mark, if any cell has one
    doubt: str = ""  # a cell such as 1,250, if no other cell of the column shows what its mark does


def find_numbers(
    columns: dict[Any, Cells], marks: dict[Any, str], default: str | None, place: Place = at_position
) -> dict[Any, Numbers]:
    """Read those of the columns that hold numbers.

    A decimal mark in doubt is the column's own in ``marks``, or the one that the other columns show, or else
    ``default``. That is what the file suggests: "" if it suggests none, and None if there is no file.
    """
    is_typed = any(cells.dtype.kind in "iuf" for cells in columns.values())
    found = {name: one for name, cells in columns.items() if (one := _numbers_in(name, cells, is_typed))}
    shown = "".join({found[name].mark for name in found.keys() - marks})
    for name, (_, _, doubt) in found.items():
        if doubt:
            mark = marks.get(name, shown)
            if len(mark) != 1:
                mark = _assumed_mark(name, columns[name], doubt, default, place)
            found[name] = Numbers(parse(columns[name], mark), mark)
    return found


def _assumed_mark(name: Any, cells: Cells, doubt: str, default: str | None, place: Place) -> str:
    row = next(row for row, cell in enumerate(cells) if doubt in str(cell))
    problem = f"column {name!r} has {doubt!r} {place(row)}, where the mark may part decimals or thousands"
    if default == "":
        raise ValueError(f"{problem}; set decimal= to '.' or ','")
    # 1.261 among its like is an ordinary decimal, and "1,250" is ordinary in a file that commas part.
    if default is None if "," in doubt else re.search(BARE_INTEGER, as_lines(cells)):
        cure = "give the column as numbers, or read its file with decimal="
        note(f"{problem}. A point is taken for the decimal mark; if it is not, {cure}", name, warns=True)
    return default or "."


def _numbers_in(name: Any, cells: Cells, is_typed: bool) -> Numbers | None:
    """``is_typed`` says that the table stores other numbers as numbers."""
    if cells.dtype.kind in "biuf":
        return Numbers(parse(cells, "."))
    if cells.dtype.kind in "mM":
        return None
    text = as_lines(cells[:1000])
    if not re.search(r"\.0\d(?!\d\D)", text):  # one such decimal settles all that the other cells could
        text = as_lines(cells)
    shown = _marks_in(text, DECIMAL) or _marks_in(text, GROUPED)
    for mark, values in best_readings(cells, shown or ".").items():
        if _are_versions(text) if shown else _are_codes(text, is_typed):
            note(f"the digits in {name!r} are codes, and are taken as categories", name)
            return None
        if shown:
            return Numbers(values, mark)
        doubt = ("." in text or "," in text) and re.search(r"\d+[.,]\d+", text)
        return Numbers(values, "", doubt[0] if doubt else "")
    _warn_of_lookalikes(name, cells)
    return None


def as_lines(cells: Cells) -> str:
    """Join the cells that are text, with a line break on both sides of each."""
    if isinstance(cells.dtype, pd.StringDtype):  # Arrow is far faster at it
        texts = pa.table([cells], [""])[0].drop_null().combine_chunks()
        whole = pa.LargeListArray.from_arrays([0, len(texts)], texts)
        cells = pc.binary_join(whole, pa.scalar("\n", texts.type)).tolist()
    return "\n".join(["", *(cell for cell in cells if isinstance(cell, str)), ""])


def _marks_in(text: str, patterns: dict[str, str]) -> list[str]:
    return [mark for mark in ".," if re.search(patterns[mark], text)]


def _are_versions(text: str) -> bool:
    """Tell whether 1.10 stands beside 1.1, and no cell such as 1.05 shows that they are decimals."""
    if re.search(r"\.0\d", text) or not re.search(r"\.\d+0\s", text):
        return False
    return not set(text.split()).isdisjoint(re.findall(r"\s(\d+\.\d+)0(?=\s)", text))


def _are_codes(text: str, is_typed: bool) -> bool:
    words = text.split() if is_typed else []
    are_kept_as_text = "".join(words).isdecimal() and len(words) >= REPEATS * len(set(words))
    return are_kept_as_text or pc.match_substring_regex(text, CODE).as_py()


def _warn_of_lookalikes(name: Any, cells: Cells) -> None:
    """Warn of words that mostly look like numbers or dates, unless a few repeat, as categories do."""
    sample = sample_of(cells)
    alike = list(filter(LOOKALIKE.fullmatch, map(str, sample)))
    if len(alike) <= len(sample) / 2 or may_fit(alike, "day") or may_fit(alike, "month"):
        return
    if len(pd.unique(cells)) > min(MOST_CATEGORIES, len(cells) / 2):
        text = f"column {name!r} is read as text, though it has cells such as {alike[0]!r}"
        cure = "write all as 1250.5 or 2024-12-31 08:30, or read its file with missing= or text="
        note(f"{text}; {cure}", name, warns=True, topic="text")
