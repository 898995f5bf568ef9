"""The comparison of a notebook's output forgives rounding, and nothing more."""

import runpy
from pathlib import Path

import pytest

KINDS = runpy.run_path(str(Path(__file__).parents[1] / "notebooks" / "conftest.py"))


@pytest.mark.parametrize(
    ("stored", "found", "plain", "approximate"),
    [
        ("F1  0.668", "F1 0.667", True, True),
        ("-0.000", "0.001", True, True),
        ("-0.000", "+0.001", True, True),
        ("+0.015 ± 0.005 *", "+0.014 ± 0.006", False, True),
        ("F1 0.668", "F1 0.665", False, True),
        ("profit 4,060", "profit 4,030", False, True),
        ("560 rows", "559 rows", False, True),
        ("F1 0.668", "F1 0.640", False, False),
        ("profit 4,060", "profit 3,910", False, False),
        ("lead 0.10", "lead -0.10", False, False),
        ("within the noise", "larger than the noise", False, False),
        ("0.5 0.6", "0.5", False, False),
    ],
)
def test_what_passes(stored, found, plain, approximate):
    differs = [KINDS[kind](stored) != KINDS[kind](found) for kind in ("Printed", "Approximate")]
    assert differs == [not plain, not approximate]
