"""What users made with release 0.1.0 still works. `released/make.py` made the files, with that release."""

import pickle
import pickletools
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone

import lfrac

FILES = Path(__file__).parent / "released"
pytestmark = pytest.mark.filterwarnings("ignore")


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


def test_new_pickles_name_public_paths_only(heart):
    models = [clone(model).fit(*heart) for model in unpickled("models")["models"][:3]]
    paths = paths_named_by(models)
    assert ("lfrac", "MetricClassifier") in paths
    assert [path for path in paths if path[1] not in getattr(import_module(path[0]), "__all__", ())] == []
