"""A blend of a few unlike classifiers, with a rule for the metric."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import softmax
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from lfrac import _checks as checks
from lfrac._arrays import Array, as_dense, as_pandas, drawn_seed, is_table
from lfrac._messages import tell
from lfrac._threads import one_thread
from lfrac.decisions.constraints import Constraint
from lfrac.decisions.goals import group_membership_goal
from lfrac.decisions.targets import Target, column_names, labels_or_matrix
from lfrac.ensemble import explaining, noisy
from lfrac.ensemble.blending import leaning_on
from lfrac.ensemble.members import Member, default_members, fit_members, given_members, log_odds
from lfrac.ensemble.noisy import NoisyRows, Source
from lfrac.ensemble.stakes import fit_stakes
from lfrac.metrics.names import MetricLike
from lfrac.schema import Schema
from lfrac.schema.views import Encoded, Views
from lfrac.tuning.base import RowArguments, TunedClassifier
from lfrac.tuning.fitting import from_log_odds, take
from lfrac.tuning.folds import Folds
from lfrac.tuning.held_out import HeldOut
from lfrac.tuning.refinement import held_out_loss
from lfrac.tuning.rules import Response, choose
from lfrac.tuning.stacking import Blend, blend

SCARCE = 60  # with fewer observations of a class, the blend's few weights make it optimistic too


@dataclass(eq=False, repr=False)
class MetricEnsembleClassifier(TunedClassifier):
    """The best score on any table: a cross-fitted blend of a few unlike models, with a rule for the metric.

    Each member is fitted on each fold, and predicts by the mean of those fits. The members' out-of-fold
    log-odds are blended by a logistic regression, and the rule is chosen on the smoothed metric of the blend.
    With two classes, the default blend leans on its linear member as far as the metric favours that.

    X may be an array, a sparse matrix, or a pandas, polars or Arrow table of numbers, categories, text, dates
    and missing values. With the default members, the fitted model holds only arrays and strings.

    Parameters
    ----------
    metric : str, metric object, function or scorer
    estimators : list of classifiers, or of (name, classifier), optional
        By default logistic regression and three kinds of boosted trees. Each of your own is given the table
        as numbers, unless it is a pipeline that begins with ``"passthrough"``, a ``ColumnTransformer`` or a
        step of skrub: that one is given the table itself.
    pos_label : label, optional
        The positive class. By default it is 1, True or "yes", or else the rarer class.
    constraint : Constraint or list of them, optional
        For two classes. If no rule meets them, ``fit`` raises a ValueError with bounds that it can meet.
    cv : int, fraction or splitter
        An integer means so many stratified folds, which are shuffled or, with ``time``, go forward. If some
        rows train no fold, as the newest then do not, each member is fitted once more, on all rows.
    random_state : int, generator or None
        For the folds and the default members. Your own members need their own seeds.
    n_jobs : int, optional
        The folds run side by side, and give the same numbers on any number of workers.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    classes_, pos_label_, multilabel_
    schema_ : Schema
        What each column is, and how later tables are read; None for a sparse matrix.
    members_ : list of dict
        For each member: its ``name``, its ``weight`` in the blend, and its own out-of-fold ``value`` of the
        metric under its own best rule, and ``log_loss``. With ``X_val``, ``rows`` says which it learnt from:
        "clean", "noisy" or "trusted".
    estimators_ : list of lists
        Each member's fits.
    best_score_ : float
        As that of ``PluginClassifier``.
    clean_score_ : float
        With ``X_val``: the same for the clean members alone. The difference is what the noisy rows gave.
    groups_ : list of dict
        With ``X_val``: for each ``group`` of the noisy rows, its ``share`` of them and its ``trust``. That is
        0 if its labels follow the clean members no better than shuffled ones, and 1 if as well as clean ones.
    n_shared_ : int
        With ``X_val``: how many noisy rows were left out because they are among the clean ones.
    threshold_, offsets_, constraints_
        As those of ``PluginClassifier``.

    Examples
    --------
    >>> import lfrac
    >>> model = MetricEnsembleClassifier("f1").fit(*lfrac.load_dataset("ionosphere"))
    >>> model.best_score_ > 0.93
    True
    """

    metric: MetricLike = "f1"
    _: KW_ONLY
    estimators: list[Any] | None = None
    pos_label: Any = None
    constraint: Constraint | list[Constraint] | None = None
    cv: Any = 5
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _input(self, X: Any, reset: bool = False) -> Any:
        """A DataFrame stays one, and the schema finds its columns. A model of a sparse matrix gets one."""
        X = as_pandas(X)
        if not is_table(X):
            X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        elif not min(X.shape):
            raise ValueError(f"X must have rows and columns, but has shape {X.shape}.")
        elif reset or self.schema_ is None:
            validate_data(self, X, reset=reset, skip_check_array=True)
        if sparse.issparse(X) if reset else self.schema_ is None:
            return sparse.csr_array(check_array(X, "csr", dtype=float, input_name="X"))
        return X.toarray() if sparse.issparse(X) else X

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        prices: Any = None,
        sensitive_features: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        qid_val: ArrayLike | None = None,
        sensitive_features_val: ArrayLike | None = None,
    ) -> Self:
        """Fit the model and its rule. The arguments before ``X_val`` are those of ``MetricClassifier.fit``.

        Given ``X_val`` and ``y_val``, those are the rows that you trust, and X and y may be noisy. Members
        then learn from the noisy rows, from the clean ones, and from the groups of noisy rows that agree
        with the clean ones. The clean rows alone, split by ``cv``, set the blend and the rule and give
        ``best_score_``. So it is their queries and sensitive groups that count. ``sample_weight`` is for X.
        """
        rows = RowArguments(sample_weight, groups, time, qid, prices, sensitive_features)
        if all(one is None for one in (X_val, y_val, qid_val, sensitive_features_val)):
            return self._fit(X, y, rows)
        self._forget()
        clean_rows = RowArguments(qid=qid_val, sensitive_features=sensitive_features_val)
        noisy.check_arguments(X, y, rows, X_val, y_val, clean_rows)
        X = self._input(X, reset=True)
        X_val = noisy.in_order_of(X, as_pandas(X_val))
        labels = labels_or_matrix(y, "y", names=column_names(y_val))
        noisy.check_classes(labels, labels_or_matrix(y_val, "y_val"))
        noisy_rows = NoisyRows(X, labels, checks.weights(sample_weight, len(labels)))
        return self._fit(X_val, y_val, clean_rows, noisy_rows=noisy_rows)

    def _schema(self, X: Any, target: Target, noisy_rows: NoisyRows | None = None, **_: Any) -> Schema | None:
        """Set ``schema_``. If there are noisy rows, they decide it, since they are the many."""
        table, flags = (X, None) if noisy_rows is None else (noisy_rows.X, target.flags_of(noisy_rows.y))
        self.schema_ = None if sparse.issparse(X) else Schema.of(table, target.codes(flags))
        tell(self.schema_.notes if self.schema_ else [])
        if noisy_rows is not None:
            noisy.check_clean_table(self.schema_, table, X)
        return self.schema_

    def _train(self, X: Any, folds: Folds, noisy_rows: NoisyRows | None = None) -> Response:
        """Fit the members and their blend. If there are noisy rows, X and the folds are of the clean ones."""
        goal, seed = folds.held_out, drawn_seed(self.random_state)

        def learn(rows: str, table: Encoded, own: Folds) -> Source:
            members = self._members(own, seed, weighted=noisy_rows is None or noisy_rows.weight is not None)
            return Source(rows, members, *fit_members(members, table, own, self.n_jobs, self.verbose))

        # A source is the members that learnt from one set of rows. Without noisy rows there is only one.
        if noisy_rows is None:
            self.views_ = Views.of(self.schema_, X, folds.rows)
            sources = [learn("all", self.views_(X), folds)]
        else:
            found = noisy.Sources(learn, self.schema_, X, folds, noisy_rows)
            self.views_, self.groups_, self.n_shared_ = found.views, found.groups, found.n_shared
            sources = found.sources
        self.estimators_ = [fits for source in sources for fits in source.fits]
        scores = np.concatenate([source.scores for source in sources])
        prices = take(X, folds.tested) if goal.metric.priced else None
        if self._has_late_prices:
            self._stakes, prices = fit_stakes(self.views_(X), folds, seed)
        q = self._fit_groups(self.views_(X), folds, seed) if goal.bounds_groups else None

        is_used = np.array([source.is_used for source in sources for _ in source.members])
        n_clean = len(sources[0].members)
        mixture, response = self._blended(folds, scores, is_used, n_clean, prices, q)
        self.intercepts_ = mixture.intercepts
        names = [
            {"name": member.name} | ({} if noisy_rows is None else {"rows": source.rows})
            for source in sources
            for member in source.members
        ]
        self.members_: list[dict[str, Any]] = [
            {**name, "weight": float(weight), **self._alone(prices, folds, alone)}
            for name, weight, alone in zip(names, mixture.weights, scores, strict=True)
        ]
        self._importances = self._measured_importances(X, folds, seed) if self.estimators is None else None
        if noisy_rows is not None:
            _, alone = self._blended(folds, scores[:n_clean], is_used[:n_clean], n_clean, prices, q)
            rule = choose(goal, alone)
            unseen = HeldOut(goal, alone, rule(alone)).cross_fitted() if rule.feasible else None
            self.clean_score_ = np.nan if unseen is None else unseen.value
        return response

    def _blended(
        self, folds: Folds, scores: Array, is_used: Array, n_clean: int, prices: Any, q: Array | None
    ) -> tuple[Blend, Response]:
        """Return the used members' blend, and its response. The first ``n_clean`` saw no noisy row."""
        goal, uses_noisy_rows = folds.held_out, is_used[n_clean:].any()

        def fitted(own: Folds, seen: Array) -> tuple[Blend, Response]:
            if uses_noisy_rows:
                weights, intercepts = noisy.standardised_blend(own.held_out.sample, seen)
            else:
                weights, intercepts = self._mixture(own, seen)
            mixture = Blend(np.bincount(np.flatnonzero(is_used), weights, len(is_used)), intercepts)
            return mixture, self._response_to(prices, self._probabilities(mixture(scores)), q)

        def refitted_on(rows: Array) -> Response:
            return fitted(Folds.without_splits(goal.on(rows)), scores[is_used][..., rows])[1]

        mixture, response = fitted(folds, scores[is_used])
        is_scarce = self._binary and goal.sample.effective_sizes.min() < SCARCE
        is_optimistic = uses_noisy_rows or (is_scarce and not goal.metric.ranks)
        return mixture, replace(response, refitted_on=refitted_on) if is_optimistic else response

    def _mixture(self, folds: Folds, scores: Array) -> Blend:
        """Blend for the least log loss. For a plain threshold, also lean on the linear member."""
        goal, scores = folds.held_out.on_learnt_rows(scores)
        if self.estimators is None and not folds.train_on_every_row:
            # The members are fitted again, with rows that no fold has learnt from. The folds cannot tell
            # which member will make the most of those, so all get the same weight.
            (scale,), intercepts = blend(goal.sample, scores.mean(axis=0, keepdims=True))
            return Blend(np.full(len(scores), scale / len(scores)), intercepts)
        mixture = blend(goal.sample, scores)
        is_plain_threshold = self._binary and goal.metric.uses_one_table and not goal.constraints
        if is_plain_threshold and self.estimators is None:
            return leaning_on(0, mixture, folds, scores)
        return mixture

    def _members(self, folds: Folds, seed: int, weighted: bool = True) -> list[Member]:
        if self.estimators is None:
            return default_members(folds, seed)
        return given_members(self.estimators, weighted)

    def _alone(self, prices: Any, folds: Folds, scores: Array) -> dict[str, float]:
        """What a member reaches out of fold. Its value is NaN if its best rule breaks a constraint."""
        if not folds.tests_new_rows:
            return {"value": np.nan, "log_loss": np.nan}
        goal = folds.held_out
        calibrated = blend(goal.sample, scores[None])(scores[None])
        response = self._response_to(prices, self._probabilities(calibrated))
        rule = choose(goal, response)
        value = HeldOut(goal, response, rule(response)).value if rule.feasible else np.nan
        return {"value": value, "log_loss": held_out_loss(goal.sample, scores)}

    def _measured_importances(self, X: Any, folds: Folds, seed: int) -> Array:
        rows, weight = explaining.sampled_rows(folds.goal.sample, folds.rows, seed)
        with checks.hushed(UserWarning):  # A few rows may well lack a column, which is no broken feed.
            return explaining.importances(self.estimators_, self._blend, self.views_(take(X, rows)), weight)

    def _fit_groups(self, table: Encoded, folds: Folds, seed: int) -> Array:
        """Each row's out-of-fold probability of each group, by the same members on the same folds."""
        folds = folds.having(group_membership_goal(folds.goal))
        self.group_estimators_, scores = fit_members(self._members(folds, seed), table, folds, self.n_jobs)
        self.group_blend_ = blend(folds.held_out.sample, scores)
        return softmax(self.group_blend_(scores), axis=0)

    @property
    def _blend(self) -> Blend:
        return Blend(np.array([member["weight"] for member in self.members_]), self.intercepts_)

    def _probabilities(self, scores: Array) -> Array:
        return from_log_odds(scores, exclusive=not (self._binary or self.multilabel_))

    def _predicted(self, X: Any, groups: bool) -> tuple[Array, Array | None]:
        """The probabilities of the classes or labels and, on request, those of the groups."""
        with one_thread():
            table = self.views_(X)
            scores = log_odds(self.estimators_, table, len(self.intercepts_), self.multilabel_)
            p = self._probabilities(self._blend(scores))
            if not groups:
                return p, None
            scores = log_odds(self.group_estimators_, table, len(self.group_blend_.intercepts), False)
            return p, softmax(self.group_blend_(scores), axis=0)

    def _response(self, X: Any) -> Response:
        p, q = self._predicted(X, groups=self._rule.weights is not None)
        if not self._has_late_prices:
            return self._response_to(X, p, q)
        with checks.hushed(UserWarning):  # The table has just been read, with any warnings.
            table = self.views_(X)
        return self._response_to([estimate(table) for estimate in self._stakes], p, q)

    def _response_to(self, prices: Any, p: Array, q: Array | None = None) -> Response:
        """Late ``prices`` are what flagging each row should earn if it is positive, and if it is not."""
        response = super()._response_to(prices, p, q)
        if not self._has_late_prices:
            return response
        if_positive, if_negative = prices
        return replace(response, scores=p * if_positive + (1 - p) * if_negative, scale="gains")

    def predict_proba(self, X: Any) -> Array:
        """Return the blend's calibrated probabilities. ``predict`` has a threshold of its own."""
        check_is_fitted(self)
        p, _ = self._predicted(self._input(X), groups=False)
        return np.vstack([1 - p, p])[:: self._orientation].T if self._binary else p.T

    def explain(self, X: Any) -> pd.DataFrame:
        """Return each column's contribution to each row's log-odds, which add up with the column "base".

        With two classes, a row's sum is the log-odds of ``pos_label_`` by ``predict_proba``. With more
        classes, or labels, each row of X has a row for each, under a second level of the index; the softmax
        of their sums, or for labels the sigmoid, is ``predict_proba``.

        The trees' contributions are Shapley values. They say what the model uses, and not what causes what.
        """
        self._require_shares(ValueError)
        X = self._input(X)
        with one_thread():
            matrices, base = explaining.contributions(self.estimators_, self._blend, self.views_(X))
        values = np.stack(list(map(as_dense, matrices)), axis=1)
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(values))
        if not self._binary:
            names = self.classes_ if self.label_names_ is None else self.label_names_
            index = pd.MultiIndex.from_product([index.to_flat_index(), names], names=[index.name, "class"])
        columns = [one.name for one in self.schema_.columns] if self.schema_ else range(X.shape[1])
        cells = np.column_stack([values.reshape(len(index), -1), np.tile(base, len(values))])
        return pd.DataFrame(cells, index, [*columns, "base"])

    @property
    def feature_importances_(self) -> Array:
        """The mean size of each column's contributions in ``explain``, scaled to sum to one.

        It is an estimate, from a sample of the training rows and one fold's fits.
        """
        self._require_shares(AttributeError)
        assert self._importances is not None
        return self._importances

    def _require_shares(self, error: type[Exception]) -> None:
        check_is_fitted(self)
        if self._importances is None:
            raise error(
                "explain and feature_importances_ are not available: this ensemble has members of your own, "
                "whose log-odds need not be sums over the columns. Use "
                "sklearn.inspection.permutation_importance."
            )
