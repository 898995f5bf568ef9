"""The ensemble on many noisy rows and a few clean ones."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import lfrac
from lfrac import Constraint
from lfrac import MetricEnsembleClassifier as Ensemble
from lfrac.ensemble.regions import nameable
from lfrac.schema import Schema

pytestmark = pytest.mark.filterwarnings("error")


def rows(n, seed, d=12):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, 1 * (X[:, :8] @ np.tile([1.5, -1.5], 4) + rng.logistic(size=n) > 2)


def table(n, seed):
    X, y = rows(n, seed)
    frame = pd.DataFrame(X).add_prefix("v")
    frame["shop"] = np.random.default_rng([seed, 1]).choice(["Oslo", "Lyon", "Bern"], n)
    return frame, y


def quick(metric="f1", **options):
    return Ensemble(metric, estimators=[LogisticRegression()], **options)


(X, TRUE), (X_VAL, Y_VAL), TEST = rows(1200, 0), rows(100, 1), rows(4000, 2)
CLEAN = {"X_val": X_VAL, "y_val": Y_VAL}


@pytest.fixture(scope="module")
def shops():
    (frame, y), (frame_val, y_val) = table(1500, 0), table(100, 1)
    noisy = np.where(frame["shop"] == "Lyon", 1 - y, y)
    return Ensemble().fit(frame, noisy, X_val=frame_val[frame.columns[::-1]], y_val=y_val), frame, noisy


def test_it_names_the_bad_region_and_beats_each_source(shops):
    model, frame, noisy = shops
    for group in model.groups_:
        inside = frame.eval(group["group"])
        assert inside.mean() == pytest.approx(group["share"])
        assert group["trust"] == 0 if "shop == 'Lyon'" in group["group"] else group["trust"] > 0.5
    best = pd.DataFrame(model.members_).groupby("rows")["log_loss"].min()
    assert set(best.index) == {"clean", "noisy", "trusted"} and best.idxmin() == "trusted"
    assert model.best_score_ > model.clean_score_
    rivals = [Ensemble().fit(*table(100, 1)), Ensemble().fit(frame, noisy)]
    assert model.score(*table(3000, 2)) > max(rival.score(*table(3000, 2)) for rival in rivals)


def test_it_is_plain_data_and_its_explanation_is_exact(shops):
    model, frame, _ = shops
    saved = pickle.dumps(model)
    assert b"lightgbm" not in saved and b"sklearn.tree" not in saved
    shares = pickle.loads(saved).explain(frame[:20])
    assert expit(shares.sum(axis=1)).to_numpy() == pytest.approx(
        model.predict_proba(frame[:20])[:, 1], abs=1e-5
    )


@pytest.mark.parametrize("y", [np.random.default_rng(0).permutation(TRUE), 0 * TRUE])
def test_worthless_labels_leave_the_model_of_the_clean_rows(y):
    model, alone = quick().fit(X, y, **CLEAN), quick().fit(X_VAL, Y_VAL)
    assert model.decision_function(TEST[0]) == pytest.approx(alone.decision_function(TEST[0]))
    assert model.best_score_ == model.clean_score_ == pytest.approx(alone.best_score_)
    assert not any(group["trust"] for group in model.groups_)


@pytest.mark.parametrize("times", [1, 8])
def test_clean_rows_among_the_noisy_ones_do_not_flatter(times):
    model = Ensemble(estimators=[KNeighborsClassifier(1), LogisticRegression()])
    many, y = np.vstack([X, X_VAL]).repeat(times, axis=0), np.append(TRUE, Y_VAL).repeat(times)
    model.fit(many, y, X_val=X_VAL.astype(np.float32), y_val=Y_VAL)
    assert model.n_shared_ == times * len(Y_VAL)
    assert max(member["value"] for member in model.members_) < 0.95
    with pytest.raises(ValueError, match="KNeighborsClassifier cannot honour sample_weight"):
        model.fit(X, TRUE, 1.0 + TRUE, **CLEAN)


def test_rows_that_are_equal_by_chance_are_kept():
    bits = np.random.default_rng(0).integers(2, size=(900, 3))
    parity = bits.sum(axis=1) % 2
    model = Ensemble(pos_label=1).fit(bits[60:], parity[60:], X_val=bits[:60], y_val=parity[:60])
    assert model.n_shared_ == 0 and model.score(bits, parity) == 1


def test_the_blend_of_many_members_does_not_flatter_best_score():
    members = [
        make_pipeline(make_column_transformer(("passthrough", [j])), LogisticRegression()) for j in range(8)
    ]
    values = []
    for seed in range(5):
        y_val = np.random.default_rng(seed).permutation(60) % 2
        model = Ensemble("accuracy", estimators=members, cv=2).fit(
            X[:300], TRUE[:300], X_val=X_VAL[:60], y_val=y_val
        )
        values.append(model.best_score_)
    assert np.mean(values) < 0.56


def test_a_class_that_the_noisy_labels_never_give_is_learnt():
    def classes(X):
        return np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)]

    noisy = np.where(classes(X) == "c", "a", classes(X))[:500]
    model = Ensemble("f1_macro", cv=3).fit(X[:500, :4], noisy, X_val=X_VAL[:, :4], y_val=classes(X_VAL))
    assert np.mean(model.predict(TEST[0][:, :4]) == classes(TEST[0])) > 0.85
    sums = model.explain(X[:5, :4]).sum(axis=1).to_numpy().reshape(5, 3)
    assert softmax(sums, axis=1) == pytest.approx(model.predict_proba(X[:5, :4]), abs=1e-5)


def test_a_matrix_of_labels():
    model = quick("f1_macro").fit(X, X[:, :2] > 0.5, X_val=X_VAL, y_val=X_VAL[:, :2] > 0)
    assert np.mean(model.predict(TEST[0]) == (TEST[0][:, :2] > 0)) > 0.9


def test_constraints_are_met_on_the_true_labels():
    noisy, (X_val, y_val) = TRUE * (np.arange(len(X)) % 2), rows(500, 3)
    bound = Constraint("recall", at_least=0.9, confidence=0.9)
    model = quick("precision", constraint=bound).fit(X, noisy, X_val=X_val, y_val=y_val)
    assert 0.9 < lfrac.score("recall", TEST[1], model.predict(TEST[0])) < 1
    model = quick(constraint=Constraint("positive_rate", max_gap=0.1))
    model.fit(X, noisy, X_val=X_val, y_val=y_val, sensitive_features_val=X_val[:, 0] > 0)
    flagged, side = model.predict(TEST[0]), TEST[0][:, 0] > 0
    assert abs(flagged[side].mean() - flagged[~side].mean()) < 0.16


def test_ranking_metrics_and_prices_read_the_clean_rows():
    model = quick(lfrac.metrics.precision_at_k(2)).fit(X, TRUE, **CLEAN, qid_val=np.arange(100) // 10)
    assert model.best_score_ > 0.7
    frame, frame_val = (pd.DataFrame(one).add_prefix("v").assign(amount=9.0) for one in (X, X_VAL))
    priced = quick(lfrac.metrics.cost(fp=1, fn="amount")).fit(frame, TRUE, X_val=frame_val, y_val=Y_VAL)
    assert (priced.predict(frame) == (priced.predict_proba(frame)[:, 1] > 0.1)).all()


def test_a_row_of_weight_zero_is_absent_and_the_scale_of_weights_means_nothing():
    kept = np.arange(len(X)) < 800
    model = quick().fit(X, np.where(kept, TRUE, 1 - TRUE), 50.0 * kept, **CLEAN)
    expected = quick().fit(X[kept], TRUE[kept], **CLEAN)
    assert model.predict_proba(X) == pytest.approx(expected.predict_proba(X), abs=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize("form_val", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_the_two_tables_may_come_in_different_forms(form, form_val):
    model = quick().fit(form(X), TRUE, X_val=form_val(X_VAL), y_val=Y_VAL)
    assert model.score(form(TEST[0]), TEST[1]) > 0.8


def test_the_clean_table_may_be_spelt_otherwise():
    def dated(X):
        days = pd.Timestamp("2024-01-01") + pd.to_timedelta((100 * X[:, 0]).round(), "D")
        return pd.DataFrame({"day": days, "code": pd.Categorical(1 * (X[:, 1] > 0)), "v": X[:, 2]})

    respelt = dated(X_VAL).astype({"day": str, "code": float})
    models = [quick().fit(dated(X), TRUE, X_val=one, y_val=Y_VAL) for one in (dated(X_VAL), respelt)]
    assert models[0].predict_proba(dated(X)) == pytest.approx(models[1].predict_proba(dated(X)))


def test_each_cut_is_put_in_the_tables_own_words():
    frame = pd.DataFrame(
        {
            "bill": np.tile([2.5, 7, np.nan, 9], 15),
            "day": pd.to_datetime(np.tile(["2024-01-05", "2024-03-01"], 30)),
            "note": [f"{'Free' if k % 2 else 'paid'} parcel number {k}" for k in range(60)],
        }
    )
    features, in_words = nameable(Schema.of(frame), frame)
    found = {in_words(j, 0.5)[1]: features[:, j] > 0.5 for j in range(features.shape[1])}
    assert (found["(bill > 2.5 or missing)"] == (frame["bill"] != 2.5)).all()
    assert (found["bill is missing"] == frame["bill"].isna()).all()
    assert (found["day > '2024-01-05 00:00:00'"] == (frame["day"].dt.month == 3)).all()
    assert (found["note has 'free'"] == np.arange(60) % 2).all()


def test_two_categories_have_one_cut_unless_there_are_gaps():
    frame = pd.DataFrame({"plan": ["day", "day", "night"] * 20, "town": ["Ayr", "Ely", None] * 20})
    features, in_words = nameable(Schema.of(frame), frame)
    cuts = {in_words(j, 0.5): features[:, j] > 0.5 for j in range(features.shape[1])}
    assert sum("plan ==" in above for _, above in cuts) == 1
    assert (cuts["plan == 'day'", "plan == 'night'"] == (frame["plan"] == "night")).all()
    assert (cuts["town != 'Ayr'", "town == 'Ayr'"] == (frame["town"] == "Ayr")).all()


FRAME, FRAME_VAL = (pd.DataFrame(one).add_prefix("v") for one in (X, X_VAL))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X_val": None}, "must be given together"),
        ({"y_val": None}, "must be given together"),
        ({"y_val": 1 * (np.arange(100) == 0)}, "two rows of each class, but has 1 of 1"),
        ({"y_val": 0 * Y_VAL}, "two rows of each class, but has 0 of 1"),
        ({"y": np.where(X[:, 0] > 2, 2, TRUE)}, "has 0 of 2"),
        ({"y_val": np.where(Y_VAL, "yes", "no")}, "mixes text and numbers"),
        ({"y_val": Y_VAL[:-1]}, "y_val has 99 values for 100 rows"),
        ({"y": TRUE[:-1]}, "y has 1199 values"),
        ({"y_val": np.eye(100, 2)}, "y_val has shape"),
        ({"y_val": pd.Series(Y_VAL)[::-1]}, "indexes of X_val and y_val differ"),
        ({"y": pd.Series(TRUE)[::-1]}, "indexes of X and y differ"),
        ({"X_val": FRAME_VAL.drop(columns="v3")}, "columns of X.*'v3'"),
        ({"X_val": FRAME_VAL.assign(more=1)}, "columns of X.*'more'"),
        ({"X_val": X_VAL[:, :5]}, "columns of X"),
        ({"X_val": FRAME_VAL.assign(v3="high")}, "X_val cannot be used: column 'v3'"),
        ({"qid": np.arange(1200) // 10}, "qid_val must be given"),
        ({"sensitive_features": TRUE}, "sensitive_features_val must be given"),
        ({"groups": np.arange(1200) // 10}, "groups cannot be used with X_val"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(**{"X": FRAME, "y": TRUE, "X_val": FRAME_VAL, "y_val": Y_VAL} | change)
