"""A linear model whose weights are trained for the metric."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lfrac import _checks as checks
from lfrac._arrays import Array, Matrix, drawn_seed, quantiles
from lfrac._base import LinearClassifier
from lfrac.adaptive.classifier import AdaptiveSurrogateClassifier
from lfrac.decisions.constraints import Constraint
from lfrac.decisions.goals import Goal
from lfrac.metrics.names import MetricLike
from lfrac.metrics.ranking import Quotas
from lfrac.tuning import candidates, refinement
from lfrac.tuning.base import TunedClassifier
from lfrac.tuning.batch import Batch
from lfrac.tuning.fitting import fit_each
from lfrac.tuning.folds import Folds
from lfrac.tuning.refinement import CAUTIOUS, REFINEMENTS, Logistic, Refinement
from lfrac.tuning.rules import Response, Rule, choose
from lfrac.tuning.smoothing import bulk, spread

LEAST_SPREAD = 2.0  # a start whose scores spread less is stretched, or the smoothing would blur it away
WIDE = 5  # parameters for each observation, beyond which more classes get one cautious refinement
TAIL = (0.9, 1.0)  # the recalls of the candidate "tail"


class Candidate(NamedTuple):
    model: Array  # in the design's units
    scores: Array  # out of fold
    converged: bool = True
    feasible: bool = True


@dataclass(eq=False, repr=False)
class MetricClassifier(LinearClassifier, TunedClassifier):
    """A linear classifier whose weights, and not only its threshold, are trained for the metric.

    It fits ridge logistic regression, with the ridge and the threshold chosen out of fold: the candidate
    "threshold", or "offsets" for more classes or a matrix of labels. With more classes, or with prices,
    "reweighted" is the same fit with each row counted by what it matters. It then maximises the smoothed
    metric under three penalties: "gentle", "anchored" and "free". A ranking metric is smoothed as counts at
    the thresholds that it implies. One that implies none, such as NDCG or a function of scores, chooses
    between refinements for the "top" of the list and for its "tail". For a function of two classes' labels
    the other candidate is "adaptive", an ``AdaptiveSurrogateClassifier``. The model is a blend of the
    candidates, each weighted by how it did out of fold.

    Parameters
    ----------
    metric : str, metric object, function or scorer
    pos_label : label, optional
        The positive class. By default it is 1, True or "yes", or else the rarer class.
    constraint : Constraint or list of them, optional
        For two classes. If no model meets them, ``fit`` raises a ValueError with bounds that it can meet.
    cv : int, fraction or splitter
        An integer means so many stratified folds, which are shuffled or, with ``time``, go forward.
    standardize : bool
        If False, the penalties fall on the weights of the columns as they are. If True, the columns are
        standardised, except the mostly empty ones of a wide sparse matrix, as of text: those share a unit.
    random_state : int, generator or None
    max_iter : int
        The most iterations of each fit.
    n_jobs : int, optional
        The numbers do not depend on it. It spreads the folds of "adaptive". The other candidates share their
        passes over X, which are split among threads only from about 200,000 distinct rows on.
    refine : bool
        If False, only the ridge and the rule are chosen, and the weights stay those of logistic regression.

    Attributes
    ----------
    coef_, intercept_, classes_, pos_label_, multilabel_
    candidates_ : list of dict
        For each candidate: ``name``; its out-of-fold ``value`` and ``standard_error``; its ``gain``
        over the first (positive is better) and ``gain_error``; whether it is ``feasible``; its ``weight`` in
        the blend; and whether it is ``chosen``, as the heaviest.
    chosen_ : str
    best_score_, constraints_, n_copies_
        As those of ``PluginClassifier``.
    alpha_, n_iter_
        The ridge of the logistic model, and its place on the path. A label's own ridge is ``alpha_`` times
        the square root of its prior over the labels' mean prior.

    Examples
    --------
    >>> import lfrac
    >>> model = MetricClassifier("f1").fit(*lfrac.load_dataset("phoneme"))
    >>> [(c["name"], round(c["value"], 2)) for c in model.candidates_ if c["name"] in ("threshold", "free")]
    [('threshold', 0.64), ('free', 0.67)]
    """

    metric: MetricLike = "f1"
    _: KW_ONLY
    pos_label: Any = None
    constraint: Constraint | list[Constraint] | None = None
    cv: Any = 5
    standardize: bool = True
    random_state: Any = 0
    max_iter: int = 300
    n_jobs: int | None = None
    refine: bool = True

    def _input(self, X: Any, reset: bool = False) -> Matrix:
        return self._numbers(X, reset)

    def _response(self, X: Matrix) -> Response:
        return Response(self._orientation * (X @ self.coef_.T + self.intercept_).T, "margins")

    @property
    def _rule(self) -> Rule:
        """Nothing is left to add to the scores, since the rule is folded into the intercepts."""
        return Rule(np.zeros(len(self.intercept_)))

    def _apply_rule(self, rule: Rule) -> None:
        self.intercept_ = self.intercept_ + self._orientation * rule.offsets

    def _train(self, X: Matrix, folds: Folds) -> Response:
        checks.whole(self.max_iter, "max_iter")
        goal, batch = folds.held_out, Batch(X, folds, self.standardize, self.n_jobs)
        logistic = refinement.logistic_path(batch, self.max_iter)
        self.alpha_ = logistic.alpha / np.log(2)  # as elsewhere, for a loss in bits
        self.n_iter_ = logistic.place

        # Each candidate is a linear model, and is weighed by its out-of-fold metric.
        found = self._candidates(X, folds, batch, logistic)
        scores = np.array([one.scores for one in found.values()])
        feasible = np.array([one.feasible for one in found.values()])
        judged = candidates.comparable(folds, scores)
        self.candidates_ = candidates.weigh(list(found), folds, judged, feasible)
        self.chosen_ = next(record["name"] for record in self.candidates_ if record["chosen"])
        if not found[self.chosen_].converged:
            checks.warn("The chosen model stopped early. Raise max_iter.", ConvergenceWarning)

        # A blend of linear models is linear too.
        scales = _scales(goal, scores)
        factors = scales * [record["weight"] for record in self.candidates_]
        model = sum(
            np.float32(factor) * one.model for factor, one in zip(factors, found.values(), strict=True)
        )
        blend = Candidate(np.asarray(model), np.tensordot(factors, scores, 1))
        if goal.constraints:
            blend = _with_rule(goal, blend, origin=next(iter(found.values())))
            blend = blend if blend.feasible else found[self.chosen_]
        self._set_model(batch.final(blend.model))
        if goal.metric.ranks:
            self._apply_rule(self._ranking_rule(X, folds, blend.scores))

        def refitted_on(rows: Array) -> Response:
            """Blend the candidates again, with the weights that these rows alone would give them."""
            if not self._binary:  # The offsets make the optimism, and every candidate has them folded in.
                return Response(logistic.scores, "log-odds")
            values = goal.metric.sign * goal.on(rows).of_scores(judged.take(rows, axis=-1))
            errors = np.array([record["gain_error"] for record in self.candidates_])
            weights = candidates.blend_weights(goal, list(found), values - values[0], errors, feasible)
            mixed = (weights * scales @ scores[:, 0])[None]
            if goal.bounds_groups:
                return Response(scores[0], "log-odds", corrections=mixed - scores[0])
            return Response(mixed, "margins" if goal.metric.ranks else "log-odds")

        return Response(blend.scores, "margins", refitted_on=refitted_on)

    def _ranking_rule(self, X: Matrix, folds: Folds, out_of_fold: Array) -> Rule:
        """Place a ranking's threshold on the model's own rows, or for a recall on held-out ones."""
        if folds.goal.metric.recall is not None:
            return choose(folds.held_out, Response(out_of_fold, "any"))
        return choose(folds.goal.on(folds.rows), Response(self._scores(X)[:, folds.rows], "any"))

    def _candidates(self, X: Matrix, folds: Folds, batch: Batch, logistic: Logistic) -> dict[str, Candidate]:
        goal = folds.held_out
        starts = {"threshold" if self._binary else "offsets": logistic}
        if (importance := _importance(folds.goal)) is not None:
            starts["reweighted"] = refinement.reweighted(batch, logistic, importance, self.max_iter)
        # No threshold meets a bound on groups, so that is left to the refinements.
        plain = replace(goal, constraints=()) if goal.bounds_groups else goal
        found = {
            name: _with_rule(plain, Candidate(one.model, one.scores, one.converged))
            for name, one in starts.items()
        }
        if not self.refine:
            return (
                {name: _with_rule(goal, one) for name, one in found.items()} if goal.bounds_groups else found
            )
        if not (goal.metric.uses_counts or goal.bounds_groups or goal.metric.ranks):
            return found | ({"adaptive": self._adapted(X, folds, batch, logistic)} if self._binary else {})

        name = max(found, key=lambda name: goal.metric.sign * goal.of_scores(found[name].scores[None])[0])
        origin, hessian = found[name], refinement.relative_hessian(batch, starts[name])
        stretch = max(LEAST_SPREAD / bulk(goal, origin.scores[0])[1], 1) if self._binary else 1.0
        origin = origin._replace(model=np.float32(stretch) * origin.model, scores=stretch * origin.scores)
        for named, quotas in _refinements(folds.goal, origin.model[0].size):
            fits = refinement.refine(batch, origin.model, hessian, [*named.values()], self.max_iter, quotas)
            scores = batch.out_of_fold(np.array([fit.model for fit in fits]))
            found |= {
                label: Candidate(fit.model, row, fit.converged)
                for label, fit, row in zip(named, fits, scores, strict=True)
            }
        if goal.constraints:  # smoothed counts meet a bound only roughly
            found = {
                name: _with_rule(goal, one, None if name in starts else origin) for name, one in found.items()
            }
        return found

    def _adapted(self, X: Matrix, folds: Folds, batch: Batch, logistic: Logistic) -> Candidate:
        """Adaptive surrogates on each fold, with the logistic ridge carried over to their class means."""
        goal, parts = folds.goal, folds.training_rows
        prior = float(goal.sample.priors[0])
        template = AdaptiveSurrogateClassifier(
            goal.metric,
            surrogates="sigmoid",  # logistic ones would add little to "threshold"
            pos_label=True,
            standardize=self.standardize,
            random_state=drawn_seed(self.random_state),
            alpha=logistic.alpha / np.log(2) / (2 * np.sqrt(prior * (1 - prior))),
            max_iter=self.max_iter,
        )
        params = {"sample_weight": goal.sample.weight, "qid": goal.sample.qid}
        fitted = fit_each(template, X, goal.y, parts, params, self.n_jobs, hush=UserWarning)
        model = batch.scaled(np.array([[np.append(one.coef_, one.intercept_)] for one in fitted]))
        found = Candidate(model, batch.out_of_fold(model))
        return _with_rule(folds.held_out, found) if goal.constraints else found


def _refinements(goal: Goal, parameters: int) -> list[tuple[dict[str, Refinement], Quotas | None]]:
    """The refinements, and the quotas at which they count. A ranking that has none tries both its ends."""
    if not goal.metric.ranks:
        is_wide = goal.target.exclusive and parameters > WIDE * goal.sample.normalised_weight.sum()
        return [(CAUTIOUS if is_wide or goal.target.kind == "labels" else REFINEMENTS, None)]
    rows = goal.y, goal.sample.normalised_weight * goal.sample.mean_weight, goal.sample.qid
    if quotas := goal.metric.quotas(*rows):
        return [(REFINEMENTS, quotas)]
    gentle = REFINEMENTS["gentle"]
    return [({"top": gentle}, Quotas.breaking_even(*rows)), ({"tail": gentle}, Quotas.of_recalls(*TAIL))]


def _importance(goal: Goal) -> Array | None:
    """How much each row's mistake matters, with a mean of 1; None where a threshold sees to that."""
    if goal.metric.priced:
        stakes = np.abs(goal.metric.stakes(goal.amounts))
    elif goal.target.exclusive:
        stakes = (1 / goal.sample.priors) @ goal.target.truth
    else:
        return None
    return stakes / (np.average(stakes, weights=goal.sample.normalised_weight) or 1.0)


