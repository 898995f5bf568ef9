"""Ranking metrics: their training as counts at quotas, precision at a recall, and queues."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, precision_recall_curve
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lfrac
from lfrac import MetricClassifier, PluginClassifier, score
from lfrac.comparison.problem import Problem, make_splits
from lfrac.decisions.goals import Goal
from lfrac.decisions.sample import Sample
from lfrac.decisions.targets import Target
from lfrac.metrics import precision_at_k, precision_at_recall, recall_at_k, resolve
from lfrac.tuning import candidates, quotas
from lfrac.tuning.batch import Batch
from lfrac.tuning.folds import Folds


def days(n=400, seed=0):
    """Queries of unequal size, in no order. The last column says how busy a day is, and ranks nothing."""
    rng = np.random.default_rng(seed)
    qid = (rng.random(n) ** 2 * (n // 20)).astype(int)
    X = np.column_stack([rng.normal(size=(n, 2)), rng.normal(size=n)[qid]])
    return X, (X @ [1.5, -1, 1] + rng.logistic(size=n) > 1.5).astype(int), qid


def smoothed_rate(aim, y, scores, weight, qid):
    """By the definition, with each threshold from a search for its root."""

    def excess(t, rows, share):
        return np.average(expit(scores[rows] - t), weights=weight[rows]) - share

    rates = []
    for shares in aim.fractions:
        flags = np.zeros(len(y))
        for query in np.unique(qid):
            rows = (qid == query) & (y | (not aim.of_positives))
            share = np.clip(shares[query], 0.5 / weight[rows].sum(), 1 - 0.5 / weight[rows].sum())
            flags[qid == query] = expit(scores[qid == query] - brentq(excess, -99, 99, (rows, share)))
        tp, fp = (weight * flags) @ y, (weight * flags) @ ~y
        rates.append(tp / (tp + fp) if aim.rate == "precision" else 1 - fp / (weight @ ~y))
    return np.mean(rates)


@pytest.mark.parametrize(
    ("metric", "by_query"),
    [(one, False) for one in ("prbep", "auc_pr", "roc_auc", precision_at_recall(0.9, 1), recall_at_k(30))]
    + [(precision_at_k(6), True)],
    ids=str,
)
def test_the_loss_at_quotas_and_its_gradient_are_those_of_the_definition(metric, by_query):
    (X, y, qid), metric = days(), resolve(metric)
    y, weight = y == 1, np.random.default_rng(0).uniform(0.5, 2, len(y))
    goal = Goal.of(metric, Sample.of(Target.of_two(y), weight, qid=qid if by_query else None))
    batch, aim = Batch(X, Folds.without_splits(goal), True, None), metric.quotas(y, weight, goal.sample.qid)
    theta = np.array([2, -1, 0.5, 7], np.float32)
    loss = quotas.AtQuotas(batch, aim, -theta[None, None])  # so that its first thresholds are far off
    Z = batch.design.transform(X).matrix

    def exact(theta):
        return loss.smoothed.factor * smoothed_rate(
            aim, y, Z @ theta, goal.sample.normalised_weight, qid * by_query
        )

    value, gradient = loss(theta[None, None], np.array([0]))
    slopes = [(exact(theta + step) - exact(theta - step)) / 2e-4 for step in 1e-4 * np.eye(4)]
    assert value[0] == pytest.approx(exact(theta), abs=3e-5)
    assert gradient.ravel() == pytest.approx(slopes, abs=0.02 * np.abs(slopes).max())


@pytest.mark.parametrize("metric", ["prbep", "auc_pr", precision_at_recall(0.95, 1)], ids=str)
def test_training_for_a_ranking_beats_the_logistic_model_where_that_is_wrong(phoneme, metric):
    X, X_test, y, y_test = train_test_split(*phoneme, test_size=0.5, random_state=100)
    ours, plain = (MetricClassifier(metric, refine=refine).fit(X, y) for refine in (True, False))
    assert [one["name"] for one in ours.candidates_] == ["threshold", "gentle", "anchored", "free"]
    assert ours.score(X_test, y_test) > plain.score(X_test, y_test) + 0.005
    assert ours.best_score_ == pytest.approx(ours.score(X_test, y_test), abs=0.04)
    assert metric != "prbep" or ours.predict(X).sum() == pytest.approx(y.sum(), abs=1)


def test_a_level_that_drifts_between_folds_is_not_held_against_a_ranking():
    X, y, _ = days()
    metric = resolve("auc_pr")
    folds = Folds.of(Goal.of(metric, Sample(Target.of(y, metric))), 5, 0)
    plain, better = X[folds.tested, 0], X[folds.tested] @ [1.5, -1, 1]
    scores = np.array([plain, (1 + folds.fold) * plain + 9 * folds.fold, better + 9 * folds.fold])[:, None]
    pooled, matched = map(folds.held_out.of_scores, (scores, candidates.comparable(folds, scores)))
    assert max(pooled[1:]) < pooled[0] == matched[0] == matched[1] < matched[2] - 0.1


def test_a_function_of_scores_picks_its_end_of_the_list_in_few_calls(phoneme):
    calls = []

    def screening(y, scores):
        calls.append(len(y))
        return score(precision_at_recall(0.95, 1), y, scores)

    model = MetricClassifier(lfrac.BlackBox(screening, response="scores")).fit(*phoneme)
    assert model.chosen_ == "tail" and len(calls) < 60


@pytest.mark.parametrize("metric", ["prbep", "roc_auc", precision_at_k(1), precision_at_k(999)], ids=str)
@pytest.mark.parametrize("form", ["separable", "tied", "outlier", "sparse", "two positives"])
def test_awkward_rows_give_a_sound_ranking(metric, form):
    X, y, _ = days(200)
    X = {"tied": np.sign(X), "sparse": sparse.csr_array(X * (X > 0))}.get(form, X)
    if form == "outlier":
        X[0, 2] = 1e9
    if form in ("separable", "two positives"):
        y = X[:, 0] > np.sort(X[:, 0])[-50 if form == "separable" else -3]
    assert score("roc_auc", y, MetricClassifier(metric).fit(X, y).decision_function(X)) > 0.7


@pytest.mark.parametrize("seed", range(5))
def test_precision_at_a_recall_is_read_off_scikit_learns_curve(seed):
    rng = np.random.default_rng(seed)
    y, scores, weight = np.arange(300) % 3 == 0, rng.integers(40, size=300), rng.integers(3, size=300)
    weight = weight if seed else None
    precision, recall, _ = precision_recall_curve(y, scores, sample_weight=weight)

    def at(least):
        return precision[np.flatnonzero(recall >= least - 1e-12)[-1]]

    def ours(*recalls):
        return score(precision_at_recall(*recalls), y, scores, sample_weight=weight)

    recalls = np.arange(1, 101) / 100
    assert [ours(least) for least in recalls] == pytest.approx([at(least) for least in recalls])
    assert ours(0.8, 0.9) == pytest.approx(np.mean([at(r) for r in np.linspace(0.8, 0.9, 999)]), abs=1e-4)
    assert ours(0, 1) == pytest.approx(average_precision_score(y, scores, sample_weight=weight))


@pytest.mark.parametrize("recalls", [(0,), (95,), (0.9, 0.8), (0.9, 1.1), ("0.9",), (np.nan,)], ids=str)
def test_a_recall_out_of_range_is_refused(recalls):
    with pytest.raises(ValueError, match=r"(low|high) must be a number in"):
        precision_at_recall(*recalls)


@pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier])
def test_a_model_for_a_recall_reaches_it_on_new_rows(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5600, 150))
    y = X[:, :20].sum(axis=1) + rng.logistic(size=len(X)) > 2
    model = pickle.loads(pickle.dumps(kind(metric=precision_at_recall(0.9)).fit(X[:600], y[:600])))
    assert score("recall", y[600:], model.predict(X[600:])) == pytest.approx(0.9, abs=0.06)


@pytest.mark.filterwarnings("ignore:The metric .* never changed")
@pytest.mark.parametrize("positive", ["a", "z"])
@pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier, lfrac.AdaptiveSurrogateClassifier])
def test_a_queue_takes_the_top_k_of_each_query_and_the_earlier_of_tied_rows(kind, positive):
    X, y, qid = days()
    y = np.where(y, positive, "m")
    model = kind(metric=precision_at_k(12), pos_label=positive).fit(X, y, qid=qid)
    X, names = np.sign(X), np.char.add("day ", qid.astype(str))
    scores, expected = model.decision_function(X) * (1 if positive == "z" else -1), []
    for day in set(names):
        expected += sorted(np.flatnonzero(names == day), key=lambda row: -scores[row])[:12]
    assert np.flatnonzero(model.predict(X, qid=names) == positive).tolist() == sorted(expected)
    assert np.bincount(qid).min() < 12
    with pytest.raises(ValueError, match="fitted with qid"):
        model.score(X, y)


def test_queries_that_cannot_be_honoured_are_refused():
    X, y, qid = days()
    model = make_pipeline(StandardScaler(), MetricClassifier("ndcg")).fit(X, y, metricclassifier__qid=qid)
    with pytest.raises(ValueError, match="fitted with qid"):
        lfrac.scorer(precision_at_k(4))(model, X, y)
    assert lfrac.scorer("roc_auc")(model, X, y) > 0.7
    with pytest.raises(ValueError, match="ndcg has no k"):
        model.predict(X, qid=qid)
    with pytest.raises(ValueError, match="takes no qid"):
        PluginClassifier().fit(X, y, qid=qid)
    model = MetricClassifier(recall_at_k(4)).fit(X := pd.DataFrame(X), y)
    with pytest.raises(ValueError, match="qid has 399 values"):
        model.predict(X, qid=qid[1:])
    with pytest.raises(ValueError, match="indexes of X and qid differ"):
        model.predict(X, qid=pd.Series(qid)[::-1])


@pytest.mark.parametrize("routing", [False, True])
def test_the_plug_in_hands_queries_to_an_estimator_or_a_function_that_takes_them(routing):
    X, y, qid = days()

    def by_day(y, predicted, qid):
        return np.mean(np.bincount(qid, y == predicted))

    with config_context(enable_metadata_routing=routing):
        inner = MetricClassifier("ndcg")
        inner = inner.set_fit_request(qid=True) if routing else inner
        assert PluginClassifier(inner, cv=2).fit(X, y, qid=qid).estimator_.n_queries_ == 20
        assert PluginClassifier(metric=by_day, cv=2).fit(X, y, qid=qid).score(X, y, qid=qid) > 14


@pytest.mark.parametrize("given", [{}, {"time": np.arange(400)}], ids=["shuffled", "time"])
def test_compare_keeps_each_query_whole_and_scores_by_query(given):
    (X, y, qid), metric = days(), precision_at_k(4)
    table, qid = pd.DataFrame(X, columns=list("abc")), np.sort(qid)
    methods = ["metric", ("plain", LogisticRegression())]
    result = lfrac.compare(table.assign(day=qid), y, metric, qid="day", methods=methods, **given)
    splits, values = make_splits(Problem.of(X, y, metric, None, None, 0, qid=qid, **given), None, None)[0], []
    for train, test in splits:
        assert not set(qid[test]) & set(np.delete(qid, test))
        scores = LogisticRegression().fit(X[train], y[train]).decision_function(X[test])
        values.append(score(metric, y[test], scores, qid=qid[test]))
    assert result.trials.query("method == 'plain'")["value"].tolist() == pytest.approx(values)
    assert not result.trials["error"].any()


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("given", [{"cv": KFold(3)}, {"groups": np.arange(400) % 7}], ids=["cv", "groups"])
def test_compare_refuses_splits_that_cut_through_a_query(given):
    X, y, qid = days()
    with pytest.raises(ValueError, match="cut through a query"):
        lfrac.compare(X, y, "ndcg", qid=qid, **given)
