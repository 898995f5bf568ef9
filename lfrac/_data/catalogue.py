"""The named data sets: what each is, and how its files become X and y."""

import lzma
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, overload

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file

from lfrac._data.restaurants import read_pairs, similarities


class DatasetUnavailable(ValueError):
    """A known set whose files are not at hand. The message says which file to put where."""


@dataclass(frozen=True)
class Dataset:
    """The size of a set's numeric form, its files if it is external, and its positive class."""

    rows: int
    features: int
    positives: int
    files: tuple[str, ...] = ()
    target: str = "label"
    positive: int | str = 1
    not_features: tuple[str, ...] = ()


CATALOGUE = {
    "breast-cancer": Dataset(683, 9, 239),
    "diabetes": Dataset(768, 8, 500),
    "german.numer": Dataset(1000, 24, 300),
    "heart": Dataset(270, 13, 120),
    "ionosphere": Dataset(351, 34, 225),
    "mushrooms": Dataset(8124, 112, 3916),
    "phoneme": Dataset(5404, 5, 1586),
    "sonar": Dataset(208, 60, 97),
    "spambase": Dataset(4601, 57, 1813),
    "letter-z": Dataset(20000, 16, 734),
    "adult-raw": Dataset(48842, 108, 11687, target="income", positive=">50K", not_features=("split",)),
    "credit-default": Dataset(30000, 23, 6636, target="default payment next month", not_features=("ID",)),
    "fodors-zagats": Dataset(176423, 7, 112),
    "adult": Dataset(48842, 123, 11687, ("a9a", "a9a.t")),
    "australian": Dataset(690, 14, 307, ("australian",)),
    "cod-rna": Dataset(331152, 8, 110384, ("cod-rna", "cod-rna.t")),
    "fourclass": Dataset(862, 2, 307, ("fourclass",)),
    "madelon": Dataset(2600, 500, 1300, ("madelon", "madelon.t")),
    "phishing": Dataset(11055, 68, 6157, ("phishing",)),
    "skin_nonskin": Dataset(245057, 3, 50859, ("skin_nonskin",)),
    "splice": Dataset(1000, 60, 517, ("splice",)),
    "w8a": Dataset(49749, 300, 1479, ("w8a",)),
    "mammography": Dataset(11183, 6, 260, ("mammography.csv",)),
    "protein_homo": Dataset(145751, 74, 1296, ("protein_homo.csv",), not_features=("block",)),
}
BUNDLED = tuple(name for name, dataset in CATALOGUE.items() if not dataset.files)
EXTERNAL = tuple(name for name, dataset in CATALOGUE.items() if dataset.files)
TALK_SETS = tuple(sorted(BUNDLED[:9] + EXTERNAL[:9]))


def bundle_path(filename: str) -> Path:
    """Where a bundled file is: under ``data/`` in a checkout, inside the package in a wheel."""
    package = Path(__file__).resolve().parents[1]
    checkout = package.parent / "data"
    in_checkout = (package.parent / "pyproject.toml").is_file() and (checkout / "heart.csv.xz").is_file()
    return (checkout if in_checkout else package / "_bundle") / filename


@overload
def load_dataset(name: str, *, as_frame: Literal[False] = False) -> tuple[np.ndarray, np.ndarray]: ...
@overload
def load_dataset(name: str, *, as_frame: Literal[True]) -> pd.DataFrame: ...
def load_dataset(name: str, *, as_frame: bool = False) -> tuple[np.ndarray, np.ndarray] | pd.DataFrame:
    """Load a named data set as a dense X and y in {0, 1}, or as one DataFrame of its raw columns."""
    if name not in CATALOGUE:
        raise ValueError(f"unknown data set {name!r}; the known ones are {', '.join(CATALOGUE)}")
    dataset = CATALOGUE[name]
    if name == "fodors-zagats":
        frame = read_pairs(*(bundle_path(f"{f}.csv") for f in ("fodors", "zagats", "fodors-zagats-matches")))
    elif dataset.files:
        paths = [Path(os.environ.get("LFRAC_DATA", ""), f"{file}.xz") for file in dataset.files]
        if not all(path.is_file() for path in paths):
            raise DatasetUnavailable(
                f"{name} needs {', '.join(dataset.files)} in the folder named by LFRAC_DATA"
            )
        frame = pd.concat([_read(path, dataset) for path in paths], ignore_index=True)
    else:
        frame = pd.read_csv(bundle_path(f"{name}.csv.xz"))
    if as_frame:
        return frame
    features = frame.drop(columns=[dataset.target, *dataset.not_features])
    features = similarities(features) if name == "fodors-zagats" else pd.get_dummies(features)
    y = (frame[dataset.target] == dataset.positive).to_numpy(dtype=int)
    return np.array(features.to_numpy(dtype=float), order="C"), y


def _read(path: Path, dataset: Dataset) -> pd.DataFrame:
    if ".csv" in path.name:
        return pd.read_csv(path)
    with lzma.open(path) as file:
        X, y = load_svmlight_file(file, n_features=dataset.features, zero_based=False)
    frame = pd.DataFrame(X.toarray(), columns=[f"x{j + 1}" for j in range(dataset.features)])
    return frame.assign(label=(y == 1).astype(int))
