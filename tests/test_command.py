import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score

import lfrac
from lfrac import comparison as study
from lfrac._cli.main import main
from lfrac._cli.source import parse_metric
from lfrac.datasets import encoding

QUICK = ["--splits", "2", "--method", "logistic"]
LABEL = "yes'\"); raise SystemExit #$\\frac{"
TARGET = "=1+1'''\\"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def compare(capsys):
    def run(*flags):
        status = main(["compare", *flags])
        out, err = capsys.readouterr()
        assert status == 0, err
        return out

    return run


def customers(n=120):
    rng = np.random.default_rng(0)
    age, city = rng.normal(40, 10, n).round(2), rng.choice(["Oslo", "Köln", "Lyon"], n)
    y = (age - 40) / 10 + (city == "Oslo") + rng.normal(0, 0.6, n) > 0.9
    frame = pd.DataFrame({"age": age, "city": city, "left": np.where(y, "yes", "no")})
    frame.loc[::10, "age"] = frame.loc[::15, "city"] = np.nan
    return frame


def execute(report):
    exec(report[report.index("# Python for") :], names := {})
    return names


def ranking(report):
    return {name: float(mean) for name, mean in re.findall(r"^(\S+) +(-?[\d.]+) ± ", report, re.MULTILINE)}


def test_every_method_runs_or_says_why_not(compare):
    report = compare("heart", "--splits", "2")
    ours = {"metric", "plugin", "adaptive", "newton", "gd", "bfgs", "cvxpy"}
    assert set(ranking(report)) == ours | {"erm", "w-erm", "plug-in-20", "logistic", "tuner", "tuner-c"}
    assert list(ranking(report).values()) == sorted(ranking(report).values(), reverse=True)
    assert "270 rows, 13 features" in report and "120 rows (44.4%)" in report and "Left out: kar" in report


def test_a_ranking_metric_gets_the_ranking_methods(compare):
    report = compare("heart", "--splits", "2", "--metric", "prbep")
    assert set(ranking(report)) == {"metric", "adaptive", "kar", "logistic"}
    assert "no threshold changes" in report and "does not cover prbep" in report


def test_a_loss_is_ranked_lowest_first(compare):
    report = compare("heart", *QUICK, "--method", "metric", "--metric", "cost(fp=1,fn=50)")
    assert (
        list(ranking(report)) == ["metric", "logistic"]
        and ranking(report)["metric"] < ranking(report)["logistic"]
    )
    assert "'metric' leads 'logistic'" in report and "lower is better" in report


@pytest.mark.parametrize("method", list(study._methods(parse_metric("f1")[0], 0.5, False, 0)))
def test_the_printed_python_gives_the_printed_figure_whatever_the_names(compare, method):
    frame = customers().replace({"left": {"yes": LABEL, "no": "stays"}})
    frame.set_axis(['a"; import os #', "$b^{$\\", TARGET], axis=1).to_csv(
        file := "it's $_{$.csv", index=False
    )
    metric = "prbep" if method == "kar" else "f_beta(2)"
    flags = ["--target", TARGET, "--positive", LABEL, "--metric", metric, "--splits", "5", "--seed", "3"]
    report = compare(file, *flags, "--method", method, "--out", "out.csv")
    made, stored = execute(report), pd.read_csv("out.csv")
    np.testing.assert_array_equal(made["y"], frame["left"] == LABEL)
    cv = RepeatedStratifiedKFold(n_repeats=1, random_state=3)
    values = cross_val_score(
        made["model"], made["X"], made["y"], cv=cv, scoring=lfrac.scorer(parse_metric(metric)[0])
    )
    same = slice(1 if method == "tuner-c" else None)  # its C is that of the first split
    np.testing.assert_allclose(values[same], stored["value"][same])
    assert ranking(report)[method] == pytest.approx(stored["value"].mean(), abs=5e-5)


