"""The published tables, and ways to hold ours against them."""

from html import escape

import numpy as np
import pandas as pd

from lfrac.datasets.catalogue import bundle_path
from lfrac.studies.summaries import summarise

PUBLISHED = ["U-GD", "U-BFGS", "ERM", "W-ERM", "Plug-in"]
ADDED = ["tuned SVM", "exact", "MetricClassifier", "tuner"]  # what the study runs beside them
BRACKET = 1e-4  # the slides' brackets are read as standard errors in this unit


def published_cells(trials: pd.DataFrame) -> pd.DataFrame:
    """For each metric, set and method: the ``published`` mean, the ``reproduced`` one, and their errors.

    ``bold`` is the slides' mark. The study's `ADDED` methods are left out. A method or a set of your own is
    kept, with NaN on the published side.
    """
    keys = ["metric", "dataset", "method"]
    slides = pd.read_csv(bundle_path("published-f1-jaccard.csv"), index_col=keys)
    here = summarise(trials[~trials["method"].isin(ADDED)], ["metric", "dataset"]).reorder_levels(keys)
    cells = {
        "published": slides["mean"],
        "published error": BRACKET * slides["bracket"],
        "reproduced": here["mean"],
        "reproduced error": here["error"],
        "bold": slides["bold"],
    }
    return pd.DataFrame(cells, index=here.index).sort_index()


def html_table(cells: pd.DataFrame) -> str:
    """One metric's `published_cells`: the slides' figure above ours, each ± its error, and their bold marks.

    A dagger marks the pairs that are more than two combined standard errors apart.
    """
    published, ours = (
        cells[side].map("{:.3f}".format) + cells[f"{side} error"].map(" ± {:.3f}".format)
        for side in ("published", "reproduced")
    )
    published = published.mask(cells["bold"].eq(True), "<b>" + published + "</b>")
    error = np.hypot(cells["published error"], cells["reproduced error"])
    ours = ours.mask((cells["reproduced"] - cells["published"]).abs() > 2 * error, ours + " †")
    text = (published.where(cells["published"].notna(), "") + "<br>" + ours).unstack(fill_value="")
    text = text[[*PUBLISHED, *text.columns.difference(PUBLISHED)]].rename(index=escape, columns=escape)
    return text.rename_axis(index=None, columns=None).to_html(escape=False, border=0)


def agreement(cells: pd.DataFrame) -> pd.DataFrame:
    """For each method of one metric's `published_cells`: its means, and its leads over Plug-in.

    Most of a cell is the difficulty of its set, which all methods share. A lead has that taken out. The
    correlation is Spearman's, over the sets.
    """
    published, reproduced = (cells[side].unstack()[PUBLISHED] for side in ("published", "reproduced"))
    published_lead, reproduced_lead = (
        table.sub(table["Plug-in"], axis=0) for table in (published, reproduced)
    )
    rivals = PUBLISHED[:-1]
    columns = {
        "published": published.mean(),
        "reproduced": reproduced.mean(),
        "mean distance": (reproduced - published).abs().mean(),
        "published lead": published_lead[rivals].mean(),
        "reproduced lead": reproduced_lead[rivals].mean(),
        "leads of the same sign": (np.sign(published_lead) == np.sign(reproduced_lead))[rivals].sum(),
        "correlation of leads": published_lead[rivals].rank().corrwith(reproduced_lead[rivals].rank()),
    }
    return pd.DataFrame(columns).loc[PUBLISHED].rename_axis(None)


def rank_agreement(cells: pd.DataFrame) -> pd.Series:
    """On each set of one metric's `published_cells`, Spearman's correlation of the methods' two rankings."""
    published, reproduced = (
        cells[side].round(3).unstack()[PUBLISHED] for side in ("published", "reproduced")
    )
    return published.rank(axis=1).corrwith(reproduced.rank(axis=1), axis=1)
