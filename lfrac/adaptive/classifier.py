"""The method of Jiang et al. as an estimator."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data
from tqdm import tqdm

from lfrac import _checks as checks
from lfrac._arrays import Array, counted, generator
from lfrac._base import LINEAR_INPUT, LinearClassifier
from lfrac._paths import public
from lfrac._threads import one_thread
from lfrac.adaptive import gradients
from lfrac.adaptive.descent import Iterate, Oracle, descend, next_iterate, starting_point
from lfrac.adaptive.projection import SOLVERS
from lfrac.adaptive.quantiles import RecallProfile
from lfrac.adaptive.steps import ConstantStep, StepRule
from lfrac.linear.design import Design
from lfrac.linear.features import Features
from lfrac.linear.losses import LOSSES
from lfrac.linear.profile import Profile, SmoothProfile, SurrogateProfile, group_codes
from lfrac.metrics.base import Metric
from lfrac.metrics.names import MetricLike
from lfrac.metrics.thresholds import ranking_threshold

RIDGE = 15  # α times the number of rows
GAUSSIAN_PERTURBATIONS = 100  # a step, as in the authors' code
FRONTIER_PERTURBATIONS = 4  # a step, for each loss
FEWEST_STEPS = 10  # that a budget of calls should leave room for


@public("lfrac")
class AdaptiveSurrogateClassifier(LinearClassifier):
    """Train for a metric that can only be evaluated, by descent in the space of K surrogates (Jiang et al.).

    The metric is taken to be an unknown increasing function ψ of the surrogate losses ℓ(θ). Each step
    estimates g ≈ ∇ψ from perturbed models and projects ℓ(θ) - ηg back onto what a model can reach. It starts
    from the fit that weighs the classes equally, and returns the best iterate.

    Parameters
    ----------
    metric : any metric, a ``BlackBox``, or a function(y_true, y_pred)
    surrogates : {"logistic", "hinge", "sigmoid", "precision_at_recall"} or list of functions
        The first three give one loss for each class and surrogate group. A function takes ``(scores, y)``,
        with y in {0, 1}, and returns a convex cvxpy expression. All are convex, and so carry the paper's
        guarantee, but for "sigmoid" and for "precision_at_recall" with a ``window``.
    projection : {"auto", "newton", "cvxpy"}
    pos_label : the positive class; see the rules for labels in the manual
    standardize : bool
    random_state : int, generator or None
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
        For each step. By default 4K for "frontier" and 100 otherwise, or fewer to fit ``max_calls``.
    max_iter : int
    max_calls : int, optional
        The metric is evaluated for at most this many models.
    recalls : sequence of float
        For "precision_at_recall".
    window : float, optional
        For "precision_at_recall": estimate each quantile from the positives within this share of it, and
        not from the whole tail below it.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    coef_, intercept_, classes_, pos_label_, n_iter_
    n_calls_ : int
        How often the metric was evaluated.
    surrogate_names_ : list of str
    history_ : list of dict
        For each iterate: ``profile``, ``metric`` (in its natural sign), the ``weights`` of the losses in the
        fit that it solves, and the ``gradient`` and ``target`` of the step from it (NaN for the last). The
        gradient is that of the metric as a loss.
    best_iter_ : int
        The place in ``history_`` of the model that was kept.

    Examples
    --------
    >>> import lfrac
    >>> from sklearn.metrics import cohen_kappa_score
    >>> model = AdaptiveSurrogateClassifier(cohen_kappa_score, max_calls=300)
    >>> model.fit(*lfrac.load_dataset("heart")).n_calls_ <= 300
    True
    """

    def __init__(
        self,
        metric: MetricLike = "f1",
        *,
        surrogates: str | Sequence[Callable[..., Any]] = "logistic",
        projection: str = "auto",
        pos_label: Any = None,
        standardize: bool = True,
        random_state: Any = 0,
        alpha: float | None = None,
        gradient: str = "auto",
        step_size: float | None = None,
        perturbation_scale: float | None = None,
        n_perturbations: int | None = None,
        max_iter: int = 100,
        max_calls: int | None = None,
        recalls: Sequence[float] = (0.25, 0.5, 0.75),
        window: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.metric = metric
        self.surrogates = surrogates
        self.projection = projection
        self.pos_label = pos_label
        self.standardize = standardize
        self.random_state = random_state
        self.alpha = alpha
        self.gradient = gradient
        self.step_size = step_size
        self.perturbation_scale = perturbation_scale
        self.n_perturbations = n_perturbations
        self.max_iter = max_iter
        self.max_calls = max_calls
        self.recalls = recalls
        self.window = window
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        surrogate_groups: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        qid_val: ArrayLike | None = None,
    ) -> Self:
        """Fit the surrogates on X and y. The metric is evaluated on ``X_val, y_val`` alone, if given.

        ``sample_weight``, ``surrogate_groups`` and ``qid`` belong to the training rows, and ``qid_val`` to
        the validation rows. A ``Pipeline`` transforms ``X_val`` only if ``transform_input`` names it.
        """
        metric = self._objective()
        self._check_options()
        if (X_val is None) != (y_val is None) or (X_val is None and qid_val is not None):
            raise ValueError("X_val and y_val must be given together, and qid_val only with them.")
        if X_val is not None and qid is not None and qid_val is None:
            raise ValueError(
                "The metric is evaluated on X_val, so qid_val must give the queries of those rows."
            )
        X = validate_data(self, X, **LINEAR_INPUT)
        positive, weight = self._labels(y, sample_weight, X.shape[0])
        labels, group = group_codes(surrogate_groups, "surrogate_groups", len(positive))
        queries = None if qid is None else checks.codes(qid, "qid", len(positive))[1]
        weight, X, positive, group, queries = counted(weight, X, positive, group, queries)
        with one_thread():
            design = Design(X, positive, weight, group, centre=self.standardize, scale=self.standardize)
            profile = self._profile(design, labels, weight is not None)
            if X_val is None:
                oracle = Oracle(metric, design.features, design.inverse, positive, weight, queries)
            else:
                oracle = self._validation_oracle(metric, design, X_val, y_val, qid_val)
            metric.check(oracle.weight, oracle.qid)
            theta = self._descend(profile, oracle, X_val is not None).theta.copy()
            if metric.response == "scores":
                scores = oracle.features.scores(theta)[oracle.rows]
                theta[-1] -= ranking_threshold(metric, oracle.y, scores, oracle.weight, oracle.qid)
        self.surrogate_names_, self.n_calls_ = profile.names, oracle.calls
        self._set_model(design.original(theta))
        return self

    def _check_options(self) -> None:
        checks.choice(self.projection, "projection", SOLVERS)
        checks.choice(self.gradient, "gradient", ("auto", "frontier", "interpolation", "finite_differences"))
        checks.whole(self.max_iter, "max_iter")
        for name in ("alpha", "step_size", "perturbation_scale"):
            if getattr(self, name) is not None:
                checks.within(getattr(self, name), name, 0)
        for name, least in (("n_perturbations", 2), ("max_calls", 1)):
            if getattr(self, name) is not None:
                checks.whole(getattr(self, name), name, least)

    def _profile(self, design: Design, groups: Array | None, weighted: bool) -> Profile:
        alpha, kind = self.alpha or RIDGE / design.weight.sum(), self.surrogates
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
        self, metric: Metric, design: Design, X_val: Any, y_val: Any, qid_val: Any
    ) -> Oracle:
        try:
            X_val = validate_data(self, X_val, reset=False, **LINEAR_INPUT)
        except ValueError as error:
            raise ValueError(f"X_val cannot be used: {error}") from None
        y_val = checks.vector(y_val, "y_val", X_val.shape[0])
        self._check_known(y_val, "y_val")
        positive = y_val == self.pos_label_
        checks.both_classes(positive, None, "y_val")
        features = design.transform(X_val)
        _warn_of_scale(design, features)
        queries = None if qid_val is None else checks.codes(qid_val, "qid_val", len(positive))[1]
        return Oracle(metric, features, slice(None), positive, None, queries)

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

    def _budget(self, method: str, n_losses: int) -> tuple[int, int]:
        """The perturbations of a step, and the most steps. A step also costs a call for its new model."""
        usual = FRONTIER_PERTURBATIONS * n_losses if method == "frontier" else GAUSSIAN_PERTURBATIONS
        count = self.n_perturbations or usual
        if self.max_calls is None:
            return count, self.max_iter
        if self.n_perturbations is None:
            affordable_pairs = (self.max_calls // FEWEST_STEPS - 1) // 2
            count = min(usual, 2 * max(affordable_pairs, n_losses - 1, 1))
        return count, min(self.max_iter, (self.max_calls - 1) // (count + 1))

    def _descend(self, profile: Profile, oracle: Oracle, validated: bool) -> Iterate:
        """Run the descent, record it, and return the best iterate."""
        method = self._gradient_method(profile, validated)
        count, max_iter = self._budget(method, len(profile))
        rng = generator(self.random_state)

        def estimate(here: Iterate, width: float) -> gradients.Estimate:
            if method == "frontier" and isinstance(profile, SmoothProfile):
                return gradients.along_frontier(profile, oracle, here.theta, width, count, rng, here.weights)
            if method == "finite_differences" and isinstance(profile, SurrogateProfile):
                return gradients.finite_differences(profile, oracle.of_scores, here.theta, width, count, rng)
            return gradients.interpolation(profile, oracle, here.theta, width, count, rng)

        width = self.perturbation_scale
        rule = StepRule(width) if self.step_size is None else ConstantStep(self.step_size, width)
        project = partial(next_iterate, profile, oracle, self.projection)
        steps = descend(starting_point(profile, oracle), estimate, rule, project, max_iter)
        self.history_: list[dict[str, Any]] = []
        for here, gradient, target in tqdm(steps, total=max_iter + 1, unit="step") if self.verbose else steps:
            if not self.history_:
                best = here
            if here.value <= best.value:
                best = here
                self.best_iter_ = len(self.history_)
            record = {"profile": here.losses, "weights": here.weights, "gradient": gradient, "target": target}
            self.history_.append(record | {"metric": float(-oracle.metric.sign * here.value)})
        self.n_iter_ = len(self.history_) - 1
        if self.n_iter_ and not rule.metric_varied:
            message = f"The metric {oracle.metric.name} never changed, so the starting model is returned."
            warnings.warn(message, stacklevel=3)
        elif not rule.settled and (self.step_size is None or max_iter < self.max_iter):
            option = "max_iter" if max_iter == self.max_iter else "max_calls"
            warnings.warn(f"The descent had not settled. Raise {option}.", ConvergenceWarning, stacklevel=3)
        return best


def default_adaptive(metric: Metric, **options: Any) -> AdaptiveSurrogateClassifier:
    """The estimator with the surrogates that suit the metric: for a ranking, precision at recall."""
    if metric.response == "scores":
        options = {"surrogates": "precision_at_recall", "window": 0.15} | options
    return AdaptiveSurrogateClassifier(metric, **options)


def _warn_of_scale(design: Design, validation: Features) -> None:
    """Warn if the validation rows' columns lie far from the training rows', or spread far less or more."""

    def moments(features: Features, share: Array) -> tuple[Array, Array]:
        mean = features.adjoint(share)
        return mean, np.sqrt(np.maximum(features.gram_diagonal(share) - mean**2, 0))

    n = validation.matrix.shape[0]
    (mean, spread), (mean_val, spread_val) = (
        moments(design.features, design.share),
        moments(validation, np.ones(n) / n),
    )
    varies = (spread > 1e-6 * np.abs(mean)) & (spread_val > 1e-6 * np.abs(mean_val))
    shift = np.abs(mean_val - mean)
    unlike = (shift > (1 + 4 / np.sqrt(n)) * spread) | (spread_val > 5 * spread) | (30 * spread_val < spread)
    if sparse.issparse(validation.matrix):  # the moments of a column that is nearly empty are mostly noise
        varies &= (validation.matrix != 0).sum(axis=0) > min(5, n / 2)
    if varies.any() and (unlike[varies].mean() > 0.3 or (shift > 100 * spread)[varies].any()):
        warnings.warn(
            "X_val is on a very different scale from X. A Pipeline does not transform X_val unless told to: "
            "pass transform_input=['X_val'], with metadata routing enabled.",
            stacklevel=4,
        )
