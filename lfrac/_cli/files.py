"""What the commands share: from the flags to a problem, and the checks of the files to write."""

import warnings
from argparse import Namespace
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd

from lfrac._checks import distinct, listing
from lfrac._cli.main import COLUMN_FLAGS, say
from lfrac._cli.parsing import parse_constraint, parse_metric
from lfrac._messages import option
from lfrac.comparison.problem import Problem
from lfrac.datasets.catalogue import CATALOGUE, load_dataset
from lfrac.datasets.labels import same_labels
from lfrac.datasets.reading import Reading, find_column, read, read_data
from lfrac.datasets.writing import check_writable


def reading_options(options: Namespace) -> dict[str, Any]:
    """Return the options of `read_data` that were given as flags."""
    known = signature(read_data).parameters
    return {name: value for name, value in vars(options).items() if name in known and value is not None}


def read_problem(options: Namespace) -> Problem:
    """Read the data, and say what was read."""
    metric, constraints = parse_metric(options.metric), list(map(parse_constraint, options.constraint))
    X, y, notes = _read(options.data, reading_options(options))
    given: dict[str, Any] = {}
    for key, flag in COLUMN_FLAGS.items():
        if (name := getattr(options, flag)) is None:
            continue
        if not isinstance(X, pd.DataFrame):
            raise ValueError(f"{option(key)} names a column, and this data has no named columns")
        given[key] = (
            [find_column(one, X, key) for one in name] if key == "prices" else find_column(name, X, key)
        )
    if not isinstance(X, pd.DataFrame):  # A LIBSVM file may name its queries itself.
        given["qid" if metric.per_query else "groups"] = getattr(X, "qid", None)
    pos_label = options.positive
    if pos_label is not None:
        same = same_labels(pos_label, distinct(y))
        if len(same) != 1:
            raise ValueError(f"no one class is called {pos_label!r}; the labels are {listing(distinct(y))}")
        (pos_label,) = same
    problem = Problem.of(X, y, metric, constraints, pos_label, options.seed, **given)
    say(f"{', '.join(options.data)}: {len(y):,} rows, {problem.X.shape[1]:,} features")
    problem.warn_of_table(is_shuffled=True)
    say(*(note.text for note in notes if note.topic != "qid"), *problem.notes, "")
    return problem


def _read(data: list[str], reading: dict[str, Any]) -> Reading:
    name = data[0]
    if len(data) > 1 or Path(name).expanduser().exists():
        return read(data, **reading)
    if name not in CATALOGUE:
        raise ValueError(f"no file {name!r}, and no such set; the sets are {', '.join(CATALOGUE)}")
    if reading:
        raise ValueError(f"{option(min(reading))} is for a file, and {name} is a named data set")
    return Reading(*load_dataset(name), [])


def check_output(name: str, inputs: list[str]) -> None:
    """Refuse now what could not be written after a long run, or would destroy an input."""
    path = Path(name).expanduser()
    sources = [Path(one).expanduser() for one in inputs]
    if path.is_file() and any(map(path.samefile, filter(Path.exists, sources))):
        raise ValueError(f"cannot write {path}: it is the input")
    check_writable(path)


def check_csv_output(name: str, inputs: list[str]) -> None:
    if name.lower().endswith((".xlsx", ".xls", ".parquet", ".png", ".svg", ".pdf")):
        raise ValueError(f"--out writes CSV, so it should end in .csv, not {name!r}")
    check_output(name, inputs)


@contextmanager
def each_warning_once(told: Collection[str] = ()) -> Iterator[None]:
    """Print the block's warnings as plain lines when it has succeeded, but for those already ``told``."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield
    for text in dict.fromkeys(str(one.message) for one in caught or ()):
        if text not in told:
            say(f"Warning: {text}")
