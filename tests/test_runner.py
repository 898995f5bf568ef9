import dataclasses
import json
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import lfrac
from lfrac._cli.main import main
from lfrac.datasets.catalogue import DatasetUnavailable
from lfrac.studies import registry
from lfrac.studies.runner import dataset, load, recompute, reproduce
from lfrac.studies.study import Headline, Study

CALLS = []


def settings(quick):
    return {"sets": ["heart", "sonar"], "splits": 2 if quick else 3, "alphas": (0.1, 0.001)}


def trials(settings):
    return [{"dataset": name, "seed": s} for name in settings["sets"] for s in range(settings["splits"])]


def run(trial, settings):
    CALLS.append(trial)
    X, y = dataset(trial["dataset"])
    rows = np.random.default_rng(trial["seed"]).permutation(len(y))[:150]
    threads = max(pool["num_threads"] for pool in threadpool_info())
    models = (lfrac.SurrogateUtilityClassifier(alpha=a).fit(X[rows], y[rows]) for a in settings["alphas"])
    return [
        {"alpha": m.alpha, "value": m.utility_, "threads": threads, "seconds": time.time()} for m in models
    ]


def summary(frame):
    return frame.groupby("dataset")["value"].mean().to_string()


STUDY = Study("demo", "A small study", 1, settings, trials, run, summary, other_sets=("diabetes",))


def numbers(frame):
    return frame.drop(columns="seconds").to_csv()


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    reproduce(STUDY, out=folder)
    return folder / "demo.csv"


@pytest.fixture(autouse=True)
def no_calls_yet(whole):
    CALLS.clear()


def test_rows_hold_the_exact_numbers_and_say_how_they_were_made(whole):
    frame = load(whole)
    direct = [row["value"] for trial in trials(settings(False)) for row in run(trial, settings(False))]
    assert frame["value"].tolist() == direct
    assert frame["seed"].tolist() == [0, 0, 1, 1, 2, 2] * 2
    assert json.loads(frame["settings"][0]) == {"splits": 3, "alphas": [0.1, 0.001]}
    assert f"numpy={np.__version__}" in frame["versions"][0]


def test_a_finished_run_computes_and_writes_nothing(whole):
    before = whole.stat().st_mtime_ns
    assert len(reproduce(STUDY, out=whole.parent)) == 12
    assert not CALLS and whole.stat().st_mtime_ns == before


@pytest.mark.parametrize("share", [0, 0.25, 0.5, 0.58, 0.9999])
def test_a_file_cut_short_resumes_to_the_same_numbers(whole, tmp_path, share):
    data = whole.read_bytes()
    (tmp_path / "demo.csv").write_bytes(cut := data[: int(share * len(data))])
    assert numbers(reproduce(STUDY, out=tmp_path)) == numbers(load(whole))
    assert len(CALLS) == 6 - max(cut.count(b"\n") - 1, 0) // 2


