"""Bao and Sugiyama's method: its bound, its solvers, the certificate, calibration, and its warnings."""

import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import approx_fprime, minimize_scalar
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

import lfrac
from lfrac import SurrogateProfile, SurrogateUtilityClassifier, check_calibration, metrics
from lfrac.datasets import BUNDLED
from lfrac.linear import discrepant
from lfrac.metrics.names import resolve
from lfrac.utility import ConstantStep, SurrogateUtility, hybrid_ascent

F1_LOSS = lfrac.LinearFractional(
    {"fp": 1, "fn": 1}, {"tp": 2, "fp": 1, "fn": 1}, greater_is_better=False, name="1-f1"
)
BOTH = ["f1", "jaccard", "accuracy", "ber", metrics.f_beta(2), metrics.cost(fp=10, fn=30), F1_LOSS]
TIGHT = [
    metrics.gower_legendre(0.5),
    metrics.gower_legendre(2),
    metrics.weighted_accuracy(3, 1, 1, 5),
    metrics.tversky(1, 2),
]
COVERED = [(metric, "paper") for metric in BOTH] + [(metric, "tight") for metric in BOTH + TIGHT]


def utilities(X, y, thetas, metric, bound, tau=0.5, alpha=1e-3):
    profile = SurrogateProfile(X, y, loss="discrepant", tau=tau, alpha=alpha)
    return SurrogateUtility(metric, y.mean(), bound)(np.array([profile.at(t).values for t in thetas]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("heart", 0.3204269), ("spambase", 0.3988593), ("phoneme", 0.1307071), ("mushrooms", 0.9459464)],
)
def test_reference_optima(name, expected):
    model = SurrogateUtilityClassifier().fit(*lfrac.load_dataset(name))
    assert model.utility_ == pytest.approx(expected, abs=1e-6) and model.upper_bound_ >= expected - 5e-8


@pytest.mark.filterwarnings("error", "ignore:The surrogate has collapsed")
@pytest.mark.parametrize("name", BUNDLED)
def test_the_gap_closes_on_every_bundled_set_without_a_false_alarm(name):
    X, y = lfrac.load_dataset(name)
    for metric in ("f1", "jaccard"):
        model = SurrogateUtilityClassifier(metric).fit(X, y)
        assert 0 <= model.upper_bound_ - model.utility_ <= 1e-6


def test_utility_is_the_formula_at_the_fitted_model(heart):
    X, y = heart
    model = SurrogateUtilityClassifier(standardize=False).fit(X, y)
    m, pi = (2 * y - 1) * model.decision_function(X), y.mean()
    phi = np.maximum(np.log2(1 + np.exp(-m)), np.log2(1 + np.exp(-m / 3)))
    L_positive, L_negative = (phi * y).mean(), (phi * (1 - y)).mean()
    N = 2 * (pi - L_positive) - 1e-3 / 2 * (model.coef_**2).sum()
    assert model.utility_ == pytest.approx(N / (2 * pi + L_positive + L_negative), abs=1e-12)


@pytest.mark.parametrize(("metric", "bound"), COVERED, ids=str)
def test_cvxpy_agrees_and_nothing_exceeds_the_certificate(heart, metric, bound):
    X, y = StandardScaler().fit_transform(heart[0]), heart[1]
    exact, check, *hybrids = (
        SurrogateUtilityClassifier(metric, solver=solver, bound=bound, tau=0.5).fit(X, y)
        for solver in ("newton", "cvxpy", "gd", "bfgs")
    )
    scale = 20 if "cost" in str(metric) else 1
    assert check.utility_ == pytest.approx(exact.utility_, abs=1e-6 * scale)
    assert exact.upper_bound_ - exact.utility_ <= 1e-6 * scale
    assert all(model.utility_ == pytest.approx(exact.utility_, abs=2e-3 * scale) for model in hybrids)
    models = [exact, check, *hybrids]
    assert max(model.utility_ for model in models) <= min(model.upper_bound_ for model in models)
    noise = np.random.default_rng(0).normal(size=(200, 14)) * np.geomspace(1e-6, 3, 200)[:, None]
    assert (
        utilities(X, y, np.append(check.coef_, check.intercept_) + noise, metric, bound).max()
        <= exact.upper_bound_
    )


@pytest.mark.parametrize(("metric", "bound"), COVERED, ids=str)
@given(seed=st.integers(0, 1000), tau=st.floats(0.05, 1))
def test_the_surrogate_is_a_lower_bound(metric, bound, seed, tau):
    rng = np.random.default_rng(seed)
    y = np.append(rng.random(10) < 0.4, [True, False])
    X, thetas = rng.normal(4.0 * y - 2)[:, None], rng.normal(0, 3, (10, 2))
    true = resolve(metric).sign * resolve(metric).evaluate(y, thetas[:, :1] * X.T + thetas[:, 1:])
    assert (utilities(X, y, thetas, metric, bound, tau, alpha=0) <= true + 1e-9).all()


