"""How far the hybrid algorithm steps, and when it stops. The paper's listing leaves both open."""

from dataclasses import dataclass

import numpy as np

PATIENCE = 10  # after this many steps without a gain, the ascent has stalled at its step size
HALVINGS = 5  # after this many in a row without a gain, a still shorter step is unlikely to help


@dataclass(eq=False)
class ConstantStep:
    """Take ``steps`` steps of one ``size``. A gain counts if it is above ``tol``.

    The object counts its steps, so each ascent needs a new one.
    """

    size: float
    steps: int  # that are left
    tol: float = 0.0
    best: float = -np.inf
    idle: int = 0  # steps since the last gain

    def goes_on(self, height: float) -> bool:
        """Whether to step again from this height, which is negative in phase 1 and the level in phase 2."""
        if height > self.best + self.tol:
            self.best = height
            self.idle = 0
        else:
            self.idle += 1
        self.steps -= 1
        return self.steps >= 0

    @property
    def stalled(self) -> bool:
        return self.idle >= PATIENCE


class HalvingStep(ConstantStep):
    """The size is halved whenever the ascent stalls, or a step of phase 1 loses height."""

    last = -np.inf

    def goes_on(self, height: float) -> bool:
        steps_remain = super().goes_on(height)
        stalled_again = self.stalled and self.idle % PATIENCE == 0
        overshot = height < min(self.last, 0)
        if stalled_again or overshot:
            self.size /= 2
        self.last = height
        return steps_remain and self.idle < HALVINGS * PATIENCE
