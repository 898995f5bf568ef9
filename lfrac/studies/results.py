"""A study's result file: a tidy CSV whose every row says how it was made.

Format 1 has the trial's keys, then the study's own columns, then those in `BOOKKEEPING`. The file is replaced
whole. Should it be cut short all the same, a trial with fewer lines than its "trial_rows" counts as not done.
"""

import csv
import hashlib
import io
import json
import lzma
import os
import platform
import tempfile
from collections.abc import Sequence
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from filelock import FileLock

from lfrac import __version__
from lfrac._checks import choice
from lfrac._messages import option
from lfrac.datasets.writing import atomic_path
from lfrac.studies.registry import STUDIES
from lfrac.studies.study import Row

FORMAT = 1
BOOKKEEPING = ("warnings", "study", "revision", "trial", "trial_rows", "settings", "versions", "format")


def label(trial: Row) -> str:
    """What identifies a trial in the file.

    >>> label({"seed": 3, "dataset": "heart"})
    'dataset=heart seed=3'
    """
    return " ".join(f"{key}={value}" for key, value in sorted(trial.items()))


@cache
def versions() -> str:
    libraries = (f"{name}={version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
    return " ".join([f"lfrac={__version__}", f"python={platform.python_version()}", *libraries])


def load(path: str | Path) -> pd.DataFrame:
    """The finished trials in a result file of this release or an earlier one."""
    text = _text(_read(Path(path).expanduser()))
    read = partial(pd.read_csv, keep_default_na=False, na_values=[""], low_memory=False)
    frame, cells = read(io.StringIO(text)), read(io.StringIO(text), dtype=object)
    floats = frame.select_dtypes(float).columns  # older pandas can miss their last digit; Python does not
    return frame.assign(**{column: cells[column].astype(float) for column in floats})


def stored(name: str) -> pd.DataFrame:
    """The trials of a study's full run, which come with the package.

    >>> stored("prbep")["seed"].nunique()
    10
    """
    choice(name, "study", STUDIES)
    return load(Path(__file__).with_name("trials") / f"{name}.csv.xz")


class ResultFile:
    """The rows of one revision of one study under one set of settings, as text, by trial."""

    def __init__(self, path: Path, study: str, revision: int, settings: Row) -> None:
        self.path = path
        compact = json.dumps(settings, sort_keys=True, separators=(",", ":"))
        self.identity = {"study": study, "revision": str(revision), "settings": compact}
        self.trials = self._stored()
        self.added = False

    def versions(self) -> set[str]:
        return {rows[0]["versions"] for rows in self.trials.values()}

    def add(self, trial: Row, rows: Sequence[Row]) -> None:
        about = {"trial": label(trial), "trial_rows": len(rows), "versions": versions(), "format": FORMAT}
        self.trials[label(trial)] = [
            {key: "" if pd.isna(cell) else str(cell) for key, cell in (row | self.identity | about).items()}
            for row in rows
        ]
        self.added = True

    def save(self, order: Sequence[str] = ()) -> None:
        """Write what is new, keeping what another run has added meanwhile. Trials in ``order`` come last."""
        if not self.added:
            return
        with _lock(self.path):  # other runs may be saving too
            self.trials = self._stored() | self.trials
            for key in filter(self.trials.__contains__, order):
                self.trials[key] = self.trials.pop(key)
            with atomic_path(self.path) as draft:
                draft.write_text(_text(self.trials), encoding="utf-8", newline="")

    def _stored(self) -> dict[str, list[Row]]:
        trials = _read(self.path) if self.path.exists() and self.path.stat().st_size else {}
        for rows in trials.values():
            if any(rows[0][key] != value for key, value in self.identity.items()):
                old, new = _facts(rows[0]), _facts(self.identity)
                changes = (
                    f"{k} is {old.get(k)} there and {new.get(k)} now"
                    for k in old | new
                    if old.get(k) != new.get(k)
                )
                raise ValueError(
                    f"{self.path} holds results of other settings ({'; '.join(changes)}): "
                    f"choose another folder with {option('out')} or move that file away"
                )
        return trials


def _lock(path: Path) -> FileLock:
    """Its file outlives it, so it is kept in the temporary folder and not among the user's results."""
    name = hashlib.sha256(os.fsencode(f"{Path.home()} {path.resolve()}")).hexdigest()[:20]
    return FileLock(Path(tempfile.gettempdir(), f"lfrac-{name}.lock"))


def _facts(row: Row) -> Row:
    return {"study": row["study"], "revision": row["revision"], **json.loads(row["settings"])}


def _read(path: Path) -> dict[str, list[Row]]:
    data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    whole_lines = data[: data.rfind(b"\n") + 1].decode("utf-8-sig", errors="replace")
    reader = csv.DictReader(io.StringIO(whole_lines, newline=None))
    foreign = ValueError(f"{path} is not a result file of lfrac: move it away, or choose another folder")
    try:
        rows = list(reader)
    except csv.Error:
        raise foreign from None
    formats = [int(row["format"]) for row in rows if row.get("study") and str(row.get("format")).isdecimal()]
    if max(formats, default=0) > FORMAT:
        raise ValueError(f"{path} has format {max(formats)}, which needs a later release of lfrac")
    if not set(BOOKKEEPING) <= set(reader.fieldnames or ()):
        raise foreign
    trials: dict[str, list[Row]] = {}
    for row in rows:
        if None not in row and row["format"] == str(FORMAT):
            trials.setdefault(row["trial"], []).append(row)
    return {key: rows for key, rows in trials.items() if str(len(rows)) == rows[0]["trial_rows"]}


def _text(trials: dict[str, list[Row]]) -> str:
    rows = [row for rows in trials.values() for row in rows]
    own = dict.fromkeys(key for row in rows for key in row if key not in BOOKKEEPING)
    writer = csv.DictWriter(text := io.StringIO(), [*own, *BOOKKEEPING], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
