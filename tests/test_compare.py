import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, ShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import lfrac
from lfrac.studies.baselines import TunedThreshold, logistic

SEEN = []


class Spy(ClassifierMixin, BaseEstimator):
    """Records what it is given, and predicts by the sign of the first column."""

    def __init__(self, fault=None):
        self.fault = fault

    def fit(self, X, y, sample_weight=None, groups=None):
        if self.fault:
            raise self.fault("no luck")
        SEEN.append({"train": X, "weight": sample_weight, "groups": groups})
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        SEEN[-1]["test"] = X
        return self.classes_[(np.asarray(X)[:, 0] > 0).astype(int)]


@pytest.fixture(autouse=True)
def nothing_seen():
    SEEN.clear()


def mixed(n=150):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(size=n), "city": rng.choice(["Oslo", "Köln", "Lyon"], n)})
    frame["zip"] = rng.choice(["0420", "420", "7"], n)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, n), "D")
    y = np.where(frame["age"] + 3 * (frame["zip"] == "0420") > 2, "fraud", "ok")
    frame.loc[::10, "age"] = frame.loc[::15, "city"] = frame.loc[::20, "day"] = None
    return frame, y


def test_the_trials_are_scikit_learns_under_any_splitter_and_the_test_allows_for_overlap(heart):
    cv, neighbours = ShuffleSplit(6, test_size=0.2, random_state=0), KNeighborsClassifier(1)
    result = lfrac.compare(*heart, "error", methods=["logistic", ("near", neighbours)], cv=cv)
    a, b = (1 - cross_val_score(model, *heart, cv=cv) for model in (logistic(), neighbours))
    np.testing.assert_allclose(result.trials["value"], np.column_stack([a, b]).ravel())
    assert result.table["error"]["near"] == pytest.approx(b.std(ddof=1) * np.sqrt(1 / 6 + 1 / 4))
    t = stats.ttest_rel(b, a).statistic / np.sqrt(1 + 6 / 4)
    assert f"'logistic' leads 'near' by {np.mean(b - a):.4f}" in result.verdict
    assert f"p = {2 * stats.t.sf(t, 5):.3f}" in result.verdict
    assert result.table.index.tolist() == ["near", "logistic"] and result.best_ == "logistic"
    np.testing.assert_allclose(result.best_estimator_[-1].coef_, logistic().fit(*heart)[-1].coef_)


def test_one_split_gives_no_error_and_no_verdict(heart):
    result = lfrac.compare(*heart, methods=["logistic", Spy()], cv=ShuffleSplit(1, random_state=0))
    assert result.table["error"].isna().all() and "cannot tell" in result.verdict


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_a_mixed_table_is_encoded_and_the_best_estimator_takes_it_raw(kind):
    frame, y = mixed()
    X = kind(frame.assign(n=2))
    codes = "zip" if kind is pd.DataFrame else 2  # scikit-learn 1.8 finds no name in today's polars
    own = make_pipeline(make_column_transformer((OneHotEncoder(), [codes])), LogisticRegression())
    result = lfrac.compare(X, y, methods=["plugin", ("own", own)], sample_weight="n", splits=2)
    assert not result.left_out and result.table["mean"].min() > 0.8  # which needs 0420 apart from 420
    assert "Positive class: 'fraud'" in repr(result) and "'day' holds dates" in repr(result)
    new = kind(frame.assign(city="Rome"))
    for model in (result.best_estimator_, pickle.loads(pickle.dumps(result.best_estimator_))):
        assert (model.predict(new) == y).mean() > 0.85


def test_the_encoder_never_sees_test_rows():
    X = pd.DataFrame({"x": [np.nan, 1, 1, 1, np.nan, 9, 9, 9, 9, 9]})
    lfrac.compare(X, np.arange(10) % 2, methods=[Spy()], cv=[(np.arange(4), np.arange(4, 10))])
    assert SEEN[0]["train"]["x"].iloc[0] == SEEN[0]["test"]["x"].iloc[0] == 1


@pytest.mark.parametrize("fault", [ValueError, RuntimeError, MemoryError, SystemExit])
def test_a_failing_method_never_costs_the_table(heart, fault):
    result = lfrac.compare(*heart, methods=["logistic", Spy(fault)], splits=2)
    assert result.table.index.tolist() == ["logistic"] and "no luck" in result.left_out["Spy"]
    assert result.trials["error"].str.contains("no luck").tolist() == [False, True] * 2
    with pytest.raises(ValueError, match="no method could be fitted: .*no luck"):
        lfrac.compare(*heart, methods=[Spy(fault)], splits=2)


def test_a_dict_adds_to_the_methods_that_are_quick_enough(heart, monkeypatch):
    monkeypatch.setattr("lfrac.comparison.problem.measure_work", lambda encoded: 1e7)
    quick = {"ensemble", "metric", "plugin", "adaptive", "newton", "erm", "plug-in-20", "logistic"}
    quick |= {"tuner", "boosting"}
    result = lfrac.compare(*heart, methods={"own": Spy()}, splits=2)
    assert set(result.table.index) == quick | {"own"}
    assert "methods= runs one" in result.left_out["gd"]
    assert lfrac.compare(*heart, methods=["gd"], splits=2).best_ == "gd"


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_groups_stay_whole_and_reach_the_fit_with_the_weights(cv):
    groups, y, weight = np.arange(120) // 4, np.arange(120) % 3 == 0, np.arange(120) % 5 + 1
    X = np.column_stack([np.sin(np.arange(120)), groups, np.arange(120) + 0.5])
    result = lfrac.compare(X, y, methods=[Spy()], groups=groups, sample_weight=weight, cv=cv)
    for seen, value in zip(SEEN, result.trials["value"], strict=True):
        train, test = (seen[part][:, 2].astype(int) for part in ("train", "test"))
        assert not set(groups[train]) & set(groups[test])
        assert (seen["groups"] == groups[train]).all() and (seen["weight"] == weight[train]).all()
        assert value == pytest.approx(lfrac.score("f1", y[test], X[test, 0] > 0, sample_weight=weight[test]))


