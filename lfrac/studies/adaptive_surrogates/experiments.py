"""The paper's experiments (proxy labels, noisy features, PRBEP), flipped labels, and a study of "auto".

Except in "prbep", each method is a trial of its own, so that one can be run again without the others.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import pandas as pd

from lfrac.adaptive.classifier import AdaptiveSurrogateClassifier
from lfrac.studies.adaptive_surrogates import methods as m
from lfrac.studies.adaptive_surrogates import tasks
from lfrac.studies.adaptive_surrogates.tasks import Task
from lfrac.studies.baselines import KarPRBEP, logistic
from lfrac.studies.baselines.tuner import CS
from lfrac.studies.study import Headline, Row, Settings, Study, Trial
from lfrac.studies.summaries import means, table

ONE_PERCENT = 488  # of Adult's rows
SIMPLE = (m.POST_SHIFT, m.CLEAN)


def _trials(settings: Settings, variants: Sequence[Trial], methods: Sequence[str]) -> list[Trial]:
    every = product(settings["sets"], variants, range(settings["seeds"]), methods)
    return [{"dataset": name, **variant, "seed": s, "method": method} for name, variant, s, method in every]


def _run(trial: Trial, task: Task, surrogates: str = "", steps: int = 0) -> list[Row]:
    """``surrogates`` and ``steps`` are for the published method."""
    if trial["method"] == m.PAPER:
        given = {"surrogate_groups": task.groups, **task.validation}
        model = m.as_published(task, surrogates, trial["seed"], steps, **given)
    else:
        model = m.fit(trial["method"], task, trial["seed"])
    return [{"value": task.score(model)}]


def _report(title: str, frame: pd.DataFrame, by: str | list[str] = "dataset", of: str = "value") -> str:
    if frame.empty:
        return ""
    cells = table(m.relabelled(frame).convert_dtypes(), by, of=of).T.to_string()
    seeds = " or ".join(map(str, sorted(set(frame.groupby(by)["seed"].nunique()))))
    return f"{title}; mean ± standard error of {seeds} seeds\n{cells}\n\n"


def _headlines(title: str, frame: pd.DataFrame, published: dict[str, float]) -> list[Headline]:
    found = means(m.relabelled(frame)).mean()
    return [Headline(f"{title}: {method}", value, found[method]) for method, value in published.items()]


# Proxy labels


def _proxy_settings(quick: bool) -> Settings:
    """The slides' own case and the stand-in have ``seeds`` splits, and the variations ``side_seeds``."""
    if quick:
        return {"sets": ["adult-raw"], "seeds": 2, "side_seeds": 0, "steps": 10, "train": 8000}
    return {
        "sets": ["adult-raw", "fodors-zagats"],
        "seeds": 10,
        "side_seeds": 5,
        "steps": 30,
        "train": 20_000,
    }


def _proxy_trials(settings: Settings) -> list[Trial]:
    ungrouped = (m.LOGISTIC, *SIMPLE, m.PAPER, m.CEILING)
    methods = (m.LOGISTIC, *SIMPLE, m.PAPER, m.NAMED, m.CEILING)
    case = {"income": "hidden", "clean": ONE_PERCENT}
    variations = [case | {"clean": 100}, case | {"clean": 1500}, case | {"income": "feature"}]
    trials = [
        *_trials(settings | {"sets": ["adult-raw"]}, [case], methods),
        *_trials({"sets": ["adult-raw"], "seeds": settings["side_seeds"]}, variations, methods),
        *_trials(settings | {"sets": ["fodors-zagats"]}, [{}], ungrouped),
    ]
    return [trial for trial in trials if trial["dataset"] in settings["sets"]]


