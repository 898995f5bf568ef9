"""The protocol of the first paper's tables, how they are judged, and what the stored trials show."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import f1_score, jaccard_score

import lfrac
from lfrac.studies import means, recompute, reproduce, stored
from lfrac.studies.baselines import TunedThreshold
from lfrac.studies.linear_fractional import (
    PUBLISHED,
    STUDIES,
    Mixture,
    agreement,
    flags,
    misses,
    protocol,
    published_cells,
    rank_agreement,
    split,
)
from lfrac.studies.registry import get_study
from lfrac.studies.results import label

TABLES = get_study("f1-jaccard")


@pytest.fixture(scope="module")
def rows(heart):
    return split(*heart, seed=0)


@pytest.fixture(scope="module")
def cells():
    return published_cells(stored("f1-jaccard"))


def test_a_split_is_stratified_and_scaled_by_its_training_rows_alone():
    X, y = np.eye(100) + np.arange(100)[:, None] / 100, np.arange(100) % 5 == 0  # each row tops a column
    for train, test, y_train, y_test in (split(X, y, seed) for seed in range(10)):
        assert (train.min(), train.max()) == pytest.approx((0, 1))
        assert (len(y_train), y_train.sum(), y_test.sum()) == (80, 16, 4)
        assert (test.max(axis=1) > 1).all()


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_both_hybrid_methods_come_near_the_certified_maximum(rows, container):
    exact = lfrac.SurrogateUtilityClassifier(alpha=1e-8, standardize=False).fit(rows.X, rows.y)
    hybrid, start = protocol.Hybrid(container(rows.X), rows.y, "f1"), protocol.converged_svm(rows.X, rows.y)
    for theta in (hybrid.gd(start, 0.1).theta, hybrid.bfgs(start).theta):
        assert hybrid.utility(hybrid.profile.at(theta).values) == pytest.approx(exact.utility_, abs=0.01)


def test_natural_logarithms_give_the_ratio_of_natural_losses_and_its_slopes(rows):
    hybrid = protocol.Hybrid(rows.X, rows.y, "f1", misses.NaturalLogarithms)
    theta = protocol.converged_svm(rows.X, rows.y)
    margins = (2 * rows.y - 1) * (rows.X @ theta[:-1] + theta[-1])
    loss = np.log1p(np.exp(-np.minimum(margins, margins / 3)))
    expected = 2 * np.mean(rows.y * (1 - loss)) / (2 * rows.y.mean() + loss.mean())
    values = hybrid.profile.at(theta).values
    assert hybrid.utility(values) == pytest.approx(expected)
    change = np.subtract(hybrid.utility.fraction(values + [1, 2, 0]), hybrid.utility.fraction(values))
    assert change == pytest.approx(hybrid.utility.slopes @ [1, 2, 0])


def test_phase_one_alone_ends_just_past_a_numerator_of_zero(rows):
    hybrid, start = protocol.Hybrid(rows.X, rows.y, "f1"), -protocol.converged_svm(rows.X, rows.y)
    ascent = hybrid.gd(start, 0.1)
    reached = hybrid.utility(hybrid.profile.at(misses.end_of_phase_one(ascent)).values)
    assert 0 < reached < 0.05 < ascent.utility


@pytest.mark.parametrize("metric", ["f1", "jaccard"])
def test_the_tuner_of_the_tables_predicts_as_it_does_with_scikit_learns_own_scorer(rows, metric):
    own = TunedThreshold(metric, random_state=3).fit(rows.X, rows.y)
    assert protocol.estimator("tuner", metric, 3).fit(rows.X, rows.y).threshold_ == own.threshold_


@pytest.mark.parametrize("method", ["ERM", "tuned SVM", "exact"])
def test_a_trial_reports_the_test_score_of_a_model_fitted_for_that_metric(rows, method):
    results = TABLES.run({"dataset": "heart", "seed": 0, "method": method}, TABLES.settings(False))
    for result, measure in zip(results, (f1_score, jaccard_score), strict=True):
        model = SGDClassifier(random_state=0)
        if method != "ERM":
            model = protocol.estimator(method, result["metric"], 0)
        predicted = model.fit(rows.X, rows.y).predict(rows.X_test)
        assert result["value"] == pytest.approx(measure(rows.y_test, predicted))


def test_a_shared_difficulty_does_not_count_as_agreement(cells):
    """Cells that all copy Plug-in's are near the published ones, and tell no method from another."""
    f1 = cells.loc["f1"]
    copied = f1["published"].xs("Plug-in", level="method").reindex(f1.index, level="dataset")
    assert (agreement(f1.assign(reproduced=copied))["reproduced lead"].dropna() == 0).all()
    assert agreement(f1.assign(reproduced=copied))["leads of the same sign"].max() <= 1  # a published tie
    shifted = agreement(f1.assign(reproduced=f1["published"] + 0.25))
    assert shifted["mean distance"].to_numpy() == pytest.approx(0.25)
    assert shifted["leads of the same sign"].min() == 18


