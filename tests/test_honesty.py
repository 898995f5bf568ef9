"""What the estimators report is true of fresh rows, and awkward input does not break them in silence.

benchmarks/honesty.py runs the whole grid, of which this is a quick part.
"""

from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, RepeatedStratifiedKFold, StratifiedKFold

import lfrac
from lfrac import Constraint, MetricClassifier, MetricEnsembleClassifier, PluginClassifier, metrics
from lfrac.decisions.goals import Goal
from lfrac.decisions.sample import Sample
from lfrac.decisions.splits import Split
from lfrac.decisions.targets import Target
from lfrac.linear.scikit import inverse_ridge
from lfrac.studies.baselines import TunedThreshold
from lfrac.tuning import candidates, linear, refinement
from lfrac.tuning.batch import Batch
from lfrac.tuning.folds import Folds

both = pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier])


def gauss(n, d=8, p=0.15, seed=0, raised=4, shift=1.0):
    rng = np.random.default_rng(seed)
    y, X = (rng.random(n) < p).astype(int), rng.standard_normal((n, d))
    X[:, :raised] += shift * y[:, None]
    return X, y


def texts(n, seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 0.3).astype(int)
    rates = np.tile(8 / np.arange(5, 2005), (n, 1))
    rates[:, 100:140] *= 1 + 1.5 * y[:, None]
    return TfidfTransformer(use_idf=False).fit_transform(rng.poisson(rates)), y


WORLDS = {
    "wide": (100, lambda n, seed: gauss(n, 2000, 0.3, seed, 100, 0.4)),
    "wide noise": (100, lambda n, seed: gauss(n, 500, 0.3, seed, 0)),
    "square": (200, lambda n, seed: gauss(n, 200, 0.2, seed)),
    "tall and rare": (1500, lambda n, seed: gauss(n, 8, 0.03, seed)),
    "text": (200, texts),
}


@pytest.mark.parametrize("world", WORLDS)
def test_best_score_is_what_fresh_rows_give_and_no_less_than_the_tuners(world):
    (n, draw), found = WORLDS[world], []
    fresh = draw(1500, 99)
    for seed in range(5):
        model, peer = MetricClassifier().fit(*draw(n, seed)), TunedThreshold(lean=True).fit(*draw(n, seed))
        found.append((model.best_score_, model.score(*fresh), peer.score(*fresh)))
    reported, true, tuned = np.mean(found, axis=0)
    assert reported < true + 0.06 and true > tuned - 0.03


def test_the_ensemble_finds_nothing_in_noise():
    found = [
        MetricEnsembleClassifier("accuracy", cv=3).fit(*gauss(150, 30, 0.5, seed, 0)) for seed in range(3)
    ]
    assert np.mean([model.best_score_ for model in found]) < 0.58


def test_a_folds_model_does_not_depend_on_its_test_labels():
    X, y = gauss(80, 60, 0.4)
    pairs = [Split(np.arange(60), np.arange(60, 80))]

    def first_folds_model(y):
        batch = Batch(
            X,
            Folds(Goal(metrics.resolve("f1"), Sample(Target.of_two(y == 1))), np.arange(80), pairs),
            True,
            None,
        )
        logistic = refinement.logistic_path(batch, max_iter=2)  # so early that a preconditioner would show
        return logistic.alpha, logistic.model[0, 0]

    other = np.append(y[:60], y[60:][::-1])
    refinement_path = pytest.MonkeyPatch()
    with refinement_path.context() as patch:
        patch.setattr(refinement, "held_out_loss", lambda pool, scores: 1.0)  # the ridge may depend on them
        (alpha, theta), (same_alpha, same_theta) = first_folds_model(y), first_folds_model(other)
    assert alpha == same_alpha and theta == pytest.approx(same_theta, abs=1e-4) and np.abs(theta).max() > 0.01


