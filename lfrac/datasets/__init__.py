"""The catalogue of named data sets, and reading a user's file."""

from lfrac.datasets.catalogue import (
    BUNDLED,
    CATALOGUE,
    EXTERNAL,
    PAPER_SETS,
    DatasetUnavailable,
    load_dataset,
)
from lfrac.datasets.reading import read_data

__all__ = [
    "BUNDLED",
    "CATALOGUE",
    "EXTERNAL",
    "PAPER_SETS",
    "DatasetUnavailable",
    "load_dataset",
    "read_data",
]
