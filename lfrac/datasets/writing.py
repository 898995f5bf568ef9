"""Write a file whole or not at all, and keep text as text."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

# Where a formula could begin. Depending on its locale, a spreadsheet also starts a cell after ; or a tab.
FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@])(?![+-][\d.,]*\d(?:[eE][+-]?\d+)?%?\Z)""")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path of the same name to write to, which replaces ``path`` only if the block succeeds."""
    path = _no_folder(path)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
            yield path
        else:
            yield from _draft(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # which name no file, or the draft
            raise OSError(error.errno, f"{error.strerror}, so cannot write", str(path)) from None
        raise


def _no_folder(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser()
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    return path


def _draft(path: Path) -> Iterator[Path]:
    final = path.resolve()
    final.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=final.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("ab") as written:
            os.fsync(written.fileno())
        if final.exists():
            shutil.copymode(final, draft)
        os.replace(draft, final)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now what `atomic_path` would raise after a long run. Missing folders are made."""
    path = _no_folder(path)
    try:
        if path.exists() and not os.access(path, os.W_OK):
            raise ValueError(f"cannot write {path}: it is read-only")
        if path.is_file() or not path.exists():
            path.resolve().parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        cause = "its folder is a file" if isinstance(error, FileExistsError) else error.strerror
        raise ValueError(f"cannot write {path}: {cause}") from None


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str], **options: Any) -> None:
    """Write ``frame`` without its index. An apostrophe goes before text that would be run as a formula."""
    safe = frame.rename(columns=_defuse)
    for j, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(j, pd.Series(map(_defuse, frame.iloc[:, j]), index=frame.index, dtype=object))
    with atomic_path(path) as draft:
        safe.to_csv(draft, index=False, lineterminator="\n", **options)


def _defuse(cell: object) -> object:
    return FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell
