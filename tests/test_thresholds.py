import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_recall_curve

import lfrac
from lfrac import best_threshold, plots, score
from lfrac.decisions.sweep import Sweep
from lfrac.metrics.names import resolve


@pytest.mark.parametrize("metric", ["f1", f1_score], ids=["built in", "function"])
@pytest.mark.parametrize(
    ("y", "s", "w", "expected"),
    [
        pytest.param([1, 1, 0, 0, 0], [3, 2, 2, 2, 1], None, 2 / 3, id="a cut inside a tie"),
        pytest.param([0, 0, 0, 1, 1], [1, 2, 2, 2, 3], None, 2 / 3, id="the same, reversed"),
        pytest.param([1, 0, 0, 0], [7, 7, 7, 7], None, 0.4, id="constant scores"),
        pytest.param([0, 0, 1, 1, 1], [0, 0.001, 0.002, 0.003, 100], None, 1, id="no grid"),
        pytest.param([0, 1, 1, 0], [4, 3, 2, 1], None, 0.8, id="a negative on top"),
        pytest.param([1, 0, 0, 0, 1], [5, 4, 3, 2, 1], [1, 1, 1, 1, 5], 0.8, id="weights"),
        pytest.param([0, 1], [1, np.nextafter(1, 2)], None, 1, id="neighbouring doubles"),
        pytest.param([0, 1], np.float32([1 + 2**-23, 1 + 2**-22]), None, 1, id="neighbouring floats"),
        pytest.param([1, 0], [-1e300, 1e300], None, 2 / 3, id="huge scores"),
    ],
)
def test_the_threshold_attains_the_best_f1(metric, y, s, w, expected):
    threshold, value = best_threshold(y, s, metric, sample_weight=w)
    assert value == pytest.approx(expected)
    assert f1_score(y, np.array(s) > threshold, sample_weight=w) == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["f1", "mcc", "ber", "gmean", lfrac.metrics.cost(fp=1, fn=3)], ids=str)
@given(st.lists(st.tuples(st.booleans(), st.integers(-3, 3), st.integers(0, 3)), max_size=20))
def test_no_cut_off_is_better(metric, rows):
    y, s, w = np.array([*rows, (1, 0, 1), (0, 0, 1)]).T
    sign = resolve(metric).sign
    best = max(sign * score(metric, y, s > cut, sample_weight=w) for cut in range(-4, 4))
    assert sign * best_threshold(y, s, metric, sample_weight=w).value == pytest.approx(best)


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([-2.0, -0.0, 0.0, 1e-300, 3.0])), min_size=1))
def test_rows_without_weights_are_counted_as_with_weights_of_one(rows):
    y, s = map(np.array, zip(*rows, strict=True))
    plain, weighted = Sweep(y, s), Sweep(y, s, np.ones(len(y)))
    np.testing.assert_array_equal(plain.levels, weighted.levels)
    np.testing.assert_array_equal(plain.counts, weighted.counts)


def test_a_long_sweep_is_scikit_learns_curve():
    rng = np.random.default_rng(0)
    y = rng.random(50_000) < 0.1
    s = rng.normal(y).round(4)
    precision, _, levels = precision_recall_curve(y, s)
    sweep = Sweep(y, s)
    np.testing.assert_array_equal(sweep.levels[::-1], levels)
    np.testing.assert_allclose(sweep.values(resolve("precision"))[:0:-1], precision[:-1])


def test_a_loss_is_minimised():
    assert best_threshold([1, 1, 0, 0], [4, 3, 2, 1], "error") == (2.5, 0)


def test_nan_never_wins():
    def undefined_at_first(y, p):
        return f1_score(y, p) if p.any() else np.nan

    assert best_threshold([0, 1, 1, 0], [4, 3, 2, 1], undefined_at_first).value == 0.8
    with pytest.raises(ValueError, match="NaN at every threshold"):
        best_threshold([0, 1], [0, 1], lambda y, p: np.nan)


@pytest.mark.parametrize("metric", ["recall", "precision", "specificity"])
def test_a_trivial_optimum_suggests_a_constraint(metric):
    with pytest.warns(UserWarning, match="Constraint"):
        best_threshold([0, 1, 1, 0], [4, 3, 2, 1], metric)


def test_a_ranking_metric_has_no_threshold():
    with pytest.raises(ValueError, match="ranking metric"):
        best_threshold([0, 1], [0, 1], "prbep")


def test_a_limited_search_comes_close_to_the_full_one():
    rng = np.random.default_rng(0)
    y = rng.random(5000) < 0.02
    sweep = Sweep(y, rng.normal(2.0 * y))
    values = sweep.values(resolve(lambda y, p: score("f1", y, p)), max_calls=200)
    assert np.isfinite(values).sum() <= 200
    assert np.nanmax(values) == pytest.approx(sweep.values(resolve("f1")).max(), abs=0.005)


def test_plots_mark_the_chosen_point_and_keep_names_as_text():
    y, s = [1, 0, 1, 1, 0, 0], [6, 5, 4, 3, 2, 1]
    metric = lfrac.LinearFractional({"tp": 2}, {"tp": 2, "fp": 1, "fn": 1}, name=r"$\nonsense$")
    figure, (left, right) = plt.subplots(1, 2)
    assert plots.threshold_curve(y, s, metric, ax=left) is left
    assert plots.precision_recall(y, s, metric, threshold=3.5, ax=right) is right
    assert left.lines[-1].get_xydata()[0] == pytest.approx([2.5, 6 / 7])
    assert right.lines[-1].get_xydata()[0] == pytest.approx([2 / 3, 2 / 3])
    figure.canvas.draw()  # mathtext would fail here
    plt.close(figure)
