"""Plots of a classifier's scores. Each draws on the Axes it is given, or on a new one, and returns it."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from lfrac import _checks as checks
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.names import MetricLike, resolve
from lfrac.metrics.thresholds import Curve, checked_goal

__all__ = ["precision_recall", "threshold_curve"]


def threshold_curve(
    y_true: ArrayLike,
    scores: ArrayLike,
    metric: MetricLike = "f1",
    *,
    threshold: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The metric against the threshold, with a mark at ``threshold`` or, by default, at the best one.

    Scores rise towards the positive class. For the ``decision_function`` of a fitted lfrac estimator the
    chosen threshold is 0.
    """
    sweep = _curve(y_true, scores, metric, sample_weight, pos_label)
    metric, values = sweep.goal.metric, sweep.value
    cuts, ax = np.flatnonzero(np.isfinite(values)), ax or plt.subplots()[1]
    ax.plot(sweep.threshold(cuts), values[cuts], drawstyle="steps-mid")
    _, threshold, value = _chosen(sweep, threshold)
    _mark(ax, threshold, value, f"{metric.name} = {value:#.3g} at {threshold:.3g}")
    ax.set_xlabel("threshold")
    ax.set_ylabel(metric.name, parse_math=False)
    return ax


def precision_recall(
    y_true: ArrayLike,
    scores: ArrayLike,
    metric: MetricLike = "f1",
    *,
    threshold: float | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The precision-recall curve over the contours of a metric of the four counts, with the chosen point.

    The arguments are those of ``threshold_curve``.
    """
    sweep = _curve(y_true, scores, metric, sample_weight, pos_label)
    metric = sweep.goal.metric
    if not isinstance(metric, CountMetric):
        raise ValueError(f"Contours need a metric of the four counts, which {metric.name} is not.")
    ax = ax or plt.subplots()[1]
    positives, negatives = sweep.counts[:2, -1]
    recall, precision = np.meshgrid(*[np.linspace(0.005, 1, 200)] * 2)
    tp, fp = recall * positives, recall * positives * (1 / precision - 1)
    heights = metric.of_counts(np.array([tp, fp, positives - tp, negatives - fp]))
    heights = np.ma.masked_where((fp > negatives) | ~np.isfinite(heights), heights)  # no classifier is there
    levels = MaxNLocator(10).tick_values(*np.quantile(heights.compressed(), [0.05, 0.95]))
    ax.clabel(
        ax.contour(recall, precision, heights, levels, colors="0.7", linewidths=0.8), fontsize=8, colors="0.4"
    )
    recalls, precisions = sweep.values(resolve("recall")), sweep.values(resolve("precision"))
    ax.plot(recalls, precisions)
    cut, _, value = _chosen(sweep, threshold)
    _mark(ax, recalls[cut], precisions[cut], f"{metric.name} = {value:#.3g}")
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    return ax


def _curve(
    y_true: ArrayLike, scores: ArrayLike, metric: MetricLike, sample_weight: ArrayLike | None, pos_label: Any
) -> Curve:
    goal = checked_goal(y_true, metric, sample_weight, pos_label)
    return Curve(goal, checks.numbers(scores, "scores", len(goal.y)), max_calls=1000)


def _chosen(curve: Curve, threshold: float | None) -> tuple[int, float, float]:
    """The cut-off to mark, its threshold and its value."""
    if threshold is None:
        threshold = float(curve.thresholds[curve.choose()])
    value = curve.goal.metric.evaluate(curve.y, (curve.scores > threshold)[None], curve.weight)[0]
    return curve.cut(threshold), threshold, float(value)


def _mark(ax: Axes, x: float, y: float, label: str) -> None:
    ax.plot(
        [x], [y], "o", color=ax.lines[-1].get_color(), markeredgecolor="black", label=f" {label}", zorder=3
    )
    for text in ax.legend().get_texts():
        text.set_parse_math(False)
