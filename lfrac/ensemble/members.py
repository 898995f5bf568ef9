"""The members of an ensemble: the default ones, which suit the input, or the user's."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler

from lfrac._arrays import Array, Matrix
from lfrac.decisions.goals import Goal
from lfrac.ensemble.bins import Bins
from lfrac.ensemble.encoding import with_gaps_filled
from lfrac.linear.design import distinct_rows
from lfrac.linear.scikit import inverse_ridge
from lfrac.tuning import fitting
from lfrac.tuning.fitting import Model

USUAL_ROWS = 5000  # the settings suit so many; with more, boosting takes longer steps and no more of them
MOST_TREE_ROWS = 50_000  # each extra tree sees at most so many
MOST_DENSE_COLUMNS = 300  # the trees get the fullest columns of a sparse matrix
MOST_LABELS = 15  # with more, the members that need a costly model for each label are left out
LANDMARKS = 150  # the rows whose likeness to a row is the kernel member's features
ROUNDS = (25, 45, 70, 110, 170, 260, 400)
INVERSE_RIDGES = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)  # scikit-learn's C
FOREST_RESOLUTION = 0.002  # a forest's vote of 0 or 1 is no certainty


class Member(NamedTuple):
    """``path`` lists ever more flexible settings. All folds follow it while their pooled loss falls."""

    name: str
    model: Any
    path: tuple[dict[str, Any], ...] = ({},)


def default_members(X: Matrix, goal: Goal, rows: int, seed: int) -> list[Member]:
    """For so many rows, encoded like X."""
    boosting = HistGradientBoostingClassifier(
        learning_rate=min(0.08 * max(rows / USUAL_ROWS, 1) ** 0.3, 0.3),
        max_leaf_nodes=16,
        max_features=0.4,
        l2_regularization=3.0,
        min_samples_leaf=int(np.clip(rows // 20, 1, 10)),
        max_bins=63 if rows <= USUAL_ROWS else 255,
        early_stopping=False,
        warm_start=True,
        random_state=seed,
    )
    if goal.target.kind == "classes":  # a class of a few rows needs a say, finer cuts and less shrinkage
        boosting.set_params(class_weight="balanced", l2_regularization=0.3, max_bins=255, max_features=0.7)
    trees = ExtraTreesClassifier(
        30,
        min_samples_leaf=2 if rows > 100 else 1,
        max_features=0.4 if X.shape[1] <= 100 else "sqrt",
        random_state=seed,
    )
    if rows > MOST_TREE_ROWS:
        trees.set_params(bootstrap=True, max_samples=MOST_TREE_ROWS // 2)
    members = [
        Member("extra trees", _on_dense_columns(X, goal.mass, trees)),
        Member("linear", _linear(X), _ridges(0)),
    ]
    if goal.target.kind == "labels" and len(goal.priors) > MOST_LABELS:
        return members
    binned = _on_dense_columns(X, goal.mass, boosting)
    binned.steps.insert(-1, ("bins", Bins(boosting.max_bins, boosting.class_weight)))
    members.insert(0, Member("boosting", binned, tuple({"model__max_iter": n} for n in ROUNDS)))
    if not sparse.issparse(X) and LANDMARKS < rows <= MOST_TREE_ROWS:
        kernel = _linear(X)
        kernel.steps.insert(
            -1, ("kernel", Nystroem(n_components=min(LANDMARKS, rows // 2), random_state=seed))
        )
        members.append(Member("kernel", kernel, _ridges(2)))
    return members


def _ridges(first: int) -> tuple[dict[str, Any], ...]:
    return tuple(inverse_ridge(C, "model__") for C in INVERSE_RIDGES[first:])


def _linear(X: Matrix) -> Pipeline:
    """Dense columns are standardised, and their tails are pulled in."""
    model = ("model", LogisticRegression(max_iter=300, warm_start=True))
    if sparse.issparse(X):
        return Pipeline([("scale", MaxAbsScaler()), model])
    fill = SimpleImputer(add_indicator=True, keep_empty_features=True)
    return Pipeline(
        [("fill", fill), ("scale", StandardScaler()), ("squash", FunctionTransformer(np.arcsinh)), model]
    )


def _on_dense_columns(X: Matrix, mass: Array, model: Any) -> Pipeline:
    if not sparse.issparse(X):
        return Pipeline([("model", model)])
    fullest = np.argsort(-((X != 0).T @ mass), kind="stable")[:MOST_DENSE_COLUMNS]
    dense = ColumnTransformer([("fullest", "passthrough", np.sort(fullest))], sparse_threshold=0)
    return Pipeline([("start", "passthrough"), ("dense", dense), ("model", model)])


class Sample(NamedTuple):
    rows: Array
    weight: Array | None  # of all the given rows


def spelled_out(X: Matrix, goal: Goal, rows: Array) -> Sample:
    """The rows in an order that their contents decide, each as often as a small whole weight says.

    To a tree, a row of weight 2 is not quite the row twice, and the order matters. After this neither does.
    """
    numbers = X[rows] if sparse.issparse(X) else np.nan_to_num(X[rows], copy=False)
    rows = rows[
        np.argsort(distinct_rows(numbers, replace(goal, amounts=None).on(rows).kinds())[1], kind="stable")
    ]
    mass = goal.mass[rows]
    if (mass % 1).any() or mass.sum() > max(2 * len(rows), USUAL_ROWS):
        return Sample(rows, goal.weight)
    return Sample(rows.repeat(mass.astype(int)), None)


def given_members(estimators: Any, X: Matrix) -> list[Member]:
    """From a list of classifiers, or of (name, classifier)."""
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
        name = name or type(model[-1] if isinstance(model, Pipeline) else model).__name__
        members.append(Member(name, model if sparse.issparse(X) else with_gaps_filled(model)))
    return members


def log_odds(model: Model, X: Any, classes: int, multilabel: bool) -> Array:
    """A member's scores, of shape (K, n): one row for two classes."""
    exclusive = not multilabel and classes > 2
    last = model[-1] if isinstance(model, Pipeline) else model
    least = FOREST_RESOLUTION if "Trees" in type(last).__name__ or "Forest" in type(last).__name__ else 1e-6
    p = fitting.probabilities(model, X, np.arange(classes), multilabel)
    return fitting.log_odds(p if multilabel or exclusive else p[1:], exclusive, least)