def _proxy_labels(trial: Trial, settings: Settings) -> list[Row]:
    if trial["dataset"] == "adult-raw":
        task = tasks.wives(trial["seed"], trial["clean"], settings["train"], trial["income"] == "feature")
    else:
        task = tasks.phones(trial["seed"])
    if trial["method"] == m.PAPER:  # the slides have one loss for each class
        task = replace(task, groups=None)
    return _run(trial, task, "sigmoid", settings["steps"])


def _proxy_summary(frame: pd.DataFrame) -> str:
    adult = frame["dataset"] == "adult-raw"
    return (
        _report(
            "Adult: test error, by the role of income and the clean rows", frame[adult], ["income", "clean"]
        )
        + _report("A stand-in for the private Business set: test F1", frame[~adult])
        + "On Adult the slides have 0.333 (logistic regression), 0.322 (post-shift) and 0.314 (adaptive)."
    )


PROXY_LABELS = Study(
    "proxy-labels",
    "Jiang et al.: classification with proxy labels",
    3,
    _proxy_settings,
    _proxy_trials,
    _proxy_labels,
    _proxy_summary,
    headlines=lambda frame: _headlines(
        "Error, proxy labels",
        frame[(frame["income"] == "hidden") & (frame["clean"] == ONE_PERCENT)],
        {m.LOGISTIC: 0.333, m.POST_SHIFT: 0.322, m.PAPER_SETTINGS: 0.314},
    ),
)


# Flipped labels


def _flipped_labels(trial: Trial, settings: Settings) -> list[Row]:
    (row,) = _run(trial, tasks.flipped(trial["seed"], train=settings["train"]), "sigmoid", settings["steps"])
    return [{"value": 1 - row["value"]}]


FLIPPED_LABELS = Study(
    "flipped-labels",
    "Jiang et al.: G-mean with 30% of the positive labels flipped, as in their public notebook",
    3,
    lambda quick: (
        {"sets": ["adult-raw"], "seeds": 2, "steps": 5, "train": 6000}
        if quick
        else {"sets": ["adult-raw"], "seeds": 10, "steps": 30, "train": 32_235}
    ),
    lambda settings: _trials(settings, [{}], (m.LOGISTIC, *SIMPLE, m.PAPER, m.NO_GROUPS)),
    _flipped_labels,
    lambda frame: (
        _report("Test 1 - G-mean", frame)
        + "The authors' notebook has 0.440 (logistic regression), 0.183 (post-shift) and 0.178 (adaptive)."
    ),
    headlines=lambda frame: _headlines(
        "1 - G-mean, flipped labels", frame, {m.LOGISTIC: 0.440, m.POST_SHIFT: 0.183, m.PAPER_SETTINGS: 0.178}
    ),
)


# Noisy features

NOISE_CASE = ("noise", "level", "train", "spared")


def _noise_settings(quick: bool) -> Settings:
    """Each case is a noise, its level, the number of training rows, and the fraction of women spared."""
    if quick:
        return {"sets": ["credit-default"], "seeds": 2, "steps": 10, "cases": [("reversed", 1, 4000, 1)]}
    no_noise = ("negatives", 0, 10_000, 1)
    levels = product(tasks.NOISES, [0.5, 1], [10_000], [1])
    sizes = product(["negatives", "reversed"], [0.5], [10_000, 1000], [1, 0.05])
    cases = list(dict.fromkeys([no_noise, *levels, *sizes]))
    return {"sets": ["credit-default"], "seeds": 8, "steps": 30, "cases": cases}


def _noise_trials(settings: Settings) -> list[Trial]:
    variants = [dict(zip(NOISE_CASE, case, strict=True)) for case in settings["cases"]]
    return _trials(settings, variants, (m.LOGISTIC, *SIMPLE, m.TRUSTED, m.PAPER, m.NAMED))


def _noisy_features(trial: Trial, settings: Settings) -> list[Row]:
    sizes = {"train": trial["train"], "spared": trial["spared"]}
    task = tasks.credit(trial["seed"], trial["noise"], trial["level"], **sizes)
    return _run(trial, task, "hinge", settings["steps"])


