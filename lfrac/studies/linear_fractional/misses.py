"""Where our tables are far from the slides', change one assumption at a time, and see what moves."""

import numpy as np
import pandas as pd

from lfrac.metrics.names import score
from lfrac.studies.linear_fractional.benchmark import METRICS, Hybrid, flags, means, split, text
from lfrac.studies.results import Row
from lfrac.studies.runner import Settings, Study, Trial, dataset
from lfrac.utility.classifier import SurrogateUtilityClassifier


def _run(trial: Trial, settings: Settings) -> list[Row]:
    """The test metric of each variant, and its surrogate utility as a share of the maximum."""
    X, X_test, y, y_test = split(*dataset(trial["dataset"]), trial["seed"])
    talk, weak, rows = Hybrid(X, y), Hybrid(X, y, ridge=1e-5), []
    for metric in METRICS:
        exact = SurrogateUtilityClassifier(metric, alpha=1e-7, standardize=False, tol=1e-5).fit(X, y)
        models = {
            "SVM, ridge 0.01": talk.start,
            "SVM, ridge 1e-5": weak.start,
            "GD, rate 10": talk.gd(metric, 10).theta,
            "GD, rate 0.1": talk.gd(metric, 0.1).theta,
            "GD, rate 0.1, weak start": weak.gd(metric, 0.1).theta,
            "GD, rate 0.001, weak start": weak.gd(metric, 0.001).theta,
            "BFGS, 5 steps": talk.bfgs(metric, steps=5).theta,
            "BFGS, normalised": talk.bfgs(metric).theta,
            "BFGS, true gradient": talk.bfgs(metric, unit=False).theta,
            "maximiser, 0 is +": np.append(exact.coef_, exact.intercept_ + 0.01),
            "maximiser, 0 is -": np.append(exact.coef_, exact.intercept_ - 0.01),
        }
        profile, utility = talk.objective(metric)
        for name, theta in models.items():
            row = {"metric": metric, "method": name, "value": score(metric, y_test, flags(theta, X_test))}
            rows.append(row | {"reached": float(utility(profile.at(theta).values)) / exact.utility_})
    return rows


def _settings(quick: bool) -> Settings:
    sets = ["phoneme"] if quick else ["adult", "australian", "cod-rna", "phoneme", "spambase", "w8a"]
    return {"sets": sets, "splits": 1 if quick else 3}


def _trials(settings: Settings) -> list[Trial]:
    return [
        {"dataset": name, "seed": seed} for name in settings["sets"] for seed in range(settings["splits"])
    ]


def _summary(frame: pd.DataFrame) -> str:
    return "\n\n".join(
        f"Test {metric}\n{text(means(rows).T.rename_axis(columns=None))}"
        for metric, rows in frame.groupby("metric")
    )


MISSES = Study(
    "table-misses", "why some cells differ from the slides'", 1, _settings, _trials, _run, _summary
)
