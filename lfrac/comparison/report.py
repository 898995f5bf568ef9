"""The result of a comparison: its table, its verdict, its plot, and the best estimator."""

import re
from collections.abc import Iterator
from functools import cached_property
from html import escape
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from lfrac.comparison.methods import Method, fit_keywords
from lfrac.comparison.problem import Problem
from lfrac.studies import summaries
from lfrac.studies.results import versions

FORMAT = 1  # of the trials
SECTIONS = {True: "To use", False: "The papers' methods, and baselines"}


class Comparison:
    """What `compare` returns. It prints as a report.

    Attributes
    ----------
    table : DataFrame
        For each method: the ``mean`` test value, its standard ``error``, the median ``seconds`` of a fit, and
        the mean of whatever a constraint bounds. The methods ``to_use`` come first, each part best first.
    trials : DataFrame with a row for each split and method
    best_, best_estimator_ : the name of the method with the best mean, and that method fitted on all rows
    verdict : text that says which leads are larger than the noise
    left_out : dict of the methods that did not suit the problem, or failed, with the reason
    notes, warnings : lists of what there is to say of the data, and of what the fits warned of
    """

    def __init__(
        self, problem: Problem, methods: dict[str, Method], rows: pd.DataFrame, left_out: dict, kind: str
    ) -> None:
        self._problem = problem
        self._methods = methods
        self._kind = kind
        self._selects = problem.selects
        self.notes = [problem.classes(), *(f"- {hint}" for hint in problem.hints)]
        failures = rows[rows["error"] != ""].drop_duplicates("method")
        self.left_out = left_out | {row.method: f"failed: {row.error}" for row in failures.itertuples()}
        self._done = rows[~rows["method"].isin(self.left_out)]
        if self._done.empty:
            raise ValueError(f"no method could be fitted: {failures['error'].iloc[0]}")
        self.warnings = list(_each_warning_once(self._done))
        usual = ["split", "method", "train_rows", "test_rows", "value", "fit_seconds", "error"]
        self._bounded = [name for name in rows if name not in (*usual, "warnings")]
        about = pd.DataFrame({"data": "X", "metric": problem.metric.name, "seed": problem.seed}, rows.index)
        self.trials = (
            about.join(rows[usual]).assign(versions=versions(), format=FORMAT).join(rows[self._bounded])
        )

        table = self._summarise(self._done)[["mean", "error"]]
        by_method = self._done.groupby("method")
        table = table.assign(seconds=by_method["fit_seconds"].median()).join(by_method[self._bounded].mean())
        table = table.sort_values(
            "mean", key=lambda mean: -problem.metric.sign * mean.round(12), kind="stable"
        )
        self._ranks = list(table.index)
        self.best_ = self._ranks[0]
        table["title"] = [methods[name].title for name in table.index]
        table["to_use"] = [methods[name].to_use for name in table.index]
        self.table = table.sort_values("to_use", ascending=False, kind="stable")
        self.verdict = "\n".join(self._verdicts())

    def estimator(self, method: str) -> Any:
        """A method as an unfitted estimator of X as it was given, with the encoder if it needs one."""
        problem, chosen = self._problem, self._methods[method]
        steps = [] if chosen.takes_tables or problem.encoder is None else [problem.encoder]
        if self._selects:
            steps.insert(0, FunctionTransformer(itemgetter(list(problem.X.columns))))
        return clone(make_pipeline(*steps, chosen.model) if steps else chosen.model, safe=False)

    @cached_property
    def best_estimator_(self) -> Pipeline | Any:
        model, problem = self.estimator(self.best_), self._problem
        model.fit(problem.X, problem.y, **fit_keywords(model, problem.per_row))
        return model

    def plot(self, ax: Any = None) -> Any:
        """Draw each method's splits, mean and standard error, and return the axes."""
        table, done, places = self.table, self._done, np.arange(len(self.table))
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(8.5, 1.7 + 0.33 * len(table)), layout="constrained")[1]
        ax.axvline(table["mean"][self.best_], color="0.8", linewidth=1)
        ax.plot(done["value"], table.index.get_indexer(done["method"]), "|", color="0.6", label="One split")
        for to_use, rows in table.assign(place=places).groupby("to_use", sort=False):
            style = "oC0" if to_use else "sC1"
            ax.errorbar(rows["mean"], rows["place"], xerr=rows["error"], fmt=style, label=SECTIONS[to_use])
        ax.set_yticks(places, [f"{row.title} ({row.Index})" for row in table.itertuples()], parse_math=False)
        ax.set_ylim(len(table) - 0.5, -0.5)
        ax.set_xlabel(f"{self._measure}, mean ± standard error", parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
        return ax

    def __repr__(self) -> str:
        digits, width = self._digits, max(12, *(len(str(name)) + 2 for name in self.table.index))
        lines = [f"{'method':<{width}}{'mean':>10} ± {'s.e.':<8}{'fit (s)':>8}"]
        lines[0] += "".join(f"  {name:>6}" for name in self._bounded)
        for to_use, rows in self.table.groupby("to_use", sort=False):
            lines.append(f"{SECTIONS[to_use]}:")
            for name, row in rows.iterrows():
                figures = f"{row['mean']:>10.{digits}f} ± {row['error']:<8.{digits}f}{row['seconds']:>8.3f}"
                figures += "".join(f"  {row[bounded]:>{len(bounded)}.4f}" for bounded in self._bounded)
                lines.append(f"{name:<{width}}{figures}   {row['title']}")
        parts = [self.notes, [self._heading], lines, self._remarks, [self.verdict]]
        return "\n\n".join("\n".join(part) for part in parts if any(part))

    def _repr_html_(self) -> str:
        table = self.table.assign(part=self.table["to_use"].map(SECTIONS)).drop(columns="to_use")
        table = table.set_index("part", append=True).swaplevel().rename_axis([None, None])
        shown = table.rename(columns={"error": "standard error", "title": ""})
        texts = [self.notes, [self._heading], self._remarks, self.verdict.splitlines()]
        blocks = [f"<p>{'<br>'.join(map(escape, lines))}</p>" for lines in texts]
        figures = shown.to_html(float_format=f"{{:.{self._digits}f}}".format)
        return "".join([*blocks[:2], figures, *blocks[2:]])

    @property
    def _measure(self) -> str:
        metric = self._problem.metric
        return f"Test {metric.name} ({'higher' if metric.greater_is_better else 'lower'} is better)"

    @property
    def _heading(self) -> str:
        count, rows = self._done["split"].nunique(), self._done["test_rows"].mean()
        bounds = "".join(f"\nSubject to {constraint!r}" for constraint in self._problem.constraints)
        return f"{self._measure} on {count} {self._kind} splits of about {rows:,.0f} test rows each{bounds}"

    @property
    def _remarks(self) -> list[str]:
        reasons = pd.Series(self.left_out, dtype=object).map(lambda reason: " ".join(reason.split()))
        alike = reasons.groupby(reasons, sort=False)
        return [f"Left out: {', '.join(same.index)} ({reason})" for reason, same in alike] + self.warnings

    @property
    def _digits(self) -> int:
        """Four decimals, or as many as a metric on another scale, such as a cost, needs."""
        return int(np.clip(3 - np.floor(np.log10(self.table["mean"].abs().max() or 0.5)), 0, 12))

    def _summarise(self, trials: pd.DataFrame) -> pd.DataFrame:
        overlap = self._done["test_rows"].mean() / self._done["train_rows"].mean()
        return summaries.summarise(trials, by=[], overlap=overlap)

    def _verdicts(self) -> Iterator[str]:
        """The best against the runner-up; then it and our methods against what scikit-learn offers."""
        ranks, digits = self._ranks, self._digits
        peer = "tuner" if "tuner" in ranks else "logistic"
        pairs = [ranks[:2], [ranks[0], peer], ["metric", peer], ["ensemble", "boosting"]]
        known = (tuple(sorted(pair, key=ranks.index)) for pair in pairs if len(set(pair) & set(ranks)) == 2)
        for first, second in dict.fromkeys(known):
            lead = self._summarise(summaries.gains(self._done, second, within="split")).loc[first]
            margin = f"{abs(lead['mean']):.{digits}f} ± {lead['error']:.{digits}f}"
            size = "larger than" if lead["p"] < 0.05 else "within"
            chance = "p < 0.001" if lead["p"] < 1e-3 else f"p = {lead['p']:.3f}"
            if abs(lead["mean"]) < 1e-12:
                yield f"{first!r} ties with {second!r}, which is within the noise."
            elif lead["splits"] < 2:
                yield f"{first!r} leads {second!r} on the one split, which cannot tell a lead from noise."
            else:
                yield f"{first!r} leads {second!r} by {margin}: {size} the noise ({chance})."
        if len(ranks) > 1:
            yield "Errors and t-tests allow for the overlap of the splits, but not for picking the best."


def _each_warning_once(rows: pd.DataFrame) -> Iterator[str]:
    """Those that differ only in their figures are one."""
    raised = rows.explode("warnings").dropna(subset="warnings")
    kinds = [re.sub(r"solver='\w+'|-?\d[\d.]*(e[-+]\d+)?", "", text) for text in raised["warnings"]]
    for _, alike in raised.groupby(np.array(kinds), sort=False):
        names, splits = ", ".join(alike["method"].unique()), alike["split"].nunique()
        example = " ".join(alike["warnings"].iloc[0].split())
        yield f"Warning from {names} on {splits} split{'s' * (splits > 1)}: {example}"
