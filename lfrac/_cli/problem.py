"""What `lfrac compare` works on: the rows, the positive class, and what there is to say of them."""

from argparse import Namespace
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._checks import conventional, distinct, listing, rarer_label
from lfrac._cli.source import Source
from lfrac.datasets.catalogue import CATALOGUE, load_dataset
from lfrac.datasets.cells import TRUTH, label_key
from lfrac.datasets.encoding import make_encoder, suspects, treatment
from lfrac.datasets.reading import Table, match_label, read_table

READING = tuple(signature(read_table).parameters)[1:]  # each is a flag


@dataclass(frozen=True)
class Problem:
    name: str
    X: Any
    y: Array  # 1 for the positive class
    encoder: Any
    description: list[str]
    code: list[str]  # the Python that makes X and y


def read_problem(options: Namespace) -> Problem:
    table, loading = _read(options)
    positive, why = _positive(table.y, options.positive)
    X, y = table.X, (table.y == positive).astype(int)
    if (rarer := np.bincount(y).min()) < 3:
        raise ValueError(f"each class needs at least 3 rows to compare methods, but one has {rarer}")
    name, encoder, notes = ", ".join(options.data), make_encoder(X), list(table.notes)
    if options.drop:
        notes.append(f"dropped {listing(options.drop)}, as asked")
    if isinstance(X, pd.DataFrame):
        notes += [*treatment(X), *suspects(X, y)]
    if rarer < 50:
        notes.append(f"one class has only {rarer} rows, so every figure below is rough")
    column = "" if table.target is None else f" in {table.target!r}"
    description = [
        f"{name}: {len(y):,} rows, {X.shape[1]:,} feature{'s' * (X.shape[1] > 1)}",
        f"Positive class: {listing([positive])}{column}, {y.sum():,} rows ({100 * y.mean():.3g}%){why}",
        *(f"- {note}" for note in notes),
    ]
    code = [f"X, y = {loading}", f"y = (y == {positive!r}).astype(int)"]
    coded = table.y.dtype.kind == "i" and np.array_equal(y, table.y)
    return Problem(name, X, y, encoder, description, code[:1] if coded else code)


def _read(options: Namespace) -> tuple[Table, str]:
    given = {name: getattr(options, name) for name in READING if getattr(options, name) is not None}
    first, alone = options.data[0], len(options.data) == 1
    if alone and first in CATALOGUE and not Path(first).is_file():
        if given:
            raise ValueError(
                f"--{min(given).replace('_', '-')} is for a file, and {first} is a named data set"
            )
        return Table(*load_dataset(first), []), Source().call("lfrac.load_dataset", first)
    for name in options.data:
        if not Path(name).expanduser().exists():
            raise ValueError(
                f"no file {name!r}" + alone * f", and no such set; the sets are {', '.join(CATALOGUE)}"
            )
    paths = first if alone else options.data
    return read_table(paths, **given), Source().call("lfrac.read_data", paths, **given)


def _positive(y: Array, asked: str | None) -> tuple[Any, str]:
    """The positive label, and a remark if it was a guess."""
    labels = distinct(y)
    if len(labels) != 2:
        raise ValueError(f"the target must have two classes, but has {len(labels)}: {listing(labels, 8)}")
    if asked is not None:
        return match_label(asked, y), ""
    if conventional(labels) or {TRUTH.get(label_key(label)) for label in labels} == {0, 1}:
        return match_label("1", y), ""
    return rarer_label(labels, (y == labels[1]).mean()), "; it is the rarer, and --positive names the other"
