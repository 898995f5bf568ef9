"""Rows as people have them: copies, weights, few positives, small groups and series.

benchmarks/rows.py runs the same cases on more samples.
"""

import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, sparse
from scipy.stats import binomtest, norm
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier

import lfrac
from lfrac import Constraint, MetricClassifier, MetricEnsembleClassifier, PluginClassifier, metrics
from lfrac.decisions.dependence import find_copies
from lfrac.decisions.goals import Goal
from lfrac.decisions.targets import Target
from lfrac.decisions.uncertainty import report

both = pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier])
every = pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier, MetricEnsembleClassifier])
quiet = pytest.mark.filterwarnings("ignore")
NEAREST = partial(PluginClassifier, KNeighborsClassifier(1))


def gauss(n, d=8, p=0.15, shift=1.0, seed=0):
    rng = np.random.default_rng(seed)
    y, X = (rng.random(n) < p).astype(int), rng.standard_normal((n, d))
    X[:, :4] += shift * y[:, None]
    return X, y


def copies_in(X, y):
    original = find_copies(X, y)
    return 0 if original is None else len(y) - len(np.unique(original))


@given(st.lists(st.integers(1, 4), min_size=60, max_size=60), st.integers(1, 6), st.integers(0, 9))
def test_copies_of_measured_rows_are_found_in_any_order(counts, columns, seed):
    X, y = gauss(60, columns, seed=seed)
    rows = np.random.default_rng(seed).permutation(np.arange(60).repeat(counts))
    assert copies_in(X[rows], y[rows]) == sum(counts) - 60


def mixed(X):
    words = np.array(["a", "b", "c", None])[np.arange(len(X)) % 4]
    return pd.DataFrame({"x": X[:, 0], "gap": np.where(X[:, 1] > 0, X[:, 1], np.nan), "word": words})


@pytest.mark.parametrize(
    "form",
    [
        np.float32,
        sparse.csr_array,
        mixed,
        lambda X: pl.from_pandas(mixed(X)),
        lambda X: np.array([f"one short text {x}" for x in X[:, 0]], object),
        lambda X: np.floor(4 * X).astype(int),
        lambda X: np.column_stack([X[:, :2], np.zeros((len(X), 40))]),
    ],
    ids=["single", "sparse", "pandas", "polars", "text", "whole", "zeros"],
)
def test_copies_are_found_in_any_input(form):
    (X, y), rows = gauss(300), np.r_[:300, :90]
    X = form(X)
    assert copies_in(X.iloc[rows] if hasattr(X, "iloc") else X[rows], y[rows]) == 90


def test_copies_may_differ_in_an_id():
    (X, y), rows = gauss(300), np.r_[:300, :90]
    table = mixed(X).iloc[rows].assign(line=np.arange(390), key=[f"k{k}" for k in range(390)])
    assert copies_in(table, y[rows]) == 90


def test_rows_that_are_equal_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    codes, y = rng.integers(6, size=(2000, 4)), rng.integers(2, size=2000)
    products, bought = rng.normal(size=(300, 5)), rng.integers(300, size=2000)
    assert copies_in(codes, codes.sum(axis=1) % 2) == 0  # common values
    assert copies_in(products[bought], y) == 0  # labels that differ
    assert copies_in(products[bought % 12], bought % 2) == 0  # few distinct rows
    idle = np.arange(2000) < 500
    assert (
        copies_in(rng.normal(size=(2000, 5)) * ~idle[:, None] + np.pi, (np.arange(2000) > 1900) * 1) == 0
    )  # a row of defaults
    assert copies_in(codes.repeat(3, axis=0), y.repeat(3)) == 4000


@pytest.mark.parametrize("kind", [NEAREST, MetricEnsembleClassifier])
def test_parity_is_still_learnt(kind):
    X = np.random.default_rng(0).integers(2, size=(2000, 3))
    model = kind().fit(X, X.sum(axis=1) % 2)
    assert model.n_copies_ == 0 and model.best_score_ == model.score(X, X.sum(axis=1) % 2) == 1


@pytest.mark.parametrize("kind", [NEAREST, MetricEnsembleClassifier])
def test_copies_do_not_flatter_and_the_user_is_told(kind):
    (X, y), fresh = gauss(600, shift=0.5), gauss(5000, shift=0.5, seed=1)
    with pytest.warns(UserWarning, match="1,200 of the 1,800 rows are copies"):
        model = kind().fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert model.n_copies_ == 1200 and model.best_score_ < model.score(*fresh) + 0.08


def test_oversampling_is_said_to_change_the_balance():
    X, y = gauss(400, p=0.1)
    rows = np.r_[:400, np.flatnonzero(y).repeat(4)]
    with pytest.warns(UserWarning, match=f"from {y.mean():.1%} to the {y[rows].mean():.1%}"):
        PluginClassifier().fit(X[rows], y[rows])


