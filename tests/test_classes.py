"""More than two classes, and matrices of labels: the metrics, and the estimators."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, softmax
from scipy.stats import gmean, hmean
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier

import lfrac
from lfrac import MetricClassifier, MetricEnsembleClassifier, PluginClassifier, metrics, score
from lfrac.linear.scikit import inverse_ridge

KINDS = {
    "linear": MetricClassifier,
    "plugin": PluginClassifier,
    "ensemble": partial(MetricEnsembleClassifier, estimators=[LogisticRegression()], cv=3),
}
every = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
NAMES = np.array(["ash", "elm", "fir", "oak"])
SCORES = {
    "f1": reference.f1_score,
    "jaccard": reference.jaccard_score,
    "precision": reference.precision_score,
}


def trees(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(4, n, p=[0.75, 0.15, 0.06, 0.04])
    return rng.normal(size=(n, 4)) + 1.3 * np.eye(4)[y], NAMES[y]


def tags(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return X, 1 * (rng.random((n, 5)) < expit(X * [2, 1.5, 1, 1, 0] - [1, 2, 3, 3, 4]))


@given(st.integers(0, 10**6), st.sampled_from(list(SCORES)), st.sampled_from(["macro", "micro", "weighted"]))
def test_averages_agree_with_scikit_learn(seed, name, how):
    rng = np.random.default_rng(seed)
    weight = rng.integers(1, 4, 12)
    for y, predicted in (NAMES[rng.integers(4, size=(2, 12))], 1 * (rng.random((2, 12, 4)) < 0.2)):
        expected = SCORES[name](y, predicted, average=how, sample_weight=weight, zero_division=0)
        assert score(metrics.average(name, how), y, predicted, sample_weight=weight) == pytest.approx(
            expected
        )
        assert score(f"{name}_{how}", y, predicted, sample_weight=weight) == pytest.approx(expected)


@given(st.integers(0, 10**6))
def test_the_forms_for_more_classes(seed):
    rng = np.random.default_rng(seed)
    y, predicted, weight = np.tile(NAMES, 8), NAMES[rng.integers(4, size=32)], rng.integers(1, 4, 32)
    costs = rng.random((4, 4))
    recalls = reference.recall_score(y, predicted, average=None, sample_weight=weight)
    confusion = reference.confusion_matrix(y, predicted, sample_weight=weight, normalize="all")
    for metric, expected in [
        ("accuracy", np.trace(confusion)),
        ("balanced_accuracy", recalls.mean()),
        ("mcc", reference.matthews_corrcoef(y, predicted, sample_weight=weight)),
        ("gmean", gmean(recalls)),
        ("hmean", hmean(recalls)),
        (metrics.average("recall", "worst"), recalls.min()),
        (metrics.cost_matrix(costs), (costs * confusion).sum()),
        (metrics.cost_matrix(costs[::-1, ::-1], labels=NAMES[::-1]), (costs * confusion).sum()),
    ]:
        assert score(metric, y, predicted, sample_weight=weight) == pytest.approx(expected, abs=1e-12)


def test_a_scorer_takes_more_classes():
    ours, theirs = (
        cross_val_score(LogisticRegression(), *trees(300), scoring=s)
        for s in (lfrac.scorer("f1_macro"), "f1_macro")
    )
    assert ours == pytest.approx(theirs)


@every
@pytest.mark.parametrize(
    "metric",
    ["f1_macro", "gmean", partial(reference.f1_score, average="macro")],
    ids=["f1", "gmean", "function"],
)
def test_the_rule_beats_the_argmax_and_reports_what_fresh_rows_give(kind, metric):
    (X, y), (X_new, y_new) = trees(2000), trees(20_000, 1)
    model = kind(metric=metric).fit(X, y)
    assert (
        model.score(X_new, y_new) > score(metric, y_new, LogisticRegression().fit(X, y).predict(X_new)) + 0.03
    )
    assert model.best_score_ == pytest.approx(model.score(X_new, y_new), abs=0.04)
    assert (model.predict(X_new) == NAMES[model.decision_function(X_new).argmax(axis=1)]).all()


@every
def test_a_cost_matrix_comes_near_the_bayes_rule(kind):
    (X, y), (X_new, y_new) = trees(3000), trees(20_000, 1)
    costs = np.array([[0, 1, 1, 6], [2, 0, 1, 1], [20, 1, 0, 1], [8, 30, 1, 0]])
    true_p = softmax(1.3 * X_new + np.log([0.75, 0.15, 0.06, 0.04]), axis=1)
    least = score(metrics.cost_matrix(costs), y_new, NAMES[(true_p @ costs).argmin(axis=1)])
    assert -kind(metric=metrics.cost_matrix(costs)).fit(X, y).score(X_new, y_new) < 1.07 * least


@every
def test_labels_are_cut_jointly(kind):
    (X, y), (X_new, y_new) = tags(1500), tags(10_000, 1)
    plain = OneVsRestClassifier(LogisticRegression()).fit(X, y)
    cuts = [lfrac.best_threshold(*pair).threshold for pair in zip(y.T, plain.predict_proba(X).T, strict=True)]
    micro, macro = (kind(metric=name).fit(X, sparse.csr_array(y)) for name in ("f1_micro", "f1_macro"))
    assert micro.score(X_new, y_new) > score("f1_micro", y_new, plain.predict_proba(X_new) > cuts) + 0.02
    assert macro.score(X_new, y_new) > score("f1_macro", y_new, plain.predict(X_new)) + 0.05


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_label_gets_the_logistic_regression_of_its_own_ridge(form):
    """Eight labels in six fits are more than one sparse product takes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 40)) * (rng.random((800, 40)) < 0.3)
    y = 1 * (rng.random((800, 8)) < expit(X[:, :8] - np.linspace(0.5, 4, 8)))
    rows = np.arange(800)
    cv = [(rows, rows[k::5]) for k in range(5)]  # each fold's fit is then that of all rows
    model = lfrac.MetricClassifier("f1_macro", cv=cv, refine=False).fit(form(X), y)
    ridges = model.alpha_ * np.log(2) * np.sqrt(y.mean(axis=0) / y.mean())
    for label, ridge, weights in zip(y.T, ridges, model.coef_ * X.std(axis=0), strict=True):
        expected = LogisticRegression(**inverse_ridge(1 / (800 * ridge)), tol=1e-8).fit(
            X / X.std(axis=0), label
        )
        assert weights == pytest.approx(expected.coef_[0], abs=0.02)


