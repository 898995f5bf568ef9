"""What users stored with earlier releases still works.

`released/make.py` made the files of release 0.1, and the scripts beside it those of later releases.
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


RELEASES = ("0.2", "0.3")
DATA = {release: unpacked(FILES / f"{release}-data.pickle.xz") for release in RELEASES}
SAVED = {
    file.name: unpacked(file) for file in sorted(FILES.glob("0.?-*.pickle.xz")) if "data" not in file.name
}


def column(cells):
    """A pair stands for dates in UTC, and their zone."""
    return pd.DatetimeIndex(cells[0], tz="UTC").tz_convert(cells[1]) if isinstance(cells, tuple) else cells


def data(case, name, rows=None):
    stored = DATA[case["release"]][name]
    if isinstance(stored, dict):
        return pd.DataFrame({key: column(cells) for key, cells in stored.items()})[:rows]
    return sparse.csr_array(stored[:rows]) if name == "sparse" else stored[:rows]


def is_installed(library, version):
    """Whether that release is, or one that only mends it."""
    found = [each.version for each in metadata.distributions(name=library)]
    return bool(found) and found[0].split(".")[:2] == version.split(".")[:2]


def each_saved(part, leave_out=()):
    """Plain data must open everywhere. Another library's objects need its release of the day."""
    cases = []
    for file_name, file in SAVED.items():
        release = file_name[:3]
        lacking = [" ".join(need) for need in file["needs"].items() if not is_installed(*need)]
        skip = pytest.mark.skipif(bool(lacking), reason=f"holds objects of {' and '.join(lacking)}")
        kept = {name: case for name, case in file.get(part, {}).items() if name not in leave_out}
        cases += [
            pytest.param(case | {"release": release}, id=f"{release}, {name}", marks=skip)
            for name, case in kept.items()
        ]
    assert cases
    return pytest.mark.parametrize("case", cases)


def opened_and_saved_anew(case):
    thing = pickle.loads(case["bytes"])
    return thing, pickle.loads(pickle.dumps(thing))


def assert_same_answers(model, case):
    X, answers = data(case, case["X"]), dict(case["answers"])
    np.testing.assert_array_equal(model.predict(X), answers.pop("predict"))
    for method, expected in answers.items():
        np.testing.assert_allclose(getattr(model, method)(X), expected, rtol=1e-6, atol=1e-6)
    queries = {"qid": data(case, "qid")} if getattr(model, "n_queries_", 0) else {}
    assert model.score(X, data(case, case["y"]), **queries) == pytest.approx(case["score"])


@each_saved("models")
def test_a_saved_model_predicts_and_scores_the_same(case):
    for model in opened_and_saved_anew(case):
        assert_same_answers(model, case)


# Release 0.2 did not save the class that a resolved scorer names, so a clone cannot know it.
@each_saved("models", leave_out=["linear, resolved scorer", "plugin, resolved scorer"])
def test_a_saved_model_can_be_cloned_and_fitted_again(case):
    """A better fit may change some predictions. The positive class must stay."""
    saved, rows = pickle.loads(case["bytes"]), case["rows"]
    model = clone(saved)
    per_row = {name: data(case, name, rows) for name in case["per_row"]}
    model.fit(data(case, case["X"], rows), data(case, case["y"], rows), **per_row)
    assert getattr(model, "pos_label_", None) == getattr(saved, "pos_label_", None)
    if rows > 40:  # Two models of fewer rows agree or not by chance.
        assert np.mean(model.predict(data(case, case["X"])) == case["answers"]["predict"]) > 0.6
    assert type(model).__name__ in repr(model)


@each_saved("skops")
def test_a_saved_skops_file_predicts_and_scores_the_same(case):
    trusted = skops.io.get_untrusted_types(data=case["bytes"])
    assert_same_answers(skops.io.loads(case["bytes"], trusted=trusted), case)


@each_saved("comparisons")
def test_a_saved_comparison_keeps_its_report_and_its_best_estimator(case):
    for comparison in opened_and_saved_anew(case):
        assert comparison.best_ == case["best"]
        assert comparison.table["mean"].to_dict() == case["means"]
        assert comparison.verdict in repr(comparison)
        assert type(comparison.estimator(case["best"])) is type(comparison.best_estimator_)
        assert_same_answers(comparison.best_estimator_, case)


@each_saved("metrics")
def test_a_saved_metric_gives_the_same_value(case):
    for metric in opened_and_saved_anew(case):
        assert lfrac.score(metric, data(case, case["y"]), case["guess"]) == pytest.approx(case["value"])


@each_saved("scorers")
def test_a_saved_scorer_gives_the_same_value(case):
    for scorer, model in opened_and_saved_anew(case):
        assert scorer(model, data(case, "array"), data(case, "text")) == pytest.approx(case["value"])


@each_saved("records")
def test_a_saved_record_keeps_its_fields(case):
    for record in opened_and_saved_anew(case):
        assert type(record).__name__ in repr(record)
        for field, expected in case["fields"].items():
            np.testing.assert_array_equal(getattr(record, field), expected)


@each_saved("profiles")
def test_a_saved_profile_gives_the_same_losses(case):
    for profile in opened_and_saved_anew(case):
        assert profile(case["theta"]) == pytest.approx(case["losses"])


def test_the_default_models_of_0_3_are_plain_data_and_so_are_never_skipped():
    plain = SAVED["0.3-plain.pickle.xz"]
    others = [
        name
        for key, file in SAVED.items()
        if key[:3] == "0.3" and file["needs"]
        for name in file.get("models", ())
    ]
    assert not plain["needs"] and {"ensemble, table", "ensemble, clean rows", "linear, prices"} <= {
        *plain["models"]
    }
    assert all(any(word in name for word in ("plugin", "own members", "encoder")) for name in others)
