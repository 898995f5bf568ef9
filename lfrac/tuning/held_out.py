"""The value of a rule on held-out rows, and its estimate for new ones."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from lfrac._arrays import Array
from lfrac.decisions.goals import Goal
from lfrac.decisions.splits import stratified_splits
from lfrac.tuning.rules import MOST_CALLS, Response, choose


class HeldOut(NamedTuple):
    """Rows that the model which scored them never saw."""

    goal: Goal  # on these rows
    response: Response  # the model's own scores
    scores: Array  # the same under the rule, so that above zero is positive

    @property
    def value(self) -> float:
        """This is the metric of the rows. It is optimistic if they chose the rule."""
        reads_probabilities = self.goal.metric.response == "probabilities"
        scores = logit(np.clip(self.response.scores, 0, 1)) if reads_probabilities else self.scores
        return float(self.goal.of_scores(scores[None])[0])

    def cross_fitted(self) -> "HeldOut | None":
        """Judge each fifth of the rows under the rule that the other four choose, which removes the optimism.

        Return None if the rows are too few for that.
        """
        goal = self.goal
        if goal.metric.ranks and self.response.refitted_on is None:
            return self  # No rule changes a ranking.
        refitted_on = self.response.refitted_on or (lambda rows: self.response)
        splits, labels = stratified_splits(goal.sample), goal.target.label_codes()
        if len(splits) < 2 or not all(np.ptp(labels[choosing]) for choosing, _ in splits):
            return None

        # The scores are the model's, plus its rule, plus any shift that confirming a constraint has needed.
        # Subtracting the first two leaves that shift, which each fifth keeps under its own rule.
        response = refitted_on(np.arange(len(goal.y)))
        scores = self.scores - choose(goal, response, MOST_CALLS // 2)(response)
        for choosing, judged in splits:
            response = refitted_on(choosing)
            rule = choose(goal.on(choosing), response.on(choosing), MOST_CALLS // 2)
            scores[:, judged] += rule(response.on(judged))
        return self._replace(scores=scores)