def test_a_killed_run_resumes_to_the_same_numbers(whole, tmp_path):
    script = f"""
import dataclasses, os, test_runner as t
def run(trial, settings):
    return os._exit(9) if trial["dataset"] == "sonar" else t.run(trial, settings)
t.reproduce(dataclasses.replace(t.STUDY, run=run), out={str(tmp_path)!r})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent).returncode == 9
    assert numbers(reproduce(STUDY, out=tmp_path)) == numbers(load(whole))
    assert 3 <= len(CALLS) < 6


def test_an_interrupted_run_keeps_every_finished_trial(tmp_path):
    def stop(trial, settings):
        if trial["dataset"] == "sonar":
            raise KeyboardInterrupt
        return run(trial, settings)

    with pytest.raises(KeyboardInterrupt):
        reproduce(dataclasses.replace(STUDY, run=stop), out=tmp_path)
    assert load(tmp_path / "demo.csv")["dataset"].tolist() == ["heart"] * 6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"revision": 2}, "revision is 1 there and 2 now"),
        ({"settings": lambda _: settings(True)}, "splits is 3"),
    ],
)
def test_other_settings_are_neither_mixed_in_nor_overwritten(whole, change, cause):
    before = whole.read_bytes()
    with pytest.raises(ValueError, match=cause):
        reproduce(dataclasses.replace(STUDY, **change), out=whole.parent)
    assert whole.read_bytes() == before


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"notes", b"\xff\x00\n\x01"])
def test_a_file_of_someone_else_is_left_alone(tmp_path, content):
    (tmp_path / "demo.csv").write_bytes(content)
    with pytest.raises(ValueError, match="not a result file"):
        reproduce(STUDY, out=tmp_path)
    assert (tmp_path / "demo.csv").read_bytes() == content


def test_quick_and_full_runs_share_a_folder(whole):
    assert len(reproduce(STUDY, out=whole.parent, quick=True)) == 8
    assert len(load(whole)) == 12


FORMAT_1 = (
    "dataset,seed,value,warnings,study,revision,trial,trial_rows,settings,versions,format\n"
    'heart,0,0.25,,old,7,dataset=heart seed=0,1,"{""n"":1}",lfrac=0.1.0,1\n'
)


def test_format_1_opens_and_a_later_format_is_refused(tmp_path):
    (tmp_path / "old.csv").write_bytes(FORMAT_1.replace("\n", "\r\n").encode())
    assert load(tmp_path / "old.csv")[["dataset", "value"]].to_numpy().tolist() == [["heart", 0.25]]
    (tmp_path / "new.csv").write_text(FORMAT_1.replace(",1\n", ",2\n"))
    with pytest.raises(ValueError, match="later release"):
        load(tmp_path / "new.csv")


def test_a_missing_set_is_told_once_and_done_later(whole, tmp_path):
    def lacking(trial, settings):
        if trial["dataset"] == "heart":
            raise DatasetUnavailable("heart is not at hand")
        return run(trial, settings)

    told = []
    frame = reproduce(dataclasses.replace(STUDY, run=lacking), out=tmp_path, notify=told.append)
    assert told == ["skipped: heart is not at hand"] and set(frame["dataset"]) == {"sonar"}
    assert numbers(reproduce(STUDY, out=tmp_path)) == numbers(load(whole))
    assert len(CALLS) == 6


def test_chosen_sets_add_to_one_file_even_from_runs_at_once(tmp_path):
    def meanwhile(trial, settings):
        reproduce(STUDY, out=tmp_path, sets=["diabetes"])
        return run(trial, settings)

    assert set(
        reproduce(dataclasses.replace(STUDY, run=meanwhile), out=tmp_path, sets=["sonar"])["dataset"]
    ) == {"sonar"}
    assert load(tmp_path / "demo.csv")["dataset"].value_counts().to_dict() == {"diabetes": 6, "sonar": 6}
    with pytest.raises(ValueError, match="no set 'phoneme'"):
        reproduce(STUDY, out=tmp_path, sets=["phoneme"])


def test_warnings_are_recorded_and_not_shown(tmp_path, recwarn):
    def warn(trial, settings):
        warnings.warn("odd", RuntimeWarning, stacklevel=1)
        return [{"value": 1}]

    assert set(reproduce(dataclasses.replace(STUDY, run=warn), out=tmp_path)["warnings"]) == {
        "RuntimeWarning"
    }
    assert not recwarn


def test_recomputing_accepts_true_rows_and_catches_stale_ones(whole):
    stored = load(whole)
    live = recompute(STUDY, stored, dataset="sonar", seed=[0, 2], alpha=0.1)
    assert live["value"].tolist() == stored["value"][[6, 10]].tolist()
    nudged = stored.assign(value=stored["value"] + 1e-4)
    assert len(recompute(STUDY, nudged, seed=0, tolerance=1e-3)) == 4
    for stale in (
        nudged,
        stored.assign(value=np.nan),
        stored.assign(extra="x"),
        stored.assign(revision=0),
        stored[1:],
    ):
        with pytest.raises(AssertionError):
            recompute(STUDY, stale, seed=0)
    with pytest.raises(ValueError, match="no stored row"):
        recompute(STUDY, stored, seed=99)


def test_two_workers_give_the_same_numbers_on_one_thread_each(whole, tmp_path):
    frame = reproduce(STUDY, out=tmp_path, n_jobs=2)
    assert not CALLS and set(frame["threads"]) == {1}
    assert numbers(frame) == numbers(load(whole))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_multiprocessing_backend_gives_the_same_numbers(whole, tmp_path):
    study = dataclasses.replace(STUDY, run=lambda *given: run(*given))
    with joblib.parallel_config(backend="multiprocessing"):
        frame = reproduce(study, out=tmp_path, n_jobs=2)
    assert not CALLS and numbers(frame) == numbers(load(whole))
    assert os.listdir(tmp_path) == ["demo.csv"]


def test_a_file_of_the_release_resumes_while_its_revision_stands(tmp_path):
    lines = (Path(__file__).parent / "released" / "prbep-quick.csv").read_text().splitlines(keepends=True)
    (tmp_path / "prbep-quick.csv").write_text("".join(lines[:5]))  # the header, and the first of two trials
    old = load(tmp_path / "prbep-quick.csv")
    study = Study(
        "prbep",
        "As release 0.1.0 had it",
        1,
        lambda quick: {"sets": ["letter-z"], "seeds": 2, "steps": 4},
        lambda settings: [{"dataset": "letter-z", "seed": seed} for seed in range(settings["seeds"])],
        lambda trial, settings: [{"method": "new", "value": 0.5}],
        summary,
    )
    with pytest.warns(UserWarning, match="begun with lfrac=0.1.0"):
        frame = reproduce(study, out=tmp_path, quick=True)
    assert frame["method"].tolist() == [*old["method"], "new"] and frame["value"][:4].equals(old["value"])


@pytest.mark.parametrize("name", registry.STUDIES)
def test_a_quick_run_takes_any_set_of_the_full_one(name, tmp_path):
    study = dataclasses.replace(registry.get_study(name), run=lambda trial, settings: [{"value": 1}])
    for chosen in study.sets[-4:]:
        assert set(reproduce(study, out=tmp_path, quick=True, sets=[chosen])["dataset"]) == {chosen}


def test_a_dask_cluster_gives_the_same_numbers(whole, tmp_path):
    distributed = pytest.importorskip("distributed")
    X, y = lfrac.load_dataset("heart")
    opaque = lfrac.MetricClassifier(lambda y, p: 2 * (y @ p) / (y.sum() + p.sum()), cv=2)
    models = (lfrac.PluginClassifier(), opaque, lfrac.MetricClassifier("f1"))
    here = [model.fit(X, y).decision_function(X) for model in models]
    compare = partial(lfrac.compare, X, y, methods=["metric", "tuner", "logistic"], splits=2)
    compared = compare()

    def executed():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert os.getpid() not in client.run(os.getpid).values()
        frame = reproduce(STUDY, out=tmp_path, n_jobs=-1)
        before = executed()
        assert compare(n_jobs=-1).trials["value"].equals(compared.trials["value"])
        assert executed() >= before + len(compared.trials)
        tasks = [0]
        for model, expected in zip(models, here, strict=True):
            tasks.append(executed())
            np.testing.assert_array_equal(
                model.set_params(n_jobs=-1).fit(X, y).decision_function(X), expected
            )
    assert tasks == sorted(set(tasks))  # the workers did the work, but for the last model, which uses threads
    assert not CALLS and numbers(frame) == numbers(load(whole))


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(registry.STUDIES, "demo", "lfrac.studies.registry:DEMO")
    monkeypatch.setattr(registry, "DEMO", STUDY, raising=False)


def test_the_command_runs_a_study_and_prints_its_summary(registered, tmp_path, capsys):
    assert (
        main(["reproduce", "demo", "--quick", "--jobs", "1", "--set", "sonar", "--out", str(tmp_path)]) == 0
    )
    out, err = capsys.readouterr()
    assert summary(pd.read_csv(tmp_path / "demo-quick.csv")) in out and "heart" not in out
    assert "2/2" in err and "2/2" not in out


def test_the_command_ends_with_the_published_figures_beside_the_stored_run(monkeypatch, tmp_path, capsys):
    study = dataclasses.replace(
        STUDY, name="prbep", headlines=lambda frame: [Headline("Rows", 0.25, len(frame))]
    )
    monkeypatch.setitem(registry.STUDIES, "prbep", "lfrac.studies.registry:DEMO")
    monkeypatch.setattr(registry, "DEMO", study, raising=False)
    assert main(["reproduce", "prbep", "--quick", "--jobs", "1", "--out", str(tmp_path)]) == 0
    out = capsys.readouterr().out
    assert out.split()[-3:] == ["Rows", "0.250", f"{len(lfrac.studies.stored('prbep')):.3f}"]
    assert "stored full run" in out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["nope"], "unknown study"), (["--set", "x"], "no set 'x'"), (["--out", __file__], "cannot write")],
)
def test_the_command_refuses_before_any_trial(registered, capsys, flags, cause):
    assert main(["reproduce", "--jobs", "1", "demo", *flags]) == 2
    assert cause in capsys.readouterr().err and not CALLS


@pytest.mark.parametrize("name", registry.STUDIES)
def test_each_study_is_registered_under_its_name(name):
    study = registry.get_study(name)
    assert study.name == name and all("seed" in trial for trial in study.trials(study.settings(True)))
