"""MetricEnsembleClassifier: any table, any member, and what it reports."""

import pickle
import pickletools
import subprocess
import sys
import tracemalloc
import warnings

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
import skrub
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, PredefinedSplit, TimeSeriesSplit, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_sample_weight_equivalence_on_dense_data

import lfrac
from lfrac import MetricEnsembleClassifier as Ensemble

pytestmark = pytest.mark.filterwarnings("error")


def orders(n, seed=0):
    """Each of a category, a text, a date and a missing value makes an order late."""
    rng = np.random.default_rng(seed)
    city, day = (
        rng.choice(["Oslo", "Köln", "Lyon"], n),
        pd.Timestamp("2024") + pd.to_timedelta(rng.integers(700, size=n), "D"),
    )
    urgent, missing = rng.random((2, n)) < 0.08
    frame = pd.DataFrame(
        {
            "city": pd.Categorical(city),
            "note": [f"{'urgent complaint' if u else 'thank you'} no. {k}" for k, u in enumerate(urgent)],
            "day": day,
            "size": np.where(missing, np.nan, rng.normal(size=n)),
            "gift": rng.random(n) < 0.5,
        }
    )
    return frame, np.where(urgent | missing | ((city == "Oslo") & (day.year == 2025)), "late", "on time")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_a_table_of_every_kind_of_column_and_an_unseen_category(library):
    (X, y), (X_new, y_new) = orders(400), orders(200, 1)
    model = Ensemble(cv=2).fit(library(X), y)
    assert model.pos_label_ == "late" and model.score(library(X_new), y_new) > 0.95
    strange = X_new.assign(city=pd.Categorical(["Bern"] * 200), note=[None] + ["?"] * 199)
    assert model.predict(library(strange[:5])).shape == (5,)
    with pytest.warns(UserWarning, match="'city' were not seen in training"):
        assert set(model.predict(library(strange))) == {"late", "on time"}


@pytest.mark.parametrize(
    "kind", [name for name in lfrac.__all__ if name.endswith("Classifier") and "Ens" not in name]
)
@pytest.mark.parametrize("column", ["city", "note", "day", "size"])
def test_the_linear_estimators_name_what_takes_such_a_table(kind, column):
    X, y = orders(60)
    advice = r"as it is, with X_val and y_val too\.$" if "Adaptive" in kind else "lfrac.TableEncoder"
    with pytest.raises(ValueError, match=f"MetricEnsembleClassifier.*{advice}"):
        getattr(lfrac, kind)().fit(X[[column, "gift"]], y)


@pytest.fixture(scope="module")
def fitted(phoneme):
    X, X_test, y, y_test = train_test_split(*phoneme, train_size=1500, random_state=0)
    return Ensemble(cv=3).fit(X, y), (X, y), (X_test, y_test)


def test_it_beats_the_linear_model_and_says_so(fitted):
    model, train, test = fitted
    members = {member["name"]: member for member in model.members_}
    assert model.score(*test) > lfrac.MetricClassifier().fit(*train).score(*test) + 0.08
    assert members["linear"]["value"] < members["random trees"]["value"] - 0.05
    assert members["linear"]["weight"] < members["random trees"]["weight"]
    assert model.best_score_ == pytest.approx(model.score(*test), abs=0.03)


def test_probabilities_are_calibrated_and_predict_keeps_the_tuned_threshold(fitted):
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


def test_own_members_get_numbers_without_missing_values_or_else_the_table_itself():
    X, y = orders(200)
    by_name = make_pipeline(make_column_transformer((OneHotEncoder(), ["city"])), LogisticRegression())
    members = [GaussianNB(), ("svm", LinearSVC()), ("city", by_name)]
    model = Ensemble(estimators=members, cv=2).fit(X.drop(columns=["note", "day"]), y, np.ones(200))
    assert [member["name"] for member in model.members_] == ["GaussianNB", "svm", "city"]
    assert model.best_score_ > 0.4 and not hasattr(members[0], "classes_")


def test_lightgbm_is_a_member(fitted):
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
    """With so many idle columns, the training rows' score is optimistic by more than the tolerance."""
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


def test_workers_change_no_number_and_a_bar_is_shown_on_request(heart, capfd):
    quiet = Ensemble(cv=2).fit(*heart).predict_proba(heart[0])
    assert capfd.readouterr() == ("", "")
    assert (Ensemble(cv=2, n_jobs=2, verbose=True).fit(*heart).predict_proba(heart[0]) == quiet).all()
    shown = capfd.readouterr()
    assert shown.out == "" and "4/4" in shown.err


