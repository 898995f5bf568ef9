import gzip

import numpy as np
import pandas as pd
import pytest

from lfrac import load_dataset
from lfrac.datasets.catalogue import BUNDLED, CATALOGUE, PAPER_SETS, DatasetUnavailable, bundle_path


@pytest.fixture(autouse=True)
def empty_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("LFRAC_DATA", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("LFRAC_OFFLINE", "1")


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_set_has_its_stated_size(name):
    X, y = load_dataset(name)
    assert (*X.shape, y.sum()) == (CATALOGUE[name].rows, CATALOGUE[name].features, CATALOGUE[name].positives)
    assert X.dtype == np.float64 and X.flags.c_contiguous and X.flags.writeable and np.isfinite(X).all()
    assert y.dtype.kind == "i" and set(y) == {0, 1}


def test_the_talks_sets_are_those_of_its_tables():
    assert set(PAPER_SETS) == set(pd.read_csv(bundle_path("published-f1-jaccard.csv"))["dataset"])


def test_a_frame_keeps_the_columns_that_are_no_features():
    frame, (X, y) = load_dataset("credit-default", as_frame=True), load_dataset("credit-default")
    assert frame.columns[0] == "ID"
    np.testing.assert_array_equal(frame.iloc[:, 1:], np.column_stack([X, y]))


def test_restaurant_similarities_agree_with_plain_sets():
    pairs, (X, y) = load_dataset("fodors-zagats", as_frame=True), load_dataset("fodors-zagats")
    assert (X[y == 1, -1].sum(), X[y == 0, -1].sum()) == (108, 7)  # equal phone numbers
    for i in np.flatnonzero(y):
        a, b = (set(pairs[f"{guide}_name"][i].split()) for guide in ("fodors", "zagats"))
        if "".join(a | b).isalnum():
            assert X[i, 0] == len(a & b) / len(a | b)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="'hart'.*heart.*w8a"):
        load_dataset("hart")


@pytest.mark.parametrize(
    "name, files", [("adult", "a9a and a9a.t"), ("kddcup2008", "Features.txt and Info.txt")]
)
def test_a_set_not_at_hand_says_which_file_to_put_where(name, files):
    with pytest.raises(DatasetUnavailable, match=f"put {files} .*LFRAC_DATA"):
        load_dataset(name)


def test_an_external_table_is_recognised_by_shape_and_positives(tmp_path):
    frame = pd.DataFrame(np.ones((11183, 6))).assign(label=(np.arange(11183) < 260).astype(int))
    (tmp_path / "mammography.csv.gz").write_bytes(gzip.compress(frame.to_csv(index=False).encode()))
    assert load_dataset("mammography")[0].shape == (11183, 6)
    frame[1:].to_csv(tmp_path / "mammography.csv", index=False)
    with pytest.raises(ValueError, match="found 11182 rows, 6 features and 259 positives"):
        load_dataset("mammography")


@pytest.mark.parametrize("delimiter", ["\t", "   ", ","])
def test_kddcup2008_joins_features_labels_and_patients(tmp_path, delimiter):
    features, info = np.random.default_rng(0).normal(size=(4, 117)), np.zeros((4, 11))
    info[:, 0], info[:, 4] = [1, -1, -1, 1], [7, 7, 8, 9]
    np.savetxt(tmp_path / "Features.txt", features, delimiter=delimiter)
    np.savetxt(tmp_path / "Info.txt", info, delimiter=delimiter)
    X, y = load_dataset("kddcup2008")
    np.testing.assert_allclose(X, features)
    assert y.tolist() == [1, 0, 0, 1]
    assert load_dataset("kddcup2008", as_frame=True)["patient"].tolist() == [7, 7, 8, 9]
    for wrong, message in [(info[:3], "equally many"), (info[:, 3:], "11 numbers"), (info * 0, "labels")]:
        np.savetxt(tmp_path / "Info.txt", wrong)
        with pytest.raises(ValueError, match=message):
            load_dataset("kddcup2008")
