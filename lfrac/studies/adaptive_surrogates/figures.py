"""The drawing behind the notebooks on adaptive surrogates. Nothing is fitted here."""

from functools import partial

from matplotlib.axes import Axes

from lfrac._arrays import Array
from lfrac.studies import figures
from lfrac.studies.adaptive_surrogates import methods as m

COLOURS = {
    m.LOGISTIC: "C7",
    m.POST_SHIFT: "C8",
    m.KAR: "C8",
    m.CLEAN: "C2",
    m.CLEAN_LOGISTIC: "lightgreen",
    m.TRUSTED: "C5",
    m.PAPER: "C3",
    m.PAPER_SETTINGS: "C3",
    m.NO_GROUPS: "C6",
    m.NAMED: "C4",
    m.AUTO: "C0",
    m.WINDOW: "C0",
}
dots = partial(figures.dots, colours=COLOURS)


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
