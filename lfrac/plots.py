"""Plots of a classifier's scores. Each draws on the Axes it is given, or on a new one, and returns it.

The names of classes, columns and metrics are drawn as plain text, in any installed font that has their
script. A long name is shortened in the middle.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from os.path import commonprefix, exists
from typing import Any
from unicodedata import east_asian_width

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.font_manager import fontManager, get_font
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from lfrac import _checks as checks
from lfrac._arrays import Array
from lfrac.decisions.constraints import Constraint
from lfrac.decisions.targets import column_names, labels_or_matrix, sorted_classes
from lfrac.decisions.thresholds import Curve, given_scores
from lfrac.metrics.averages import Average
from lfrac.metrics.counts import CountMetric
from lfrac.metrics.names import MetricLike, resolve
from lfrac.metrics.tables import Tables

__all__ = ["class_gains", "explanation", "precision_recall", "threshold_curve", "trade_off"]

MAX_CALLS = 1000  # a metric that is a Python function is evaluated at no more thresholds than this
N_BOUNDS = 201  # the points on the curve of a trade-off
END_LENGTH = 18  # the letters kept at each end of a long name; more would leave no room for the picture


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
    defined = np.flatnonzero(np.isfinite(values))
    ax = _axes(ax)
    ax.plot(sweep.threshold(defined), values[defined], drawstyle="steps-mid")
    _, threshold, value = _chosen(sweep, threshold)
    _mark(ax, threshold, value, f"{_shortened(metric.name)} = {value:#.3g} at {threshold:.3g}")
    ax.set_xlabel("threshold")
    _as_plain_text(ax.set_ylabel(_shortened(metric.name)))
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
    ax = _axes(ax)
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
    _mark(ax, recalls[cut], precisions[cut], f"{_shortened(metric.name)} = {value:#.3g}")
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    return ax


def trade_off(
    y_true: ArrayLike,
    scores: ArrayLike,
    metric: MetricLike = "f1",
    *,
    constraint: Constraint | list[Constraint],
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    sensitive_features: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    X: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The best value that a threshold reaches, against the constraint's bound, with a mark at the given one.

    The arguments are those of ``best_threshold``. Of several constraints the first one's bound moves, and the
    others stay. The line is missing where no threshold meets them. A model that is trained for a bound on a
    gap changes its scores too, and can do far better than any threshold.
    """
    options = {"constraint": constraint, "sensitive_features": sensitive_features, "groups": groups, "X": X}
    goal, scores = given_scores(y_true, scores, metric, sample_weight, pos_label, **options)
    limit = _only_limit(goal.constraints)
    curve, moving = Curve(goal, scores), goal.constraints[0]
    given, others = getattr(moving, limit), curve.met[1:].all(axis=0)
    utility = goal.metric.sign * Curve(replace(goal, constraints=()), scores, MAX_CALLS).value

    def best(bound: float) -> float:
        allowed = others & moving.set_params(**{limit: bound}).met(curve.evidence)
        return goal.metric.sign * np.fmax.reduce(utility[allowed], initial=np.nan)

    values = moving.metric.of_counts(curve.evidence.counts)
    reached = np.ptp(values[:, 1:], axis=1) if limit == "max_gap" else values
    bounds = np.union1d(np.linspace(np.nanmin(reached), np.nanmax(reached), N_BOUNDS), given)
    ax = _axes(ax)
    ax.plot(bounds, [best(bound) for bound in bounds])
    value = best(given)
    label = f"no threshold meets {given:g}" if np.isnan(value) else f"{value:.4g} at the bound {given:g}"
    _mark(ax, given, value, label)
    _as_plain_text(ax.set_xlabel(_bound_in_words(moving, limit)))
    _as_plain_text(ax.set_ylabel(f"best {_shortened(goal.metric.name)}"))
    return ax


def _only_limit(constraints: tuple[Constraint, ...]) -> str:
    names = ("at_least", "at_most", "max_gap")
    limits = [name for first in constraints[:1] for name in names if getattr(first, name) is not None]
    if len(limits) != 1:
        raise ValueError(
            "A trade-off moves one bound, so its first constraint needs exactly one of at_least, at_most and "
            "max_gap. Give any other as a further constraint."
        )
    return limits[0]


