"""Boosted trees by LightGBM, on all folds at once. They are kept as LightGBM's own model text."""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse

from lfrac._arrays import Array, Matrix, blocks, generator
from lfrac.decisions.sample import Sample
from lfrac.linear.design import distinct_rows
from lfrac.schema.views import Encoded, View
from lfrac.tuning.fitting import log_odds, take
from lfrac.tuning.folds import Folds
from lfrac.tuning.refinement import held_out_loss

USUAL_ROWS = 5000  # the settings suit so many; of more rows, each fold learns from a sample
OVERSAMPLING = 6.0  # how much the sample favours the rows that the earlier members get wrong
MAX_LEARNING_RATE, MAX_ROUNDS = 0.3, 400
MIN_BINS, MAX_BINS = 15, 255  # for more features than rows, and for many rows
STAGE = 5  # rounds between two looks at the out-of-fold loss
WORTHWHILE = 0.996  # a stage must take the least loss so far below this fraction of it,
PATIENCE, MAX_PATIENCE = 2, 4  # and boosting ends when so many in a row have failed to
FULL_STEPS = 4  # a fit to all rows takes at least so many, each made of 1/learning_rate rounds
MIN_ENTRIES, MAX_SPARSE_COLUMNS = 5, 5000  # of a sparse matrix, only the fullest columns are split
MISSING = -9.87654321e3  # stands for NaN while equal rows are found, as NaN equals nothing
# The rest of a model's text is the settings, which each version of LightGBM writes differently.
END_OF_TREES = "end of trees\n"

COMMON = {
    "verbosity": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,  # or the bins would depend on the size of a member's leaves
    "metric": "None",
}


def _lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise ImportError(
            "LightGBM, which grows the ensemble's trees, could not be loaded. It needs the system's OpenMP: "
            "run `brew install libomp` on macOS, or `apt-get install libgomp1` on Debian and Ubuntu."
        ) from error
    return lightgbm


def _configure(**settings: Any) -> None:
    """LightGBM keeps the last settings that it was given, and has no other way to change them."""
    _lightgbm().Dataset(np.arange(100.0)[:, None], params=settings).construct()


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
        _configure(num_threads=1)  # or the text is read on OpenMP's threads, which hang after a fork
        return [_lightgbm().Booster(model_str=text) for text in self.texts]

    def log_odds(self, table: Encoded) -> Array:
        X = _given(table.dense.matrix, self.features)
        found = [booster.predict(X, raw_score=True, num_threads=1) for booster in self._boosters]
        return np.column_stack(found).T + self.starts[:, None]

    def terms(self, table: Encoded) -> tuple[list[View], Array]:
        """For each class or label, the features' Shapley values; and the log-odds that they add to."""
        X, sources = _given(table.dense.matrix, self.features), table.dense.sources[self.features]
        parts: list[Matrix] = []
        for booster in self._boosters:
            found = booster.predict(X, pred_contrib=True, num_threads=1)
            if isinstance(found, np.ndarray):
                parts += np.hsplit(found, booster.num_model_per_iteration())
            else:
                parts += map(sparse.csr_array, found if isinstance(found, list) else [found])
        means = np.array([part[0, len(sources)] for part in parts])
        return [View(part[:, :-1], sources) for part in parts], self.starts + means


def _given(X: Matrix, features: Array) -> Matrix:
    """The way through COO sums repeated entries, of which LightGBM would read only one."""
    return sparse.csr_matrix(X[:, features].tocoo()) if sparse.issparse(X) else X


def _without_nan(X: Matrix) -> Matrix:
    return X if sparse.issparse(X) or not np.isnan(X).any() else np.where(np.isnan(X), MISSING, X)


def _fullest(X: Matrix) -> Array:
    """The features that the trees are given."""
    if not sparse.issparse(X):
        return np.arange(X.shape[1])
    entries = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    count = np.clip(np.sum(entries >= MIN_ENTRIES), 1, MAX_SPARSE_COLUMNS)
    return np.sort(np.argsort(-entries, kind="stable")[:count])


class Fold(NamedTuple):
    """A fold's rows, by their places among the distinct ones."""

    train: Array
    weight: Array
    test: Array
    order: Array  # of each of the fold's test rows, in ``test``