@both
@quiet
def test_copies_are_weights(kind):
    (X, y), counts = gauss(600), np.arange(600) % 3 + 1
    model = partial(kind, constraint=Constraint("recall", at_least=0.7, confidence=0.9))
    copied, weighted = model().fit(X.repeat(counts, axis=0), y.repeat(counts)), model().fit(X, y, counts)
    assert copied.decision_function(X) == pytest.approx(weighted.decision_function(X), abs=1e-3)
    for key in ("value", "standard_error", "rows"):
        assert copied.constraints_[0][key] == pytest.approx(weighted.constraints_[0][key], abs=0.02)


@quiet
def test_groups_and_a_splitter_have_the_last_word():
    X, y = (np.concatenate([part] * 3) for part in gauss(200, shift=0))
    assert NEAREST(cv=KFold(3)).fit(X, y).best_score_ == 1
    assert NEAREST().fit(X, y, groups=np.arange(600)).best_score_ > 0.9


@quiet
def test_copies_add_nothing_to_given_scores_or_to_a_comparison():
    X, y = gauss(300, shift=0.5)
    sure = Constraint("recall", at_least=0.7, confidence=0.95)
    once, thrice = ((y.repeat(k), X[:, 0].repeat(k), "specificity") for k in (1, 3))
    assert lfrac.best_threshold(*thrice, constraint=sure) == lfrac.best_threshold(*once, constraint=sure)
    widths = [np.ptp(lfrac.operating_point(*rows[:2]).value_interval) for rows in (once, thrice)]
    assert widths[1] == pytest.approx(widths[0], rel=0.15)
    result = lfrac.compare(X.repeat(3, axis=0), y.repeat(3), methods=[KNeighborsClassifier(1)])
    assert result.table["mean"].item() < 0.4 and "600 of the 900 rows are copies" in repr(result)


@every
@pytest.mark.parametrize("scale", [2.0**-12, 2.0**10])
def test_the_scale_of_the_weights_changes_nothing(kind, scale):
    (X, y), weight = gauss(300), np.random.default_rng(0).uniform(1, 5, 300)
    model = partial(kind, constraint=Constraint("recall", at_least=0.6, confidence=0.8))
    plain, scaled = model().fit(X, y, weight), model().fit(X, y, scale * weight)
    assert scaled.decision_function(X) == pytest.approx(plain.decision_function(X), abs=1e-4)
    assert scaled.constraints_[0]["standard_error"] == pytest.approx(plain.constraints_[0]["standard_error"])


def test_with_one_weight_for_each_class_the_test_is_exact():
    rng = np.random.default_rng(0)
    y = rng.random(1500) < 0.3
    scores, weight = rng.normal(3.0 * y), np.where(y, 1, 9)
    cut = partial(lfrac.best_threshold, y, scores)
    recall = Constraint("recall", at_least=0.8, confidence=0.95)
    assert cut("specificity", constraint=recall, sample_weight=weight) == cut(
        "specificity", constraint=recall
    )
    half, matching = (Constraint("precision", at_least=bound, confidence=0.95) for bound in (0.5, 0.9))
    threshold = cut("recall", constraint=half, sample_weight=weight).threshold
    assert threshold == cut("recall", constraint=matching).threshold
    hits = y[scores > threshold]
    assert binomtest(int(hits.sum()), len(hits), 0.9, alternative="greater").pvalue <= 0.05


def test_a_confidence_level_holds_under_survey_weights():
    rng, sure, broken = np.random.default_rng(0), Constraint("recall", at_least=0.8, confidence=0.95), []
    for _ in range(600):
        y = rng.random(600) < 0.25
        weight = 100 * rng.lognormal(0, 1, 600)
        with suppress(ValueError):
            found = lfrac.best_threshold(y, rng.normal(1.5 * y), constraint=sure, sample_weight=weight)
            broken.append(norm.sf(found.threshold - 1.5) < 0.8)
    assert len(broken) > 550 and 0.005 < np.mean(broken) <= 0.07


def test_an_interval_counts_the_rows_and_not_their_weights():
    X, y = gauss(400)
    plain, heavy = (lfrac.operating_point(y, X[:, 0], sample_weight=np.full(400, k)) for k in (1, 1024))
    assert heavy.value_interval == pytest.approx(plain.value_interval)


@quiet
def test_few_positives_do_not_flatter():
    X_fresh, y_fresh = gauss(20_000, p=0.02, seed=999)
    model = FrozenEstimator(LogisticRegression().fit(*gauss(300, seed=998)))
    fits = [PluginClassifier(model).fit(*gauss(400, p=0.02, seed=seed)) for seed in range(60)]
    true = np.mean([fit.score(X_fresh, y_fresh) for fit in fits])
    assert np.mean([fit.best_score_ for fit in fits]) == pytest.approx(true, abs=0.05)
    assert np.mean([np.nanmax(fit.curve_["value"]) for fit in fits]) > true + 0.08