def test_the_logistic_path_is_scikit_learns_model_on_every_fold():
    X, y = gauss(300)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    goal = Goal(metrics.resolve("f1"), Sample(Target.of_two(y == 1)))
    folds = Folds.of(goal, 3, 0)
    found = refinement.logistic_path(Batch(X, folds, True, None), 100)
    for theta, rows in zip(
        found.model[:, 0], [*(pair.train for pair in folds.splits), folds.rows], strict=True
    ):
        reference = LogisticRegression(**inverse_ridge(1 / (found.alpha * len(rows))), tol=1e-8).fit(
            X[rows], y[rows]
        )
        assert theta == pytest.approx(np.append(reference.coef_, reference.intercept_), abs=0.02)


@pytest.mark.parametrize("power", [2, 4])
def test_heavy_tails_leave_it_level_with_the_tuner(power):
    (X, y), gains = gauss(5000, seed=99), []
    for seed in range(4):
        rows, labels = gauss(2000, seed=seed)
        models = (
            kind().fit(np.exp(power * rows), labels)
            for kind in (MetricClassifier, partial(TunedThreshold, lean=True))
        )
        gains.append(np.subtract(*(model.score(np.exp(power * X), y) for model in models)))
    assert np.mean(gains) > -0.01


def test_rows_far_from_the_boundary_do_not_decide_a_candidates_say_in_the_blend():
    rng = np.random.default_rng(0)
    y = np.arange(1000) < 100
    good, poor = (2.0 * y - 1 + noise * rng.normal(size=1000) for noise in (0.3, 3))
    good[500:] *= 1000
    scales = linear._scales(
        Goal(metrics.resolve("f1"), Sample(Target.of_two(y))), np.array([poor, good])[:, None]
    )
    assert lfrac.score("f1", y, ([0.05, 0.95] * scales) @ [poor, good] > 0) > 0.9


@pytest.mark.parametrize(("fp", "fn"), [(1, 1000), (1, 10**6), (5000, 1)])
def test_extreme_costs_are_no_worse_than_the_better_constant(fp, fn):
    metric, (X, y) = metrics.cost(fp=fp, fn=fn), gauss(100_000, seed=99)
    costs = [-MetricClassifier(metric).fit(*gauss(2000, seed=seed)).score(X, y) for seed in range(5)]
    assert np.mean(costs) <= 1.03 * min(fp * (1 - y.mean()), fn * y.mean())


@pytest.mark.parametrize(("useless", "unit"), [(1, 1), (12, 1), (1, 1e-4)])
def test_large_columns_do_not_set_the_scale(useless, unit):
    def with_large(X, y):
        return np.hstack([unit * X, np.random.default_rng(len(y)).normal(5e4, 2e4, (len(y), useless))]), y

    model = MetricClassifier(standardize=False).fit(*with_large(*gauss(2000)))
    assert model.score(*with_large(*gauss(4000, seed=1))) > 0.6


@pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier, MetricEnsembleClassifier])
def test_what_cannot_be_estimated_is_nan(kind):
    X, _ = gauss(60)
    model = kind().fit(X, np.arange(60) == 0)
    reported = [model.best_score_, getattr(model, "threshold_std_", np.nan)]
    reported += [one["value"] for one in getattr(model, "candidates_", getattr(model, "members_", []))]
    assert np.isnan(reported).all()


def test_one_fold_gives_the_threshold_no_spread():
    frozen = FrozenEstimator(LogisticRegression().fit(*gauss(200)))
    model = PluginClassifier(frozen).fit(*gauss(200, seed=1))
    assert np.isnan(model.threshold_std_) and model.best_score_ > 0.5


