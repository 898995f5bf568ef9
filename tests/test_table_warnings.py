"""The warnings about a table: each names its column and its cure, and an ordinary table draws none."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import lfrac
from lfrac import MetricClassifier, MetricEnsembleClassifier, PluginClassifier
from lfrac.datasets import BUNDLED
from lfrac.decisions.sample import Sample
from lfrac.decisions.table_warnings import features, warnings_about
from lfrac.decisions.targets import Target
from lfrac.schema import Schema

RNG = np.random.default_rng(0)
N = 3200
NOISE = pd.DataFrame(RNG.normal(size=(N, 3)), columns=list("abc"))
PATIENT = RNG.permutation(N) // 8
IS_ILL = 1 * (RNG.random(400) < 0.2)[PATIENT]


def found(X, y, **given):
    schema = Schema.of(X, y)
    table = features(X, schema)
    return warnings_about(table, schema, Sample.of(Target.of_two(y == 1), X=table, **given), True)


@pytest.mark.parametrize("name", ["patient_id", "who"])
@pytest.mark.parametrize("ids", [PATIENT, [f"P-{k}" for k in PATIENT]], ids=["integers", "text"])
@pytest.mark.parametrize("flipped", [0, 0.1])
def test_a_repeated_id_is_named_unless_groups_are_given(name, ids, flipped):
    X, y = NOISE.assign(**{name: ids}), IS_ILL ^ (np.random.default_rng(1).random(N) < flipped)
    (message,) = found(X, y)
    assert repr(name) in message and "groups=" in message
    assert not found(X, y, groups=PATIENT)


@pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier, MetricEnsembleClassifier])
def test_each_estimator_gives_the_warning_once(kind):
    with pytest.warns(UserWarning, match="same 'patient_id'.*groups=") as caught:
        kind(cv=2).fit(NOISE.assign(patient_id=PATIENT), IS_ILL)
    assert len(caught) == 1 and caught[0].filename == __file__


@pytest.mark.parametrize("steepness", [0.1, 0.5])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_grade_is_no_id(steepness, as_text):
    grade = np.random.default_rng(1).integers(35, size=N)
    y = 1 * (np.random.default_rng(2).logistic(size=N) < steepness * (grade - 25))
    names = [f"{'ABCDEFG'[k // 5]}{k % 5 + 1}" for k in grade]
    assert not found(NOISE.assign(grade=names if as_text else grade), y)


@pytest.mark.parametrize(
    "column",
    [
        IS_ILL * RNG.uniform(5, 50, N),
        np.where(IS_ILL, NOISE["a"], np.nan),
        np.where(IS_ILL, "treated", "sent home"),
        np.where(IS_ILL, pd.date_range("2024-01-01", periods=N, freq="h").astype(str), None),
    ],
    ids=["amount", "missing", "category", "date"],
)
def test_a_column_that_gives_the_label_away_is_named(column):
    (message,) = found(NOISE.assign(after=column), IS_ILL, groups=PATIENT)
    assert "'after' alone gives the label away" in message and "prices=" in message


def test_a_date_matters_only_if_the_label_follows_it():
    dates = pd.date_range("2024-01-01", periods=400)[PATIENT]
    assert not found(NOISE.assign(day=dates), 1 * (NOISE["a"] + NOISE["b"] > 1).to_numpy())
    (message,) = found(NOISE.assign(day=dates), IS_ILL)
    assert "'day'" in message and "time=" in message
    assert not found(NOISE.assign(day=dates), IS_ILL, time=dates)


@pytest.mark.parametrize("name", BUNDLED)
def test_no_bundled_set_draws_a_false_warning(name):
    assert not found(*lfrac.load_dataset(name))


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
def test_clean_rows_that_pass_a_scaler_by_are_refused(scaler):
    X, y = 100 + 10 * NOISE.to_numpy()[:600], 1 * (NOISE["a"] + NOISE["b"] > 1).to_numpy()[:600]
    pipeline = make_pipeline(scaler, MetricEnsembleClassifier(cv=2))
    pipeline.transform_input = None  # From scikit-learn 1.10 on, the default does transform X_val.
    clean = {"metricensembleclassifier__X_val": X[:100], "metricensembleclassifier__y_val": y[:100]}
    with pytest.raises(ValueError, match="transform_input"):
        pipeline.fit(X[100:], y[100:], **clean)


def test_clean_rows_that_were_picked_by_a_column_are_taken():
    X, y = NOISE[:800], 1 * (NOISE["b"] + NOISE["c"] > 1).to_numpy()[:800]
    picked = (X["a"] > 1).to_numpy()
    with warnings.catch_warnings(action="error"):
        MetricEnsembleClassifier(cv=2).fit(
            X[~picked | (X["c"] > 0)], y[~picked | (X["c"] > 0)], X_val=X[picked], y_val=y[picked]
        )