@pytest.mark.parametrize(
    ("options", "cell", "cause"),
    [
        ({"estimators": []}, 0, "a list of classifiers"),
        ({"estimators": [OneHotEncoder()]}, 0, "cannot be blended"),
        ({}, np.inf, "'size'.*infinity"),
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


def test_a_weight_is_a_repeated_row_in_a_table_too():
    X, y = orders(150)
    times, fold = np.random.default_rng(0).integers(0, 3, 150), np.arange(150) % 2
    weighted = Ensemble(cv=PredefinedSplit(fold)).fit(X, y, times)
    rows = np.arange(150).repeat(times)[::-1]
    with pytest.warns(UserWarning, match="copies"):
        repeated = Ensemble(cv=PredefinedSplit(fold[rows])).fit(X.iloc[rows], y[rows])
    assert weighted.predict_proba(X) == pytest.approx(repeated.predict_proba(X), abs=1e-4)


def test_weights_that_depend_on_the_class_do_not_give_it_away():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"code": [f"c{k}" for k in rng.integers(10**5, size=400)]}), rng.random(400) < 0.3
    assert Ensemble("roc_auc", cv=3).fit(X, y, np.where(y, 3, 1)).best_score_ < 0.6


def test_the_parity_of_three_flags_is_learnt_from_eight_distinct_rows():
    X = np.random.default_rng(0).integers(2, size=(2000, 3))
    y = X.sum(axis=1) % 2
    assert Ensemble("accuracy").fit(X, y).score(X, y) == 1


def test_words_are_read():
    rng = np.random.default_rng(0)
    y = rng.random(900) < 0.3
    words = rng.integers(100, 900, (900, 8))
    words[y, 0] = rng.integers(15, size=y.sum())  # each of fifteen words marks the class
    spellings = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(900)])
    X = pd.DataFrame({"note": [" ".join(spellings[rng.permutation(row)]) for row in words]})
    assert Ensemble(cv=3).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.85


def test_other_spellings_and_orders_of_the_columns_give_the_same_predictions():
    X, y = orders(200)
    model = Ensemble(cv=2).fit(X, y)
    as_text = X.astype({"day": str, "city": str, "gift": int}).iloc[:, ::-1].assign(extra=1)
    np.testing.assert_array_equal(model.predict_proba(as_text), model.predict_proba(X))
    pd.testing.assert_frame_equal(model.explain(as_text[:5]), model.explain(X[:5]))


def test_empty_and_constant_columns_are_ignored_even_if_there_is_no_other():
    y = np.arange(40) % 4 == 0
    X = pd.DataFrame({"empty": np.nan, "same": "x", "signal": y + np.linspace(0, 0.5, 40) ** 2})
    assert Ensemble(cv=2).fit(X, y).feature_importances_.tolist() == [0, 0, 1]
    assert Ensemble(cv=2).fit(X[["empty", "same"]], y).predict(X).all()


@pytest.mark.parametrize("estimators", [None, [LogisticRegression()]], ids=["default", "own"])
def test_time_splits_do_not_lose_the_newest_rows(estimators):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    X[:, 1] = (np.arange(1200) >= 1000) & (rng.random(1200) < 0.3)
    y = (X[:, 0] + rng.normal(0, 0.3, 1200) > 1) | (X[:, 1] == 1)
    model = Ensemble(estimators=estimators, cv=TimeSeriesSplit(5)).fit(X, y)
    new = rng.normal(size=(500, 3))
    new[:, 1] = 1
    assert model.predict(new).mean() > 0.85


def test_a_member_after_passthrough_or_skrub_is_given_the_table_itself():
    X, y = orders(200)
    own_categories = HistGradientBoostingClassifier(categorical_features=["city"], max_iter=5)
    members = [
        make_pipeline("passthrough", own_categories),
        make_pipeline(skrub.SelectCols(["gift"]), LogisticRegression()),
    ]
    model = Ensemble(estimators=members, cv=2).fit(X[["city", "size", "gift"]], y)
    assert model.estimators_[0][0][-1].is_categorical_.tolist() == [True, False, False]
    assert model.predict(X[["city", "size", "gift"]]).shape == (200,)


def test_own_members_find_the_columns_of_a_matrix_in_their_places_and_as_they_are():
    X = np.random.default_rng(0).random((100, 3)) * [0, 1, 1000]
    member = make_pipeline(FunctionTransformer(lambda X: X[:, [2]] - 500), LinearSVC(fit_intercept=False))
    with pytest.warns(UserWarning, match="gives the label away"):
        assert Ensemble(estimators=[member], cv=2).fit(X, X[:, 2] > 500).best_score_ > 0.95


