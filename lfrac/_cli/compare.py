"""`lfrac compare`: say what was read, run the methods, judge the lead, and print Python for the best."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from lfrac._cli.main import one_line
from lfrac._cli.problem import Problem, read_problem
from lfrac._cli.source import Source, parse_metric
from lfrac.comparison import Method, choose_methods, compare, default_splits, lead, summarise
from lfrac.datasets.writing import atomic_path, check_writable, write_csv
from lfrac.metrics.base import Metric
from lfrac.studies.results import versions

FORMAT = 1  # of the file that --out writes
PICTURES = (".png", ".svg", ".pdf")


def run(options: Namespace) -> None:
    metric, metric_code = parse_metric(options.metric)
    _check_outputs(options)
    problem = read_problem(options)
    _say(*map(one_line, problem.description), "")
    X, y, encoder = problem.X, problem.y, problem.encoder
    encoded = X if encoder is None else clone(encoder).fit_transform(X)  # only to see how large it gets
    methods, left_out = choose_methods(metric, encoded, y, options.method, options.seed)
    splits = options.splits or default_splits(encoded)
    del encoded
    results = compare(
        X, y, metric, methods, splits, encoder=encoder, seed=options.seed, jobs=options.jobs, progress=True
    )
    failures = results[results["error"] != ""].drop_duplicates("method")
    left_out |= {row.method: f"failed: {one_line(row.error)}" for row in failures.itertuples()}
    if (done := results[~results["method"].isin(left_out)]).empty:
        raise ValueError(f"no method could be fitted: {failures['error'].iloc[0]}")
    table = summarise(done, metric)
    if options.out:
        about = {"data": problem.name, "metric": metric.name, "seed": options.seed}
        rows = pd.DataFrame(about, index=results.index).join(results.drop(columns=["recipe", "warnings"]))
        write_csv(rows.assign(versions=versions(), format=FORMAT), options.out)
    if options.plot:
        _plot(options.plot, problem, metric, methods, table, done)
    _say(*_table(table, done, metric, methods), "")
    if remarks := [*_left_out(left_out), *_warnings(done)]:
        _say(*remarks, "")
    if len(table) > 1:
        _say(*_verdicts(table, done, metric), "")
    _say(_python(problem, metric_code, done[done["method"] == table.index[0]].iloc[0]))


def _say(*lines: str) -> None:
    """Print, in ASCII unless the encoding is a UTF. The escapes are valid in Python's strings."""
    text = "\n".join(lines)
    if not (sys.stdout.encoding or "utf").lower().startswith("utf"):
        text = text.replace(" ± ", " +- ").encode("ascii", "backslashreplace").decode()
    print(text, flush=True)


def _check_outputs(options: Namespace) -> None:
    if options.plot is not None and Path(options.plot).suffix.lower() not in PICTURES:
        raise ValueError(f"--plot must end in one of {', '.join(PICTURES)}, not {options.plot!r}")
    if options.out and Path(options.out).suffix.lower() in (".xlsx", ".xls", ".parquet", *PICTURES):
        raise ValueError(f"--out writes CSV, so it should end in .csv, not {options.out!r}")
    inputs = [path for name in options.data if (path := Path(name).expanduser()).is_file()]
    for path in (Path(name).expanduser() for name in (options.out, options.plot) if name is not None):
        if path.is_file() and any(map(path.samefile, inputs)):
            raise ValueError(f"cannot write {path}: it is the input")
        check_writable(path)


def _table(
    table: pd.DataFrame, results: pd.DataFrame, metric: Metric, methods: dict[str, Method]
) -> Iterator[str]:
    splits, rows = results["split"].nunique(), results["test_rows"].iloc[0]
    better = "higher" if metric.greater_is_better else "lower"
    yield f"Test {metric.name} ({better} is better) on {splits} stratified splits of {rows:,} test rows each"
    yield ""
    digits = _digits(table)
    yield f"{'method':<12}{'mean':>10} ± {'s.e.':<8}{'fit (s)':>8}"
    for name, (mean, error, seconds) in table.iterrows():
        yield f"{name:<12}{mean:>10.{digits}f} ± {error:<8.{digits}f}{seconds:>8.3f}   {methods[name].title}"


