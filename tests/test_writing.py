import csv

import pandas as pd
import pytest

from lfrac.datasets.writing import atomic_path, write_csv


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path):
    path, link = tmp_path / "figure", tmp_path / "link.png"
    path.touch(mode=0o600)
    link.symlink_to(path)
    with atomic_path(link) as draft:
        assert draft.suffix == ".png"
        draft.write_text("new")
    assert path.read_text() == "new" and link.is_symlink() and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_becomes_a_formula(tmp_path, dtype, delimiter):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "a;=1", "a\r=1"]
    write_csv(pd.DataFrame({"=name": pd.Series(texts, dtype=dtype)}), tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
    assert len(cells) > len(texts) and not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)


def test_numbers_and_ordinary_text_are_unchanged(tmp_path):
    frame = pd.DataFrame({"method": ["U-GD", "a, b"], "value": [-0.25, None], "label": ["-1", "x"]})
    write_csv(frame, tmp_path / "new" / "out.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "new" / "out.csv"), frame)


def test_negative_numbers_that_are_text_stay_as_written(tmp_path):
    texts = ["-1,5", "-1e-05", "-.5", "-3%", "-1,234.50"]
    write_csv(pd.DataFrame({"x": texts}), tmp_path / "out.csv", sep=";")
    assert (tmp_path / "out.csv").read_text().split() == ["x", *texts]
