"""Run a study's trials in parallel, keep their rows in one CSV, and resume after a kill."""

import json
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects
from joblib.parallel import get_active_backend
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from lfrac.datasets.catalogue import DatasetUnavailable, load_dataset
from lfrac.datasets.writing import check_writable
from lfrac.studies.registry import get_study
from lfrac.studies.results import BOOKKEEPING, ResultFile, label, load, versions
from lfrac.studies.study import Row, Settings, Study, Trial


@lru_cache(maxsize=2)
def dataset(name: str) -> tuple[np.ndarray, np.ndarray]:
    """`load_dataset`, read once by each worker. Trials share the arrays, so they are read-only."""
    X, y = load_dataset(name)
    X.flags.writeable = y.flags.writeable = False
    return X, y


def _trials(study: Study, settings: Settings) -> Sequence[Trial]:
    """A set that the quick run lacks may need a setting that only the full run has."""
    return study.trials(study.settings(False) | settings)


def open_results(study: Study, folder: str | Path, quick: bool) -> ResultFile:
    """Raises ValueError if the study's file holds anything but results of its present settings."""
    settings = {key: value for key, value in study.settings(quick).items() if key != "sets"}
    return ResultFile(study.path(folder, quick), study.name, study.revision, settings)


def reproduce(
    name: str | Study,
    *,
    quick: bool = False,
    out: str | Path = "results",
    n_jobs: int | None = None,
    sets: Sequence[str] = (),
    progress: bool = False,
    notify: Callable[[str], None] = warnings.warn,
) -> pd.DataFrame:
    """Run the trials that the study's file in the folder ``out`` lacks, and return the rows of all of them.

    ``quick`` runs a few trials on bundled data, and ``sets`` only those of some data sets.
    """
    study = get_study(name)
    if unknown := [chosen for chosen in sets if chosen not in study.sets]:
        raise ValueError(f"{study.name} has no set {unknown[0]!r}; it has {', '.join(study.sets) or 'none'}")
    settings = json.loads(json.dumps(study.settings(quick)))  # as `recompute` will read them back
    listed = _trials(study, {**settings, "sets": list(dict.fromkeys(sets))} if sets else settings)
    trials = {label(trial): trial for trial in listed}
    if len(trials) < len(listed) or any("seed" not in trial for trial in listed):
        raise ValueError(f"the trials of {study.name} must be distinct, and each needs a seed")
    settings.pop("sets", None)
    file = open_results(study, out, quick)
    todo = [trial for key, trial in trials.items() if key not in file.trials]
    if todo:
        check_writable(file.path)
        if others := file.versions() - {versions()}:
            notify(f"{file.path} was begun with {min(others)}; new rows will record {versions()}")
    lacking: set[str | None] = set()
    run = wrap_non_picklable_objects(study.run, keep_wrapper=False)  # not every backend can send a lambda
    tasks = (delayed(_attempt)(run, t, settings) for t in todo if t.get("dataset") not in lacking)
    bar = progress_bar(progress, desc=study.name, total=len(trials), initial=len(trials) - len(todo))
    due = 0.0
    try:
        for trial, rows in in_parallel(tasks, n_jobs):
            if not isinstance(rows, DatasetUnavailable):
                file.add(trial, rows)
                bar.update()
            elif (absent := trial.get("dataset")) not in lacking:
                lacking.add(absent)
                bar.total -= sum(other.get("dataset") == absent for other in todo)
                notify(f"skipped: {rows}")
            if (start := time.monotonic()) >= due:
                file.save()
                due = start + 30 * (time.monotonic() - start)  # saving takes a thirtieth of the time at most
    finally:
        bar.close()
        file.save(order=list(trials))
    if not file.trials:
        return pd.DataFrame()
    return _select(load(file.path), {"trial": list(trials)})


def in_parallel(tasks: Iterator[Any], jobs: int | None) -> Iterator[Any]:
    """The results of delayed calls as they finish, under whichever joblib backend is active."""
    if not getattr(get_active_backend()[0], "supports_return_generator", False):
        return _in_rounds(tasks, jobs)
    parallel = partial(Parallel, n_jobs=jobs, batch_size=1, return_as="generator_unordered")
    if effective_n_jobs(jobs) > 1 and threading.current_thread() is threading.main_thread():
        # Workers that start now inherit deafness to Ctrl-C. Only this process reacts, and it ends them.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            starting = parallel()([delayed(int)()])
        finally:
            signal.signal(signal.SIGINT, handler)
        list(starting)
    return _closed_quietly(parallel()(tasks))


