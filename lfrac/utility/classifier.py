"""The method of Bao and Sugiyama as an estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from lfrac import _checks as checks
from lfrac._arrays import Array, Matrix, with_weight
from lfrac._base import LinearClassifier
from lfrac._threads import one_thread
from lfrac.decisions.sweep import Sweep
from lfrac.linear.design import Design
from lfrac.linear.diagnosis import warn_of_poor_fit
from lfrac.linear.losses import discrepant
from lfrac.linear.profile import SurrogateProfile
from lfrac.metrics.base import Metric
from lfrac.metrics.names import MetricLike
from lfrac.utility.ascent import Ascent
from lfrac.utility.bound import SurrogateUtility, paper_tau
from lfrac.utility.certificate import upper_bound
from lfrac.utility.exact import dinkelbach
from lfrac.utility.hybrid import hybrid_ascent, quasi_newton_ascent
from lfrac.utility.steps import ConstantStep, HalvingStep

# To get a dual point from a model that was fitted without smoothing, the kink is smoothed by this much.
DUAL_SMOOTHING = 1e-3
# The surrogate has collapsed if it flags this many times the positives, and loses this much of the metric.
EXCESS_FLAGS, LOST_FRACTION = 2, 0.15
# A hybrid solver has stalled if a few steps of the exact one end this fraction above it.
STALLED_FRACTION, CHECKING_STEPS = 0.01, 20


class CollapseWarning(UserWarning):
    """The surrogate flags far too many rows."""


@dataclass(eq=False, repr=False)
class SurrogateUtilityClassifier(LinearClassifier):
    """Maximise U_φ = N/D, a quasi-concave lower bound on a linear-fractional metric (Bao and Sugiyama).

    This is the method as published. It flags far too many rows when positives are rare, and then warns;
    ``MetricClassifier`` is the estimator for everyday use. Its ridge is fixed, so it also warns of wide data
    that it separates, of columns that the ridge hides, and of a model that is no better than a constant.

    Parameters
    ----------
    metric : str or metric object
        A linear-fractional metric, such as "f1" or "jaccard".
    solver : {"newton", "gd", "bfgs", "cvxpy"}
        "newton" is exact and proves it. "gd" and "bfgs" are the paper's hybrid algorithm. "cvxpy" is a slow,
        independent check of "newton".
    tau : float in (0, 1], optional
        The τ of the discrepant loss. By default it is 1/3 for F1, 3/4 for Jaccard, and 1 for other metrics.
    alpha : float
        The ridge (α/2)‖w‖² is subtracted from the numerator. It may be 0 for "gd" and "bfgs" only.
    bound : {"paper", "tight"}
        The tight bound is higher, and covers more metrics.
    pos_label : label, optional
        The positive class. The manual has the rules by which it is chosen otherwise.
    standardize : bool
        Whether to centre and scale the columns. The coefficients are those of X in either case.
    tol : float
        "newton" stops this close to its upper bound, and the others stop at a gain this small. For a metric
        with a range above 1, such as a cost, it is relative to that range.
    max_iter : int
        The largest number of steps.
    learning_rate : float, optional
        A constant step for "gd". By default the step starts at 1 and is halved when progress stalls.

    Attributes
    ----------
    coef_, intercept_ : array
        The model, in the units of X.
    classes_, pos_label_
        The two classes, and the positive one.
    tau_, n_iter_
        The τ that was used, and the number of steps taken.
    utility_ : float
        U_φ of the model, with the unsmoothed loss. For a loss it bounds the negated metric.
    upper_bound_ : float
        No linear model has a higher U_φ. It comes from a dual point, and is close only for "newton".
    history_ : list of dict
        For each step: ``phase`` (1 while N ≤ 0, then 2), ``numerator``, ``denominator``, ``utility``
        (smoothed, for "newton"), ``upper_bound`` and, below 1,024 features, ``theta`` in scaled units.

    Examples
    --------
    >>> import lfrac
    >>> model = lfrac.SurrogateUtilityClassifier("f1").fit(*lfrac.load_dataset("heart"))
    >>> round(model.utility_, 5), model.upper_bound_ - model.utility_ < 1e-6
    (0.32043, True)
    """

    metric: MetricLike = "f1"
    _: KW_ONLY
    solver: str = "newton"
    tau: float | None = None
    alpha: float = 1e-3
    bound: str = "paper"
    pos_label: Any = None
    standardize: bool = True
    tol: float = 5e-7
    max_iter: int = 1000
    learning_rate: float | None = None

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A row of weight 2 counts as two rows."""
        metric, X, positive, weight = self._two_classes(X, y, sample_weight)
        checks.choice(self.solver, "solver", ("newton", "gd", "bfgs", "cvxpy"))
        checks.within(self.alpha, "alpha", 0, ends="[)" if self.solver in ("gd", "bfgs") else "()")
        checks.within(self.tol, "tol", 0)
        checks.whole(self.max_iter, "max_iter")
        checks.optional(checks.within, self.learning_rate, "learning_rate", 0)
        loss = discrepant(paper_tau(metric) if self.tau is None else self.tau)
        weight, X, positive = with_weight(weight, X, positive)
        with one_thread():
            design = Design(X, positive, weight, centre=self.standardize, scale=self.standardize)
            utility = SurrogateUtility(metric, design.prior, self.bound)
            profile = SurrogateProfile.on(design, loss, self.alpha)
            tol = self.tol * max(1, utility.ceiling)
            ascent = self._solve(profile, utility, tol)
            self._warn_if_suboptimal(ascent, profile, utility, tol)
            scores = design.features.scores(ascent.theta)
            _warn_of_collapse(metric, design, scores)
            warn_of_poor_fit(design, scores, self.alpha, metric)
        self.utility_, self.upper_bound_, self.history_ = ascent.utility, ascent.upper_bound, ascent.history
        self.tau_ = loss.tau
        self.n_iter_ = len(ascent.history) - 1
        self._set_model(design.original(ascent.theta))
        return self

    def _solve(self, profile: SurrogateProfile, utility: SurrogateUtility, tol: float) -> Ascent:
        start = np.zeros(self.n_features_in_ + 1)
        if self.solver == "newton":
            return dinkelbach(profile, utility, tol, self.max_iter)
        if self.solver == "gd":
            rule = HalvingStep if self.learning_rate is None else ConstantStep
            ascent = hybrid_ascent(profile, utility, start, rule(self.learning_rate or 1, self.max_iter, tol))
        elif self.solver == "bfgs":
            ascent = quasi_newton_ascent(profile, utility, start, self.max_iter, tol)
        else:
            from lfrac.utility import convex

            ascent = convex.dinkelbach(profile, utility, tol, self.max_iter)
        ascent.cap(upper_bound(profile, utility, profile.at(ascent.theta, DUAL_SMOOTHING)))
        return ascent

    def _warn_if_suboptimal(
        self, ascent: Ascent, profile: SurrogateProfile, utility: SurrogateUtility, tol: float
    ) -> None:
        """Warn if the solver ended below the optimum. A hybrid one cannot tell, so the exact one checks."""
        if not ascent.converged:
            gap = ascent.upper_bound - ascent.utility
            message = f"stopped early, up to {gap:.2g} below the optimum. Raise max_iter or tol."
        elif self.solver in ("gd", "bfgs"):
            better = dinkelbach(
                profile, utility, STALLED_FRACTION**2 * utility.ceiling, CHECKING_STEPS
            ).utility
            if better - ascent.utility <= max(tol, STALLED_FRACTION * (better - utility.floor)):
                return
            message = (
                f"stalled at a utility of {ascent.utility:.4g}, where {better:.4g} is possible. "
                "Use solver='newton', or standardize=True and the default learning_rate."
            )
        else:
            return
        checks.warn(f"solver={self.solver!r} {message}", ConvergenceWarning)


def _warn_of_collapse(metric: Metric, design: Design, scores: Array) -> None:
    """Warn if far too many rows are flagged, and a higher threshold would do much better."""
    flagged = design.share @ (scores > 0)
    if flagged > EXCESS_FLAGS * design.prior:
        sweep = Sweep(design.y, scores, design.weight)
        values = sweep.values(metric)
        best = values[sweep.best(metric, values)]
        attained = values[sweep.cut(0)]
        if abs(best - attained) > LOST_FRACTION * max(abs(best), abs(attained)):
            checks.warn(
                f"The surrogate has collapsed, as it does on rare positives: it flags {flagged:.1%} of the "
                f"rows, and {design.prior:.1%} are positive. Training {metric.name} is {attained:.3g}, and "
                f"{best:.3g} at the best threshold. Use MetricClassifier, or wrap this in PluginClassifier.",
                CollapseWarning,
            )
