import os

import pytest
from hypothesis import settings

import lfrac

os.environ["LFRAC_OFFLINE"] = "1"
os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("lfrac", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("lfrac")


@pytest.fixture(scope="session")
def heart():
    return lfrac.load_dataset("heart")


@pytest.fixture(scope="session")
def german():
    return lfrac.load_dataset("german.numer")


@pytest.fixture(scope="session")
def phoneme():
    return lfrac.load_dataset("phoneme")