def test_the_hybrid_ascends_the_numerator_while_it_is_not_positive(heart):
    for solver in ("gd", "bfgs"):
        history = SurrogateUtilityClassifier(solver=solver).fit(*heart).history_
        assert history[0]["phase"] == 1 and history[-1]["phase"] == 2
        assert all((step["phase"] == 2) == (step["numerator"] > 1e-12) for step in history)


def test_the_hybrid_steps_along_the_gradient_of_the_numerator_and_then_of_the_ratio(heart):
    X, y = heart
    profile, utility = SurrogateProfile(X, y, loss="discrepant"), SurrogateUtility("f1", y.mean())
    steps = hybrid_ascent(profile, utility, np.full(14, -0.5), ConstantStep(0.3, 40)).history
    assert len(steps) == 41 and {step["phase"] for step in steps[:-1]} == {1, 2}
    for step, following in pairwise(steps):
        if step["phase"] == 1:
            direction = approx_fprime(step["theta"], lambda t: utility.fraction(profile.at(t).values)[0])
        else:
            direction = approx_fprime(step["theta"], lambda t: utility(profile.at(t).values))
            direction /= np.linalg.norm(direction)
        assert following["theta"] - step["theta"] == pytest.approx(0.3 * direction, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("heart", {"solver": "gd", "learning_rate": 10}),
        ("spambase", {"solver": "bfgs", "standardize": False}),
    ],
)
@pytest.mark.filterwarnings("ignore:The surrogate has collapsed")
def test_a_stalled_solver_warns(name, options):
    with pytest.warns(ConvergenceWarning, match="stalled.*standardize.*learning_rate"):
        SurrogateUtilityClassifier(**options).fit(*lfrac.load_dataset(name))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{"solver": "gd"}, {"solver": "bfgs"}, {"solver": "bfgs", "alpha": 0}])
def test_a_hybrid_solver_at_the_top_is_silent(heart, options):
    assert SurrogateUtilityClassifier(**options).fit(*heart).utility_ > 0.32


def gauss(n, d=8, share=0.15):
    rng = np.random.default_rng(0)
    y = 1 * (rng.random(n) < share)
    return rng.normal(size=(n, d)) + np.outer(y, np.arange(d) < 4), y


def documents():
    rng, y = np.random.default_rng(0), np.arange(200) % 3 == 0
    words = np.exp(rng.normal(0, 0.3, (2, 3000))) / np.arange(1, 3001)
    counts = rng.multinomial(60, (words / words.sum(axis=1, keepdims=True))[1 * y])
    return TfidfTransformer().fit_transform(counts), y


def changed(change):
    X, y = gauss(2000)
    return change(X), y


POOR_FITS = {
    "wide": (gauss(100, 2000, 0.3), {}, "separates.*alpha"),
    "nearly square": (gauss(300, 150, 0.25), {}, "separates.*alpha"),
    "text": (documents(), {}, "separates.*standardize=False"),
    "heavy tails": (changed(lambda X: np.exp(4 * X)), {}, "heavy tails.*alpha"),
    "sparse heavy tails": (changed(lambda X: sparse.csr_array(np.exp(4 * X) * (X > 0))), {}, "heavy tails"),
    "one wild row": (changed(lambda X: np.vstack([1e6 * X[:1], X[1:]])), {}, "heavy tails"),
    "tiny unit": (changed(lambda X: X / 1000), {"standardize": False}, "standardize=True"),
    "one large column": (
        changed(lambda X: X * [1, 1, 1, 1, 1, 1, 1, 2e4]),
        {"standardize": False, "solver": "gd"},
        "stalled.*standardize=True",
    ),
    "dear misses": (gauss(2000), {"metric": metrics.cost(fp=1, fn=1000)}, "constant.*alpha"),
    "dear alarms": (gauss(2000), {"metric": metrics.cost(fp=1000, fn=1)}, "constant.*alpha"),
    "crushing ridge": (gauss(2000), {"alpha": 100.0}, "constant.*alpha"),
}


@pytest.mark.parametrize("kind", POOR_FITS)
def test_a_fit_that_cannot_do_well_warns_and_names_the_option(kind, recwarn):
    data, options, message = POOR_FITS[kind]
    SurrogateUtilityClassifier(**options).fit(*data)
    assert any(re.search(message, str(warning.message)) for warning in recwarn)


@pytest.mark.filterwarnings("error")
def test_harmless_scales_raise_no_alarm():
    """Heavy tails in columns without signal, a large column under the exact solver, and moderate costs."""
    X, y = gauss(2000, share=0.4)
    plain = SurrogateUtilityClassifier().fit(X, y).score(X, y)
    heavy, large = np.hstack([X[:, :4], np.exp(4 * X[:, 4:])]), X * [1, 1, 1, 1, 1, 1, 1, 2e4]
    for rows, standardize in ((heavy, True), (large, False)):
        model = SurrogateUtilityClassifier(standardize=standardize).fit(rows, y)
        assert model.score(rows, y) == pytest.approx(plain, abs=0.01)
    SurrogateUtilityClassifier(metrics.cost(fp=1, fn=10)).fit(X, y)


