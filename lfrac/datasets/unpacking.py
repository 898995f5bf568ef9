"""From a path to its bytes or its text, within the limits on size."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

LIMITS = {"bytes": 2**30, "cells": 100_000_000, "columns": 50_000, "features": 100_000_000}
OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh": bz2.open}
DAMAGED = (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


def option(name: str) -> str:
    """An option as messages name it, for Python and the command line alike."""
    return f"{name}= (--{name.replace('_', '-')})"


def check_size(**sizes: int) -> None:
    for unit, size in sizes.items():
        if size > LIMITS[unit]:
            raise ValueError(f"it is over the limit of {LIMITS[unit]:,} {unit}, unpacked")


def unpack(path: Path) -> bytes:
    """The file's bytes, out of gzip, bzip2, xz or a zip of one file. Content decides, not the name."""
    try:
        check_size(bytes=path.stat().st_size)
        with path.open("rb") as file:
            data = _drain(file)
        for magic, opener in OPENERS.items():
            if data.startswith(magic):
                return _drain(opener(io.BytesIO(data)))
        return data
    except DAMAGED as error:
        raise ValueError(getattr(error, "strerror", None) or f"it is damaged ({error})") from error


def unzip(data: bytes) -> bytes:
    """The one file in a zip archive. A workbook, which is a zip archive too, is left whole."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(bytes=sum(member.file_size for member in archive.infolist()))
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if "xl/workbook.xml" in names:
                return data
            if len(names) != 1:
                raise ValueError(
                    f"it is an archive of {len(names)} files; give one CSV, xlsx or Parquet file"
                )
            return _drain(archive.open(names[0]))
    except DAMAGED as error:
        raise ValueError(f"it is damaged or needs a password ({error})") from error


def _drain(file: IO[bytes]) -> bytes:
    data = io.BytesIO()
    while block := file.read(2**24):
        check_size(bytes=data.tell() + len(block))
        data.write(block)
    return data.getvalue()


def decode(data: bytes, encoding: str | None, notes: list[str]) -> str:
    """The text, with "\\n" for every line ending and without a byte-order mark."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("it is an old .xls workbook, or has a password; save it as xlsx or CSV")
    encoding = encoding or _guess_encoding(data, notes)
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ValueError(f"{option('encoding')} names no known encoding: {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not {encoding} text; set {option('encoding')}") from None
    if "\0" in text:
        raise ValueError(f"it is not text, xlsx or Parquet; if it is text, set {option('encoding')}")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _guess_encoding(data: bytes, notes: list[str]) -> str:
    for encoding in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        if data.startswith("\ufeff".encode(encoding)):
            return encoding
    even, odd = data[0:4096:2], data[1:4096:2]
    if max(even.count(0), odd.count(0)) > len(even) / 2:
        return "utf-16-le" if odd.count(0) > even.count(0) else "utf-16-be"
    try:
        data.decode()
    except UnicodeDecodeError:
        notes.append(f"not UTF-8, so read as Windows-1252; {option('encoding')} names another encoding")
        return "cp1252"
    return "utf-8"
