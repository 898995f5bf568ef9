"""Prices for each row, several constraints, and groups."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lfrac
from lfrac import Constraint, MetricClassifier, MetricEnsembleClassifier, PluginClassifier, metrics, score
from lfrac.tuning import smoothing

LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression())
KINDS = {
    "linear": MetricClassifier,
    "plugin": PluginClassifier,
    "ensemble": lambda **options: MetricEnsembleClassifier(estimators=[LOGISTIC], cv=2, **options),
}
every = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
FRAUD = metrics.cost(fp=10, fn="amount")


def payments(n, seed=0, groups=2):
    """The first column tells the group, which has its own rate of positives."""
    rng = np.random.default_rng(seed)
    group, X = rng.integers(groups, size=n), rng.normal(size=(n, 3 + groups))
    X[:, 3:] += 2.5 * (group[:, None] == np.arange(groups))
    y = (X[:, 0] + X[:, 1] + 1.5 * (group == 0) + rng.logistic(size=n) / 2 > 2).astype(int)
    frame = pd.DataFrame(X).add_prefix("x").assign(amount=rng.lognormal(3, 1, n))
    return frame, y, np.array(list("abcd"))[group]


def by_group(name, y, predicted, group):
    return np.array([score(name, y[group == one], predicted[group == one]) for one in np.unique(group)])


def test_a_priced_cost_is_the_mean_of_what_each_row_pays():
    X, y, _ = payments(50)
    X, flagged, weight = X.assign(margin=-X["amount"] / 9), np.arange(50) % 3 == 0, np.arange(50) % 4
    paid = np.where(flagged, np.where(y, 1, 10), np.where(y, X["amount"], X["margin"]))
    metric = metrics.cost(tp=1, fp=10, fn="amount", tn="margin")
    for table in (X, pl.from_pandas(X)):
        assert score(metric, y, flagged, X=table, sample_weight=weight) == pytest.approx(
            np.average(paid, weights=weight)
        )


def test_prices_follow_their_rows_through_a_scorer():
    X, y, _ = payments(300)
    rows = np.random.default_rng(0).permutation(300)
    (value,) = cross_val_score(LOGISTIC, X, y, cv=[(rows[:200], rows[200:])], scoring=lfrac.scorer(FRAUD))
    predicted = LOGISTIC.fit(X.iloc[rows[:200]], y[rows[:200]]).predict(X.iloc[rows[200:]])
    assert -value == pytest.approx(score(FRAUD, y[rows[200:]], predicted, X=X.iloc[rows[200:]]))


def test_probabilities_flag_by_expected_saving():
    (X, y, _), (new, _, _) = payments(1000), payments(500, 1)
    model = PluginClassifier(metric=FRAUD).fit(X, y)
    p = model.predict_proba(new)[:, 1]
    assert (model.predict(new) == (p * new["amount"] > (1 - p) * 10)).all()


@every
def test_prices_beat_their_mean_and_a_cap_counts_rows(kind):
    (X, y, _), (new, y_new, _) = payments(4000), payments(20_000, 1)
    blind = kind(metric=metrics.cost(fp=10, fn=X["amount"].mean())).fit(X, y)
    priced = kind(metric=FRAUD).fit(X, y)
    assert -priced.score(new, y_new) < 0.95 * score(FRAUD, y_new, blind.predict(new), X=new)
    assert priced.best_score_ == pytest.approx(-priced.score(new, y_new), rel=0.15)
    capped = kind(metric=FRAUD, constraint=Constraint("positive_rate", at_most=0.05)).fit(X, y)
    assert capped.predict(new).mean() == pytest.approx(0.05, abs=0.008)


@every
def test_several_constraints_hold_together_or_the_error_names_those_that_conflict(kind):
    X, y, _ = payments(3000)
    recall, few, harmless = (
        Constraint("recall", at_least=0.5),
        Constraint("positive_rate", at_most=0.2),
        Constraint("specificity", at_least=0.1),
    )
    reached = [one["value"] for one in kind(constraint=[recall, few]).fit(X, y).constraints_]
    assert reached[0] >= 0.5 and 0.18 < reached[1] <= 0.205
    model = kind(constraint=[harmless, recall, few.set_params(at_most=0.05)])
    with pytest.raises(
        ValueError, match=r"recall.*together with.*positive_rate.*best .* is .*recall.* together with .*pos"
    ) as error:
        model.fit(X, y)
    assert "specificity" not in str(error.value) and not hasattr(model, "classes_")


@every
@pytest.mark.parametrize(
    ("names", "groups"),
    [(["positive_rate"], 2), (["recall"], 2), (["recall", "specificity"], 2), (["positive_rate"], 4)],
    ids=str,
)
def test_a_gap_is_closed_without_the_group_at_prediction(kind, names, groups):
    (X, y, group), (new, y_new, new_group) = payments(6000, 0, groups), payments(30_000, 1, groups)
    free = kind().fit(X, y)
    fair = kind(constraint=[Constraint(name, max_gap=0.04) for name in names]).fit(
        X, y, sensitive_features=group
    )
    before, after = (
        max(np.ptp(by_group(name, y_new, m.predict(new), new_group)) for name in names) for m in (free, fair)
    )
    assert after < min(0.075, 0.8 * before) and fair.score(new, y_new) > free.score(new, y_new) - 0.12
    report = pd.DataFrame(fair.constraints_).dropna()
    gaps = report.groupby("constraint")["value"].agg(np.ptp)
    assert gaps.tolist() == pytest.approx(report.groupby("constraint")["gap"].first().tolist())
    assert gaps.max() == pytest.approx(after, abs=2.5 * report["gap_error"].max())
    assert report["rows"].sum() == 6000 * len(names)


def test_a_frozen_model_and_a_black_box_can_close_a_gap():
    (X, y, group), (new, _, new_group) = payments(3000), payments(10_000, 1)
    parity = Constraint("positive_rate", max_gap=0.03)
    frozen = PluginClassifier(FrozenEstimator(LOGISTIC.fit(*payments(500, 2)[:2])), constraint=parity)
    for model in (frozen, MetricClassifier(lambda y, p: score("f1", y, p), constraint=parity)):
        rates = pd.Series(model.fit(X, y, sensitive_features=group).predict(new)).groupby(new_group).mean()
        assert np.ptp(rates) < 0.06 and model.best_score_ > 0.6


@every
def test_a_bound_holds_in_each_group_and_confidence_adds_a_margin(kind):
    (X, y, group), (new, y_new, new_group) = payments(5000), payments(30_000, 1)

    def fitted(name, **options):
        model = kind(constraint=Constraint(name, **options)).fit(X, y, sensitive_features=group)
        return by_group(name, y_new, model.predict(new), new_group), model.score(new, y_new)

    plain, safe = (
        fitted("recall", at_least=0.85, per_group=True, confidence=c)[0].min() for c in (None, 0.99)
    )
    assert plain == pytest.approx(0.85, abs=0.04) and safe > max(plain, 0.85)
    rates, f1 = fitted("positive_rate", max_gap=0.06, confidence=0.95)
    assert np.ptp(rates) < 0.06 and f1 > 0.62


def test_the_wall_trains_the_weights_for_the_bound(phoneme, monkeypatch):
    def recall():
        model = MetricClassifier("recall", constraint=Constraint("positive_rate", at_most=0.35)).fit(*phoneme)
        return max(candidate["gain"] for candidate in model.candidates_)

    with_wall = recall()
    monkeypatch.setattr(smoothing, "WALL_SLOPE", 0.0)
    assert with_wall > recall() + 0.01


def test_the_linear_model_meets_a_bound_on_its_own_rows_too():
    for seed in range(8):
        X, y, _ = payments(500, seed)
        assert (
            MetricClassifier(constraint=Constraint("positive_rate", at_most=0.1)).fit(X, y).predict(X).mean()
            <= 0.1
        )


def test_for_given_scores_a_confidence_level_is_the_exact_binomial_test():
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.3
    scores, bound = rng.normal(2.0 * y), Constraint("recall", at_least=0.8, confidence=0.95)
    found = (scores[y] > lfrac.best_threshold(y, scores, "specificity", constraint=bound).threshold).sum()
    fewest = min(
        k for k in range(y.sum()) if binomtest(k, int(y.sum()), 0.8, alternative="greater").pvalue <= 0.05
    )
    assert (
        fewest <= found
        and (scores[~y] > np.sort(scores[y])[-fewest]).sum()
        == (scores[~y] > np.sort(scores[y])[-found]).sum()
    )


def test_a_search_varies_metrics_and_constraints():
    X, y, _ = payments(300)
    bounds = [Constraint(metrics.f_beta(2), at_least=0.1)]
    grid = {"metric__fn": [1, 30], "constraint__0__at_least": [0.2], "constraint__0__metric__beta": [3]}
    search = GridSearchCV(
        PluginClassifier(metric=metrics.cost(fp=1, fn=5), constraint=bounds), grid, cv=2, scoring="recall"
    )
    best = search.fit(X, y).best_estimator_
    assert (
        repr((best.metric, best.constraint)) == "(cost(fp=1, fn=30), [Constraint('f_beta(3)', at_least=0.2)])"
    )
    assert bounds[0].at_least == 0.1
    with pytest.raises(ValueError, match="at_least"):
        bounds[0].set_params(at_least="high")
    assert bounds[0].get_params()["at_least"] == 0.1


@every
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X: X.drop(columns="amount"), "'amount' is not in X"),
        (lambda X: X.to_numpy(), "not in X, which is no DataFrame"),
        (lambda X: X.assign(amount=X["amount"] - 20), "'amount' is -.* in row .* would earn money"),
        (lambda X: X.assign(amount=X["amount"].where(X.index > 0)), "'amount' contains NaN"),
    ],
)
def test_a_bad_price_is_named(kind, change, cause):
    X, y, _ = payments(100)
    with pytest.raises(ValueError, match=cause):
        kind(metric=FRAUD).fit(change(X), y)


@every
def test_bad_groups_are_named(kind):
    X, y, group = payments(3000)
    model = kind(constraint=Constraint("recall", max_gap=0.1))
    for given, cause in [
        (None, "pass sensitive_features"),
        (np.where((y == 0) & (group == "b"), "odd", "usual"), "'odd' has no positives"),
        (np.arange(3000), "3,000 distinct"),
        (group[:-1], "Inconsistent lengths"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(X, y, sensitive_features=given)
    with pytest.raises(ValueError, match="Constraints need two classes"):
        model.set_params(metric="f1_macro").fit(X, np.arange(3000) % 3, sensitive_features=group)