def _noise_summary(frame: pd.DataFrame) -> str:
    title = "Test F1 with the noise {!r}, by its level, the training rows and the fraction of women spared"
    noises = frame.groupby("noise", sort=False)
    reports = (_report(title.format(noise), rows, list(NOISE_CASE[1:])) for noise, rows in noises)
    return "".join(reports) + "Our copy of the slides has no figures for this task."


NOISY_FEATURES = Study(
    "noisy-features",
    "Jiang et al.: F-measure with noisy features",
    3,
    _noise_settings,
    _noise_trials,
    _noisy_features,
    _noise_summary,
)


# Groups that nobody named

CORRUPTED_SETS = (  # other seeds of these shaped "auto"
    *("phoneme", "spambase", "letter-z", "credit-default", "adult-raw"),
    *("mammography", "phishing", "cod-rna", "skin_nonskin"),
)


def _corruption_trials(settings: Settings) -> list[Trial]:
    variants = [{"corruption": kind} for kind in tasks.CORRUPTIONS]
    trials = _trials(settings, variants, (*SIMPLE, m.NAMED, m.AUTO))
    return [trial for trial in trials if trial["method"] != m.NAMED or "region" in trial["corruption"]]


def _corruption_summary(frame: pd.DataFrame) -> str:
    over_sets = frame.groupby(["method", "corruption", "seed"], sort=False, as_index=False)["value"].mean()
    title = f"Test F1 with 300 clean rows, over {', '.join(frame['dataset'].unique())}"
    return (
        _report(title, over_sets, "corruption") + "The named groups are the true regions of the corruption."
    )


CORRUPTIONS = Study(
    "corruptions",
    'surrogate_groups="auto" under five kinds of corruption',
    3,
    lambda quick: {"sets": ["phoneme"], "seeds": 2} if quick else {"sets": list(CORRUPTED_SETS), "seeds": 5},
    _corruption_trials,
    lambda trial, settings: _run(
        trial, tasks.corrupted(trial["dataset"], trial["corruption"], trial["seed"])
    ),
    _corruption_summary,
)


# Ranking


def _prbep(trial: Trial, settings: Settings) -> list[Row]:
    """The metric is known on the training rows, so the validation rows only choose a setting."""
    seed = trial["seed"]
    task = tasks.ranking(trial["dataset"], seed)
    regressions = (logistic(C=C).fit(task.X, task.y) for C in CS[2:-1])
    window = AdaptiveSurrogateClassifier(
        "prbep", surrogates="precision_at_recall", window=0.15, random_state=seed
    )
    models = {  # by the labels that result files began with, which `methods.relabelled` translates
        "LogReg": m.best_on_clean_rows(task, regressions),
        m.KAR: KarPRBEP(random_state=seed).fit(task.X, task.y),
        "talk": m.as_published(task, "precision_at_recall", seed, settings["steps"]),
        "ours": window.fit(task.X, task.y),
    }
    return [
        {"method": name, "value": task.score(model), "train": task.score(model, "training")}
        | {"step_size": getattr(model, "step_size", None)}
        for name, model in models.items()
    ]


PRBEP = Study(
    "prbep",
    "Jiang et al.: ranking with PRBEP",
    1,
    lambda quick: (
        {"sets": ["letter-z"], "seeds": 2, "steps": 4}
        if quick
        else {"sets": ["letter-z", "mammography", "protein_homo"], "seeds": 10, "steps": 15}
    ),
    lambda settings: [
        {"dataset": d, "seed": s} for d, s in product(settings["sets"], range(settings["seeds"]))
    ],
    _prbep,
    lambda frame: (
        _report("Training PRBEP", frame, of="train")
        + _report("Test PRBEP", frame)
        + "On KDD Cup 2008 the slides have 0.441 (Kar et al.) and 0.480 (adaptive) on test rows."
    ),
    other_sets=("kddcup2008",),
)
