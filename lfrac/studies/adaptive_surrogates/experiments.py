"""The second talk's experiments: proxy labels, noisy features and PRBEP, and its authors' flipped labels.

"talk" is the method of the slides: Gaussian perturbations, 100 a step, and a constant step that is chosen on
the validation rows. "ours" takes the estimator's own gradient estimate and step rule. The options of both
were settled on seeds from 100 up; the studies use seeds from 0.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from lfrac._arrays import Array
from lfrac.adaptive.classifier import AdaptiveSurrogateClassifier
from lfrac.metrics.names import resolve, score
from lfrac.studies.adaptive_surrogates import tasks
from lfrac.studies.adaptive_surrogates.tasks import Task
from lfrac.studies.baselines import KarPRBEP, PostShift, logistic
from lfrac.studies.baselines.tuner import CS
from lfrac.studies.results import Row
from lfrac.studies.runner import Settings, Study, Trial, recompute
from lfrac.tuning.linear import MetricClassifier

STEP_SIZES = (0.3, 3, 30)


def measure(metric: str, model: Any, X: Array, y: Array) -> float:
    return score(
        metric, y, (model.decision_function if resolve(metric).response == "scores" else model.predict)(X)
    )


def best_on_validation(task: Task, metric: str, models: Iterable[Any]) -> Any:
    return max(
        models, key=lambda model: resolve(metric).sign * measure(metric, model, task.X_val, task.y_val)
    )


def talk(task: Task, metric: str, surrogates: str, seed: int, steps: int = 30, **given: Any) -> Any:
    """The method of the slides, with the best of ``STEP_SIZES``. ``given`` goes to ``fit``."""
    options: dict[str, Any] = {"surrogates": surrogates, "gradient": "interpolation", "max_iter": steps}
    models = (
        AdaptiveSurrogateClassifier(metric, step_size=eta, random_state=seed, **options) for eta in STEP_SIZES
    )
    return best_on_validation(task, metric, (model.fit(task.X, task.y, **given) for model in models))


def ours(task: Task, metric: str, seed: int, **options: Any) -> AdaptiveSurrogateClassifier:
    """One loss for each class and group. A small validation set takes more perturbations than the default."""
    model = AdaptiveSurrogateClassifier(metric, n_perturbations=32, random_state=seed, **options)
    return model.fit(task.X, task.y, surrogate_groups=task.groups, **task.validation)


def on_clean_rows(task: Task, seed: int, guide: Any = None) -> Pipeline:
    """Logistic regression on the clean rows alone, with its ridge cross-validated.

    The score of a fitted ``guide`` becomes one more feature, so wide that the ridge hardly touches it. The
    model is then shrunk towards the guide, and not towards zero.
    """
    features = StandardScaler()
    if guide is not None:
        unit = guide.decision_function(task.X_val).std() / 30 or 1
        features = make_union(
            features, FunctionTransformer(lambda X: guide.decision_function(X)[:, None] / unit)
        )
    cv = StratifiedKFold(min(5, np.bincount(task.y_val).min()), shuffle=True, random_state=seed)
    search = GridSearchCV(
        LogisticRegression(solver="newton-cholesky"), {"C": CS[:-1]}, scoring="neg_log_loss", cv=cv
    )
    return make_pipeline(features, search).fit(task.X_val, task.y_val)


def _baselines(task: Task, metric: str) -> Iterator[tuple[str, Any]]:
    yield "LogReg", logistic().fit(task.X, task.y)
    yield "PostShift", PostShift(metric).fit(task.X, task.y, **task.validation)


def _rows(task: Task, metric: str, models: Iterable[tuple[str, Any]]) -> list[Row]:
    return [
        {"method": name, "value": measure(metric, model, task.X_test, task.y_test)}
        | ({"train": measure(metric, model, task.X, task.y)} if metric == "prbep" else {})
        | ({"step_size": model.step_size} if name == "talk" else {})
        | (_shares(model) if metric == "f1" and name in ("talk", "ours") else {})
        for name, model in models
    ]


def _shares(model: AdaptiveSurrogateClassifier) -> Row:
    """The weight of each loss in the fit that the kept model solves."""
    return dict(
        zip(model.surrogate_names_, model.history_[model.best_iter_]["weights"].round(4), strict=True)
    )


def _proxy_labels(trial: Trial, settings: Settings) -> list[Row]:
    seed, adult = trial["seed"], trial["dataset"] == "adult-raw"
    task = (
        tasks.wives(seed, trial["clean"], settings["train"], trial["income"] == "feature")
        if adult
        else tasks.phones(seed)
    )
    metric = "error" if adult else "f1"  # with one match in 600 pairs, every error rate is nearly 0
    models = dict(_baselines(task, metric))
    if not adult or trial["clean"] == 488:
        models["talk"] = talk(task, metric, "sigmoid", seed, settings["steps"], **task.validation)
    models["ours"] = ours(task, metric, seed)
    if adult:
        models["clean rows"] = on_clean_rows(task, seed)
        for guide in ("LogReg", "ours"):
            models[f"{guide} + clean rows"] = on_clean_rows(task, seed, models[guide])
    else:
        models["clean rows"] = MetricClassifier(metric, random_state=seed).fit(task.X_val, task.y_val)
    models["constant"] = DummyClassifier().fit(task.X_val, task.y_val)
    models["true labels"] = logistic().fit(task.X, task.y_true)
    return [
        {"method": name} | {m: measure(m, model, task.X_test, task.y_test) for m in ("error", "f1")}
        for name, model in models.items()
    ]


def _flipped_labels(trial: Trial, settings: Settings) -> list[Row]:
    task = tasks.flipped(trial["seed"], train=settings["train"])
    model = AdaptiveSurrogateClassifier("gmean", random_state=trial["seed"])
    models = [*_baselines(task, "gmean"), ("ours", model.fit(task.X, task.y, **task.validation))]
    return [row | {"value": 1 - row["value"]} for row in _rows(task, "gmean", models)]


def _noisy_features(trial: Trial, settings: Settings) -> list[Row]:
    seed = trial["seed"]
    task = tasks.credit(seed, trial["noise"], trial["level"])
    grouped, women = {"surrogate_groups": task.groups, **task.validation}, task.groups == "women"
    models = [
        *_baselines(task, "f1"),
        ("talk", talk(task, "f1", "hinge", seed, settings["steps"], **grouped)),
        ("ours", ours(task, "f1", seed, surrogates="sigmoid", alpha=0.01)),
        ("clean rows", MetricClassifier("f1", random_state=seed).fit(task.X_val, task.y_val)),
        ("women only", PostShift("f1").fit(task.X[women], task.y[women], **task.validation)),
        ("no noise", PostShift("f1").fit(task.X_true, task.y, **task.validation)),
    ]
    return _rows(task, "f1", models)


def _prbep(trial: Trial, settings: Settings) -> list[Row]:
    """The metric is known on the training rows, so the validation rows only choose a setting."""
    seed, kind = trial["seed"], "precision_at_recall"
    task = tasks.ranking(trial["dataset"], seed)
    regressions = (logistic().set_params(logisticregression__C=C).fit(task.X, task.y) for C in CS[2:-1])
    window = AdaptiveSurrogateClassifier("prbep", surrogates=kind, window=0.15, random_state=seed)
    models = [
        ("LogReg", best_on_validation(task, "prbep", regressions)),
        ("Kar et al.", KarPRBEP(random_state=seed).fit(task.X, task.y)),
        ("talk", talk(task, "prbep", kind, seed, settings["steps"])),
        ("ours", window.fit(task.X, task.y)),
    ]
    return _rows(task, "prbep", models)


def table(frame: pd.DataFrame, by: str | list[str] = "dataset", of: str = "value") -> pd.DataFrame:
    """A row for each method: its mean over the seeds, ± one standard error."""
    cells = frame.groupby(["method", *np.atleast_1d(by)], sort=False)[of]
    text = cells.agg(
        lambda values: f"{values.mean():.3f}" + (f" ± {values.sem():.3f}" if len(values) > 1 else "")
    )
    wide = text.unstack(list(range(1, text.index.nlevels)), fill_value="").sort_index(axis=1)
    return wide.loc[frame["method"].unique()].rename_axis(None)


def gains(
    frame: pd.DataFrame, against: str, by: str | list[str] = "dataset", of: str = "value"
) -> pd.DataFrame:
    """The same table for the difference from one method, seed by seed."""
    reference = frame["trial"].map(frame[frame["method"] == against].set_index("trial")[of])
    return table(frame.assign(gain=frame[of] - reference)[frame["method"] != against], by, "gain")


def recheck(study: Study, stored: pd.DataFrame, tolerance: float, **where: Any) -> pd.DataFrame:
    """`recompute`, for the scores alone.

    A descent follows a metric that jumps, so another processor's rounding can send it along another path, to
    other weights and a slightly different score.
    """
    path = [name for name in stored if name == "step_size" or " of " in name]

    def run(trial: Trial, settings: Settings) -> list[Row]:
        return [{k: v for k, v in row.items() if k not in path} for row in study.run(trial, settings)]

    return recompute(replace(study, run=run), stored.drop(columns=path), tolerance=tolerance, **where)


def _report(frame: pd.DataFrame, title: str, by: str | list[str] = "dataset", of: str = "value") -> str:
    seeds = frame["seed"].nunique()
    how = f"mean ± standard error of {seeds} seeds" if seeds > 1 else "one seed"
    return f"{title}; {how}\n{table(frame, by, of).to_string()}\n\n"


_KEY = '"talk" is the method of the slides, and "ours" our variant of it. '


def _proxy_summary(frame: pd.DataFrame) -> str:
    parts = [
        _report(
            rows,
            "Adult: test error, by the role of income and the number of clean rows",
            ["income", "clean"],
            "error",
        )
        if name == "adult-raw"
        else _report(rows, "A stand-in for the private Business set: test F1", of="f1")
        for name, rows in ((name, rows.convert_dtypes()) for name, rows in frame.groupby("dataset"))
    ]
    return (
        "".join(parts)
        + _KEY
        + "On Adult the slides have\n0.333 (LogReg), 0.322 (PostShift) and 0.314 (talk)."
    )


def _prbep_summary(frame: pd.DataFrame) -> str:
    parts = _report(frame, "Training PRBEP", of="train") + _report(frame, "Test PRBEP")
    return parts + _KEY + "On KDD Cup 2008 the slides have\n0.441 (Kar et al.) and 0.480 (talk) on test rows."


def _trials(variants: Callable[[str, Settings], list[Trial]], settings: Settings) -> list[Trial]:
    return [
        {"dataset": name, **variant, "seed": seed}
        for name in settings["sets"]
        for variant in variants(name, settings)
        for seed in range(settings["seeds"])
    ]


def _proxy_variants(name: str, settings: Settings) -> list[Trial]:
    if name != "adult-raw":
        return [{}]
    return [
        {"income": income, "clean": clean} for income, sizes in settings["clean"].items() for clean in sizes
    ]


def _noise_variants(name: str, settings: Settings) -> list[Trial]:
    return [{"noise": noise, "level": level} for noise in tasks.NOISES for level in settings["levels"]]


_by_seed = partial(_trials, lambda name, settings: [{}])

PROXY_LABELS = Study(
    "proxy-labels",
    "the second talk's classification with proxy labels",
    1,
    lambda quick: (
        {"sets": ["adult-raw"], "seeds": 2, "steps": 10, "train": 8000, "clean": {"hidden": [488]}}
        if quick
        else {"sets": ["adult-raw", "fodors-zagats"], "seeds": 10, "steps": 30, "train": 20_000}
        | {"clean": {"hidden": [488, 50, 150, 1500, 5000], "feature": [488]}}
    ),
    partial(_trials, _proxy_variants),
    _proxy_labels,
    _proxy_summary,
)
FLIPPED_LABELS = Study(
    "flipped-labels",
    "G-mean with 30% of the positive labels flipped, as in the second talk's public code",
    1,
    lambda quick: {"sets": ["adult-raw"], "seeds": 2 if quick else 10, "train": 8000 if quick else 32_000},
    _by_seed,
    _flipped_labels,
    lambda frame: (
        _report(frame, "Test 1 - G-mean")
        + '"ours" is AdaptiveSurrogateClassifier with its defaults. The authors have 0.440, 0.183 and 0.178.'
    ),
)
NOISY_FEATURES = Study(
    "noisy-features",
    "the second talk's F-measure with noisy features",
    1,
    lambda quick: (
        {"sets": ["credit-default"]}
        | (
            {"seeds": 2, "steps": 15, "levels": [0.75]}
            if quick
            else {"seeds": 10, "steps": 30, "levels": [0, 0.25, 0.5, 0.75, 1]}
        )
    ),
    partial(_trials, _noise_variants),
    _noisy_features,
    lambda frame: (
        "".join(
            _report(rows, f"Test F1, by the share of men's rows with {noise} features", "level")
            for noise, rows in frame.replace({"noise": {"gaussian": "noisy"}}).groupby("noise")
        )
        + _KEY.strip()
    ),
)
PRBEP = Study(
    "prbep",
    "the second talk's ranking with PRBEP",
    1,
    lambda quick: (
        {"sets": ["letter-z"], "seeds": 2, "steps": 4}
        if quick
        else {"sets": ["letter-z", "mammography", "protein_homo"], "seeds": 10, "steps": 15}
    ),
    _by_seed,
    _prbep,
    _prbep_summary,
    other_sets=("kddcup2008",),
)
