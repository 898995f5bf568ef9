"""The method of Jiang et al.: the gradient of the link, and the estimator."""

import re

import cvxpy as cp
import numpy as np
import pytest
import sklearn
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lfrac
from lfrac import AdaptiveSurrogateClassifier as Adaptive
from lfrac import BlackBox, SurrogateProfile, score
from lfrac.adaptive import descent, gradients
from lfrac.linear.newton import weighted_fit


def f1(y, p):
    return 2 * (y @ p) / (y.sum() + p.sum())


def link(losses):
    return np.sqrt(losses) @ [1, 2, 3, 4]


@pytest.fixture
def known(heart):
    profile = SurrogateProfile(*heart, groups=heart[0][:, 1])
    theta = weighted_fit(profile, np.full(4, 0.25)).point.theta
    return profile, theta, [1, 2, 3, 4] / (2 * np.sqrt(profile(theta))), np.random.default_rng(0)


def test_interpolation_recovers_a_known_link(known):
    profile, theta, slope, rng = known
    found = gradients.interpolation(profile, lambda t: link(profile(t)), theta + 0.1, 0.01, 200, rng).gradient
    assert found == pytest.approx([1, 2, 3, 4] / (2 * np.sqrt(profile(theta + 0.1))), rel=0.02)


def test_finite_differences_recover_a_known_link(known):
    profile, theta, slope, rng = known
    found = gradients.finite_differences(
        profile, lambda s: link(profile.risks(s) + profile.ridge(theta)), theta, 0.01, 3000, rng
    )
    assert np.linalg.norm(found.gradient - slope) < 0.12 * np.linalg.norm(slope)


def test_the_frontier_estimate_is_the_slope_along_the_frontier(known):
    profile, theta, slope, rng = known
    found = gradients.along_frontier(
        profile, lambda t: link(profile(t)), theta, 0.01, 16, rng, np.full(4, 0.5)
    )
    assert found.gradient - found.gradient.mean() == pytest.approx(slope - slope.mean(), abs=0.02)


def test_collinear_losses_share_the_slope_and_a_flat_metric_has_none():
    rng = np.random.default_rng(0)
    common = rng.normal(size=(100, 1))
    losses = common + 1e-7 * rng.normal(size=(100, 2))
    assert gradients.regress(losses, 2 * common[:, 0] + rng.normal(0, 0.1, 100), False) == pytest.approx(
        [1, 1], abs=0.05
    )
    assert not gradients.regress(losses, np.zeros(100), True).any()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"surrogates": "hinge"},
        {"surrogates": "sigmoid"},
        {"gradient": "interpolation"},
        {"gradient": "finite_differences"},
        {"projection": "cvxpy", "max_iter": 8},
    ],
    ids=str,
)
def test_it_moves_to_what_a_lopsided_cost_asks_for(heart, options):
    metric = lfrac.metrics.cost(fp=1, fn=8)
    model = Adaptive(metric, **options).fit(*heart)
    values = [step["metric"] for step in model.history_]
    assert -model.score(*heart) == pytest.approx(min(values)) == pytest.approx(values[model.best_iter_])
    assert min(values) < 0.7 * values[0]
    assert {key: np.shape(value) for key, value in model.history_[0].items()} == {
        "profile": (2,),
        "weights": (2,),
        "gradient": (2,),
        "target": (2,),
        "metric": (),
    }


def test_the_scale_and_sign_of_the_metric_do_not_matter(german):
    loss = BlackBox(lambda y, p: 5 - 2.0**20 * f1(y, p), greater_is_better=False)
    assert Adaptive(loss).fit(*german).coef_ == pytest.approx(Adaptive(f1).fit(*german).coef_, rel=1e-4)


def test_a_users_convex_surrogates_see_the_rows_in_order(heart):
    def squared_hinge(label):
        def surrogate(scores, y):
            assert (y == heart[1]).all()
            return cp.mean(cp.square(cp.pos(1 - (2 * label - 1) * scores[y == label])))

        return surrogate

    with pytest.warns(ConvergenceWarning):
        model = Adaptive(
            lfrac.metrics.f_beta(3), surrogates=[squared_hinge(1), squared_hinge(0)], max_iter=10
        ).fit(*heart)
    assert model.score(*heart) > model.history_[0]["metric"] + 0.03


