"""Test-set quality beside scikit-learn's threshold tuner: python benchmarks/quality.py [--jobs N]

Every method sees the same stratified 80/20 splits: 20 for a set with fewer than 1,000 positives, and 5
otherwise. A killed run resumes from the files in --out.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import show, target

import lfrac
from lfrac.datasets.catalogue import BUNDLED, CATALOGUE, PAPER_SETS
from lfrac.studies.baselines import TunedThreshold, logistic
from lfrac.studies.results import Row
from lfrac.studies.runner import Settings, Study, Trial, dataset, reproduce

RARE = ("letter-z", "mammography", "w8a", "protein_homo")
OURS, PEER, HARDER, OPAQUE = "MetricClassifier", "tuner", "tuner, C tuned", "adaptive, opaque F1"
CONSTRAINTS = {
    "recall, precision ≥ 0.9": ("recall", "precision", 0.9, None),
    "F1, at most 5% flagged": ("f1", "positive_rate", None, 0.05),
    "recall, specificity ≥ 0.95": ("recall", "specificity", 0.95, None),
}


def opaque_f1(y: np.ndarray, predicted: np.ndarray) -> float:
    return 2 * (y @ predicted) / (y.sum() + predicted.sum())


def split(name: str, seed: int, most: int | None = None) -> list[np.ndarray]:
    X, y = dataset(name)
    if most is not None and len(y) > most:
        X, _, y, _ = train_test_split(X, y, train_size=most, stratify=y, random_state=seed)
    return train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)


def linear(trial: Trial, settings: Settings) -> list[Row]:
    name, seed = trial["dataset"], trial["seed"]
    X, X_test, y, y_test = split(name, seed)
    models = {}
    for metric in ("f1", "jaccard", "mcc") if name in PAPER_SETS else ("f1",):
        models[metric, OURS] = lfrac.MetricClassifier(metric, random_state=seed)
        models[metric, PEER] = TunedThreshold(metric, lean=True, random_state=seed)
    if name in (*PAPER_SETS, *RARE):
        models["f1", HARDER] = TunedThreshold("f1", tune_C=True, lean=True, random_state=seed)
    if name in BUNDLED:
        models["f1", OPAQUE] = lfrac.AdaptiveSurrogateClassifier(opaque_f1, random_state=seed)
    return [
        {"metric": metric, "method": method, "value": model.fit(X, y).score(X_test, y_test)}
        for (metric, method), model in models.items()
    ]


def stack(trial: Trial, settings: Settings) -> list[Row]:
    X, X_test, y, y_test = split(trial["dataset"], trial["seed"], settings["most_rows"])
    cv = StratifiedKFold(5, shuffle=True, random_state=trial["seed"])
    trees = HistGradientBoostingClassifier(random_state=0)
    features = Nystroem(n_components=100, random_state=0)
    kernel = make_pipeline(StandardScaler(), features, LogisticRegression(C=10, max_iter=1000))
    bases = [("trees", trees), ("linear", logistic()), ("kernel", kernel)]
    models = {
        OURS: lfrac.MetricClassifier("f1"),
        "tuned boosting": TunedThresholdClassifierCV(trees, scoring=lfrac.scorer("f1"), cv=cv),
        "stack": StackingClassifier(
            bases, lfrac.MetricClassifier("f1"), cv=cv, stack_method="decision_function"
        ),
    }
    return [
        {"method": name, "value": f1_score(y_test, m.fit(X, y).predict(X_test))} for name, m in models.items()
    ]


def constraints(trial: Trial, settings: Settings) -> list[Row]:
    X, X_test, y, y_test = split(trial["dataset"], trial["seed"])
    rows = []
    for task, (metric, bounded, low, high) in CONSTRAINTS.items():
        for confidence in (None, 0.95):
            constraint = lfrac.Constraint(bounded, at_least=low, at_most=high, confidence=confidence)
            for kind in (lfrac.MetricClassifier, lfrac.PluginClassifier):
                row = {"task": task, "confidence": confidence or 0, "method": kind.__name__, "found": 0}
                try:
                    model = kind(metric=metric, constraint=constraint).fit(X, y)
                except ValueError as error:
                    if "No model meets" not in str(error):
                        raise
                else:
                    holds = (low or 0) <= lfrac.score(bounded, y_test, model.predict(X_test)) <= (high or 1)
                    row |= {"found": 1, "holds": int(holds), "value": model.score(X_test, y_test)}
                rows.append(row)
    return rows


def by_set(frame: pd.DataFrame, pairs: dict[str, tuple[str, str]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each set's mean of each method and of each paired difference, and their standard errors."""
    values = frame.pivot(index=["dataset", "seed"], columns="method", values="value")
    values = values.assign(**{name: values[a] - values[b] for name, (a, b) in pairs.items()}).groupby(
        "dataset"
    )
    return values.mean(), values.sem()


