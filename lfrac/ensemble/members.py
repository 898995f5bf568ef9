"""The members of an ensemble, the default ones or the user's: how they are fitted, and their log-odds."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from tqdm import tqdm

from lfrac._arrays import Array
from lfrac.ensemble.linear import Linear, regress
from lfrac.ensemble.trees import Trees, bin_rows, boost
from lfrac.schema.views import Encoded
from lfrac.tuning import fitting
from lfrac.tuning.folds import Folds
from lfrac.tuning.smoothing import soft_flags

# Three unlike kinds of boosting, in LightGBM's words. The out-of-fold loss may stop each one sooner.
BOOSTING: dict[str, dict[str, Any]] = {
    # Each tree sees few columns, so that many weak effects add up.
    "shallow trees": {
        "num_iterations": 60,
        "learning_rate": 0.15,
        "num_leaves": 16,
        "feature_fraction": 0.3,
        "min_data_in_leaf": 10,
        "lambda_l2": 3.0,
        "max_bin": 63,
    },
    # These find small pockets that only several columns together mark out.
    "deep trees": {
        "num_iterations": 60,
        "learning_rate": 0.12,
        "num_leaves": 32,
        "feature_fraction": 0.7,
        "min_data_in_leaf": 2,
        "lambda_l2": 1.0,
        "max_bin": 127,
    },
    # Splits at random places make a smooth boundary.
    "random trees": {
        "num_iterations": 200,
        "learning_rate": 0.14,
        "num_leaves": 32,
        "extra_trees": True,
        "feature_fraction_bynode": 0.5,
        "min_data_in_leaf": 3,
        "lambda_l2": 1.0,
        "max_bin": 63,
    },
}
# A class of a few rows needs more rounds, finer bins and less shrinkage. A full Newton step may overshoot.
FOR_CLASSES = {"num_iterations": 200, "max_bin": 255, "max_delta_step": 3.0}
FOR_CLASSES_BY_MEMBER: dict[str, dict[str, Any]] = {
    # A class may be set apart by several columns together, which a tree of few columns seldom has.
    "shallow trees": {
        "num_leaves": 8,
        "feature_fraction": 1.0,
        "feature_fraction_bynode": 0.7,
        "lambda_l2": 0.1,
    },
    # The common classes' loss would stop these before they know the rare ones. The blend mends their scale.
    "deep trees": {"min_rounds": 80, "lambda_l2": 0.3},
    "random trees": {},
}
MANY_LABELS = 15  # with more, the shallow trees alone earn their time
FOREST_RESOLUTION = 0.002  # a forest's vote of 0 or 1 is no certainty

Fit = Any  # Linear or Trees; or the user's classifier, or a list with one for each label


class Member(NamedTuple):
    """``fit(table, folds, n_jobs, errors)`` gives the fits whose mean predicts, and the out-of-fold log-odds.

    ``errors`` says how far the earlier members' probability is from each row's label. The fits are those of
    the folds or, if some rows train no fold, as under time splits, one fit to all rows.
    """

    name: str
    fit: Callable[[Encoded, Folds, int | None, Array], tuple[list[Fit], Array]]


def default_members(folds: Folds, seed: int) -> list[Member]:
    """The linear member comes first."""
    goal, members = folds.goal, [Member("linear", regress)]
    binner = cache(partial(bin_rows, folds))  # members with as many bins share them
    many_labels = goal.target.kind == "labels" and len(goal.sample.priors) > MANY_LABELS
    for place, name in enumerate(["shallow trees"] if many_labels else BOOSTING):
        changes = FOR_CLASSES | FOR_CLASSES_BY_MEMBER[name] if goal.target.exclusive else {}
        settings = BOOSTING[name] | changes | {"seed": seed ^ place}
        members.append(Member(name, partial(boost, settings, binner)))
    return members


def given_members(estimators: Any, weighted: bool = True) -> list[Member]:
    """From a list of classifiers, or of (name, classifier). If ``weighted``, each must honour any weights."""
    if not isinstance(estimators, list | tuple) or not estimators:
        raise ValueError(
            f"estimators must be a list of classifiers, or of (name, classifier), not {estimators!r}."
        )
    members = []
    for given in estimators:
        name, model = given if isinstance(given, list | tuple) else (None, given)
        fitting.require_classifier(model)
        if not hasattr(model, "predict_proba") and not hasattr(model, "decision_function"):
            raise ValueError(
                f"{model!r} has neither predict_proba nor decision_function, so it cannot be blended."
            )
        members.append(
            Member(name or type(fitting.last_step(model)).__name__, partial(_cross_fit, model, weighted))
        )
    return members


def fit_members(
    members: list[Member], table: Encoded, folds: Folds, n_jobs: int | None = None, verbose: bool = False
) -> tuple[list[list[Fit]], Array]:
    """Each member's fits to the folds' rows, and its out-of-fold log-odds: of shape (members, K, tested)."""
    fits, scores, sample = [], [], folds.goal.sample
    p = sample.priors[:, None].repeat(len(sample), axis=1)  # by the members so far, or else the prior
    for member in (bar := tqdm(members, disable=not verbose, unit="member")):
        bar.set_postfix_str(member.name)
        own, out_of_fold = member.fit(table, folds, n_jobs, np.abs(sample.target.truth - p).max(axis=0))
        fits.append(own)
        scores.append(out_of_fold)
        p[:, folds.tested] = soft_flags(np.mean(scores, axis=0), sample.target.exclusive)
    return fits, np.array(scores)


def log_odds(members: list[list[Fit]], table: Encoded, flags: int, multilabel: bool) -> Array:
    """Of shape (members, K, n), where K is the number of ``flags``: 1 for two classes."""

    def of(fit: Fit) -> Array:
        if isinstance(fit, Linear | Trees):
            return fit.log_odds(table)
        return classifier_log_odds(fit, _input(fit, table), flags, multilabel)

    return np.array([sum(map(of, fits)) / len(fits) for fits in members])


def _cross_fit(
    model: Any, weighted: bool, table: Encoded, folds: Folds, n_jobs: int | None, errors: Array
) -> tuple[list[Fit], Array]:
    X, goal = _input(model, table), folds.goal
    if not (reads_tables(model) or sparse.issparse(X) or get_tags(model).input_tags.allow_nan):
        model = Pipeline([("fill", SimpleImputer(keep_empty_features=True)), ("model", model)])
    parts = folds.training_rows[:-1] if folds.train_on_every_row else folds.training_rows
    weight = goal.sample.weight_in_rows
    y, params = goal.target.codes(), fitting.weight_params(model, weight, weighted)
    with config_context(enable_metadata_routing=False):
        fits = fitting.fit_each(model, X, y, parts, params, n_jobs)

    def held_out(fold: int, rows: Array) -> Array:
        multilabel = goal.target.kind == "labels"
        return classifier_log_odds(fits[fold], fitting.take(X, rows), len(goal.sample.priors), multilabel)

    return fits if folds.train_on_every_row else fits[-1:], folds.out_of_fold(held_out)


def classifier_log_odds(model: fitting.Model, X: Any, flags: int, multilabel: bool) -> Array:
    is_forest = isinstance(fitting.last_step(model), RandomForestClassifier | ExtraTreesClassifier)
    least = FOREST_RESOLUTION if is_forest else fitting.LEAST_PROBABILITY
    p = fitting.probabilities(model, X, np.arange(max(flags, 2)), multilabel)
    return fitting.log_odds(p[-flags:], flags > 1 and not multilabel, least)


def _input(model: fitting.Model, table: Encoded) -> Any:
    return table.table if reads_tables(model) else table.dense.matrix


def reads_tables(model: fitting.Model) -> bool:
    """Whether it is a pipeline that begins with "passthrough", a ColumnTransformer or a step of skrub."""
    if isinstance(model, list):
        return any(map(reads_tables, model))
    if not isinstance(model, Pipeline):
        return False
    skrub = vars(sys.modules["skrub"]).values() if "skrub" in sys.modules else ()
    readers = (ColumnTransformer, *(kind for kind in skrub if isinstance(kind, type)))
    return model[0] == "passthrough" or isinstance(model[0], readers)
