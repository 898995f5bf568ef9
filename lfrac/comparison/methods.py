"""The methods, and which of them suit a problem."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from lfrac._arrays import Array
from lfrac._checks import choice
from lfrac._messages import option
from lfrac.adaptive.classifier import default_adaptive
from lfrac.comparison.problem import Problem
from lfrac.decisions.constraints import as_list
from lfrac.ensemble.classifier import MetricEnsembleClassifier
from lfrac.ensemble.members import reads_tables
from lfrac.studies.baselines import ERM, HoldOutThreshold, KarPRBEP, TunedThreshold, WeightedERM, logistic
from lfrac.tuning.base import TunedClassifier
from lfrac.tuning.linear import MetricClassifier
from lfrac.tuning.plugin import PluginClassifier
from lfrac.utility.bound import SurrogateUtility
from lfrac.utility.classifier import SurrogateUtilityClassifier

# What a problem may need of a method, and what is said of one that does not support it.
NEEDS = {
    "classes": "for two classes only",
    "labels": "for two classes only",
    "constraint": "cannot honour a constraint",
    "prices": "cannot honour a price for each row",
    "ranking": "{} is a ranking metric, which no threshold changes",
    "any metric": "the surrogate utility does not cover {}",
    "decisions": "for ranking metrics only",
    "weights": "cannot honour weights",
    "sparse": "for dense data only",
}
ALL = frozenset(NEEDS)
TWO_CLASSES = ALL - {"classes", "labels", "constraint", "prices"}
CUT = TWO_CLASSES - {"ranking"}
RANKING = TWO_CLASSES - {"decisions", "weights"}
PLAIN = ALL - {"labels", "constraint"}
HEAVY, HEAVIER = 3e7, 5e6  # amounts of work


class Method(NamedTuple):
    title: str
    model: Any
    to_use: bool = False  # or else it is a baseline, or a paper's method
    supports: frozenset[str] = ALL
    most_work: float = np.inf  # beyond this it runs only if it is asked for

    def objection(self, needs: list[str]) -> str:
        """Why it does not suit a problem with these needs, or nothing if it does."""
        return next((NEEDS[need] for need in needs if need not in self.supports), "")

    @property
    def takes_tables(self) -> bool:
        """Whether it encodes X itself."""
        inner = getattr(self.model, "estimator", self.model)
        return isinstance(inner, MetricEnsembleClassifier) or reads_tables(inner)


def choose_methods(problem: Problem, asked: Any) -> tuple[dict[str, Method], dict[str, str]]:
    """The methods to run, and the reason for leaving out each of the others.

    A mapping of names to estimators adds to the usual methods, and a list replaces them.
    """
    known, needs = _known(problem), _needs(problem)
    reasons = {name: method.objection(needs).format(problem.metric) for name, method in known.items()}
    methods, left_out = {}, {}
    if asked is None or isinstance(asked, Mapping):
        slow = f"slow on data of this size; {option('methods')} runs one all the same"
        reasons |= {name: reasons[name] or slow for name in known if problem.work > known[name].most_work}
        methods = {name: method for name, method in known.items() if not reasons[name]}
        left_out = {name: reason for name, reason in reasons.items() if reason}
        asked = list((asked or {}).items())
    for entry in asked if isinstance(asked, list | tuple) else [asked]:
        if isinstance(entry, str):
            choice(entry, "method", known)
            if reasons[entry]:
                raise ValueError(f"the method {entry} cannot run: {reasons[entry]}")
            methods[entry] = known[entry]
            continue
        name, model = entry if isinstance(entry, tuple) else (type(last_step(entry)).__name__, entry)
        if isinstance(model, type) or not hasattr(model, "fit") or name in methods or name in left_out:
            raise ValueError(
                f"{option('methods')} takes names, and estimators with names of their own, not {entry!r}"
            )
        methods[name] = _own(model, problem)
    if not methods:
        raise ValueError(f"{option('methods')} is empty")
    return methods, left_out


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def fit_keywords(model: Any, per_row: dict[str, Array]) -> dict[str, Array]:
    """What to pass to ``fit``. Weights always go, so that a model fails rather than ignores them."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return {f"{name}__{key}": values for key, values in fit_keywords(last, per_row).items()}
    return {
        key: values
        for key, values in per_row.items()
        if key == "sample_weight" or has_fit_parameter(model, key)
    }


