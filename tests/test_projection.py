import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

import lfrac
from lfrac import SurrogateProfile, project
from lfrac.adaptive import projection
from lfrac.adaptive.quantiles import RecallProfile
from lfrac.linear import convex
from lfrac.linear.design import Design
from lfrac.linear.newton import weighted_fit


@pytest.mark.parametrize("name", ["heart", "sonar", "german.numer", "credit-default"])
@pytest.mark.parametrize("loss", ["logistic", "hinge", "discrepant"])
@pytest.mark.parametrize("groups", [1, 2])
def test_the_two_solvers_agree_on_unscaled_data(name, loss, groups):
    X, y = (part[:600] for part in lfrac.load_dataset(name))
    profile = SurrogateProfile(X, y, groups=np.arange(len(y)) % groups, loss=loss)
    for target in np.random.default_rng(0).uniform(-0.1, 0.6, (2, len(profile))):
        fast, check = (project(profile, target, solver=solver) for solver in ("newton", "cvxpy"))
        assert fast.distance == pytest.approx(check.distance, abs=1e-5)
        assert fast.distance == pytest.approx(np.linalg.norm(np.maximum(profile(fast.theta) - target, 0)))


def test_the_solvers_agree_on_thousands_of_rows_with_a_rare_class():
    X, y = (part[:5000] for part in lfrac.load_dataset("letter-z"))
    profile = SurrogateProfile((X - X.mean(axis=0)) / X.std(axis=0), y)
    fast, check = (project(profile, [0.173, 0.044], solver=solver) for solver in ("newton", "cvxpy"))
    assert check.distance > 0.05 and fast.distance == pytest.approx(check.distance, abs=1e-5)


def test_the_solvers_agree_on_precision_at_recall(heart):
    profile = RecallProfile(Design(heart[0], heart[1] == 1), [0.25, 0.5, 0.75], 1e-2)
    fast, check = (project(profile, [0.1, 0.3, 0.2], solver=solver) for solver in ("newton", "cvxpy"))
    assert check.distance > 0.1 and fast.distance == pytest.approx(check.distance, abs=1e-5)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "exponential", "sigmoid"])
def test_a_reachable_target_has_distance_zero(heart, loss):
    profile = SurrogateProfile(*heart, groups=heart[0][:, 1], loss=loss)
    target = profile(project(profile, np.zeros(4)).theta + 0.05)
    assert project(profile, target).distance == pytest.approx(0, abs=1e-8)


def test_the_sigmoid_takes_a_local_solver_and_cvxpy_refuses_it(heart):
    profile = SurrogateProfile(*heart, loss="sigmoid")
    theta, distance = project(profile, [0.1, 0.1])
    assert distance == pytest.approx(
        minimize(lambda t: np.linalg.norm(profile(t) - 0.1), theta).fun, abs=1e-5
    )
    with pytest.raises(ValueError, match="sigmoid is not convex"):
        project(profile, [0.1, 0.1], solver="cvxpy")


def test_cvxpy_compiles_once(heart):
    profile = SurrogateProfile(*heart)
    project(profile, [0, 0], solver="cvxpy")
    problem = projection._compiled[profile].problem
    project(profile, [0.1, 0], solver="cvxpy")
    assert projection._compiled[profile].problem is problem and problem.is_dpp()


def test_cvxpy_falls_back_and_never_returns_a_failure(heart, monkeypatch):
    profile, broken = (
        SurrogateProfile(*heart),
        (("OSQP", {}), ("CLARABEL", {"max_iter": 1}), ("SCS", {"eps": 0.1})),
    )
    monkeypatch.setattr(convex, "SOLVERS", (*broken, (cp.CLARABEL, {})))
    assert project(profile, [0, 0], solver="cvxpy").distance == pytest.approx(
        project(profile, [0, 0]).distance
    )
    monkeypatch.setattr(convex, "SOLVERS", broken)
    with pytest.raises(RuntimeError, match="OSQP failed; CLARABEL ended as user_limit; SCS claimed"):
        project(profile, [0, 0], solver="cvxpy")


def test_bad_input_and_stopping_early(heart):
    profile = SurrogateProfile(*heart)
    with pytest.raises(ValueError, match="length 3, but the profile has 2"):
        project(profile, [0, 0, 0])
    with pytest.raises(ValueError, match="start must hold 14"):
        project(profile, [0, 0], start=[0])
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        project(profile, [0, 0], max_iter=1)


@pytest.mark.filterwarnings("error")
def test_a_hinge_fit_sets_out_from_zero_where_it_has_no_curvature(german):
    profile = SurrogateProfile(*german, loss="hinge", alpha=0.01)
    descent = weighted_fit(profile, profile.masses)
    assert descent.converged and profile.masses @ descent.point.losses < 0.55
