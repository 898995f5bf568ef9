import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, jaccard_score

import lfrac
from lfrac.datasets.catalogue import CATALOGUE, PAPER_SETS
from lfrac.studies.baselines import TunedThreshold
from lfrac.studies.linear_fractional import benchmark as talk
from lfrac.studies.linear_fractional.worlds import Atoms, Mixture, line_of, regrets
from lfrac.studies.registry import get_study
from lfrac.studies.results import label
from lfrac.studies.runner import reproduce

STUDIES = ["f1-jaccard", "small-samples", "rare-positives", "table-misses"]


@pytest.fixture(scope="module")
def heart():
    return talk.split(*lfrac.load_dataset("heart"), seed=0)


def test_a_split_is_stratified_and_scaled_by_its_training_rows_alone():
    X, y = np.eye(100) + np.arange(100)[:, None] / 100, np.arange(100) % 5 == 0  # each row tops a column
    splits = [talk.split(X, y, seed) for seed in range(10)]
    for train, test, y_train, y_test in splits:
        assert (train.min(), train.max()) == pytest.approx((0, 1))
        assert (len(y_train), y_train.sum(), y_test.sum()) == (80, 16, 4)
        assert (test.max(axis=1) > 1).all()


def test_bfgs_with_the_true_gradient_reaches_the_certified_maximum_on_dense_and_sparse_rows(heart):
    X, _, y, _ = heart
    exact = lfrac.SurrogateUtilityClassifier(alpha=1e-8, standardize=False).fit(X, y)
    for rows in (X, sparse.csr_array(X)):
        assert talk.Hybrid(rows, y).bfgs("f1", unit=False).utility == pytest.approx(exact.utility_, abs=2e-4)


def test_u_gd_takes_300_steps_of_the_given_length_once_the_numerator_is_positive(heart):
    X, _, y, _ = heart
    steps = pd.DataFrame(talk.Hybrid(X, y).gd("f1", 0.1).history)
    lengths = np.linalg.norm(np.diff(np.stack(steps["theta"]), axis=0), axis=1)
    assert len(lengths) == 300
    assert lengths[steps["phase"][:-1] == 2] == pytest.approx(0.1)


@pytest.mark.parametrize("metric", talk.METRICS)
def test_the_tuner_of_the_tables_predicts_as_it_does_with_scikit_learns_own_scorer(heart, metric):
    X, X_test, y, _ = heart
    own = TunedThreshold(metric, random_state=3).fit(X, y)
    assert talk.estimator("tuner", metric, 3).fit(X, y).threshold_ == own.threshold_


@pytest.mark.parametrize("method", ["ERM", "W-ERM", "Plug-in", "exact"])
def test_a_trial_reports_the_test_score_of_a_model_fitted_for_that_metric(heart, method):
    X, X_test, y, y_test = heart
    rows = talk.TABLES.run({"dataset": "heart", "seed": 0, "method": method}, talk.TABLES.settings(False))
    for row, measure in zip(rows, (f1_score, jaccard_score), strict=True):
        predicted = talk.estimator(method, row["metric"], 0).fit(X, y).predict(X_test)
        assert row["value"] == pytest.approx(measure(y_test, predicted))


@pytest.mark.parametrize(
    ("shift", "spread", "verdict"),
    [(0.009, 0, "matches"), (0.011, 0, "higher"), (-0.011, 0, "lower"), (0.03, 0.02, "matches")],
)
def test_a_verdict_allows_a_hundredth_or_two_standard_errors(shift, spread, verdict):
    values = 0.681 + shift + np.array([-spread, spread])  # the slides: 0.681 (9)
    frame = pd.DataFrame({"metric": "f1", "dataset": "adult", "method": "Plug-in", "value": values})
    assert talk.verdicts(frame)["verdict"].tolist() == [verdict]