@pytest.mark.filterwarnings("error")
def test_columns_that_are_half_zeros_raise_no_alarm():
    X, y = gauss(1000, share=0.5)
    X = np.maximum(X - np.quantile(X, 0.499, axis=0), 0)  # the median is just above the zeros
    assert SurrogateUtilityClassifier("accuracy").fit(X, y).score(X, y) > 0.75


def test_a_step_of_phase_two_has_the_length_of_the_rate(heart):
    with pytest.warns(ConvergenceWarning):
        history = (
            SurrogateUtilityClassifier(solver="gd", learning_rate=0.01, max_iter=20).fit(*heart).history_
        )
    assert np.linalg.norm(history[-1]["theta"] - history[-2]["theta"]) == pytest.approx(0.01)


@pytest.mark.parametrize("solver", ["newton", "gd", "bfgs", "cvxpy"])
def test_stopping_early_warns_and_the_bound_still_holds(heart, solver):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SurrogateUtilityClassifier(solver=solver, max_iter=1).fit(*heart)
    assert model.utility_ < 0.3204269 < model.upper_bound_


def test_wide_sparse_rows_reach_the_same_optimum_as_cvxpy():
    X = sparse.random_array((120, 1500), density=0.01, random_state=np.random.default_rng(0)).tocsr()
    y = np.arange(120) % 3 == 0
    exact, check = (SurrogateUtilityClassifier(solver=s, alpha=0.5).fit(X, y) for s in ("newton", "cvxpy"))
    assert exact.utility_ == pytest.approx(check.utility_, abs=1e-6) and exact.upper_bound_ >= check.utility_


def test_the_collapse_on_rare_positives_names_its_remedy():
    with pytest.warns(UserWarning, match="collapsed.*MetricClassifier"):
        SurrogateUtilityClassifier().fit(*lfrac.load_dataset("letter-z"))


@pytest.mark.parametrize(
    ("metric", "tau"), [("f1", 1 / 3), (metrics.f_beta(1), 1 / 3), ("jaccard", 0.75), ("ber", 1)]
)
def test_default_tau(heart, metric, tau):
    assert SurrogateUtilityClassifier(metric).fit(*heart).tau_ == tau


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tau": 0}, "tau"),
        ({"tau": 1.1}, "tau"),
        ({"alpha": 0}, "alpha"),
        ({"solver": "sgd"}, "Unknown solver"),
        ({"bound": "loose"}, "Unknown bound"),
        ({"metric": "mcc"}, "not linear-fractional. Use MetricClassifier"),
        ({"metric": metrics.gower_legendre(0.5)}, "Use bound='tight'"),
    ],
)
def test_bad_options(heart, options, message):
    with pytest.raises(ValueError, match=message):
        SurrogateUtilityClassifier(**options).fit(*heart)


@given(st.floats(0.01, 0.95), st.floats(0.01, 1))
def test_the_condition_is_that_of_the_slides(tau, utility):
    for metric, required in (
        ("f1", 2 * tau / (1 - tau)),
        ("jaccard", tau),
        (metrics.f_beta(2), 5 * tau / (4 - tau)),
    ):
        result = check_calibration(metric, tau, utility)
        assert result.required == pytest.approx(required) and result.holds == (utility >= required - 1e-12)


def test_the_best_score_is_zero_exactly_on_the_dead_zone():
    phi, (low, high) = discrepant(0.3), check_calibration("f1", 0.3, 0.6).dead_zone

    def best(eta):
        return minimize_scalar(lambda f: 2.6 * eta * phi(f) + 0.6 * (1 - eta) * phi(-f), bounds=(-9, 9)).x

    assert best(low - 0.005) < -1e-3 and best(high + 0.005) > 1e-3
    assert abs(best(low + 0.005)) < 1e-4 and abs(best(high - 0.005)) < 1e-4


def maximiser(eta, mass, tau):
    """Over all functions on finitely many points: each point has a column, and each label a weight."""
    eta, points = np.asarray(eta), np.eye(len(eta))
    model = SurrogateUtilityClassifier(tau=tau, alpha=1e-12, standardize=False, tol=1e-6)
    weight = 1e4 * np.concatenate([mass * eta, mass * (1 - eta)])
    model.fit(np.vstack([points, points]), np.repeat([1, 0], len(eta)), weight)
    return model.utility_, np.sign(model.decision_function(points).round(2))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_four_points_meet_the_condition_and_the_middle_two_are_not_parted():
    utility, signs = maximiser([0, 0.2, 0.6, 1], np.array([0.4, 0.1, 0.1, 0.4]), tau=0.1)
    assert utility == pytest.approx(20 / 29, abs=1e-5) and check_calibration("f1", 0.1, utility).holds
    assert signs.tolist() == [-1, 0, 0, 1]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("tau", [0.1, 1 / 3, 0.5])
def test_the_solver_scores_zero_on_the_dead_zone_and_nowhere_else(tau):
    eta = 1 / (1 + np.exp(-np.linspace(-8, 6, 29)))
    utility, signs = maximiser(eta, np.full(29, 1 / 29), tau)
    low, high = check_calibration("f1", tau, utility).dead_zone
    assert set(signs) == {-1, 0, 1}
    assert signs.tolist() == (1 * (eta > high) - (eta < low)).tolist()
