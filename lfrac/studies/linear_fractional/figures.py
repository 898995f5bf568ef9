"""The longer drawings of the first four notebooks. Nothing is fitted here."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from lfrac._arrays import Array
from lfrac.studies.figures import curves

# By each method's name in the stored trials.
LABELS = {
    "U-GD": "surrogate, gradient ascent (U-GD)",
    "U-GD, converged start": "U-GD from a converged SVM",
    "U-BFGS": "surrogate, BFGS (U-BFGS)",
    "ERM": "plain SVM (ERM)",
    "W-ERM": "cost-weighted SVM (W-ERM)",
    "Plug-in": "logistic, held-out threshold (Plug-in)",
    "tuned SVM": "converged, tuned SVM",
    "exact": "surrogate, exact maximum",
    "tuner": "scikit-learn's threshold tuner",
    "MetricClassifier": "lfrac's MetricClassifier",
}
COLOURS = dict(zip(LABELS, ["C1", "C6", "C3", "C7", "C5", "C8", "C9", "C4", "C2", "C0"], strict=True))


def contours(ax: Axes, x: Array, y: Array, heights: Array, levels: Array) -> None:
    """Shaded level sets, each labelled in the middle of its line unless that is at the edge."""
    ax.contourf(x, y, heights, levels, cmap="Blues", alpha=0.5)
    lines = ax.contour(x, y, heights, levels, colors="0.3", linewidths=0.6)
    middles = np.array([np.asarray(path.vertices)[len(path) // 2] for path in lines.get_paths() if len(path)])
    fractions = (middles - [x.min(), y.min()]) / [np.ptp(x), np.ptp(y)]
    ax.clabel(lines, manual=middles[np.abs(fractions - 0.5).max(axis=1) < 0.45], fontsize=8)


def landscape(ax: Axes, w: Array, b: Array, utility: Array, paths: Mapping[str, Array]) -> None:
    """U_φ over a weight and an intercept, grey where it is negative, with named paths of models."""
    ax.set_facecolor("0.88")
    ax.contourf(w, b, utility, [0, 1], colors="white")
    contours(ax, w, b, utility, np.arange(0, np.nanmax(utility) + 0.04, 0.04))
    for k, (name, thetas) in enumerate(paths.items()):
        ax.plot(*thetas.T, ".-", color=f"C{2 * k + 1}", linewidth=1, label=name)
    lines, _ = ax.get_legend_handles_labels()
    negative = Patch(facecolor="0.88", edgecolor="0.5", label="negative numerator")
    ax.legend(handles=[*lines, negative], fontsize=8, loc="upper right")
    ax.set(xlabel="weight $w$", ylabel="intercept $b$", xlim=(w.min(), w.max()), ylim=(b.min(), b.max()))


def coloured_table(ax: Axes, text: pd.DataFrame, shade: pd.DataFrame, limit: float) -> None:
    """A table of text on cells that are blue where ``shade`` is positive and red where it is negative."""
    ax.pcolormesh(shade.to_numpy(float), cmap="RdBu", vmin=-limit, vmax=limit, alpha=0.6)
    for (row, column), cell in np.ndenumerate(text.to_numpy()):
        ax.text(column + 0.5, row + 0.5, cell, ha="center", va="center", fontsize=8)
    ax.set_xticks(np.arange(text.shape[1]) + 0.5, text.columns, fontsize=9)
    ax.set_yticks(np.arange(text.shape[0]) + 0.5, text.index, fontsize=9)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.invert_yaxis()


def against_published(ax: Axes, cells: pd.DataFrame, far: float = 0.1) -> None:
    """One metric's `published_cells`, a dot each. Those further than ``far`` from the diagonal are named."""
    ax.axline((0.5, 0.5), slope=1, color="0.6", linewidth=0.8, zorder=0)
    for (method, rows), marker in zip(cells.dropna(subset="published").groupby("method"), cycle("xso^+")):
        x, y = rows["published"], rows["reproduced"]
        ax.plot(x, y, marker, ms=5, fillstyle="none", color=COLOURS[method], label=LABELS[method])
    misses = cells[(cells["reproduced"] - cells["published"]).abs() > far]
    for (name, _), place in misses[["published", "reproduced"]].iterrows():
        ax.annotate(name, tuple(place), xytext=(4, 2), textcoords="offset points", fontsize=8)
    ax.set(xlabel="published", ylabel="reproduced")


def method_curves(ax: Axes, trials: pd.DataFrame, x: str, **options: Any) -> None:
    """`lfrac.studies.curves`, with these methods' names and colours. Any other method is black."""
    colours = {LABELS[method]: colour for method, colour in COLOURS.items()}
    curves(ax, trials.replace({"method": LABELS}), x, "value", colours=colours, **options)
