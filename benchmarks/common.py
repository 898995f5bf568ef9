"""What the benchmarks share: their flags, data sets and splits, resumable runs, and Markdown tables."""

import argparse
import time
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from lfrac import studies
from lfrac.datasets import CATALOGUE

Row = dict[str, Any]
TRAINING_SHARE = 0.7
MOST_TRAINING_ROWS = 5000


def main(description: str | None, parts: Mapping[str, Callable[[argparse.Namespace], None]]) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?", type=Path, help="of data sets, as the part describes them")
    parser.add_argument("--splits", type=int, help="in place of the part's own number")
    parser.add_argument("--jobs", type=int, default=1, help="leave it at 1 when the seconds matter")
    parser.add_argument("--out", default="results", help="a killed run resumes from the files here")
    options = parser.parse_args()
    parts[options.part](options)


def files(options: argparse.Namespace) -> dict[str, Path]:
    """The data sets in the user's folder, by name."""
    found = {path.stem: path for path in sorted(options.folder.glob("*.npz"))} if options.folder else {}
    if not found:
        raise SystemExit(f"{options.part} needs a folder of .npz files, each with the arrays X and y")
    return found


def tables(options: argparse.Namespace) -> dict[str, Path]:
    """The tables in the user's folder, by name."""
    paths = sorted(options.folder.glob("*.csv.xz")) if options.folder else []
    if not paths:
        raise SystemExit(f"{options.part} needs a folder of tables, as .csv.xz files")
    return {path.name.removesuffix(".csv.xz"): path for path in paths}


@lru_cache(1)
def load_table(path: Path, label: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Columns named y, y_* or meta_* are no features."""
    table = pd.read_csv(path)
    return table.loc[:, ~table.columns.str.match("y$|y_|meta_")], table[label].to_numpy()


def split(X: Any, y: np.ndarray, seed: int) -> list[Any]:
    """X, X_test, y, y_test: 70% of the rows train, but at most 5,000. Classes are stratified."""
    size = min(MOST_TRAINING_ROWS, int(TRAINING_SHARE * len(y)))
    return train_test_split(X, y, train_size=size, stratify=y if y.ndim == 1 else None, random_state=seed)


@lru_cache(1)
def load(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(path) as arrays:
        return arrays["X"], arrays["y"]


def split_file(path: Path, seed: int) -> list[Any]:
    return split(*load(path), seed)


def split_named(name: str, seed: int, most_rows: int | None = None) -> list[Any]:
    """A set of the catalogue, in the first paper's 80/20 proportion."""
    X, y = studies.dataset(name)
    if most_rows is not None and len(y) > most_rows:
        X, _, y, _ = train_test_split(X, y, train_size=most_rows, stratify=y, random_state=seed)
    return train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)


def named_trials(names: Iterable[str], options: argparse.Namespace, **levels: Iterable[Any]) -> list[Row]:
    """Twenty splits of a set with fewer than 1,000 positives, and five of any other."""
    splits = {name: options.splits or (20 if CATALOGUE[name].positives < 1000 else 5) for name in names}
    return [trial for name in splits for trial in grid(dataset=[name], seed=range(splits[name]), **levels)]


def grid(**levels: Iterable[Any]) -> list[Row]:
    """A trial for each combination."""
    return [dict(zip(levels, values, strict=True)) for values in product(*levels.values())]


def run(name: str, trials: list[Row], measure: Callable[..., Row], options: Any) -> pd.DataFrame:
    """A row from ``measure(**trial)`` for each trial, on one thread. Finished trials are read back."""
    study = studies.Study(
        name, name, 1, lambda quick: {}, lambda settings: trials, lambda trial, _: [measure(**trial)], str
    )
    return studies.reproduce(study, out=options.out, n_jobs=options.jobs, progress=True, notify=print)


def timed(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return result, time.perf_counter() - start


def show(title: str, table: pd.DataFrame) -> None:
    """Print a table of text, with its index as the first columns."""
    table = table.reset_index().fillna("")
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    print(f"\n### {title}\n")
    print("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines), flush=True)


def show_means(title: str, trials: pd.DataFrame, ours: str, of: str = "value") -> None:
    """Each method's mean on each set, and the lead of ``ours`` over it on the same splits."""
    trials = trials.dropna(subset=of)
    means = studies.means(trials, of=of)
    table = means.map("{:.3f}".format)
    table.loc["**mean**"] = means.mean().map("{:.4f}".format)
    others = studies.summarise(studies.gains(trials, ours, of=of), of=of)
    for method, cells in others.groupby("method", sort=False):
        lead, error = -cells["mean"], np.linalg.norm(cells["error"]) / len(cells)
        spread = f" ± {error:.4f}" if np.isfinite(error) else ""
        table.loc[f"lead of {ours}", method] = f"{lead.mean():+.4f}{spread}"
        table.loc["its least on a set", method] = f"{lead.min():+.4f}"
    show(title, table)


def show_seconds(trials: pd.DataFrame, ours: str) -> None:
    """Each method's time for a fit, and the geometric mean over the sets of its ratio to ours."""
    seconds = studies.means(trials, of="seconds")
    ratios = seconds.div(seconds[ours], axis=0)
    rows = {"mean seconds": seconds.mean(), f"times that of {ours}": np.exp(np.log(ratios).mean())}
    show("Time", pd.DataFrame(rows).T.map("{:.3g}".format).rename_axis(""))
