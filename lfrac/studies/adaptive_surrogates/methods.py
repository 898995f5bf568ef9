"""The methods that the studies compare. Options were settled on seeds from 100 up; the studies start at 0."""

from collections.abc import Iterable

import pandas as pd
from sklearn.base import clone

from lfrac._arrays import Array
from lfrac._base import Classifier
from lfrac.adaptive.classifier import AdaptiveSurrogateClassifier
from lfrac.metrics.names import resolve
from lfrac.studies.adaptive_surrogates.tasks import Task
from lfrac.studies.baselines import PostShift, logistic
from lfrac.tuning.linear import MetricClassifier
from lfrac.tuning.plugin import PluginClassifier

STEP_SIZES = (0.3, 3, 30)

LOGISTIC = "logistic regression"
POST_SHIFT = "post-shift"
PAPER = "adaptive, as published"  # in result files
PAPER_SETTINGS = "adaptive, paper's settings"  # in reports, since the constraint g ≥ 0 is our own
NO_GROUPS = "adaptive, no groups"
NAMED = "adaptive, named groups"
AUTO = "adaptive, auto groups"
CLEAN = "clean rows, MetricClassifier"
CLEAN_LOGISTIC = "clean rows, logistic"
TRUSTED = "trusted group only"
CEILING = "without corruption"
KAR = "Kar et al."
WINDOW = "adaptive, window"
FIRST_LABELS = {"LogReg": LOGISTIC, "PostShift": POST_SHIFT, "talk": PAPER, "ours": WINDOW}


def relabelled(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials with the methods' present names. Result files keep the labels that they began with."""
    return trials.replace({"method": FIRST_LABELS}).replace({"method": {PAPER: PAPER_SETTINGS}})


def best_on_clean_rows(task: Task, models: Iterable[Classifier]) -> Classifier:
    return max(models, key=lambda model: resolve(task.metric).sign * task.score(model, "clean"))


def as_published(task: Task, surrogates: str, seed: int, steps: int, **given: Array | None) -> Classifier:
    """100 Gaussian perturbations a step, and the best constant step size. ``given`` goes to ``fit``."""
    model = AdaptiveSurrogateClassifier(
        task.metric, surrogates=surrogates, gradient="interpolation", max_iter=steps, random_state=seed
    )
    fits = (clone(model).set_params(step_size=eta).fit(task.X, task.y, **given) for eta in STEP_SIZES)
    return best_on_clean_rows(task, fits)


def fit(method: str, task: Task, seed: int) -> Classifier:
    """Any method that has no option of its own."""
    if method == LOGISTIC:
        return logistic().fit(task.X, task.y)
    if method == CLEAN:
        return MetricClassifier(task.metric, random_state=seed).fit(task.X_val, task.y_val)
    if method == CLEAN_LOGISTIC:
        return PluginClassifier(metric=task.metric, random_state=seed).fit(task.X_val, task.y_val)
    if method in (POST_SHIFT, TRUSTED, CEILING):
        X, y = (task.X_true, task.y_true) if method == CEILING else (task.X, task.y)
        rows = task.groups == "trusted" if method == TRUSTED else slice(None)
        return PostShift(task.metric).fit(X[rows], y[rows], **task.validation)
    groups = {NO_GROUPS: None, NAMED: task.groups, AUTO: "auto"}[method]
    model = AdaptiveSurrogateClassifier(task.metric, random_state=seed)
    return model.fit(task.X, task.y, surrogate_groups=groups, **task.validation)
