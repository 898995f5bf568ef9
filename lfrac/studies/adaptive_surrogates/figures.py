"""The drawing behind the second talk's notebooks. Nothing is fitted here."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lfrac._arrays import Array
from lfrac.studies.figures import curves as curves
from lfrac.studies.figures import panels as panels

COLOURS = {"LogReg": "C7", "Kar et al.": "C8", "talk": "C3", "ours": "C0"}


def plane(ax: Axes, frontier: Array, x: tuple[float, float], y: tuple[float, float]) -> None:
    """The plane of two losses, shaded above and to the right of the frontier, which runs left to right."""
    ax.fill_between([*frontier[:, 0], x[1]], [*frontier[:, 1], frontier[-1, 1]], y[1], color="0.92", zorder=0)
    ax.plot(*frontier.T, "k", linewidth=1)
    ax.set(
        xlim=x, ylim=y, xlabel="$\\ell_+$, loss on the positives", ylabel="$\\ell_-$, loss on the negatives"
    )
    ax.set_aspect("equal")


def cloud(ax: Axes, losses: Array, values: Array, label: str, **options: Any) -> None:
    """Models in that plane, coloured by their metric."""
    dots = ax.scatter(losses[:, 0], losses[:, 1], c=values, s=9, linewidths=0, **options)
    plt.colorbar(dots, ax=ax, label=label, shrink=0.8)


def arrows(ax: Axes, stops: Mapping[str, Array]) -> None:
    """Named points, each with an arrow to the next."""
    points = list(stops.values())
    for name, point in stops.items():
        ax.plot(*point, "o", color="C3", markersize=5)
        offset = (-14, -16) if point is points[1] else (5, 6)  # the second lies below the frontier
        ax.annotate(name, tuple(point), offset, textcoords="offset points", color="C3", fontsize=11)
    for start, end in zip(points, points[1:], strict=False):
        ax.annotate("", tuple(end), tuple(start), arrowprops={"arrowstyle": "->", "color": "C3"})


def shares(ax: Axes, rows: pd.DataFrame, title: str) -> None:
    """The mean weight of each class and sex in the kept model's fit, against the level of noise."""
    names = [f"{label} of {sex}" for sex in ("men", "women") for label in ("positives", "negatives")]
    weights = rows.groupby("level")[names].mean()
    ax.stackplot(weights.index, weights.T, labels=names, colors=plt.get_cmap("tab20")([2, 3, 0, 1]))
    ax.set(title=title, xlabel="share of men's rows corrupted", ylabel="weight", xlim=(0, 1), ylim=(0, 1))
    ax.legend(fontsize=8, loc="upper right", reverse=True)


def differences(ax: Axes, frame: pd.DataFrame, against: str, of: str, title: str) -> None:
    """On each set, each method's lead over another: a dot a seed, and the mean with its standard error."""
    values = frame.pivot(index=["dataset", "seed"], columns="method", values=of)
    names, methods = list(frame["dataset"].unique()), [m for m in frame["method"].unique() if m != against]
    ax.axhline(0, color=COLOURS[against], label=against)
    for method, shift in zip(methods, np.linspace(-0.22, 0.22, len(methods)), strict=True):
        lead = (values[method] - values[against]).unstack().loc[names]
        at, colour = np.arange(len(names)) + shift, COLOURS[method]
        ax.plot(at, lead, ".", color=colour, alpha=0.25)
        ax.errorbar(at + 0.05, lead.mean(axis=1), lead.sem(axis=1), fmt="o", color=colour, label=method)
    ax.set_xticks(range(len(names)), names)
    ax.set(title=title, ylabel=f"PRBEP minus that of {against}")
    ax.legend(fontsize=8)
