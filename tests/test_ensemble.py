"""MetricEnsembleClassifier: any table, any member, and what it reports."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, TimeSeriesSplit, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_sample_weight_equivalence_on_dense_data
from threadpoolctl import threadpool_info, threadpool_limits

import lfrac
from lfrac import MetricEnsembleClassifier as Ensemble
from lfrac.ensemble.bins import Bins

pytestmark = pytest.mark.filterwarnings("error")


def orders(n, seed=0):
    """Each of a category, a text, a date and a gap makes an order late."""
    rng = np.random.default_rng(seed)
    city, day = (
        rng.choice(["Oslo", "Köln", "Lyon"], n),
        pd.Timestamp("2024") + pd.to_timedelta(rng.integers(700, size=n), "D"),
    )
    urgent, gap = rng.random((2, n)) < 0.08
    frame = pd.DataFrame(
        {
            "city": pd.Categorical(city),
            "note": [f"{'urgent complaint' if u else 'thank you'} no. {k}" for k, u in enumerate(urgent)],
            "day": day,
            "size": np.where(gap, np.nan, rng.normal(size=n)),
            "gift": rng.random(n) < 0.5,
        }
    )
    return frame, np.where(urgent | gap | ((city == "Oslo") & (day.year == 2025)), "late", "on time")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_a_table_of_every_kind_of_column_and_an_unseen_category(library):
    (X, y), (X_new, y_new) = orders(400), orders(200, 1)
    model = Ensemble(cv=2).fit(library(X), y)
    assert model.pos_label_ == "late" and model.score(library(X_new), y_new) > 0.95
    strange = X_new.assign(city=pd.Categorical(["Bern"] * 200), note=[None] + ["?"] * 199)
    assert set(pickle.loads(pickle.dumps(model)).predict(library(strange))) == {"late", "on time"}


@pytest.mark.parametrize(
    "kind", [name for name in lfrac.__all__ if name.endswith("Classifier") and "Ens" not in name]
)
@pytest.mark.parametrize("column", ["city", "note", "day", "size"])
def test_the_linear_estimators_name_what_takes_such_a_table(kind, column):
    X, y = orders(60)
    with pytest.raises(ValueError, match="MetricEnsembleClassifier.*skrub.tabular_pipeline"):
        getattr(lfrac, kind)().fit(X[[column, "gift"]], y)


@pytest.fixture(scope="module")
def fitted(phoneme):
    X, X_test, y, y_test = train_test_split(*phoneme, train_size=1500, random_state=0)
    return Ensemble(cv=3).fit(X, y), (X, y), (X_test, y_test)


def test_it_beats_the_linear_model_and_says_so(fitted):
    model, train, test = fitted
    members = {member["name"]: member for member in model.members_}
    assert model.score(*test) > lfrac.MetricClassifier().fit(*train).score(*test) + 0.08
    assert members["linear"]["value"] < members["boosting"]["value"] - 0.05
    assert members["linear"]["weight"] < members["boosting"]["weight"]
    assert model.best_score_ == pytest.approx(model.score(*test), abs=0.03)


def test_probabilities_are_calibrated_and_predict_keeps_the_tuned_cut(fitted):
    model, _, (X, y) = fitted
    p = model.predict_proba(X)[:, 1]
    bins = pd.DataFrame({"p": p, "y": y}).groupby(pd.qcut(p, 6), observed=True).mean()
    assert bins["p"].to_numpy() == pytest.approx(bins["y"].to_numpy(), abs=0.07)
    assert model.threshold_ < 0.5 and (model.predict(X) == (p > model.threshold_)).all()


def test_the_blend_leans_on_the_linear_member_where_only_log_loss_gains_from_the_others():
    """Trees learn which of the hopeless rows are the more hopeless, which no good threshold cares about."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 8))
    plane = 3 * X[:, :6].sum(axis=1) - 6
    y = rng.random(3000) < np.maximum(expit(plane), 0.3 * (np.abs(X[:, 6]) > 1.3))
    members = {member["name"]: member for member in Ensemble().fit(X, y).members_}
    assert members["linear"]["weight"] > 0.7 * sum(member["weight"] for member in members.values())


