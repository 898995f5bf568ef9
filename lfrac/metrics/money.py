"""What a cost or a profit becomes when its prices differ from row to row."""

from typing import Any

import numpy as np
import pandas as pd

from lfrac import _checks as checks
from lfrac._arrays import Array, as_pandas, is_table
from lfrac._messages import option
from lfrac.metrics.counts import CountMetric

Price = float | str


class MoneyByRow(CountMetric):
    """A cost or a profit whose prices differ by row.

    Its three tables count the rows, their money if they are flagged, and their money if they are not.
    """

    priced = True
    symmetric = uses_one_table = False

    def __init__(self, name: str, prices: dict[str, Price], greater_is_better: bool) -> None:
        super().__init__(name, self._refuse, greater_is_better)
        self.prices = prices
        self.columns = [price for price in prices.values() if isinstance(price, str)]

    def _refuse(self, *counts: Array) -> Array:
        raise ValueError(
            f"{self.name} takes prices from X, so counts alone cannot give it. These honour prices: "
            "score with X=, scorer, MetricClassifier, PluginClassifier and MetricEnsembleClassifier."
        )

    def price_columns(self, X: Any, prices: Any, n: int) -> dict[str, Array]:
        known = as_pandas(X) if is_table(X) else pd.DataFrame()
        late = pd.DataFrame(as_pandas(prices))
        if prices is not None and not late.columns.isin(self.columns).any():
            wanted, found = checks.listing(self.columns), checks.listing(late.columns)
            raise ValueError(f"prices must be a table with the price column {wanted}, but has {found}.")
        columns = {}
        for name in self.columns:
            if name in known and name in late:
                raise ValueError(
                    f"The price column {name!r} is both in X and in prices. If it is known only afterwards, "
                    "leave it out of X."
                )
            if name not in known and name not in late:
                found = f"has {checks.listing(known.columns)}" if is_table(X) else "is no DataFrame"
                raise ValueError(
                    f"The price column {name!r} is not in X, which {found}. If it is known only afterwards, "
                    f"pass it in {option('prices')}."
                )
            column = late[name] if name in late else known[name]
            columns[name] = checks.numbers(column, f"The price column {name!r}", n).astype(float)
            # A feature that prices a mistake, and has both signs, has most likely been standardised.
            earned = self.sign * columns[name]
            if name in known and name in (self.prices["fp"], self.prices["fn"]) and earned.max() > 0:
                raise ValueError(
                    f"The price column {name!r} is {columns[name][earned.argmax()]:g} in row "
                    f"{earned.argmax()}, so a mistake there would earn money. Has a scaler changed the "
                    "column?"
                )
        return columns

    def _by_outcome(self, columns: dict[str, Array]) -> list[Any]:
        """Return the prices of TP, FP, FN and TN, each as a number or as a column."""
        return [columns[price] if isinstance(price, str) else price for price in self.prices.values()]

    def amounts(self, truth: Array, prices: dict[str, Array]) -> Array:
        tp, fp, fn, tn = self._by_outcome(prices)
        (y,) = truth
        return np.array([np.ones(len(y)), np.where(y, tp, fp), np.where(y, fn, tn)])

    def of_tables(self, counts: Array) -> Array:
        rows, if_flagged, if_not = np.moveaxis(counts, -1, 0)
        return (if_flagged[:2].sum(axis=0) + if_not[2:].sum(axis=0)) / rows.sum(axis=0)

    def stakes(self, amounts: Any) -> Array:
        _, if_flagged, if_not = amounts[:3]
        return self.sign * (if_flagged - if_not)

    def gains(self, p: Array, X: Any) -> Array:
        tp, fp, fn, tn = self._by_outcome(self.price_columns(X, None, p.shape[1]))
        return self.sign * (p * (tp - fn) + (1 - p) * (fp - tn))
