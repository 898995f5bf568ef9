"""A metric is immutable, and means the same as an objective and as a constraint."""

import inspect
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import lfrac
from lfrac import Constraint, MetricClassifier, MetricEnsembleClassifier, PluginClassifier, metrics, score

BLEND = partial(MetricEnsembleClassifier, estimators=[LogisticRegression(max_iter=999)], cv=2)
every = pytest.mark.parametrize("kind", [MetricClassifier, PluginClassifier, BLEND])


def gauss(n=400, p=0.3, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < p).astype(int)
    return rng.normal(size=(n, 3)) + y[:, None], y


@every
@pytest.mark.parametrize("names", [(0, 1), ("good", "bad")])
def test_a_cost_matrix_is_bounded_as_the_same_cost_is(kind, names):
    X, y = gauss()
    y = np.array(names)[y]
    both = metrics.cost_matrix([[0, 1], [5, 0]], labels=names), metrics.cost(fp=1, fn=5)
    first, second = (
        kind(metric="accuracy", constraint=Constraint(one, at_most=0.48)).fit(X, y) for one in both
    )
    assert first.decision_function(X) == pytest.approx(second.decision_function(X), abs=1e-4)
    assert first.constraints_[0]["value"] == pytest.approx(second.constraints_[0]["value"])


@every
@pytest.mark.parametrize("confidence", [None, 0.9])
def test_a_constraint_bounds_the_class_that_it_names(kind, confidence):
    named = Constraint(make_scorer(recall_score, pos_label=0), at_least=0.97, confidence=confidence)
    model, (X, y) = kind(constraint=named).fit(*gauss(1000)), gauss(5000, seed=1)
    assert model.pos_label_ == 1 and recall_score(y, model.predict(X), pos_label=0) > 0.95
    threshold, _ = lfrac.best_threshold(y, X[:, 0], constraint=named)
    assert recall_score(y, X[:, 0] > threshold, pos_label=0) >= 0.97
    with pytest.raises(ValueError, match="pos_label=7 is not one of the labels"):
        kind(constraint=Constraint(make_scorer(recall_score, pos_label=7), at_least=0.5)).fit(X, y)


def test_a_search_leaves_a_metric_as_it_was():
    metric, (X, y) = metrics.resolve("f1_macro"), gauss()
    before = score("f1_macro", y, X[:, 0] > 0)
    search = GridSearchCV(PluginClassifier(metric=metric), {"metric__how": ["micro"]}, cv=2).fit(X, y)
    assert search.best_estimator_.metric.name == "f1_micro"
    assert PluginClassifier(metric=metric).set_params(metric__how="micro").metric is not metric
    assert metric.how == "macro" and score("f1_macro", y, X[:, 0] > 0) == before
    with pytest.raises(AttributeError, match="cannot be changed"):
        metric.how = "micro"


def test_a_metric_keeps_its_own_copy_of_its_arguments():
    top = {"tp": 1}
    recall = lfrac.LinearFractional(top, {"tp": 1, "fn": 1})
    top["tp"] = 9
    assert score(pickle.loads(pickle.dumps(recall)), [1, 1], [1, 0]) == 0.5


@pytest.mark.parametrize("scorer", [make_scorer(f1_score, pos_label=0), lfrac.scorer("f1", pos_label=0)])
def test_a_resolved_scorer_keeps_its_class(scorer):
    model = PluginClassifier(metric=metrics.resolve(scorer))
    for copy in (clone(model), pickle.loads(pickle.dumps(model))):
        assert copy.fit(*gauss()).pos_label_ == 0
    assert metrics.resolve("f1").pos_label is None


def test_a_formula_counts_and_its_name_does_not():
    rows, y = dict.fromkeys(["tp", "fp", "fn", "tn"], 1), [0, 1, 2, 2]
    ratio = partial(lfrac.LinearFractional, denominator=rows, greater_is_better=False)
    with pytest.raises(ValueError, match="is for two classes"):
        score(ratio({"fp": 1, "fn": 5}, name="error"), y, y)
    assert score(ratio({"fp": 1, "fn": 1}, name="mine"), y, [0, 1, 2, 0]) == 0.25


