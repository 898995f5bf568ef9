"""What a study is, and how to write one.

A study is a `Study` at the top level of a module, and one line in its paper's ``STUDIES``::

    def settings(quick):   # plain JSON: everything that decides the numbers, and the default "sets"
        return {"sets": ["heart"] if quick else ["heart", "sonar"], "splits": 2 if quick else 50}

    def trials(settings):  # flat dicts of text and numbers, each with a "seed", and a "dataset" if it has one
        return [{"dataset": name, "seed": s} for name in settings["sets"] for s in range(settings["splits"])]

    def run(trial, settings):  # one or more flat dicts, all randomness drawn from trial["seed"]
        X, y = dataset(trial["dataset"])
        return [{"method": "logistic", "value": 0.8, "seconds": 0.01}]

    def summary(frame):    # the text that the command prints; some sets may be absent from the frame
        return frame.groupby(["dataset", "method"])["value"].mean().to_string()

    STUDY = Study("demo", "One line about it", 1, settings, trials, run, summary)

- Raise `revision` when a change to the code changes the numbers. A file of another revision or of other
  settings is refused, never mixed in or replaced.
- `settings["sets"]` is only a selection. `--set` replaces it with any of the full run's sets or of
  `other_sets`, and adds to the same file. So `run` never sees it, and `trials` must work for any of them.
- A trial is the unit of parallel work and of resuming, and has one BLAS and OpenMP thread. Its keys become
  columns. The classes of the warnings that it raises go into the column "warnings".
- If a trial raises `DatasetUnavailable`, its set is skipped with one message, and is done by a later run.
- Name a column of timings "seconds", or end its name so: `recompute` does not compare those.
- `headlines(frame)`, if the paper has figures to compare with, returns a few `Headline` rows. The command
  ends with them. It is given the stored full run.
- `lfrac reproduce --quick` runs every study, and must take about a minute in all on bundled sets.

Full results go to ``DIR/NAME.csv`` and quick ones to ``DIR/NAME-quick.csv``. In a notebook::

    recompute("demo", stored("demo"), dataset="heart", seed=[0, 1])  # raises if the stored rows are stale
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # `lfrac --help` comes here, and loads no library
    import pandas as pd

Row = dict[str, Any]
Settings = dict[str, Any]
Trial = dict[str, Any]


class Headline(NamedTuple):
    """One of a paper's main published figures, and the same figure from our trials."""

    figure: str
    published: float
    reproduced: float


@dataclass(frozen=True)
class Study:
    """An experiment: its settings, its trials, and how to report them. This module's docstring shows one."""

    name: str
    description: str
    revision: int
    settings: Callable[[bool], Settings]
    trials: Callable[[Settings], Sequence[Trial]]
    run: Callable[[Trial, Settings], Sequence[Row]]
    summary: Callable[[pd.DataFrame], str]
    other_sets: tuple[str, ...] = ()
    headlines: Callable[[pd.DataFrame], Sequence[Headline]] | None = None

    @property
    def sets(self) -> list[str]:
        """The data sets that a run may be restricted to."""
        chosen = (name for quick in (False, True) for name in self.settings(quick).get("sets", ()))
        return list(dict.fromkeys([*chosen, *self.other_sets]))

    def path(self, folder: str | Path, quick: bool) -> Path:
        return Path(folder).expanduser() / f"{self.name}{'-quick' if quick else ''}.csv"