@pytest.mark.parametrize("kind", [*KINDS.values(), partial(MetricEnsembleClassifier, cv=2)])
def test_a_class_of_one_row_and_a_label_without_positives_are_ordinary(kind):
    (X, y), (X_tags, y_tags) = trees(120), tags(120)
    y[0], y_tags[:, 4], y_tags[:, 3] = "yew", 0, np.arange(120) == 0
    model = kind(metric="f1_macro").fit(X, y)
    assert model.decision_function(X).shape == (120, 5) and 0.2 < model.best_score_ < 0.8
    flags = kind(metric="f1_macro").fit(X_tags, y_tags).predict(X_tags)
    assert flags[:, 0].any() and not flags[:, 4].any()


@every
@pytest.mark.parametrize(
    ("metric", "y", "cause"),
    [
        ("f1", np.arange(60) % 3, "f1_macro"),
        ("f1_macro", np.linspace(0, 1, 60), "continuous"),
        ("f1_macro", np.arange(60), "ids"),
        ("f1_macro", np.arange(120).reshape(60, 2) % 3, "each 0 or 1"),
        (metrics.cost_matrix(1 - np.eye(2)), np.arange(60) % 3, "labels"),
    ],
)
def test_a_bad_target_is_named(kind, metric, y, cause):
    with pytest.raises(ValueError, match=cause):
        kind(metric=metric).fit(trees(60)[0], y)


@pytest.mark.parametrize("kind", [lfrac.SurrogateUtilityClassifier, lfrac.AdaptiveSurrogateClassifier])
@pytest.mark.parametrize("draw", [trees, tags])
def test_the_papers_estimators_point_to_ours(kind, draw):
    with pytest.raises(ValueError, match="Only binary.*MetricClassifier"):
        kind().fit(*draw(60))


@pytest.mark.parametrize("dear", [20, 200])
def test_cheap_mistakes_are_not_blurred_by_dear_ones(dear):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 24_000, p=[0.85, 0.12, 0.03])
    X = rng.normal(size=(len(y), 2)) + np.array([[0, 0], [2, 0], [1, 2]])[y]
    costs = np.array([[0, 1, 1], [1, 0, 1], [dear, dear, 0]])
    model = lfrac.PluginClassifier(metric=lfrac.metrics.cost_matrix(costs)).fit(X[:4000], y[:4000])
    least_expected = (model.predict_proba(X[4000:]) @ costs).argmin(axis=1)
    paid, usual = (costs[y[4000:], answer].mean() for answer in (model.predict(X[4000:]), least_expected))
    assert paid < 1.03 * usual
