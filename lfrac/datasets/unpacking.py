"""From a path to its content, and from that to UTF-8 text, within the limits on size."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from lfrac._messages import Note, option

LIMITS = {"bytes": 2**30, "cells": 100_000_000, "columns": 50_000, "features": 100_000_000}
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
LENIENT: dict[str, Any] = {"steps": 1, "chunk_size": 64, "threshold": 1e3}  # beside prose, tables are a mess
NO_TEXT = re.compile("[\0\udc80-\udcff]")  # NUL, and the escapes of bytes that could not be decoded
BLOCK = 2**20


def check_size(**sizes: int) -> None:
    for unit, size in sizes.items():
        if size > LIMITS[unit]:
            raise ValueError(f"it is over the limit of {LIMITS[unit]:,} {unit}, unpacked")


def _unzip(file: IO[bytes]) -> IO[bytes]:
    """The one file in a zip archive. A workbook, which is a zip archive too, is left whole."""
    archive = zipfile.ZipFile(file)
    check_size(bytes=sum(member.file_size for member in archive.infolist()))
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(names) != 1 and "xl/workbook.xml" not in names:
        raise ValueError(f"it is an archive of {len(names)} files; give one CSV, xlsx or Parquet file")
    file.seek(0)
    return file if "xl/workbook.xml" in names else archive.open(names[0])


OPENERS: dict[bytes, Callable[..., Any]]
OPENERS = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh": bz2.open, b"PK\3\4": _unzip}


@contextmanager
def unpacked(path: Path) -> Iterator[io.BufferedReader]:
    """The file, out of up to two layers of packing, such as a zipped workbook. The name plays no part."""
    try:
        with path.open("rb") as file:
            check_size(bytes=path.stat().st_size)
            content = file if path.is_file() else _drain(file)
            for magic, opener in 2 * list(OPENERS.items()):
                if content.peek().startswith(magic):
                    content = _drain(opener(content))
            yield content
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise ValueError(getattr(error, "strerror", None) or f"it is damaged or locked ({error})") from error


def _drain(file: IO[bytes]) -> io.BufferedReader:
    content = io.BytesIO()
    while content.write(file.read(BLOCK)):
        check_size(bytes=content.tell())
    content.seek(0)
    return io.BufferedReader(content)


def decode(file: IO[bytes], encoding: str | None, notes: list[Note]) -> bytes:
    """The text as UTF-8, with "\\n" for every line ending and without a byte-order mark."""
    if encoding is None:
        blocks = enumerate(iter(partial(file.read, BLOCK), b""))
        telling = b"".join(block for i, block in blocks if i == 0 or not block.isascii())  # to spare memory
        best = from_bytes(telling, cp_isolation=ENCODINGS, preemptive_behaviour=False, **LENIENT).best()
        if best is None or (not best.bom and 2 * str(best).count("\n") < telling.count(b"\n")):  # lines lost
            _check_text(telling.decode("latin_1"), io.BytesIO(), "text")
            raise ValueError(f"it does not read as UTF-8, UTF-16 or Windows-1252; set {option('encoding')}")
        if (encoding := best.encoding) not in ("ascii", "utf_8"):
            notes.append(Note(f"read the text as {encoding}; {option('encoding')} names another"))
        file.seek(0)
    text = io.BytesIO()
    with io.TextIOWrapper(file, encoding, errors="surrogateescape") as source:
        while block := source.read(BLOCK):
            _check_text(block, text, encoding)
            text.write(block.replace("\ufeff", "").encode())
    return text.getvalue().rstrip(b"\x1a")


def _check_text(block: str, before: io.BytesIO, encoding: str) -> None:
    if ("\0" in block or not block.isascii()) and (fault := NO_TEXT.search(block)):
        line = before.getvalue().count(b"\n") + block.count("\n", 0, fault.start()) + 1
        what = "a NUL byte" if fault[0] == "\0" else f"a byte that is not {encoding}"
        raise ValueError(f"line {line} has {what}; if the file is text, set {option('encoding')}")
