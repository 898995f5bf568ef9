"""Messages as data, and keywords in them as the caller writes them."""

import logging
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

# The command sets this to its own function, which gives "--sep" for "sep".
SPELLING: ContextVar[Callable[[str], str]] = ContextVar("spelling", default="{}=".format)
READER_OPTION = re.compile(
    r"(?<=\s)(target|drop|text|missing|sep|decimal|encoding|header|sheet|n_features|zero_based)=(?![\w'])"
)


def option(keyword: str) -> str:
    """Name this keyword for a message: as ``sep=`` in Python."""
    return SPELLING.get()(keyword)


def with_options(message: str) -> str:
    """Write the options of `read_data` in a message, such as ``sep=``, as the caller does."""
    return READER_OPTION.sub(lambda found: option(found[1]), message)


class Note(NamedTuple):
    """What was assumed, changed or left out."""

    text: str
    columns: tuple[Any, ...] = ()  # those that it is about
    warns: bool = False  # it may not be meant
    topic: str = ""  # for a caller that knows better, such as "text" for a column that was read as text


_notes: ContextVar[list[Note]] = ContextVar("notes")


@contextmanager
def gathered_notes() -> Iterator[list[Note]]:
    """Gather into a list what `note` is given within the block, in this thread."""
    token = _notes.set([])
    try:
        yield _notes.get()
    finally:
        _notes.reset(token)


def note(text: str, *columns: Any, warns: bool = False, topic: str = "") -> None:
    """Add a note to those that are being gathered, if any are."""
    _notes.get([]).append(Note(with_options(text), columns, warns, topic))


def tell(notes: Iterable[Note]) -> None:
    """Warn of what may not be meant, and log the rest."""
    for one in notes:
        if one.warns:
            warnings.warn(one.text, stacklevel=3)
        else:
            logging.getLogger("lfrac").info(one.text)
