"""The default estimator: a linear model whose weights are trained for the metric."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import validate_data

from lfrac import _checks as checks
from lfrac._arrays import Array, counted, generator
from lfrac._base import LINEAR_INPUT, LinearClassifier
from lfrac._paths import public
from lfrac._threads import one_thread
from lfrac.adaptive.classifier import AdaptiveSurrogateClassifier, default_adaptive
from lfrac.linear.design import Design
from lfrac.metrics.base import Metric
from lfrac.metrics.constraints import Constraint, slack, unmet
from lfrac.metrics.counts import CountMetric, confusion
from lfrac.metrics.names import MetricLike
from lfrac.metrics.thresholds import Sweep, ranking_threshold
from lfrac.tuning import refinement
from lfrac.tuning.folds import splits
from lfrac.tuning.refinement import CrossFit, Logistic


class Candidates(NamedTuple):
    """The first is logistic regression with a tuned threshold."""

    names: list[str]
    thetas: Array  # fitted on all rows, for unscaled X
    values: Array  # out of fold
    covariance: Array  # of the values
    feasible: Array
    converged: Array
    default: int


@public("lfrac")
class MetricClassifier(LinearClassifier):
    """A linear classifier whose weights, and not only its threshold, are trained for the metric.

    It fits ridge logistic regression, with the ridge and the threshold chosen out of fold: the candidate
    "threshold". For a metric of the four counts it then maximises the smoothed metric under three penalties:
    "gentle", "anchored" and "free". For a ranking metric or a black box the other candidate is "adaptive",
    an ``AdaptiveSurrogateClassifier``. The default ("gentle", or else "threshold") stands unless another
    candidate beats it out of fold by more than the standard error of their difference.

    Parameters
    ----------
    metric : any metric
    pos_label : the positive class; see the rules for labels in the manual
    constraint : Constraint, optional
        For a metric of labels. If no candidate meets it, ``fit`` raises a ValueError with the closest value.
    cv : int or splitter
        An integer means shuffled, stratified folds. Only rows that some fold tests are pooled.
    standardize : bool
        If False, the penalties fall on the weights of the columns as they are.
    random_state : int, generator or None
    max_iter : int; for each fit
    n_jobs : int, optional; the folds run through joblib, and give the same numbers on any number of workers

    Attributes
    ----------
    coef_, intercept_, classes_, pos_label_
    candidates_ : list of dict
        For each candidate: ``name``; its pooled out-of-fold ``value`` and ``standard_error``; its ``gain``
        over "threshold" (positive is better) and ``gain_error``; whether it is ``feasible``, and ``chosen``.
    chosen_ : str
    best_score_ : float
        The chosen candidate's value, in its natural sign. Having been chosen, it is a little optimistic.
    alpha_, n_iter_
        The ridge of the logistic model, and its place on the path.

    Examples
    --------
    >>> import lfrac
    >>> model = MetricClassifier("f1").fit(*lfrac.load_dataset("phoneme"))
    >>> [(c["name"], round(c["value"], 2)) for c in model.candidates_ if c["name"] in ("threshold", "free")]
    [('threshold', 0.64), ('free', 0.67)]
    """

    def __init__(
        self,
        metric: MetricLike = "f1",
        *,
        pos_label: Any = None,
        constraint: Constraint | None = None,
        cv: Any = 5,
        standardize: bool = True,
        random_state: Any = 0,
        max_iter: int = 300,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.pos_label = pos_label
        self.constraint = constraint
        self.cv = cv
        self.standardize = standardize
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        qid: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. Weights are frequencies. ``groups`` go to the splitter, or else the queries do."""
        metric = self._objective(self.constraint)
        checks.whole(self.max_iter, "max_iter")
        X = validate_data(self, X, **LINEAR_INPUT)
        positive, weight = self._labels(y, sample_weight, X.shape[0])
        metric.check(weight, qid)
        queries = None if qid is None else checks.codes(qid, "qid", len(positive))[1]
        pairs = splits(self.cv, X, positive, weight, queries if groups is None else groups, self.random_state)
        if weight is not None:
            place = np.cumsum(weight > 0) - 1
            pairs = [(place[train], place[test]) for train, test in pairs]
        weight, X, positive, queries = counted(weight, X, positive, queries)
        with one_thread():
            design = Design(X, positive, weight, centre=True, scale=self.standardize, single=True)
            fit = CrossFit(design, pairs, weight, self.n_jobs)
            logistic = refinement.logistic_path(fit, self.max_iter)
            if isinstance(metric, CountMetric):
                found = self._refined(metric, design, fit, logistic)
            else:
                found = self._adapted(metric, design, logistic, pairs, (X, positive, weight, queries))
        self.alpha_, self.n_iter_ = logistic.alpha, logistic.fits
        self._choose(metric, found)
        return self

    def _refined(self, metric: CountMetric, design: Design, fit: CrossFit, logistic: Logistic) -> Candidates:
        constraint = self.constraint
        threshold = refinement.tuned_threshold(fit, logistic.scores, metric, constraint)
        models, converged = refinement.refine(fit, logistic, threshold, metric, constraint, self.max_iter)
        scores, thetas = fit.out_of_fold(models), models[:, -1].astype(float)
        if constraint is not None:  # smoothed counts meet a bound only roughly
            for row, theta in zip(scores, thetas, strict=True):
                cut = refinement.tuned_threshold(fit, row, metric, constraint)
                row -= cut
                theta[-1] -= _nearest_feasible(design, theta, cut, constraint)
        counts = confusion(fit.y, scores > 0, fit.weight)
        # A row's influence on a metric is the metric's slope by the count in which the row falls.
        slopes = metric.with_gradient(counts + 0.5)[1].T
        influence = np.take_along_axis(slopes, ~fit.y + 2 * (scores <= 0), axis=1)
        return Candidates(
            ["threshold", *refinement.REFINEMENTS],
            design.original(thetas),
            metric.evaluate(fit.y, scores, fit.weight),
            (influence * fit.weight) @ influence.T,
            self._feasible(counts),
            converged,
            default=1,
        )

    def _adapted(
        self,
        metric: Metric,
        design: Design,
        logistic: Logistic,
        pairs: list[tuple[Array, Array]],
        data: tuple[Any, ...],
    ) -> Candidates:
        X, y, weight, qid = data
        template = default_adaptive(
            metric,
            pos_label=True,
            standardize=self.standardize,
            random_state=int(generator(self.random_state).integers(2**31)),
            alpha=logistic.alpha / (2 * np.sqrt(design.prior * (1 - design.prior))),
            max_iter=self.max_iter,
        )
        if metric.response == "labels":  # logistic surrogates would add little to the candidate "threshold"
            template.set_params(surrogates="sigmoid")
        trains = [*(train for train, _ in pairs), slice(None)]
        adaptive = Parallel(self.n_jobs)(delayed(_adapt)(clone(template), data, train) for train in trains)
        models = np.array([design.original(logistic.model.astype(float)), adaptive])
        rows = np.concatenate([test for _, test in pairs])
        fold = np.repeat(np.arange(len(pairs)), [len(test) for _, test in pairs])
        scores = np.hstack(
            [(X[t] @ models[:, f, :-1].T + models[:, f, -1]).T for f, (_, t) in enumerate(pairs)]
        )
        pooled = _rows((y, weight, qid), rows)
        for k, (row, theta) in enumerate(zip(scores, models[:, -1], strict=True)):
            if metric.response == "scores":
                theta[-1] -= ranking_threshold(metric, y, X @ theta[:-1] + theta[-1], weight, qid)
            elif k == 0 or self.constraint is not None:  # the adaptive model has found its own threshold
                sweep = Sweep(pooled[0], row, pooled[1])
                cut = sweep.threshold(sweep.best(metric, sweep.values(metric, 200), self.constraint))
                row -= cut
                theta[-1] -= cut
        # The jackknife over the folds gives the covariance.
        parts = [
            kept for kept in (fold != f for f in range(len(pairs))) if 0 < pooled[0][kept].sum() < kept.sum()
        ]
        without = np.array(
            [metric.evaluate(pooled[0][k], scores[:, k], *_rows(pooled[1:], k)) for k in parts]
        )
        return Candidates(
            ["threshold", "adaptive"],
            models[:, -1],
            metric.evaluate(pooled[0], scores, *pooled[1:]),
            np.cov(without.T, ddof=0) * (len(parts) - 1) if len(parts) > 1 else np.full((2, 2), np.nan),
            self._feasible(confusion(pooled[0], scores > 0, pooled[1])),
            np.array([logistic.converged, True]),
            default=0,
        )

    def _feasible(self, counts: Array) -> Array:
        if self.constraint is None:
            return np.full(counts.shape[1], True)
        if not (feasible := slack(self.constraint, counts) >= 0).any():
            raise unmet(self.constraint, counts)
        return feasible

    def _choose(self, metric: Metric, found: Candidates) -> None:
        C, utility = found.covariance, np.nan_to_num(metric.sign * found.values, nan=-np.inf)
        error = np.sqrt(np.maximum(np.diag(C) + np.diag(C)[:, None] - 2 * C, 0))  # of each difference
        merit = np.where(found.feasible, utility - np.nan_to_num(error[found.default]), -np.inf)
        chosen = found.default if merit[found.default] >= merit.max() else int(merit.argmax())
        self.candidates_ = [
            {
                "name": name,
                "value": float(found.values[k]),
                "standard_error": float(np.sqrt(C[k, k])),
                "gain": float(utility[k] - utility[0]),
                "gain_error": float(error[0, k]),
                "feasible": bool(found.feasible[k]),
                "chosen": k == chosen,
            }
            for k, name in enumerate(found.names)
        ]
        self.chosen_, self.best_score_ = found.names[chosen], float(found.values[chosen])
        if not found.converged[chosen]:
            warnings.warn("The chosen model stopped early. Raise max_iter.", ConvergenceWarning, stacklevel=3)
        self._set_model(found.thetas[chosen])


def _nearest_feasible(design: Design, theta: Array, threshold: float, constraint: Constraint) -> float:
    """The threshold, moved as little as it takes for the model to meet the constraint on its own rows."""
    sweep = Sweep(design.y, design.features.scores(theta), design.weight)
    cuts, now = np.flatnonzero(slack(constraint, sweep.counts) >= 0), sweep.cut(threshold)
    return (
        threshold
        if now in cuts or not len(cuts)
        else float(sweep.threshold(cuts[np.abs(cuts - now).argmin()]))
    )


def _rows(arrays: Any, rows: Array | slice) -> list[Any]:
    return [None if array is None else array[rows] for array in arrays]


def _adapt(model: AdaptiveSurrogateClassifier, data: tuple[Any, ...], rows: Array | slice) -> Array:
    X, y, weight, qid = _rows(data, rows)
    model.fit(X, y, weight, qid=qid)
    return np.append(model.coef_, model.intercept_)
