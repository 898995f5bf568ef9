"""scikit-learn's conventions: its metrics, its metadata routing, its tuner's arguments, and safe saving."""

from functools import partial

import numpy as np
import pytest
import skops.io
from sklearn import config_context
from sklearn import metrics as reference
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, TunedThresholdClassifierCV, cross_validate
from sklearn.svm import LinearSVC

import lfrac
from lfrac import Constraint, MetricClassifier, MetricEnsembleClassifier, PluginClassifier, metrics, score

ESTIMATORS = [getattr(lfrac, name) for name in lfrac.__all__ if name.endswith("Classifier")]
BLEND = partial(MetricEnsembleClassifier, estimators=[LogisticRegression()])


def payments(n=400, seed=0):
    rng = np.random.default_rng(seed)
    fraud = rng.random(n) < 0.2
    return rng.normal(size=(n, 3)) + fraud[:, None], np.where(fraud, "fraud", "ok")


def numbered(n=400, seed=0):
    X, y = payments(n, seed)
    return X, 1 * (y == "fraud")


@pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier, BLEND])
@pytest.mark.parametrize(
    ("metric", "scoring"),
    [
        (reference.roc_auc_score, "roc_auc"),
        ("roc_auc", "roc_auc"),
        ("average_precision", "average_precision"),
        ("matthews_corrcoef", "matthews_corrcoef"),
        (reference.make_scorer(reference.f1_score), "f1"),
        (partial(reference.f1_score, pos_label=0), reference.make_scorer(reference.f1_score, pos_label=0)),
        (reference.zero_one_loss, reference.make_scorer(reference.zero_one_loss, greater_is_better=False)),
        (reference.make_scorer(reference.fbeta_score, beta=2),) * 2,
    ],
    ids=range(8),
)
def test_scikit_learns_metrics_mean_what_they_mean_there(kind, metric, scoring):
    model, new = kind(metric=metric, cv=2).fit(*numbered()), numbered(2000, 1)
    assert model.score(*new) == pytest.approx(reference.get_scorer(scoring)(model, *new))
    assert (
        model.score(*new) > reference.get_scorer(scoring)(LogisticRegression().fit(*numbered()), *new) - 0.05
    )


def test_a_metric_without_a_positive_class_needs_none():
    X, y = payments()
    model = LogisticRegression().fit(X, y)
    assert lfrac.scorer("mcc")(model, X, y) == pytest.approx(reference.matthews_corrcoef(y, model.predict(X)))


def test_a_scorer_leaves_its_neighbour_alone():
    scoring = {"ap": lfrac.scorer("auc_pr", pos_label="fraud"), "roc": "roc_auc"}
    together = cross_validate(LogisticRegression(), *payments(), scoring=scoring)
    for name, alone in scoring.items():
        expected = cross_validate(LogisticRegression(), *payments(), scoring=alone)["test_score"]
        assert together[f"test_{name}"] == pytest.approx(expected) and expected.mean() > 0.6


def test_labels_recoded_by_a_wrapper_draw_a_warning():
    with pytest.warns(UserWarning, match="VotingClassifier recodes"):
        VotingClassifier([("linear", MetricClassifier())]).fit(*payments())


def test_probabilities_that_round_to_one_are_told_apart():
    X, y = np.arange(40.0, 60)[:, None], np.arange(20) >= 12
    model = LogisticRegression().fit(X, y)
    model.coef_[:], model.intercept_[:] = 1, 0
    assert PluginClassifier(FrozenEstimator(model)).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_labels_of_dtype_object_are_accepted_and_a_flag_must_be_one(kind):
    X, y = numbered(60)
    assert set(kind().fit(X, y.astype(object)).predict(X)) == {0, 1}
    for flag in {"standardize", "refit", "refine"} & set(kind().get_params()):
        with pytest.raises(ValueError, match=flag):
            kind(**{flag: "no"}).fit(X, y)


class Listener(LogisticRegression):
    def fit(self, X, y, sample_weight=None, eval_set=None):
        self.heard_ = sample_weight, eval_set
        return super().fit(X, y, sample_weight)


