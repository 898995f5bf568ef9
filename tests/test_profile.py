"""Losses, profiles and the Newton engine against formulas, finite differences and scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from lfrac import SurrogateProfile
from lfrac.adaptive.quantiles import RecallProfile
from lfrac.linear.design import Design
from lfrac.linear.features import Features
from lfrac.linear.losses import LN2, LOSSES
from lfrac.linear.newton import weighted_fit
from lfrac.linear.scikit import inverse_ridge
from lfrac.tuning.lbfgs import InverseHessian, lbfgs

FORMULAS = {
    "logistic": lambda m: np.log2(1 + np.exp(-m)),
    "hinge": lambda m: np.maximum(0, 1 - m),
    "exponential": lambda m: np.exp(-m),
    "sigmoid": lambda m: 2 / (1 + np.exp(m)),
    "discrepant": lambda m: np.maximum(np.log2(1 + np.exp(-m)), np.log2(1 + np.exp(-m / 3))),
}


def sample(n=60, d=4, density=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (n, d)) * (rng.random((n, d)) < density)
    return X, X[:, :4].sum(axis=1) + rng.normal(size=n) > 4 * density, rng.normal(size=d + 1) / 2


@pytest.mark.parametrize("name", LOSSES)
def test_losses_follow_their_formulas_and_stay_finite(name):
    m, loss = np.linspace(-20, 20, 801) + 0.013, LOSSES[name]
    assert loss(m) == pytest.approx(FORMULAS[name](m))
    assert loss.terms(m)[1] == pytest.approx((loss(m + 1e-6) - loss(m - 1e-6)) / 2e-6, rel=1e-5, abs=1e-7)
    with np.errstate(all="raise"):
        terms = np.array(loss.terms(np.array([-1e4, 0, 1e4])))
    assert np.isfinite(terms).all() and terms[0, 0] > 1 and terms[0, 1:] == pytest.approx([1, 0])


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("container", [np.array, sparse.coo_array])
def test_a_profile_is_the_mean_loss_of_each_class_and_group(name, container):
    X, y, theta = sample()
    groups = np.where((np.arange(60) % 3 == 0) & ~y, "no positives", np.array(["b", "a"] * 30))
    losses = FORMULAS[name](np.where(y, 1, -1) * (X @ theta[:-1] + theta[-1]))
    cells = [(groups == g) & (y == c) for g in sorted(set(groups)) for c in (1, 0)]
    expected = [losses[cell].mean() + 0.05 * theta[:-1] @ theta[:-1] for cell in cells if cell.any()]
    profile = SurrogateProfile(container(X), y, groups=groups, loss=name, alpha=0.1)
    assert len(profile) == 5 and profile(theta) == pytest.approx(expected)
    assert profile([theta, theta])[1] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["logistic", "exponential", "hinge", "discrepant", "recall"])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_derivatives_agree_with_finite_differences(kind, container):
    X, y, theta = sample(density=0.7)
    design = Design(container(X), y, centre=True, scale=True)
    profile = (
        RecallProfile(design, [0.3, 0.6], 0.1)
        if kind == "recall"
        else SurrogateProfile.on(design, LOSSES[kind], 0.1)
    )
    weights, point = np.array([0.7, 0.3, 1.0]), profile.at(theta, 0.5)
    assert profile.jacobian(point) == pytest.approx(
        approx_fprime(theta, lambda t: profile.at(t, 0.5).values), abs=1e-5
    )
    H = approx_fprime(theta, lambda t: profile.gradient(profile.at(t, 0.5), weights), 1e-6)
    right = H @ np.arange(5)
    assert profile.hessian(point, weights).solve(right)[:4] == pytest.approx(np.arange(4), abs=2e-3)


def test_precision_at_recall_compares_negatives_with_the_mean_of_a_tail_or_window():
    scores, y = np.array([1.0, 2, 3, 4, 0, 2.5]), np.array([1, 1, 1, 1, 0, 0], bool)
    for window, quantile in ((None, 1.5), (0.25, 2.5)):
        profile = RecallProfile(Design(scores[:, None], y), [0.5], 0, window)
        assert profile([1, 7]) == pytest.approx(FORMULAS["logistic"](quantile - scores[4:]).sum() / 4)
        assert profile.convex == (window is None)


@pytest.mark.parametrize(("n", "d", "density"), [(60, 4, 1), (9000, 20, 1), (80, 400, 1), (300, 1500, 0.02)])
def test_the_engine_fits_logistic_regression(n, d, density):
    """By Cholesky, with a sampled Hessian, and by conjugate gradients on dense and sparse rows."""
    X, y, _ = sample(n, d, density)
    profile = SurrogateProfile(X if density == 1 else sparse.csr_array(X), y, alpha=0.01)
    reference = LogisticRegression(**inverse_ridge(1 / (0.01 * n * LN2)), tol=1e-10, solver="newton-cg").fit(
        X, y
    )
    descent = weighted_fit(profile, profile.masses, tol=1e-13)
    assert descent.converged and profile.design.features.narrow == (d < 100)
    assert descent.point.theta == pytest.approx(np.append(reference.coef_, reference.intercept_), abs=1e-4)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_the_design_is_the_standardised_data_with_repeats_merged(container):
    X, y, theta = sample(density=0.5)
    X[:, 0] = X[:, 0] * 1e6 + 1e12  # swallows the other columns in the sorting key
    repeats = np.arange(60) % 3 + 1
    X, y = X.repeat(repeats, axis=0), y.repeat(repeats)
    design = Design(container(X), y, centre=True, scale=True)
    expected = StandardScaler().fit_transform(X) @ theta[:-1] + theta[-1]
    assert len(design.y) < len(y) and design.weight.sum() == len(y)
    assert design.features.scores(theta)[design.inverse] == pytest.approx(expected, abs=1e-6)
    assert design.transform(container(X)).scores(theta) == pytest.approx(expected, abs=1e-6)
    assert Features(np.column_stack([X, 1 + 0 * y])).scores(design.original(theta)) == pytest.approx(
        expected, abs=1e-6
    )


def test_the_inverse_hessian_is_that_of_the_bfgs_update_on_the_last_five_usable_pairs():
    rng = np.random.default_rng(0)
    root, steps = rng.normal(size=(7, 7)), rng.normal(size=(8, 2, 7))
    changes = steps @ (root @ root.T + np.eye(7))
    usable = np.ones((8, 2), bool)
    usable[5, 1] = False
    estimate = InverseHessian(steps[0])
    for s, y, use in zip(steps, changes, usable, strict=True):
        estimate.learn(s, y, np.vecdot(s, y), use)
    gradient = rng.normal(size=(2, 7))
    for problem, found in enumerate(estimate(gradient)):
        S, Y = (pairs[-5:, problem][usable[-5:, problem]] for pairs in (steps, changes))
        H = np.eye(7) * (S[-1] @ Y[-1]) / (Y[-1] @ Y[-1])
        for s, y in zip(S, Y, strict=True):
            V = np.eye(7) - np.outer(y, s) / (s @ y)
            H = V.T @ H @ V + np.outer(s, s) / (s @ y)
        assert found == pytest.approx(H @ gradient[problem])


@pytest.mark.parametrize(("share", "is_sparse"), [(0.03, True), (0.3, False)])
def test_compressed_features_give_the_same_products(share, is_sparse):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((4000, 100)) < share)
    X[:, 0], X[:, 1], X[:, 2] = rng.normal(size=len(X)), 1 - X[:, 1], 7
    dense = Design(X, X[:, 0] > 0, centre=True, scale=True).features
    compressed = dense.compressed()
    theta, values = rng.normal(size=(3, 101)), rng.normal(size=(3, len(X)))
    assert sparse.issparse(compressed.matrix) == is_sparse
    assert compressed.scores(theta) == pytest.approx(theta @ dense.matrix.T)
    assert compressed.adjoint(values) == pytest.approx(values @ dense.matrix)


def test_batched_lbfgs_finds_each_minimum_of_a_family_of_rosenbrock_functions():
    a = np.array([0.5, 1.0, -1.5])

    def objective(x, which):
        u, v = x.T
        slopes = [2 * (u - a[which]) - 40 * u * (v - u**2), 20 * (v - u**2)]
        return (u - a[which]) ** 2 + 10 * (v - u**2) ** 2, np.transpose(slopes)

    x, converged = lbfgs(objective, np.zeros((3, 2)), 1e-14, 500)
    assert converged.all() and x == pytest.approx(np.column_stack([a, a**2]), abs=1e-4)
    assert not lbfgs(objective, np.zeros((3, 2)), 1e-14, 3)[1].any()
