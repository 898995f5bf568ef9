import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import lfrac
from lfrac._cli.main import main
from lfrac._cli.model_file import SavedModel
from lfrac._cli.parsing import parse_metric

METHODS = ["ensemble", "metric", "plugin", "adaptive", "newton", "gd", "bfgs", "cvxpy", "erm", "w-erm"]
METHODS += ["plug-in-20", "logistic", "tuner", "tuner-c", "boosting"]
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


def fit_and_predict(report, *rows):
    """Run the report's last line, and score a file with the model that it saves."""
    name, *flags = shlex.split(report.splitlines()[-1])
    assert name == "lfrac" and main(flags) == 0
    assert main(["predict", "model.skops", *rows, "--out", "scored.csv"]) == 0
    return pd.read_csv("scored.csv", sep=":" if ":" in flags else ",")


def ranking(report):
    return {name: float(mean) for name, mean in re.findall(r"^(\S+) +(-?[\d.]+) ± ", report, re.MULTILINE)}


def test_five_methods_run_by_default_and_those_to_use_come_first(compare):
    report = compare("heart", "--splits", "2")
    names, means = list(ranking(report)), list(ranking(report).values())
    assert set(names[:3]) == set(METHODS[:3]) and set(names[3:]) == {"tuner", "boosting"}
    assert means == sorted(means[:3], reverse=True) + sorted(means[3:], reverse=True)
    assert "270 rows, 13 features" in report and report.count("120 rows (44.4%)") == 1
    assert re.fullmatch(r"lfrac fit heart --method \w+ --out model.skops", report.splitlines()[-1])


def test_a_ranking_metric_gets_the_ranking_methods(compare):
    report = compare("heart", "--splits", "2", "--metric", "prbep")
    assert set(ranking(report)) == {"ensemble", "metric", "logistic", "boosting"}
    assert "no threshold changes" in report


def test_a_loss_is_ranked_lowest_first(compare):
    report = compare("heart", *QUICK, "--method", "metric", "--metric", "cost(fp=1,fn=50)")
    assert (
        list(ranking(report)) == ["metric", "logistic"]
        and ranking(report)["metric"] < ranking(report)["logistic"]
    )
    assert "'metric' leads 'logistic'" in report and "lower is better" in report


@pytest.mark.parametrize("method", [name for name in [*METHODS, "kar"] if name != "tuner-c"])
def test_the_fit_line_saves_the_compared_method_whatever_the_names(compare, method):
    frame = customers().replace({"left": {"yes": LABEL, "no": "zero"}})
    frame.set_axis(['a"; import os #', "$b^{$\\", TARGET], axis=1).to_csv(
        file := "it's $_{$.csv", index=False
    )
    metric = "prbep" if method == "kar" else "f_beta(2)"
    flags = ["--target", TARGET, "--positive", LABEL, "--metric", metric, "--splits", "2", "--seed", "3"]
    report = compare(file, *flags, "--method", method, "--out", "out.csv")
    scored, stored = fit_and_predict(report, file), pd.read_csv("out.csv")
    X, y = lfrac.read_data(file, target=TARGET)
    options = {"pos_label": LABEL, "splits": 2, "random_state": 3}
    result = lfrac.compare(X, y, parse_metric(metric), methods=[method], **options)
    np.testing.assert_allclose(result.trials["value"], stored["value"])
    assert scored["prediction"].tolist() == result.best_estimator_.predict(X).tolist()
    assert ranking(report)[method] == pytest.approx(stored["value"].mean(), abs=5e-5)
    assert ",".join(stored) == (
        "data,metric,seed,split,method,train_rows,test_rows,value,fit_seconds,error,versions,format"
    )