def _digits(table: pd.DataFrame) -> int:
    """Four decimals, or as many as a metric on another scale, such as a cost, needs."""
    return int(np.clip(3 - np.floor(np.log10(table["mean"].abs().max() or 0.5)), 0, 12))


def _left_out(reasons: dict[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(reasons.values()):
        yield f"Left out: {', '.join(name for name in reasons if reasons[name] == reason)} ({reason})"


def _warnings(results: pd.DataFrame) -> Iterator[str]:
    """Each warning once. Those that differ only in their figures are one."""
    raised = results.explode("warnings").dropna(subset="warnings")
    kinds = [re.sub(r"solver='\w+'|-?\d[\d.]*(e[-+]\d+)?", "", text) for text in raised["warnings"]]
    for _, alike in raised.groupby(np.array(kinds), sort=False):
        names, splits = ", ".join(alike["method"].unique()), alike["split"].nunique()
        example = one_line(alike["warnings"].iloc[0])
        yield f"Warning from {names} on {splits} split{'s' * (splits > 1)}: {example}"


def _verdicts(table: pd.DataFrame, results: pd.DataFrame, metric: Metric) -> Iterator[str]:
    """The best against the runner-up; then it and our default against what scikit-learn offers."""
    ranks, peer = list(table.index), "logistic" if metric.response == "scores" else "tuner"
    pairs, digits = [ranks[:2], [ranks[0], peer], ["metric", peer]], _digits(table)
    known = (tuple(sorted(pair, key=ranks.index)) for pair in pairs if len(set(pair) & set(ranks)) == 2)
    for first, second in dict.fromkeys(known):
        gain, error, p = lead(results, metric, first, second)
        size, chance = "larger than" if p < 0.05 else "within", "p < 0.001" if p < 1e-3 else f"p = {p:.3f}"
        if gain:
            margin = f"{gain:.{digits}f} ± {error:.{digits}f}"
            yield f"{first!r} leads {second!r} by {margin}: {size} the noise ({chance})."
        else:
            yield f"{first!r} ties with {second!r}, which is within the noise."
    yield "Errors and paired t-tests allow for the overlap of the splits, but not for picking the best."


def _python(problem: Problem, metric_code: str, best: pd.Series) -> str:
    source = Source()
    model = source(
        best["recipe"] if problem.encoder is None else make_pipeline(problem.encoder, best["recipe"])
    )
    private = any(module.startswith("lfrac.") for module in source.imports)
    return "\n".join(
        [
            f"# Python for the best method, {best['method']!r}",
            *["# It is a baseline of lfrac's studies and no supported name: pin lfrac's version."] * private,
            *source.import_lines(),
            "",
            *problem.code,
            *[f"metric = {metric_code}"] * bool(re.search(r"[=(]metric\b", model)),
            f"model = {model}",
            "model.fit(X, y)  # model.predict gives 1 for the positive class",
        ]
    )


def _plot(
    path: str,
    problem: Problem,
    metric: Metric,
    methods: dict[str, Method],
    table: pd.DataFrame,
    results: pd.DataFrame,
) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.5, 1.7 + 0.33 * len(table)), layout="constrained")
    ax, places = figure.subplots(), np.arange(len(table))
    ax.axvline(table["mean"].iloc[0], color="0.8", linewidth=1)
    ax.plot(results["value"], table.index.get_indexer(results["method"]), "|", color="0.6", label="one split")
    ours = np.array([type(methods[name].model).__module__ == "lfrac" for name in table.index])
    for rows, label, style in ((ours, "lfrac", "oC0"), (~ours, "baseline", "sC1")):
        if rows.any():
            ax.errorbar(table["mean"][rows], places[rows], xerr=table["error"][rows], fmt=style, label=label)
    ax.set_yticks(places, [methods[name].title for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    better = "higher" if metric.greater_is_better else "lower"
    ax.set_xlabel(f"test {metric.name}, mean ± standard error ({better} is better)", parse_math=False)
    ax.set_title(one_line(Path(problem.name).name)[:60], parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower right", ncols=3, frameon=False)
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=150)
