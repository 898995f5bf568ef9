"""The methods, and which of them suit a problem."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline

from lfrac._checks import choice
from lfrac._messages import option
from lfrac.adaptive.classifier import default_adaptive
from lfrac.comparison.problem import Problem
from lfrac.decisions.constraints import as_list
from lfrac.ensemble.classifier import MetricEnsembleClassifier
from lfrac.ensemble.members import reads_tables
from lfrac.studies.baselines import ERM, HoldOutThreshold, KarPRBEP, TunedThreshold, WeightedERM, logistic
from lfrac.tuning.base import TunedClassifier
from lfrac.tuning.fitting import last_step
from lfrac.tuning.linear import MetricClassifier
from lfrac.tuning.plugin import PluginClassifier
from lfrac.utility.bound import SurrogateUtility
from lfrac.utility.classifier import SurrogateUtilityClassifier


class Method(NamedTuple):
    title: str
    model: Any
    to_use: bool = False  # or else it is a baseline, or a paper's method
    objections: Any = ()  # why it does not suit the problem
    unused: Any = None  # The comparisons that earlier releases pickled have a fifth field.

    def encoders(self, problem: Problem) -> list[Any]:
        """Return the problem's encoder if the model needs it, and else nothing."""
        inner = getattr(self.model, "estimator", self.model)
        takes_tables = isinstance(inner, MetricEnsembleClassifier) or reads_tables(inner)
        return [] if problem.encoder is None or takes_tables else [problem.encoder]

    def pipeline(self, problem: Problem, *first_steps: Any) -> Any:
        """Return the unfitted model, after the encoder if it needs that. A model alone is no Pipeline."""
        steps = clone([*first_steps, *self.encoders(problem), self.model], safe=False)
        return make_pipeline(*steps) if len(steps) > 1 else steps[0]


def choose_methods(problem: Problem, asked: Any) -> tuple[dict[str, Method], dict[str, str]]:
    """Return the methods to run, and the reason for leaving out any of the default ones.

    A mapping of names to estimators adds to the default methods, and a list replaces them.
    """
    known, left_out = _known(problem), {}
    if isinstance(asked, Mapping | None):
        peer = "logistic" if known["tuner"].objections else "tuner"
        defaults = ["ensemble", "metric", "plugin", peer, "boosting"]
        left_out = {name: known[name].objections[0] for name in defaults if known[name].objections}
        asked = [name for name in defaults if name not in left_out] + list((asked or {}).items())
    methods = {}
    for entry in asked if isinstance(asked, list | tuple) else [asked]:
        if isinstance(entry, str):
            choice(entry, "method", known)
            if known[entry].objections:
                raise ValueError(f"the method {entry} cannot run: {known[entry].objections[0]}")
            methods[entry] = known[entry]
            continue
        name, model = entry if isinstance(entry, tuple) else (type(last_step(entry)).__name__, entry)
        if isinstance(model, type) or not hasattr(model, "fit") or name in methods | left_out:
            raise ValueError(
                f"{option('methods')} takes names, and estimators with names of their own, not {entry!r}"
            )
        methods[name] = _own(model, problem)
    if not methods:
        raise ValueError(f"{option('methods')} is empty")
    return methods, left_out


def _own(model: Any, problem: Problem) -> Method:
    """Under a constraint, a user's estimator must meet it too, or its value would mean nothing."""
    model = clone(model, safe=False)
    last = last_step(model)
    title = type(last).__name__
    if isinstance(last, TunedClassifier) and problem.constraints:
        last.set_params(constraint=as_list(last.constraint) + problem.constraints)
    elif problem.constraints:
        title, model = f"{title} in PluginClassifier", plugin(model, problem)
    return Method(title, model, to_use=True)


def plugin(model: Any, problem: Problem) -> PluginClassifier:
    """Give any classifier the best threshold for the problem."""
    return PluginClassifier(
        model,
        problem.metric,
        pos_label=problem.pos_label,
        constraint=problem.constraints or None,
        random_state=problem.seed,
    )


def _objection(holds: Any, reason: str) -> list[str]:
    return [reason] if holds else []