def test_the_fit_line_honours_every_flag_and_scores_new_rows(compare):
    frame = customers(400).assign(who=np.arange(400) // 4, day=np.arange(400) // 4, n=np.arange(400) % 3 + 1)
    frame = frame.assign(sex=["f", "m"] * 200, Bill=[f"${1000 + 7 * i % 900:,}" for i in range(400)], junk=0)
    frame.to_csv("c.csv", index=False, sep=":")
    columns = ["--group", "who", "--time", "day", "--weight", "n", "--sensitive", "SEX", "--drop", "junk"]
    goal = ["--metric", "cost(fp=500, fn='Bill')", "--constraint", "positive_rate<=0.2"]
    goal += ["--constraint", "positive_rate, max_gap=0.1", "--method", "plugin", "--splits", "2"]
    flags = ["c.csv", "--target", "left", "--sep", ":", *columns]
    report = compare(*flags, *goal, "--out", "out.csv")
    frame[["city", "Bill", "age"]][:7].to_csv("new.csv", index=False, sep=":")
    assert list(fit_and_predict(report, "new.csv")) == ["city", "Bill", "age", "prediction", "probability"]
    assert report.splitlines()[-1].startswith(shlex.join(["lfrac", "fit", *flags, *goal[:-4]]))
    assert len(SavedModel.load("model.skops").steps[-1].constraint) == 2
    assert {"positive_rate", "gap in positive_rate"} < set(pd.read_csv("out.csv"))


def test_a_grouped_file_with_random_labels_scores_near_chance_with_group(compare):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 80))).assign(customer_id=range(60), y=np.arange(60) % 2)
    visits = frame.loc[frame.index.repeat(5)].assign(noise=rng.normal(size=300))  # so that none is a copy
    visits.add_prefix("x").to_csv("c.csv", index=False)
    flags = ["c.csv", "--target", "xy", "--method", "logistic", "--metric", "accuracy", "--splits", "5"]
    report = compare(*flags)
    assert ranking(report)["logistic"] > 0.99 and re.search("'xcustomer_id'.*an id.*--group", report)
    assert ranking(compare(*flags, "--group", "xcustomer_id"))["logistic"] == pytest.approx(0.5, abs=0.15)


def test_a_drifting_file_scores_lower_with_time(compare):
    X, angle = np.random.default_rng(0).normal(size=(2, 900)), np.linspace(0, 2.5, 900)
    days = pd.date_range("2021-01-01", periods=900).strftime("%d/%m/%Y")
    frame = pd.DataFrame(
        {"a": X[0], "b": X[1], "day": days, "y": X[0] * np.cos(angle) > X[1] * np.sin(angle)}
    )
    frame.sample(frac=1, random_state=0).to_csv("c.csv", index=False)
    flags = ["c.csv", "--target", "y", "--method", "logistic", "--splits", "4"]
    report, timed = compare(*flags), compare(*flags, "--time", "day")
    assert ranking(timed)["logistic"] < ranking(report)["logistic"] - 0.05


def test_more_classes_take_an_average(compare, capsys):
    customers().dropna().to_csv("c.csv", index=False)
    assert main(["compare", "c.csv", "--target", "city"]) == 2 and "f1_macro" in capsys.readouterr().err
    flags = ["--metric", "average('f1', 'macro')", *QUICK, "--method", "metric"]
    report = compare("c.csv", "--target", "city", *flags)
    assert "3 classes" in report
    assert set(fit_and_predict(report, "c.csv")["prediction"]) == {"Oslo", "Köln", "Lyon"}


@pytest.mark.parametrize(("typed", "labels"), [("YES", ["no", "yes"]), ("1.0", [-1, 1]), ("no", [1, 0])])
def test_the_positive_class_may_be_typed_in_any_spelling(compare, typed, labels):
    pd.DataFrame({"x": np.arange(30) % 7, "y": labels * 15}).to_csv("c.csv", index=False)
    assert f"Positive class: {labels[1]!r}" in compare("c.csv", "--target", "y", "--positive", typed, *QUICK)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named_and_does_not_cost_the_table(capsys):
    assert main(["compare", "heart", *QUICK, "--out", "/dev/full"]) == 2
    out, err = capsys.readouterr()
    assert "logistic" in ranking(out) and re.search("No space.*/dev/full", err)


def test_a_file_name_stays_text_in_the_csv_and_the_plot(compare):
    customers().to_csv(file := "=$\\nope{$.csv", index=False)
    compare(file, "--target", "left", *QUICK, "--out", "new/out.csv", "--plot", "new/plot.svg")
    assert pd.read_csv("new/out.csv")["data"][0] == f"'{file}"
    assert f"<!-- {file} -->" in Path("new/plot.svg").read_text()


def test_the_report_says_what_was_read_and_points_at_leaks(compare):
    frame = customers().assign(customer_id=np.arange(120) * 7, junk=1, visits=np.arange(120) % 9)
    frame = frame.assign(outcome=frame["left"].map({"yes": "gone", "no": "here"}))
    frame.loc[3, "left"] = None
    frame.to_csv("c.csv", index=False, sep=";", decimal=",")
    report = compare("c.csv", "--target", "left", "--drop", "junk", *QUICK, "--method", "ensemble")
    assert "119 rows, 5 features" in report and "Positive class: 'yes'" in report
    assert "1 row without a label" in report and report.count("'customer_id', which number the rows") == 1
    assert re.findall(r"'(\w+)' alone gives the label away", report) == ["outcome"]