def test_metadata_is_routed_as_by_the_tuner():
    (X, y), weight, groups = numbered(), np.arange(400) % 3 + 1, np.arange(400) % 7
    unrouted = PluginClassifier(Listener(), cv=GroupKFold(3)).fit(X, y, weight, groups, eval_set="held")
    with config_context(enable_metadata_routing=True):
        listener = Listener().set_fit_request(sample_weight="importance", eval_set=True)
        scoring = reference.make_scorer(reference.f1_score).set_score_request(sample_weight=True)
        given = {"importance": weight, "sample_weight": weight, "groups": groups, "eval_set": "held"}
        routed = PluginClassifier(listener, scoring, cv=GroupKFold(3)).fit(X, y, **given)
        tuner = TunedThresholdClassifierCV(listener, scoring=scoring, cv=GroupKFold(3)).fit(X, y, **given)
        default = PluginClassifier().fit(X, y, sample_weight=weight)
        with pytest.raises(UnsetMetadataPassedError):
            PluginClassifier(Listener()).fit(X, y, eval_set="held")
    for model in (unrouted, routed, tuner):
        assert (model.estimator_.heard_[0] == weight).all() and model.estimator_.heard_[1] == "held"
    assert routed.threshold_ == unrouted.threshold_
    assert default.threshold_ == PluginClassifier().fit(X, y, weight).threshold_


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
def test_a_prefit_model_and_given_thresholds_choose_as_the_tuner_does(method):
    base, (X, y) = LogisticRegression().fit(*numbered()), numbered(seed=1)
    options = {"cv": "prefit", "refit": False, "response_method": method, "thresholds": 20}
    ours = PluginClassifier(base, **options).fit(X, y)
    theirs = TunedThresholdClassifierCV(base, scoring="f1", **options).fit(X, y)
    assert ours.estimator_ is base
    assert ours.threshold_ == pytest.approx(theirs.best_threshold_) and ours.best_score_ <= theirs.best_score_
    assert ours.set_params(thresholds=[0.11, 0.99]).fit(X, y).threshold_ == 0.11


def test_one_split_keeps_its_own_model_unless_refitted():
    X, y = numbered()
    whole = LogisticRegression().fit(X, y).coef_
    kept, refitted = (
        PluginClassifier(LogisticRegression(), cv=0.3, refit=r).fit(X, y) for r in (False, True)
    )
    assert (refitted.estimator_.coef_ == whole).all() and (kept.estimator_.coef_ != whole).all()
    assert kept.curve_["tp"][-1] + kept.curve_["fp"][-1] == 120


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"cv": "prefit"}, NotFittedError, "not fitted"),
        ({"refit": False}, ValueError, "single split"),
        ({"response_method": "predict_proba"}, ValueError, "no predict_proba"),
        ({"response_method": "predict"}, ValueError, "response_method"),
    ],
)
def test_the_tuners_bad_arguments_are_ours(options, error, cause):
    with pytest.raises(error, match=cause):
        PluginClassifier(LinearSVC(), **options).fit(*numbered())


@pytest.mark.parametrize(
    "model",
    [
        MetricClassifier(metrics.cost(fp=1, fn=5), constraint=[Constraint(metrics.f_beta(2), at_least=0.2)]),
        PluginClassifier(metric=metrics.average("f1", "macro")),
        MetricEnsembleClassifier(metrics.tversky(0.3, 0.7), cv=2),
        lfrac.SurrogateUtilityClassifier(metrics.f_beta(2)),
        lfrac.AdaptiveSurrogateClassifier(metrics.precision_at_k(20), max_iter=3),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_model_survives_skops(model):
    X, y = payments(120)
    saved = skops.io.dumps(model.fit(X, y))
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert (loaded.decision_function(X) == model.decision_function(X)).all()
    assert loaded.score(X, y) == model.score(X, y)


def test_a_ranking_function_is_given_scores():
    y, scores = [0, 1, 0, 1, 1], [0.1, 0.4, 0.45, 0.2, 0.9]
    assert score(reference.roc_auc_score, y, scores) == score("roc_auc", y, scores) == pytest.approx(4 / 6)
