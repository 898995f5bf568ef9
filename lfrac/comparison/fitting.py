"""How any estimator is fitted and scored on some rows of a problem."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from lfrac._arrays import Array
from lfrac.comparison.problem import Problem, forward_folds
from lfrac.decisions.goals import Goal
from lfrac.decisions.scoring import score_model
from lfrac.decisions.splits import FOLDS
from lfrac.metrics.base import Metric
from lfrac.tuning.base import TunedClassifier
from lfrac.tuning.fitting import last_step, take


class Part(NamedTuple):
    """Some rows of a problem, such as the training rows of a split."""

    X: Any
    y: Array
    per_row: dict[str, Array]
    metric: Metric
    goal: Goal

    @classmethod
    def of(cls, problem: Problem, X: Any, rows: Array) -> "Part":
        """X is the problem's features in some form."""
        goal = problem.goal.on(rows)
        per_row = {key: values[rows] for key, values in problem.per_row.items()}
        if goal.sample.weight is not None:  # The penalties of scikit-learn's models assume a mean of 1.
            per_row["sample_weight"] = goal.sample.weight / goal.sample.weight.mean()
        y = problem.y[rows]
        return cls(take(X, rows), y.astype(int) if y.ndim == 2 else y, per_row, problem.metric, goal)

    @classmethod
    def whole(cls, problem: Problem) -> "Part":
        """Return all the rows that have weight."""
        return cls.of(problem, problem.X, problem.goal.sample.rows)

    def fit(self, model: Any) -> Any:
        """Fit the model in place. It gets the groups and the time too, for any folds of its own."""
        last, keywords = last_step(model), dict(self.per_row)
        n_moments = len(np.unique(keywords.get("time", ())))
        if n_moments == 1:  # None of these rows is later than another.
            del keywords["time"]
        elif 1 < n_moments <= FOLDS and isinstance(last, TunedClassifier) and last.cv == FOLDS:
            last.set_params(cv=forward_folds(n_moments - 1))
        model.fit(self.X, self.y, **_accepted_by(model, keywords))
        return model

    def score(self, model: Any) -> float:
        keywords = {key: self.per_row.get(key) for key in ("sample_weight", "qid", "prices")}
        return score_model(self.metric, model, self.X, self.y, self.goal.target.positive, **keywords)


def _accepted_by(model: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return what to pass to ``fit``. Weights always go, so that a model fails rather than ignores them."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return {f"{name}__{key}": values for key, values in _accepted_by(last, keywords).items()}
    return {key: keywords[key] for key in keywords if key == "sample_weight" or has_fit_parameter(model, key)}
