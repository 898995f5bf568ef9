"""A blend of a few unlike classifiers, cut for the metric."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import clone, config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm import tqdm

from lfrac._arrays import Array, generator
from lfrac._threads import one_boosting_thread, one_thread
from lfrac.decisions.constraints import Constraint
from lfrac.decisions.goals import Goal
from lfrac.ensemble import encoding
from lfrac.ensemble.blending import Blend, blend, leaning_on
from lfrac.ensemble.members import Member, Sample, default_members, given_members, log_odds, spelled_out
from lfrac.metrics.names import MetricLike, resolve
from lfrac.tuning import fitting
from lfrac.tuning.base import HeldOut, TunedClassifier
from lfrac.tuning.fitting import Model, take
from lfrac.tuning.folds import Folds
from lfrac.tuning.refinement import held_out_loss
from lfrac.tuning.rules import Response, choose
from lfrac.tuning.smoothing import soft_flags

WORTHWHILE = 0.995  # a member goes on along its path while each step takes its loss below this share


class MetricEnsembleClassifier(TunedClassifier):
    """The best score on any table: a cross-fitted blend of a few unlike models, cut for the metric.

    Each member is fitted on each fold, and predicts by the mean of those fits. The members' out-of-fold
    log-odds are blended by a logistic regression, and the rule is chosen on the smoothed metric of the blend.
    With two classes, the default blend leans on its linear member as far as the metric favours that.

    X may be an array, a sparse matrix, or a pandas or polars DataFrame of numbers, categories, text, dates
    and gaps, which skrub encodes within each fold.

    Parameters
    ----------
    metric : any metric
    estimators : list of classifiers, or of (name, classifier), optional
        By default boosting, extra trees, and logistic regression on the columns and on kernel features.
        Each is given the encoded numbers, unless it is a pipeline that begins with a ``ColumnTransformer``
        or a ``TableVectorizer``.
    pos_label : the positive class; see the rules for labels in the manual
    constraint : Constraint or list of them, optional
        For two classes. If no rule meets them, ``fit`` raises a ValueError with the closest values.
    cv : int, fraction or splitter
        An integer means shuffled, stratified folds. Only rows that some fold tests are pooled.
    random_state : int, generator or None
        For the folds, the encoder and the default members. Your own members need their own seeds.
    n_jobs : int, optional; the folds run through joblib, and give the same numbers on any number of workers
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    classes_, pos_label_, multilabel_
    members_ : list of dict
        For each member: its ``name``, its ``weight`` in the blend, and its own out-of-fold ``value`` of the
        metric under its own best rule, and ``log_loss``.
    estimators_ : list of lists
        Each member's fit on each fold.
    best_score_ : float
        The blend's out-of-fold value, in its natural sign; NaN if no row could be held out.
    threshold_, offsets_, constraints_
        As those of ``PluginClassifier``.

    Examples
    --------
    >>> import lfrac
    >>> model = MetricEnsembleClassifier("f1").fit(*lfrac.load_dataset("ionosphere"))
    >>> model.best_score_ > 0.93
    True
    """

    def __init__(
        self,
        metric: MetricLike = "f1",
        *,
        estimators: list[Any] | None = None,
        pos_label: Any = None,
        constraint: Constraint | list[Constraint] | None = None,
        cv: Any = 5,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.metric = metric
        self.estimators = estimators
        self.pos_label = pos_label
        self.constraint = constraint
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @contextmanager
    def _threads(self) -> Iterator[None]:
        """The user's own members keep their OpenMP threads."""
        trees = one_boosting_thread() if self.estimators is None else nullcontext()
        with one_thread(), trees, config_context(enable_metadata_routing=False):
            yield

    def _input(self, X: Any, reset: bool = False) -> Any:
        """A DataFrame stays one. So becomes an array that holds text."""
        if not hasattr(X, "columns"):
            X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False)
            return X if encoding.is_numeric(X) else pd.DataFrame(X).infer_objects()
        if not min(X.shape):
            raise ValueError(f"X must have rows and columns, but has shape {X.shape}.")
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _train(self, X: Any, folds: Folds) -> Response:
        goal = folds.held_out
        scores = self._blend_members(X, folds)
        plain_cut = self._binary and goal.counted and not goal.constraints and not goal.metric.priced
        if plain_cut and self.estimators is None:
            linear = [member["name"] for member in self.members_].index("linear")
            weights, self.intercepts_ = leaning_on(linear, self._blend, folds, scores)
            for member, weight in zip(self.members_, weights, strict=True):
                member["weight"] = float(weight)
        prices = take(X, folds.tested) if goal.metric.priced else None
        for member, alone in zip(self.members_, scores, strict=True):
            response = self._response_to(prices, soft_flags(alone.copy(), goal.target.exclusive))
            rule = choose(goal, response)
            member["value"] = (
                HeldOut(goal, response, rule(response)).value if folds.honest and rule.feasible else np.nan
            )
        q = self._fit_groups(X, folds) if goal.grouped else None
        return self._response_to(prices, self._probabilities(scores), q)

    def _blend_members(self, X: Any, folds: Folds) -> Array:
        """Fit the encoders, the members and their blend. Return the members' out-of-fold log-odds."""
        goal, pool, trains = folds.goal, folds.held_out, folds.trains[:-1]
        seed = int(generator(self.random_state).integers(2**31))
        self.encoders_ = encoding.fit_encoders(X, trains, seed, self.n_jobs)
        numbers = encoding.encode_each(self.encoders_, X)
        if self.estimators is None:
            samples = [spelled_out(rows, goal, train) for rows, train in zip(numbers, trains, strict=True)]
            rows = int(goal.mass[folds.rows].sum()) if samples[-1].weight is None else len(folds.rows)
            members = default_members(numbers[0], goal, rows, seed)
        else:
            samples = [Sample(train, goal.weight) for train in trains]
            members = given_members(self.estimators, numbers[0])
        self.estimators_, found = [], []
        for member in (bar := tqdm(members, disable=not self.verbose, unit="member")):
            bar.set_postfix_str(member.name)
            inputs = [X] * len(trains) if encoding.reads_tables(member.model) else numbers
            with self._threads():
                models, scores = self._follow_path(member, inputs, samples, folds)
            self.estimators_.append(models)
            found.append(scores)
        weights, self.intercepts_ = blend(pool, np.array(found))
        self.members_: list[dict[str, Any]] = [
            {
                "name": member.name,
                "weight": float(weight),
                "log_loss": held_out_loss(pool, scores) if folds.honest else np.nan,
            }
            for member, weight, scores in zip(members, weights, found, strict=True)
        ]
        self._fold_shares = np.array([goal.mass[train].sum() for train in trains])
        return np.array(found)

    def _follow_path(
        self, member: Member, inputs: list[Any], samples: list[Sample], folds: Folds
    ) -> tuple[list[Model], Array]:
        """Stop by the pooled loss, so that no fold's model is stopped by its own test rows."""
        y, pool = folds.goal.target.codes(), folds.held_out
        trains = [sample.rows for sample in samples]
        params = [fitting.weight_params(member.model, sample.weight) for sample in samples]
        models, least = [fitting.unfitted(member.model, y) for _ in trains], np.inf
        for settings in member.path:
            models = [fitting.with_settings(model, settings) for model in deepcopy(models)]
            with warnings.catch_warnings():
                if self.estimators is None:  # the loss judges our own members, converged or not
                    warnings.simplefilter("ignore", ConvergenceWarning)
                    warnings.filterwarnings("ignore", "n_components > n_samples")
                models = fitting.fit_each(models, inputs, y, trains, params, self.n_jobs)
            scores = self._out_of_fold(models, inputs, folds)
            loss = held_out_loss(pool, scores)
            if loss < least:
                best = models, scores
            if loss > WORTHWHILE * least:
                break
            least = loss
        return best

    def _out_of_fold(self, models: list[Model], inputs: list[Any], folds: Folds) -> Array:
        return folds.out_of_fold(lambda fold, rows: self._log_odds(models[fold], take(inputs[fold], rows)))

    def _log_odds(self, model: Model, X: Any) -> Array:
        return log_odds(model, X, len(self.classes_), self.multilabel_)

    @property
    def _blend(self) -> Blend:
        return Blend(np.array([member["weight"] for member in self.members_]), self.intercepts_)

    def _probabilities(self, log_odds: Array) -> Array:
        scores = self._blend(log_odds)
        return expit(scores) if self._binary or self.multilabel_ else soft_flags(scores, exclusive=True)

    def _response(self, X: Any) -> Response:
        q = None if self._rule.weights is None else _every_class(self.group_estimator_._blended(X))
        return self._response_to(X, self._blended(X), q)

    def _blended(self, X: Any) -> Array:
        total = 0.0
        with self._threads():
            for fold, numbers in enumerate(encoding.encode_each(self.encoders_, X)):
                fits = [models[fold] for models in self.estimators_]
                scores = [self._log_odds(fit, X if encoding.reads_tables(fit) else numbers) for fit in fits]
                total += self._fold_shares[fold] * np.array(scores)
        return self._probabilities(total / self._fold_shares.sum())

    def _fit_groups(self, X: Any, folds: Folds) -> Array:
        """By an ensemble of the same members, on the same folds."""
        model = clone(self).set_params(metric="accuracy", constraint=None, pos_label=None)
        codes, weight = folds.goal.of_groups().target.codes(), folds.goal.weight
        goal = Goal.of(
            resolve("accuracy"), model._target(resolve("accuracy"), codes, weight, len(codes)), weight
        )
        self.group_estimator_ = model
        return _every_class(model._probabilities(model._blend_members(X, replace(folds, goal=goal))))

    def predict_proba(self, X: Any) -> Array:
        """The blend's calibrated probabilities. ``predict`` does not cut them at one half."""
        check_is_fitted(self)
        p = self._blended(self._input(X))
        return _every_class(p)[:: self._orientation].T if self._binary else p.T


def _every_class(p: Array) -> Array:
    return np.vstack([1 - p, p]) if len(p) == 1 else p