def test_a_repeated_grouped_split_is_no_further_evidence():
    X, y = np.random.default_rng(0).normal(size=(40, 1)), np.arange(40) % 2
    assert len(lfrac.compare(X, y, methods=[Spy()], groups=np.arange(40) // 10, splits=10).trials) == 4


def test_only_later_rows_of_other_groups_are_tested():
    rng = np.random.default_rng(0)
    time = rng.integers(0, 30, 300)
    X = np.column_stack([rng.normal(size=300), time, time + rng.integers(0, 3, 300)])
    lfrac.compare(X, np.arange(300) % 2, methods=[Spy()], time=time, groups=X[:, 2])
    assert len(SEEN) == 5
    for seen in SEEN:
        assert seen["train"][:, 1].max() < seen["test"][:, 1].min()
        assert not set(seen["train"][:, 2]) & set(seen["test"][:, 2])


@pytest.mark.parametrize("by", ["groups", "time"])
def test_the_standard_error_is_honest_where_rows_come_in_clumps(by):
    """Each clump of 10 rows is all right or all wrong, so an error that counted rows would be a third."""
    clump, means, errors = np.arange(600) // 10, [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        y, right = rng.integers(0, 2, 600), (rng.random(60) < 0.7)[clump]
        X = np.where(right, 2 * y - 1, 1 - 2 * y)[:, None]
        table = lfrac.compare(X, y, "accuracy", methods=[Spy()], **{by: clump}).table
        means.append(table["mean"].item())
        errors.append(table["error"].item())
    assert 0.9 < np.mean(errors) / np.sqrt(np.mean((np.array(means) - 0.7) ** 2)) < 2


def test_every_method_must_meet_the_constraint(phoneme):
    X, y = phoneme[0][::6], phoneme[1][::6]
    cap = lfrac.Constraint("positive_rate", at_most=0.1)
    own = [LogisticRegression(), lfrac.MetricClassifier()]
    result = lfrac.compare(X, y, methods=["plugin", *own], constraint=cap, cv=3)
    assert result.table["positive_rate"].tolist() == pytest.approx([0.1] * 3, abs=0.03)
    assert own[1].constraint is None and "Subject to Constraint('positive_rate'" in repr(result)


def test_the_tuner_takes_weights_and_either_class_as_positive(heart):
    X, y = heart
    plain = TunedThreshold(lean=True).fit(X, y).predict(X)
    named = TunedThreshold(lean=True, pos_label="ill").fit(X, np.where(y, "ill", "well")).predict(X)
    assert ((named == "ill") == plain).all()
    weighted = TunedThreshold("accuracy", tune_C=True).fit(X, y, sample_weight=np.where(y, 30, 1))
    assert weighted.predict(X).mean() > plain.mean() + 0.2


def test_a_matrix_of_labels_and_sparse_rows_are_taken(heart):
    Y = np.column_stack([heart[1], heart[0][:, 0] > 0])
    result = lfrac.compare(sparse.coo_array(heart[0]), Y, "f1_micro", methods=["plugin"], splits=2)
    assert result.table["mean"].item() > 0.8 and result.best_estimator_.predict(heart[0]).shape == Y.shape


def test_it_shows_in_a_notebook_and_in_a_plot_with_names_as_text(heart):
    result = lfrac.compare(*heart, methods=["logistic", ("<b>$\\x{$", Spy())], splits=2)
    page = result._repr_html_()
    assert "<table" in page and "&lt;b&gt;" in page and "<b>" not in page and "leads" in page
    ax = result.plot()
    ax.figure.canvas.draw()
    assert sorted(ax.lines[1].get_xdata()) == sorted(result.trials["value"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groups": "who"}, "groups= names 'who'"),
        ({"groups": np.arange(150) % 2}, "at least 3 groups"),
        ({"groups": [1, 2]}, "groups= has 2 values for 150 rows"),
        ({"time": "zip", "cv": 3}, "cv= and time="),
        ({"time": ["01/02/2024", "03/04/2024"] * 75}, "day or month"),
        ({"time": np.ones(150)}, "no split"),
        ({"sensitive_features": "zip"}, "max_gap"),
        ({"constraint": "recall"}, "lfrac.Constraint"),
        ({"methods": [LogisticRegression]}, "methods= takes"),
        ({"methods": [Spy(), Spy()]}, "names of their own"),
        ({"pos_label": "good"}, "'good'"),
        ({"y": np.arange(150)}, "150 distinct values"),
        ({"y": np.arange(150) % 3}, "f1_macro"),
    ],
)
def test_bad_input_is_refused_in_pythons_words(options, cause):
    X, y = mixed()
    with pytest.raises(ValueError, match=cause) as refusal:
        lfrac.compare(**{"X": X[["zip"]].assign(x=1.0), "y": y} | options)
    assert "--" not in str(refusal.value)
