"""The drawing behind the first four notebooks. Nothing is fitted here."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from lfrac._arrays import Array
from lfrac.studies.figures import COLOURS
from lfrac.studies.figures import curves as curves
from lfrac.studies.figures import panels as panels


def points(ax: Axes, X: Array, y: Array, lines: Mapping[str, tuple[Array, float]]) -> None:
    """Two classes in the plane, and the line w·x + b = 0 of each named (w, b)."""
    ax.scatter(X[y == 0, 0], X[y == 0, 1], s=12, c="0.65", label="negative")
    ax.scatter(X[y == 1, 0], X[y == 1, 1], s=18, c="k", marker="+", linewidths=0.8, label="positive")
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim(), xlabel="$x_1$", ylabel="$x_2$")
    for name, (w, b) in lines.items():
        foot = -b * w / (w @ w)
        style: dict[str, Any] = {"color": COLOURS[name]} if name in COLOURS else {"color": "k", "ls": "--"}
        ax.axline(foot, foot + [-w[1], w[0]], label=name, **style)
    ax.legend(fontsize=8)


def contours(ax: Axes, x: Array, y: Array, heights: Array, levels: Array) -> None:
    ax.contourf(x, y, heights, levels, cmap="Blues", alpha=0.5)
    ax.clabel(ax.contour(x, y, heights, levels, colors="0.3", linewidths=0.6), fontsize=8)


def level_sets(ax: Axes, w: Array, b: Array, utility: Array, paths: Mapping[str, Sequence[Any]]) -> None:
    """U_φ over a weight and an intercept, grey where its numerator is negative, with solvers' histories."""
    ax.set_facecolor("0.88")
    ax.contourf(w, b, utility, [0, 1], colors="white")
    contours(ax, w, b, utility, np.arange(0, utility.max() + 0.1, 0.1))
    for name, history in paths.items():
        steps, colour = pd.DataFrame(history), COLOURS.get(name, "k")
        thetas = np.stack(steps["theta"])
        ax.plot(*thetas.T, ".-", color=colour, linewidth=1, label=name)
        ax.plot(*thetas[steps["phase"] == 1].T, "o", color=colour, markerfacecolor="white", markersize=5)
    negative = Patch(facecolor="0.88", edgecolor="0.5", label="$N < 0$")
    ax.legend(handles=[*ax.get_legend_handles_labels()[0], negative], fontsize=8, loc="upper right")
    ax.set(xlabel="weight $w$", ylabel="intercept $b$", xlim=(w.min(), w.max()), ylim=(b.min(), b.max()))


def calibration_map(cells: pd.DataFrame) -> None:
    """`Atoms.calibration` over "tau" and "prior": where each condition holds, and what F1 is lost."""
    inside = cells["Bayes"].between(cells["zone from"], cells["zone to"])
    cells = cells.assign(state=1 * inside + cells["condition"])
    for ax, column in zip(
        panels(3, 3.9, 3.9, sharey=True), ["state", "regret, 0 is -", "regret, 0 is +"], strict=True
    ):
        grid = cells.pivot(index="prior", columns="tau", values=column)
        cmap, top = ("Greens", 2.5) if column == "state" else ("magma_r", 0.5)
        mesh = ax.pcolormesh(grid.to_numpy(float), cmap=cmap, vmin=0, vmax=top)
        ax.set_xticks(np.arange(grid.shape[1]) + 0.5, [f"{tau:.2g}" for tau in grid.columns], fontsize=8)
        ax.set_yticks(np.arange(grid.shape[0]) + 0.5, [f"{prior:.2g}" for prior in grid.index], fontsize=8)
        ax.set(xlabel="τ", title=column)
        if column == "state":
            names = [
                "some strict sign is wrong",
                "no strict sign is wrong",
                "and the slides' condition holds",
            ]
            keys = [Patch(fc=mesh.cmap(k / top), ec="0.5", label=name) for k, name in enumerate(names)]
            ax.legend(handles=keys, fontsize=8, loc="lower right")
            ax.set(title="calibration", ylabel="share of positives π")
    plt.colorbar(mesh, ax=ax, label="F1 lost")


def story(ours: pd.DataFrame, published: pd.DataFrame, priors: pd.Series) -> None:
    """Each set's F1, less that of scikit-learn's tuner: ours filled, and the slides' hollow."""
    order = priors.sort_values().index
    groups = [["U-GD", "U-BFGS"], ["W-ERM", "Plug-in"], ["exact", "MetricClassifier"]]
    titles = ["the talk's method", "its tuned baselines", "lfrac"]
    for ax, methods, title in zip(panels(3, 3.9, 5.8, sharex=True, sharey=True), groups, titles, strict=True):
        ax.set_xscale("symlog", linthresh=0.02)
        ax.axvline(0, color=COLOURS["tuner"], linewidth=1)
        for method, shift in zip(methods, (0.15, -0.15), strict=True):
            at, colour = np.arange(len(order)) + shift, COLOURS[method]
            gain = (ours[method] - ours["tuner"])[order]
            if method in published:
                theirs = (published[method] - ours["tuner"])[order]
                ax.hlines(at, gain, theirs, color=colour, linewidth=0.8)
                ax.plot(theirs, at, "o", color=colour, markerfacecolor="white", label=f"{method}, slides")
            ax.plot(gain, at, "o", color=colour, label=method)
        ax.set_yticks(range(len(order)), [f"{name} ({priors[name]:.0%})" for name in order])
        ticks = [-0.5, -0.1, -0.02, 0, 0.02, 0.1]
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks], fontsize=9)
        ax.set(title=title, xlabel="test F1 minus the tuner's", xlim=(-0.9, 0.15))
        ax.grid(axis="y", color="0.92")
        ax.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2, frameon=False)
