"""Lets nbval accept what another processor's rounding does to a printed number.

A decimal may differ by one in its last place. Iterative fits magnify rounding, so a cell tagged "approximate"
may differ by five in a number's last place, or by 2%, and in the stars that mark a small p.
All other text must be the same.
"""

import re
from decimal import Decimal

NUMBER = re.compile(r"([-+]?\d+(?:,\d{3})*(?:\.\d+)?)")


def close(first: str, second: str, approximate: bool) -> bool:
    a, b = (Decimal(number.replace(",", "")) for number in (first, second))
    if not approximate:
        return a == b or ("." in first and abs(a - b) <= last_place(a, b))
    rounded = (number if "." in first else number.normalize() for number in (a, b))  # 4,060 ends in tens
    return abs(a - b) <= max(5 * last_place(*rounded), abs(a) / 50)


def last_place(*numbers: Decimal) -> Decimal:
    return Decimal(10) ** min(int(number.as_tuple().exponent) for number in numbers)


class Printed(str):
    approximate = False

    def without_stars(self, text: str) -> str:
        return text.replace(" *", "") if self.approximate else text

    def __ne__(self, other: object) -> bool:
        ours, theirs = (NUMBER.split(self.without_stars(str(text))) for text in (self, other))
        if [text.split() for text in ours[::2]] != [text.split() for text in theirs[::2]]:
            return True
        return not all(close(a, b, self.approximate) for a, b in zip(ours[1::2], theirs[1::2], strict=True))


class Approximate(Printed):
    approximate = True


def pytest_itemcollected(item):
    if hasattr(item, "cell"):
        kind = Approximate if "approximate" in item.cell.metadata.get("tags", []) else Printed
        item.sanitize = lambda output: kind(output) if isinstance(output, str) else output
