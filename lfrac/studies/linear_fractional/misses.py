"""Where U-GD and U-BFGS are far from the published cells, fix their start, rate and length, and compare."""

import pandas as pd

from lfrac.decisions.scoring import score
from lfrac.studies.baselines.inferred import erm
from lfrac.studies.linear_fractional.benchmark import METRICS, seeds, text
from lfrac.studies.linear_fractional.protocol import Hybrid, converged_svm, flags, split
from lfrac.studies.runner import dataset
from lfrac.studies.study import Row, Settings, Study, Trial
from lfrac.studies.summaries import means


def _run(trial: Trial, settings: Settings) -> list[Row]:
    """The test metric of each variant, and the surrogate utility that it reached."""
    X, X_test, y, y_test = split(*dataset(trial["dataset"]), trial["seed"])
    start = erm(X, y, trial["seed"])
    shrunken = converged_svm(X, y)
    rows = []
    for metric in METRICS:
        hybrid = Hybrid(X, y, metric)
        models = {
            "ERM": start,
            **{f"GD, rate {rate}": hybrid.gd(start, rate) for rate in (0.001, 0.1, 10)},
            "BFGS, 5 steps": hybrid.bfgs(start, steps=5),
            "BFGS": hybrid.bfgs(start),
            "SVM with ridge 0.01": shrunken,
            "GD from it, rate 0.1": hybrid.gd(shrunken, 0.1),
            "BFGS from it, 10 steps": hybrid.bfgs(shrunken, steps=10),
        }
        for name, theta in models.items():
            value = score(metric, y_test, flags(theta, X_test))
            utility = float(hybrid.utility(hybrid.profile.at(theta).values))
            rows.append({"metric": metric, "method": name, "value": value, "utility": utility})
    return rows


def _settings(quick: bool) -> Settings:
    if quick:
        return {"sets": ["phoneme"], "splits": [1, 1, 1]}
    return {"sets": ["adult", "cod-rna", "german.numer", "phoneme", "spambase", "w8a"], "splits": [20, 10, 3]}


def _trials(settings: Settings) -> list[Trial]:
    return [{"dataset": name, "seed": seed} for name in settings["sets"] for seed in seeds(name, settings)]


def _summary(trials: pd.DataFrame) -> str:
    return "\n\n".join(text(f"Test {metric}", means(rows).T) for metric, rows in trials.groupby("metric"))


MISSES = Study("table-misses", "why some cells are not as published", 2, _settings, _trials, _run, _summary)
