"""From a path to its content, and from that to UTF-8 text, within the limits on size."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bs4 import UnicodeDammit

from lfrac._messages import note

LIMITS = {"bytes": 2**30, "cells": 100_000_000, "columns": 50_000, "features": 100_000_000}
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


def decode(file: IO[bytes], encoding: str | None = None, legacy: str | None = None) -> bytes:
    """Return the text as UTF-8 with plain line endings. ``legacy`` is the encoding to try after UTF-8."""
    data = file.read()
    if encoding or not data.isascii():
        data = _text(data, encoding, legacy).replace("\ufeff", "").encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(0)) + 1
        raise ValueError(f"line {line} has a NUL byte; if the file is text, set encoding=")
    return data.rstrip(b"\x1a")


def _text(data: bytes, encoding: str | None, legacy: str | None) -> str:
    if encoding:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise ValueError(
                f"line {line} has a byte that is not {encoding}; correct it or encoding="
            ) from None
    found: Any = UnicodeDammit(data, user_encodings=["utf-8", legacy or "windows-1252"])
    # It goes on guessing where it should stop: after a byte-order mark's encoding, or after those two.
    if len(found.tried_encodings) > (1 if found.detector.sniffed_encoding else 2):
        raise ValueError("it does not read as UTF-8, UTF-16 or Windows-1252; set encoding=")
    if "utf" not in found.original_encoding:
        note(f"read the text as {found.original_encoding}; encoding= names another")
    return found.unicode_markup