def _in_rounds(tasks: Iterator[Any], jobs: int | None) -> Iterator[Any]:
    """A backend such as multiprocessing returns only whole lists, so it gets a few tasks at a time."""
    with Parallel(n_jobs=jobs, batch_size=1) as parallel:
        while some := list(islice(tasks, 4 * effective_n_jobs(jobs))):
            yield from parallel(some)


def _closed_quietly(results: Generator[Any, None, None]) -> Iterator[Any]:
    try:
        for result in results:  # noqa: UP028 (`yield from` would close it before we do)
            yield result
    finally:
        with warnings.catch_warnings(action="ignore"):  # that stopping early cancels the other tasks
            results.close()


def progress_bar(shown: bool, **options: Any) -> tqdm:
    """On stderr. A log gets a line now and then, and not ten a second."""
    return tqdm(disable=not shown, mininterval=0.1 if sys.stderr.isatty() else 10, miniters=1, **options)


@contextmanager
def contained() -> Iterator[list[warnings.WarningMessage]]:
    """One BLAS and OpenMP thread, and a list that gathers the warnings."""
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


def recompute(
    name: str | Study, stored: pd.DataFrame, *, tolerance: float = 1e-6, **where: Any
) -> pd.DataFrame:
    """Run again the stored trials whose columns have the values in ``where`` (each a value or a list).

    Returns the new rows. Raises AssertionError unless their text equals the stored text and their numbers
    are within ``tolerance``, or if the study's revision or settings are no longer the stored ones.
    """
    study = get_study(name)
    stored = _select(stored, where)
    if stored.empty:
        raise ValueError(f"no stored row of {study.name} has {where}")
    settings = json.loads(stored["settings"].iloc[0])
    current = [json.loads(json.dumps({**study.settings(quick), "sets": []})) for quick in (False, True)]
    if set(stored["revision"]) != {study.revision} or {**settings, "sets": []} not in current:
        raise AssertionError(f"the stored rows of {study.name} come from another revision or other settings")
    sets = list(stored["dataset"].dropna().unique()) if "dataset" in stored else []
    trials = {label(trial): trial for trial in _trials(study, {**settings, "sets": sets})}
    rows = []
    for key in stored["trial"].unique():
        if key not in trials:
            raise AssertionError(f"{study.name} no longer has the trial {key}")
        rows += _run(study.run, trials[key], settings)
    live = _select(pd.DataFrame(rows), where)
    _assert_agree(live, stored, tolerance)
    return live.drop(columns="warnings")


def _select(frame: pd.DataFrame, where: dict[str, Any]) -> pd.DataFrame:
    for column, values in where.items():
        frame = frame[frame[column].isin(np.atleast_1d(values))]
    return frame.reset_index(drop=True)


def _assert_agree(live: pd.DataFrame, stored: pd.DataFrame, tolerance: float) -> None:
    if len(live) != len(stored):
        raise AssertionError(f"stale results: {len(stored)} rows are stored, and {len(live)} were computed")
    live, stored = live.replace("", None).align(stored, axis=1)
    for column in live.columns.difference(BOOKKEEPING):
        new, old = live[column], stored[column]
        near = (pd.to_numeric(new, errors="coerce") * 1.0 - pd.to_numeric(old, errors="coerce")).abs()
        agree = (near <= tolerance) | (new.astype(str) == old.astype(str)) | (new.isna() & old.isna())
        if not column.endswith("seconds") and not agree.all():
            i = agree.idxmin()
            raise AssertionError(
                f"stale results: {column} of {stored['trial'][i]} is stored as {old[i]}, and is now {new[i]}"
            )


def _run(run: Callable[[Trial, Settings], Sequence[Row]], trial: Trial, settings: Settings) -> list[Row]:
    with contained() as caught:
        rows = list(run(trial, settings))
    if not rows or any(name in row for row in rows for name in BOOKKEEPING):
        raise ValueError(f"the trial {label(trial)} must return rows, with no key among {BOOKKEEPING}")
    kinds = " ".join(sorted({warning.category.__name__ for warning in caught}))
    return [{**trial, **row, "warnings": kinds} for row in rows]


def _attempt(
    run: Callable[[Trial, Settings], Sequence[Row]], trial: Trial, settings: Settings
) -> tuple[Trial, list[Row] | DatasetUnavailable]:
    try:
        return trial, _run(run, trial, settings)
    except DatasetUnavailable as error:
        return trial, error
