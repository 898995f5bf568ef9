"""What the notebooks' figures share: a row of panels, and curves with bands."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from lfrac.studies.summaries import summarise

_METHODS = {
    "C0": ["MetricClassifier", "ours"],
    "C1": ["U-GD"],
    "C2": ["tuner", "clean rows"],
    "C3": ["U-BFGS", "talk"],
    "C4": ["exact", "ours + clean rows"],
    "C5": ["W-ERM", "LogReg + clean rows", "women only"],
    "C7": ["ERM", "LogReg"],
    "C8": ["Plug-in", "PostShift", "Kar et al."],
    "C9": ["exact, tuned cut"],
}
COLOURS = {method: colour for colour, methods in _METHODS.items() for method in methods}


def panels(count: int = 1, width: float = 4.6, height: float = 3.5, **options: Any) -> Any:
    """One Axes, or a row of them."""
    return plt.subplots(1, count, figsize=(width * count, height), dpi=85, layout="constrained", **options)[1]


def curves(
    ax: Axes,
    trials: pd.DataFrame,
    x: str,
    y: str = "value",
    *,
    colours: Mapping[str, str] | None = None,
    **options: Any,
) -> None:
    """Each method's mean against ``x``, in a band of one standard error. ``options`` go to ``ax.set``.

    A method that ``colours`` leaves out, such as a ceiling, is black and dashed.
    """
    if colours is None:
        colours = {method: f"C{k}" for k, method in enumerate(trials["method"].unique())}
    for method, cells in summarise(trials, x, of=y).groupby("method", sort=False):
        cells = cells.droplevel("method").sort_index()
        mean, error = cells["mean"], cells["error"]
        colour = colours.get(method, "k")
        ax.plot(cells.index, mean, ".-" if method in colours else "--", color=colour, label=method)
        ax.fill_between(cells.index, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
    at = sorted(trials[x].unique())
    ax.set(**{"xscale": "log", "xlabel": x} | options)
    ax.set_xticks(at, [f"{tick:g}" for tick in at])
    ax.set_xticks([], minor=True)
    ax.legend(fontsize=8)
