"""The tasks of Jiang et al. corrupt what they say and keep their parts apart, and the studies run."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lfrac
from lfrac.studies.adaptive_surrogates import experiments, methods, tasks
from lfrac.studies.registry import get_study
from lfrac.studies.results import label
from lfrac.studies.runner import dataset, recompute, reproduce

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_more_clean_rows_change_neither_the_training_nor_the_test_rows():
    few, many = tasks._shuffled(900, 3, 400, 50), tasks._shuffled(900, 3, 400, 200)
    assert sorted(np.concatenate(many)) == list(range(900))
    assert all(set(small) <= set(large) for small, large in zip(few, many, strict=True))
    with pytest.raises(ValueError, match="of 600 in all"):
        tasks._shuffled(900, 3, 400, 201)


def test_wives_are_few_of_the_women_and_no_feature_gives_either_away():
    task = tasks.wives(0)
    assert task.y.mean() == pytest.approx(2331 / 48842, abs=0.005)
    assert task.y_true[task.y == 1].mean() > 0.99
    assert task.y_test.mean() == pytest.approx(16192 / 48842, abs=0.01)
    assert (
        np.abs(
            pd.DataFrame(task.X[:2000])
            .loc[:, np.ptp(task.X[:2000], axis=0) > 0]
            .corrwith(pd.Series(task.y_true[:2000]))
        ).max()
        < 0.35
    )


def test_flipping_hides_three_in_ten_training_positives():
    task = tasks.flipped(0)
    assert not task.y[task.y_true == 0].any()
    assert task.y[task.y_true == 1].mean() == pytest.approx(0.7, abs=0.02)
    assert task.y_test.mean() == pytest.approx(11687 / 48842, abs=0.01)


@pytest.mark.parametrize("noise, columns", [("gaussian", [0, *range(2, 23)]), ("reversed", range(5, 11))])
def test_noise_reaches_only_the_mens_training_features(noise, columns):
    task, clean = tasks.credit(0, noise, 0.5), tasks.credit(0, noise, 0)
    changed = task.X != clean.X
    assert np.flatnonzero(changed.any(axis=0)).tolist() == list(columns)
    assert not changed[task.groups == "trusted"].any()
    assert changed[task.groups == "suspect"].any(axis=1).mean() == pytest.approx(0.5, abs=0.03)
    for part in ("y", "X_val", "X_test", "X_true"):
        np.testing.assert_array_equal(getattr(task, part), getattr(clean, part))


def test_noise_on_the_negatives_spares_the_positives_and_has_each_features_own_size():
    task = tasks.credit(0, "negatives", 1, spared=0.05)
    noise = task.X - task.X_true
    hit = noise.any(axis=1)
    assert (hit == ((task.groups == "suspect") & (task.y == 0))).all()
    assert noise[hit, 0].std() == pytest.approx(task.X_true[:, 0].std(), rel=0.05)
    assert (task.groups == "trusted").mean() == pytest.approx(0.03, abs=0.005)


@pytest.mark.parametrize("kind", tasks.CORRUPTIONS)
def test_a_corruption_does_what_its_name_says(kind):
    task = tasks.corrupted("phoneme", kind, 0)
    flips, changes = task.y != task.y_true, (task.X_true != task.X).any(axis=1)
    inside = np.ones(len(flips), bool) if task.groups is None else task.groups == "suspect"
    assert not (flips | changes)[~inside].any()
    rate = {"uniform flips": 0.2, "flips in one region": 0.6, "flips in two regions": 0.6}.get(kind, 0)
    assert flips[inside].mean() == pytest.approx(rate, abs=0.04)
    assert changes[inside].mean() == ("features" in kind)


def test_no_restaurant_is_in_two_parts_and_no_match_is_lost():
    pairs = lfrac.load_dataset("fodors-zagats", as_frame=True)
    parts = [pairs.iloc[rows] for rows in tasks.restaurant_rows(pairs, 0)]
    for guide in ("fodors_id", "zagats_id"):
        assert sum(part[guide].nunique() for part in parts) == pairs[guide].nunique()
    assert sorted(part["label"].sum() for part in parts) == [22, 45, 45]


def test_no_test_row_reaches_a_model():
    task = tasks.credit(0, "reversed", 1, train=1000)
    blind = replace(task, X_test=None, y_test=None, X_true=None, y_true=None)

    def scores(given):
        names = (methods.AUTO, methods.NAMED, methods.TRUSTED, *experiments.SIMPLE)
        models = [
            methods.as_published(given, "hinge", 0, 2),
            *(methods.fit(name, given, 0) for name in names),
        ]
        return [model.decision_function(task.X_test) for model in models]

    with pytest.raises(TypeError):
        methods.fit(methods.CEILING, blind, 0)
    assert np.array_equal(scores(blind), scores(task))


@pytest.mark.parametrize("metric", ["error", "f1", "prbep"])
def test_validation_picks_the_better_model_whichever_way_the_metric_points(metric):
    task = replace(tasks.credit(0, "gaussian", 0, train=1000), metric=metric)
    good, bad = (lfrac.PluginClassifier(cv=2).fit(sign * task.X, task.y) for sign in (1, -1))
    assert methods.best_on_clean_rows(task, [bad, good, bad]) is good


def test_a_readers_copy_of_kdd_cup_2008_is_split_by_patient_and_studied(tmp_path, monkeypatch):
    rng, info = np.random.default_rng(0), np.zeros((300, 11))
    info[:, 0], info[:, 4] = np.tile([1, -1, -1, -1, -1], 60), np.arange(300) // 10
    features = rng.normal(size=(300, 117))
    features[:, 0], features[:, 1:9] = info[:, 4], features[:, 1:9] + info[:, :1]
    np.savetxt(tmp_path / "Features.txt", features)
    np.savetxt(tmp_path / "Info.txt", info)
    monkeypatch.setenv("LFRAC_DATA", str(tmp_path))
    study = replace(experiments.PRBEP, settings=lambda quick: {"seeds": 1, "steps": 1})
    try:
        task, frame = tasks.ranking("kddcup2008", 0), reproduce(study, out=tmp_path, sets=["kddcup2008"])
    finally:
        dataset.cache_clear()
        tasks._frame.cache_clear()
    assert sum(len(set(X[:, 0])) for X in (task.X, task.X_val, task.X_test)) == 30
    assert (frame["value"] > 0.8).all() and "Kar et al." in study.summary(frame)


@pytest.mark.parametrize("name", list(lfrac.studies.adaptive_surrogates.STUDIES))
def test_the_stored_results_hold_every_trial_of_the_full_study(name):
    study = get_study(name)
    stored = lfrac.studies.stored(name)
    assert set(stored["trial"]) == set(map(label, study.trials(study.settings(False))))
    assert f"of {stored['seed'].nunique()} seeds" in study.summary(stored)


@pytest.mark.parametrize(
    ("name", "where"),
    [
        ("corruptions", {"dataset": "phoneme", "corruption": "flips in one region", "method": methods.AUTO}),
        ("proxy-labels", {"clean": 100, "method": [methods.POST_SHIFT, methods.CLEAN]}),
        ("flipped-labels", {"method": methods.POST_SHIFT}),
        ("noisy-features", {"noise": "negatives", "level": 1, "method": [methods.TRUSTED, methods.NAMED]}),
    ],
)
def test_the_stored_results_are_current(name, where):
    """A descent follows a metric that jumps, so another processor's rounding can change its score."""
    assert len(recompute(name, lfrac.studies.stored(name), tolerance=0.02, seed=0, **where))