def _own(model: Any, problem: Problem) -> Method:
    """A user's estimator. Under a constraint it must meet it too, or its lead would mean nothing."""
    title = type(last_step(model)).__name__
    if not problem.constraints:
        return Method(title, model, to_use=True)
    if isinstance(last_step(model), TunedClassifier):
        last = last_step(model := clone(model))
        last.set_params(constraint=as_list(last.constraint) + problem.constraints)
        return Method(title, model, to_use=True)
    return Method(f"{title}, cut by PluginClassifier", _cut(model, problem), to_use=True)


def _options(problem: Problem) -> dict[str, Any]:
    return {"metric": problem.metric, "pos_label": problem.pos_label, "random_state": problem.seed}


def _cut(model: Any, problem: Problem) -> PluginClassifier:
    return PluginClassifier(model, constraint=problem.constraints or None, **_options(problem))


def _known(problem: Problem) -> dict[str, Method]:
    options = _options(problem)
    constrained: dict[str, Any] = options | {"constraint": problem.constraints or None}
    unseeded: dict[str, Any] = {"metric": problem.metric, "pos_label": problem.pos_label}
    paper: dict[str, Any] = options | {"standardize": True}
    tuner = partial(TunedThreshold, lean=True, **options)
    unweighted = CUT - {"weights"}

    def other(title: str, model: Any, supports: frozenset[str], most_work: float = np.inf) -> Method:
        return Method(title, model, False, supports, most_work)

    def utility(solver: str, most_work: float) -> Method:
        model = SurrogateUtilityClassifier(solver=solver, bound=_bound(problem) or "paper", **unseeded)
        return other(f"SurrogateUtilityClassifier, {solver}", model, TWO_CLASSES - {"any metric"}, most_work)

    return {
        "ensemble": Method("MetricEnsembleClassifier", MetricEnsembleClassifier(**constrained), True),
        "metric": Method("MetricClassifier", MetricClassifier(**constrained), True),
        "plugin": Method("PluginClassifier", _cut(None, problem), True, ALL - {"ranking"}),
        "adaptive": other("AdaptiveSurrogateClassifier", default_adaptive(**options), TWO_CLASSES, HEAVY),
        "newton": utility("newton", np.inf),
        "gd": utility("gd", HEAVIER),
        "bfgs": utility("bfgs", HEAVIER),
        "cvxpy": utility("cvxpy", 1e4),
        "erm": other("ERM: a linear SVM", ERM(standardize=True, **unseeded), unweighted, HEAVY),
        "w-erm": other("W-ERM: an SVM with a tuned cost", WeightedERM(**paper), unweighted, HEAVIER),
        "plug-in-20": other(
            "Plug-in: the best of 20 thresholds", HoldOutThreshold(**paper), unweighted, HEAVY
        ),
        "kar": other("Kar et al.'s PRBEP surrogate", KarPRBEP(**options), RANKING, HEAVY),
        "logistic": other("LogisticRegression", logistic(centre=not sparse.issparse(problem.X)), PLAIN),
        "tuner": other("TunedThresholdClassifierCV", tuner(), CUT),
        "tuner-c": other("TunedThresholdClassifierCV, tuned C", tuner(tune_C=True), CUT, HEAVIER),
        "boosting": other(*_boosting(problem), ALL - {"labels", "sparse"}),
    }


def _boosting(problem: Problem) -> tuple[str, Any]:
    trees = HistGradientBoostingClassifier(random_state=problem.seed)
    if problem.metric.ranks or problem.pos_label is None:
        return "HistGradientBoostingClassifier", trees
    if problem.constraints or problem.metric.priced:
        return "Boosting, cut by PluginClassifier", _cut(trees, problem)
    tuner = TunedThreshold(estimator=trees, lean=True, **_options(problem))
    return "Boosting with TunedThresholdClassifierCV", tuner


def _needs(problem: Problem) -> list[str]:
    holds = {
        "classes": problem.pos_label is None,
        "labels": problem.y.ndim == 2,
        "constraint": bool(problem.constraints),
        "prices": problem.metric.priced,
        "ranking": problem.metric.ranks,
        "any metric": not _bound(problem),
        "decisions": not problem.metric.ranks,
        "weights": "sample_weight" in problem.per_row,
        "sparse": sparse.issparse(problem.X),
    }
    return [need for need in NEEDS if holds[need]]


def _bound(problem: Problem) -> str | None:
    """The bound of the surrogate utility that covers the metric, if one does."""
    goal = problem.goal()
    for bound in ("paper", "tight") if problem.pos_label is not None else ():
        with suppress(ValueError):
            SurrogateUtility(goal.metric, float(goal.y.mean()), bound)
            return bound
    return None
