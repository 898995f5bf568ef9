"""MetricClassifier and PluginClassifier: folds, candidates, thresholds and constraints."""

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GroupKFold,
    RepeatedStratifiedKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import lfrac
from lfrac import Constraint, MetricClassifier, PluginClassifier, metrics, score
from lfrac.decisions.sample import Sample
from lfrac.decisions.splits import split
from lfrac.decisions.targets import Target

both = pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier])


@pytest.fixture(scope="module")
def halves(phoneme):
    X, X_test, y, y_test = train_test_split(*phoneme, test_size=0.5, stratify=phoneme[1], random_state=0)
    return (X, y), (X_test, y_test)


@pytest.mark.parametrize("metric", ["f1", "jaccard", "mcc", "gmean", metrics.cost(fp=1000, fn=3000)], ids=str)
def test_training_the_weights_beats_a_threshold_where_the_logistic_model_is_wrong(halves, metric):
    train, test = halves
    model = MetricClassifier(metric).fit(*train)
    assert model.score(*test) > PluginClassifier(metric=metric).fit(*train).score(*test)
    (chosen,) = (candidate for candidate in model.candidates_ if candidate["chosen"])
    assert chosen["name"] == model.chosen_ and chosen["gain"] > chosen["gain_error"] > 0
    assert abs(abs(model.score(*test)) - model.best_score_) < 4 * chosen["standard_error"]


def test_out_of_fold_values_are_honest_on_noise():
    rng = np.random.default_rng(0)
    model = MetricClassifier("accuracy").fit(rng.normal(size=(400, 150)), np.arange(400) % 2)
    for candidate in model.candidates_:
        assert candidate["value"] < 0.58
        assert candidate["standard_error"] == pytest.approx(np.sqrt(0.25 / 400), rel=0.03)


def test_the_unit_of_a_cost_does_not_matter(german):
    cheap, dear = (
        MetricClassifier(metrics.cost(fp=unit, fn=4 * unit)).fit(*german) for unit in (2.0**-10, 2.0**20)
    )
    assert cheap.coef_ == pytest.approx(dear.coef_, rel=1e-3, abs=1e-6)


def test_a_function_of_labels_takes_adaptive_surrogates(german):
    model = MetricClassifier(lambda y, p: score("f1", y, p), cv=3).fit(*german)
    assert [candidate["name"] for candidate in model.candidates_] == ["threshold", "adaptive"]
    assert all(0.5 < c["value"] < 0.9 and 0 < c["standard_error"] < 0.2 for c in model.candidates_)
    assert model.score(*german) > 0.58


def test_queries_stay_together_in_the_folds(german):
    qid = np.arange(1000) // 20
    assert MetricClassifier("map", cv=2).fit(*german, qid=qid).score(*german, qid=qid) > 0.65
    pairs = split(Sample.of(Target.of_two(german[1] == 1), qid=qid), 5, 0)
    assert len(pairs) == 5 and not any(set(qid[train]) & set(qid[test]) for train, test in pairs)


def test_stopping_early_warns(phoneme):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        MetricClassifier(max_iter=1).fit(*phoneme)


def test_the_plug_in_threshold_is_the_best_for_the_pooled_scores(german):
    (X, y), cv = german, StratifiedKFold(4, shuffle=True, random_state=1)
    base = make_pipeline(StandardScaler(), LinearSVC())
    scores, model = (
        cross_val_predict(base, X, y, cv=cv, method="decision_function"),
        PluginClassifier(base, cv=cv).fit(X, y),
    )
    assert (model.threshold_, np.nanmax(model.curve_["value"])) == pytest.approx(
        lfrac.best_threshold(y, scores)
    )
    each = [lfrac.best_threshold(y[test], scores[test]).threshold for _, test in cv.split(X, y)]
    assert model.fold_thresholds_ == pytest.approx(each) and model.threshold_std_ == pytest.approx(
        np.std(each, ddof=1)
    )
    curve = pd.DataFrame(model.curve_)[::100]
    assert [score("f1", y, scores > t) for t in curve["threshold"]] == pytest.approx(curve["value"])
    assert not hasattr(model, "predict_proba") and hasattr(PluginClassifier(), "predict_proba")


def test_a_frozen_estimator_is_not_refitted(german):
    X, y = german
    base = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[:500], y[:500])
    before = base.predict_proba(X)
    model = PluginClassifier(FrozenEstimator(base)).fit(X[500:], y[500:])
    assert (model.predict_proba(X) == before).all()
    assert model.threshold_ == lfrac.best_threshold(y[500:], before[500:, 1]).threshold


def test_the_plug_in_passes_text_through_and_refuses_weights_it_cannot_use(heart):
    texts, y = ["buy now", "see you", "lunch soon"] * 10, ["spam", "tea", "tea"] * 10
    model = PluginClassifier(make_pipeline(CountVectorizer(), LogisticRegression())).fit(
        texts, y, np.ones(30)
    )
    assert model.predict(["buy now", "lunch"]).tolist() == ["spam", "tea"]
    with pytest.raises(ValueError, match="cannot honour sample_weight"):
        PluginClassifier(KNeighborsClassifier()).fit(*heart, sample_weight=np.ones(270))


def test_time_order_pools_only_the_tested_rows(german):
    curve = PluginClassifier(cv=TimeSeriesSplit(4)).fit(*german).curve_
    assert (curve["tp"][-1], curve["fp"][-1]) == (german[1][200:].sum(), 800 - german[1][200:].sum())


