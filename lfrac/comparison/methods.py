"""The methods, and which of them suit a problem."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from lfrac._arrays import Array
from lfrac._checks import choice
from lfrac.adaptive.classifier import default_adaptive
from lfrac.comparison.problem import Problem
from lfrac.studies.baselines import ERM, HoldOutThreshold, KarPRBEP, TunedThreshold, WeightedERM, logistic
from lfrac.tuning.encoding import reads_tables
from lfrac.tuning.ensemble import MetricEnsembleClassifier
from lfrac.tuning.linear import MetricClassifier
from lfrac.tuning.plugin import PluginClassifier
from lfrac.utility.bound import SurrogateUtility
from lfrac.utility.classifier import SurrogateUtilityClassifier

TO_USE = ("ensemble", "metric", "plugin")
# The work beyond which a method runs only if it is asked for.
MOST_WORK = dict.fromkeys(["adaptive", "erm", "plug-in-20", "kar"], 3e7)
MOST_WORK |= dict.fromkeys(["gd", "bfgs", "w-erm", "tuner-c"], 5e6) | {"cvxpy": 1e4}


class Method(NamedTuple):
    title: str
    model: Any
    to_use: bool = False  # or else it is a baseline, or a paper's method

    @property
    def takes_tables(self) -> bool:
        """Whether it encodes X itself."""
        inner = getattr(self.model, "estimator", self.model)
        return isinstance(inner, MetricEnsembleClassifier) or reads_tables(inner)


def choose_methods(problem: Problem, asked: Any) -> tuple[dict[str, Method], dict[str, str]]:
    """The methods to run, and the reason for leaving out each of the others.

    A mapping of names to estimators adds to the usual methods, and a list replaces them.
    """
    known = _known(problem)
    reasons = {name: _unsuited(name, method, problem) for name, method in known.items()}
    methods, left_out = {}, {}
    if asked is None or isinstance(asked, Mapping):
        slow = "slow on data of this size; methods= runs one all the same"
        reasons |= {name: reasons[name] or slow for name, most in MOST_WORK.items() if problem.work > most}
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
            raise ValueError(f"methods= takes names, and estimators with names of their own, not {entry!r}")
        methods[name] = _own(model, problem)
    if not methods:
        raise ValueError("methods= is empty")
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
    if not problem.constraints or getattr(last_step(model), "constraint", None) is not None:
        return Method(title, model, to_use=True)
    if hasattr(last_step(model), "constraint"):
        last_step(model := clone(model)).set_params(constraint=problem.constraints)
        return Method(title, model, to_use=True)
    return Method(f"{title}, cut by PluginClassifier", _cut(model, problem), to_use=True)


def _options(problem: Problem) -> dict[str, Any]:
    return {"metric": problem.metric, "pos_label": problem.pos_label, "random_state": problem.seed}


def _cut(model: Any, problem: Problem) -> PluginClassifier:
    return PluginClassifier(model, constraint=problem.constraints or None, **_options(problem))


def _known(problem: Problem) -> dict[str, Method]:
    options = _options(problem)
    unseeded: dict[str, Any] = {"metric": problem.metric, "pos_label": problem.pos_label}
    constrained: dict[str, Any] = options | {"constraint": problem.constraints or None}
    trees = HistGradientBoostingClassifier(random_state=problem.seed)
    boosting = Method(
        "Boosting with TunedThresholdClassifierCV", TunedThreshold(estimator=trees, lean=True, **options)
    )
    if problem.metric.response == "scores" or problem.pos_label is None:
        boosting = Method("HistGradientBoostingClassifier", trees)
    elif problem.constraints or problem.metric.price_columns:
        boosting = Method("Boosting, cut by PluginClassifier", _cut(trees, problem))
    utility: dict[str, Any] = unseeded | {"bound": _bound(problem) or "paper"}
    return {
        "ensemble": Method("MetricEnsembleClassifier", MetricEnsembleClassifier(**constrained), to_use=True),
        "metric": Method("MetricClassifier", MetricClassifier(**constrained), to_use=True),
        "plugin": Method("PluginClassifier", _cut(None, problem), to_use=True),
        "adaptive": Method("AdaptiveSurrogateClassifier", default_adaptive(**options)),
        **{
            name: Method(
                f"SurrogateUtilityClassifier, {name}", SurrogateUtilityClassifier(solver=name, **utility)
            )
            for name in ("newton", "gd", "bfgs", "cvxpy")
        },
        "erm": Method("ERM: a linear SVM", ERM(standardize=True, **unseeded)),
        "w-erm": Method("W-ERM: an SVM with a tuned cost", WeightedERM(standardize=True, **options)),
        "plug-in-20": Method(
            "Plug-in: the best of 20 thresholds", HoldOutThreshold(standardize=True, **options)
        ),
        "kar": Method("Kar et al.'s PRBEP surrogate", KarPRBEP(**options)),
        "logistic": Method("LogisticRegression", logistic(centre=not sparse.issparse(problem.X))),
        "tuner": Method("TunedThresholdClassifierCV", TunedThreshold(lean=True, **options)),
        "tuner-c": Method(
            "TunedThresholdClassifierCV, tuned C", TunedThreshold(tune_C=True, lean=True, **options)
        ),
        "boosting": boosting,
    }


def _unsuited(name: str, method: Method, problem: Problem) -> str:
    """Why a method does not suit the problem, or nothing if it does."""
    metric = problem.metric
    ranking = metric.response == "scores"
    is_plain = name in ("logistic", "boosting")
    is_general = name in TO_USE or (is_plain and problem.y.ndim == 1)
    cuts = ("plugin", "erm", "w-erm", "plug-in-20", "tuner", "tuner-c")
    unweighted = ("erm", "w-erm", "plug-in-20", "kar")
    objections = {
        "for two classes only": problem.pos_label is None and not is_general,
        "cannot honour a constraint": problem.constraints and not hasattr(method.model, "constraint"),
        "cannot honour a price for each row": metric.price_columns and not is_general,
        f"{metric.name} is a ranking metric, which no threshold changes": ranking and name in cuts,
        f"the surrogate utility does not cover {metric.name}": hasattr(method.model, "bound")
        and not _bound(problem),
        "for ranking metrics only": name == "kar" and not ranking,
        "cannot honour weights": "sample_weight" in problem.per_row and name in unweighted,
        "for dense data only": name == "boosting" and sparse.issparse(problem.X),
    }
    return next((reason for reason, holds in objections.items() if holds), "")


def _bound(problem: Problem) -> str | None:
    """The bound of the surrogate utility that covers the metric, if one does."""
    for bound in ("paper", "tight") if problem.pos_label is not None else ():
        with suppress(ValueError):
            SurrogateUtility(problem.metric, float(np.mean(problem.y == problem.pos_label)), bound)
            return bound
    return None