def test_a_file_name_stays_text_in_the_csv_and_the_plot(compare):
    customers().to_csv(file := "=$\\nope{$.csv", index=False)
    compare(file, "--target", "left", *QUICK, "--out", "new/out.csv", "--plot", "new/plot.svg")
    assert pd.read_csv("new/out.csv")["data"][0] == f"'{file}"
    assert f"<!-- {file} -->" in Path("new/plot.svg").read_text()


def test_the_report_says_what_was_read_and_points_at_ids_and_leaks(compare):
    frame = customers().assign(customer_id=np.arange(120) * 7, junk=1, visits=np.arange(120) % 9)
    frame = frame.assign(
        outcome=frame["left"].map({"yes": "gone", "no": "here"}), mail=[f"u{i}@x" for i in range(120)]
    )
    frame = frame.assign(refund=np.where(frame["left"] == "yes", frame["customer_id"] + 0.5, np.nan))
    frame.loc[3, "left"] = None
    frame.to_csv("c.csv", index=False, sep=";", decimal=",")
    report = compare("c.csv", "--target", "left", "--drop", "junk", *QUICK)
    assert "119 rows, 7 features" in report and "Positive class: 'yes' in 'left'" in report
    assert "1 row without a label" in report and "dropped 'junk'" in report and "gaps in 'age'" in report
    assert re.findall(r"'(\w+)' looks like an id", report) == ["customer_id", "mail"]
    assert re.findall(r"'(\w+)' looks like a copy", report) == ["outcome", "refund"]
    with pytest.warns(UserWarning, match="without a label"):
        assert "junk" not in execute(report)["X"]


def test_many_categories_are_capped_and_a_large_table_stays_sparse(compare, monkeypatch):
    frame = customers(900).assign(shop=[f"s{i % 300}" for i in range(900)])
    frame.to_csv("c.csv", index=False)
    monkeypatch.setattr(encoding, "MOST_DENSE_CELLS", 1000)
    made = execute(compare("c.csv", "--target", "left", *QUICK))
    encoded = made["model"][0].transform(made["X"].assign(shop="never seen"))
    assert sparse.issparse(encoded) and encoded.shape[1] == 2 + 4 + 100


def test_a_libsvm_file_with_three_positives_runs(compare):
    X = sparse.random(60, 8, density=0.5, random_state=0)
    dump_svmlight_file(X, np.where(np.arange(60) < 3, 1, -1), "few.svm")
    methods = [flag for name in ("metric", "tuner", "w-erm", "plugin") for flag in ("--method", name)]
    report = compare("few.svm", "--zero-based", "--n-features", "9", *QUICK, *methods)
    assert len(ranking(report)) == 5 and "only 3 rows" in report
    assert execute(report)["X"].shape == (60, 9)


def test_a_warning_is_shown_once(compare):
    report = compare(
        "heart", "--metric", "recall", "--splits", "3", "--method", "plugin", "--method", "metric"
    )
    assert report.count("trivial optimum") == 1 and "Warning from plugin, metric on 3 splits" in report


def test_a_failing_method_is_left_out_with_its_error(compare, monkeypatch):
    def fail(*_):
        raise ValueError("no luck")

    monkeypatch.setattr(lfrac.PluginClassifier, "fit", fail)
    report = compare("heart", *QUICK, "--method", "plugin")
    assert list(ranking(report)) == ["logistic"] and "Left out: plugin (failed: no luck)" in report


def test_slow_methods_are_left_out_of_large_data_unless_named():
    X, y, f1 = np.broadcast_to(0.0, (10**6, 100)), np.arange(10) % 2, parse_metric("f1")[0]
    assert set(study.choose_methods(f1, X, y)[0]) == {"metric", "plugin", "newton", "logistic", "tuner"}
    assert list(study.choose_methods(f1, X, y, ["cvxpy"])[0]) == ["cvxpy"]


