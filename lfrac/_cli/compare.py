"""`lfrac compare`: read the data, call `lfrac.compare`, and print the report and Python for the best."""

import re
import sys
from argparse import Namespace
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from lfrac._arrays import Array
from lfrac._checks import distinct, listing
from lfrac._cli.main import one_line
from lfrac._cli.source import Source, Variable, parse_constraint, parse_metric
from lfrac._messages import Note, option
from lfrac.comparison import trials
from lfrac.comparison.methods import choose_methods, fit_keywords, last_step
from lfrac.comparison.problem import Problem, make_splits
from lfrac.comparison.report import Comparison
from lfrac.datasets.catalogue import CATALOGUE, load_dataset
from lfrac.datasets.labels import same_labels
from lfrac.datasets.reading import find_column, read, read_data
from lfrac.datasets.writing import atomic_path, check_writable, write_csv

READING = [name for name in signature(read_data).parameters if name not in ("path", "like")]  # each is a flag
PER_ROW = {"group": "groups", "time": "time", "weight": "sample_weight", "sensitive": "sensitive_features"}
PER_ROW |= {"qid": "qid"}
PICTURES = (".png", ".svg", ".pdf")


def run(options: Namespace) -> None:
    metric, metric_code = parse_metric(options.metric)
    constraints = [parse_constraint(text) for text in options.constraint]
    _check_outputs(options)
    reading = {name: getattr(options, name) for name in READING if getattr(options, name) is not None}
    X, y, notes = _read(options, reading)
    asked = {
        key: getattr(options, flag) for flag, key in PER_ROW.items() if getattr(options, flag) is not None
    }
    if asked and not isinstance(X, pd.DataFrame):
        raise ValueError(f"{option(min(asked))} names a column, and this data has no named columns")
    columns = {key: find_column(name, X, key) for key, name in asked.items()}
    per_row = {key: X[name] for key, name in columns.items()}
    X = X.drop(columns=list(columns.values())) if columns else X
    sources = {key: f"X.pop({name!r})" for key, name in columns.items()}
    if sparse.issparse(X) and hasattr(X, "qid"):  # a LIBSVM file names its queries itself
        key = "qid" if metric.per_query else "groups"
        per_row[key], sources[key] = X.qid, "X.qid"
        notes = [*notes, Note("each of the file's queries stays in one fold")]
    keywords = {"methods": options.method or None, "splits": options.splits, "random_state": options.seed}
    keywords |= {"pos_label": _match_label(options.positive, y), "n_jobs": options.jobs}
    bounds = [constraint for constraint, _ in constraints]
    name = ", ".join(options.data)
    problem = Problem.of(X, y, metric, bounds, keywords["pos_label"], options.seed, **per_row)
    methods, splits = choose_methods(problem, keywords["methods"]), make_splits(problem, None, options.splits)
    _say(*map(one_line, _description(name, problem, list(columns.values()), notes)), "")
    result = trials.run(problem, methods, splits, options.jobs, verbose=True)
    try:
        if options.out:
            write_csv(result.trials.assign(data=name), options.out)
        if options.plot:
            _plot(result, options.plot, name)
    finally:  # a full disk must not cost the table
        result.notes = []
        _say(*map(one_line, repr(result).split("\n")), "")
    goal = {"metric": metric_code, "constraint": f"[{', '.join(code for _, code in constraints)}]"}
    _say(_python(result, options, reading, sources, columns.get("qid"), goal, keywords))


def _description(name: str, problem: Problem, spent: list[str], notes: list[Note]) -> list[str]:
    """What the reader and `compare` found. How a column was read matters only if it is a feature."""
    rows, columns = problem.X.shape
    read = [note.text for note in notes if not (note.topic and set(spent).issuperset(note.columns))]
    return [
        f"{name}: {rows:,} rows, {columns:,} feature{'s' * (columns > 1)}",
        problem.classes(getattr(problem.X, "attrs", {}).get("target")),
        *(f"- {text}" for text in read + problem.hints),
    ]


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


