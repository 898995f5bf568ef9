"""Metrics against scikit-learn, hand calculation, and brute force over the orders of ties."""

import pickle
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import lfrac
from lfrac import metrics, score
from lfrac.metrics.names import resolve

rows = st.lists(st.tuples(st.booleans(), st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=25).map(
    lambda found: np.array([*found, (1, 1, 1), (0, 1, 1)]).T
)
RANKING = ["prbep", "auc_pr", "ndcg", "map", "mrr", metrics.precision_at_k(3), metrics.recall_at_k(3)]


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("f1", sk.f1_score),
        ("jaccard", sk.jaccard_score),
        ("accuracy", sk.accuracy_score),
        ("balanced_accuracy", sk.balanced_accuracy_score),
        ("error", sk.zero_one_loss),
        ("precision", partial(sk.precision_score, zero_division=0)),
        ("recall", sk.recall_score),
        ("specificity", partial(sk.recall_score, pos_label=0)),
        ("mcc", sk.matthews_corrcoef),
        (metrics.f_beta(2), partial(sk.fbeta_score, beta=2)),
    ],
    ids=lambda value: str(value)[:17],
)
@given(data=rows)
def test_counts_agree_with_scikit_learn(metric, reference, data):
    y, s, w = data
    expected = reference(y, (s > 1).astype(int), sample_weight=w)
    assert score(metric, y, s > 1, sample_weight=w) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("ber", (1 / 4 + 2 / 6) / 2),
        ("positive_rate", 5 / 10),
        ("fmi", 3 / np.sqrt(4 * 5)),
        ("gmean", np.sqrt(3 / 4 * 4 / 6)),
        ("hmean", 2 / (4 / 3 + 6 / 4)),
        (metrics.tversky(0.5, 3), 3 / (3 + 1 + 3)),
        (metrics.gower_legendre(0.5), 7 / (7 + 1.5)),
        (metrics.weighted_accuracy(tp=2, tn=1, fp=3, fn=5), 10 / (10 + 6 + 5)),
        (metrics.cost(fp=1, fn=10, tp=-2), (2 + 10 - 6) / 10),
        (lfrac.LinearFractional({"tp": 1, "fp": -1}, {"tn": 2}), 1 / 8),
    ],
    ids=str,
)
def test_three_hits_two_false_alarms_and_a_miss(metric, expected):
    assert score(metric, [1, 1, 1, 1, 0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 1, 1, 0, 0, 0, 0]) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("metric", ["f1", "jaccard", "precision", "mcc", "fmi", "gmean", "hmean"])
def test_nothing_predicted_positive_scores_zero(metric):
    assert score(metric, [1, 1, 0], [0, 0, 0]) == 0


@pytest.mark.parametrize("metric", ["f1", "jaccard", "accuracy", "ber", metrics.gower_legendre(2)], ids=str)
def test_coefficients_give_the_metric(metric):
    top, bottom = resolve(metric).coefficients(0.4) @ [0.3, 0.2, 1]
    assert top / bottom == pytest.approx(resolve(metric).of_counts(np.array([3, 2, 1, 4])))


@given(rows)
def test_rankings_agree_with_scikit_learn(data):
    y, s, w = data
    assert score("auc_pr", y, s, sample_weight=w) == pytest.approx(
        sk.average_precision_score(y, s, sample_weight=w)
    )
    assert score("ndcg", y, s) == pytest.approx(sk.ndcg_score([y], [s]))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 2)), min_size=2, max_size=5))
def test_tied_rows_share_their_places(found):
    y, s = np.array([*found, (1, 1)]).T
    orders = np.array([y[list(p)] for p in permutations(range(len(y))) if (np.diff(s[list(p)]) <= 0).all()])
    precisions = orders.cumsum(axis=1) / np.arange(1, len(y) + 1)
    expected = {
        "prbep": precisions[:, y.sum() - 1],
        "map": (precisions * orders).sum(axis=1) / y.sum(),
        "mrr": 1 / (orders.argmax(axis=1) + 1),
        metrics.precision_at_k(2): precisions[:, 1],
        metrics.recall_at_k(2): orders[:, :2].sum(axis=1) / y.sum(),
    }
    for metric, values in expected.items():
        assert score(metric, y, s) == pytest.approx(values.mean())


def test_prbep_with_a_tie_at_the_cut():
    assert score("prbep", [1, 1, 0, 0, 0], [3, 2, 2, 2, 1]) == pytest.approx(2 / 3)


