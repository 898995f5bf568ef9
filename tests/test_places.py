"""lfrac works where a container puts it."""

import os
import subprocess
import sys

import pytest

TABLE = """
import numpy as np, pandas as pd, lfrac
X = pd.DataFrame({"city": ["Oslo", "Lyon", "Köln"] * 20, "size": np.arange(60) % 7})
y = X["city"] == "Oslo"
"""
FITS = {
    "ensemble": "lfrac.MetricEnsembleClassifier(cv=2).fit(X, y)",
    "comparison": "lfrac.compare(X, y, methods=['metric', 'logistic'], splits=2).best_estimator_",
}


@pytest.mark.parametrize("fit", FITS)
def test_a_table_is_fitted_without_a_writable_home(fit, tmp_path):
    """Not even root can make a folder under a file."""
    (tmp_path / "file").touch()
    home = str(tmp_path / "file" / "home")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("XDG_", "SKB_"))}
    environment |= {"HOME": home, "USERPROFILE": home}
    program = f"{TABLE}assert {FITS[fit]}.score(X, y) == 1"
    ended = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
