"""What users stored with earlier releases still works.

`released/make.py` made the files of release 0.1, and `released/make_0_2.py` those of 0.2.
"""

import lzma
import pickle
import pickletools
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import sparse
from sklearn.base import clone

import lfrac

FILES = Path(__file__).parent / "released"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def unpickled(name):
    return pickle.loads((FILES / f"{name}.pickle").read_bytes())


def paths_named_by(thing):
    """Protocol 2 spells each out as "module name"."""
    operations = pickletools.genops(pickle.dumps(thing, protocol=2))
    return {tuple(text.split()) for code, text, _ in operations if code.name == "GLOBAL" and "lfrac" in text}


@pytest.mark.parametrize("file", ["models", "plugins"])
def test_pickled_models_predict_the_same_and_again_once_saved_anew(file, heart):
    things = unpickled(file)
    for models in (things["models"], pickle.loads(pickle.dumps(things["models"]))):
        for model, decisions in zip(models, things["decisions"], strict=True):
            assert model.decision_function(heart[0][:30]) == pytest.approx(decisions, abs=1e-12)
            assert (model.predict(heart[0][:30]) == model.classes_[1 * (decisions > 0)]).all()


def test_pickled_models_score_the_same_and_can_be_fitted_again(heart):
    things = unpickled("models")
    assert [model.score(*heart) for model in things["models"]] == pytest.approx(things["scores"])
    for model in things["models"]:
        assert clone(model).fit(*heart).coef_.shape == (1, 13) and repr(model)
    ((scorer, value),) = unpickled("plugins")["scorers"]
    assert scorer(things["models"][0], *heart) == value


def test_a_pickled_profile_and_records_load():
    things = unpickled("models")
    profile, losses = things["profile"]
    threshold, calibration, projection = things["records"]
    assert profile([1.0] * 14) == pytest.approx(losses)
    assert lfrac.project(profile, [0, 0]).distance == pytest.approx(projection.distance, abs=1e-5)
    assert threshold.value > 0.5 and calibration.holds


@pytest.mark.parametrize("file", sorted(FILES.glob("*.txt")), ids=lambda file: file.stem)
def test_the_python_that_compare_printed_runs(file):
    exec(file.read_text(), made := {})
    assert (made["model"].predict(made["X"]) == made["y"]).mean() > 0.7


@pytest.mark.parametrize("file", sorted(FILES.glob("*.csv")), ids=lambda file: file.stem)
def test_result_files_open_whole(file):
    pd.testing.assert_frame_equal(lfrac.studies.load(file), pd.read_csv(file))


def test_new_pickles_name_these_paths_only(heart):
    """If one of them moves, `lfrac._migrations` must learn where it went."""
    models = [clone(model).fit(*heart) for model in unpickled("models")["models"][:3]]
    assert paths_named_by(models) == {
        ("lfrac.tuning.linear", "MetricClassifier"),
        ("lfrac.decisions.constraints", "Constraint"),
        ("lfrac.metrics.counts", "LinearFractional"),
    }


def unpacked(file):
    return pickle.loads(lzma.decompress(file.read_bytes()))


DATA = unpacked(FILES / "0.2-data.pickle.xz")
SAVED = [unpacked(file) for file in sorted(FILES.glob("0.2-*.pickle.xz")) if "data" not in file.name]


def data(name, rows=None):
    if isinstance(DATA[name], dict):
        return pd.DataFrame(DATA[name])[:rows]
    return sparse.csr_array(DATA[name][:rows]) if name == "sparse" else DATA[name][:rows]


def is_installed(library, version):
    """Whether that release is, or one that only mends it."""
    found = [each.version for each in metadata.distributions(name=library)]
    return bool(found) and found[0].split(".")[:2] == version.split(".")[:2]


def each_saved(part, leave_out=()):
    """Plain data must open everywhere. Another library's objects need its release of the day."""
    cases = []
    for file in SAVED:
        lacking = [" ".join(need) for need in file["needs"].items() if not is_installed(*need)]
        skip = pytest.mark.skipif(bool(lacking), reason=f"holds objects of {' and '.join(lacking)}")
        kept = {name: case for name, case in file.get(part, {}).items() if name not in leave_out}
        cases += [pytest.param(case, id=name, marks=skip) for name, case in kept.items()]
    assert cases
    return pytest.mark.parametrize("case", cases)


def opened_and_saved_anew(case):
    thing = pickle.loads(case["bytes"])
    return thing, pickle.loads(pickle.dumps(thing))


def assert_same_answers(model, case):
    X, answers = data(case["X"]), dict(case["answers"])
    np.testing.assert_array_equal(model.predict(X), answers.pop("predict"))
    for method, expected in answers.items():
        np.testing.assert_allclose(getattr(model, method)(X), expected, rtol=1e-6, atol=1e-6)
    assert model.score(X, data(case["y"])) == pytest.approx(case["score"])


@each_saved("models")
def test_a_model_of_0_2_predicts_and_scores_the_same(case):
    for model in opened_and_saved_anew(case):
        assert_same_answers(model, case)


# Release 0.2 did not save the class that a resolved scorer names, so a clone cannot know it.
@each_saved("models", leave_out=["linear, resolved scorer", "plugin, resolved scorer"])
def test_a_model_of_0_2_can_be_cloned_and_fitted_again(case):
    """A better fit may change some predictions. One for the wrong class would change most."""
    model, rows = clone(pickle.loads(case["bytes"])), case["rows"]
    per_row = {name: data(name, rows) for name in case["per_row"]}
    model.fit(data(case["X"], rows), data(case["y"], rows), **per_row)
    assert np.mean(model.predict(data(case["X"])) == case["answers"]["predict"]) > 0.6
    assert type(model).__name__ in repr(model)


@each_saved("skops")
def test_a_skops_file_of_0_2_predicts_and_scores_the_same(case):
    trusted = skops.io.get_untrusted_types(data=case["bytes"])
    assert_same_answers(skops.io.loads(case["bytes"], trusted=trusted), case)


@each_saved("comparisons")
def test_a_comparison_of_0_2_keeps_its_report_and_its_best_estimator(case):
    for comparison in opened_and_saved_anew(case):
        assert comparison.best_ == case["best"]
        assert comparison.table["mean"].to_dict() == case["means"]
        assert comparison.verdict in repr(comparison)
        assert type(comparison.estimator(case["best"])) is type(comparison.best_estimator_)
        assert_same_answers(comparison.best_estimator_, case)


@each_saved("metrics")
def test_a_metric_of_0_2_gives_the_same_value(case):
    for metric in opened_and_saved_anew(case):
        assert lfrac.score(metric, data(case["y"]), case["guess"]) == pytest.approx(case["value"])


@each_saved("scorers")
def test_a_scorer_of_0_2_gives_the_same_value(case):
    for scorer, model in opened_and_saved_anew(case):
        assert scorer(model, data("array"), data("text")) == pytest.approx(case["value"])


@each_saved("records")
def test_a_record_of_0_2_keeps_its_fields(case):
    for record in opened_and_saved_anew(case):
        assert type(record).__name__ in repr(record)
        for field, expected in case["fields"].items():
            np.testing.assert_array_equal(getattr(record, field), expected)


@each_saved("profiles")
def test_a_profile_of_0_2_gives_the_same_losses(case):
    for profile in opened_and_saved_anew(case):
        assert profile(case["theta"]) == pytest.approx(case["losses"])