class Binned(NamedTuple):
    """The distinct rows, in an order that their contents decide. So a weight of 2 is the row twice."""

    dataset: Any
    features: Array
    first: Array  # a given row for each distinct one
    places: Array  # of each given row, among the distinct ones


def _threads(n_jobs: int | None) -> Executor:
    """Each thread has its own verbosity. LightGBM learns only on ours, so the user's keeps its messages."""
    return ThreadPoolExecutor(effective_n_jobs(n_jobs), initializer=partial(_configure, **COMMON))


def bin_rows(folds: Folds, table: Encoded, bins: int) -> Binned:
    X, rows = table.dense.matrix, np.union1d(folds.rows, folds.tested)
    del table.dense  # the bins will take its place, and the folds need the memory
    X = take(X, rows)
    first, inverse = distinct_rows(_without_nan(X), folds.goal.strata()[rows])
    places = np.zeros(len(folds.goal.y), np.intp)
    places[rows] = inverse
    X = X[first]
    features = _fullest(X)
    settings = COMMON | {"max_bin": MIN_BINS if len(features) > len(first) else bins}
    dataset = _lightgbm().Dataset(_given(X, features), np.zeros(len(first)), params=settings)
    with _threads(1) as pool:
        return Binned(pool.submit(dataset.construct).result(), features, rows[first], places)


def boost(
    settings: dict[str, Any],
    binner: Callable[[Encoded, int], Binned],
    table: Encoded,
    folds: Folds,
    n_jobs: int | None,
    errors: Array,
) -> tuple[list[Trees], Array]:
    """The fits, and the out-of-fold log-odds. ``errors`` has each row's under the earlier members."""
    sample, rng = folds.goal.sample, generator(settings["seed"])
    bins = min(settings["max_bin"] * max(sample.normalised_weight.sum() / USUAL_ROWS, 1), MAX_BINS)
    dataset, features, first, places = binner(table, round(bins))
    weights = sample.normalised_weight / _unit(sample)
    chances = _chances(np.bincount(places[folds.rows], (weights * np.sqrt(errors))[folds.rows], len(first)))
    settings = _for_size(COMMON | settings | dataset.params, chances.sum())

    def fold(train: Array, test: Array) -> Fold:
        drawn = rng.random(len(first)) < chances
        weight = np.bincount(places[train], weights[train], len(first)) * drawn / chances
        return Fold(np.flatnonzero(weight), weight[weight > 0], *np.unique(places[test], return_inverse=True))

    parts = [fold(*pair) for pair in folds.splits]
    texts, starts, scores = [], [], []
    with _threads(n_jobs) as pool:
        for flags in [slice(None)] if sample.target.exclusive else blocks(len(sample.priors), 1):
            start = partial(Run, dataset, settings, sample.target.truth[flags, first])
            runs = list(pool.map(start, parts))
            rounds, found = _stopped_together(runs, _only(flags, folds.held_out.sample), settings, pool)
            if not folds.train_on_every_row:
                # The newest rows may hold what no fold has seen, so the folds cannot tell when to stop.
                rounds = max(rounds, int(FULL_STEPS / settings["learning_rate"]))
                runs = list(pool.map(start, [fold(folds.rows, folds.rows[:1])]))
                pool.submit(runs[0].grow, rounds).result()
            texts.append([_text(run.booster, run.lengths[rounds]) for run in runs])
            starts.append([run.start for run in runs])
            scores.append(found)
    by_fold = zip(zip(*texts, strict=True), np.hstack(starts), strict=True)
    return [Trees(list(own), start, features) for own, start in by_fold], np.vstack(scores)


def _chances(importance: Array) -> Array:
    """Each row's probability of being in a sample, where its weight is divided by that.

    Up to USUAL_ROWS it is 1. Beyond, the sample grows as the cube root of the rows, and leaves out mostly the
    easy ones, such as those of a common class that are far from a rare one.
    """
    least = USUAL_ROWS / len(importance)
    return np.minimum(least + OVERSAMPLING * least ** (2 / 3) * importance / np.sqrt(importance.mean()), 1)


