"""What the notebooks' figures share: a row of panels, curves with bands, diagrams, alt text and sliders."""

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


def show(description: str) -> None:
    """In a notebook, show the current figure, with a description for those who cannot see it."""
    from IPython.display import display

    display(plt.gcf(), metadata={"image/png": {"alt": description}})
    plt.close()


def diagram(steps: Mapping[str, str], loop: tuple[int, int], label: str) -> None:
    """A row of titled boxes joined by arrows, and a labelled arrow back from one box to an earlier one."""
    ax = panels(width=2.3 * len(steps), height=2.7)
    ax.set(xlim=(-0.5, len(steps) - 0.5), ylim=(-1.05, 0.55))
    ax.set_axis_off()
    arrow = {"arrowstyle": "-|>", "color": "0.3", "shrinkA": 0, "shrinkB": 0}
    for k, (title, text) in enumerate(steps.items()):
        ax.bar(k, 1, width=0.86, bottom=-0.5, color="aliceblue", edgecolor="0.3")
        ax.text(k, 0.36, title, ha="center", va="center", weight="bold")
        ax.text(k, -0.12, text, ha="center", va="center", linespacing=1.4)
        if k:
            ax.annotate("", (k - 0.43, 0), (k - 0.57, 0), arrowprops=arrow)
    start, end = loop
    ax.plot([start, start, end], [-0.5, -0.75, -0.75], color="0.3", linewidth=1)
    ax.annotate("", (end, -0.5), (end, -0.75), arrowprops=arrow)
    ax.text((start + end) / 2, -0.82, label, ha="center", va="top")


def curves(
    ax: Axes,
    trials: pd.DataFrame,
    x: str,
    y: str = "value",
    *,
    colours: Mapping[str, str] | None = None,
    overlap: float = 0.0,
    **options: Any,
) -> None:
    """Each method's mean against ``x``, in a band of one standard error. ``options`` go to ``ax.set``.

    A method that ``colours`` leaves out, such as a ceiling, is black and dashed.
    """
    if colours is None:
        colours = {method: f"C{k}" for k, method in enumerate(trials["method"].unique())}
    for method, cells in summarise(trials, x, of=y, overlap=overlap).groupby("method", sort=False):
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


def dots(
    ax: Axes,
    trials: pd.DataFrame,
    of: str = "value",
    published: Mapping[str, float] | None = None,
    *,
    colours: Mapping[str, str],
    live: pd.DataFrame | None = None,
    overlap: float = 0.0,
    **options: str,
) -> None:
    """A line for each method: a faint dot for each trial, and their mean with its standard error.

    The trials in ``live`` are rings, so that one which repeats a stored trial encircles its dot.
    """
    cells = summarise(trials, [], of=of, overlap=overlap)
    for place, (method, cell) in enumerate(cells.iterrows()):
        colour = colours.get(str(method), "k")
        values = trials.loc[trials["method"] == method, of]
        ax.plot(values, [place + 0.2] * len(values), ".", color=colour, alpha=0.3)
        ax.errorbar(cell["mean"], place, xerr=cell["error"], fmt="o", color=colour, capsize=3)
    if published:
        places = cells.index.get_indexer(pd.Index(published))
        ax.plot(list(published.values()), places - 0.2, "kv", fillstyle="none", label="published")
    if live is not None:
        places = cells.index.get_indexer(live["method"])
        ax.plot(live[of], places + 0.2, "ko", fillstyle="none", label="run just now")
    if any(ax.get_legend_handles_labels()):
        ax.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_yticks(range(len(cells)), cells.index)
    ax.set(ylim=(len(cells) - 0.4, -0.6), **options)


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

    class Sliders(ipywidgets.VBox):
        def __repr__(self) -> str:  # what a viewer without a running kernel shows
            return f"(In a running notebook, you can move {' and '.join(choices)} here.)"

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
    display(Sliders([*controls.values(), picture]))
