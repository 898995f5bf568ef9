"""The two tables, F1 and Jaccard on 18 sets; the same by another protocol; small samples; rare positives."""

import time
from functools import lru_cache

import numpy as np
import pandas as pd

from lfrac.datasets.catalogue import CATALOGUE, PAPER_SETS
from lfrac.decisions.scoring import score
from lfrac.studies.linear_fractional.protocol import TrainTest, predictions, split
from lfrac.studies.linear_fractional.published import (
    ADDED,
    PUBLISHED,
    agreement,
    published_cells,
    rank_agreement,
)
from lfrac.studies.runner import dataset
from lfrac.studies.study import Headline, Row, Settings, Study, Trial
from lfrac.studies.summaries import means

METRICS = ("f1", "jaccard")
METHODS = (*PUBLISHED, *ADDED)
CURES = ("exact", "exact, tight", "exact, tuned cut", "MetricClassifier", "tuner")
SMALL_SETS = ["breast-cancer", "diabetes", "german.numer", "phoneme", "spambase"]
SIZES = (2_000, 10_000)  # rows; "splits" has a number for the sets up to each size, and one for the larger


@lru_cache(maxsize=1)
def _rows(name: str, seed: int, train_size: float) -> TrainTest:
    return split(*dataset(name), seed, train_size)


def seeds(name: str, settings: Settings) -> range:
    return range(settings["splits"][np.searchsorted(SIZES, CATALOGUE[name].rows)])


def _trials(settings: Settings) -> list[Trial]:
    sizes = [{"rows": rows} for rows in settings.get("rows", ())] or [{}]
    return [
        {"dataset": name, **size, "seed": seed, "method": method}
        for name in settings["sets"]
        for size in sizes
        for seed in seeds(name, settings)
        for method in settings["methods"]
    ]


def _run(trial: Trial, settings: Settings) -> list[Row]:
    rows = _rows(trial["dataset"], trial["seed"], trial.get("rows", 0.8))
    converged = settings.get("converged", False)
    each_metric = predictions(trial["method"], rows, settings["metrics"], trial["seed"], converged)
    results: list[Row] = []
    for metric in settings["metrics"]:
        start = time.process_time()
        predicted = next(each_metric)
        result = {
            "metric": metric,
            "value": score(metric, rows.y_test, predicted),
            "flagged": predicted.mean(),
        }
        results.append(result | {"seconds": round(time.process_time() - start, 3)})
    return results


def text(title: str, values: pd.DataFrame) -> str:
    shown = values.rename_axis(index=None, columns=None).to_string(
        float_format="{:.3f}".format, na_rep="", col_space=7
    )
    return f"{title}\n{shown}"


def _tables_settings(quick: bool) -> Settings:
    if quick:
        sets = [*SMALL_SETS[:3], "heart", "phoneme"]
        return {"metrics": METRICS, "methods": METHODS, "sets": sets, "splits": [3, 2, 1]}
    return {"metrics": METRICS, "methods": METHODS, "sets": PAPER_SETS, "splits": [50, 20, 5]}


def _other_settings(quick: bool) -> Settings:
    fewer = {"sets": ["heart", "phoneme"], "splits": [1, 1, 1]} if quick else {}
    return _tables_settings(quick) | {"methods": PUBLISHED, "converged": True} | fewer


def _tables_summary(trials: pd.DataFrame) -> str:
    parts = []
    for metric, rows in trials.groupby("metric"):
        cells = published_cells(rows).loc[metric]
        values = means(rows)
        values.loc["mean"] = values.mean()
        values.loc["mean on the slides"] = agreement(cells)["published"]
        splits = " or ".join(map(str, sorted(set(rows.groupby("dataset")["seed"].nunique()))))
        ranks = f"Mean rank correlation with the slides' five methods: {rank_agreement(cells).mean():.2f}"
        parts.append(text(f"Test {metric}: mean of {splits} splits", values) + f"\n{ranks}")
    parts.append("U-GD and U-BFGS are the paper's method, and ERM, W-ERM and Plug-in its baselines.")
    if "exact" in set(trials["method"]):
        parts[-1] += (
            "\ntuned SVM is W-ERM solved to its optimum, exact maximises the paper's objective,"
            "\nMetricClassifier is lfrac's default, and tuner is TunedThresholdClassifierCV."
        )
    return "\n\n".join(parts)


def _headlines(trials: pd.DataFrame) -> list[Headline]:
    cells = published_cells(trials)
    shown = {"F1": PUBLISHED, "Jaccard": ["U-GD", "U-BFGS", "Plug-in"]}
    return [
        Headline(f"Test {metric} of {method}, mean of 18 sets", row["published"], row["reproduced"])
        for metric, methods in shown.items()
        for method, row in agreement(cells.loc[metric.lower()]).loc[methods].iterrows()
    ]


def _small_settings(quick: bool) -> Settings:
    common = {"metrics": ["f1"], "methods": (*METHODS, "U-GD, converged start")}
    if quick:
        return common | {"sets": SMALL_SETS[:2], "rows": [20, 400], "splits": [2, 2, 2]}
    return common | {"sets": SMALL_SETS, "rows": [20, 50, 100, 200, 400], "splits": [10, 10, 10]}


def _small_summary(trials: pd.DataFrame) -> str:
    return text("Test F1 by training rows, mean of all sets and splits", means(trials, "rows"))


def _rare_settings(quick: bool) -> Settings:
    common = {"metrics": ["f1"], "methods": CURES}
    if quick:
        return common | {"sets": ["letter-z"], "splits": [2, 2, 2]}
    return common | {"sets": ["letter-z", "mammography"], "splits": [10, 10, 10]}


def _rare_summary(trials: pd.DataFrame) -> str:
    return f"{text('Test F1', means(trials))}\n\n{text('Fraction flagged', means(trials, of='flagged'))}"


TABLES = Study(
    "f1-jaccard",
    "Bao and Sugiyama's tables of F1 and Jaccard",
    3,
    _tables_settings,
    _trials,
    _run,
    _tables_summary,
    headlines=_headlines,
)
OTHER_PROTOCOL = Study(
    "converged-svms",
    "the same tables with every SVM converged",
    1,
    _other_settings,
    _trials,
    _run,
    _tables_summary,
)
SMALL_SAMPLES = Study(
    "small-samples",
    "their methods on 20 to 400 training rows",
    3,
    _small_settings,
    _trials,
    _run,
    _small_summary,
)
RARE_POSITIVES = Study(
    "rare-positives",
    "the surrogate's collapse, and its cure",
    3,
    _rare_settings,
    _trials,
    _run,
    _rare_summary,
)
