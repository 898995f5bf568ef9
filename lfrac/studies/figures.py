"""What the notebooks' figures share: a colour for each method, a row of panels, and curves with bands."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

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


def curves(ax: Axes, frame: pd.DataFrame, x: str, y: str = "value", **options: Any) -> None:
    """Each method's mean against ``x``, in a band of one standard error. A ceiling is dashed."""
    for method, rows in frame.groupby("method", sort=False):
        at, mean, error = rows.groupby(x, as_index=False)[y].agg(["mean", "sem"]).to_numpy(float).T
        colour = COLOURS.get(method, "k")
        ax.plot(at, mean, ".-" if method in COLOURS else "--", color=colour, label=method)
        ax.fill_between(at, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
    ax.set(**{"xscale": "log", "xlabel": x} | options)
    ax.set_xticks(at, [f"{tick:g}" for tick in at])
    ax.set_xticks([], minor=True)
    ax.legend(fontsize=8)