def test_standard_errors_are_those_of_new_samples_and_count_groups_and_repeats_once():
    def error(model):
        return model.candidates_[0]["standard_error"]

    fits = [MetricClassifier().fit(*gauss(600, seed=seed)) for seed in range(40)]
    spread = np.std([model.candidates_[0]["value"] for model in fits])
    assert np.mean(list(map(error, fits))) == pytest.approx(spread, rel=0.3)
    X, y = gauss(600)
    copies = MetricClassifier().fit(X.repeat(10, axis=0), y.repeat(10), groups=np.arange(6000) // 10)
    repeats = MetricClassifier(cv=RepeatedStratifiedKFold(n_repeats=9, random_state=0)).fit(X, y)
    assert [error(copies), error(repeats)] == pytest.approx([error(fits[0])] * 2, rel=0.2)


def test_the_standard_error_of_a_ranking_metric_counts_repeated_folds_once():
    X, y = gauss(400)
    goal = Goal(metrics.resolve("roc_auc"), Sample(Target.of_two(y == 1)))

    def error(repeats):
        folds = Folds.of(goal, RepeatedStratifiedKFold(n_repeats=repeats, random_state=0), 0, X)
        scores = X[folds.tested, 0][None, None]
        (record,) = candidates.weigh(["threshold"], folds, scores, np.array([True]))
        return record["standard_error"]

    assert error(40) == pytest.approx(error(10), rel=0.25)


def test_a_candidate_needs_more_than_noise_to_outweigh_the_threshold():
    y = np.arange(400) % 2 == 0
    goal = Goal(metrics.resolve("accuracy"), Sample(Target.of_two(y)))
    folds = Folds(goal, np.arange(400), [Split([0], np.arange(400))])

    def heaviest(wrong):
        scores = np.where([np.isin(np.arange(400), rows) for rows in (range(50), wrong)], -1, 1) * (2 * y - 1)
        records = candidates.weigh(["threshold", "free"], folds, scores[:, None], np.ones(2, bool))
        return max(records, key=lambda record: record["weight"])["name"]

    assert heaviest(range(50, 95)) == "threshold" and heaviest(range(50, 70)) == "free"


def population_rates(model, X_shape, p, shift):
    """The true counts of a linear rule on `gauss`, as shares."""
    origin = model.decision_function(np.zeros((1, X_shape)))
    if isinstance(model, PluginClassifier):
        score, t = model.estimator_.decision_function, model.threshold_
        origin = score(np.zeros((1, X_shape))) - np.log(max(t, 1e-300) / max(1 - t, 1e-300))
        w = score(np.eye(X_shape)) - score(np.zeros((1, X_shape)))
    else:
        w = model.coef_[0]
    recall, alarms = norm.cdf((origin[0] + np.array([shift * w[:4].sum(), 0])) / np.linalg.norm(w))
    return {"recall": recall, "positive_rate": p * recall + (1 - p) * alarms}


@pytest.mark.filterwarnings("ignore")
def test_a_confidence_level_holds_in_the_population():
    """Of 320 bounds, a true 95% breaks more than 23 once in 30 runs, and a true 90% does 19 times in 20."""
    bounds = {"recall": {"at_least": 0.8}, "positive_rate": {"at_most": 0.1}}
    cells, broken = product([MetricClassifier, PluginClassifier], [8, 150], bounds, range(40)), 0
    for seed, (kind, columns, name, _) in enumerate(cells):
        model = kind(constraint=Constraint(name, **bounds[name], confidence=0.95), cv=3)
        true = population_rates(model.fit(*gauss(300, columns, 0.25, seed)), columns, 0.25, 1)[name]
        broken += true < 0.8 if name == "recall" else true > 0.1
    assert 2 <= broken <= 23


@both
@pytest.mark.filterwarnings("ignore")
def test_neither_repeated_folds_nor_copies_in_a_group_add_confidence(kind):
    X, y = gauss(1500, p=0.1)
    constraint = Constraint("recall", at_least=0.6, confidence=0.999)
    pairs = list(StratifiedKFold().split(X, y))
    fold = np.empty(1500, int)
    for place, (_, test) in enumerate(pairs):
        fold[test] = place

    def recall(cv, copies=1, groups=None):
        model = kind(metric="specificity", constraint=constraint, cv=cv)
        return model.fit(X.repeat(copies, axis=0), y.repeat(copies), groups=groups).constraints_[0]["value"]

    assert recall(pairs * 16) == pytest.approx(recall(pairs), abs=0.02) and recall(pairs) > 0.7
    assert recall(PredefinedSplit(fold.repeat(16)), 16, np.arange(1500).repeat(16)) > 0.69