def _bound_in_words(constraint: Constraint, limit: str) -> str:
    name = _shortened(constraint.metric.name)
    words = f"gap in {name}, at most" if limit == "max_gap" else f"{name}, {limit.replace('_', ' ')}"
    words += " in each group" * constraint.per_group
    return words + (f" (confidence {constraint.confidence:g})" if constraint.confidence else "")


def class_gains(
    y_true: Any,
    before: Any,
    after: Any,
    metric: MetricLike = "f1",
    *,
    sample_weight: ArrayLike | None = None,
    most: int = 25,
    ax: Axes | None = None,
) -> Axes:
    """Which classes gained and which lost: an arrow for each, from its value ``before`` to that ``after``.

    All three are a class for each row, or a 0/1 matrix of labels, which a DataFrame's columns name. The
    metric is one of the four counts, or an average of one. The commonest class is on top. Of more than
    ``most`` classes, those that changed most are drawn.
    """
    checks.whole(most, "most")
    metric = resolve(metric)
    metric = (metric if isinstance(metric, Average) else Average(metric, "macro")).metric
    names, counts = _class_counts(y_true, before, after, sample_weight)
    (old, new), rows = metric.reported(metric.of_counts(counts)), counts[0, 0] + counts[2, 0]
    shown = np.argsort(-np.abs(new - old), kind="stable")[:most]
    shown = shown[np.lexsort((shown, -rows[shown]))]
    old, new, places = old[shown], new[shown], np.arange(len(shown))

    titles = [str(names[k]) for k in shown]
    ax = _named_rows(ax, [f"{_shortened(str(names[k]), titles)} ({rows[k]:,.0f})" for k in shown])
    ax.plot(old, places, "o", color="0.5", markerfacecolor="none", markersize=10, label="before")
    for label, sign, colour in (("gained", 1, "C0"), ("lost", -1, "C3")):
        moved = np.sign(metric.sign * (new - old)) == sign
        ax.hlines(places[moved], old[moved], new[moved], color=colour)
        ax.plot(new[moved], places[moved], ">" if sign == metric.sign else "<", color=colour, label=label)
    among = f": {len(shown)} of {len(names)}" if len(shown) < len(names) else ""
    ax.set_ylabel(f"class (number of rows){among}")
    _as_plain_text(ax.set_xlabel(_shortened(metric.name)))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    return ax


def explanation(shares: pd.DataFrame, *, most: int = 15, ax: Axes | None = None) -> Axes:
    """What ``MetricEnsembleClassifier.explain`` gives: a bar for each column, with the largest on top.

    For one row, the bars are the columns' contributions to its log-odds. For several rows, they are the mean
    absolute contributions, and each row is a dot.
    Beyond the ``most`` largest, the columns are summed in a last bar.
    """
    checks.whole(most, "most")
    if not isinstance(shares, pd.DataFrame) or shares.empty or shares.columns[-1] != "base":
        raise ValueError('shares must be rows of what explain gives: a DataFrame that ends in "base".')
    values = shares.to_numpy()[:, :-1]
    order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")
    names, shown = [str(shares.columns[j]) for j in order[:most]], values[:, order[:most]]
    if len(order) > most:
        names.append(f"the other {len(order) - most:,}")
        shown = np.column_stack([shown, values[:, order[most:]].sum(axis=1)])

    places = np.arange(len(names))
    ax = _named_rows(ax, [_shortened(name, names) for name in names])
    if len(shares) == 1:
        ax.barh(places, shown[0], color=np.where(shown[0] > 0, "C3", "C0"))
        base, total = shares.iloc[0, -1], shares.iloc[0].sum()
        ax.set_xlabel(f"contribution to the log-odds (base {base:.2f}, total {total:.2f})")
    else:
        ax.barh(places, np.abs(shown).mean(axis=0), color="0.8", label="mean absolute value")
        heights = places + np.random.default_rng(0).uniform(-0.25, 0.25, shown.shape)
        ax.plot(shown.ravel(), heights.ravel(), ".", markersize=3, alpha=0.5, label="one row")
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
        ax.set_xlabel("contribution to the log-odds")
    ax.axvline(0, color="black", linewidth=0.8)
    return ax