def regression_trees(
    settings: dict[str, Any], table: Encoded, rows: Array, values: Array, weight: Array
) -> Trees:
    """Boost trees for these values on some rows. The result's ``log_odds`` then estimate the values."""
    X = table.dense.matrix[rows]
    features = _fullest(X)
    data = _lightgbm().Dataset(_given(X, features), values[rows], weight=weight[rows] / weight[rows].mean())
    with _threads(1) as pool:
        booster = pool.submit(_lightgbm().train, COMMON | settings, data).result()
    return Trees([_text(booster)], np.zeros(1), features)


def _text(booster: Any, rounds: int | None = None) -> str:
    return booster.model_to_string(rounds).partition(END_OF_TREES)[0] + END_OF_TREES


def _unit(sample: Sample) -> float:
    """The weight of one row of the rarer side, if that is below 1. Or the ridge would outweigh them all."""
    positives = sample.target.truth @ sample.normalised_weight
    rarer = np.minimum(positives, sample.normalised_weight.sum() - positives)
    observations = rarer / np.where(positives == rarer, *sample.weight_per_observation)
    return min(rarer.sum() / observations.sum(), 1.0) if rarer.any() else 1.0


def _only(flags: slice, sample: Sample) -> Sample:
    return replace(sample, target=sample.target.having(sample.target.truth[flags]))


def _for_size(settings: dict[str, Any], rows: float) -> dict[str, Any]:
    """A larger sample gets more and longer steps, and more leaves. A tiny one gets smaller leaves."""
    growth = max(rows / USUAL_ROWS, 1)
    return settings | {
        "num_iterations": int(min(settings["num_iterations"] * growth, MAX_ROUNDS)),
        "learning_rate": min(settings["learning_rate"] * growth**0.25, MAX_LEARNING_RATE),
        "num_leaves": int(settings["num_leaves"] * growth**0.25),
        "min_data_in_leaf": int(min(settings["min_data_in_leaf"], rows // 20)),
        "growth": growth,
    }


class Run:
    """Boosting on one fold, for one label or for all the classes."""

    def __init__(self, binned: Any, settings: dict[str, Any], truth: Array, fold: Fold) -> None:
        self.exclusive, self.order = len(truth) > 1, fold.order
        self.lengths = [0]
        priors = (truth[:, fold.train] @ fold.weight + 1e-2) / (fold.weight.sum() + 2e-2)
        self.start = log_odds(priors, self.exclusive)
        labels = truth.argmax(axis=0) if self.exclusive else truth[0]

        def subset(rows: Array) -> Any:
            data = binned.subset(rows).construct().set_label(labels[rows].astype(float))
            return data.set_init_score(self.start.repeat(len(rows)))

        loss = {"objective": "multiclass" if self.exclusive else "binary", "num_class": len(truth)}
        self.booster = _lightgbm().Booster(settings | loss, subset(fold.train).set_weight(fold.weight))
        self.booster.add_valid(subset(fold.test), "test")

    def grow(self, rounds: int) -> Array:
        """Go on to so many rounds. Return the test rows' log-odds, which LightGBM shows only to a metric."""
        while len(self.lengths) <= rounds:
            self.booster.update()
            self.lengths.append(self.booster.current_iteration())  # a round without a split adds no tree
        shown = []

        def look(p: Array, _: Any) -> tuple[str, float, bool]:
            shown.append(log_odds(np.atleast_2d(p.T), self.exclusive, least=1e-15))
            return "", 0.0, False

        self.booster.eval_valid(look)
        return shown[0][:, self.order]


def _stopped_together(
    runs: list[Run], sample: Sample, settings: dict[str, Any], pool: Executor
) -> tuple[int, Array]:
    """How many rounds to keep, and their scores. The loss is pooled, so no fold's own test rows stop it.

    Up to USUAL_ROWS, those of least loss are kept. A larger sample goes on somewhat beyond them, since the
    mean of the folds' trees overfits later than each fold's do.
    """
    least, idle, growth = np.inf, 0, settings["growth"]
    patience = round(min(PATIENCE * growth, MAX_PATIENCE))
    for rounds in range(settings.get("min_rounds", STAGE), settings["num_iterations"] + 1, STAGE):
        scores = np.hstack(list(pool.map(partial(Run.grow, rounds=rounds), runs)))
        loss = held_out_loss(sample, scores)
        idle = 0 if loss < WORTHWHILE * least else idle + 1
        if loss < growth * least:
            kept = rounds, scores
        least = min(least, loss)
        if idle == patience:
            break
    return kept