def problem(kind):
    """Columns 0 and 2 matter, and 0 the more."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)) * (rng.random((300, 4)) < 0.7)
    strength = 2 * X[:, 0] + np.abs(X[:, 2])
    y = {"classes": np.digitize(strength, [-1, 1.5]), "labels": strength[:, None] > [0, 1, 99]}
    return X, y.get(kind, strength > 1)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kind", ["binary", "classes", "labels"])
def test_the_contributions_add_up_to_the_log_odds_and_point_to_the_columns_that_matter(kind, container):
    X, y = problem(kind)
    model = Ensemble("f1" if kind == "binary" else "f1_macro").fit(container(X), y)
    contributions = model.explain(container(X))
    sums = contributions.sum(axis=1).to_numpy().reshape(300, -1)
    p = softmax(sums, axis=1) if kind == "classes" else expit(sums)
    assert p == pytest.approx(model.predict_proba(container(X))[:, -p.shape[1] :], abs=1e-9)
    assert contributions.columns.tolist() == [0, 1, 2, 3, "base"]
    sizes = contributions.drop(columns="base").abs().mean().to_numpy()
    assert model.feature_importances_ == pytest.approx(sizes / sizes.sum(), abs=0.08)
    assert np.argsort(-sizes)[:2].tolist() == [0, 2]


def test_a_table_is_explained_by_its_own_columns_and_index_for_the_positive_class():
    X, y = orders(400)
    model = Ensemble(cv=2).fit(X, y)
    rows = X[100:200].set_axis([f"order {k}" for k in range(100)])
    contributions = model.explain(rows)
    assert contributions.index.equals(rows.index) and contributions.columns.tolist() == [*X, "base"]
    assert expit(contributions.sum(axis=1).to_numpy()) == pytest.approx(
        model.predict_proba(rows)[:, 0], abs=1e-9
    )
    urgent = rows["note"].str.contains("urgent")
    assert (contributions[urgent].drop(columns="base").idxmax(axis=1) == "note").mean() > 0.7
    assert X.columns[model.feature_importances_.argmin()] == "gift"


def test_with_members_of_your_own_there_are_no_contributions(heart):
    model = Ensemble(estimators=[LogisticRegression()], cv=2).fit(*heart)
    with pytest.raises(ValueError, match="members of your own"):
        model.explain(heart[0])
    with pytest.raises(AttributeError, match="members of your own"):
        _ = model.feature_importances_


def test_a_saved_default_ensemble_is_plain_data_even_after_it_has_predicted():
    X, y = orders(200)
    parity = lfrac.Constraint("positive_rate", max_gap=0.3)
    model = Ensemble(cv=2, constraint=parity).fit(X, y, sensitive_features=X["gift"])
    expected = model.decision_function(X)
    operations = pickletools.genops(pickle.dumps(model, protocol=3))
    libraries = {text.split()[0].split(".")[0] for code, text, _ in operations if code.name == "GLOBAL"}
    assert libraries - {"builtins"} == {"lfrac", "numpy"}
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.decision_function(X), expected)


def test_only_a_fit_loads_lightgbm_and_the_error_says_how_to_install_openmp(tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: cannot open shared object file')")
    script = f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
import lfrac
model = lfrac.MetricEnsembleClassifier()
print("imported")
model.fit(*lfrac.load_dataset("heart"))
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "imported\n"
    assert "brew install libomp" in ran.stderr and "apt-get install libgomp1" in ran.stderr


def test_on_noise_f1_flags_every_row_and_a_metric_that_needs_both_classes_does_not():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(300, 20)), rng.random(300) < 0.13
        assert Ensemble(cv=3).fit(X, y).predict(X).all()
    assert 0.05 < Ensemble("gmean", cv=3).fit(X, y).predict(X).mean() < 0.95


def test_the_trees_learn_from_positives_that_weigh_little():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 2))
    y = np.abs(X[:, 0]) > 1
    weight = np.where(y, 1, 3000)  # as if one negative in 3,000 had been kept
    with pytest.warns(UserWarning, match="gives the label away"):
        model = Ensemble(cv=2).fit(X[:600], y[:600], weight[:600])
    assert np.median(model.predict_proba(X[600:][y[600:]])[:, 1]) > 0.05  # the prior is 0.0002


def test_a_table_without_rows_is_refused():
    X, y = orders(60)
    with pytest.raises(ValueError, match="must have rows and columns"):
        Ensemble(cv=2).fit(X, y).explain(X[:0])


def test_the_scale_of_the_weights_does_not_reach_members_of_your_own(heart):
    X, y = heart
    weight = np.random.default_rng(0).uniform(1, 3, len(y))
    model = Ensemble(estimators=[LogisticRegression()], cv=2)
    expected = model.fit(X, y, weight).predict_proba(X)
    assert model.fit(X, y, weight / 2**20).predict_proba(X) == pytest.approx(expected)
