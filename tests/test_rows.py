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
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier

import lfrac
from lfrac import Constraint, MetricClassifier, MetricEnsembleClassifier, PluginClassifier, metrics
from lfrac.decisions.goals import Goal
from lfrac.decisions.sample import Sample
from lfrac.decisions.splits import split
from lfrac.decisions.table_warnings import features
from lfrac.decisions.targets import Target
from lfrac.decisions.uncertainty import report
from lfrac.schema import Schema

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
    table = features(X, Schema.of(X, y) if hasattr(X, "columns") else None)
    return Sample.of(Target.of_two(y == 1), X=table).n_copies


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


def test_equal_rows_are_no_copies_if_their_labels_differ_or_few_rows_are_distinct():
    rng = np.random.default_rng(0)
    products, bought, y = rng.normal(size=(300, 5)), rng.integers(300, size=2000), rng.integers(2, size=2000)
    assert copies_in(products[bought], y) == 0
    assert copies_in(products[bought % 12], bought % 2) == 0
    assert copies_in(products[bought], bought % 2) == 2000 - len(set(bought))


def test_a_row_of_defaults_is_no_copy_and_leaves_a_confidence_level_within_reach():
    X, y = gauss(2000, shift=1.5)
    X[np.flatnonzero(y == 0)[:500]] = 0
    sure = Constraint("precision", at_least=0.8, confidence=0.95)
    model = PluginClassifier(metric="recall", constraint=sure).fit(X, y)
    assert model.n_copies_ == 0 and model.best_score_ > 0.7
    rare = np.flatnonzero(y)[:10]
    assert copies_in(*(part[np.r_[:2000, rare.repeat(100)]] for part in (X, y))) == 1000


def orders(n, flipped, seed):
    """The product decides the label."""
    rng, shop = np.random.default_rng(seed), np.random.default_rng(99)
    price, is_returned = shop.uniform(5, 200, 300).round(2), shop.random(300) < 0.3
    product = rng.integers(300, size=n)
    table = pd.DataFrame({"name": [f"item {k}" for k in product], "price": price[product]})
    return table, 1 * (is_returned[product] ^ (rng.random(n) < flipped))


@pytest.mark.parametrize("flipped", [0.02, 0.005])
def test_independent_orders_of_the_same_products_are_learnt_without_a_warning(flipped):
    with warnings.catch_warnings(action="error"):
        model = MetricEnsembleClassifier().fit(*orders(3000, flipped, 0))
    true = model.score(*orders(5000, flipped, 1))
    assert model.n_copies_ == 0 and true > 0.94 and model.best_score_ == pytest.approx(true, abs=0.03)


def test_where_no_rule_can_tell_the_warning_says_how_to_choose():
    X, y = orders(3000, 0, 0)
    with pytest.warns(UserWarning, match="its own value of groups="):
        PluginClassifier().fit(X[["price"]], y)
    assert NEAREST().fit(X[["price"]], y, groups=np.arange(3000)).best_score_ > 0.97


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


@pytest.mark.parametrize("are_copies", [True, False])
def test_oversampling_is_said_to_change_the_balance(are_copies):
    X, y = gauss(400, p=0.1)
    if not are_copies:  # Some equal rows differ in their label.
        X[np.flatnonzero(y)[:3]] = X[np.flatnonzero(y == 0)[:3]]
    rows = np.r_[:400, np.flatnonzero(y).repeat(4)]
    with pytest.warns(
        UserWarning, match=f"class 1 seems oversampled.* from {y.mean():.1%} to the {y[rows].mean():.1%}"
    ):
        model = PluginClassifier().fit(X[rows], y[rows])
    assert bool(model.n_copies_) == are_copies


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
@pytest.mark.parametrize(
    "cv", [KFold(3), StratifiedKFold(5, shuffle=True, random_state=0), TimeSeriesSplit(3), 0.3]
)
def test_copies_stay_together_under_any_splitter_unless_groups_say_otherwise(cv):
    X, y = (np.concatenate([part] * 3) for part in gauss(300, shift=0))
    assert NEAREST(cv=cv).fit(X, y).best_score_ < 0.4
    assert NEAREST().fit(X, y, groups=np.arange(900)).best_score_ > 0.9


