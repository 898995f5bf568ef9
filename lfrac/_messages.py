"""Messages as data, and keywords in them as the caller spells them."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

# The command sets this to its own function, which gives "--sep" for "sep".
SPELLING: ContextVar[Callable[[str], str]] = ContextVar("spelling", default="{}=".format)


def option(keyword: str) -> str:
    """How a message names this keyword: as ``sep=`` in Python."""
    return SPELLING.get()(keyword)


class Note(NamedTuple):
    """What was assumed, changed or left out."""

    text: str
    columns: tuple[Any, ...] = ()  # those that it is about
    warns: bool = False  # it may not be meant
    topic: str = ""  # for a caller that knows better, such as "text" for a column that was read as text
