import pickle
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from scipy.stats import binom, binomtest

from lfrac import Constraint, best_threshold, operating_point
from lfrac.decisions import operating
from lfrac.metrics import cost


def sample(n=300, seed=0, prior=0.3, shift=1.5):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < prior
    return y.astype(int), rng.standard_normal(n) + shift * y


def true_f1(threshold, prior=0.3, shift=1.5):
    tp, fp = prior * ndtr(shift - threshold), (1 - prior) * ndtr(-threshold)
    return 2 * tp / (tp + fp + prior)


def f1(y, flagged):
    return 2 * np.sum(y * flagged) / (np.sum(y) + np.sum(flagged))


def weighted_f1(y, flagged, sample_weight):
    return 2 * (y * flagged) @ sample_weight / ((y + flagged) @ sample_weight)


def width(point):
    return np.ptp(point.value_interval)


@pytest.mark.parametrize(
    ("metric", "constraint"),
    [
        ("f1", None),
        (cost(fp=1, fn=4), None),
        ("recall", Constraint("precision", at_least=0.6)),
        ("recall", Constraint("precision", at_least=0.5, confidence=0.9)),
        ("mcc", [Constraint("positive_rate", at_most=0.2), Constraint("recall", max_gap=0.3)]),
        (f1, Constraint("positive_rate", at_most=0.2)),
    ],
)
def test_it_is_the_best_threshold_with_its_counts(metric, constraint):
    y, s = sample()
    options = {"constraint": constraint, "sensitive_features": np.arange(300) % 2}
    point = operating_point(y, s, metric, n_resamples=40, **options)
    assert (point.threshold, point.apparent_value) == best_threshold(y, s, metric, **options)
    assert list(point.counts.values()) == np.bincount(2 * (s <= point.threshold) + 1 - y).tolist()
    assert point.threshold_interval[0] < point.threshold < point.threshold_interval[1]
    assert point.value_interval[0] < point.value < point.value_interval[1]
    assert pickle.loads(pickle.dumps(point)) == point


def test_it_agrees_with_a_bootstrap_written_out():
    (y, s), rng, trials = sample(120), np.random.default_rng(1), []
    point = operating_point(y, s, n_resamples=2000)
    for rows in rng.integers(120, size=(600, 120)):
        threshold, value = best_threshold(y[rows], s[rows])
        trials.append([threshold, value - f1(y, s > threshold), f1(y[rows], s[rows] > point.threshold)])
    thresholds, optimism, values = np.transpose(trials)
    assert point.apparent_value - point.value == pytest.approx(optimism.mean(), abs=0.005)
    assert point.threshold_interval == pytest.approx(np.quantile(thresholds, [0.025, 0.975]), abs=0.1)
    corrected = values - rng.permutation(optimism - (values - point.apparent_value))  # what choosing adds
    assert point.value_interval == pytest.approx(np.quantile(corrected, [0.025, 0.975]), abs=0.015)


def test_the_value_is_corrected_for_having_been_chosen_and_its_interval_covers():
    points = [operating_point(*sample(80, seed), n_resamples=60) for seed in range(200)]
    true = true_f1(np.array([point.threshold for point in points]))
    flattery = np.mean([point.apparent_value for point in points] - true)
    assert flattery > 0.04
    assert abs(np.mean([point.value for point in points] - true)) < flattery / 2
    low, high = np.transpose([point.value_interval for point in points])
    assert 0.9 < np.mean((low < true) & (true < high)) < 0.99


def test_copies_of_a_row_add_nothing_if_they_are_one_group():
    y, s = sample()
    copies, group = (y.repeat(9), s.repeat(9)), np.arange(300).repeat(9)
    once = width(operating_point(y, s, n_resamples=1000))
    assert width(operating_point(*copies, groups=group, n_resamples=1000)) == pytest.approx(once, rel=0.15)
    assert width(operating_point(*copies, groups=np.arange(2700), n_resamples=1000)) < once / 2.5


def test_within_groups_a_weight_is_a_repeated_row_in_any_order():
    (y, s), weight, groups = sample(), np.arange(300) % 4, np.arange(300) // 5
    rows = np.random.default_rng(0).permutation(np.arange(300).repeat(weight))
    repeated = operating_point(y[rows], s[rows], groups=groups[rows])
    assert operating_point(y, s, sample_weight=weight, groups=groups) == repeated


@pytest.mark.parametrize(("function", "weight"), [(f1, None), (weighted_f1, np.arange(100) % 3 + 0.5)])
def test_a_function_gets_what_its_name_gets(function, weight, monkeypatch):
    monkeypatch.setattr(operating, "STEPS", operating.BLACK_BOX_STEPS)
    options = {
        "sample_weight": weight,
        "n_resamples": 30,
        "constraint": Constraint("precision", at_least=0.7),
    }
    called, named = (operating_point(*sample(100), metric, **options) for metric in (function, "f1"))
    assert called.value == pytest.approx(named.value)
    assert called.threshold_interval == pytest.approx(named.threshold_interval)


