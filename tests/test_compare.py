import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import signal, sparse, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, ShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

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
    assert result.table.index.tolist() == ["near", "logistic"]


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
    assert "Positive class: 'fraud'" in repr(result)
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


def test_the_default_is_five_methods_and_a_dict_adds_to_it(heart):
    result = lfrac.compare(*heart, methods={"own": Spy()}, splits=2)
    assert set(result.table.index) == {"ensemble", "metric", "plugin", "tuner", "boosting", "own"}
    assert not result.left_out


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_groups_stay_whole_and_reach_the_fit_with_the_weights(cv):
    groups, y, weight = np.arange(120) // 4, np.arange(120) % 3 == 0, np.arange(120) % 5 + 1
    X = np.column_stack([np.sin(np.arange(120)), groups, np.arange(120) + 0.5])
    result = lfrac.compare(X, y, methods=[Spy()], groups=groups, sample_weight=weight, cv=cv)
    for seen, value in zip(SEEN, result.trials["value"], strict=True):
        train, test = (seen[part][:, 2].astype(int) for part in ("train", "test"))
        assert not set(groups[train]) & set(groups[test])
        assert (seen["groups"] == groups[train]).all()
        np.testing.assert_allclose(seen["weight"], weight[train] / weight[train].mean())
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
        ({"time": np.arange(150), "cv": ShuffleSplit()}, "cv= and time="),
        ({"time": ["01/02/2024", "03/04/2024"] * 75}, "day or month"),
        ({"time": np.ones(150)}, "1 distinct moments"),
        ({"sensitive_features": "zip"}, "max_gap"),
        ({"constraint": "recall"}, "lfrac.Constraint"),
        ({"methods": [LogisticRegression]}, "methods= takes"),
        ({"methods": [Spy(), Spy()]}, "names of their own"),
        ({"prices": "x"}, "names no price"),
        ({"metric": lfrac.metrics.profit(tp="gift"), "prices": ["gift"]}, "prices= names"),
        ({"metric": lfrac.metrics.profit(tp="gift"), "prices": {"gift": [1.0]}}, "1 values for 150 rows"),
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


