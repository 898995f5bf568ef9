"""Boosted trees by LightGBM, on all folds at once. They are kept as LightGBM's own model text."""

from dataclasses import dataclass, replace
from functools import cached_property
from threading import get_ident
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from lfrac._arrays import Array, Matrix, blocks
from lfrac.decisions.goals import Goal
from lfrac.linear.design import distinct_rows
from lfrac.schema.views import Encoded, View
from lfrac.tuning.fitting import log_odds
from lfrac.tuning.folds import Folds
from lfrac.tuning.refinement import held_out_loss

USUAL_ROWS = 5000  # the settings suit so many; more rows get more and longer steps, and larger leaves
LONGEST_STEP, MOST_ROUNDS = 0.3, 400
FEWEST_BINS, MOST_BINS = 15, 255  # for more features than rows, and for many rows
STAGE = 5  # rounds between two looks at the out-of-fold loss
WORTHWHILE = 0.996  # a stage must take the least loss so far below this share,
PATIENCE = 2  # and boosting ends when so many in a row have failed to
FEWEST_ENTRIES, MOST_SPARSE_COLUMNS = 5, 5000  # of a sparse matrix, only the fullest columns are split
GAP = -9.87654321e3  # stands for NaN while equal rows are found, as NaN equals nothing
END_OF_TREES = (
    "end of trees\n"  # the rest of a model's text is the settings, which versions spell differently
)

QUIET = {"verbosity": -1, "num_threads": 1}
COMMON = QUIET | {"deterministic": True, "force_col_wise": True, "min_data_in_bin": 1, "metric": "None"}


def _lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise ImportError(
            "LightGBM, which grows the ensemble's trees, could not be loaded. It needs the system's OpenMP: "
            "run `brew install libomp` on macOS, or `apt-get install libgomp1` on Debian and Ubuntu."
        ) from error
    return lightgbm


@dataclass(eq=False)
class Trees:
    """One fold's model: a text for each label, or else a single one."""

    texts: list[str]
    starts: Array  # the log-odds that the trees add to
    features: Array  # those of the dense view that the trees were given

    def __getstate__(self) -> dict[str, Any]:
        return {"texts": self.texts, "starts": self.starts, "features": self.features}

    @cached_property
    def _boosters(self) -> list[Any]:
        return [_lightgbm().Booster(model_str=text) for text in self.texts]

    def log_odds(self, table: Encoded) -> Array:
        X = _given(table.dense.matrix, self.features)
        found = [booster.predict(X, raw_score=True, **QUIET) for booster in self._boosters]
        return np.column_stack(found).T + self.starts[:, None]

    def terms(self, table: Encoded) -> tuple[list[View], Array]:
        """For each class or label, the features' Shapley values; and the log-odds that they add to."""
        X, sources = _given(table.dense.matrix, self.features), table.dense.sources[self.features]
        parts: list[Matrix] = []
        for booster in self._boosters:
            found = booster.predict(X, pred_contrib=True, **QUIET)
            if isinstance(found, np.ndarray):
                parts += np.hsplit(found, booster.num_model_per_iteration())
            else:
                parts += map(sparse.csr_array, found if isinstance(found, list) else [found])
        means = np.array([part[0, len(sources)] for part in parts])
        return [View(part[:, :-1], sources) for part in parts], self.starts + means


def _given(X: Matrix, features: Array) -> Matrix:
    return sparse.csr_matrix(X[:, features]) if sparse.issparse(X) else X


def _without_nan(X: Matrix) -> Matrix:
    return X if sparse.issparse(X) or not np.isnan(X).any() else np.where(np.isnan(X), GAP, X)


def _fullest(X: Matrix) -> Array:
    entries = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    count = np.clip(np.sum(entries >= FEWEST_ENTRIES), 1, MOST_SPARSE_COLUMNS)
    return np.sort(np.argsort(-entries, kind="stable")[:count])


class Fold(NamedTuple):
    """A fold's rows, by their places among the distinct ones."""

    train: Array
    weight: Array
    test: Array
    order: Array  # of each of the fold's test rows, in ``test``


def boost(
    settings: dict[str, Any], table: Encoded, folds: Folds, n_jobs: int | None
) -> tuple[list[Trees], Array]:
    """The fits, and the out-of-fold log-odds.

    Equal rows are merged, in an order that their contents decide. So a weight of 2 is the row twice.
    """
    goal, X = folds.goal, table.dense.matrix
    rows = np.union1d(folds.rows, folds.tested)
    X = X if len(rows) == X.shape[0] else X[rows]
    first, inverse = distinct_rows(_without_nan(X), goal.strata()[rows])
    places = np.zeros(len(goal.y), np.intp)
    places[rows] = inverse
    features = _fullest(X[first]) if sparse.issparse(X) else np.arange(X.shape[1])
    settings = _for_size(
        COMMON | settings, len(first), len(features), goal.sample.normalised_weight[rows].sum()
    )
    binned = (
        _lightgbm().Dataset(_given(X[first], features), np.zeros(len(first)), params=settings).construct()
    )
    del X, table.dense  # the bins take its place, and the folds need the memory

    def fold(train: Array, test: Array) -> Fold:
        weight = np.bincount(places[train], goal.sample.normalised_weight[train]) / _unit(goal)
        return Fold(np.flatnonzero(weight), weight[weight > 0], *np.unique(places[test], return_inverse=True))

    parts = [fold(*pair) for pair in folds.splits]
    texts, starts, scores = [], [], []
    with Parallel(n_jobs, require="sharedmem") as parallel:
        for flags in [slice(None)] if goal.target.exclusive else blocks(len(goal.sample.priors), 1):
            truth = goal.target.truth[flags, rows[first]]
            runs = [Run(binned, settings, truth, part) for part in parts]
            judge = _only(flags, folds.held_out)
            rounds, found = _stopped_together(runs, judge, settings["num_iterations"], parallel)
            if not folds.train_on_every_row:
                runs = [Run(binned, settings, truth, fold(folds.rows, folds.rows[:1])).grown(rounds)]
            texts.append([run.text(rounds) for run in runs])
            starts.append([run.start for run in runs])
            scores.append(found)
    by_fold = zip(zip(*texts, strict=True), np.hstack(starts), strict=True)
    return [Trees(list(own), start, features) for own, start in by_fold], np.vstack(scores)


