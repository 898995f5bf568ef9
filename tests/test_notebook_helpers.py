"""The tables and figures that the notebooks share, and what every stored notebook must have."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lfrac
from lfrac import studies
from lfrac.studies.linear_fractional import PUBLISHED, Mixture, html_table, published_cells

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
DESCRIBED = [path for path in NOTEBOOKS if re.search(r"import .*\bshow\b", path.read_text(encoding="utf-8"))]


def test_a_lead_is_the_one_that_compare_reports():
    result = lfrac.compare(*lfrac.load_dataset("heart"), "f1", methods=["logistic", "metric"], splits=4)
    trials = result.trials.assign(seed=result.trials["split"])
    overlap = trials["test_rows"].mean() / trials["train_rows"].mean()
    lead, error = map(float, re.search(r"by (\S+) ± ([\d.]+)", result.verdict).groups())
    text = studies.leads(trials, "logistic", overlap=overlap).loc["metric"].item().split()
    assert [abs(float(text[0])), float(text[2])] == pytest.approx([lead, error], abs=6e-4)


def test_across_sets_each_set_counts_once_and_only_shared_splits_are_paired():
    gain = {"a": [0.1, 0.3], "b": [0.25], "c": [0.2, 0.3, 0.4]}
    old = [(name, seed, "old", seed) for name in gain for seed in range(5)]
    new = [(name, seed, "new", seed + g) for name in gain for seed, g in enumerate(gain[name])]
    trials = pd.DataFrame(old + new, columns=["dataset", "seed", "method", "value"])
    means = [0.2, 0.25, 0.3]
    assert stats.ttest_1samp(means, 0).pvalue < 0.05
    found = studies.leads(trials, "old", across="dataset", overlap=0).loc["new"].item()
    assert found == f"+0.250 ± {stats.sem(means):.3f} *"
    assert studies.leads(trials, "new", across="dataset", overlap=0).loc["old"].item().startswith("-0.250")


def test_the_tables_keep_a_method_of_ones_own_and_the_slides_bold_marks():
    stored = studies.stored("f1-jaccard").query("dataset == 'adult'")
    mine = stored.query("method == 'ERM'").assign(method="<mine>")
    cells = published_cells(pd.concat([stored, mine])).loc["f1"]
    assert set(cells.loc["adult"].index) == {*PUBLISHED, "<mine>"}
    html = html_table(cells)
    assert re.findall("<b>(.*?)</b>", html) == ["0.681 ± 0.001"]
    assert re.search(r"0\.617 ± 0\.010<br>[^<]* †", html)
    assert "&lt;mine&gt;" in html and "nan" not in html


def test_a_mixture_with_two_positive_clusters_has_the_f1_of_its_sample():
    world, theta = Mixture([0.15, 0.05, 0.8], [(3, 0), (-1, 3), (0, 0)], positive=2), np.array([1, 0.5, -1.5])
    X, y = world.sample(100_000, seed=0)
    assert world.f1(theta) == pytest.approx(lfrac.score("f1", y, X @ theta[:2] + theta[2] > 0), abs=0.005)


def test_a_figure_is_shown_once_with_its_description(monkeypatch):
    pytest.importorskip("IPython")
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda figure, metadata: shown.append((figure, metadata)))
    figure = studies.panels().figure
    studies.show("Empty axes.")
    assert shown == [(figure, {"image/png": {"alt": "Empty axes."}})]
    assert not plt.fignum_exists(figure.number)


@pytest.mark.parametrize("path", DESCRIBED, ids=lambda path: path.name)
def test_a_stored_notebook_reads_well_in_any_viewer(path):
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        for output in cell.get("outputs", []):
            assert output.get("name") != "stderr"
            assert "VBox(" not in "".join(output.get("data", {}).get("text/plain", ""))
            if "image/png" in output.get("data", {}):
                assert output["metadata"]["image/png"]["alt"]