@both
def test_a_small_group_is_named_and_its_gap_is_not_flattered(kind):
    def sample(n, seed):
        rng = np.random.default_rng(seed + 100)
        (X, y), group = gauss(n, 4, 0.2, seed=seed), rng.choice(list("abc"), n, p=[0.6, 0.34, 0.06])
        return np.column_stack([X, (group[:, None] == list("bc")) + rng.normal(0, 0.3, (n, 2))]), y, group

    (X_fresh, y_fresh, fresh), gaps = sample(30_000, 99), []
    for seed in range(3):
        X, y, group = sample(1000, seed)
        with pytest.warns(UserWarning, match="Too few rows to show .* groups? 'c'"):
            model = kind(constraint=Constraint("recall", max_gap=0.05)).fit(X, y, sensitive_features=group)
        found = pd.Series(model.predict(X_fresh)[y_fresh == 1]).groupby(fresh[y_fresh == 1]).mean()
        *_, smallest = model.constraints_
        gaps.append([smallest["gap"], np.ptp(found)])
        assert 0.07 < smallest["standard_error"] < 0.2
    reported, true = np.mean(gaps, axis=0)
    assert true - 0.02 < reported < true + 0.15


@pytest.mark.parametrize("function", [lfrac.best_threshold, lfrac.operating_point])
def test_a_small_group_is_named_for_given_scores_too(function):
    (X, y), floor = gauss(9000), Constraint("recall", at_least=0.6, per_group=True)
    with pytest.warns(UserWarning, match="in the group 'few':"):
        function(
            y, X[:, 0], constraint=floor, sensitive_features=np.where(np.arange(9000) < 60, "few", "many")
        )


def test_a_gap_that_was_closed_on_these_rows_is_reported_as_their_noise_leaves_it():
    y, group, flags = np.ones(200, bool), np.arange(200) % 2, np.arange(200)[None] < 100
    parity = Constraint("recall", max_gap=0.01)
    goal = Goal.of(metrics.resolve("f1"), Target.of_two(y), None, parity, sensitive_features=group)
    _, first, second = report(goal, flags, chosen=flags)
    differences = np.subtract(*np.random.default_rng(0).binomial(100, 0.5, (2, 10_000))) / 100
    assert abs(first["value"] - second["value"]) == pytest.approx(np.abs(differences).mean(), rel=0.1)
    assert first["gap_error"] == pytest.approx(np.abs(differences).std(), rel=0.1)


def test_the_standard_error_of_a_constraint_is_that_of_new_samples():
    model, loose = FrozenEstimator(LogisticRegression().fit(*gauss(300))), Constraint("recall", at_least=0.1)
    plugin = PluginClassifier(model, constraint=loose, thresholds=[0.3])
    weights = np.random.default_rng(0).lognormal(0, 0.7, (100, 500))
    found = pd.DataFrame(plugin.fit(*gauss(500, seed=k), weights[k]).constraints_[0] for k in range(100))
    assert found["standard_error"].mean() == pytest.approx(found["value"].std(), rel=0.2)


@pytest.mark.parametrize(
    "base",
    [LogisticRegression(class_weight="balanced"), ExtraTreesClassifier(3, random_state=0)],
    ids=["balanced", "overconfident"],
)
def test_a_price_column_does_not_trust_the_probabilities(base):
    (X, y), (fresh, y_fresh) = (gauss(n, p=0.05, shift=0.5, seed=n) for n in (4000, 40_000))
    X, fresh = (pd.DataFrame(rows).add_prefix("x").assign(amount=5.0) for rows in (X, fresh))
    model = PluginClassifier(base, metrics.cost(fp=1, fn="amount")).fit(X, y)
    assert -model.score(fresh, y_fresh) < 1.02 * 5 * y_fresh.mean()
    assert model.predict_proba(fresh)[:, 1].mean() == pytest.approx(0.05, abs=0.01)


@every
def test_no_estimator_is_worse_than_flagging_every_row_when_a_miss_is_dear(kind):
    metric, (X, y) = metrics.cost(fp=1, fn=3000), gauss(50_000, seed=99)
    costs = [-kind(metric=metric, cv=3).fit(*gauss(500, seed=seed)).score(X, y) for seed in range(3)]
    assert np.mean(costs) <= 1.03 * (1 - y.mean())


@both
def test_a_series_draws_a_warning_and_sorted_rows_do_not(kind):
    series = signal.lfilter([1], [1, -0.95], np.random.default_rng(0).normal(size=(7, 1000))).T
    X, y = series[:, :6], series[:, 6] > 2
    with pytest.warns(UserWarning, match="cv=TimeSeriesSplit"):
        kind().fit(X, y)
    assert "as in a series" in repr(lfrac.compare(X, y, methods=["logistic"], splits=2))
    with warnings.catch_warnings(action="error"):
        kind(cv=TimeSeriesSplit(3)).fit(X, y)
        X, y = gauss(1000, shift=2)
        for order in (np.argsort(y), np.argsort(X[:, 0])):
            kind().fit(X[order], y[order])