def regression_trees(
    settings: dict[str, Any], table: Encoded, rows: Array, values: Array, weight: Array
) -> Trees:
    """Boost trees for these values on some rows. The result's ``log_odds`` then estimate the values."""
    X, settings = table.dense.matrix[rows], COMMON | settings
    features = _fullest(X) if sparse.issparse(X) else np.arange(X.shape[1])
    data = _lightgbm().Dataset(_given(X, features), values[rows], weight=weight[rows] / weight[rows].mean())
    text, end, _ = _lightgbm().train(settings, data).model_to_string().partition(END_OF_TREES)
    return Trees([text + end], np.zeros(1), features)


def _unit(goal: Goal) -> float:
    """The mass of one row of the rarer side, if that is below 1. Or the ridge would outweigh all of them."""
    positives = goal.target.truth @ goal.sample.normalised_weight
    rarer = np.minimum(positives, goal.sample.normalised_weight.sum() - positives)
    grains = np.where(positives == rarer, *goal.sample.weight_per_observation)
    return min(rarer.sum() / (rarer / grains).sum(), 1.0) if rarer.any() else 1.0


def _only(flags: slice, goal: Goal) -> Goal:
    return replace(goal, sample=replace(goal.sample, target=goal.target.having(goal.target.truth[flags])))


def _for_size(settings: dict[str, Any], distinct: int, width: int, mass: float) -> dict[str, Any]:
    growth = max(mass / USUAL_ROWS, 1)
    return settings | {
        "num_iterations": int(min(settings["num_iterations"] * growth, MOST_ROUNDS)),
        "learning_rate": min(settings["learning_rate"] * growth**0.3, LONGEST_STEP),
        "min_data_in_leaf": int(min(settings["min_data_in_leaf"] * growth**0.5, distinct // 20)),
        "lambda_l2": settings["lambda_l2"] * growth**0.5,
        "max_bin": FEWEST_BINS if width > distinct else settings["max_bin"] if growth < 2 else MOST_BINS,
    }


class Run:
    """Boosting on one fold, for one label or for all the classes."""

    def __init__(self, binned: Any, settings: dict[str, Any], truth: Array, fold: Fold) -> None:
        self.exclusive, self.order = len(truth) > 1, fold.order
        self.thread, self.lengths = get_ident(), [0]
        priors = (truth[:, fold.train] @ fold.weight + 1e-2) / (fold.weight.sum() + 2e-2)
        self.start = log_odds(priors, self.exclusive)
        labels = truth.argmax(axis=0) if self.exclusive else truth[0]

        def subset(rows: Array) -> Any:
            data = binned.subset(rows).construct().set_label(labels[rows].astype(float))
            return data.set_init_score(self.start.repeat(len(rows)))

        loss = {"objective": "multiclass" if self.exclusive else "binary", "num_class": len(truth)}
        self.booster = _lightgbm().Booster(settings | loss, subset(fold.train).set_weight(fold.weight))
        self.booster.add_valid(subset(fold.test), "test")

    def grown(self, rounds: int) -> "Run":
        if get_ident() != self.thread:  # each thread has its own verbosity, which only a setting changes
            _lightgbm().Dataset(np.zeros((1, 1)), params=QUIET).construct()
        for _ in range(rounds):
            self.booster.update()
            self.lengths.append(self.booster.current_iteration())  # a round without a split adds no tree
        return self

    def held_out(self) -> Array:
        """The log-odds of the test rows, which LightGBM keeps up to date but shows only to a metric."""
        shown = []

        def look(p: Array, _: Any) -> tuple[str, float, bool]:
            shown.append(log_odds(np.atleast_2d(p.T), self.exclusive, least=1e-15))
            return "", 0.0, False

        self.booster.eval_valid(look)
        return shown[0][:, self.order]

    def text(self, rounds: int) -> str:
        trees, end, _ = self.booster.model_to_string(self.lengths[rounds]).partition(END_OF_TREES)
        return trees + end


def _stopped_together(runs: list[Run], goal: Goal, most: int, parallel: Parallel) -> tuple[int, Array]:
    """The rounds of least pooled loss, and their scores. No fold is stopped by its own test rows."""
    least, idle = np.inf, 0
    for rounds in range(STAGE, most + 1, STAGE):
        parallel(delayed(run.grown)(STAGE) for run in runs)
        scores = np.hstack([run.held_out() for run in runs])
        loss = held_out_loss(goal.sample, scores)
        idle = 0 if loss < WORTHWHILE * least else idle + 1
        if loss < least:
            least, best = loss, (rounds, scores)
        if idle == PATIENCE:
            break
    return best
