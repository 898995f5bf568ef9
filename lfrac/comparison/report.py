"""The result of a comparison: its table, its verdict, its plot, and the best estimator."""

import re
from collections.abc import Iterator
from functools import cached_property
from html import escape
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import FunctionTransformer

from lfrac._arrays import Array
from lfrac._checks import listing, warn
from lfrac.comparison.fitting import Part
from lfrac.comparison.methods import Method
from lfrac.comparison.problem import Problem
from lfrac.decisions.constraints import Constraint
from lfrac.decisions.goals import Goal
from lfrac.decisions.uncertainty import report
from lfrac.studies import summaries
from lfrac.studies.results import versions

FORMAT = 1  # of the trials
COLUMNS = ["split", "method", "train_rows", "test_rows", "value", "fit_seconds", "error"]
SIGNIFICANT = 0.05
SECTIONS = {True: "to use", False: "for reference"}  # The latter are the baselines and the papers' methods.


class Comparison:
    """What `compare` returns. It prints as a report.

    Attributes
    ----------
    table : DataFrame
        Each method has its ``mean`` test value, the standard ``error`` of that, the median ``seconds`` of a
        fit, and the mean of whatever a constraint bounds. The methods ``to_use`` come first.
    trials : DataFrame
        It has a row for each split and method.
    best_ : str
        This names the winner, which has the best mean among the methods that hold their constraints. A
        baseline or a paper's method must also lead the methods to use by more than noise.
    best_estimator_ : estimator
        This is the winner, which is fitted on all rows when it is first asked for.
    verdict : str
        It says which differences are larger than the noise, and which method wins.
    left_out : dict
        It gives the reason for each method that did not suit the problem, or that failed.
    notes, warnings : list of str
        The first are about the data, and the second come from the fits.
    """

    _warning = ""  # for whoever takes the best estimator

    def __init__(
        self,
        problem: Problem,
        methods: dict[str, Method],
        rows: pd.DataFrame,
        left_out: dict[str, str],
        kind: str,
        selects: bool,
    ) -> None:
        """The ``rows`` are the trials. If the estimator ``selects``, the user's X has further columns."""
        self._problem = problem
        self._methods = methods
        self._kind = kind
        self._selects = selects
        self.notes = problem.notes
        failures = rows[rows["error"] != ""].drop_duplicates("method")
        self.left_out = left_out | {row.method: f"failed: {row.error}" for row in failures.itertuples()}
        self._done = rows[~rows["method"].isin(self.left_out)]
        if self._done.empty:
            raise ValueError(f"no method could be fitted: {failures['error'].iloc[0]}")
        self.warnings = list(_each_warning_once(self._done, problem.notes))
        self._bounded = list(rows.columns.drop([*COLUMNS, "warnings", "test", "flags"]))
        about = pd.DataFrame({"data": "X", "metric": problem.metric.name, "seed": problem.seed}, rows.index)
        self.trials = (
            about.join(rows[COLUMNS]).assign(versions=versions(), format=FORMAT).join(rows[self._bounded])
        )

        table = self._summarise(self._done)[["mean", "error"]]
        by_method = self._done.groupby("method")
        table = table.assign(seconds=by_method["fit_seconds"].median()).join(by_method[self._bounded].mean())
        table = table.sort_values(
            "mean", key=lambda mean: -problem.metric.sign * mean.round(12), kind="stable"
        )
        table["title"] = [methods[name].title for name in table.index]
        table["to_use"] = [methods[name].to_use for name in table.index]
        self.table = table.sort_values("to_use", ascending=False, kind="stable")
        self.best_, choice = self._winner(table)
        self.verdict = "\n".join([*self._differences(list(table.index)), *choice])

    def estimator(self, method: str) -> Any:
        """Return a method as an unfitted estimator of X as it was given, with the encoder if it needs one."""
        selection = [FunctionTransformer(itemgetter(list(self._problem.X.columns)))] if self._selects else []
        return self._methods[method].pipeline(self._problem, *selection)

    @cached_property
    def best_estimator_(self) -> Any:
        if self._warning:
            warn(self._warning)
        return Part.whole(self._problem).fit(self.estimator(self.best_))

    def plot(self, ax: Any = None) -> Any:
        """Draw each method's splits, mean and standard error, and return the axes."""
        from lfrac.plots import _named_rows, _shortened  # These load matplotlib, which is slow.

        table, done, places = self.table, self._done, np.arange(len(self.table))
        names = list(map(str, table.index))
        ax = _named_rows(ax, [_shortened(name, names) for name in names])
        ax.axvline(table["mean"][self.best_], color="0.8", linewidth=1)
        ax.plot(done["value"], table.index.get_indexer(done["method"]), "|", color="0.6", label="One split")
        for to_use, rows in table.assign(place=places).groupby("to_use", sort=False):
            style = "oC0" if to_use else "sC1"
            ax.errorbar(rows["mean"], rows["place"], xerr=rows["error"], fmt=style, label=SECTIONS[to_use])
        ax.set_xlabel(f"{self._measure}, mean ± standard error", parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
        return ax

    def __repr__(self) -> str:
        return f"{self._heading}\n\n{self._shown.to_string()}\n\n{self._conclusion}"

    def _repr_html_(self) -> str:
        heading, conclusion = (
            escape(text).replace("\n", "<br>") for text in (self._heading, self._conclusion)
        )
        return f"<p>{heading}</p>{self._shown.to_html()}<p>{conclusion}</p>"

    @property
    def _shown(self) -> pd.DataFrame:
        """This is the table as people read it."""
        table = self.table.rename_axis(None)
        figure = f"{{:.{self._digits}f}}".format
        columns = {
            "mean ± s.e.": table["mean"].map(figure) + " ± " + table["error"].map(figure),
            **table[self._bounded].round(4),
            "fit (s)": table["seconds"].round(3),
            "kind": table["to_use"].map(SECTIONS),
            "": table["title"],
        }
        return pd.DataFrame(columns)

    @property
    def _measure(self) -> str:
        metric = self._problem.metric
        return f"Test {metric.name} ({'higher' if metric.greater_is_better else 'lower'} is better)"

    @property
    def _heading(self) -> str:
        count, rows = self._done["split"].nunique(), self._done["test_rows"].mean()
        splits = f"{self._measure} on {count} {self._kind} splits of about {rows:,.0f} test rows each"
        return "\n".join([*self.notes, splits, *map("Subject to {!r}".format, self._problem.constraints)])

    @property
    def _conclusion(self) -> str:
        left_out = [f"Left out: {name} ({reason})" for name, reason in self.left_out.items()]
        return "\n".join([*left_out, *self.warnings, self.verdict])

    @property
    def _digits(self) -> int:
        """Four decimals, or as many as a metric on another scale, such as a cost, needs."""
        return int(np.clip(3 - np.floor(np.log10(self.table["mean"].abs().max() or 0.5)), 0, 12))

    def _summarise(self, trials: pd.DataFrame) -> pd.DataFrame:
        overlap = self._done["test_rows"].mean() / self._done["train_rows"].mean()
        return summaries.summarise(trials, by=[], overlap=overlap)

    def _difference(self, first: str, second: str) -> pd.Series:
        return self._summarise(summaries.gains(self._done, second, within="split")).loc[first]

    def _winner(self, ranked: pd.DataFrame) -> tuple[str, list[str]]:
        """Return the winner's name, and the sentences that say why. The table has the best mean first."""
        breach = pd.Series({name: self._breach(name) for name in ranked.index})
        eligible = ranked[breach <= 1]
        if eligible.empty:
            self._warning = (
                "No method holds the constraints on the test rows within one standard error, so none wins. "
                f"{breach.idxmin()!r} comes closest. A confidence level would leave a margin."
            )
            return breach.idxmin(), [self._warning]
        best, reasons = eligible.index[0], []
        if len(eligible) < len(ranked):
            broken = listing(ranked.index[breach > 1])
            reasons.append(f"A constraint is broken by more than its standard error in {broken}.")
        best_to_use = eligible["to_use"].idxmax()
        if best_to_use != best and not self._difference(best, best_to_use)["p"] < SIGNIFICANT:
            reasons.append(f"{best!r} does not beat the methods to use by more than noise.")
            best = best_to_use
        return best, [" ".join([*reasons, f"The winner is {best!r}."])]

    def _breach(self, method: str) -> float:
        """Return by how many standard errors the method breaks a bound, on all its test rows together."""
        goal, trials = self._problem.goal, self._done[self._done["method"] == method]
        if not goal.constraints:
            return 0.0
        tested = goal.on(np.hstack(list(trials["test"])))
        breaches = [0.0]
        for constraint, values, errors in measure_constraints(tested, np.hstack(list(trials["flags"]))):
            bounded = slice(1, None) if constraint.per_group else slice(1)
            breaches.extend((-np.minimum(*constraint.room_within_bounds(values)) / errors)[bounded])
            if constraint.max_gap is not None:
                values, errors = values[1:, None], errors[1:, None]
                breaches.extend(((values - values.T - constraint.max_gap) / (errors + errors.T)).flat)
        return float(np.nanmax(breaches))

    def _differences(self, ranks: list[str]) -> Iterator[str]:
        """Test the best mean against the next; then it and our methods against what scikit-learn offers."""
        digits, peer = self._digits, "tuner" if "tuner" in ranks else "logistic"
        pairs = [ranks[:2], [ranks[0], peer], ["metric", peer], ["ensemble", "boosting"]]
        known = (tuple(sorted(pair, key=ranks.index)) for pair in pairs if len(set(pair) & set(ranks)) == 2)
        for first, second in dict.fromkeys(known):
            mean, error, n_splits, p = self._difference(first, second)
            size = "larger than" if p < SIGNIFICANT else "within"
            if n_splits < 2:
                yield f"One split cannot tell the difference of {first!r} and {second!r} from noise."
            else:
                margin = f"{abs(mean):.{digits}f} ± {error:.{digits}f}"
                yield f"{first!r} leads {second!r} by {margin}: {size} the noise (p = {p:.3f})."


def measure_constraints(goal: Goal, flags: Array) -> Iterator[tuple[Constraint, Array, Array]]:
    """Pair each constraint with its values and their standard errors: on all rows, and then in each group."""
    records = pd.DataFrame(report(goal, flags))
    values, errors = records[["value", "standard_error"]].to_numpy().T.reshape(2, len(goal.constraints), -1)
    return zip(goal.constraints, values, errors, strict=True)


def _each_warning_once(rows: pd.DataFrame, told: list[str]) -> Iterator[str]:
    """Warnings that differ only in their figures count as one."""
    raised = rows.explode("warnings").dropna(subset="warnings")
    raised = raised[~raised["warnings"].isin(told)]
    kinds = [re.sub(r"solver='\w+'|-?\d[\d.]*(e[-+]\d+)?", "", text) for text in raised["warnings"]]
    for _, alike in raised.groupby(np.array(kinds), sort=False):
        names, splits = ", ".join(alike["method"].unique()), alike["split"].nunique()
        yield f"Warning from {names} on {splits} of the splits: {alike['warnings'].iloc[0]}"