def _is_named_set(data: list[str]) -> bool:
    return len(data) == 1 and data[0] in CATALOGUE and not Path(data[0]).is_file()


def _read(options: Namespace, reading: dict[str, Any]) -> tuple[Any, Array, list[Note]]:
    """X, y, and what the reader noted or warned of."""
    if _is_named_set(options.data):
        if reading:
            raise ValueError(
                f"{option(min(reading))} is for a file, and {options.data[0]} is a named data set"
            )
        return *load_dataset(options.data[0]), []
    for name in options.data:
        if not Path(name).expanduser().exists():
            sets = f", and no such set; the sets are {', '.join(CATALOGUE)}" if len(options.data) == 1 else ""
            raise ValueError(f"no file {name!r}{sets}")
    X, y, notes = read(options.data, **reading)
    return X, y, [Note(f"dropped {listing(options.drop)}, as asked"), *notes] if options.drop else notes


def _match_label(text: str | None, y: Array) -> Any:
    """The class that a user means by ``text``, in any of its spellings."""
    if text is None:
        return None
    classes = distinct(y)
    same = same_labels(text, classes)
    if len(same) != 1:
        raise ValueError(f"no one class is called {text!r}; the labels are {listing(classes)}")
    return same[0]


def _python(
    result: Comparison,
    options: Namespace,
    reading: dict[str, Any],
    sources: dict[str, str],
    query_column: str | None,
    goal: dict[str, str],
    keywords: dict[str, Any],
) -> str:
    """Code that reads the data, fits the best method, and scores new rows.

    ``sources`` has the code for each argument with a value a row.
    """
    source, model = Source(), result.estimator(result.best_)
    paths = options.data[0] if len(options.data) == 1 else options.data
    layout = {key: value for key, value in reading.items() if key not in ("target", "drop")}
    loading = source.call("lfrac.read_data", paths, **reading)
    taken = {code: key for key, code in reversed(sources.items())}  # a column may serve twice
    per_row: dict[str, Any] = {key: Variable(taken[code]) for key, code in sources.items()}
    fitting = fit_keywords(model, {key: value for key, value in per_row.items() if key != "time"})
    goal = goal if options.constraint else {"metric": goal["metric"]}
    again = (
        {key: Variable(key) for key in goal} | per_row | {k: v for k, v in keywords.items() if v is not None}
    )
    X, y = Variable("X"), Variable("y")
    like, queue = X, {}
    last = last_step(model)
    if "qid" in sources and "qid" in signature(last.predict).parameters and getattr(last.metric, "k", None):
        queue = {"qid": Variable(sources["qid"].replace("X", "X_new", 1))}
        if query_column is not None:
            like = Variable(f"X.assign(**{{{query_column!r}: {per_row['qid']}}})")
    new_rows = [
        f"new_rows = {options.data[0]!r}  # name your file of new rows here; it needs no labels",
        f"X_new, _ = {source.call('lfrac.read_data', Variable('new_rows'), like=like, **layout)}",
    ]
    if _is_named_set(options.data):
        loading = source.call("lfrac.load_dataset", paths)
        new_rows = ["X_new = X[:10]  # put your new rows here"]
    body = [
        f"X, y = {loading}",
        *(f"{key} = {code}" for code, key in taken.items()),
        *(f"{key} = {code}" for key, code in goal.items()),
        "# The comparison again: " + re.sub(r"\n *", " ", source.call("lfrac.compare", X, y, **again)),
        f"model = {source(model)}",
        source.call("model.fit", X, y, **fitting),
        "",
        *new_rows,
        f"predictions = {source.call('model.predict', Variable('X_new'), **queue)}",
    ]
    return "\n".join([f"# Python for the best method, {result.best_!r}", *source.import_lines(), "", *body])


def _plot(result: Comparison, path: str, name: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.9 + 0.33 * len(result.table)), layout="constrained")
    result.plot(figure.subplots())
    figure.suptitle(one_line(Path(name).name)[:60], parse_math=False)
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=150)
