"""From trials, with a row for each method, to means, paired gains and tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

Columns = str | Sequence[str]


def gains(
    trials: pd.DataFrame, against: str, *, of: str = "value", within: Columns = ("dataset", "seed")
) -> pd.DataFrame:
    """The other methods' rows, with the column ``of`` minus that of ``against`` on the same split.

    ``within`` names the columns that identify a split.

    >>> trials = pd.DataFrame({"seed": [0, 0, 1, 1], "method": ["old", "new"] * 2, "value": [1, 2, 5, 8]})
    >>> gains(trials, "old", within="seed")["value"].tolist()
    [1, 3]
    """
    keys, is_reference = _names(within), trials["method"] == against
    others, reference = trials[~is_reference], trials.loc[is_reference, [*keys, of]]
    baseline = others[keys].merge(reference, how="left", on=keys, validate="many_to_one")[of]
    return others.assign(**{of: others[of] - baseline.to_numpy()})


def summarise(
    trials: pd.DataFrame, by: Columns = "dataset", *, of: str = "value", overlap: float = 0.0
) -> pd.DataFrame:
    """For each method and value of ``by``: the ``mean``, its standard ``error``, ``splits`` and ``p``.

    ``p`` is that of a two-sided t-test of a mean of zero, which suits the output of `gains`. Splits share
    rows, so the plain error speaks of one data set and not of its population. With ``overlap``, the ratio
    of test rows to training rows, it has the correction of Nadeau and Bengio (2003).
    """
    cells = trials.groupby(["method", *_names(by)], sort=False)[of]
    mean, splits = cells.mean(), cells.count()
    error = cells.std() * np.sqrt(1 / splits + overlap)
    t = (mean / error).abs().where(mean.abs() > 1e-12, 0.0)  # equal but for rounding
    return pd.DataFrame({"mean": mean, "error": error, "splits": splits, "p": 2 * stats.t.sf(t, splits - 1)})


def means(trials: pd.DataFrame, by: Columns = "dataset", *, of: str = "value") -> pd.DataFrame:
    """A column of means for each method, in the order in which they were run."""
    return _wide(summarise(trials, by, of=of)["mean"])


def table(
    trials: pd.DataFrame, by: Columns = "dataset", *, of: str = "value", digits: int = 3
) -> pd.DataFrame:
    """The same as text, with each mean ± its standard error."""
    cells = summarise(trials, by, of=of)
    errors = cells["error"].map(lambda error: "" if pd.isna(error) else f" ± {error:.{digits}f}")
    return _wide(cells["mean"].map(lambda mean: f"{mean:.{digits}f}") + errors).fillna("")


def leads(
    trials: pd.DataFrame, against: str, by: Columns = (), *, overlap: float, across: str = "seed"
) -> pd.DataFrame:
    """As text, each method's value minus that of ``against``, ± its error, and a star if p < 0.05.

    This is the rule of `lfrac.compare`. ``overlap`` is as in `summarise`: 0 suits only samples that share no
    rows. With ``across="dataset"`` each set's mean difference is one observation.

    >>> trials = pd.DataFrame({"seed": [0, 0, 1, 1], "method": ["old", "new"] * 2, "value": [1, 2, 5, 8]})
    >>> leads(trials, "old", overlap=0.25).loc["new"].item()
    '+2.000 ± 1.225'
    """
    split = trials.columns.intersection([*_names(by), "dataset", "seed"])
    paired = gains(trials, against, within=split).dropna(subset="value")
    observed = paired.groupby(["method", *_names(by), across], sort=False, as_index=False)["value"].mean()
    cells = summarise(observed, by, overlap=overlap)
    stars = np.where(cells["p"] < 0.05, " *", "")
    text = cells["mean"].map("{:+.3f}".format) + cells["error"].map(" ± {:.3f}".format) + stars
    wide = _wide(text).T.fillna("") if by else text.to_frame("")
    return wide.rename_axis(f"difference from {against}")


def _wide(cells: pd.Series) -> pd.DataFrame:
    return cells.unstack("method")[cells.index.unique("method")].sort_index().rename_axis(columns=None)


def _names(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)
