"""Prices that are known only afterwards, budgets, and results that can be defended."""

import pickle
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, norm, t
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import lfrac
from lfrac import Constraint, MetricClassifier, MetricEnsembleClassifier, PluginClassifier
from lfrac.decisions import operating
from lfrac.metrics import cost, profit

every = pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier, MetricEnsembleClassifier])
MONEY = profit(tp="net", fp=-5)


def mailing(n, seed):
    """One column tells who gives, and another how much. Also return the money to expect from each letter."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["recency", "wealth", "noise"])
    chance, usual_gift = 1 / (1 + np.exp(1.5 - X["recency"])), np.exp(3 + 0.7 * X["wealth"])
    y = 1 * (rng.random(n) < chance)
    prices = pd.DataFrame({"net": y * usual_gift * rng.uniform(0.5, 1.5, n) - 5})
    return X, y, prices, chance * usual_gift - 5


X, Y, PRICES, _ = mailing(3000, 0)
FRESH, Y_FRESH, PRICES_FRESH, EXPECTED = mailing(40_000, 1)


@given(st.lists(st.integers(-9, 9), min_size=4, max_size=4).filter(any), st.integers(0, 99))
def test_a_profit_is_a_cost_with_the_other_sign(prices, seed):
    y, flags = np.random.default_rng(seed).integers(2, size=(2, 50))
    tp, fp, fn, tn = prices
    by_hand = np.mean(np.where(flags, np.where(y, tp, fp), np.where(y, fn, tn)))
    assert lfrac.score(profit(*prices), y, flags) == pytest.approx(by_hand)
    assert lfrac.score(cost(tp=-tp, fp=-fp, fn=-fn, tn=-tn), y, flags) == pytest.approx(-by_hand)


@every
def test_late_prices_earn_nearly_the_most_and_what_is_promised(kind):
    model = pickle.loads(pickle.dumps(kind(metric=MONEY).fit(X, Y, prices=PRICES)))
    earned = model.score(FRESH, Y_FRESH, prices=PRICES_FRESH)
    assert earned == pytest.approx(np.mean(model.predict(FRESH) * PRICES_FRESH["net"]))
    assert earned > 0.93 * np.mean((EXPECTED > 0) * PRICES_FRESH["net"])
    error = np.std(model.predict(X) * PRICES["net"]) / np.sqrt(len(X))
    assert model.best_score_ == pytest.approx(earned, abs=2.5 * error)


@every
def test_late_prices_go_with_a_cap_weights_groups_and_time(kind):
    cap, rows = Constraint("positive_rate", at_most=0.2), np.arange(len(X))
    model = kind(metric=MONEY, constraint=cap, cv=3)
    model.fit(X, Y, 1 + rows % 2, groups=rows // 4, time=rows // 8, prices=pl.from_pandas(PRICES))
    flags = model.predict(FRESH)
    best = np.mean((EXPECTED.quantile(0.8) < EXPECTED) * PRICES_FRESH["net"])
    assert flags.mean() == pytest.approx(0.2, abs=0.03) and np.mean(flags * PRICES_FRESH["net"]) > 0.9 * best


@every
def test_a_late_price_may_be_that_of_any_outcome_beside_one_in_X(kind):
    """Lending: a default loses an amount that is known only afterwards, and a good loan earns a known one."""
    rng = np.random.default_rng(0)
    known, late = X.assign(interest=rng.uniform(1, 9, len(X))), {"loss": PRICES["net"] + 5}
    money = cost(fp="interest", fn="loss")
    model = kind(metric=money, cv=3).fit(known, Y, prices=late)
    constants = [lfrac.score(money, Y, np.full(len(X), flag), X=known, prices=late) for flag in (0, 1)]
    assert -model.score(known, Y, prices=late) < 0.8 * min(constants)


def test_the_ensemble_keeps_its_probabilities_and_the_plug_in_says_why_it_has_none():
    model = MetricEnsembleClassifier(MONEY, cv=3).fit(X, Y, prices=PRICES)
    assert model.predict_proba(FRESH)[:, 1].mean() == pytest.approx(Y_FRESH.mean(), abs=0.02)
    assert model.decision_function(FRESH).mean() == pytest.approx(EXPECTED.mean(), abs=0.5)
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert (loaded.predict(X) == model.predict(X)).all()
    plugin = PluginClassifier(metric=MONEY).fit(X, Y, prices=PRICES)
    with pytest.raises(AttributeError) as error:
        plugin.predict_proba(X)
    assert "not the probability" in str(error.value.__cause__)
    assert plugin.set_params(metric="f1").fit(X, Y).predict_proba(X).shape == (len(X), 2)


def test_a_frozen_model_gets_the_threshold_of_the_most_money():
    frozen = FrozenEstimator(LogisticRegression().fit(FRESH, Y_FRESH))
    model = PluginClassifier(frozen, MONEY).fit(X, Y, prices=PRICES)
    best = lfrac.best_threshold(Y, frozen.predict_proba(X)[:, 1], MONEY, X=PRICES)
    assert model.threshold_ == pytest.approx(best.threshold)


@pytest.mark.parametrize("base", [None, LogisticRegression()])
def test_prices_are_routed_to_the_fit_and_the_scorer(base):
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = lfrac.scorer(MONEY).set_score_request(prices=True)
        model = PluginClassifier(base, MONEY)
        found = cross_val_score(model, X, Y, cv=KFold(2), scoring=scoring, params={"prices": PRICES})
    model.fit(X[1500:], Y[1500:], prices=PRICES[1500:])
    assert found[0] == pytest.approx(model.score(X[:1500], Y[:1500], prices=PRICES[:1500]))


@every
@pytest.mark.parametrize(
    ("metric", "table", "prices", "message"),
    [
        (MONEY, X, None, "'net' is not in X.* prices="),
        (MONEY, X, PRICES.rename(columns={"net": "gift"}), "with the price column 'net', but has 'gift'"),
        (MONEY, X, PRICES.where(PRICES > 0), "'net' contains NaN"),
        (MONEY, X, PRICES[1:].reset_index(drop=True), "2999 values for 3000 rows"),
        (MONEY, X, PRICES[::-1], "indexes of X and prices differ"),
        (MONEY, X.join(PRICES), PRICES, "'net' is both in X and in prices"),
        ("f1", X, PRICES, "f1 names no price"),
    ],
)
def test_bad_prices_are_named_and_leave_no_model(kind, metric, table, prices, message):
    model = kind(metric=metric)
    with pytest.raises(ValueError, match=message):
        model.fit(table, Y, prices=prices)
    assert not hasattr(model, "classes_")


def test_an_array_of_prices_is_told_where_to_go():
    with pytest.raises(ValueError, match="name of a column.*prices="):
        cost(fp=1, fn=PRICES["net"].to_numpy())


def test_a_price_in_X_that_gives_the_label_away_draws_a_warning():
    with pytest.warns(UserWarning, match="'net' alone gives the label away.*prices="):
        PluginClassifier(metric=MONEY).fit(X.join(PRICES), Y)


@every
@pytest.mark.parametrize("late", [False, True])
def test_a_profit_that_is_given_to_cost_draws_one_warning(kind, late):
    metric, prices = (
        (cost(tp="gift", fp=5), {"gift": PRICES["net"][:300] + 5}) if late else (cost(tp=20, fp=5), None)
    )
    with pytest.warns(UserWarning, match="no row can be worth flagging") as caught:
        model = kind(metric=metric, cv=2).fit(X[:300], Y[:300], prices=prices)
    assert len(caught) == 1 and not model.predict(X).any()


@every
@pytest.mark.parametrize("pos_label", ["a", "b"])
def test_a_budget_keeps_the_flags_that_promise_most(kind, pos_label):
    y = np.where(Y[:600], pos_label, "a" if pos_label == "b" else "b")
    model = kind(pos_label=pos_label, cv=2).fit(X[:600], y)
    rows = pd.concat([X[:200]] * 2)  # Each row is tied with another.
    promise = model.decision_function(rows) * (1 if pos_label == "b" else -1)
    flagged = model.predict(rows) == pos_label
    for k in (0, 1, 25, 10**6):
        kept = model.predict(rows, at_most=k) == pos_label
        assert kept.sum() == min(k, flagged.sum()) and not (kept & ~flagged).any()
        assert promise[kept].min(initial=np.inf) >= promise[~kept].max(initial=-np.inf) - 1e-9


def test_a_bad_budget_is_refused():
    for k in (-1, 0.2, True):
        with pytest.raises(ValueError, match="at_most must be a whole number"):
            PluginClassifier().fit(X, Y).predict(X, at_most=k)
    with pytest.raises(ValueError, match="need two classes"):
        PluginClassifier(metric="f1_macro").fit(X, np.arange(len(X)) % 3).predict(X, at_most=5)


def test_the_limits_are_clopper_and_pearsons_and_the_point_prints_them():
    bounds = [Constraint("precision", at_least=0.4, confidence=0.9), Constraint("positive_rate", at_most=0.3)]
    point = lfrac.operating_point(Y, X["recency"], "recall", constraint=bounds)
    tp, fp = point.counts["tp"], point.counts["fp"]
    precision, rate = point.constraints
    assert precision["value"] == pytest.approx(tp / (tp + fp))
    assert 0.4 <= precision["limit"] == pytest.approx(beta.ppf(0.1, tp, fp + 1))
    assert rate["limit"] == pytest.approx(beta.ppf(0.95, tp + fp + 1, len(Y) - tp - fp))
    lines = str(point).splitlines()
    assert len(lines) == 5 and f"flags {tp + fp:.0f} of these 3,000 rows" in lines[1]
    assert f"recall to be {point.value:.4g}" in lines[2] and f"limit is {precision['limit']:.4g}" in lines[3]


@every
@pytest.mark.parametrize("metric", ["precision", "mcc"])
def test_an_estimator_reports_the_limit_that_it_has_shown(kind, metric):
    sure = Constraint(metric, at_least=0.4 if metric == "precision" else 0.2, confidence=0.9)
    (record,) = kind(metric="recall", constraint=sure, cv=3).fit(X, Y).constraints_
    assert sure.at_least <= record["limit"] < record["value"] + record["standard_error"]


def suggested(error):
    return float(re.search(r"can show is Constraint\('precision', at_least=([\d.]+)", str(error.value))[1])


@pytest.mark.parametrize("groups", [None, np.arange(600) // 20])
def test_a_refusal_names_the_best_floor_that_the_scores_can_show(groups):
    def ask(floor):
        sure = Constraint("precision", at_least=floor, confidence=0.95)
        return lfrac.best_threshold(Y[:600], X["recency"][:600], "recall", constraint=sure, groups=groups)

    with pytest.raises(ValueError) as error:
        ask(0.75)
    assert ask(suggested(error)).value > 0
    with pytest.raises(ValueError, match="No model meets"):
        ask(suggested(error) + 0.0002)


@every
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.filterwarnings("ignore")
def test_asking_an_estimator_for_the_floor_that_it_named_succeeds(kind, seed):
    X, y, _, _ = mailing(800, seed)
    model = kind(metric="recall", constraint=Constraint("precision", at_least=0.8, confidence=0.95), cv=3)
    with pytest.raises(ValueError) as error:
        model.fit(X, y)
    assert not hasattr(model, "classes_") and str(pickle.loads(pickle.dumps(error.value))) == str(error.value)
    assert model.set_params(constraint__at_least=suggested(error)).fit(X, y).predict(X).any()
    assert suggested(error) > y.mean()


@pytest.mark.parametrize("n_groups", [3, 5, 10])
def test_a_confidence_level_holds_with_few_groups(n_groups):
    """A true 5% breaks more than 37 of 500 bounds once in 100 runs, and a true 10% does 97 times in 100."""
    rng, sure = np.random.default_rng(0), Constraint("recall", at_least=0.8, confidence=0.95)
    groups, broken, granted = np.arange(400 * n_groups) // 400, 0, 0
    for _ in range(500):
        y = rng.random(len(groups)) < 0.3
        scores = rng.normal(y * rng.normal(1.5, 0.5, n_groups)[groups])
        with suppress(ValueError):
            threshold, _ = lfrac.best_threshold(y, scores, "specificity", constraint=sure, groups=groups)
            broken += norm.sf(threshold, 1.5, np.hypot(1, 0.5)) < 0.8
            granted += 1
    assert broken <= 37 and granted > 150


@pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier])
def test_a_gap_that_two_errors_could_double_draws_a_warning(kind):
    """The small group has about 400 positives, so its recall has an error of just under half the bound."""
    rng = np.random.default_rng(0)
    y, group = rng.random(8000) < 0.5, 1 * (rng.random(8000) < 0.1)
    X = np.column_stack([rng.normal(1.5 * y), group])
    with pytest.warns(UserWarning, match="Too few rows to show"):
        model = kind(constraint=Constraint("recall", max_gap=0.045)).fit(X, y, sensitive_features=group)
    assert 2 * model.constraints_[-1]["standard_error"] < 0.045


def test_rounding_does_not_choose_the_rule_under_a_bound_on_a_gap():
    cards = lfrac.load_dataset("credit-default", as_frame=True).head(6000)
    y, sex = cards.pop("default payment next month"), cards.pop("SEX")
    cards = (cards - cards.mean()) / cards.std()
    bounds = [Constraint("positive_rate", at_most=0.1), Constraint("positive_rate", max_gap=0.005)]
    flags = []
    for noise in (0, 1e-13, -1e-13):
        with pytest.warns(UserWarning, match="Too few rows"):
            model = PluginClassifier(constraint=bounds).fit(
                cards + noise * cards**2, y, sensitive_features=sex
            )
        flags.append(model.predict(cards))
    assert (flags[0] == flags[1]).all() and (flags[0] == flags[2]).all()


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_learns_its_rows_by_heart_is_confirmed_on_rows_that_it_never_saw():
    sure = Constraint("recall", at_least=0.5, confidence=0.9)
    neighbours = KNeighborsClassifier(25, weights="distance")
    model = PluginClassifier(neighbours, "specificity", constraint=sure).fit(X, Y)
    (record,) = model.constraints_
    assert model.estimator_.n_samples_fit_ + record["rows"] == len(X) and record["rows"] >= len(X) / 3


def test_two_bounds_share_the_risk_of_their_confidence_level():
    def flagged(**bounds):
        constraint = Constraint("positive_rate", **bounds)
        return lfrac.best_threshold(Y, X["recency"], "positive_rate", constraint=constraint).value

    two_sided = flagged(at_least=0.01, at_most=0.3, confidence=0.9)
    assert two_sided == flagged(at_most=0.3, confidence=0.95) < flagged(at_most=0.3, confidence=0.9)


@pytest.mark.parametrize("n", [4, 10, 1000])
def test_the_percentiles_of_few_groups_give_students_interval(n):
    """Resampled means vary by the root of (n - 1)/n less than the estimate of their standard error."""
    draws = norm.ppf((np.arange(10**6) + 0.5) / 10**6) * np.sqrt((n - 1) / n)
    assert operating._percentiles(draws, 0.9, n) == pytest.approx(t.interval(0.9, n - 1), rel=0.01)


def test_a_model_whose_metric_is_our_scorer_survives_skops():
    model = MetricClassifier(lfrac.scorer("f1")).fit(X, Y)
    saved = skops.io.dumps(model)
    assert skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved)).score(X, Y) == model.score(
        X, Y
    )
