"""The members of an ensemble, the default ones or the user's: how they are fitted, and their log-odds."""

import sys
from collections.abc import Callable
from functools import partial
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
from lfrac.ensemble.trees import Trees, boost
from lfrac.schema.views import Encoded
from lfrac.tuning import fitting
from lfrac.tuning.folds import Folds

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
    # Cuts at random places make a smooth boundary.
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
# A class of a few rows needs more rounds, finer cuts and less shrinkage.
FOR_CLASSES = {"num_iterations": 200, "max_bin": 255, "lambda_l2": 1.0}
MANY_ROWS = 100_000  # with more, the deep trees alone earn their time,
MANY_LABELS = 15  # and with more of these, the shallow ones
FOREST_RESOLUTION = 0.002  # a forest's vote of 0 or 1 is no certainty

Fit = Any  # Linear or Trees; or the user's classifier, or a list with one for each label


class Member(NamedTuple):
    """``fit(table, folds, n_jobs)`` gives the fits whose mean predicts, and the out-of-fold log-odds.

    Those are the folds' fits. If some rows train no fold, as under time splits, it is one fit to all rows.
    """

    name: str
    fit: Callable[[Encoded, Folds, int | None], tuple[list[Fit], Array]]


def default_members(folds: Folds, seed: int) -> list[Member]:
    """The linear member comes first."""
    goal, names = folds.goal, list(BOOSTING)
    if goal.target.kind == "labels" and len(goal.sample.priors) > MANY_LABELS:
        names = ["shallow trees"]
    elif goal.sample.normalised_weight[folds.rows].sum() > MANY_ROWS:
        names = ["deep trees"]
    changes = {"seed": seed} | (FOR_CLASSES if goal.target.exclusive else {})
    return [
        Member("linear", regress),
        *(Member(name, partial(boost, BOOSTING[name] | changes)) for name in names),
    ]


def given_members(estimators: Any, weighted: bool = True) -> list[Member]:
    """From a list of classifiers, or of (name, classifier). If ``weighted``, each must honour any weights."""
    if not isinstance(estimators, list | tuple) or not estimators:
        raise ValueError(
            f"estimators must be a list of classifiers, or of (name, classifier), not {estimators!r}."
        )
    members = []
    for given in estimators:
        name, model = given if isinstance(given, list | tuple) else (None, given)
        if not hasattr(model, "predict_proba") and not hasattr(model, "decision_function"):
            raise ValueError(
                f"{model!r} has neither predict_proba nor decision_function, so it cannot be blended."
            )
        members.append(Member(name or type(_last_step(model)).__name__, partial(_cross_fit, model, weighted)))
    return members


def fit_members(
    members: list[Member], table: Encoded, folds: Folds, n_jobs: int | None = None, verbose: bool = False
) -> tuple[list[list[Fit]], Array]:
    """Each member's fits to the folds' rows, and its out-of-fold log-odds: of shape (members, K, tested)."""
    found = []
    for member in (bar := tqdm(members, disable=not verbose, unit="member")):
        bar.set_postfix_str(member.name)
        found.append(member.fit(table, folds, n_jobs))
    return [fits for fits, _ in found], np.array([scores for _, scores in found])


def log_odds(members: list[list[Fit]], table: Encoded, flags: int, multilabel: bool) -> Array:
    """Of shape (members, K, n), where K is the number of ``flags``: 1 for two classes."""

    def of(fit: Fit) -> Array:
        if isinstance(fit, Linear | Trees):
            return fit.log_odds(table)
        return classifier_log_odds(fit, _input(fit, table), flags, multilabel)

    return np.array([sum(map(of, fits)) / len(fits) for fits in members])


def _cross_fit(
    model: Any, weighted: bool, table: Encoded, folds: Folds, n_jobs: int | None
) -> tuple[list[Fit], Array]:
    X, goal = _input(model, table), folds.goal
    if not (reads_tables(model) or sparse.issparse(X) or get_tags(model).input_tags.allow_nan):
        model = Pipeline([("fill", SimpleImputer(keep_empty_features=True)), ("model", model)])
    parts = folds.training_rows[:-1] if folds.train_on_every_row else folds.training_rows
    y, params = goal.target.codes(), fitting.weight_params(model, goal.sample.weight, weighted)
    with config_context(enable_metadata_routing=False):
        models = [fitting.unfitted(model, y) for _ in parts]
        fits = fitting.fit_each(models, [X] * len(parts), y, parts, [params] * len(parts), n_jobs)

    def held_out(fold: int, rows: Array) -> Array:
        multilabel = goal.target.kind == "labels"
        return classifier_log_odds(fits[fold], fitting.take(X, rows), len(goal.sample.priors), multilabel)

    return fits if folds.train_on_every_row else fits[-1:], folds.out_of_fold(held_out)


def classifier_log_odds(model: fitting.Model, X: Any, flags: int, multilabel: bool) -> Array:
    is_forest = isinstance(_last_step(model), RandomForestClassifier | ExtraTreesClassifier)
    least = FOREST_RESOLUTION if is_forest else fitting.LEAST_PROBABILITY
    p = fitting.probabilities(model, X, np.arange(max(flags, 2)), multilabel)
    return fitting.log_odds(p[-flags:], flags > 1 and not multilabel, least)


def _last_step(model: Any) -> Any:
    return model[-1] if isinstance(model, Pipeline) else model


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
