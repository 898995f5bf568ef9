"""How far the blend of two classes leans on one of its members."""

import numpy as np

from lfrac._arrays import Array
from lfrac.tuning import candidates
from lfrac.tuning.folds import Folds
from lfrac.tuning.rules import Response, choose
from lfrac.tuning.stacking import Blend, blend


def leaning_on(member: int, every: Blend, folds: Folds, log_odds: Array) -> Blend:
    """A mixture of the blend and one member alone, weighed by the metric of each under its best rule.

    Log loss is earned on all rows, and the metric only near the boundary. With few positives, members that
    lower the first can blur the second.
    """
    scale, intercepts = blend(folds.held_out.sample, log_odds[[member]])
    alone = Blend(scale * (np.arange(len(log_odds)) == member), intercepts)
    rivals = [Response(one(log_odds), "log-odds") for one in (every, alone)]
    margins = np.array([choose(folds.held_out, rival)(rival) for rival in rivals])
    records = candidates.weigh(["every", "alone"], folds, margins, feasible=np.ones(2, bool))
    weights = np.array([record["weight"] for record in records])
    return Blend(weights @ [every.weights, alone.weights], weights @ [every.intercepts, alone.intercepts])