def gauss(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.15
    return rng.normal(size=(n, 8)) + np.outer(y, np.arange(8) < 4), y


def series(n=4000):
    """Hourly rows in shuffled order, whose columns and label have an autocorrelation of 0.97."""
    rng = np.random.default_rng(0)
    walks = signal.lfilter([np.sqrt(1 - 0.97**2)], [1, -0.97], rng.normal(size=(9, n))).T
    table = pd.DataFrame(walks[:, :8]).add_prefix("x").assign(at=pd.date_range("2024", periods=n, freq="h"))
    order = rng.permutation(n)
    return table.iloc[order], (0.5 * walks[:, 0] + walks[:, 8] > 0.8)[order]


def test_with_time_a_bound_on_recall_holds_on_later_rows():
    floor = lfrac.Constraint("recall", at_least=0.8)
    methods = ["ensemble", "plugin"]
    result = lfrac.compare(*series(), "precision", constraint=floor, time="at", methods=methods, splits=2)
    assert result.table["recall"].min() > 0.7  # Shuffled inner folds gave 0.45.


def test_the_baselines_folds_go_forward_too(monkeypatch):
    fit = StandardScaler.fit

    def record(self, X, *args, **keywords):
        SEEN.append(np.sort(X[:, 0]))
        return fit(self, X, *args, **keywords)

    monkeypatch.setattr(StandardScaler, "fit", record)
    X, y = gauss(600)
    lfrac.compare(X, y, methods=["tuner"], time=X[:, 0], splits=2)
    assert len(SEEN) > 2 * 4
    assert all((seen == np.sort(X[:, 0])[: len(seen)]).all() for seen in SEEN)


@pytest.mark.parametrize("n_moments", [2, 3, 4, 7])
def test_a_few_moments_give_fewer_splits(n_moments):
    time = np.arange(420) % n_moments
    result = lfrac.compare(*gauss(420), methods=["plugin", "tuner"], time=time)
    assert not result.left_out and len(result.trials) == 2 * (n_moments // 2)
    assert result.best_estimator_.predict(gauss(50)[0]).any()


def test_weights_do_not_choose_the_positive_class():
    X, y = gauss(400)
    labels, weight = np.where(y, "fraud", "ok"), np.where(y, 20, 1)
    result = lfrac.compare(X, labels, methods=["plugin"], sample_weight=weight, splits=2)
    assert f"'fraud', {y.sum()} rows ({y.mean():.1%}); it is the rarer" in result.notes[0]
    assert result.best_estimator_.pos_label_ == "fraud"


def test_the_scale_of_the_weights_changes_nothing():
    X, y = gauss(400)
    blend = lfrac.MetricEnsembleClassifier(estimators=[LogisticRegression()])
    options = {"methods": ["logistic", "tuner", LogisticRegression(), blend], "splits": 2}
    ones, small = (lfrac.compare(X, y, sample_weight=np.full(400, w), **options) for w in (1, 1 / 512))
    assert not small.left_out and small.table["mean"].min() > 0.3
    np.testing.assert_allclose(small.trials["value"], ones.trials["value"])


def test_a_class_of_weight_zero_is_no_class():
    X, y = gauss(400)
    labels = np.where(np.arange(400) < 40, "void", np.where(y, "fraud", "ok"))
    methods = ["logistic", "plugin", "tuner"]
    result = lfrac.compare(X, labels, methods=methods, sample_weight=1.0 * (labels != "void"), splits=2)
    without = lfrac.compare(X[40:], labels[40:], methods=methods, splits=2)
    np.testing.assert_allclose(result.trials["value"], without.trials["value"])
    assert result.best_estimator_.classes_.tolist() == ["fraud", "ok"]


class Eager(lfrac.PluginClassifier):
    """It flags 25% of the rows, whatever its constraint says."""

    def predict(self, X):
        scores = self.decision_function(X)
        return scores > np.quantile(scores, 0.75)


def test_a_method_that_breaks_a_bound_cannot_win():
    options = {"constraint": lfrac.Constraint("positive_rate", at_most=0.2), "cv": 3}
    result = lfrac.compare(*gauss(1500), "recall", methods=["plugin", Eager()], **options)
    assert result.table.index[0] == "Eager" and result.best_ == "plugin"
    assert "broken by more than its standard error in 'Eager'" in result.verdict
    alone = lfrac.compare(*gauss(1500), "recall", methods=[Eager()], **options)
    assert "none wins" in alone.verdict
    with pytest.warns(UserWarning, match="No method holds"):
        assert isinstance(alone.best_estimator_, Eager)


@pytest.mark.parametrize("bound", [{"max_gap": 0.05}, {"at_most": 0.3, "per_group": True}])
def test_a_method_that_breaks_a_bound_on_groups_cannot_win(bound):
    class Biased(lfrac.PluginClassifier):
        def predict(self, X):
            return super().predict(X) | (X[:, 7] > 0)

    X, y = gauss(900)
    options = {"constraint": lfrac.Constraint("positive_rate", **bound), "sensitive_features": X[:, 7] > 0}
    assert "none wins" in lfrac.compare(X, y, methods=[Biased()], cv=2, **options).verdict


def test_a_baseline_wins_only_by_more_than_noise(heart):
    close = lfrac.compare(*heart, methods=["logistic", KNeighborsClassifier(15)], cv=4)
    assert close.table["mean"].idxmax() == "logistic" and close.best_ == "KNeighborsClassifier"
    clear = lfrac.compare(*heart, methods=["logistic", Spy()])
    assert clear.best_ == "logistic"
    np.testing.assert_allclose(clear.best_estimator_[-1].coef_, logistic().fit(*heart)[-1].coef_)


def test_a_warning_about_the_table_comes_once():
    table, y = series(1000)
    with warnings.catch_warnings(action="error"):
        result = lfrac.compare(table, y, methods=["ensemble", "plugin"], splits=2)
    assert repr(result).count("close in 'at'") == 1
    assert "close in 'at'" not in repr(lfrac.compare(table, y, methods=["plugin"], time="at", splits=2))


def test_late_prices_follow_their_rows_and_are_no_features():
    X, y = gauss(600)
    gift = y * np.exp(2 + X[:, 5])
    table, profit = pd.DataFrame(X).add_prefix("x"), lfrac.metrics.profit(tp="gift", fp=-3)
    cv = ShuffleSplit(2, test_size=0.3, random_state=0)
    options = {"methods": [Spy(), "plugin"], "cv": cv}
    result = lfrac.compare(table, y, profit, prices=pd.DataFrame({"gift": gift}), **options)
    earned = (X[:, 0] > 0) * np.where(y, gift, -3)
    assert result.table["mean"]["Spy"] == pytest.approx(np.mean([earned[test] for _, test in cv.split(X)]))
    assert not result.left_out and result.table["mean"]["plugin"] > 0.5
    named = lfrac.compare(table.assign(gift=gift), y, profit, prices="gift", **options)
    np.testing.assert_allclose(named.trials["value"], result.trials["value"])
    np.testing.assert_array_equal(named.best_estimator_.predict(table), result.best_estimator_.predict(table))