def test_a_wide_sparse_matrix_is_never_densified():
    rng, n, d = np.random.default_rng(0), 300, 50_000
    y = np.arange(n) % 4 == 0
    X = sparse.csr_array((np.ones(3 * n), (np.arange(3 * n) // 3, rng.integers(d, size=3 * n))), (n, d))
    X = sparse.hstack([X, sparse.csr_array(rng.normal(4.0 * y)[:, None])])
    tracemalloc.start()
    model = Ensemble(cv=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * d * 8 / 2 and model.best_score_ > 0.85


def test_own_members_get_numbers_without_gaps_or_else_the_table_itself():
    X, y = orders(200)
    by_name = make_pipeline(make_column_transformer((OneHotEncoder(), ["city"])), LogisticRegression())
    members = [GaussianNB(), ("svm", LinearSVC()), ("city", by_name)]
    model = Ensemble(estimators=members, cv=2).fit(X.drop(columns=["note", "day"]), y, np.ones(200))
    assert [member["name"] for member in model.members_] == ["GaussianNB", "svm", "city"]
    assert model.best_score_ > 0.4 and not hasattr(members[0], "classes_")


def test_lightgbm_is_a_member(fitted):
    lightgbm = pytest.importorskip("lightgbm")  # it comes with the extra `benchmarks`
    _, (X, y), (X_test, y_test) = fitted
    members = [lightgbm.LGBMClassifier(verbose=-1, n_jobs=1, n_estimators=40), LogisticRegression()]
    model = Ensemble(estimators=members, cv=3).fit(X, np.where(y, "oral", "nasal"))
    assert model.score(X_test, np.where(y_test, "oral", "nasal")) > 0.73


def test_no_member_is_fitted_on_a_row_that_it_scores():
    class Memory(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.classes_, self.seen_ = np.unique(y), dict(zip(X[:, 0], y, strict=True))
            return self

        def decision_function(self, X):
            return np.array([self.seen_.get(x, 0.5) - 0.5 for x in X[:, 0]])

    X, y = np.arange(200.0)[:, None], np.arange(200) % 2
    for cv in (KFold(4), TimeSeriesSplit(3), 0.5):
        assert Ensemble("accuracy", estimators=[Memory()], cv=cv).fit(X, y).best_score_ < 0.52


any_metric = pytest.mark.parametrize(
    "metric", ["f1", "prbep", "roc_auc", "neg_log_loss", lambda y, p: (y == p).mean()]
)


@any_metric
def test_best_score_is_true_of_fresh_rows_for_any_metric(metric):
    """With so many idle columns, the training rows flatter the model by more than the tolerance."""
    rng = np.random.default_rng(0)
    y = rng.random(12_000) < 0.4
    X = rng.normal(size=(12_000, 300))
    X[:, :4] += 0.5 * y[:, None]
    model = Ensemble(metric, estimators=[LogisticRegression()]).fit(X[:2000], y[:2000])
    sign = lfrac.metrics.resolve(metric).sign
    fresh = sign * model.score(X[2000:], y[2000:])
    assert model.best_score_ == pytest.approx(fresh, abs=0.035)
    assert sign * model.score(X[:2000], y[:2000]) != pytest.approx(fresh, abs=0.06)


@any_metric
def test_a_lone_member_has_the_value_of_the_blend(metric, heart):
    model = Ensemble(metric, estimators=[LogisticRegression()]).fit(*heart)
    assert model.members_[0]["value"] == pytest.approx(model.best_score_, abs=0.03)


def test_workers_change_no_number_and_a_bar_is_shown_on_request(heart, capsys):
    quiet = Ensemble(cv=2).fit(*heart).predict_proba(heart[0])
    assert capsys.readouterr() == ("", "")
    assert (Ensemble(cv=2, n_jobs=2, verbose=True).fit(*heart).predict_proba(heart[0]) == quiet).all()
    assert "4/4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cell", "cause"),
    [
        ({"estimators": []}, 0, "a list of classifiers"),
        ({"estimators": [OneHotEncoder()]}, 0, "cannot be blended"),
        ({}, np.inf, "infinity in 'size'"),
    ],
)
def test_bad_input_names_its_cause(options, cell, cause):
    X, y = orders(60)
    X.loc[0, "size"] = cell
    with pytest.raises(ValueError, match=cause):
        Ensemble(cv=2, **options).fit(X[["city", "size"]], y)


@pytest.mark.parametrize("metric", ["f1", "f1_macro"])
def test_to_the_default_members_a_weight_is_a_repeated_row(metric):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        check_sample_weight_equivalence_on_dense_data("ensemble", Ensemble(metric))


def test_bins_hold_equal_weight_and_keep_order_gaps_and_few_values():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_cauchy(4000), rng.integers(0, 3, 4000) / 7])
    X[:50, 0] = np.nan
    weight = np.where(X[:, 0] > 1, 9.0, 0.5)
    binned = Bins(10).fit_transform(X, np.zeros(4000), sample_weight=weight)
    assert np.isnan(binned[:50, 0]).all()
    assert np.array_equal(binned[:, 1], X[:, 1])
    assert (np.diff(binned[50:, 0][X[50:, 0].argsort()]) >= 0).all()
    shares = np.bincount(binned[50:, 0].astype(int), weight[50:]) / weight[50:].sum()
    assert shares == pytest.approx(np.full(10, 0.1), abs=0.002)


@pytest.mark.parametrize(("classes", "weighted"), [(2, True), (3, False)])
def test_weighted_boosting_is_given_no_more_values_than_it_has_bins(classes, weighted):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 2)), np.arange(600) % classes
    model = Ensemble("f1_macro", cv=2).fit(X, y, sample_weight=rng.uniform(1, 2, 600) if weighted else None)
    boosting = model.estimators_[0][0]
    assert 30 < len(np.unique(boosting[:-1].transform(X))) <= boosting[-1].max_bins


def test_the_default_boosting_has_one_thread_and_the_limit_is_lifted(heart, monkeypatch):
    seen, fit = set(), HistGradientBoostingClassifier.fit

    def threads():
        """The least, as LightGBM may have brought an OpenMP of its own."""
        return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp")

    def watched(self, X, y):
        seen.add(threads())
        return fit(self, X, y)

    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", watched)
    with threadpool_limits(2, user_api="openmp"):
        Ensemble(cv=2).fit(*heart)
        assert (seen, threads()) == ({1}, 2)
