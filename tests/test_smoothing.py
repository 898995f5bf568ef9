"""The short cuts that make a fit quick, each against the long way."""

import numpy as np
import pytest

from lfrac import Constraint, MetricClassifier
from lfrac._arrays import first_places, quantiles
from lfrac.decisions.goals import Goal
from lfrac.decisions.sample import Sample
from lfrac.decisions.targets import Target
from lfrac.decisions.thresholds import Curve
from lfrac.metrics import cost, f_beta
from lfrac.tuning.smoothing import Smoothed


def grouped(metric, constraint, n=900):
    rng = np.random.default_rng(0)
    y, weight, group = rng.random(n) < 0.4, rng.integers(3, size=n) / 2, rng.integers(6, size=n)
    goal = Goal.of(metric, Sample(Target.of_two(y), weight), constraint, sensitive_features=group)
    return goal, rng.normal(y + group / 5).round(2)


@pytest.mark.parametrize("metric", [f_beta(2), cost(fp=1, fn=3)], ids=str)
@pytest.mark.parametrize(
    "constraint",
    [
        None,
        Constraint("precision", at_least=0.7, confidence=0.9),
        Constraint("recall", at_least=0.7, at_most=0.75, per_group=True),
        Constraint("recall", max_gap=0.05, confidence=0.9),
        [Constraint("positive_rate", at_most=0.3, max_gap=0.1), Constraint("mcc", at_least=0.5)],
    ],
    ids=str,
)
def test_the_slopes_of_the_smoothed_goal_are_its_finite_differences(metric, constraint):
    goal, scores = grouped(metric, constraint)
    flagged = (
        goal.counts(np.array([scores > 0.5, scores > 1])[:, None])[:2] / goal.sample.normalised_weight.sum()
    )
    totals = np.stack([goal.totals / goal.sample.normalised_weight.sum()] * 2, axis=1)
    smoothed = Smoothed(goal, flagged[:, 0], totals[:, 0])
    slopes = smoothed(flagged, totals)[1]
    for side, table in np.ndindex(2, 7):
        step = np.zeros(flagged.shape)
        step[side, :, table] = 1e-7
        rise = smoothed(flagged + step, totals)[0] - smoothed(flagged - step, totals)[0]
        assert slopes[side, :, table] == pytest.approx(rise / 2e-7, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("most", [None, 20])
def test_a_curve_has_the_counts_of_its_thresholds_however_few_they_are(most):
    goal, scores = grouped(f_beta(1), None)
    curve = Curve(goal, scores, most_cuts=most)
    counts = goal.tables.counts(scores > curve.thresholds[:, None, None], goal.sample.weight)
    assert curve.tables == pytest.approx(counts) and not counts[:2, 0].any() and not counts[2:, -1].any()
    assert len(curve.thresholds) == 1 + (most or len(np.unique(scores[goal.sample.normalised_weight > 0])))


@pytest.mark.parametrize("seed", range(4))
def test_quantiles_first_places_and_kinds_are_numpys(seed):
    rng = np.random.default_rng(seed)
    values, shares = rng.integers(30, size=40), [0.01, 0.25, 0.5, 1]
    weight = rng.integers(3, size=40) if seed % 2 else None
    assert (
        quantiles(values, shares, weight)
        == np.quantile(values, shares, weights=weight, method="inverted_cdf")
    ).all()
    assert (first_places(values) == np.unique(values, return_index=True)[1]).all()
    labels = rng.random((11, 200)) < 0.1
    kinds = Target("labels", np.arange(11), labels).label_codes()
    assert (kinds == np.unique(labels, axis=1, return_inverse=True)[1].ravel()).all()


def test_classes_with_many_parameters_for_each_row_get_one_refinement():
    X, y = np.random.default_rng(0).normal(size=(60, 150)), np.arange(60) % 3
    wide, narrow = (MetricClassifier("f1_macro").fit(X[:, :columns], y) for columns in (150, 5))
    assert [len(model.candidates_) for model in (wide, narrow)] == [3, 5]
