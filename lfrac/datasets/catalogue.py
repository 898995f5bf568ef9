"""The named data sets: what each is, and how its files become X and y."""

import io
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, overload

import numpy as np
import pandas as pd

from lfrac._checks import choice
from lfrac.datasets.download import DatasetUnavailable as DatasetUnavailable
from lfrac.datasets.download import fetch
from lfrac.datasets.libsvm import read_libsvm
from lfrac.datasets.restaurants import read_pairs, similarities
from lfrac.datasets.unpacking import decode, unpacked

# The columns of KDD Cup 2008's Info.txt that follow its label.
CANDIDATE_INFO = tuple(
    "image_finding study_finding image patient left_breast mlo x y nipple_x nipple_y".split()  # noqa: SIM905
)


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
    source: str | None = None  # of an external set that the LIBSVM site does not have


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
    "mammography": Dataset(
        11183, 6, 260, ("mammography.csv",), source="OpenML 310, with the class as `label`, 0 or 1"
    ),
    "protein_homo": Dataset(
        145751,
        74,
        1296,
        ("protein_homo.csv",),
        not_features=("block",),
        source="KDD Cup 2004, as the columns `block`, 74 features and `label`",
    ),
    "kddcup2008": Dataset(
        102294,
        117,
        623,
        ("Features.txt", "Info.txt"),
        not_features=CANDIDATE_INFO,
        source="the training data of KDD Cup 2008",
    ),
}
BUNDLED = tuple(name for name, dataset in CATALOGUE.items() if not dataset.files)
EXTERNAL = tuple(name for name, dataset in CATALOGUE.items() if dataset.files and name != "kddcup2008")
PAPER_SETS = tuple(sorted(BUNDLED[:9] + EXTERNAL[:9]))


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
    """Load a named data set as a dense X and y in {0, 1}, or as one DataFrame of its raw columns.

    An external set is looked for in the folder named by ``LFRAC_DATA``, then in the user's cache, and is
    then downloaded, unless ``LFRAC_OFFLINE=1``. If that fails, a ValueError says which file to put where.

    >>> X, y = load_dataset("heart")
    >>> X.shape, int(y.sum())
    ((270, 13), 120)
    """
    choice(name, "data set", CATALOGUE)
    dataset = CATALOGUE[name]
    if name == "fodors-zagats":
        frame = read_pairs(*(bundle_path(f"{f}.csv") for f in ("fodors", "zagats", "fodors-zagats-matches")))
    elif dataset.files:
        read = _read_kddcup2008 if name == "kddcup2008" else partial(_read_external, dataset)
        frame = fetch(name, dataset.files, read, dataset.source)
    else:
        frame = pd.read_csv(bundle_path(f"{name}.csv.xz"))
    if as_frame:
        return frame
    features = frame.drop(columns=[dataset.target, *dataset.not_features])
    features = similarities(features) if name == "fodors-zagats" else pd.get_dummies(features)
    y = (frame[dataset.target] == dataset.positive).to_numpy(dtype=int)
    return np.array(features, float, order="C"), y


def _read_external(dataset: Dataset, paths: list[Path]) -> pd.DataFrame:
    """Copies of a set differ in their bytes, so it is recognised by its shape and its positives."""
    if not dataset.source:
        X, y = read_libsvm([_text(path) for path in paths], None, False, None)
        _check_shape(dataset, *X.shape, np.sum(y == 1))
        return _numbered(X.toarray()).assign(label=np.where(y == 1, 1, 0))
    frame, others = pd.read_csv(io.BytesIO(_text(paths[0]))), {"label", *dataset.not_features}
    if not others <= set(frame):
        raise ValueError(f"expected a header and {dataset.source}")
    _check_shape(dataset, *frame.drop(columns=others).shape, np.sum(frame["label"] == 1))
    return frame


def _text(path: Path) -> bytes:
    with unpacked(path) as file:
        return decode(file)


def _check_shape(dataset: Dataset, *found: int) -> None:
    if found != (expected := (dataset.rows, dataset.features, dataset.positives)):
        size = "{} rows, {} features and {} positives"
        raise ValueError(f"expected {size.format(*expected)}, found {size.format(*found)}")


def _read_kddcup2008(paths: list[Path]) -> pd.DataFrame:
    """Row i of Info.txt describes row i of Features.txt. Any number of rows will do."""
    texts = (_text(path).replace(b",", b" ") for path in paths)
    X, info = (pd.read_csv(io.BytesIO(text), sep=r"\s+", header=None, dtype=float) for text in texts)
    if (X.shape[1], info.shape) != (117, (len(X), 11)):
        raise ValueError(
            f"expected equally many rows of 117 and of 11 numbers, found {X.shape} and {info.shape}"
        )
    if np.isnan(np.hstack([X, info])).any():
        raise ValueError("some rows are incomplete")
    if set(info[0]) != {-1, 1}:
        raise ValueError("the first column of Info.txt must hold the training labels, +1 and -1")
    about = info.iloc[:, 1:].set_axis(CANDIDATE_INFO, axis=1).astype(dict.fromkeys(CANDIDATE_INFO[:6], int))
    return _numbered(X.to_numpy()).join(about).assign(label=(info[0] == 1).astype(int))


def _numbered(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X, columns=range(1, X.shape[1] + 1)).add_prefix("x")
