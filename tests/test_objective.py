"""The surrogate utility as an objective of the scores."""

import pickle

import numpy as np
import pytest
from lightgbm import LGBMClassifier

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
