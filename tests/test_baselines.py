import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, minmax_scale
from sklearn.svm import SVC

import lfrac
from lfrac.linear.scikit import inverse_ridge
from lfrac.studies.baselines import (
    ERM,
    HoldOutThreshold,
    KarPRBEP,
    PostShift,
    TunedThreshold,
    WeightedERM,
    inferred,
    logistic,
)
from lfrac.studies.baselines.tuner import CS


@pytest.fixture(scope="module")
def data():
    X, y = lfrac.load_dataset("german.numer")
    return minmax_scale(X)[:400], y[:400]


@pytest.mark.parametrize("model", [ERM(), WeightedERM(), WeightedERM("gmean", random_state=1)], ids=repr)
def test_hinge_baselines_reach_the_optimum_of_libsvm(data, model):
    X, y = data
    model.fit(X, y)
    alpha, cost = getattr(model, "alpha_", 0.01), getattr(model, "level_", 0.5)
    weight = 2 * np.where(y == 1, 1 - cost, cost)
    svm = SVC(kernel="linear", C=1 / (alpha * len(y)), tol=1e-5).fit(X, y, sample_weight=weight)

    def objective(m):
        hinge = np.maximum(1 - (2 * y - 1) * m.decision_function(X), 0)
        return np.mean(weight * hinge) + alpha / 2 * np.sum(m.coef_**2)

    assert objective(model) == pytest.approx(objective(svm), abs=2e-5)


def test_plug_in_is_logistic_regression_cut_at_its_level(data):
    X, y = data
    model = HoldOutThreshold().fit(X, y)
    peer = LogisticRegression(
        **inverse_ridge(1 / (model.alpha_ * len(y))), tol=1e-10, solver="newton-cholesky"
    ).fit(X, y)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-4)
    np.testing.assert_array_equal(model.predict(X), peer.predict_proba(X)[:, 1] > model.level_)


def test_the_inferred_erm_is_scikit_learns_sgd_with_its_defaults(data):
    peer = SGDClassifier(random_state=4).fit(*data)
    np.testing.assert_array_equal(inferred.erm(*data, seed=4), np.append(peer.coef_, peer.intercept_))


@pytest.mark.parametrize("baseline", [inferred.weighted_erm, inferred.plug_in])
def test_the_inferred_tuned_baselines_find_rare_positives_that_accuracy_would_give_up(baseline):
    rng = np.random.default_rng(0)
    y = 1 * (rng.random(3000) < 0.1)
    X = minmax_scale(rng.normal(size=(3000, 2)) + 0.7 * y[:, None])
    thetas = [baseline(X, y, seed) for seed in range(5)]  # some runs of SGD fail
    assert f1_score(y, LogisticRegression().fit(X, y).predict(X)) < 0.1
    assert np.median([f1_score(y, X @ theta[:-1] + theta[-1] > 0) for theta in thetas]) > 0.25


@pytest.mark.parametrize("kind", [WeightedERM, HoldOutThreshold])
def test_the_level_follows_the_metric_and_f1_and_jaccard_agree(data, kind):
    X, y = data
    np.testing.assert_array_equal(kind("f1").fit(X, y).coef_, kind("jaccard").fit(X, y).coef_)
    dear_misses, dear_alarms = lfrac.metrics.cost(fp=1, fn=20), lfrac.metrics.cost(fp=20, fn=1)
    assert kind(dear_misses).fit(X, y).level_ < 0.3 < 0.5 < kind(dear_alarms).fit(X, y).level_


@pytest.mark.parametrize("kind", [ERM, WeightedERM, HoldOutThreshold, KarPRBEP])
def test_baselines_take_sparse_rows_and_two_positives(kind):
    X, y = np.arange(30.0)[:, None] + 50 * (np.arange(30) >= 28)[:, None], np.arange(30) >= 28
    np.testing.assert_array_equal(kind(standardize=True).fit(sparse.csr_array(X), y).predict(X), y)


@pytest.mark.parametrize("positive", [1, 0])
def test_kar_minimises_the_surrogate_as_it_is_written(positive):
    X, y = lfrac.load_dataset("heart")
    X, y, alpha = X[:40], y[:40] == positive, 0.1
    pairs = min(y.sum(), (~y).sum())
    w = KarPRBEP(alphas=[alpha], standardize=False).fit(X, y).coef_[0]
    highest, lowest = np.sort(X[~y] @ w)[::-1][:pairs], np.sort(X[y] @ w)[:pairs]
    attained = np.maximum(0, 1 + highest - lowest).sum() / y.sum() + alpha / 2 * w @ w
    v = cp.Variable(X.shape[1])  # the terms fall with i, so their clipped sum is the largest partial sum
    below, above = cp.hstack([X[~y] @ v, -1e3]), cp.hstack([X[y] @ v, 1e3])  # older cvxpy needs k < size
    partial = [k + cp.sum_largest(below, k) - cp.sum_smallest(above, k) for k in range(1, pairs + 1)]
    least = cp.Problem(cp.Minimize(cp.maximum(0, *partial) / y.sum() + alpha / 2 * cp.sum_squares(v))).solve(
        solver=cp.CLARABEL
    )
    assert attained == pytest.approx(least, abs=1e-5)


def test_kar_cuts_at_the_number_of_positives(data):
    X, y = data
    assert KarPRBEP().fit(X, y).predict(X).sum() == y.sum()


def test_the_peer_is_scikit_learns_tuner_whichever_scorer_it_gets(data):
    X, y = data
    model = make_pipeline(StandardScaler(), LogisticRegression())
    cv = StratifiedKFold(shuffle=True, random_state=0)
    expected = TunedThresholdClassifierCV(model, scoring="f1", cv=cv).fit(X, y).predict(X)
    for metric in ("f1", lfrac.metrics.f_beta(1)):
        np.testing.assert_array_equal(TunedThreshold(metric).fit(X, y).predict(X), expected)


def test_the_peer_minimises_a_loss_and_the_harder_one_shrinks_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 30)), rng.integers(2, size=100)
    model = TunedThreshold(lfrac.metrics.cost(fp=1, fn=50), tune_C=True).fit(X, y)
    chosen = model.tuner_.estimator_[-1].get_params().items()
    (C,) = (C for C in CS if inverse_ridge(C).items() <= chosen)
    assert C <= 0.01 and model.predict(X).mean() > 0.9


def test_post_shift_takes_its_threshold_from_the_validation_rows(data):
    X, y = data
    model = PostShift().fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    scores = logistic().fit(X[:300], y[:300]).decision_function(X[300:])
    assert model.score(X[300:], y[300:]) == pytest.approx(max(f1_score(y[300:], scores >= s) for s in scores))
