"""`lfrac fit` saves a model, and `lfrac predict` adds its predictions to a file."""

import csv
import os
import pickle
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression

import lfrac
from lfrac._cli.main import main
from lfrac._cli.model_file import TRUSTED, SavedModel
from lfrac._cli.parsing import parse_metric

ROOT = Path(__file__).parent.parent
RELEASED = ROOT / "tests" / "released"
MODEL = str(RELEASED / "fit-1.skops")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def donors(n=300, seed=0):
    rng = np.random.default_rng(seed)
    age, city = rng.normal(50, 10, n).round(1), rng.choice(["Oslo", "Köln", "Lyon"], n)
    gave = (age - 50) / 10 + (city == "Oslo") + rng.normal(0, 0.6, n) > 0.9
    return pd.DataFrame({"age": age, "city": city, "gave": np.where(gave, "yes", "no")})


def fit(table, *flags, **layout):
    table.to_csv("past.csv", index=False, **layout)
    assert main(["fit", "past.csv", "--target", "gave", *flags, "--out", "model.skops"]) == 0


def predict(table, *flags, **layout):
    table.to_csv("next.csv", index=False, **layout)
    assert main(["predict", "model.skops", "next.csv", *flags, "--out", "scored.csv"]) == 0
    return pd.read_csv("scored.csv", **layout)


def cells(path, **dialect):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file, **dialect))


def test_the_readmes_three_commands_give_a_scored_file():
    table = donors().rename(columns={"gave": "churned"})
    table.to_csv("churn.csv", index=False)
    table.drop(columns="churned").to_csv("next.csv", index=False)
    commands = re.findall(r"^lfrac (.*)", (ROOT / "README.md").read_text(encoding="utf-8"), re.M)
    compare, *others = map(shlex.split, commands)
    assert [main(flags) for flags in ([*compare, "--splits", "2", "--method", "plugin"], *others)] == [0] * 3
    assert (pd.read_csv("scored.csv")["prediction"] == table["churned"]).mean() > 0.75


def test_the_commands_give_what_the_ensemble_gives_in_python(capsys):
    past, new = donors(), donors(seed=1)
    fit(past, "--metric", "recall", "--constraint", "precision>=0.8")
    bound = lfrac.Constraint("precision", at_least=0.8)
    model = lfrac.MetricEnsembleClassifier("recall", constraint=bound).fit(
        past[["age", "city"]], past["gave"]
    )
    out, err = capsys.readouterr()
    assert f"Expected recall on new rows: {model.best_score_:.4g}" in out and "member" in err
    assert f"{bound!r}: {model.constraints_[0]['value']:.4g} ±" in out
    scored = predict(new[["city", "age"]])
    assert scored["prediction"].tolist() == model.predict(new).tolist()
    np.testing.assert_allclose(scored["probability"], model.predict_proba(new)[:, 1])