def test_tied_scores_are_no_copies():
    rng = np.random.default_rng(0)
    scores = rng.random(150)[rng.integers(150, size=5000)]
    y = (scores > 0.7) ^ (rng.random(5000) < 0.01)
    sure = Constraint("precision", at_least=0.95, confidence=0.95)
    assert lfrac.best_threshold(y, scores, "recall", constraint=sure).value > 0.95


@quiet
def test_copies_add_nothing_to_a_comparison():
    X, y = gauss(300, shift=0.5)
    result = lfrac.compare(X.repeat(3, axis=0), y.repeat(3), methods=[KNeighborsClassifier(1)])
    assert result.table["mean"].item() < 0.4 and "600 of the 900 rows are copies" in repr(result)


def test_only_noisy_rows_that_equal_a_clean_one_are_left_out():
    """Each note has a word that no other has, which the members' features drop."""
    X, y = gauss(400)
    table = pd.DataFrame(
        {"x": X[:, 0].round(), "note": [f"the order of word{k * 7919 % 400}x was sent" for k in range(400)]}
    )
    clean, shared = table[:100], pd.concat([table[100:], table[:10]])
    model = MetricEnsembleClassifier(cv=2).fit(shared, y[shared.index], X_val=clean, y_val=y[:100])
    assert model.n_shared_ == 10


def test_the_rows_of_a_table_of_counts_share_a_fold_and_the_user_is_told_to_repeat_them():
    rng = np.random.default_rng(0)
    codes = rng.integers(6, size=(20_000, 3))
    y = 1 * (rng.random(20_000) < np.where(codes[:, 0] > 3, 0.8, 0.1))
    counted = pd.DataFrame(codes).assign(y=y).value_counts().reset_index()
    X_counted = counted[[0, 1, 2]].to_numpy()
    with pytest.warns(UserWarning, match="table of counts.* repeat each row"):
        model = MetricEnsembleClassifier().fit(X_counted, counted["y"], counted["count"])
    assert model.n_copies_ == 0 and model.score(codes, y) > 0.78
    sample = Sample.of(Target.of_two(counted["y"].to_numpy() == 1), X=X_counted)
    for train, test in split(sample, 5, 0):
        assert not set(map(tuple, X_counted[train])) & set(map(tuple, X_counted[test]))
    assert model.best_score_ == pytest.approx(model.score(codes, y), abs=0.04)


@every
def test_weights_never_choose_the_positive_class(kind):
    X, y = gauss(300)
    with warnings.catch_warnings(action="error"):
        model = kind(cv=2).fit(X, np.where(y, "fraud", "ok"), np.where(y, 20, 1))
    assert model.pos_label_ == "fraud"


@pytest.mark.parametrize(
    "metric", [metrics.precision_at_k(20), metrics.recall_at_k(20), "ndcg", "map", "mrr"]
)
@given(scale=st.floats(1e-6, 1e6), counts=st.booleans())
def test_the_scale_of_the_weights_changes_no_ranking_metric(metric, scale, counts):
    X, y = gauss(200)
    weight = np.arange(200) % 3 + 1.0 if counts else np.ones(200)
    rows = np.arange(200).repeat(weight.astype(int))
    expected = lfrac.score(metric, y[rows], X[rows, 0])
    assert lfrac.score(metric, y, X[:, 0], sample_weight=scale * weight) == pytest.approx(expected)


@both
def test_the_top_k_is_cut_alike_under_weights_of_any_scale(kind):
    (X, y), weight = gauss(400), np.random.default_rng(1).uniform(1, 3, 400)
    fits = [kind(metric=metrics.precision_at_k(20)).fit(X, y, scale * weight) for scale in (1, 2.0**-9)]
    assert (fits[0].predict(X) == fits[1].predict(X)).all() and 12 < fits[0].predict(X).sum() < 28


@pytest.mark.parametrize("cv", [0.2, 5])
def test_splits_of_groups_are_stratified(cv):
    groups = np.arange(300) // 10
    y = np.isin(groups, [3, 11, 25]) & (np.arange(300) % 10 < 3)
    for seed in range(30):
        for train, test in split(Sample.of(Target.of_two(y), groups=groups), cv, seed):
            assert y[train].any() and y[test].any() and not set(groups[train]) & set(groups[test])