def test_the_correlation_of_leads_is_scipys(cells):
    sides = cells.loc["f1", ["published", "reproduced"]]
    leads = sides.xs("U-GD", level="method") - sides.xs("Plug-in", level="method")
    expected = stats.spearmanr(leads).statistic
    assert agreement(cells.loc["f1"]).loc["U-GD", "correlation of leads"] == pytest.approx(expected)


def test_the_agreement_of_rankings_is_scipys(cells):
    heart = cells.loc["f1", "heart"].round(3)
    expected = stats.spearmanr(heart["published"], heart["reproduced"]).statistic
    assert rank_agreement(cells.loc["f1"])["heart"] == pytest.approx(expected)


@pytest.mark.parametrize("name", STUDIES)
def test_the_stored_results_hold_every_trial_of_the_full_study(name):
    study, trials = get_study(name), stored(name)
    assert set(trials["trial"]) == {label(trial) for trial in study.trials(study.settings(False))}
    assert set(trials["revision"]) == {study.revision}
    assert trials["value"].between(0, 1).all()


@pytest.mark.parametrize(
    ("name", "where"),
    [
        ("f1-jaccard", {"dataset": "diabetes"}),
        ("converged-svms", {"dataset": "diabetes"}),
        ("small-samples", {"dataset": "diabetes", "rows": 50}),
        ("table-misses", {"dataset": "german.numer"}),
    ],
)
def test_the_stored_trials_are_what_the_code_gives(name, where):
    """The methods lie far apart on these sets. Another processor may tip one test row of one fit."""
    trials = stored(name)
    for column, value in (where | {"seed": 0}).items():
        trials = trials[trials[column] == value]
    again = recompute(name, trials, tolerance=0.01)
    assert len(again) >= 10 and np.ptp(again["value"]) > 0.08
    assert np.sum(~np.isclose(again["value"], trials["value"], rtol=0, atol=1e-9)) <= 1


def test_the_inferred_erm_is_near_the_published_one_and_the_converged_one_is_not(cells):
    assert len(cells) == 180 and cells.notna().all(axis=None)
    converged = published_cells(stored("converged-svms"))
    for metric in ("f1", "jaccard"):
        assert agreement(cells.loc[metric]).loc["ERM", "mean distance"] <= 0.02
        assert agreement(converged.loc[metric]).loc["ERM", "mean distance"] > 0.1


def test_the_headlines_are_the_means_of_the_two_tables():
    trials = stored("f1-jaccard")
    first = TABLES.headlines(trials)[0]
    assert "U-GD" in first.figure and first.published == pytest.approx(0.765, abs=5e-4)
    assert first.reproduced == pytest.approx(means(trials[trials["metric"] == "f1"])["U-GD"].mean())


def test_the_quick_table_prints_each_method_beside_the_slides(tmp_path):
    trials = reproduce("converged-svms", out=tmp_path, quick=True, sets=["heart"])
    lines = TABLES.summary(trials).splitlines()
    f1 = trials[trials["metric"] == "f1"].groupby("method")["value"].mean()
    assert lines[1].split() == PUBLISHED
    assert lines[2].split()[1:] == [f"{f1[method]:.3f}" for method in PUBLISHED]
    assert lines[4].split()[-5:] == ["0.796", "0.802", "0.792", "0.764", "0.764"]


def test_the_f1_of_a_line_is_that_of_a_large_sample():
    world, theta = Mixture([0.3, 0.6, 0.1], [(2, 0), (0, 0), (5, 4)]), np.array([1.0, -0.5, -1.0])
    X, y = world.sample(200_000, seed=0)
    assert world.f1(theta) == pytest.approx(f1_score(y, flags(theta, X)), abs=0.005)


def test_the_best_line_is_the_bayes_rule_when_the_model_is_right():
    world = Mixture([0.3, 0.7], [(2, 0), (0, 0)])
    w1, w2, b = theta = world.best_line()
    densities = pd.Series(world.shares) * stats.norm.pdf(-b / w1 - np.array([2, 0]))
    assert w2 / w1 == pytest.approx(0, abs=1e-3)
    assert densities[0] / densities.sum() == pytest.approx(world.f1(theta) / 2, abs=1e-3)