def test_prices_follow_their_rows_in_blocks_of_any_size(monkeypatch):
    y, s = sample(2000)
    X, metric = (
        pd.DataFrame({"amount": np.random.default_rng(1).exponential(4, 2000)}),
        cost(fp=1, fn="amount"),
    )
    point = operating_point(y, s, metric, X=X, n_resamples=400)
    paid = np.where(s > point.threshold, 1 - y, y * X["amount"])
    assert point.value > point.apparent_value == pytest.approx(paid.mean())
    assert 1 < width(point) / (2 * 1.96 * paid.std() / np.sqrt(2000)) < 1.4  # the choice adds a little
    monkeypatch.setattr(operating, "BLOCK", 90_000)
    assert operating_point(y, s, metric, X=X, n_resamples=400).value == pytest.approx(point.value)


def test_a_sample_without_mistakes_does_not_promise_a_population_without():
    point = operating_point(["ok"] * 20 + ["fraud"] * 10, range(30), pos_label="fraud")
    assert point.apparent_value == point.value_interval[1] == 1
    assert 0.7 < point.value_interval[0] < 0.9


def test_a_function_does_not_promise_it_either():
    assert np.isnan(operating_point([0] * 20 + [1] * 10, range(30), f1, n_resamples=20).value_interval).all()


def test_what_cannot_be_estimated_is_nan():
    point = operating_point(*sample(), groups=np.zeros(300))
    assert np.isnan([point.value, *point.value_interval, *point.threshold_interval]).all()
    assert point.apparent_value > 0.6


def test_it_says_how_often_a_resample_meets_the_constraint():
    y, s = [0] * 49 + [1], [*range(49), 99]
    point = operating_point(y, s, "recall", constraint=Constraint("precision", at_least=1), n_resamples=2000)
    assert point.feasible_share == pytest.approx(1 - (49 / 50) ** 50, abs=0.03)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"coverage": 95}, "coverage"),
        ({"n_resamples": 3}, "n_resamples"),
        ({"groups": [1, 2]}, "groups has 2 values"),
        ({"metric": "roc_auc"}, "ranking metric"),
        ({"constraint": Constraint("precision", at_least=0.99, confidence=0.99)}, "No model meets"),
        ({"constraint": Constraint("recall", max_gap=0.1)}, "sensitive_features"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        operating_point(*sample(), **options)


def test_a_trivial_objective_draws_a_warning():
    with pytest.warns(UserWarning, match="trivial"):
        operating_point(*sample(), "recall")


def test_a_bound_on_one_class_is_the_neyman_pearson_order_statistic():
    y, s = sample(1000)
    bound = Constraint("specificity", at_least=0.9, confidence=0.95)
    negatives = np.sum(y == 0)
    most = np.flatnonzero(binom.cdf(np.arange(negatives), negatives, 0.1) <= 0.05).max()
    flagged = s > best_threshold(y, s, "positive_rate", constraint=bound).threshold
    assert np.sum(flagged[y == 0]) == most


def test_a_certified_precision_passes_scipys_exact_test():
    y, s = sample(1000)
    bound = Constraint("precision", at_least=0.7, confidence=0.95)
    counts = operating_point(y, s, "recall", constraint=bound, n_resamples=20).counts
    hits, flagged = int(counts["tp"]), int(counts["tp"] + counts["fp"])
    assert binomtest(hits, flagged, 0.7, alternative="greater").pvalue <= 0.05


@pytest.mark.parametrize(
    "chances",
    [np.full(40, 0.69), np.linspace(0.8, 0.3, 5), np.array([0.5, 0.88, 0.71, 0.75, 0.6, 0.7, 0.2])],
    ids=["just too low everywhere", "few levels", "not monotone"],
)
def test_a_bound_on_precision_holds_with_tied_scores(chances):
    precision = np.cumsum(chances) / np.arange(1, len(chances) + 1)  # of the highest levels
    rng, bound, broken = np.random.default_rng(0), Constraint("precision", at_least=0.7, confidence=0.8), 0
    for level in rng.integers(len(chances), size=(150, 300)):
        y = rng.random(300) < chances[level]
        with suppress(ValueError):
            threshold = best_threshold(y, -level, "recall", constraint=bound).threshold
            broken += precision[np.sum(-np.arange(len(chances)) > threshold) - 1] < 0.7
    assert broken / 150 <= 0.2