def test_groups_are_split_when_the_classes_are_of_one_size():
    assert len(split(Sample.of(Target.of_two(np.arange(40) % 2 == 1), groups=np.arange(40) // 10), 5, 0)) == 4


def test_a_group_for_each_row_gives_the_splits_of_no_groups():
    target = Target.of_two(gauss(500)[1] == 1)
    plain, grouped = (split(Sample.of(target, groups=groups), 5, 0) for groups in (None, np.arange(500)))
    assert [one.test.tolist() for one in plain] == [one.test.tolist() for one in grouped]


@every
@pytest.mark.parametrize("scale", [2.0**-12, 2.0**10])
def test_the_scale_of_the_weights_changes_nothing(kind, scale):
    (X, y), weight = gauss(300), np.random.default_rng(0).uniform(1, 5, 300)
    model = partial(kind, constraint=Constraint("recall", at_least=0.6, confidence=0.8))
    plain, scaled = model().fit(X, y, weight), model().fit(X, y, scale * weight)
    assert scaled.decision_function(X) == pytest.approx(plain.decision_function(X), abs=1e-4)
    assert scaled.constraints_[0]["standard_error"] == pytest.approx(plain.constraints_[0]["standard_error"])


@pytest.mark.parametrize(
    "model",
    [PluginClassifier(LogisticRegression()), MetricEnsembleClassifier(estimators=[LogisticRegression()])],
)
def test_the_scale_of_the_weights_changes_nothing_for_a_users_own_model(model):
    X, y = gauss(300)
    plain, scaled = (model.fit(X, y, np.full(300, weight)).decision_function(X) for weight in (1, 1 / 300))
    assert scaled == pytest.approx(plain, abs=1e-6)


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
    goal = Goal.of(metrics.resolve("f1"), Sample(Target.of_two(y)), parity, sensitive_features=group)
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
    with pytest.warns(UserWarning, match="as in a time series.*time="):
        kind().fit(X, y)
    assert "as in a time series" in repr(lfrac.compare(X, y, methods=["logistic"], splits=2))
    with warnings.catch_warnings(action="error"):
        kind(cv=TimeSeriesSplit(3)).fit(X, y)
        X, y = gauss(1000, shift=2)
        for order in (np.argsort(y), np.argsort(X[:, 0])):
            kind().fit(X[order], y[order])


@pytest.mark.parametrize("refit", [True, False])
def test_training_rows_are_never_reported_as_held_out(refit):
    X, rows = gauss(100, shift=0)[0], np.arange(100)
    assert np.isnan(NEAREST("roc_auc", refit=refit).fit(X, rows < 20, groups=rows // 20).best_score_)


@given(st.integers(0, 99), st.integers(2, 4), st.integers(2, 6))
def test_the_folds_of_independent_rows_are_scikit_learns(seed, n_classes, n_folds):
    y = np.random.default_rng(seed).permutation(np.arange(103) % 7 % n_classes)
    ours = split(Sample(Target.of(y, metrics.resolve("accuracy"))), n_folds, seed)
    theirs = StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(y, y)
    assert [one.test.tolist() for one in ours] == [test.tolist() for _, test in theirs]


@quiet
def test_given_thresholds_hold_when_rows_are_set_aside():
    sure, tried = Constraint("precision", at_least=0.6, confidence=0.9), [0.3, 0.5, 0.7, 0.9]
    neighbours = KNeighborsClassifier(5, weights="distance")
    model = PluginClassifier(neighbours, "recall", constraint=sure, thresholds=tried).fit(
        *gauss(1500, shift=1.5)
    )
    assert model.estimator_.n_samples_fit_ < 1500 and round(model.threshold_, 9) in tried


def test_one_tiny_weight_does_not_turn_the_others_into_counts():
    (X, y), weight = gauss(200), np.append(1e-30, np.ones(199))
    expected = lfrac.score(metrics.precision_at_k(20), y[1:], X[1:, 0])
    assert lfrac.score(metrics.precision_at_k(20), y, X[:, 0], sample_weight=weight) == pytest.approx(
        expected, abs=0.01
    )
