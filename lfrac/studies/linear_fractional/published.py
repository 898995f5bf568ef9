"""The published tables, and three ways to hold ours against them."""

import numpy as np
import pandas as pd

from lfrac.datasets.catalogue import bundle_path
from lfrac.studies.summaries import summarise

PUBLISHED = ["U-GD", "U-BFGS", "ERM", "W-ERM", "Plug-in"]
BRACKET = 1e-4  # the slides' brackets are read as standard errors in this unit


def published_cells(trials: pd.DataFrame) -> pd.DataFrame:
    """For each metric, set and method: the ``published`` mean, the ``reproduced`` one, and their errors."""
    keys = ["metric", "dataset", "method"]
    slides = pd.read_csv(bundle_path("published-f1-jaccard.csv"), index_col=keys)
    here = summarise(trials, ["metric", "dataset"]).reorder_levels(keys)
    cells = {
        "published": slides["mean"],
        "published error": BRACKET * slides["bracket"],
        "reproduced": here["mean"],
        "reproduced error": here["error"],
    }
    return pd.concat(cells, axis=1, join="inner").sort_index()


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
    published, reproduced = (cells[side].round(3).unstack() for side in ("published", "reproduced"))
    return published.rank(axis=1).corrwith(reproduced.rank(axis=1), axis=1)
