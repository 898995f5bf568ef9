"""`lfrac fit` fits one method on all rows, says what to expect of it, and saves it."""

import sys
from argparse import Namespace
from typing import Any

import pandas as pd
from sklearn.pipeline import make_pipeline

from lfrac._base import Classifier
from lfrac._checks import hushed
from lfrac._cli.files import check_output, each_warning_once, read_problem, reading_options
from lfrac._cli.main import say
from lfrac._cli.model_file import SavedModel
from lfrac.comparison import trials
from lfrac.comparison.fitting import Part
from lfrac.comparison.methods import choose_methods, plugin
from lfrac.datasets.cells import stripped
from lfrac.datasets.labels import same_labels
from lfrac.datasets.reading import read_cells
from lfrac.decisions.table_warnings import TableWarning
from lfrac.decisions.uncertainty import subject
from lfrac.studies.baselines import TunedThreshold


def run(options: Namespace) -> None:
    check_output(options.out, options.data)
    problem = read_problem(options)
    if problem.y.ndim == 2:
        raise ValueError("fit takes one label a row; fit a matrix of labels in Python")
    methods, _ = choose_methods(problem, options.method)
    method = methods[options.method]
    model = method.model
    encoders = method.encoders(problem)
    if problem.metric.ranks and not isinstance(model, Classifier):  # It has a ranking, but no rule yet.
        model = plugin(model, problem)
    if isinstance(model, TunedThreshold) and "sample_weight" in problem.per_row:
        # With weights, scikit-learn's tuner holds circular references, which skops cannot save.
        model = plugin(model.estimator, problem)
    settings = {"verbose": True, "n_jobs": options.jobs}
    model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})

    print(f"Fitting {type(model).__name__}", file=sys.stderr, flush=True)
    with each_warning_once(problem.notes), hushed(TableWarning):
        Part.whole(problem).fit(make_pipeline(*encoders, model))
    if hasattr(model, "best_score_"):
        expected = model.best_score_
    else:  # The baselines and the papers' methods hold no rows out for an estimate.
        expected = trials.run(problem, options.method, None, None, options.jobs, True).table["mean"].item()
    say(f"Expected {problem.metric.name} on new rows: {expected:.4g}")
    for record in getattr(model, "constraints_", ()):
        say(f"{subject(record)}: {record['value']:.4g} ± {record['standard_error']:.2g}")

    labels = _as_written(model.classes_.tolist(), problem.X, options)
    has_queries = "qid" in problem.per_row and problem.metric.k is not None
    qid = (options.qid or "qid") if has_queries else None
    SavedModel([*encoders, model], labels, problem.pos_label, qid).save(options.out)
    say(f"Saved the model as {options.out}")


def _as_written(classes: list[Any], X: Any, options: Namespace) -> list[str]:
    """Return each class as the file most often writes it, such as TRUE or +1."""
    if not isinstance(X, pd.DataFrame):
        return list(map(str, classes))
    cells = read_cells(options.data, **reading_options(options))[X.attrs["target"]]
    written = stripped(cells).value_counts().index
    return [next(text for text in written if same_labels(text, classes) == [one]) for one in classes]
