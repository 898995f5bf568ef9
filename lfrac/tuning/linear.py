"""A linear model whose weights are trained for the metric."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from lfrac import _checks as checks
from lfrac._arrays import Array, Matrix, generator
from lfrac._base import LinearClassifier
from lfrac._paths import public
from lfrac._threads import one_thread
from lfrac.adaptive.classifier import default_adaptive
from lfrac.metrics.constraints import Constraint
from lfrac.metrics.goals import Goal
from lfrac.metrics.names import MetricLike
from lfrac.metrics.thresholds import ranking_threshold
from lfrac.tuning import candidates, refinement, rules
from lfrac.tuning.base import TunedClassifier
from lfrac.tuning.batch import Batch
from lfrac.tuning.fitting import fit_each
from lfrac.tuning.folds import Folds, folds_for
from lfrac.tuning.refinement import FOR_LABELS, REFINEMENTS, Logistic

LEAST_SPREAD = 2.0  # a start whose scores spread less is stretched, or the smoothing would blur it away


class Candidate(NamedTuple):
    model: Array  # in the design's units
    scores: Array  # out of fold
    converged: bool = True
    feasible: bool = True


@public("lfrac")
class MetricClassifier(TunedClassifier, LinearClassifier):
    """A linear classifier whose weights, and not only its threshold, are trained for the metric.

    It fits ridge logistic regression, with the ridge and the threshold chosen out of fold: the candidate
    "threshold", or "offsets" for more classes or a matrix of labels. With more classes, or with prices,
    "reweighted" is the same fit with each row counted by what it matters. For a metric of the counts it then
    maximises the smoothed metric under three penalties: "gentle", "anchored" and "free". For a ranking metric
    or a black box of two classes the other candidate is "adaptive", an ``AdaptiveSurrogateClassifier``. The
    model is a blend of the candidates, each weighted by how it did out of fold.

    Parameters
    ----------
    metric : any metric
    pos_label : the positive class; see the rules for labels in the manual
    constraint : Constraint or list of them, optional
        For two classes. If no model meets them, ``fit`` raises a ValueError with the closest values.
    cv : int, fraction or splitter
        An integer means shuffled, stratified folds. Only rows that some fold tests are pooled.
    standardize : bool
        If False, the penalties fall on the weights of the columns as they are.
    random_state : int, generator or None
    max_iter : int; for each fit
    n_jobs : int, optional
        The numbers do not depend on it. It spreads the folds of "adaptive". The other candidates share their
        passes over X, which are split among threads only from about 200,000 distinct rows on.
    refine : bool
        If False, only the ridge and the rule are chosen, and the weights stay those of logistic regression.

    Attributes
    ----------
    coef_, intercept_, classes_, pos_label_, multilabel_
    candidates_ : list of dict
        For each candidate: ``name``; its pooled out-of-fold ``value`` and ``standard_error``; its ``gain``
        over the first (positive is better) and ``gain_error``; whether it is ``feasible``; its ``weight`` in
        the blend; and whether it is ``chosen``, as the heaviest.
    chosen_ : str
    best_score_ : float
        The blend's out-of-fold value, in its natural sign; NaN if no row could be held out.
    constraints_ : list of dict
        Each ``constraint``'s held-out ``value`` on all ``rows``, and in each ``group``.
    alpha_, n_iter_
        The ridge of the logistic model, and its place on the path. A label's own ridge is ``alpha_`` times
        the square root of its share of the rows over the labels' mean share.

    Examples
    --------
    >>> import lfrac
    >>> model = MetricClassifier("f1").fit(*lfrac.load_dataset("phoneme"))
    >>> [(c["name"], round(c["value"], 2)) for c in model.candidates_ if c["name"] in ("threshold", "free")]
    [('threshold', 0.64), ('free', 0.67)]
    """

    _checks_own_rows = True
    refine = True  # for the pickles of release 0.1.0

    def __init__(
        self,
        metric: MetricLike = "f1",
        *,
        pos_label: Any = None,
        constraint: Constraint | list[Constraint] | None = None,
        cv: Any = 5,
        standardize: bool = True,
        random_state: Any = 0,
        max_iter: int = 300,
        n_jobs: int | None = None,
        refine: bool = True,
    ) -> None:
        self.metric = metric
        self.pos_label = pos_label
        self.constraint = constraint
        self.cv = cv
        self.standardize = standardize
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.refine = refine

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        qid: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. Weights are frequencies. ``groups`` go to the splitter, or else the queries do.

        ``sensitive_features`` names each row's group for the constraints; ``predict`` does not need it.
        """
        metric = self._objective(self.constraint)
        checks.whole(self.max_iter, "max_iter")
        numbers = self._numbers(X, reset=True)
        columns = {"X": X, "groups": groups, "qid": qid, "sensitive_features": sensitive_features}
        goal = self._goal(metric, numbers.shape[0], y, sample_weight, **columns)
        with one_thread():
            self._fit(numbers, goal, folds_for(goal, self.cv, numbers, self.random_state))
        return self

    def _train(self, X: Matrix, goal: Goal, folds: Folds) -> Array:
        pool = goal.on(folds.tested)
        batch = Batch(X, goal.smoothable(), folds, self.standardize, self.n_jobs)
        logistic = refinement.logistic_path(batch, self.max_iter)
        found = self._candidates(X, goal, batch, logistic)
        scores = np.array([one.scores for one in found.values()])
        feasible = np.array([one.feasible for one in found.values()])
        self.candidates_ = candidates.weigh(list(found), pool, folds, scores, feasible)
        self.chosen_ = next(record["name"] for record in self.candidates_ if record["chosen"])
        self.alpha_ = logistic.alpha / np.log(2)  # as elsewhere, for a loss in bits
        self.n_iter_ = logistic.place
        if not found[self.chosen_].converged:
            warnings.warn("The chosen model stopped early. Raise max_iter.", ConvergenceWarning, stacklevel=4)

        blend = _blend(pool, list(found.values()), [record["weight"] for record in self.candidates_])
        if goal.constraints:
            blend = _with_rule(pool, blend, next(iter(found.values())))
            blend = blend if blend.feasible else found[self.chosen_]
        elif self._binary and goal.counted:  # two estimates of the threshold, whose mean is the steadier
            blend = _moved(blend, rules.choose(pool, blend.scores).offsets / 2)
        theta = batch.design.original(np.average(blend.model, axis=0, weights=batch.sizes))
        self._set_model(theta)
        offset = self._last_offset(X, goal.on(folds.rows), folds, pool, blend.scores)
        self._move(offset)
        return blend.scores + offset

    def _candidates(self, X: Matrix, goal: Goal, batch: Batch, logistic: Logistic) -> dict[str, Candidate]:
        pool = goal.on(batch.folds.tested)
        starts = {"threshold" if self._binary else "offsets": logistic}
        if (importance := goal.importance()) is not None:
            starts["reweighted"] = refinement.reweighted(
                batch, logistic, importance[batch.sample], self.max_iter
            )
        plain = replace(pool, constraints=[]) if pool.grouped else pool  # a gap is left to the refinements
        found = {
            name: _with_rule(plain, Candidate(one.model, one.scores, one.converged))
            for name, one in starts.items()
        }
        if not self.refine:
            return {name: _with_rule(pool, one) for name, one in found.items()} if pool.grouped else found
        if not goal.counted and not goal.grouped:
            return found | ({"adaptive": self._adapted(X, goal, batch, logistic)} if self._binary else {})

        name = max(found, key=lambda name: pool.metric.sign * pool.evaluate(found[name].scores[None])[0])
        origin, hessian = found[name], refinement.relative_hessian(batch, starts[name])
        kinds = FOR_LABELS if self.multilabel_ else REFINEMENTS
        stretch = max(LEAST_SPREAD / rules.bulk(pool, origin.scores[0])[1], 1) if self._binary else 1.0
        origin = origin._replace(model=np.float32(stretch) * origin.model, scores=stretch * origin.scores)
        fits = refinement.refine(batch, origin.model, hessian, list(kinds.values()), self.max_iter)
        scores = batch.out_of_fold(np.array([fit.model for fit in fits]))
        found |= {
            kind: Candidate(fit.model, row, fit.converged)
            for kind, fit, row in zip(kinds, fits, scores, strict=True)
        }
        if goal.constraints:  # smoothed counts meet a bound only roughly
            found = {
                name: _with_rule(pool, one, None if name in starts else origin) for name, one in found.items()
            }
        return found

    def _adapted(self, X: Matrix, goal: Goal, batch: Batch, logistic: Logistic) -> Candidate:
        """Adaptive surrogates on each fold, with the logistic ridge carried over to their class means."""
        prior = float(goal.priors[0])
        template = default_adaptive(
            goal.metric,
            pos_label=True,
            standardize=self.standardize,
            random_state=int(generator(self.random_state).integers(2**31)),
            alpha=logistic.alpha / np.log(2) / (2 * np.sqrt(prior * (1 - prior))),
            max_iter=self.max_iter,
        )
        if goal.metric.response == "labels":  # logistic surrogates would add little to "threshold"
            template.set_params(surrogates="sigmoid")
        parts = [*(pair.train for pair in batch.folds.pairs), batch.folds.rows]
        params = {"sample_weight": goal.weight, "qid": goal.qid}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the folds judge it
            fitted = fit_each(
                [clone(template) for _ in parts],
                [X] * len(parts),
                goal.y,
                parts,
                [params] * len(parts),
                self.n_jobs,
            )
        model = batch.scaled(np.array([[np.append(one.coef_, one.intercept_)] for one in fitted]))
        found = Candidate(model, batch.out_of_fold(model))
        return _with_rule(goal.on(batch.folds.tested), found) if goal.constraints else found

    def _last_offset(self, X: Matrix, own: Goal, folds: Folds, pool: Goal, scores: Array) -> float:
        """A ranking is cut on the model's own rows, and no rule may be worse than a constant one."""
        if pool.metric.response == "scores":
            return -ranking_threshold(own.metric, own.y, self._scores(X)[0, folds.rows], own.weight, own.qid)
        return rules.constant_offset(pool, scores) if folds.held_out else 0.0

    def _scores(self, X: Matrix) -> Array:
        return self._orientation * (X @ self.coef_.T + self.intercept_).T

    def _offset(self, goal: Goal, scores: Array) -> float:
        return float(rules.choose(goal, scores).offsets[0])

    def _move(self, offset: float) -> None:
        self.intercept_ = self.intercept_ + self._orientation * offset


