"""Find an external set's files: in the folder LFRAC_DATA, in the cache, or on the LIBSVM site."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pandas as pd
from tqdm import tqdm

from lfrac.datasets.unpacking import check_size
from lfrac.datasets.writing import atomic_path

SITE = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/binary/"
TIMEOUT = 20.0  # seconds of silence
SUFFIXES = ("", ".xz", ".bz2", ".gz")


class DatasetUnavailable(ValueError):
    """A known set whose files are not at hand. The message says which file to put where."""


def cache_folder() -> Path:
    """Holds files exactly as the site served them. A new layout would get a new version."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "lfrac", "v1")


def fetch(
    name: str, files: Sequence[str], read: Callable[[list[Path]], pd.DataFrame], source: str | None
) -> pd.DataFrame:
    """``read`` a set's files. Downloads are kept only if ``read`` accepts them.

    ``source`` tells where to get a set that the LIBSVM site does not have.
    """
    folder = os.environ.get("LFRAC_DATA")
    folders = [Path(folder).expanduser(), cache_folder()] if folder else [cache_folder()]
    found = {file: _find(file, folders) for file in files}
    lacking = [file for file in files if not found[file]]
    if not lacking:
        paths = list(filter(None, found.values()))
        try:
            return read(paths)
        except ValueError as error:
            raise ValueError(f"cannot load {name} from {', '.join(map(str, paths))}: {error}") from None
    advice = (
        f"put {' and '.join(lacking)} (plain, .xz, .bz2 or .gz) in the folder named by LFRAC_DATA "
        f"({f'now {folder}' if folder else 'not set'}) or in {cache_folder()}; source: {source or SITE}"
    )
    if source or os.environ.get("LFRAC_OFFLINE", "") not in ("", "0"):
        raise DatasetUnavailable(f"{name} is not at hand: {advice}")
    try:
        with ExitStack() as drafts:
            return read([found[file] or _download(file, drafts) for file in files])
    except (OSError, HTTPException, ValueError) as error:
        raise DatasetUnavailable(f"could not download {name} ({error}): {advice}") from error


def _find(file: str, folders: list[Path]) -> Path | None:
    paths = (folder / f"{file}{suffix}" for folder in folders for suffix in SUFFIXES)
    return next((path for path in paths if path.is_file()), None)


def _download(file: str, drafts: ExitStack) -> Path:
    """Download to a draft, which moves into the cache if ``drafts`` closes without an error."""
    for suffix in SUFFIXES:  # the site compresses some of its files
        try:
            response = urlopen(f"{SITE}{file}{suffix}", timeout=TIMEOUT)
            break
        except HTTPError as error:
            error.close()
            if error.code != 404 or suffix == SUFFIXES[-1]:
                raise
    with response:
        size = response.length
        draft = drafts.enter_context(atomic_path(cache_folder() / f"{file}{suffix}"))
        with draft.open("wb") as out, tqdm(desc=file, total=size, unit="B", unit_scale=True) as bar:
            while block := response.read(2**16):
                bar.update(out.write(block))
                check_size(bytes=out.tell())
            if size is not None and out.tell() != size:
                raise OSError(f"the connection closed after {out.tell()} of {size} bytes")
    return draft