@pytest.mark.parametrize("metric", RANKING, ids=str)
@given(data=rows)
def test_a_weight_is_a_repeated_row_in_any_order(metric, data):
    y, s, w = data
    repeated = score(metric, y.repeat(w)[::-1], s.repeat(w)[::-1])
    assert score(metric, y, s, sample_weight=w) == pytest.approx(repeated)


@pytest.mark.parametrize("metric", RANKING[2:], ids=str)
def test_queries_are_averaged_and_models_are_scored_together(metric):
    rng = np.random.default_rng(0)
    qid, scores = rng.integers(5, size=80), rng.integers(6, size=(4, 80)).astype(float)
    y = (rng.random(80) < 0.4) & (qid != 2)
    queries = range(5) if "precision" in str(metric) else (0, 1, 3, 4)
    each = [np.mean([score(metric, y[qid == q], s[qid == q]) for q in queries]) for s in scores]
    assert resolve(metric).evaluate(y, scores, qid=qid) == pytest.approx(each)
    assert score(metric, y, scores[0], qid=np.array(list("abcde"))[qid]) == pytest.approx(each[0])


def test_a_function_sees_zeros_and_ones():
    seen = []
    score(lambda y, p: seen.append((y.tolist(), p.tolist())) or 0, ["a", "b"], ["a", "a"], pos_label="a")
    assert seen == [([1, 0], [1, 1])]


@pytest.mark.parametrize("model", [LogisticRegression(max_iter=500), GaussianNB()], ids=str)
def test_scorers_follow_the_positive_class_and_negate_losses(heart, model):
    X, y = heart
    text = np.where(y, "ill", "well")
    model.fit(X, text)
    auc = sk.average_precision_score(y, model.predict_proba(X)[:, 0])
    assert pickle.loads(pickle.dumps(lfrac.scorer("auc_pr", pos_label="ill")))(
        model, X, text
    ) == pytest.approx(auc)
    assert lfrac.scorer("error", pos_label="ill")(model, X, text) == pytest.approx(model.score(X, text) - 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: score("f2", [0, 1], [0, 1]), "Unknown metric 'f2'.*jaccard"),
        (lambda: score("f1", [0, 1], [0, 1, 1]), "Inconsistent lengths"),
        (lambda: score("f1", [], []), "one value a row"),
        (lambda: score("f1", [0, 1, 2], [0, 1, 1]), "3 classes"),
        (lambda: score("f1", [" >50K", " >50K.", "<=50K"], ["<=50K"] * 3), r"' >50K', ' >50K\.'"),
        (lambda: score("f1", [0, 1], [0.2, 0.7]), "predicted labels"),
        (lambda: score("f1", ["a", "b"], ["a", "b"]), "pos_label"),
        (lambda: score("f1", [1, 2], [1, 2]), "pos_label"),
        (lambda: score("f1", ["a", "b"], ["a", "b"], pos_label="c"), "not one of the labels"),
        (lambda: score("f1", [0, np.nan], [0, 1]), "NaN"),
        (lambda: score("f1", pd.array(["a", None]), ["a", "a"], pos_label="a"), "missing"),
        (lambda: score("f1", pd.Series([["a"], ["a", "b"]]), ["a", "a"]), "one number or one text"),
        (lambda: score("prbep", [0, 1], [0, np.inf]), "infinite"),
        (lambda: score("f1", [0, 1], [0, 1], sample_weight=[1, -1]), "negative"),
        (lambda: score("f1", [0, 1], [0, 1], qid=[0, 0]), "qid"),
        (lambda: score("mrr", [0, 1], [0, 1], sample_weight=[1, 0.4]), "whole numbers"),
        (lambda: score(lambda y, p: 0, [0, 1], [0, 1], sample_weight=[1, 2]), "cannot honour sample_weight"),
        (lambda: score(lambda y, p: "good", [0, 1], [0, 1]), "one number"),
        (lambda: lfrac.LinearFractional({"hits": 1}, {"tp": 1}), "tp, fp, fn, tn"),
        (lambda: lfrac.LinearFractional({"tp": 1}, {}), "zero"),
        (lambda: metrics.f_beta(0), "beta"),
        (lambda: metrics.precision_at_k(2.5), "whole number"),
        (lambda: lfrac.Constraint("precision"), "at_least or at_most"),
        (lambda: lfrac.Constraint("prbep", at_least=0.5), "four counts"),
        (lambda: lfrac.Constraint("recall", at_least=0.5, confidence=95), "confidence"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
