"""Noisy training rows and a few clean ones: the groups that "auto" finds, and the fit to the clean rows."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import lfrac
from lfrac import AdaptiveSurrogateClassifier as Adaptive
from lfrac.adaptive import clean
from lfrac.adaptive.descent import Oracle
from lfrac.adaptive.groups import Groups, Labels, agreements
from lfrac.linear.design import Design
from lfrac.linear.scikit import inverse_ridge
from lfrac.metrics.names import resolve
from lfrac.studies.adaptive_surrogates import tasks

pytestmark = pytest.mark.filterwarnings("error")


def rows(n, seed, d=6):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, 1 * (X[:, :4] @ [2, -2, 1, 1] + rng.logistic(size=n) > 1)


X, TRUE = rows(3000, 0)
X_VAL, Y_VAL = rows(300, 1)
CLEAN = {"X_val": X_VAL, "y_val": Y_VAL}
TEST = rows(5000, 2)
NOISY = np.where(X[:, 4] > 0, 1 - TRUE, TRUE)
BEST = Adaptive().fit(X, TRUE).score(*TEST)


def auto(X=X, y=NOISY, metric="f1", given=CLEAN, **options):
    return Adaptive(metric, **options).fit(X, y, surrogate_groups="auto", **given)


def test_the_rules_name_the_columns_and_the_bad_region_loses_its_weight():
    frame, frame_val = (pd.DataFrame(part, columns=list("abcdef")) for part in (X, X_VAL))
    model = auto(frame, given={"X_val": frame_val, "y_val": Y_VAL})
    groups = pd.DataFrame(pickle.loads(pickle.dumps(model)).groups_)
    members = np.array([frame.eval(rule) for rule in groups["group"]])
    assert (members.sum(axis=0) == 1).all()
    assert members.mean(axis=1) == pytest.approx(groups["share"], abs=1e-3)
    flipped = members @ (NOISY != TRUE) / members.sum(axis=1)
    assert ((flipped < 0.02) | (flipped > 0.98)).all()
    assert groups["weight"].sum() == pytest.approx(1) and groups["weight"] @ flipped < 0.25
    assert model.surrogate_names_[0] == f"positives of {groups['group'][0]}"


@pytest.mark.parametrize("y", [NOISY, TRUE, np.where((X[:, 4] > 0.7) | (X[:, 5] < -0.7), 1 - TRUE, TRUE)])
def test_it_comes_close_to_a_fit_to_the_true_labels(y):
    assert auto(y=y).score(*TEST) > BEST - 0.015


def test_it_beats_the_clean_rows_where_they_are_too_few():
    (wide, true), (wide_val, y_val), test = (rows(n, seed, 60) for seed, n in enumerate((3000, 150, 5000)))
    model = auto(wide, np.where(wide[:, 4] > 0, 1 - true, true), given={"X_val": wide_val, "y_val": y_val})
    assert model.score(*test) > lfrac.MetricClassifier().fit(wide_val, y_val).score(*test) + 0.03


def test_only_the_groups_with_true_labels_are_trusted():
    frame, frame_val = (pd.DataFrame(part, columns=list("abcdef")) for part in (X, X_VAL))
    for group in auto(frame, given={"X_val": frame_val, "y_val": Y_VAL}).groups_:
        flipped = (NOISY != TRUE)[frame.eval(group["group"])].mean()
        assert group["trust"] > 0.5 if flipped < 0.5 else group["trust"] == 0
    useless = auto(y=np.random.default_rng(0).permutation(TRUE))
    assert max(group["trust"] for group in useless.groups_) < 0.01


def test_with_useless_training_rows_it_falls_back_on_the_clean_ones():
    for seed in (200, 201):
        task = tasks.corrupted("credit-default", "none", seed, train=1500)
        model = auto(task.X, np.random.default_rng(seed).permutation(task.y), given=task.validation)
        design = Design(task.X, task.y == 1, centre=True, scale=True)
        oracle = Oracle(resolve("f1"), design.transform(task.X_val), slice(None), task.y_val == 1)
        alone = design.original(clean.fit_clean_rows(oracle, n_thresholds=clean.N_THRESHOLDS).theta)
        assert np.append(model.coef_, model.intercept_) == pytest.approx(alone)
        assert not any(group["trust"] for group in model.groups_)


def test_trust_is_the_share_of_the_labels_that_were_not_shuffled():
    rng = np.random.default_rng(0)
    p, group = rng.beta(1, 2, size=(1, 80_000)), np.arange(80_000) % 4
    true = rng.random(p.shape) < p
    noisy = np.where(rng.random(80_000) < np.array([1, 0.6, 0.3, 0])[group], true, true[:, ::-1])
    found, weight = Groups(np.arange(4), group, group), np.ones(80_000)
    for model in (p, (p + rng.beta(1, 2, size=p.shape)) / 2, (3 * rng.beta(1, 2, size=p.shape) + p) / 4):
        values = agreements(found, Labels(noisy, model, weight), Labels(true, model, weight))
        assert values == pytest.approx([1, 0.6, 0.3, 0], abs=0.1) and values[-1] == 0


def test_sparse_rows_give_the_model_of_dense_ones():
    dense, dense_val = (part * (np.abs(part) > 1) for part in (X, X_VAL))
    expected = auto(dense, given={"X_val": dense_val, "y_val": Y_VAL})
    model = auto(sparse.csr_array(dense), given={"X_val": sparse.csr_array(dense_val), "y_val": Y_VAL})
    assert model.decision_function(dense) == pytest.approx(expected.decision_function(dense), abs=1e-3)


def test_a_weight_is_a_frequency():
    weight = np.arange(len(X)) % 3
    repeated = auto(X.repeat(weight, axis=0), NOISY.repeat(weight))
    assert auto(given=CLEAN | {"sample_weight": weight}).coef_ == pytest.approx(repeated.coef_, abs=1e-6)


def test_the_threshold_follows_the_metric():
    metric = lfrac.metrics.cost(fp=1, fn=10)
    best = lfrac.best_threshold(TEST[1], TEST[0][:, :4] @ [2, -2, 1, 1], metric).value
    assert -auto(metric=metric).score(*TEST) < 1.25 * best


def test_a_ranking_metric_keeps_its_own_cut():
    model = auto(metric="prbep")
    assert model.predict(X_VAL).sum() == Y_VAL.sum() and model.score(*TEST) > BEST - 0.02


@pytest.mark.parametrize("budget", [1, 9, 150, None])
def test_a_black_box_sees_all_clean_rows_within_its_budget_and_may_be_undefined(budget, recwarn):
    seen = []

    def f1(y, p):
        seen.append((y == Y_VAL).all())
        precision, recall = int(y @ p) / int(p.sum()), y @ p / y.sum()
        return 2 * precision * recall / (precision + recall)

    model = auto(y=TRUE, metric=f1, max_calls=budget)
    assert all(seen) and len(seen) == model.n_calls_ <= (budget or np.inf)


@pytest.mark.parametrize("metric", ["f1", "error", "auc_pr"])
def test_it_warns_when_the_clean_rows_alone_do_clearly_better_and_only_then(metric):
    misleading = np.where(X[:, 0] > 0, 1 - TRUE, TRUE)
    with pytest.warns(UserWarning) as caught:
        Adaptive(metric).fit(X, misleading, **CLEAN)
    assert any(re.search("clean rows alone do clearly better.*'auto'", str(w.message)) for w in caught)
    Adaptive(metric).fit(X, TRUE, **CLEAN)


@pytest.mark.parametrize("groups", [None, "auto"])
def test_it_warns_when_a_few_more_errors_on_the_clean_rows_would_lose_to_a_constant(groups, recwarn):
    Adaptive(lfrac.metrics.cost(fp=1, fn=1000)).fit(X, TRUE, surrogate_groups=groups, **CLEAN)
    assert any(re.search("X_val.*constant prediction", str(warning.message)) for warning in recwarn)


def test_named_groups_are_reported_too():
    model = Adaptive().fit(X, NOISY, surrogate_groups=np.where(X[:, 4] > 0, "bad", "good"), **CLEAN)
    bad, good = model.groups_
    assert (bad["group"], good["group"]) == ("bad", "good") and bad["weight"] < 0.25 < good["share"]


def test_without_guides_and_at_one_ridge_the_clean_fit_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(clean, "RIDGES", [4.0])
    features = Design(X_VAL, Y_VAL == 1).transform(X_VAL)
    theta = clean.fit_clean_rows(
        Oracle(lfrac.metrics.cost(fp=1, fn=1), features, slice(None), Y_VAL == 1)
    ).theta
    peer = LogisticRegression(**inverse_ridge(1 / 4), tol=1e-8).fit(X_VAL, Y_VAL)
    assert theta == pytest.approx(np.append(peer.coef_, peer.intercept_), abs=1e-3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"surrogate_groups": "auto"}, "pass X_val and y_val"),
        ({"surrogate_groups": "region", **CLEAN}, "must be 'auto' or hold a group for each row"),
        (
            {"surrogate_groups": "auto", "X_val": X_VAL, "y_val": 1 * (np.arange(300) == 0)},
            "two rows of each",
        ),
    ],
)
def test_bad_input_names_its_cause(keywords, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Adaptive().fit(X, NOISY, **keywords)