def test_the_encoder_never_sees_test_rows():
    class Strangers(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            self.known_ = set(X[:, 0])
            return self

        def transform(self, X):
            overlaps.append((len(X), len(self.known_ & set(X[:, 0]))))
            return X

    overlaps, f1, X, y = [], parse_metric("f1")[0], np.arange(50.0)[:, None], np.arange(50) % 2
    study.compare(X, y, f1, study.choose_methods(f1, X, y, ["logistic"])[0], 2, encoder=clone(Strangers()))
    assert overlaps == [(40, 40), (10, 0)] * 2


def test_the_paired_test_is_the_usual_one_deflated_for_overlap():
    a, b = np.random.default_rng(0).normal([[0.8], [0.78]], 0.02, (2, 10))
    results = pd.DataFrame({"split": [*range(10)] * 2, "method": [*"a" * 10, *"b" * 10], "value": [*a, *b]})
    results = results.assign(train_rows=80, test_rows=20)
    gain, _, p = study.lead(results, parse_metric("error")[0], "b", "a")
    t = stats.ttest_rel(a, b).statistic / np.sqrt(1 + 10 / 4)
    assert gain == pytest.approx(np.mean(a - b)) and p == pytest.approx(2 * stats.t.sf(t, 9))


@pytest.mark.parametrize(
    "text",
    ["f_beta", "f_beta()", "f_beta(2", "f_beta('2')", "f_beta(1)(2)", "f_beta(2).name", "f_beta(1e999)", "",
     "cost(1, 5)", "cost(fp=1, fp=2, fn=1)", "cost(**{})", "f_beta(open('x', 'w'))", "f_beta(-1)", "f1(2)"],
)  # fmt: skip
def test_a_metric_that_is_not_plain_is_refused(text):
    with pytest.raises(ValueError, match="metric|beta must"):
        parse_metric(text)
    assert not os.listdir()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["hart"], "no file 'hart', and no such set.*heart"),
        (["c.csv"], "--target.*'age', 'city', 'left'"),
        (["c.csv", "--target", "age"], "two classes"),
        (["c.csv", "--target", "left", "--positive", "maybe"], "'maybe'"),
        (["c.csv", "--target", "left", "--out", "./c.csv"], "it is the input"),
        (["heart", "--target", "x"], "for a file"),
        (["heart", "--metric", "f2\n"], "unknown metric"),
        (["heart", "--metric", "mcc", "--method", "gd"], "does not cover mcc"),
        (["heart", "--method", "x"], "Unknown method"),
        (["heart", "--splits", "1"], "at least 2"),
        (["heart", "--jobs", "0"], "workers"),
        (["heart", "--plot", "a.txt"], ".png"),
        (["heart", "--plot", "c.csv/a.png"], "cannot write"),
        (["heart", "--out", "."], "folder"),
        (["heart", "--nope"], "--nope"),
    ],
)
def test_bad_input_is_one_line_before_any_fit_and_loses_nothing(capsys, flags, cause):
    customers().to_csv("c.csv", index=False)
    Path("old.csv").write_text("kept")
    assert main(["compare", "--out", "old.csv", *flags]) == 2
    err = capsys.readouterr().err
    assert re.fullmatch(f"lfrac: error: .*{cause}.*\n", err)
    assert Path("old.csv").read_text() == "kept" and sorted(os.listdir()) == ["c.csv", "old.csv"]


def test_a_terminal_without_unicode_gets_python_that_runs():
    customers().replace({"left": {"yes": "走é"}}).to_csv("c.csv", index=False)
    command = [sys.executable, "-m", "lfrac", "compare", "c.csv", "--target", "left", *QUICK]
    out = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert execute(out.decode("ascii"))["y"].sum() == (customers()["left"] == "yes").sum()


@pytest.mark.skipif(os.name == "nt", reason="needs process groups")
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_ends_without_a_traceback(jobs):
    command = [
        sys.executable,
        "-m",
        "lfrac",
        "compare",
        "heart",
        "--splits",
        "20",
        "--out",
        "o.csv",
        "--jobs",
        jobs,
    ]
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job would ignore it
    ) as process:
        err = b""
        while b"fit" not in err and process.poll() is None:
            err += process.stderr.read1()
        time.sleep(0.3)  # tqdm shows itself before it is fully built
        os.killpg(process.pid, signal.SIGINT)
        err += process.stderr.read()
    assert process.returncode == 130 and b"Traceback" not in err and not os.listdir()