@pytest.mark.parametrize("budget", [1, 7, 20])
def test_the_budget_holds_and_only_validation_rows_are_judged(german, budget):
    (X, y), lengths = german, []
    with pytest.warns(ConvergenceWarning, match="max_calls"):
        model = Adaptive(lambda y, p: lengths.append(len(y)) or f1(y, p), max_calls=budget)
        model.fit(X[:700], y[:700], X_val=X[700:], y_val=y[700:])
    assert lengths == [300] * model.n_calls_ and model.n_calls_ <= budget


def test_a_corrupted_group_loses_its_weight():
    rng = np.random.default_rng(0)
    X, group = rng.normal(size=(3000, 3)), np.arange(3000) % 2
    clean = X[:, 0] > rng.normal(0, 0.2, 3000)
    model = Adaptive("accuracy").fit(
        X[:2000],
        np.where(group, X[:, 1] > 0, clean)[:2000],
        surrogate_groups=group[:2000],
        X_val=X[2000:],
        y_val=clean[2000:],
    )
    assert model.history_[0]["metric"] < 0.8 and model.score(X, clean) > 0.9
    assert model.history_[model.best_iter_]["weights"][2:].sum() < 0.15


def test_a_group_may_lack_a_class(heart):
    X, y = heart
    model = Adaptive().fit(X, y, surrogate_groups=np.where((y == 0) & (X[:, 1] > 0), "b", "a"))
    assert (
        model.surrogate_names_ == ["positives of a", "negatives of a", "negatives of b"]
        and model.score(X, y) > 0.8
    )


@pytest.mark.parametrize(
    ("metric", "flagged"), [("prbep", 300), (lfrac.metrics.precision_at_k(25), 25)], ids=str
)
def test_a_ranking_metric_cuts_where_it_does(german, metric, flagged):
    assert Adaptive(metric, surrogates="precision_at_recall").fit(*german).predict(german[0]).sum() == flagged


def test_queries_reach_the_metric_and_the_cut_is_at_the_best_f1(german):
    (X, y), qid = german, np.arange(1000) // 20
    model = Adaptive("ndcg").fit(X, y, qid=qid)
    assert model.score(X, y, qid=qid) == pytest.approx(model.history_[model.best_iter_]["metric"])
    assert score("f1", y, model.predict(X)) == pytest.approx(
        lfrac.best_threshold(y, model.decision_function(X)).value
    )


def test_a_pipeline_transforms_the_validation_rows_when_told_to(german):
    X, y, X_val, y_val = *(part[:700] for part in german), *(part[700:] for part in german)
    with pytest.warns(UserWarning, match="transform_input"):
        Adaptive().fit(StandardScaler().fit_transform(X), y, X_val=X_val, y_val=y_val)
    with sklearn.config_context(enable_metadata_routing=True):
        final = Adaptive().set_fit_request(X_val=True, y_val=True)
        pipeline = make_pipeline(StandardScaler(), final, transform_input=["X_val"]).fit(
            X, y, X_val=X_val, y_val=y_val
        )
    assert pipeline.decision_function(X) == pytest.approx(
        Adaptive().fit(X, y, X_val=X_val, y_val=y_val).decision_function(X), abs=1e-6
    )


@pytest.mark.parametrize("gradient", ["frontier", "interpolation", "finite_differences"])
def test_a_metric_that_never_changes_gives_the_starting_model(heart, gradient):
    with pytest.warns(UserWarning, match="never changed"):
        model = Adaptive(lambda y, p: 0.1, gradient=gradient).fit(*heart)
    with pytest.warns(ConvergenceWarning):
        assert (model.coef_ == Adaptive(max_calls=1).fit(*heart).coef_).all()


def test_an_exception_in_the_metric_reaches_the_user(heart):
    with pytest.raises(ZeroDivisionError):
        Adaptive(lambda y, p: 1 / 0).fit(*heart)