def _known(problem: Problem) -> dict[str, Method]:
    metric, sample, bound = problem.metric, problem.goal.sample, _bound(problem)
    is_sparse = sparse.issparse(problem.X)
    labels = _objection(problem.y.ndim == 2, "it takes no matrix of labels")
    classes = _objection(problem.pos_label is None, "it is for two classes only")
    constraint = _objection(problem.constraints, "it cannot honour a constraint")
    prices = _objection(metric.priced, "it cannot honour a price for each row")
    weights = _objection(sample.weight is not None, "it cannot honour weights")
    ranking = _objection(metric.ranks, f"{metric} is a ranking metric, which no threshold changes")
    decisions = _objection(not metric.ranks, "it is for ranking metrics only")
    uncovered = _objection(not bound, f"the surrogate utility does not cover {metric}")
    dense = _objection(is_sparse, "it is for dense data only")
    plain = classes + constraint + prices  # These rule out the papers' methods and scikit-learn's tuner.
    no_tuner = plain + ranking
    no_svm = no_tuner + weights
    timed = _objection(sample.time is not None, "its folds cannot go forward in time")

    unseeded: dict[str, Any] = {"metric": metric, "pos_label": problem.pos_label}
    options: dict[str, Any] = unseeded | {"random_state": problem.seed}
    ours: dict[str, Any] = options | {"constraint": problem.constraints or None}
    paper: dict[str, Any] = options | {"standardize": True}
    tuner = partial(TunedThreshold, lean=True, **options)

    linear = logistic(centre=not is_sparse)
    # Boosting would stop early by a random part of its rows, which neither groups nor time allow.
    trees = HistGradientBoostingClassifier(
        early_stopping=False if sample.is_clustered else "auto", random_state=problem.seed
    )
    if classes or ranking:
        title, boosting = "HistGradientBoostingClassifier", trees
    elif no_tuner or timed:
        title, boosting = "Boosting in PluginClassifier", plugin(trees, problem)
    else:
        title, boosting = "Boosting with TunedThresholdClassifierCV", tuner(estimator=trees)

    methods = {
        "ensemble": Method("MetricEnsembleClassifier", MetricEnsembleClassifier(**ours), True),
        "metric": Method("MetricClassifier", MetricClassifier(**ours), True),
        "plugin": Method("PluginClassifier", plugin(None, problem), True, ranking),
        "tuner": Method("TunedThresholdClassifierCV", tuner(), False, no_tuner),
        "logistic": Method("LogisticRegression", linear, False, labels + constraint),
        "boosting": Method(title, boosting, False, labels + dense),
        "tuner-c": Method("TunedThresholdClassifierCV, tuned C", tuner(tune_C=True), False, no_tuner + timed),
        "adaptive": Method("AdaptiveSurrogateClassifier", default_adaptive(**options), False, plain),
        "erm": Method("ERM: a linear SVM", ERM(standardize=True, **unseeded), False, no_svm),
        "w-erm": Method("W-ERM: an SVM with a tuned cost", WeightedERM(**paper), False, no_svm),
        "plug-in-20": Method("Plug-in: the best of 20 thresholds", HoldOutThreshold(**paper), False, no_svm),
        "kar": Method(
            "Kar et al.'s PRBEP surrogate", KarPRBEP(**options), False, plain + decisions + weights
        ),
    }
    if timed:
        methods["tuner"] = Method(
            "LogisticRegression in PluginClassifier", plugin(linear, problem), False, no_tuner
        )
    for solver in ("newton", "gd", "bfgs", "cvxpy"):
        model = SurrogateUtilityClassifier(solver=solver, bound=bound, **unseeded)
        methods[solver] = Method(f"SurrogateUtilityClassifier, {solver}", model, False, plain + uncovered)
    return methods


def _bound(problem: Problem) -> str:
    """Name the bound of the surrogate utility that covers the metric, if one does."""
    for bound in ("paper", "tight"):
        with suppress(ValueError):
            SurrogateUtility(problem.goal.metric, float(problem.goal.y.mean()), bound)
            return bound
    return ""
