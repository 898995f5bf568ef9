"""Messages as data, and keywords in them as the caller spells them."""

import logging
import warnings
from collections.abc import Callable, Iterable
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


def tell(notes: Iterable[Note]) -> None:
    """Warn of what may not be meant, and log the rest."""
    for note in notes:
        if note.warns:
            warnings.warn(note.text, stacklevel=3)
        else:
            logging.getLogger("lfrac").info(note.text)
