"""The drawing behind the notebooks on adaptive surrogates. Nothing is fitted here."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lfrac._arrays import Array
from lfrac.studies.adaptive_surrogates import methods as m
from lfrac.studies.summaries import summarise

COLOURS = {
    m.LOGISTIC: "C7",
    m.POST_SHIFT: "C8",
    m.KAR: "C8",
    m.CLEAN: "C2",
    m.CLEAN_LOGISTIC: "lightgreen",
    m.TRUSTED: "C5",
    m.PAPER: "C3",
    m.NO_GROUPS: "C6",
    m.NAMED: "C4",
    m.AUTO: "C0",
    m.WINDOW: "C0",
}


def plane(ax: Axes, frontier: Array, x: tuple[float, float], y: tuple[float, float]) -> None:
    """The plane of two losses, shaded above and to the right of the frontier, which runs left to right."""
    ax.fill_between([*frontier[:, 0], x[1]], [*frontier[:, 1], frontier[-1, 1]], y[1], color="0.92", zorder=0)
    ax.plot(*frontier.T, "k", linewidth=1, label="frontier")
    ax.set(xlim=x, xlabel=r"$\ell_+$, loss on the positives", aspect="equal")
    ax.set(ylim=y, ylabel=r"$\ell_-$, loss on the negatives")


def cloud(ax: Axes, losses: Array, values: Array, label: str, vmax: float | None = None) -> None:
    """Models in that plane, coloured by their metric."""
    dots = ax.scatter(losses[:, 0], losses[:, 1], c=values, s=9, linewidths=0, vmax=vmax)
    ax.figure.colorbar(dots, ax=ax, label=label, shrink=0.8)


def dots(
    ax: Axes,
    trials: pd.DataFrame,
    of: str = "value",
    published: Mapping[str, float] | None = None,
    **options: str,
) -> None:
    """A line for each method: a faint dot for each trial, and their mean with its standard error."""
    cells = summarise(trials, [], of=of)
    for place, (method, cell) in enumerate(cells.iterrows()):
        colour = COLOURS.get(str(method), "k")
        values = trials.loc[trials["method"] == method, of]
        ax.plot(values, np.full(len(values), place + 0.2), ".", color=colour, alpha=0.3)
        ax.errorbar(cell["mean"], place, xerr=cell["error"], fmt="o", color=colour, capsize=3)
    if published:
        places = cells.index.get_indexer(pd.Index(published))
        ax.plot(list(published.values()), places - 0.2, "kv", fillstyle="none", label="published")
        ax.legend(fontsize=8)
    ax.set_yticks(range(len(cells)), cells.index)
    ax.set(ylim=(len(cells) - 0.4, -0.6), **options)
