"""How far to step: the paper's constant η, and a rule that needs no tuning. Lengths are in scores."""

from dataclasses import dataclass

import numpy as np

from lfrac._arrays import Array
from lfrac.adaptive.gradients import GradientEstimate, tangential

FIRST_RADIUS = 0.7
LARGEST_RADIUS = 3.0  # a logistic model's probabilities change out of recognition over this
SETTLED_RADIUS = 0.03  # such a step changes hardly any prediction
GROWTH = 1.2  # when successive gradients agree
SHRINKAGE = 0.7  # when they do not; one of each is a net loss, so noise settles the descent
NARROWEST = 0.5  # perturbations must span several jumps of a metric of counts
WIDEST = 30.0  # a metric that is flat this far is taken to be constant
WIDENING = 3  # where the metric is flat


@dataclass(eq=False)
class StepRule:
    """Use only the direction of the gradient, so that the scale of the metric does not matter.

    A step moves the scores by about a *radius*, which grows while successive gradients agree and shrinks
    when they do not. The perturbations follow the radius, unless their width is fixed.
    """

    fixed_width: float | None = None
    radius: float = FIRST_RADIUS
    widened: float = 0.0
    last_slope: Array | None = None
    metric_varied: bool = False

    @property
    def width(self) -> float:
        """The typical change that a perturbation makes to a score."""
        return self.fixed_width or max(self.radius, self.widened, NARROWEST)

    @property
    def settled(self) -> bool:
        return self.radius < SETTLED_RADIUS

    @property
    def finished(self) -> bool:
        return self.settled

    def size(self, estimate: GradientEstimate, losses: Array, value: float, weights: Array) -> float:
        """Return η, for an estimate made at the model with these losses, metric and weights of the losses."""
        varied = bool((estimate.values != value).any())
        self.metric_varied |= varied
        if not estimate.gradient.any():
            self._look_further(varied)
            return 0.0
        losses_per_score = np.median(np.linalg.norm(estimate.losses - losses, axis=1)) / self.width
        self._adapt(tangential(estimate.gradient, weights))
        return float(losses_per_score * 2 * self.radius / np.linalg.norm(estimate.gradient))

    def _adapt(self, slope: Array) -> None:
        if self.last_slope is not None and self.last_slope.any():
            factor = GROWTH if slope @ self.last_slope > 0 else SHRINKAGE
            self.radius = min(self.radius * factor, LARGEST_RADIUS)
        self.last_slope = slope
        self.widened /= 2

    def _look_further(self, varied: bool) -> None:
        """No slope was seen: this is a plateau or, if the metric varied, perhaps its optimum."""
        constant = self.width >= WIDEST and not varied
        self.widened = min(WIDENING * self.width, WIDEST)
        if varied:
            self.radius /= 2
        if constant or self.settled:
            self.radius = 0.0


class ConstantEta(StepRule):
    """The paper's rule. The radius sets only the perturbations, and only a flat metric ends the descent."""

    def __init__(self, eta: float, fixed_width: float | None = None) -> None:
        super().__init__(fixed_width)
        self.eta = eta

    @property
    def finished(self) -> bool:
        return self.radius == 0

    def size(self, estimate: GradientEstimate, losses: Array, value: float, weights: Array) -> float:
        super().size(estimate, losses, value, weights)
        return self.eta