def _class_counts(y_true: Any, before: Any, after: Any, sample_weight: Any) -> tuple[list[Any], Array]:
    """The names of the K classes or labels, and their counts before and after, of shape (4, 2, K)."""
    checks.same_rows(y_true=y_true, before=before, after=after, sample_weight=sample_weight)
    y, names = labels_or_matrix(y_true, "y_true"), column_names(y_true)
    both = [labels_or_matrix(one, name, y, names) for one, name in ((before, "before"), (after, "after"))]
    classes = sorted_classes(y, *both) if y.ndim == 1 else names or list(range(y.shape[1]))
    true, *flags = (np.array(classes, object)[:, None] == one if y.ndim == 1 else one.T for one in (y, *both))
    return classes, Tables.of(true).counts(np.array(flags), checks.weights(sample_weight, len(y)))


def _curve(
    y_true: ArrayLike, scores: ArrayLike, metric: MetricLike, sample_weight: ArrayLike | None, pos_label: Any
) -> Curve:
    return Curve(*given_scores(y_true, scores, metric, sample_weight, pos_label), MAX_CALLS)


def _chosen(curve: Curve, threshold: float | None) -> tuple[int, float, float]:
    """The place on the curve to mark, with its threshold and its value."""
    if threshold is None:
        threshold = float(curve.thresholds[curve.choose()])
    value = curve.goal.metric.evaluate(curve.y, (curve.scores > threshold)[None], curve.weight)[0]
    return curve.cut(threshold), threshold, float(value)


def _mark(ax: Axes, x: float, y: float, label: str) -> None:
    """Put a dot on the last curve, and name it in the legend."""
    label = f" {label}"  # without the space, matplotlib would hide a label that starts with an underscore
    ax.plot(x, y, "o", color=ax.lines[-1].get_color(), markeredgecolor="black", label=label, zorder=3)
    _as_plain_text(*ax.legend().get_texts())


def _axes(ax: Axes | None, **options: Any) -> Axes:
    """The given Axes, or those of a new figure with these options."""
    return ax or plt.subplots(**options)[1]


def _named_rows(ax: Axes | None, names: list[str]) -> Axes:
    """The given Axes or new ones, with a row for each name from the top down."""
    height = max(3, 1.4 + 0.3 * len(names))
    ax = _axes(ax, figsize=(8, height), layout="constrained")
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    _as_plain_text(*ax.get_yticklabels())
    return ax


def _shortened(name: str, others: Sequence[str] = ()) -> str:
    """The name on one line. A long one keeps its two ends, and the part that tells it from the others."""
    # Chinese, Japanese and Korean characters are twice as wide as Latin ones.
    end = END_LENGTH // 2 if "W" in map(east_asian_width, name) else END_LENGTH
    lookalikes = [other for other in others if other != name and other[-end:] == name[-end:]]
    differs_at = max([len(commonprefix([name, other])) for other in lookalikes], default=0)
    characters = list(name)
    for place in range(end, len(name) - end):
        if abs(place - differs_at) > end // 3:
            characters[place] = "…"
    return " ".join(re.sub("…+", "…", "".join(characters)).split())


def _as_plain_text(*texts: Text) -> None:
    """Read no ``$`` as a formula, and fall back on other installed fonts for a script that the font lacks."""
    for text in texts:
        fallbacks = sorted({_font_with(one) for one in text.get_text() if not one.isascii()})
        text.set(parse_math=False, fontfamily=[*text.get_fontfamily(), *fallbacks])


@cache
def _font_with(character: str) -> str:
    """The name of an installed font that has the character. If none has, matplotlib warns when it draws."""
    # matplotlib's "Last Resort" font has a box for every character, and its list may name deleted files.
    fonts = (font for font in fontManager.ttflist if "Last Resort" not in font.name and exists(font.fname))
    return next((font.name for font in fonts if get_font(font.fname).get_char_index(ord(character))), "sans")
