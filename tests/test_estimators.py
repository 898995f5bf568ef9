"""The rules that every estimator follows."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris, make_blobs
from sklearn.ensemble import StackingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

import lfrac

LINEAR = [lfrac.MetricClassifier(), lfrac.SurrogateUtilityClassifier(), lfrac.AdaptiveSurrogateClassifier()]
# The default members take seconds where this takes milliseconds. tests/test_ensemble.py has them.
MEMBER = make_pipeline(StandardScaler(with_mean=False), LogisticRegression(solver="newton-cg", tol=1e-13))
ENSEMBLE = lfrac.MetricEnsembleClassifier(estimators=[MEMBER], cv=2)
ALL = [*LINEAR, lfrac.PluginClassifier(), ENSEMBLE]
MANY = [clone(model).set_params(metric="f1_macro") for model in (ALL[0], *ALL[-2:])]
every = pytest.mark.parametrize("model", ALL, ids=lambda model: type(model).__name__)


def expected_failures(model):
    if hasattr(model, "predict_proba"):
        return {"check_classifiers_train": "predict keeps the tuned rule, and is not the most probable class"}
    return {}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([*ALL, *MANY], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("model", "classes"),
    [(model, 2) for model in ALL if expected_failures(model)]
    + [(model, 3) for model in MANY if expected_failures(model)],
    ids=lambda value: value if isinstance(value, int) else type(value).__name__,
)
def test_the_rest_of_the_check_that_is_expected_to_fail(model, classes, dtype):
    """All of `check_classifiers_train`, but that `predict` gives the most probable class."""
    X, y = make_blobs(n_samples=300, random_state=0)
    X, y = StandardScaler().fit_transform(X).astype(dtype)[y < classes], y[y < classes]
    X.flags.writeable = y.flags.writeable = False
    with pytest.raises(ValueError, match="lengths"):
        clone(model).fit(X, y[:-1])
    model = clone(model).fit(X, y)
    predicted, decisions, p = model.predict(X), model.decision_function(X), model.predict_proba(X)
    assert model.classes_.tolist() == list(range(classes))
    assert predicted.shape == y.shape and np.mean(predicted == y) > 0.83
    assert np.mean(clone(model).fit(X.tolist(), y.tolist()).predict(X) == predicted) > 0.98
    assert decisions.shape == (y.shape if classes == 2 else (len(y), classes))
    np.testing.assert_array_equal(decisions > 0 if classes == 2 else decisions.argmax(axis=1), predicted)
    assert p.shape == (len(y), classes) and np.mean(p.argmax(axis=1) == y) > 0.83
    np.testing.assert_allclose(p.sum(axis=1), 1, atol=1e-6)
    if hasattr(model, "predict_log_proba"):
        np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), p, atol=1e-6)
    for method in (model.predict, model.decision_function, model.predict_proba):
        with pytest.raises(ValueError, match="features"):
            method(X.T)


@every
def test_the_positive_class_may_sort_first(model):
    X, y = [[2], [1], [-1], [-2]], ["fraud", "fraud", "ok", "ok"]
    model = clone(model).set_params(pos_label="fraud").fit(X, y)
    assert model.predict(X).tolist() == y and model.pos_label_ == "fraud"
    assert (model.decision_function(X) > 0).tolist() == [False, False, True, True]


@every
def test_the_rarer_label_is_positive_and_its_spelling_does_not_matter(model, german):
    X, y = german
    named = clone(model).fit(X, np.where(y, "bad", "good"))
    assert named.pos_label_ == "bad"
    assert -named.decision_function(X) == pytest.approx(clone(model).fit(X, y).decision_function(X), abs=1e-6)
    assert clone(model).fit(X, 2 * (1 - y) - 1).pos_label_ == 1


@every
def test_a_doubtful_positive_class_warns(model, heart):
    X, y = heart
    with pytest.warns(UserWarning, match="close in size"):
        clone(model).fit(X, y + 1)
    with pytest.warns(UserWarning, match="of the rows. Pass pos_label"):
        clone(model).fit(X, X[:, 0] < np.quantile(X[:, 0], 0.9))


@pytest.mark.parametrize("model", LINEAR, ids=str)
def test_scaling_and_threshold_are_folded_into_the_coefficients(model, german):
    X, y = german
    model = clone(model).fit(X, y)
    assert ((X @ model.coef_.T + model.intercept_ > 0)[:, 0] == model.predict(X)).all()
    assert lfrac.score("f1", y, model.predict(X)) == model.score(X, y) > 0.55


@every
@pytest.mark.parametrize(
    "container", [pd.DataFrame, np.float32, np.asfortranarray, sparse.csc_matrix, sparse.coo_array]
)
def test_containers_give_the_same_model_and_are_left_unchanged(model, container, german):
    X, y = german
    expected, given = clone(model).fit(X, y).predict(X), container(X.copy())
    before = pickle.dumps(given)
    assert (clone(model).fit(given, y).predict(given) == expected).mean() > 0.99
    assert pickle.dumps(given) == before


@pytest.mark.parametrize("model", LINEAR, ids=str)
def test_a_sparse_matrix_too_large_to_densify(model):
    rng, n, d = np.random.default_rng(0), 8000, 20_000
    y = np.arange(n) % 4 == 0
    X = sparse.csr_array((np.ones(3 * n), (np.arange(3 * n) // 3, rng.integers(d, size=3 * n))), (n, d))
    X = sparse.hstack([X, sparse.csr_array(rng.normal(3.0 * y)[:, None])])
    tracemalloc.start()
    model = clone(model).set_params(standardize=False).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * d  # a dense copy takes at least a byte a cell
    assert model.score(X, y) > 0.8


@every
def test_a_weight_is_a_repeated_row(model, heart):
    (X, y), weight, fold = heart, np.arange(270) % 3, np.arange(270) % 5
    weighted, repeated = clone(model), clone(model)
    if "cv" in model.get_params():
        weighted.cv, repeated.cv = PredefinedSplit(fold), PredefinedSplit(fold.repeat(weight))
    weighted.fit(X, y, sample_weight=weight)
    repeated.fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert weighted.decision_function(X) == pytest.approx(repeated.decision_function(X), abs=1e-6)


@pytest.mark.parametrize("model", LINEAR, ids=str)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_constant_and_hugely_scaled_columns_change_nothing(model, container, heart):
    X, y = heart
    odd = np.column_stack(
        [X * np.geomspace(1e-200, 1e200, 13), np.full(270, 0.1), np.zeros(270), np.full(270, 1e15)]
    )
    odd[:, 6] += 1e8
    assert (
        clone(model).fit(container(odd), y).predict(odd) == clone(model).fit(X, y).predict(X)
    ).mean() > 0.97


@every
@pytest.mark.parametrize(
    "kind", ["repeated columns", "separable", "wide", "constant", "two positives", "one positive"]
)
def test_awkward_data_is_ordinary_input(model, kind):
    rng, y = np.random.default_rng(0), np.arange(40) % 4 == 0
    x = rng.normal(8.0 * y)[:, None]
    X, y, least = {
        "repeated columns": (x.repeat(5, axis=1), y, 1),
        "separable": (np.hstack([x, rng.normal(size=(40, 2))]), y, 1),
        "wide": (x + rng.normal(size=(40, 2000)), y, 1),
        "constant": (0 * x, y, 0.4),
        "two positives": (x[1:11], y[1:11], 1),
        "one positive": (x[:4], y[:4], 1),
    }[kind]
    assert clone(model).fit(X, y).score(X, y) == pytest.approx(least)


@every
def test_meta_estimators_and_pickle(model, german):
    X, y = german
    name = type(model).__name__.lower()
    search = GridSearchCV(make_pipeline(StandardScaler(), model), {f"{name}__metric": ["error", "ber"]}, cv=2)
    assert -0.4 < search.fit(X, y).best_score_ < -0.2
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()
    X, y = load_iris(return_X_y=True)
    stack = StackingClassifier([("base", model)], final_estimator=model, cv=3)
    assert stack.fit(X, y == 2).score(X, y == 2) > 0.85
    assert OneVsRestClassifier(model).fit(X, y).score(X, y) > 0.75


@every
def test_fits_repeat_and_leave_no_trace(model, heart, capsys):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    with threadpool_limits(2, user_api="blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(3) as pool:
            first, *others = pool.map(
                lambda _: clone(model).fit(*heart).decision_function(heart[0]), range(3)
            )
        assert threadpool_info() == before
    assert all((first == other).all() for other in others)
    assert pickle.dumps(np.random.get_state()) == state and capsys.readouterr() == ("", "")  # noqa: NPY002


@every
def test_a_trivial_objective_suggests_a_constraint(model, heart):
    with pytest.warns(UserWarning, match="trivial optimum.*Constraint"):
        assert clone(model).set_params(metric="recall").fit(*heart).score(*heart) > 0.98


@every
@pytest.mark.parametrize(
    ("X", "y", "weight", "message"),
    [
        ([[0], [np.inf]], [0, 1], None, "infinity"),
        ([[0], [1]], [1, 1], None, "one class"),
        ([[0], [1]], [0, 1], [0, 1], "one class among the rows of positive weight"),
        ([[0], [1], [2]], [0, 1, 2], None, "Only binary classification is supported."),
        ([[0], [1], [2]], [" >50K", " >50K.", "<=50K"], None, r"' >50K', ' >50K\.'"),
        ([[0], [1]], [0, 1, 1], None, "Inconsistent lengths"),
        ([[0], [1]], ["a", None], None, "missing"),
        ([[0], [1]], [0, 1], [1, -1], "negative"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_model(model, X, y, weight, message):
    model = clone(model).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, sample_weight=weight)
    with pytest.raises(NotFittedError):
        model.predict([[0]])
