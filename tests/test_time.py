"""Rows that come in time: forward folds, and what first appears late."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lfrac import Constraint, MetricClassifier, MetricEnsembleClassifier, PluginClassifier
from lfrac.decisions.sample import Sample
from lfrac.decisions.splits import split
from lfrac.decisions.targets import Target

every = pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier, MetricEnsembleClassifier])


def gauss(n, seed=0):
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(n) < 0.3)
    return rng.normal(size=(n, 4)) + y[:, None], y


def series(n, seed):
    """Hourly rows, whose columns and label have an autocorrelation of 0.97."""
    drift = signal.lfilter([0.243], [1, -0.97], np.random.default_rng(seed).normal(size=(7, n))).T
    table = pd.DataFrame(drift[:, :6]).add_prefix("x")
    table["date"] = pd.date_range("2024-01-01", periods=n, freq="h")
    return table, 1 * (drift[:, 0] + drift[:, 6] > 1.3)


@given(st.integers(0, 99), st.integers(8, 200), st.sampled_from([None, 10, 60]), st.sampled_from([2, 5, 0.3]))
def test_no_fold_learns_from_its_own_moments_later_ones_or_its_groups(seed, n_moments, n_groups, cv):
    rng = np.random.default_rng(seed)
    time, weight = rng.integers(n_moments, size=400), 1.0 * rng.integers(4, size=400)
    groups = None if n_groups is None else rng.integers(n_groups, size=400)
    splits = split(
        Sample.of(Target.of_two(rng.random(400) < 0.5), weight, groups=groups, time=time), cv, seed
    )
    for train, test in splits:
        assert time[train].max() < time[test].min() and weight[train].all() and weight[test].all()
        assert groups is None or not set(groups[train]) & set(groups[test])
    tested = np.concatenate([one.test for one in splits])
    assert len(set(tested)) == len(tested)
    if groups is None:
        assert set(tested) == set(np.flatnonzero((time >= time[tested].min()) & (weight > 0)))


def test_a_query_takes_place_when_it_ends():
    qid, time = np.arange(300) // 10, np.arange(300) + np.random.default_rng(0).integers(40, size=300)
    for train, test in split(Sample.of(Target.of_two(np.arange(300) % 3 == 0), qid=qid, time=time), 5, 0):
        assert time[train].max() < min(time[qid == query].max() for query in qid[test])
        assert (np.bincount(qid[test])[qid[test]] == 10).all()


def test_shuffled_rows_of_a_series_report_what_later_rows_give():
    found = []
    for seed in range(3):
        X, y = series(7000, seed)
        rows = np.random.default_rng(seed).permutation(4000)
        model = MetricEnsembleClassifier().fit(X.iloc[rows], y[rows], time=X["date"].iloc[rows])
        found.append(
            (model.best_score_, model.score(X[4000:], y[4000:]), 2 * y[4000:].mean() / (1 + y[4000:].mean()))
        )
    reported, later, of_flagging_all = np.mean(found, axis=0)
    assert reported == pytest.approx(later, abs=0.1) and later > of_flagging_all
    with pytest.warns(UserWarning, match="close in 'date'.* time="):
        assert MetricEnsembleClassifier(cv=2).fit(X.iloc[rows], y[rows]).best_score_ > later + 0.25


@pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier])
@pytest.mark.parametrize(
    "form",
    [
        lambda days: days.to_series(index=range(len(days))),
        lambda days: days.tz_localize("Asia/Tokyo"),
        lambda days: list(days.date),
        lambda days: days.strftime("%d %b %Y").to_numpy(),
        lambda days: pl.Series(days.to_numpy()),
        lambda days: days.to_period("D"),
    ],
    ids=["series", "zoned", "dates", "text", "polars", "periods"],
)
def test_the_order_of_the_rows_and_the_type_of_time_change_nothing(kind, form):
    (X, y), day = gauss(400), np.arange(400) // 4
    rows = np.random.default_rng(0).permutation(400)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(day[rows], "D")
    expected = kind().fit(X, y, time=day).decision_function(X)
    assert kind().fit(X[rows], y[rows], time=form(days)).decision_function(X) == pytest.approx(
        expected, abs=1e-3
    )


@every
def test_time_goes_with_groups_weights_and_a_confidence_level(kind):
    (X, y), fresh = gauss(1500), gauss(20_000, 1)
    sure, rows = Constraint("recall", at_least=0.8, confidence=0.95), np.arange(1500)
    model = kind(metric="specificity", constraint=sure, cv=3)
    model.fit(X, y, 1 + rows % 2, groups=rows % 7 + 7 * (rows // 50), time=rows // 10)
    assert 0.8 < model.predict(fresh[0])[fresh[1] == 1].mean() < 0.97


def test_a_series_is_worth_fewer_observations():
    X, y = series(4000, 0)
    model = PluginClassifier(constraint=Constraint("recall", at_least=0.5)).fit(X[["x0"]], y, time=X["date"])
    (record,) = model.constraints_
    if_independent = np.sqrt(record["value"] * (1 - record["value"]) / y[667:].sum())
    assert record["standard_error"] > 2 * if_independent


@pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier])
def test_time_is_routed_through_a_pipeline_and_a_cross_validation(kind):
    (X, y), time = gauss(400), np.random.default_rng(0).permutation(400)
    with sklearn.config_context(enable_metadata_routing=True):
        last = kind().set_fit_request(time=True)
        pipeline = make_pipeline(StandardScaler(), last)
        found = cross_validate(
            pipeline, X, y, cv=KFold(2), params={"time": time}, scoring="f1", return_estimator=True
        )
    direct = kind().fit(StandardScaler().fit_transform(X[200:]), y[200:], time=time[200:])
    assert found["estimator"][0][-1].best_score_ == direct.best_score_


def late_class(n, start, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    y[(np.arange(n) >= start * n) & (rng.random(n) < 1 / 3)] = 2
    return rng.normal(size=(n, 6)) + 1.5 * np.eye(6)[y], y


@every
@pytest.mark.parametrize("start", [7 / 8, 0.82], ids=["in no fold", "a few rows in the last"])
@pytest.mark.parametrize("as_labels", [False, True], ids=["classes", "labels"])
def test_a_class_that_comes_late_is_learnt_and_does_not_take_over(kind, start, as_labels):
    (X, y), (X_fresh, y_fresh) = late_class(2400, start, 0), late_class(5000, 0, 1)
    y, y_fresh = (np.eye(3, dtype=int)[one] if as_labels else one for one in (y, y_fresh))
    model = kind(metric="f1_macro", cv=TimeSeriesSplit(5)).fit(X, y)
    true = model.score(X_fresh, y_fresh)
    assert true > 0.6 and model.best_score_ < true + 0.05


def late_pattern(n, start, seed):
    rng = np.random.default_rng(seed)
    X, is_late = rng.normal(size=(n, 5)), np.arange(n) >= start * n
    is_second = is_late & (X[:, 1] > 0.8)
    y = 1 * ((X[:, 0] + 0.3 * rng.normal(size=n) > 1) | is_second)
    return np.column_stack([X, is_late]), y, is_second & (X[:, 0] < 0.5)


@pytest.mark.parametrize("seed", range(2))
def test_a_pattern_that_comes_late_is_learnt(seed):
    (X, y, _), (X_fresh, _, region) = late_pattern(2400, 5 / 6, seed), late_pattern(5000, 0, 9)
    assert MetricEnsembleClassifier(cv=TimeSeriesSplit(5)).fit(X, y).predict(X_fresh)[region].mean() > 0.7


@every
@pytest.mark.parametrize(
    ("time", "cv", "message"),
    [
        (
            np.where(np.arange(100) == 7, np.nan, np.arange(100)),
            5,
            "time has 1 missing values, the first in row 8",
        ),
        (pd.to_datetime([None, *["2024-01-01"] * 99]), 5, "time has 1 missing"),
        (np.arange(99), 5, "time has 99 values for 100 rows"),
        (np.arange(100) % 5, 5, "5 distinct moments, but 5 forward folds need 6"),
        (np.zeros(100), 0.3, "1 distinct moments"),
        (np.array(["soon", "later"] * 50), 5, "'time' holds dates"),
        (np.arange(100), KFold(3), "both say how to split"),
    ],
)
def test_a_bad_time_is_named_and_leaves_no_model(kind, time, cv, message):
    model = kind(cv=cv)
    with pytest.raises(ValueError, match=message):
        model.fit(*gauss(100), time=time)
    assert not [name for name in vars(model) if name.endswith("_")]
