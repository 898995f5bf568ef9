"""The second talk's method as an estimator."""

import warnings
from collections.abc import Callable, Sequence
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
from lfrac.adaptive.descent import Judge, Step, descend
from lfrac.adaptive.projection import SOLVERS
from lfrac.adaptive.quantiles import RecallProfile
from lfrac.linear.design import Design
from lfrac.linear.features import Features
from lfrac.linear.losses import LOSSES
from lfrac.linear.profile import Profile, SmoothProfile, SurrogateProfile, group_codes
from lfrac.metrics.base import Metric
from lfrac.metrics.names import MetricLike
from lfrac.metrics.thresholds import ranking_threshold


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
        with y in {0, 1}, and returns a convex cvxpy expression. All are convex, and so carry the talk's
        guarantee, but for "sigmoid" and for "precision_at_recall" with a ``window``.
    projection : {"auto", "newton", "cvxpy"}
    pos_label : the positive class; see the rules for labels in the manual
    standardize : bool
    random_state : int, generator or None
    alpha : float, optional
        Each loss includes (α/2)‖w‖². By default 15/n, for n training rows.
    gradient : {"auto", "frontier", "interpolation", "finite_differences"}
        The last two are the talk's; finite differences need the metric on the training rows. "frontier"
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
                judge = Judge(metric, design.features, design.inverse, positive, weight, queries)
            else:
                judge = self._validation_judge(metric, design, X_val, y_val, qid_val)
            metric.check(judge.weight, judge.qid)
            theta = self._descend(profile, judge, X_val is not None).theta.copy()
            if metric.response == "scores":
                scores = judge.features.scores(theta)[judge.rows]
                theta[-1] -= ranking_threshold(metric, judge.y, scores, judge.weight, judge.qid)
        self.surrogate_names_, self.n_calls_ = profile.names, judge.calls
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
        alpha, kind = self.alpha or 15 / design.weight.sum(), self.surrogates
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

    def _validation_judge(
        self, metric: Metric, design: Design, X_val: Any, y_val: Any, qid_val: Any
    ) -> Judge:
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
        return Judge(metric, features, slice(None), positive, None, queries)

    def _descend(self, profile: Profile, judge: Judge, validated: bool) -> Step:
        """Run the descent, record it, and return the best step."""
        has_frontier = isinstance(profile, SmoothProfile) and len(profile) > 1
        method = self.gradient if self.gradient != "auto" else "frontier" if has_frontier else "interpolation"
        if method == "frontier" and not has_frontier:
            raise ValueError("gradient='frontier' needs two or more built-in surrogates.")
        if method == "finite_differences" and (validated or not isinstance(profile, SurrogateProfile)):
            raise ValueError(
                "Finite differences need one loss for each class, and the metric on the same rows: no X_val."
            )
        count, steps = (
            self.n_perturbations or (4 * len(profile) if method == "frontier" else 100),
            self.max_iter,
        )
        if self.max_calls is not None:
            if self.n_perturbations is None:  # leave room for ten steps if possible
                count = min(count, max(2 * len(profile) - 2, 2, (self.max_calls // 10 - 1) // 2 * 2))
            steps = min(steps, (self.max_calls - 1) // (count + 1))
        descent = descend(
            profile,
            judge,
            generator(self.random_state),
            method=method,
            solver=self.projection,
            count=count,
            scale=self.perturbation_scale,
            step_size=self.step_size,
            steps=steps,
        )
        self.history_: list[dict[str, Any]] = []
        best, varied = None, False
        for step in tqdm(descent, total=steps + 1, unit="step") if self.verbose else descent:
            if best is None or step.value <= best.value:
                best, self.best_iter_ = step, len(self.history_)
            varied |= step.varied
            record = {name: getattr(step, name) for name in ("profile", "weights", "gradient", "target")}
            self.history_.append(record | {"metric": float(-judge.metric.sign * step.value)})
        self.n_iter_ = len(self.history_) - 1
        if self.n_iter_ and not varied:
            message = f"The metric {judge.metric.name} never changed, so the starting model is returned."
            warnings.warn(message, stacklevel=3)
        elif not step.settled and (self.step_size is None or steps < self.max_iter):
            option = "max_iter" if steps == self.max_iter else "max_calls"
            warnings.warn(f"The descent had not settled. Raise {option}.", ConvergenceWarning, stacklevel=3)
        assert best is not None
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