def test_a_libsvm_file_with_three_positives_runs(compare):
    X = sparse.random(60, 8, density=0.5, random_state=0)
    dump_svmlight_file(X, np.where(np.arange(60) < 3, 1, -1), "few.svm")
    methods = [flag for name in ("metric", "tuner", "w-erm", "plugin") for flag in ("--method", name)]
    report = compare("few.svm", "--zero-based", "--n-features", "9", *QUICK, *methods)
    assert len(ranking(report)) == 5 and "only 3 rows" in report
    assert len(fit_and_predict(report, "few.svm", "--zero-based")) == 60


def test_a_warning_is_shown_once(compare):
    report = compare(
        "heart", "--metric", "recall", "--splits", "3", "--method", "plugin", "--method", "metric"
    )
    assert report.count("trivial optimum") == 1 and "Warning from plugin, metric on 3 of the splits" in report


def test_a_failing_method_is_left_out_with_its_error(compare, monkeypatch):
    def fail(*_, **__):
        raise ValueError("no luck")

    monkeypatch.setattr(lfrac.PluginClassifier, "fit", fail)
    report = compare("heart", *QUICK, "--method", "plugin")
    assert list(ranking(report)) == ["logistic"] and "Left out: plugin (failed: no luck)" in report


@pytest.mark.parametrize(
    "text",
    ["f_beta", "f_beta()", "f_beta(2", "f_beta('2')", "f_beta(1)(2)", "f_beta(2).name", "f_beta(1e200)", "",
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
        (["heart", "--jobs", "0"], "--jobs"),
        (["heart", "--plot", "a.txt"], ".png"),
        (["heart", "--plot", "c.csv/a.png"], "cannot write"),
        (["heart", "--out", "."], "folder"),
        (["heart", "--nope"], "--nope"),
        (["heart", "--group", "x"], "--group names a column"),
        (["c.csv", "--target", "left", "--weight", "x"], "--weight names 'x', which is no column"),
        (["c.csv", "--target", "left", "--time", "age"], "--time"),
        (["c.csv", "--target", "sep= "], "--target names 'sep= '"),
        (["heart", "--constraint", "precision"], "cannot read the constraint"),
        (["heart", "--constraint", "recall,max_gap=0.1"], "--sensitive"),
        (["heart", "--constraint", "recall>=0.5", "--method", "gd"], "cannot honour a constraint"),
    ],
)
def test_bad_input_is_one_line_before_any_fit_and_loses_nothing(capsys, flags, cause):
    customers().to_csv("c.csv", index=False)
    Path("old.csv").write_text("kept")
    assert main(["compare", "--out", "old.csv", *flags]) == 2
    err = capsys.readouterr().err
    assert re.fullmatch(f"lfrac: error: .*{cause}.*\n", err)
    assert Path("old.csv").read_text() == "kept" and sorted(os.listdir()) == ["c.csv", "old.csv"]


def test_a_terminal_without_unicode_gets_escapes():
    customers().replace({"left": {"yes": "走é"}}).to_csv("c.csv", index=False)
    command = [sys.executable, "-m", "lfrac", "compare", "c.csv", "--target", "left", *QUICK]
    out = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert "Positive class: '\\u8d70é'" in out.decode("latin-1")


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


@pytest.mark.parametrize("metric", ["precision_at_k(3)", "prbep", "f1"])
def test_the_queries_of_a_libsvm_file_need_no_flag(compare, metric):
    X = np.random.default_rng(0).normal(size=(120, 3))
    dump_svmlight_file(X[:, :2], 1 * (X.sum(axis=1) > 1), "queue.svm", query_id=np.arange(120) // 10)
    report = compare("queue.svm", "--metric", metric, "--method", "metric", "--splits", "2")
    flagged = fit_and_predict(report, "queue.svm")["prediction"].to_numpy().reshape(12, 10).sum(axis=1)
    assert "grouped splits" in report and (flagged == 3).all() == ("_at_k" in metric)


def test_the_model_of_a_queue_flags_k_rows_of_each_query(compare):
    customers().assign(day=np.arange(120) // 10).to_csv("queue.csv", index=False)
    flags = ["--metric", "precision_at_k(3)", "--qid", "day", "--method", "metric", "--splits", "2"]
    report = compare("queue.csv", "--target", "left", *flags)
    assert "2 features" in report and "grouped splits" in report
    scored = fit_and_predict(report, "queue.csv")
    assert scored[scored["prediction"] == "yes"]["day"].value_counts().tolist() == [3] * 12