def test_cells_stay_as_they_were_and_formulas_are_guarded():
    fit(donors(), "--method", "plugin", sep=";", decimal=",")
    rows = ["id;age;city;score;score;prediction", "007;61,50;Oslo;-1,5;NA;x", ";;;;;", "8;NA;Köln; a ;=1+1;"]
    Path("next.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    assert main(["predict", "model.skops", "next.csv", "--out", "scored.csv"]) == 0
    header, *scored = cells("scored.csv", delimiter=";")
    assert header[-2:] == ["lfrac_prediction", "lfrac_probability"]
    assert [";".join(row[:-2]) for row in [header, *scored]] == [row.replace("=", "'=") for row in rows]
    assert scored[0][-2] == "yes" and re.fullmatch(r"0,\d+", scored[0][-1])


@pytest.mark.parametrize("labels", [("TRUE", "FALSE"), ("+1", "-1"), ("1.0", "0.0"), ("Gone.", "here")])
def test_predictions_are_written_as_the_training_labels_were(labels):
    table = donors()
    table["gave"] = np.where(table["gave"] == "yes", *labels)
    fit(table, "--method", "metric")
    scored = predict(table)
    assert np.mean([row[2] == row[3] for row in cells("scored.csv")[1:]]) > 0.75
    assert [row[3] == labels[0] for row in cells("scored.csv")[1:]] == (scored["score"] > 0).tolist()


def test_a_campaign_needs_no_late_price_to_predict_and_keeps_its_budget(capsys):
    table = donors(600)
    table["gift"] = (table["gave"] == "yes") * table["age"]
    table["month"] = np.arange(600) % 4
    fit(table, "--metric", "profit(tp='gift', fp=-10)", "--price", "gift", "--time", "month")
    assert "2 features" in capsys.readouterr().out
    new = donors(seed=1)[["age", "city"]]
    free, cut = (predict(new, *flags)["prediction"] == "yes" for flags in ([], ["--at-most", "20"]))
    assert cut.sum() == 20 < free.sum() and free[cut].all()


@pytest.mark.parametrize(
    "flags",
    [
        "--sensitive city --constraint positive_rate,max_gap=0.2",
        "--weight n --method boosting",
        "--group who --method tuner",
        "--metric neg_log_loss",
        "--metric precision_at_k(5) --method boosting",
    ],
)
def test_whatever_fit_writes_predict_trusts(flags):
    table = donors(200).assign(n=np.arange(200) % 3 + 1, who=np.arange(200) // 2)
    fit(table, *flags.split())
    assert (predict(table, "--at-most", "3")["prediction"] == "yes").sum() == 3


def test_every_metric_of_ours_is_trusted():
    calls = ["f_beta(2)", "tversky(1,2)", "weighted_accuracy(0.3)", "gower_legendre(0.5)", "recall_at_k(2)"]
    calls += ["cost(fp=1,fn='a')", "precision_at_recall(0.5)", "cost_matrix([[0,1],[2,0]])"]
    saved = skops.io.dumps([parse_metric(text) for text in [*lfrac.metrics.NAMES, *calls]])
    assert set(skops.io.get_untrusted_types(data=saved)) <= set(TRUSTED)


def test_a_saved_file_of_format_1_predicts_the_same_and_holds_nothing_of_scikit_learn():
    """`released/make_fit.py` made the files."""
    expected = pd.read_csv(RELEASED / "fit-1-scored.tsv", sep="\t")
    expected.iloc[:, :-2].to_csv("next.csv", index=False)
    assert main(["predict", MODEL, "next.csv", "--out", "scored.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("scored.csv"), expected, rtol=1e-6)
    modules = re.findall(r'"__module__": "(\w+)', zipfile.ZipFile(MODEL).read("schema.json").decode())
    assert set(modules) <= {"builtins", "numpy", "scipy", "lfrac"}


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


class Foreign:
    def __setstate__(self, state):
        os.mkdir("sprung")

    def __getstate__(self):
        return {"a": 1}


def flipped(data):
    return data[:2000] + bytes([data[2000] ^ 255]) + data[2001:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda _: pickle.dumps(Trap()), "pickle is never opened"),
        (lambda _: skops.io.dumps({"format": 1, "steps": [Foreign()]}), "holds '.*Foreign'"),
        (lambda _: skops.io.dumps({"format": 1, "steps": [lfrac.read_data]}), "holds '.*read_data'"),
        (lambda _: skops.io.dumps(LogisticRegression()), "did not write it"),
        (lambda _: skops.io.dumps({"format": 2}), "later release"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (flipped, "damaged"),
        (lambda _: b"", "damaged"),
    ],
)
def test_a_file_that_fit_did_not_write_is_refused(capsys, content, cause):
    Path("model.skops").write_bytes(content(Path(MODEL).read_bytes()))
    donors().to_csv("next.csv", index=False)
    assert main(["predict", "model.skops", "next.csv", "--out", "scored.csv"]) == 2
    assert re.fullmatch(
        f"lfrac: error: cannot load the model model.skops: .*{cause}.*\n", capsys.readouterr().err
    )
    assert sorted(os.listdir()) == ["model.skops", "next.csv"]


def test_a_model_that_could_not_be_opened_is_not_saved():
    with pytest.raises(ValueError, match="Foreign"):
        SavedModel([Foreign()], [], None, None).save("model.skops")
    assert not os.listdir()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["predict", MODEL, "c.csv"], "the model names 'bill', which is no column"),
        (["predict", MODEL, "none.csv"], "none.csv"),
        (["predict", "none.skops", "c.csv"], "none.skops"),
        (["predict", MODEL, "c.csv", "--at-most=-1"], "--at-most"),
        (["predict", MODEL, "c.csv", "--out", "c.csv"], "it is the input"),
        (["predict", MODEL, "c.csv", "--out", "a.xlsx"], "writes CSV"),
        (["fit", "c.csv", "--target", "gave", "--out", "c.csv"], "it is the input"),
        (["fit", "c.csv", "--target", "gave", "--method", "x"], "Unknown method"),
        (["fit", "c.csv", "--target", "gave", "--price", "x"], "--price names 'x'"),
        (["fit", "c.csv", "--target", "gave", "--method", "plugin", "--constraint", "f1>=0.99"], "f1"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(capsys, flags, cause):
    donors().to_csv("c.csv", index=False)
    Path("old").write_text("kept")
    assert main([flags[0], "--out", "old", *flags[1:]]) == 2
    assert re.search(f"lfrac: error: .*{cause}.*\n$", capsys.readouterr().err)
    assert Path("old").read_text() == "kept" and sorted(os.listdir()) == ["c.csv", "old"]