def test_the_paired_test_is_scipys_and_identical_methods_tie():
    a, noise = np.random.default_rng(0).normal(size=(2, 12))
    values = {"a": a, "b": a - 0.2 + 0.1 * noise, "c": a}
    frame = pd.DataFrame(values).rename_axis("seed").reset_index().melt("seed", var_name="method")
    frame["dataset"] = "set"
    found = talk.paired(frame.sample(frac=1, random_state=0), "a", "b").iloc[0]
    assert found["p"] == pytest.approx(stats.ttest_rel(a, values["b"]).pvalue)
    results = [talk.paired(frame, *pair)["result"].item() for pair in ("ab", "ba", "ac")]
    assert results == ["wins", "loses", "ties"]


@pytest.mark.parametrize("name", STUDIES)
def test_the_stored_results_hold_every_trial_of_the_full_study(name):
    study, stored = get_study(name), lfrac.studies.stored(name)
    assert set(stored["trial"]) == {label(trial) for trial in study.trials(study.settings(False))}
    assert set(stored["revision"]) == {study.revision}
    assert stored["value"].between(0, 1).all()


def test_every_published_cell_has_a_verdict_from_enough_splits():
    stored = lfrac.studies.stored("f1-jaccard")
    cells = talk.verdicts(stored)
    assert len(cells) == 180 and cells.notna().all(axis=None)
    splits = stored.groupby("dataset")["seed"].nunique().to_dict()
    assert splits == {name: 10 if CATALOGUE[name].rows > 10_000 else 50 for name in PAPER_SETS}


def test_the_quick_table_prints_each_method_beside_the_slides(tmp_path):
    frame = reproduce(talk.TABLES, out=tmp_path, quick=True, sets=["heart"])
    lines = talk.TABLES.summary(frame).splitlines()
    f1 = frame[frame["metric"] == "f1"]
    assert lines[1].split() == list(talk.METHODS)
    assert lines[2].split()[1:] == [f"{f1[f1['method'] == m]['value'].mean():.3f}" for m in talk.METHODS]
    assert lines[4].split()[-5:] == ["0.796", "0.802", "0.792", "0.764", "0.764"]


def test_the_counter_example_meets_the_condition_and_misses_the_optimum():
    found = Atoms([0, 0.2, 0.6, 1], [0.4, 0.1, 0.1, 0.4]).calibration(0.1)
    assert found["condition"] and found["sup U"] == pytest.approx(20 / 29, abs=1e-5)
    assert found["regret, 0 is -"] == pytest.approx(46 / 49 - 10 / 11)
    assert found["regret, 0 is +"] == pytest.approx(46 / 49 - 8 / 9)


@pytest.mark.parametrize(("prior", "tau"), [(0.5, 1 / 3), (0.2, 0.1), (0.05, 0.5)])
def test_the_solver_scores_zero_on_the_dead_zone_and_nowhere_else(prior, tau):
    world = Atoms.gaussians(prior, 2.5, points=30)
    utility, scores = world.maximise(tau)
    low, high = lfrac.check_calibration("f1", tau, utility).dead_zone
    signs = 1 * (world.eta > high) - (world.eta < low)
    assert set(signs) == {-1, 0, 1}
    assert np.sign(scores.round(2)).tolist() == signs.tolist()


def test_the_f1_of_a_line_is_that_of_a_large_sample():
    world = Mixture([0.3, 0.6, 0.1], [(2, 0), (0, 0), (5, 4)], [1, 1.5, 0.5])
    X, y = world.sample(200_000, seed=0)
    model = lfrac.PluginClassifier(LogisticRegression()).fit(X[::100], y[::100])
    assert world.f1(*line_of(model)) == pytest.approx(f1_score(y, model.predict(X)), abs=0.005)


def test_the_best_line_is_the_bayes_rule_when_the_model_is_right():
    world = Mixture([0.3, 0.7], [(2, 0), (0, 0)], [1, 1])
    assert world.f1(*world.best_line()) == pytest.approx(Atoms.gaussians(0.3, 2, 400).best_f1(), abs=1e-3)
    assert regrets(world, {"logistic": LogisticRegression()}, [100], 5)["value"].min() > 0