@every
@pytest.mark.parametrize("name", ["y", "sample_weight", "groups", "sensitive_features"])
def test_rows_in_another_order_are_refused(kind, name):
    X, y = gauss()
    X = pd.DataFrame(X).sample(frac=1, random_state=0)
    given = {"y": y[X.index]} | {name: pd.Series(y if name == "y" else np.arange(400) % 7 + 1)}
    with pytest.raises(ValueError, match=f"indexes of X and {name} differ"):
        kind().fit(X, **given)
    given[name] = given[name].loc[X.index]
    assert kind().fit(X, **given).best_score_ > 0.55


def test_functions_check_indexes_but_take_rows_that_are_merely_numbered():
    y = pd.Series([1, 0, 0, 1], index=[9, 7, 5, 3])
    assert score("f1", y, pd.Series([1, 0, 0, 1])) == 1
    for function in (partial(score, "f1"), lfrac.best_threshold, lfrac.operating_point):
        with pytest.raises(ValueError, match="indexes"):
            function(y, y.sort_index())
    with pytest.raises(ValueError, match="indexes"):
        lfrac.compare(y.to_frame(), y.sort_index())


@every
def test_columns_of_labels_are_matched_by_name(kind):
    X, y = gauss()
    Y = pd.DataFrame({"a": y, "b": 1 * (X[:, 0] < -0.5)})
    model = kind(metric="f1_macro").fit(X, Y)
    assert model.score(X, Y[["b", "a"]]) == model.score(X, Y) > 0.7
    assert lfrac.scorer("f1_macro")(model, X, Y[["b", "a"]]) == model.score(X, Y)
    assert lfrac.scorer("f1_macro")(make_pipeline(model), X, Y[["b", "a"]]) == model.score(X, Y)
    assert score("f1_macro", Y, Y[["b", "a"]]) == 1
    with pytest.raises(ValueError, match="has the labels 'a', 'c'"):
        model.score(X, Y.set_axis(["a", "c"], axis=1))


def test_a_search_over_a_model_of_queries_is_not_scored_without_them():
    X, y = gauss()
    model = PluginClassifier(metric=metrics.precision_at_k(3), cv=2)
    search = GridSearchCV(model, {}, scoring="accuracy", cv=2).fit(X, y, qid=np.arange(400) // 20)
    with pytest.raises(ValueError, match="fitted with qid"):
        lfrac.scorer(model.metric)(search, X, y)


def test_a_table_of_costs_names_its_classes():
    costs = pd.DataFrame({"bad": {"good": 1, "bad": 0}, "good": {"good": 0, "bad": 5}})
    assert score(metrics.cost_matrix(costs), ["bad", "good"], ["good", "good"]) == 2.5


@pytest.mark.parametrize("kind", [name for name in lfrac.__all__ if name.endswith("Classifier")])
def test_yes_is_positive_everywhere(kind):
    X, y = gauss(100, 0.7)
    y = np.where(y, "Yes", "No")
    with pytest.warns(UserWarning, match="'Yes', is 6.% of the rows"):
        model = getattr(lfrac, kind)().fit(X, y)
    assert model.pos_label_ == "Yes"
    assert (
        model.score(X, y)
        == score("f1", y, model.predict(X))
        == f1_score(y, model.predict(X), pos_label="Yes")
    )


def test_compare_holds_an_estimator_with_its_own_constraint_to_the_bound():
    loose = PluginClassifier(constraint=Constraint("positive_rate", at_most=0.9))
    cap = Constraint("positive_rate", at_most=0.05)
    result = lfrac.compare(*gauss(1000), methods=[loose], constraint=cap, cv=3)
    assert result.table["positive_rate"].item() < 0.08 and loose.constraint.at_most == 0.9


def test_every_public_name_shows_its_source():
    for module in (lfrac, metrics):
        for thing in filter(callable, (getattr(module, name) for name in module.__all__)):
            assert f" {thing.__name__}" in inspect.getsource(thing)


@pytest.mark.parametrize(
    "model",
    [
        MetricEnsembleClassifier(cv=2),
        MetricClassifier("mrr", cv=2, max_iter=3),
        PluginClassifier(lfrac.SurrogateUtilityClassifier(), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore:The chosen model stopped early")
def test_fits_in_threads_silence_nothing_for_others(model):
    def ignored():
        return {entry for entry in warnings.filters if entry[0] == "ignore"}

    clone(model).fit(*gauss(200))  # imports may add filters
    before = ignored()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda seed: clone(model).fit(*gauss(200, seed=seed)), range(6)))
    assert ignored() == before
