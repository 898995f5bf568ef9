"""Of many rows, the ensemble's trees learn from a weighted sample. Here 300 rows count as many."""

import re
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from lfrac import MetricEnsembleClassifier as Ensemble
from lfrac.ensemble import trees


def rare(n, seed=0):
    """A twelfth of the rows are positive, with known probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    p = expit(2.5 * X[:, 0] + X[:, 1] ** 2 - 5.5)
    return X, rng.random(n) < p, p


@pytest.fixture(autouse=True)
def few_rows_are_many(monkeypatch):
    monkeypatch.setattr(trees, "USUAL_ROWS", 300)


def rows_seen(fit):
    return int(re.search(r"internal_count=(\d+)", fit.texts[0])[1])


def test_every_member_learns_from_a_sample_and_its_probabilities_are_of_all_rows():
    X, y, _ = rare(12_000)
    model = Ensemble(cv=2).fit(X, y)
    fresh, _, p = rare(5000, seed=1)
    assert len(model.estimators_) == 4
    for fits in model.estimators_[1:]:
        assert max(map(rows_seen, fits)) < 0.4 * 6000
        assert expit(fits[0].log_odds(model.views_(fresh))).mean() == pytest.approx(p.mean(), rel=0.15)
    assert np.abs(model.predict_proba(fresh)[:, 1] - p).mean() < 0.02


def test_the_sample_depends_neither_on_workers_nor_on_the_order_of_the_rows():
    X, y, _ = rare(2000)
    even = np.arange(len(y)) % 2 == 0

    def fitted(rows, n_jobs):
        folds = [(even[rows], ~even[rows]), (~even[rows], even[rows])]
        return Ensemble(cv=folds, n_jobs=n_jobs).fit(X[rows], y[rows]).predict_proba(X)

    rows = np.arange(len(y))
    expected = fitted(rows, 1)
    np.testing.assert_array_equal(fitted(rows, 2), expected)
    assert fitted(rows[::-1], 1) == pytest.approx(expected, abs=1e-4)


def test_a_class_of_a_few_rows_among_many_is_learnt():
    X = np.random.default_rng(0).normal(size=(6000, 2))
    y = np.digitize(np.abs(X[:, 0]), [1.0, 2.7])
    assert np.mean(y == 2) < 0.01
    assert Ensemble("f1_macro", cv=2).fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.93


def rounds_of(model):
    return np.array([fits[0].texts[0].count("Tree=") for fits in model.estimators_[1:]])


def test_many_rows_keep_the_rounds_beyond_the_least_loss_unless_the_loss_has_grown_far(monkeypatch):
    X, y, _ = rare(3000)

    def kept(losses):
        """The rounds of each member, if every one of them sees these losses, stage by stage."""
        scripted = cycle(losses)
        monkeypatch.setattr(trees, "held_out_loss", lambda *_: next(scripted))
        return rounds_of(Ensemble(cv=2).fit(X, y)) / trees.STAGE

    np.testing.assert_array_equal(kept([2, 1, 1.01, 1.02, 1.03, 1.04]), 6)
    np.testing.assert_array_equal(kept([2, 1, 1.01, 50, 50, 50]), 3)
    monkeypatch.setattr(trees, "USUAL_ROWS", len(y))
    np.testing.assert_array_equal(kept([2, 1, 1.01, 1.02]), 2)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(2, 20_000), st.floats(0.1, 10))
def test_the_size_of_the_sample_has_no_cliff(n, skew):
    importance = np.random.default_rng(0).random(n + 1) ** skew
    size, one_more = (trees._chances(importance[:rows]).sum() for rows in (n, n + 1))
    assert min(n, trees.USUAL_ROWS) <= size <= n
    assert abs(one_more - size) < 3
