"""The ensemble in a process that it shares with other libraries."""

import os
import pickle
import subprocess
import sys

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from lfrac import MetricEnsembleClassifier as Ensemble


def ring(n):
    """Only the trees can learn it."""
    X = np.random.default_rng(0).normal(size=(n, 3))
    return X, np.hypot(X[:, 0], X[:, 1]) > 1.4


def run_alone(script, *arguments):
    """In a new interpreter, since LightGBM's threads and verbosity last as long as the process."""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", script, *map(str, arguments)]
    ran = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    X, y = ring(300)
    model = Ensemble(cv=2).fit(X, y)
    path = tmp_path_factory.mktemp("saved") / "model.pickle"
    path.write_bytes(pickle.dumps((model, X, y, model.predict(X))))
    return path


AFTER_A_FORK = """
import os, pickle, signal, sys
import lightgbm
model, X, y, expected = pickle.load(open(sys.argv[1], "rb"))
lightgbm.train({"num_threads": 2, "verbosity": -1}, lightgbm.Dataset(X, y), 3)
if not os.fork():
    signal.alarm(60)  # ends a child that hangs
    loaded, refitted = model.predict(X), model.fit(X, y).predict(X)
    os._exit(int((loaded != expected).any() or (refitted != expected).any()))
print(os.wait()[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_it_predicts_and_fits_in_a_fork_of_a_process_that_has_used_openmp(saved):
    assert run_alone(AFTER_A_FORK, saved) == "0\n"


MESSAGES = """
import pickle, sys
import lightgbm
model, X, y, _ = pickle.load(open(sys.argv[1], "rb"))
def own(**settings):
    lightgbm.train({"force_col_wise": True, **settings}, lightgbm.Dataset(X, y), 1)
    print("---")
def ours():
    model.fit(X, y).explain(X[:5])
    model.predict(X)
    print("---")
own(), ours(), own(), own(verbosity=-1), ours(), own()
"""


def test_it_prints_nothing_and_leaves_the_users_lightgbm_as_loud_or_as_quiet_as_it_was(saved):
    before, ours, after, *quiet = run_alone(MESSAGES, saved).split("---\n")
    assert "[LightGBM] [Info]" in before
    assert after == before
    assert not ours and not any(quiet)


def test_it_fits_where_joblib_prefers_processes(saved):
    _, X, y, expected = pickle.loads(saved.read_bytes())
    with joblib.parallel_config(prefer="processes", n_jobs=2):
        np.testing.assert_array_equal(Ensemble(cv=2).fit(X, y).predict(X), expected)


def test_repeated_entries_of_a_sparse_matrix_stand_for_their_sum():
    X, y = ring(300)
    X = (8 * X).round()  # whole numbers, so that the sums are exact
    part = np.random.default_rng(1).integers(-20, 20, X.shape)
    entries = np.hstack([part, X - part]).ravel(), np.tile(np.arange(3), 600), np.arange(0, 1801, 6)

    def repeated():
        return sparse.csr_array(entries, X.shape, copy=True)

    assert not repeated().has_canonical_format
    summed = Ensemble(cv=2).fit(sparse.csr_array(X), y)
    expected = summed.predict_proba(sparse.csr_array(X))
    assert summed.predict_proba(repeated()) == pytest.approx(expected, abs=1e-6)
    assert Ensemble(cv=2).fit(repeated(), y).score(repeated(), y) > 0.95


def test_a_trained_booster_is_refused_with_what_to_write():
    X, y = ring(100)
    booster = lightgbm.train({"verbosity": -1}, lightgbm.Dataset(X, y), 1)
    with pytest.raises(ValueError, match=r"^Booster is no.*LGBMClassifier.*XGBClassifier"):
        Ensemble(estimators=[booster]).fit(X, y)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("unit", [2.0**-500, 1e-40, 1e40, 2.0**500])
def test_the_unit_of_a_column_changes_no_prediction(unit, container):
    X, y = ring(600)
    scaled = X * [unit, 1, 1]
    plain, other = (Ensemble(cv=2).fit(container(one[:300]), y[:300]) for one in (X, scaled))
    expected = plain.predict_proba(container(X[300:]))
    assert other.predict_proba(container(scaled[300:])) == pytest.approx(expected, abs=1e-3)
