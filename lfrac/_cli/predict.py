"""`lfrac predict` writes the rows of a file again, each with a saved model's prediction."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from lfrac._arrays import Array
from lfrac._base import Classifier
from lfrac._cli.files import check_csv_output, each_warning_once, reading_options
from lfrac._cli.main import say
from lfrac._cli.model_file import SavedModel
from lfrac.datasets.cells import stripped
from lfrac.datasets.reading import find_column, read_cells, read_data
from lfrac.datasets.writing import write_csv


def run(options: Namespace) -> None:
    check_csv_output(options.out, [*options.data, options.model])
    saved = SavedModel.load(options.model)
    *encoders, model = saved.steps
    if options.at_most is not None and not isinstance(model, Classifier):
        raise ValueError("--at-most needs a model with a tuned threshold; fit it with another --method")
    reading = reading_options(options) | {"like": saved.steps[0]}
    with each_warning_once():
        X, _ = read_data(options.data, **reading)
        if isinstance(X, pd.DataFrame):
            rows, decimal = read_cells(options.data, **reading), X.attrs["read_data"]["decimal"]
        else:  # A LIBSVM file has no cells to repeat.
            rows = pd.DataFrame({"qid": X.qid} if hasattr(X, "qid") else {}, range(X.shape[0]))
        limits: dict[str, Any] = {} if options.at_most is None else {"at_most": options.at_most}
        if saved.qid is not None:
            limits["qid"] = stripped(rows[find_column(saved.qid, rows, "like")]).to_numpy()
        for encoder in encoders:
            X = encoder.transform(X)
        predicted = pd.Index(model.classes_).get_indexer(model.predict(X, **limits))
        name, scores = _scores(model, X, predicted, saved.pos_label)

    header, sep = list(rows.attrs.get("names", rows)), rows.attrs.get("sep") or ","
    added = pd.DataFrame({"prediction": np.array(saved.labels, object)[predicted], name: scores}, rows.index)
    while added.columns.isin(header).any():  # The file's own columns keep their names.
        added = added.add_prefix("lfrac_")
    scored = pd.concat([rows.set_axis(header, axis=1), added], axis=1)
    write_csv(scored, options.out, sep=sep, decimal="," if sep == ";" and decimal == "," else ".")
    counts = ", ".join(f"{count:,} {label!r}" for label, count in added.iloc[:, 0].value_counts().items())
    say(f"Wrote {len(rows):,} rows to {options.out}, with {' and '.join(added)}: {counts}")


def _scores(model: Any, X: Any, predicted: Array, pos_label: Any) -> tuple[str, Array]:
    """Return the probability, or else the score, of the positive class. With more, take the predicted."""
    if hasattr(model, "predict_proba"):
        name, by_class = "probability", model.predict_proba(X)
    else:
        name, by_class = "score", model.decision_function(X)
    if by_class.ndim == 1:
        by_class = np.column_stack([-by_class, by_class])
    column = predicted if pos_label is None else model.classes_.tolist().index(pos_label)
    return name, by_class[np.arange(len(predicted)), column]
