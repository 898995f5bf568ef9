"""Where our tables are far from the slides', change one assumption at a time, and see what moves."""

import numpy as np
import pandas as pd

from lfrac._estimators.utility import SurrogateUtilityClassifier
from lfrac._math.checks import Array
from lfrac._math.names import score
from lfrac._studies.baselines import cost_sensitive_fit
from lfrac._studies.first_talk import METRICS, Hybrid, flags, means, split, text
from lfrac._studies.results import Row
from lfrac._studies.runner import Settings, Study, Trial, dataset


def _run(trial: Trial, settings: Settings) -> list[Row]:
    """The test metric of each variant, and its surrogate utility as a share of the maximum."""
    X, X_test, y, y_test = split(*dataset(trial["dataset"]), trial["seed"])
    talk = Hybrid(X, y, metric := trial["metric"])
    weak = Hybrid(X, y, metric, start=cost_sensitive_fit(talk.profile.design, "hinge", 1e-5, tol=1e-4))
    exact = SurrogateUtilityClassifier(metric, alpha=1e-7, standardize=False, tol=1e-5).fit(X, y)
    w, b = exact.coef_[0], exact.intercept_[0]
    models: dict[str, Array] = {
        "SVM, ridge 0.01": talk.start,
        "SVM, ridge 1e-5": weak.start,
        "GD, rate 10": talk.gd(10).theta,
        "GD, rate 0.1": talk.gd(0.1).theta,
        "GD, rate 0.1, weak start": weak.gd(0.1).theta,
        "GD, rate 0.001, weak start": weak.gd(0.001).theta,
        "BFGS, 5 steps": talk.bfgs(steps=5).theta,
        "BFGS, normalised": talk.bfgs().theta,
        "BFGS, true gradient": talk.bfgs(unit=False).theta,
        "maximiser, 0 is +": np.r_[w, b + 0.01],
        "maximiser, 0 is -": np.r_[w, b - 0.01],
    }
    return [
        {
            "method": name,
            "value": score(metric, y_test, flags(theta, X_test)),
            "reached": float(talk.utility(talk.profile.at(theta).values)) / exact.utility_,
        }
        for name, theta in models.items()
    ]


def _settings(quick: bool) -> Settings:
    sets = ["phoneme"] if quick else ["cod-rna", "phoneme", "spambase", "w8a"]
    return {"sets": sets, "splits": 1 if quick else 3}


def _trials(settings: Settings) -> list[Trial]:
    seeds = range(settings["splits"])
    return [{"dataset": d, "metric": m, "seed": s} for d in settings["sets"] for m in METRICS for s in seeds]


def _summary(frame: pd.DataFrame) -> str:
    return "\n\n".join(
        f"Test {metric}\n{text(means(rows).T.rename_axis(columns=None))}"
        for metric, rows in frame.groupby("metric")
    )


MISSES = Study(
    "table-misses", "why some cells differ from the slides'", 1, _settings, _trials, _run, _summary
)