def _with_rule(pool: Goal, found: Candidate, origin: Candidate | None = None) -> Candidate:
    """The candidate, with the best rule for its out-of-fold scores folded in."""
    rule = rules.choose(pool, found.scores, None if origin is None else origin.scores)
    if origin is not None:
        model = origin.model + np.float32(rule.stretch) * (found.model - origin.model)
        found = found._replace(
            model=model, scores=origin.scores + rule.stretch * (found.scores - origin.scores)
        )
    return _moved(found, rule.offsets)._replace(feasible=rule.feasible)


def _moved(found: Candidate, offsets: Array) -> Candidate:
    model = found.model.copy()
    model[..., -1] += offsets
    return found._replace(model=model, scores=found.scores + offsets[:, None])


def _blend(pool: Goal, found: list[Candidate], weights: list[float]) -> Candidate:
    """The weighted mean of the candidates, each brought to the scale of the first."""
    scales = np.array([_scale(pool, one.scores) for one in found])
    factors = np.array(weights) * scales[0] / scales
    model = sum(np.float32(factor) * one.model for factor, one in zip(factors, found, strict=True))
    return Candidate(np.asarray(model), np.tensordot(factors, np.array([one.scores for one in found]), 1))


def _scale(pool: Goal, scores: Array) -> float:
    """With two classes: the half-width of the band around the boundary that holds the rarer class's share.

    Rows far from the boundary decide nothing, and with heavy tails they would set any measure of spread.
    """
    if pool.target.kind != "binary":
        return rules.spread(pool, scores)
    share = min(pool.priors[0], 1 - pool.priors[0])
    return float(np.quantile(np.abs(scores[0]), share, weights=pool.mass, method="inverted_cdf")) + 1e-6
