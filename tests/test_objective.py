"""The surrogate utility as an objective of the scores."""

import pickle

import lightgbm
import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.metrics import f1_score, make_scorer

import lfrac
from lfrac.utility import objective

STEP = 1e-5


def phi(m, tau):
    return np.logaddexp(0, -np.minimum(m, tau * m)) / np.log(2)


def fraction(metric, bound, tau, y, scores):
    """N and D, as the notebooks write them."""
    pi = y.mean()
    L_pos, L_neg = np.mean(y * phi(scores, tau)), np.mean((1 - y) * phi(-scores, tau))
    if metric == "accuracy":
        return 1 - L_pos - L_neg, 1
    if metric == "jaccard":
        return pi - L_pos, pi + L_neg
    return 2 * (pi - L_pos), 2 * pi + L_neg + (L_pos if bound == "paper" else -L_pos)


def rows(seed, separation=4.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(40) < 12).astype(int)
    return y, rng.normal(separation * (2 * y - 1), 3)


def differences(function, scores):
    return (
        np.array([function(scores + h) - function(scores - h) for h in STEP * np.eye(len(scores))]) / 2 / STEP
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("metric", "bound", "given", "tau"),
    [
        ("f1", "paper", None, 1 / 3),
        ("f1", "tight", 0.6, 0.6),
        ("jaccard", "paper", None, 3 / 4),
        ("accuracy", "paper", None, 1),
    ],
)
def test_the_derivatives_are_those_of_finite_differences(metric, bound, given, tau, seed):
    y, scores = rows(seed)
    gradient, curvature = objective(metric, given, bound)(y, scores)
    N, D = fraction(metric, bound, tau, y, scores)

    def utility(scores):
        return np.divide(*fraction(metric, bound, tau, y, scores))

    def weighted_fit(scores):
        return np.dot([-1 / D, N / D**2], fraction(metric, bound, tau, y, scores))

    np.testing.assert_allclose(gradient, -len(y) * differences(utility, scores), atol=1e-7)
    bends = [weighted_fit(scores + h) + weighted_fit(scores - h) for h in 1e-3 * np.eye(len(y))]
    second = (np.array(bends) - 2 * weighted_fit(scores)) / 1e-6
    np.testing.assert_allclose(curvature, len(y) * second, atol=1e-5)


@pytest.mark.parametrize("bound", ["paper", "tight"])
@pytest.mark.parametrize("separation", [0, -5, -1e4])
def test_every_row_is_pushed_to_its_side_however_bad_the_scores(bound, separation):
    y, _ = rows(0)
    gradient, curvature = objective("f1", bound=bound)(y, separation * (2 * y - 1))
    assert np.array_equal(np.sign(gradient), 1 - 2 * y)
    assert np.isfinite(gradient).all() and (curvature > 0).all()


def test_a_weight_of_two_is_the_row_twice():
    y, scores = rows(0)
    weight = np.arange(len(y)) % 3
    origin = np.repeat(np.arange(len(y)), weight)
    function = objective("f1")
    for weighted, repeated in zip(
        function(y, scores, weight), function(y[origin], scores[origin]), strict=True
    ):
        np.testing.assert_allclose(weighted, np.bincount(origin, repeated, len(y)))


def test_bad_input_is_refused_by_name():
    with pytest.raises(ValueError, match="not linear-fractional"):
        objective("mcc")
    with pytest.raises(ValueError, match="tau"):
        objective("f1", tau=0)
    for y, scores in [([0, 0], [1, 2]), ([1, 2], [1, 2]), ([0, 1, 1], [1, 2])]:
        with pytest.raises(ValueError, match="y_true"):
            objective("f1")(y, scores)
    with pytest.raises(ValueError, match="scores"):
        objective("f1")([0, 1], [0, np.nan])


def test_lightgbm_climbs_the_utility_and_beats_an_untuned_threshold():
    X, y = lfrac.load_dataset("credit-default")
    X, X_test, y, y_test = X[:3000], X[3000:9000], y[:3000], y[3000:9000]
    options = {"n_estimators": 60, "num_leaves": 8, "n_jobs": 1, "verbose": -1}
    model = LGBMClassifier(objective=objective("f1"), **options).fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    stages = [model.predict(X, raw_score=True, num_iteration=trees) for trees in (5, 20, 60)]
    first, second, last = (np.divide(*fraction("f1", "paper", 1 / 3, y, scores)) for scores in stages)
    assert 0 < first < second < last
    usual = LGBMClassifier(**options).fit(X, y).predict(X_test)
    assert lfrac.score("f1", y_test, model.predict(X_test, raw_score=True) > 0) > lfrac.score(
        "f1", y_test, usual
    )


def test_lightgbm_hands_its_weights_on():
    X, y = lfrac.load_dataset("heart")
    model = LGBMClassifier(objective=objective("accuracy"), n_estimators=10, n_jobs=1, verbose=-1)
    plain, heavy = (model.fit(X, y, sample_weight=w).predict(X, raw_score=True) for w in (None, 1 + 9 * y))
    assert (heavy > 0).mean() > (plain > 0).mean() + 0.1


def test_a_price_for_each_row_is_refused():
    priced = lfrac.metrics.cost(fp=1, fn="amount")
    with pytest.raises(ValueError, match="cannot honour the prices"):
        objective(priced)
    with pytest.raises(ValueError, match="cannot honour the prices"):
        lfrac.check_calibration(priced, tau=0.5, utility=-0.1)


@pytest.mark.parametrize("label", [0, -1, "fraud"])
def test_a_positive_class_other_than_one_is_refused(label):
    for scorer in (make_scorer(f1_score, pos_label=label), lfrac.scorer("f1", pos_label=label)):
        with pytest.raises(ValueError, match=f"names {label!r}. Drop its pos_label"):
            objective(scorer)


def test_a_scorer_may_name_the_class_one():
    named = objective(make_scorer(f1_score, pos_label=1))
    np.testing.assert_array_equal(named(*rows(0)), objective("f1")(*rows(0)))


@pytest.mark.parametrize("weighted", [False, True])
def test_lightgbm_train_gives_the_model_of_its_classifier(weighted):
    X, y = lfrac.load_dataset("heart")
    weight = 1 + 3 * y if weighted else None
    options = {"objective": objective("f1"), "n_jobs": 1, "verbose": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(X, y, weight=weight), num_boost_round=5)
    classifier = LGBMClassifier(n_estimators=5, **options).fit(X, y, sample_weight=weight)
    np.testing.assert_allclose(booster.predict(X), classifier.predict(X, raw_score=True), atol=1e-6)
    assert booster.predict(X).std() > 0.1


@pytest.mark.parametrize("weighted", [False, True])
def test_xgboost_train_gives_the_model_of_its_classifier(weighted):
    xgboost = pytest.importorskip("xgboost")
    X, y = lfrac.load_dataset("heart")
    weight = 1 + 3 * y if weighted else None
    data = xgboost.DMatrix(X, y, weight=weight)
    options = {"objective": "binary:logistic", "base_score": 0.5, "n_jobs": 1}
    booster = xgboost.train(options, data, num_boost_round=5, obj=objective("f1"))
    classifier = xgboost.XGBClassifier(n_estimators=5, **options | {"objective": objective("f1")})
    expected = classifier.fit(X, y, sample_weight=weight).predict(X, output_margin=True)
    np.testing.assert_allclose(booster.predict(data, output_margin=True), expected, atol=1e-6)
