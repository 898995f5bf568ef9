"""The method of Jiang et al. as an estimator."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data
from tqdm import tqdm

from lfrac import _checks as checks
from lfrac._arrays import Array, Matrix, count_codes, generator, ones_if_none, with_weight
from lfrac._base import LINEAR_INPUT, LinearClassifier
from lfrac._threads import one_thread
from lfrac.adaptive import diagnosis, gradients
from lfrac.adaptive.clean import N_THRESHOLDS, fit_clean_rows, logistic_fit
from lfrac.adaptive.descent import Iterate, Oracle, descend, next_iterate, starting_point
from lfrac.adaptive.groups import Groups, Labels, agreements, find_groups, sides
from lfrac.adaptive.projection import SOLVERS
from lfrac.adaptive.quantiles import RecallProfile
from lfrac.adaptive.steps import ConstantEta, StepRule
from lfrac.decisions.thresholds import ranking_threshold
from lfrac.linear.design import Design
from lfrac.linear.diagnosis import warn_of_poor_fit
from lfrac.linear.losses import LOSSES
from lfrac.linear.profile import Profile, SmoothProfile, SurrogateProfile, group_codes
from lfrac.metrics.base import Metric
from lfrac.metrics.names import MetricLike

RIDGE = 15  # the default α, times the number of rows
MAX_MEAN_WEIGHT = 4  # for that number, weights count as repeated rows only if their mean is from 1 to this
GAUSSIAN_PERTURBATIONS = 100  # for each step, as in the authors' code
FRONTIER_PERTURBATIONS = 4  # for each step and each loss
MIN_STEPS = 10  # a budget of calls should leave room for this many


@dataclass(eq=False, repr=False)
class AdaptiveSurrogateClassifier(LinearClassifier):
    """Train for a metric that can only be evaluated, by descent in the space of K surrogates (Jiang et al.).

    The metric is taken to be an unknown increasing function ψ of the surrogate losses ℓ(θ). Each step
    estimates g ≈ ∇ψ from perturbed models and projects ℓ(θ) - ηg back onto what a model can reach. It starts
    from the fit that weighs the classes equally, and returns the best iterate.

    Parameters
    ----------
    metric : str, metric object, callable or scorer
        The metric to train for. It may be a ``BlackBox``, or any ``function(y_true, y_pred)``.
    surrogates : {"logistic", "hinge", "sigmoid", "precision_at_recall"} or list of functions
        The first three give one loss for each class and surrogate group. A function takes ``(scores, y)``,
        with y in {0, 1}, and returns a convex cvxpy expression. All are convex, and so carry the paper's
        guarantee, but for "sigmoid" and for "precision_at_recall" with a ``window``.
    projection : {"auto", "newton", "cvxpy"}
        The solver of the projection. "auto" is Newton's method, except for a list of functions.
    pos_label : int, str or bool, optional
        The positive class. By default it is 1, True or "yes", and otherwise the rarer class.
    standardize : bool
        Whether to centre and scale the columns for the fit. ``coef_`` is for X as it is given.
    random_state : int, generator or None
        The seed of the perturbations.
    alpha : float, optional
        Each loss includes (α/2)‖w‖². By default 15/n, for n training rows.
    gradient : {"auto", "frontier", "interpolation", "finite_differences"}
        The last two are the paper's; finite differences need the metric on the training rows. "frontier"
        interpolates only in the directions in which a projection can move the model, and needs far fewer
        calls. "auto" takes it, except for a list of functions or a single loss.
    step_size : float, optional
        A constant η. By default the step adapts, whatever the scale of the metric.
    perturbation_scale : float, optional
        The typical change that a perturbation makes to a score. By default it adapts.
    n_perturbations : int, optional
        The number for each step. By default it is 4K for "frontier" and 100 otherwise, or fewer if
        ``max_calls`` demands it.
    max_iter : int
        The descent takes at most this many steps.
    max_calls : int, optional
        The metric is evaluated for at most this many models.
    recalls : sequence of float
        With "precision_at_recall", there is one loss for each of these recalls.
    window : float, optional
        For "precision_at_recall": estimate each quantile from the positives within this fraction of it,
        and not from the whole tail below it.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The linear model, with the threshold folded in.
    classes_ : ndarray
        The two classes, in sorted order.
    pos_label_ : int, str or bool
        The class that was taken as positive.
    n_iter_ : int
        The number of steps that were taken.
    n_calls_ : int
        How often the metric was evaluated.
    surrogate_names_ : list of str
        The name of each loss.
    groups_ : list of dict
        For each surrogate group: its name as ``group`` (for "auto", the rule that was found), its ``share``
        of the training rows, and the ``weight`` that the descent gave to its losses. Empty without groups.
        For "auto", ``trust`` says how well its labels follow a model of the clean rows alone: 0 is no better
        than shuffled labels, and 1 is as well as the clean labels in the group do.
    history_ : list of dict
        For each iterate: ``profile``, ``metric`` (in its natural sign), the ``weights`` of the losses in the
        fit that it solves, and the ``gradient`` and ``target`` of the step from it (NaN for the last). The
        gradient is that of the metric as a loss.
    best_iter_ : int
        The place in ``history_`` of the model that was kept. With "auto" groups it guides the last fit.

    Examples
    --------
    >>> import lfrac
    >>> from sklearn.metrics import cohen_kappa_score
    >>> model = AdaptiveSurrogateClassifier(cohen_kappa_score, max_calls=300)
    >>> model.fit(*lfrac.load_dataset("heart")).n_calls_ <= 300
    True
    """

    metric: MetricLike = "f1"
    _: KW_ONLY
    surrogates: str | Sequence[Callable[..., Any]] = "logistic"
    projection: str = "auto"
    pos_label: Any = None
    standardize: bool = True
    random_state: Any = 0
    alpha: float | None = None
    gradient: str = "auto"
    step_size: float | None = None
    perturbation_scale: float | None = None
    n_perturbations: int | None = None
    max_iter: int = 100
    max_calls: int | None = None
    recalls: Sequence[float] = (0.25, 0.5, 0.75)
    window: float | None = None
    verbose: bool = False

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        surrogate_groups: ArrayLike | str | None = None,
        qid: ArrayLike | None = None,
        X_val: Matrix = None,
        y_val: ArrayLike | None = None,
        qid_val: ArrayLike | None = None,
    ) -> Self:
        """Fit the surrogates on X and y. The metric is evaluated on ``X_val, y_val`` alone, if given.

        ``sample_weight``, ``surrogate_groups`` and ``qid`` belong to the training rows, and ``qid_val`` to
        the validation rows. A ``Pipeline`` transforms ``X_val`` only if ``transform_input`` names it.

        ``surrogate_groups="auto"`` is for noisy training rows and clean validation rows. It finds up to three
        groups that differ in how well they agree with the clean rows, descends on those, and then fits the
        clean rows themselves, shrunk towards the descent's model. If no group's labels bear on the clean
        ones, the clean rows alone are fitted. ``groups_`` shows what it found.
        """
        checks.same_rows(X=X, surrogate_groups=surrogate_groups, qid=qid)
        checks.same_rows(X_val=X_val, y_val=y_val, qid_val=qid_val)
        metric, X, positive, weight = self._two_classes(X, y, sample_weight)
        self._check_options()
        _check_arguments(surrogate_groups, qid, X_val, y_val, qid_val)
        validated = X_val is not None
        auto = isinstance(surrogate_groups, str)
        names, group = group_codes(None if auto else surrogate_groups, "surrogate_groups", len(positive))
        queries = checks.optional_codes(qid, "qid", len(positive))
        weight, X, positive, group, queries = with_weight(weight, X, positive, group, queries)
        design_for = partial(Design, X, positive, weight, centre=self.standardize, scale=self.standardize)
        budget = self.max_calls or sys.maxsize
        with one_thread():
            design = design_for(group)
            n_rows = np.clip(design.weight.sum(), len(positive), MAX_MEAN_WEIGHT * len(positive))
            alpha = self.alpha or RIDGE / n_rows
            if validated:
                X_val, oracle = self._validation_oracle(metric, X, design, X_val, y_val, qid_val)
            else:
                oracle = Oracle(metric, design.features, design.inverse, positive, weight, queries)
            metric.check(oracle.weight, oracle.qid)

            n_thresholds = 0  # the calls that are kept back for the threshold of the fit to the clean rows
            if auto:
                noisy_fit = logistic_fit(design, alpha)
                found, agreement = self._find_groups(X, weight, design, noisy_fit, X_val, oracle)
                names = found.rules
                design = design_for(found.of_training)
                n_thresholds = min(N_THRESHOLDS, budget // 2)

            profile = self._profile(design, alpha, names, weight is not None)
            best = self._descend(profile, oracle, validated, budget - n_thresholds)
            theta = best.theta
            scores = oracle.features.scores(theta)
            self.groups_ = [] if names is None else _weights_of_groups(design, names, best.weights)

            # A check that calls the metric is made only if the budget has room for it.
            calls_left = budget - oracle.calls
            if auto:
                for record, trust in zip(self.groups_, agreement.clip(0, 1).tolist(), strict=True):
                    record["trust"] = trust
                guides = [theta, noisy_fit] if agreement.any() else []
                theta, scores = fit_clean_rows(oracle, guides, n_thresholds)
            elif validated and calls_left >= diagnosis.COMPARISON_CALLS:
                diagnosis.warn_if_clean_rows_win(oracle, scores)
            if validated:
                diagnosis.warn_if_near_constant(oracle, scores)
            elif not metric.ranks and not metric.uses_counts and calls_left >= 2:
                diagnosis.warn_if_constant_wins(oracle, best.value)

            if metric.ranks:
                ranked = oracle.features.scores(theta)[oracle.rows]
                theta[-1] -= ranking_threshold(metric, oracle.y, ranked, oracle.weight, oracle.qid)
            self._set_model(design.original(theta))
            warn_of_poor_fit(design, design.features.scores(theta), alpha, None if validated else metric)
        self.surrogate_names_ = profile.names
        self.n_calls_ = oracle.calls
        self.n_queries_ = count_codes(oracle.qid)
        return self

    def _check_options(self) -> None:
        checks.choice(self.projection, "projection", SOLVERS)
        checks.choice(self.gradient, "gradient", ("auto", "frontier", "interpolation", "finite_differences"))
        checks.whole(self.max_iter, "max_iter")
        if not isinstance(self.verbose, int):  # scikit-learn's levels of verbosity count as True
            checks.flag(self.verbose, "verbose")
        for name in ("alpha", "step_size", "perturbation_scale"):
            checks.optional(checks.within, getattr(self, name), name, 0)
        checks.optional(checks.whole, self.n_perturbations, "n_perturbations", 2)
        checks.optional(checks.whole, self.max_calls, "max_calls")

    def _profile(self, design: Design, alpha: float, groups: Array | None, weighted: bool) -> Profile:
        kind = self.surrogates
        profile: Profile
        if isinstance(kind, list | tuple) and kind and all(map(callable, kind)):
            if weighted or groups is not None or self.projection == "newton":
                raise ValueError(
                    "Surrogates written in cvxpy cannot honour sample_weight, surrogate_groups or "
                    "projection='newton'. Put any weights or groups into the functions themselves."
                )
            from lfrac.adaptive.convex import CustomProfile

            return CustomProfile(design, kind, alpha)
        checks.choice(kind, "surrogates", ("logistic", "hinge", "sigmoid", "precision_at_recall"))
        if kind != "precision_at_recall":
            profile = SurrogateProfile.on(design, LOSSES[str(kind)], alpha, groups)
        elif groups is None:
            profile = RecallProfile(design, self.recalls, alpha / design.prior, self.window)
        else:
            raise ValueError("surrogates='precision_at_recall' takes no surrogate_groups.")
        if self.projection == "cvxpy":
            profile.require_convex()
        return profile

    def _validation_oracle(
        self, metric: Metric, X: Matrix, design: Design, X_val: Matrix, y_val: Any, qid_val: Any
    ) -> tuple[Matrix, Oracle]:
        """Check the validation rows. Return them, and the oracle that evaluates the metric on them."""
        try:
            X_val = validate_data(self, X_val, reset=False, **LINEAR_INPUT)
        except ValueError as error:
            raise ValueError(f"X_val cannot be used: {error}") from None
        y_val = checks.vector(y_val, "y_val", X_val.shape[0])
        self._check_known(y_val, "y_val")
        positive = y_val == self.pos_label_
        checks.both_classes(positive, None, "y_val")
        if diagnosis.is_on_another_scale(X, X_val):
            checks.warn(diagnosis.ANOTHER_SCALE)
        queries = checks.optional_codes(qid_val, "qid_val", len(positive))
        return X_val, Oracle(metric, design.transform(X_val), slice(None), positive, None, queries)

    def _find_groups(
        self, X: Matrix, weight: Array | None, design: Design, noisy_fit: Array, X_val: Matrix, clean: Oracle
    ) -> tuple[Groups, Array]:
        """Return the groups of the training rows, and how well each group agrees with the clean rows."""
        if np.bincount(clean.y).min() < 2:
            raise ValueError("surrogate_groups='auto' needs at least two rows of each class in y_val.")
        # The guided model is the better one, so it finds the groups. But it has seen the training labels,
        # and so only the other can judge them.
        guided = fit_clean_rows(clean, [noisy_fit])
        unguided = fit_clean_rows(clean)
        scores = design.features.scores(np.array([guided.theta, unguided.theta]))
        p_guided, p_unguided = expit(scores[:, None, design.inverse])
        y = design.y[None, design.inverse]
        columns = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        found = find_groups(X, y, weight, p_guided, X_val, lambda j, threshold: sides(columns[j], threshold))

        weight = ones_if_none(weight, X.shape[0])
        clean_labels = Labels(clean.y[None], expit(unguided.held_out)[None], np.ones(len(clean.y)))
        return found, agreements(found, Labels(y, p_unguided, weight / weight.mean()), clean_labels)

    def _gradient_method(self, profile: Profile, validated: bool) -> str:
        has_frontier = isinstance(profile, SmoothProfile) and len(profile) > 1
        if self.gradient == "auto":
            return "frontier" if has_frontier else "interpolation"
        if self.gradient == "frontier" and not has_frontier:
            raise ValueError("gradient='frontier' needs two or more built-in surrogates.")
        if self.gradient == "finite_differences" and (validated or not isinstance(profile, SurrogateProfile)):
            raise ValueError(
                "Finite differences need one loss for each class, and the metric on the same rows: no X_val."
            )
        return self.gradient

    def _plan(self, method: str, n_losses: int, budget: int) -> tuple[int, int]:
        """Return the number of perturbations for each step, and the most steps that the budget allows.

        The starting model costs one call. A step costs one for each perturbation, and one for its new model.
        """
        usual = FRONTIER_PERTURBATIONS * n_losses if method == "frontier" else GAUSSIAN_PERTURBATIONS
        affordable_pairs = (budget // MIN_STEPS - 1) // 2
        pairs = max(affordable_pairs, n_losses - 1, 1)
        count = self.n_perturbations or min(usual, 2 * pairs)
        affordable_steps = (budget - 1) // (count + 1)
        return count, min(self.max_iter, affordable_steps)

    def _descend(self, profile: Any, oracle: Oracle, validated: bool, budget: int) -> Iterate:
        """Run the descent, record it, and return the best iterate."""
        method = self._gradient_method(profile, validated)
        if method == "interpolation":
            diagnosis.warn_of_dominant_column(profile.design)
        count, max_iter = self._plan(method, len(profile), budget)
        rng = generator(self.random_state)

        def estimate(here: Iterate, width: float) -> gradients.GradientEstimate:
            if method == "frontier":
                return gradients.along_frontier(profile, oracle, here.theta, width, count, rng, here.weights)
            if method == "finite_differences":
                return gradients.finite_differences(profile, oracle.of_scores, here.theta, width, count, rng)
            return gradients.interpolation(profile, oracle, here.theta, width, count, rng)

        width = self.perturbation_scale
        rule = StepRule(width) if self.step_size is None else ConstantEta(self.step_size, width)
        project = partial(next_iterate, profile, oracle, self.projection)
        start = best = starting_point(profile, oracle)
        steps = descend(start, estimate, rule, project, max_iter)
        steps = tqdm(steps, total=max_iter + 1, unit="step", disable=not self.verbose)
        self.history_: list[dict[str, Any]] = []
        for iteration, (here, gradient, target) in enumerate(steps):
            if here.value <= best.value:
                best = here
                self.best_iter_ = iteration
            self.history_.append(
                {
                    "profile": here.losses,
                    "weights": here.weights,
                    "gradient": gradient,
                    "target": target,
                    "metric": float(-oracle.metric.sign * here.value),
                }
            )
        self.n_iter_ = iteration
        if self.n_iter_ and not rule.metric_varied:
            checks.warn(f"The metric {oracle.metric.name} never changed, so the starting model is returned.")
        elif reason := self._why_not_converged(rule, max_iter, start, best):
            checks.warn(reason, ConvergenceWarning)
        return best

    def _why_not_converged(self, rule: StepRule, max_iter: int, start: Iterate, best: Iterate) -> str | None:
        """Return the reason why the descent cannot be taken to have converged, if there is one."""
        if not rule.settled and max_iter < self.max_iter:
            return "The descent had not settled. Raise max_calls."
        if not rule.settled and self.step_size is None:
            return "The descent had not settled. Raise max_iter."
        for option in ("step_size", "perturbation_scale"):
            if best.value == start.value and getattr(self, option):
                return f"No step improved on the starting model. Change {option}, or leave it to adapt."
        if not best.converged:
            return "The fit of the model returned stopped early. Raise alpha, or set standardize=True."
        return None


def default_adaptive(metric: Metric, **options: Any) -> AdaptiveSurrogateClassifier:
    """Return the estimator with the surrogates that suit the metric: for a ranking, precision at recall."""
    if metric.ranks:
        options = {"surrogates": "precision_at_recall", "window": 0.15} | options
    return AdaptiveSurrogateClassifier(metric, **options)


def _check_arguments(groups: object, qid: object, X_val: object, y_val: object, qid_val: object) -> None:
    if (X_val is None) != (y_val is None) or (X_val is None and qid_val is not None):
        raise ValueError("X_val and y_val must be given together, and qid_val only with them.")
    if X_val is not None and qid is not None and qid_val is None:
        raise ValueError("The metric is evaluated on X_val, so qid_val must give the queries of those rows.")
    if isinstance(groups, str) and groups != "auto":
        raise ValueError(f"surrogate_groups must be 'auto' or hold a group for each row, not {groups!r}.")
    if isinstance(groups, str) and X_val is None:
        raise ValueError("surrogate_groups='auto' finds the groups from clean rows: pass X_val and y_val.")


def _weights_of_groups(design: Design, names: Array, weights: Array) -> list[dict[str, Any]]:
    """Return the records of ``groups_``. Group g has the cells 2g and 2g + 1, one for each class."""
    fractions = np.bincount(design.cell // 2, design.share, len(names))
    totals = np.bincount(np.unique(design.cell) // 2, weights, len(names))
    rows = zip(names.tolist(), fractions.tolist(), totals.tolist(), strict=True)
    return [{"group": name, "share": fraction, "weight": total} for name, fraction, total in rows]