def _with_rule(goal: Goal, found: Candidate, origin: Candidate | None = None) -> Candidate:
    """The candidate, with the best rule for its out-of-fold scores folded in.

    To close a gap between groups, its move away from an unconstrained ``origin`` is stretched.
    """
    response = Response(found.scores, "log-odds")
    if origin is not None and goal.bounds_groups:
        response = Response(origin.scores, "log-odds", found.scores - origin.scores)
    rule, model = choose(goal, response), found.model.copy()
    if origin is not None and rule.weights is not None:
        model = origin.model + np.float32(rule.weights[1]) * (model - origin.model)
    model[..., -1] += rule.offsets
    return Candidate(model, rule(response), found.converged, rule.feasible)


def _scales(goal: Goal, scores: Array) -> Array:
    """The factors that bring each candidate's scores to the scale of the first."""
    scales = np.array([_scale(goal, one) for one in scores])
    return scales[0] / scales


def _scale(goal: Goal, scores: Array) -> float:
    """Measure the band around the boundary that holds as many rows as the rarer of two classes.

    Rows far from the boundary decide nothing, and with heavy tails they would set any measure of spread.
    """
    if goal.target.kind != "binary" or goal.metric.ranks:
        return spread(goal, scores)
    rarer = min(goal.sample.priors[0], 1 - goal.sample.priors[0])
    return float(quantiles(np.abs(scores[0]), rarer, goal.sample.weight)) + 1e-6
