"""What the notebooks' figures share: a row of panels, curves with bands, and sliders."""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from lfrac.studies.summaries import summarise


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


def sliders(draw: Callable[..., None], **choices: Sequence[float]) -> None:
    """In a notebook, show a slider over the ``choices`` for each argument, and ``draw`` when one moves.

    Each slider starts at the default of its argument, which must be among the choices. Nothing is drawn
    before a move, so a notebook with sliders can be run unattended.
    """
    try:
        import ipywidgets
        from IPython.display import display
    except ImportError:
        print(f"The sliders need ipywidgets. Without it, call {draw.__name__} with other values.")
        return
    picture = ipywidgets.Output()
    controls = {
        name: ipywidgets.SelectionSlider(
            options=[(f"{value:.3g}", value) for value in values],
            value=signature(draw).parameters[name].default,
            description=name,
            continuous_update=False,
        )
        for name, values in choices.items()
    }

    def redraw(change: object) -> None:
        with picture:
            picture.clear_output(wait=True)
            draw(**{name: control.value for name, control in controls.items()})

    for control in controls.values():
        control.observe(redraw, "value")
    display(ipywidgets.VBox([*controls.values(), picture]))