def table(means: pd.DataFrame, errors: pd.DataFrame, columns: list[str], **groups: Any) -> pd.DataFrame:
    means, errors = means[columns].dropna(), errors[columns].dropna()
    for name, sets in groups.items():
        if present := [s for s in sets if s in means.index]:
            label = f"**{name} ({len(present)})**"
            means.loc[label] = means.loc[present].mean()
            errors.loc[label] = np.sqrt((errors.loc[present] ** 2).sum()) / len(present)
    text = means.map("{:.4f}".format)
    for gain in (column for column in columns if column.startswith("gain")):
        text[gain] = means[gain].map("{:+.4f}".format) + errors[gain].map(" ± {:.4f}".format)
    return text


def report_linear(frame: pd.DataFrame) -> list[dict[str, str]]:
    pairs = {"gain": (OURS, PEER), "gain over C tuned": (OURS, HARDER), "gain, adaptive": (OPAQUE, PEER)}
    means, errors = by_set(frame[frame["metric"] == "f1"], pairs)
    show(
        "F1",
        table(means, errors, [PEER, HARDER, OURS, "gain", "gain over C tuned"], talk=PAPER_SETS, rare=RARE),
    )
    show("F1 as an opaque function", table(means, errors, [PEER, OPAQUE, "gain, adaptive"], bundled=BUNDLED))
    talk, rare = (means["gain"].reindex(sets).dropna() for sets in (PAPER_SETS, RARE))
    opaque = means["gain, adaptive"].dropna()
    found = [
        target(
            f"F1 gain, {len(talk)} sets of the talk", "≥ +0.010", f"{talk.mean():+.4f}", talk.mean() >= 0.01
        ),
        target(
            "F1 gain, the worst of them",
            "≥ -0.010",
            f"{talk.min():+.4f} ({talk.idxmin()})",
            talk.min() >= -0.01,
        ),
        target(
            f"F1 gain, {len(rare)} rare-class sets", "≥ +0.025", f"{rare.mean():+.4f}", rare.mean() >= 0.025
        ),
        target(
            f"Opaque F1 gain, {len(opaque)} bundled sets",
            "≥ -0.005",
            f"{opaque.mean():+.4f}",
            opaque.mean() >= -0.005,
        ),
    ]
    for metric in ("jaccard", "mcc"):
        gain = by_set(frame[frame["metric"] == metric], {"gain": (OURS, PEER)})[0]["gain"]
        worst = f"; worst {gain.min():+.4f} ({gain.idxmin()})"
        found.append(
            target(f"{metric} gain, {len(gain)} sets", "> 0", f"{gain.mean():+.4f}{worst}", gain.mean() > 0)
        )
    return found


def report_stack(frame: pd.DataFrame) -> list[dict[str, str]]:
    means, errors = by_set(frame, {"gain": ("stack", "tuned boosting")})
    show(
        "Beyond linear models",
        table(means, errors, [OURS, "tuned boosting", "stack", "gain"], talk=PAPER_SETS),
    )
    gain = means["gain"].mean()
    return [target(f"Stack's F1 gain over boosting, {len(means)} sets", "> 0", f"{gain:+.4f}", gain > 0)]


def report_constraints(frame: pd.DataFrame) -> list[dict[str, str]]:
    frame = frame.assign(confidence=frame["confidence"].map(lambda level: f"{level:g}" if level else "none"))
    means = frame.groupby(["task", "confidence", "method"], sort=False)[["found", "holds", "value"]].mean()
    shares = (
        means[["found", "holds"]]
        .map("{:.0%}".format)
        .set_axis(["a model is found", "holds on test rows"], axis=1)
    )
    show("Constraints", shares.assign(objective=means["value"].map("{:.3f}".format)))
    return []


def trials(settings: Settings) -> list[Trial]:
    return [
        {"dataset": name, "seed": seed}
        for name in settings["sets"]
        for seed in range(settings.get("splits") or (20 if CATALOGUE[name].positives < 1000 else 5))
    ]


PARTS: dict[str, tuple[Callable[..., Any], Callable[..., Any], Settings]] = {
    "linear": (linear, report_linear, {"sets": list(dict.fromkeys([*PAPER_SETS, *RARE, *BUNDLED]))}),
    "stack": (stack, report_stack, {"sets": PAPER_SETS, "most_rows": 12_000}),
    "constraints": (
        constraints,
        report_constraints,
        {"sets": ["diabetes", "phoneme", "spambase", "letter-z", "credit-default"], "splits": 20},
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--out", default="results")
    options, targets = parser.parse_args(), []
    for name in options.only or PARTS:
        run, report, settings = PARTS[name]
        study = Study(
            f"quality-{name}", name, 1, partial(lambda s, quick: dict(s), settings), trials, run, str
        )
        targets += report(reproduce(study, out=options.out, n_jobs=options.jobs, progress=True, notify=print))
    if targets:
        show("Targets", pd.DataFrame(targets).set_index("what"))


if __name__ == "__main__":
    main()