def test_progress_is_shown_only_on_request(heart, capsys):
    Adaptive().fit(*heart)
    assert capsys.readouterr() == ("", "")
    Adaptive(verbose=True).fit(*heart)
    assert "step" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "keywords", "message"),
    [
        ({"metric": lambda y, p: np.nan}, {}, "NaN"),
        ({"metric": lambda y, p: None}, {}, "one number"),
        ({}, {"X_val": np.ones((2, 13))}, "together"),
        ({}, {"X_val": np.ones((2, 13)), "y_val": [1, 1]}, "y_val has only one class"),
        ({}, {"X_val": np.ones((2, 13)), "y_val": [1, 2]}, "not among the training classes"),
        ({}, {"X_val": np.ones((2, 5)), "y_val": [0, 1]}, "X_val.*5 features"),
        ({}, {"surrogate_groups": np.arange(270)}, "at most 100 groups"),
        ({}, {"qid": np.arange(270)}, "no qid"),
        ({"verbose": "no"}, {}, "verbose must be True or False"),
        ({"surrogates": "square"}, {}, "Unknown surrogates"),
        ({"surrogates": "sigmoid", "projection": "cvxpy"}, {}, "sigmoid is not convex"),
        ({"surrogates": [lambda s, y: -cp.sum_squares(s)]}, {}, "convex cvxpy expression"),
        ({"surrogates": [lambda s, y: cp.sum_squares(s)]}, {"sample_weight": np.ones(270)}, "cannot honour"),
        ({"surrogates": "precision_at_recall", "recalls": [1.5]}, {}, "recall"),
    ],
)
def test_bad_input_names_its_cause(heart, options, keywords, message):
    with pytest.raises(ValueError, match=message):
        Adaptive(**options).fit(*heart, **keywords)


def gauss(n, d=8, share=0.15, change=lambda X: X):
    rng = np.random.default_rng(0)
    y = 1 * (rng.random(n) < share)
    return change(rng.normal(size=(n, d)) + np.outer(y, np.arange(d) < 4)), y


def documents():
    rng, y = np.random.default_rng(0), np.arange(200) % 3 == 0
    words = np.exp(rng.normal(0, 0.3, (2, 3000))) / np.arange(1, 3001)
    counts = rng.multinomial(60, (words / words.sum(axis=1, keepdims=True))[1 * y])
    return TfidfTransformer().fit_transform(counts), y


def with_large_column(X):
    return np.column_stack([X, np.random.default_rng(1).normal(50_000, 20_000, len(X))])


LARGE = gauss(2000, change=with_large_column)
POOR_FITS = {
    "wide": (gauss(100, 2000, 0.3), {}, "separates.*alpha"),
    "text": (documents(), {}, "separates.*standardize=False"),
    "heavy tails": (gauss(2000, change=lambda X: np.exp(4 * X)), {}, "heavy tails.*alpha"),
    "large column": (LARGE, {"standardize": False, "gradient": "interpolation"}, "standardize=True"),
    "dear misses": (gauss(2000), {"metric": lfrac.metrics.cost(fp=1, fn=1000)}, "constant.*alpha"),
    "dear alarms": (gauss(2000), {"metric": lfrac.metrics.cost(fp=1000, fn=1)}, "constant.*alpha"),
    "opaque": (gauss(2000), {"metric": lambda y, p: p.mean(), "max_iter": 1}, "constant.*alpha"),
    "tiny steps": (gauss(500), {"step_size": 1e-9, "max_iter": 10}, "No step improved.*step_size"),
    "huge steps": (gauss(500), {"metric": "gmean", "step_size": 1e6, "max_iter": 3}, "No step.*step_size"),
}


@pytest.mark.parametrize("kind", POOR_FITS)
def test_a_fit_that_cannot_do_well_warns_and_names_the_option(kind, recwarn):
    data, options, message = POOR_FITS[kind]
    Adaptive(**options).fit(*data)
    assert any(re.search(message, str(warning.message)) for warning in recwarn)


def test_a_fit_that_newton_did_not_finish_warns(heart, monkeypatch):
    monkeypatch.setattr(descent, "PROJECTION_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="stopped early"):
        Adaptive(lfrac.metrics.f_beta(3), surrogates="hinge").fit(*heart)


@pytest.mark.filterwarnings("error")
def test_one_large_column_does_not_harm_the_default_gradient():
    assert Adaptive(standardize=False).fit(*LARGE).score(*LARGE) > 0.64


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["breast-cancer", "diabetes", "german.numer", "ionosphere", "sonar", "spambase"]
)
@pytest.mark.parametrize("surrogates", ["logistic", "hinge"])
def test_ordinary_sets_raise_no_alarm(name, surrogates):
    X, y = lfrac.load_dataset(name)
    assert Adaptive(surrogates=surrogates).fit(X, y).score(X, y) > 0.6