@both
@pytest.mark.parametrize(
    "cv",
    [GroupKFold(3), TimeSeriesSplit(3), RepeatedStratifiedKFold(n_repeats=2, random_state=0), 3],
    ids=str,
)
def test_any_splitter(kind, german, cv):
    groups = np.arange(1000) // 10 if isinstance(cv, GroupKFold | int) else None
    assert 0.55 < kind(cv=cv).fit(*german, groups=groups).best_score_ < 0.66


@both
def test_workers_do_not_change_the_numbers(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(260_000 if kind is MetricClassifier else 500, 3))
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=len(X)) > 2
    assert (kind(n_jobs=2).fit(X, y).decision_function(X) == kind().fit(X, y).decision_function(X)).all()


@both
@pytest.mark.parametrize(
    ("metric", "name", "bound"),
    [
        ("recall", "precision", {"at_least": 0.65}),
        ("f1", "positive_rate", {"at_most": 0.05}),
        ("recall", "specificity", {"at_least": 0.9}),
    ],
)
def test_a_constraint_binds_and_confidence_adds_a_margin(kind, halves, metric, name, bound):
    if name == "precision":
        halves, bound = (
            [[part[k::2] for part in lfrac.load_dataset("spambase")] for k in (0, 1)],
            {"at_least": 0.87},
        )
    (train, (X, y)), (limit,) = halves, bound.values()
    plain, safe = (
        kind(metric=metric, constraint=Constraint(name, **bound, confidence=c)).fit(*train)
        for c in (None, 0.99)
    )
    reached, safer = (score(name, y, model.predict(X)) for model in (plain, safe))
    assert reached == pytest.approx(limit, abs=0.025) and plain.score(X, y) > safe.score(X, y) > 0.1
    assert safer > max(limit, reached) if "at_least" in bound else safer < min(limit, reached)


@both
def test_an_impossible_constraint_reports_the_closest_value(kind):
    X, y = np.repeat([[0], [1]], 50, axis=0), np.append(np.arange(50) < 5, np.arange(50) < 30)
    with pytest.raises(ValueError, match=r"No model meets .* can show is .*at_least=0\.[67]"):
        kind(metric="recall", constraint=Constraint("precision", at_least=0.95)).fit(X, y)
    with pytest.raises(ValueError, match="cannot honour a constraint"):
        kind(metric="prbep", constraint=Constraint("precision", at_least=0.5)).fit(X, y)


def test_a_stack_and_kernel_features_beat_the_linear_model(halves):
    train, (X, y) = halves
    stack = StackingClassifier(
        [("trees", HistGradientBoostingClassifier(max_iter=30))], MetricClassifier(), cv=3
    )
    kernel = make_pipeline(StandardScaler(), Nystroem(random_state=0), MetricClassifier())
    linear = MetricClassifier().fit(*train).score(X, y)
    assert all(
        score("f1", y, clone(model).fit(*train).predict(X)) > linear + 0.05 for model in (stack, kernel)
    )


def test_an_opaque_metric_of_labels_moves_the_weights_where_the_logistic_model_is_wrong():
    def f1(y, flagged):
        return 2 * (y & flagged).sum() / (y.sum() + flagged.sum())

    X, X_test, y, y_test = train_test_split(*lfrac.load_dataset("phoneme"), test_size=0.5, random_state=0)
    model = lfrac.MetricClassifier(f1).fit(X, y)
    assert model.chosen_ == "adaptive"
    assert model.score(X_test, y_test) > lfrac.PluginClassifier().fit(X, y).score(X_test, y_test) + 0.01


@pytest.mark.parametrize("unit", [1, 1e-4])
def test_the_rare_words_of_sparse_text_are_penalised_as_they_are_whatever_the_unit(unit):
    rng = np.random.default_rng(0)
    y = rng.random(2400) < 0.3
    rates = np.tile(3 / np.arange(5, 1505), (2400, 1))
    rates[:, 20:40] *= 1 + 3 * y[:, None]
    X = TfidfTransformer().fit_transform(rng.poisson(rates))
    raw = MetricClassifier(standardize=False).fit(X[:400], y[:400]).score(X[400:], y[400:])
    assert MetricClassifier().fit(unit * X[:400], y[:400]).score(unit * X[400:], y[400:]) > raw - 0.015
    assert PluginClassifier().fit(unit * X[:400], y[:400]).score(unit * X[400:], y[400:]) > raw - 0.06


def test_a_year_beside_sparse_flags_counts_as_it_does_in_a_dense_matrix():
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2025, 4000)
    X = np.column_stack([year, np.eye(200)[rng.integers(200, size=4000)]])
    y = rng.logistic(size=4000) < (year - 2020) / 5
    dense, compressed = (
        PluginClassifier().fit(form(X[:2000]), y[:2000]).score(form(X[2000:]), y[2000:])
        for form in (np.array, sparse.csr_array)
    )
    assert compressed > dense - 0.01 > 0.45


def test_a_booster_is_told_what_to_use():
    with pytest.raises(ValueError, match="LGBMClassifier or XGBClassifier"):
        PluginClassifier(object()).fit([[0], [1]], [0, 1])


def test_a_large_fit_shares_its_memory_even_where_joblib_prefers_processes(phoneme, monkeypatch):
    monkeypatch.setattr("lfrac.tuning.batch.BLOCKS_IN_A_JOB", 1)
    monkeypatch.setattr("lfrac.tuning.batch.CACHED_CELLS", 2**17)
    with joblib.parallel_config(prefer="processes"):
        assert MetricClassifier(refine=False).fit(*phoneme).best_score_ > 0.6
