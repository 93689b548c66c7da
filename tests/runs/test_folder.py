import errno
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax import fitting
from graphrec_jax.cli import train
from graphrec_jax.cli.main import main
from graphrec_jax.data.ids import Ids, factorize
from graphrec_jax.graph import vocabulary
from graphrec_jax.runs.folder import RunFolder
from graphrec_jax.runs.naming import new_folder
from graphrec_jax.runs.stored_data import read_data, write_data
from graphrec_jax.runs.writer import Writer
from tests.serving.shared import DATA, STEPS, chosen, everything, trained

SETTINGS = chosen()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    gr.fit(DATA, out=folder, **SETTINGS)
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def test_fit_touches_no_file_without_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert gr.fit(DATA, max_steps=1).settings.members == 6
    assert not os.listdir()


def test_a_run_holds_the_model_and_each_evaluation(run):
    np.testing.assert_array_equal(everything(gr.Recommender.load(run)), everything(trained()))
    history = pd.read_json(run / "metrics.jsonl", lines=True)
    assert history["step"].tolist() == [10, 20, 30]
    assert history["rmse"].min() == pytest.approx(trained().report.validation.rmse)
    assert os.listdir(run / "checkpoints") == ["30"]


def test_ctrl_c_saves_first_and_the_run_resumes_exactly(tmp_path, monkeypatch):
    row = fitting.history_row
    with monkeypatch.context() as patch:
        patch.setattr(
            fitting, "history_row", lambda e: signal.raise_signal(signal.SIGINT) or row(e)
        )
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            gr.fit(DATA, out=tmp_path, **SETTINGS)
        assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler
    assert gr.Recommender.load(tmp_path).report is None
    model = gr.fit(DATA, out=tmp_path, resume=True, **SETTINGS)
    assert model.report.resumed_from == 10
    np.testing.assert_array_equal(everything(model), everything(trained()))


def test_resuming_a_finished_run_changes_nothing(run):
    before = contents(run)
    report = gr.fit(DATA, out=run, resume=True, **SETTINGS).report
    assert (report.resumed_from, report.test) == (STEPS, trained().report.test)
    assert replace(report, resumed_from=0) == RunFolder(run).report()
    assert contents(run) == before


def test_a_run_that_lacks_only_its_report_keeps_its_rate(run):
    rate = RunFolder(run).report().ratings_per_second
    (run / "report.json").unlink()
    assert gr.fit(DATA, out=run, resume=True, **SETTINGS).report.ratings_per_second == rate > 0


def test_the_command_repeats_a_finished_runs_figures(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(train, "start_jax", lambda _: None)
    monkeypatch.setattr(train, "load_data", lambda _: DATA)
    command = f"train data --model mf --max-steps {STEPS} --resume --json".split()
    for _ in range(2):
        assert main([*command, "--out", str(tmp_path)]) == 0
    first, again = map(json.loads, capsys.readouterr().out.splitlines())
    assert again["ratings_per_second"] == first["ratings_per_second"] > 0
    assert again["seconds"] == RunFolder(tmp_path).report().seconds


@pytest.mark.parametrize(
    ("data", "changes", "cause"),
    [
        (DATA, {"seed": 1}, "seed was 0 and is now 1"),
        (DATA, {"train_ratio": 0.6}, "differs in its split"),
        (DATA.take(np.arange(2000)), {}, "3,000 ratings and the data has 2,000"),
        (replace(DATA, rating=6 - DATA.rating), {}, "differs in its ratings"),
        (replace(DATA, truster=DATA.trustee, trustee=DATA.truster), {}, "differs in its links"),
        (replace(DATA, users=Ids(DATA.users.labels + 1)), {}, "other ids for its users"),
        (DATA, {"resume": False}, "already holds a run"),
    ],
)
def test_a_run_is_not_continued_with_anything_else(run, data, changes, cause):
    before = contents(run)
    with pytest.raises(gr.InputError, match=cause):
        gr.fit(data, out=run, **{"resume": True} | SETTINGS | changes)
    assert contents(run) == before


@pytest.mark.parametrize("name", ["notes.txt", "run.json"])
@pytest.mark.parametrize("option", [{}, {"resume": True}, {"overwrite": True}])
def test_other_folders_are_left_alone(tmp_path, name, option):
    (tmp_path / name).write_text("{}")
    with pytest.raises(gr.InputError, match="is not a run"):
        gr.fit(DATA, out=tmp_path, **option)
    assert os.listdir(tmp_path) == [name]


def test_overwrite_replaces_only_the_run(run):
    (run / "notes.txt").write_text("mine")
    with pytest.raises(gr.InputError, match="already holds a run"):
        trained("centrality").save(run)
    trained("centrality").save(run, overwrite=True)
    assert gr.Recommender.load(run).settings.model == "centrality"
    assert (run / "notes.txt").read_text() == "mine"


def test_a_folder_in_use_or_out_of_reach_is_refused(tmp_path):
    with Writer(tmp_path).claimed(reuse=False), pytest.raises(gr.InputError, match="in use"):
        gr.fit(DATA, out=tmp_path, resume=True)
    (tmp_path / "file").touch()
    with pytest.raises(gr.InputError, match="cannot be written"):
        gr.fit(DATA, out=tmp_path / "file" / "run")


def test_a_failed_start_leaves_the_folder_free(tmp_path):
    with pytest.raises(gr.TrainingError):
        gr.fit(DATA, out=tmp_path, learning_rate=1e30)
    assert not contents(tmp_path)


def test_a_failed_save_leaves_the_folder_free(tmp_path, monkeypatch):
    monkeypatch.setattr(Writer, "save", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        trained().save(tmp_path)
    assert not contents(tmp_path)


def test_new_folders_never_clash(tmp_path):
    with new_folder("mf", tmp_path) as first, new_folder("mf", tmp_path) as second:
        assert first != second
    assert not os.listdir(tmp_path)


@pytest.mark.filterwarnings("error")
def test_damage_to_any_file_is_named_or_harmless(run):
    expected, refused = everything(trained()), set()
    for path, raw in contents(run).items():
        if "state" in path.parts or not raw:
            continue
        middle = len(raw) // 2
        changed = raw[:middle] + bytes([raw[middle] ^ 255]) + raw[middle + 1 :]
        for damaged in (changed, raw[:middle]) if path.parent == run else (changed,):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(everything(gr.Recommender.load(run)), expected)
            except gr.InputError as error:
                refused.add((path.relative_to(run).parts[0], "damaged" in str(error)))
        path.write_bytes(raw)
    assert {("run.json", True), ("data.npz", True), ("checkpoints", True)} <= refused


def test_a_newer_or_absent_run_is_named(run):
    manifest = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(manifest | {"format": manifest["format"] + 1}))
    with pytest.raises(gr.InputError, match="newer format"):
        gr.Recommender.load(run)
    with pytest.raises(gr.InputError, match="no such folder"):
        gr.Recommender.load(run / "absent")


def test_loading_does_not_depend_on_how_tables_are_rounded(run, monkeypatch):
    monkeypatch.setattr(vocabulary, "round_up", lambda size: size + 100)
    np.testing.assert_array_equal(everything(gr.Recommender.load(run)), everything(trained()))


@given(st.lists(st.integers() | st.text() | st.just(1.5), min_size=1))
def test_ids_are_stored_exactly(tmp_path_factory, values):
    ids = Ids().including(factorize(values)[1])[0]
    path = tmp_path_factory.getbasetemp() / "ids.npz"
    with path.open("wb") as file:
        write_data(file, replace(trained("centrality").data, factors=ids), None)
    assert read_data(path)[0].factors.labels.tolist() == ids.labels.tolist()


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_with_no_flock_a_killed_job_does_not_block_the_next(run, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    (run / ".lock").write_text("4321\nanother-node\n")  # what filelock's fallback leaves
    with Writer(run).claimed(reuse=True) as killed:
        assert gr.fit(DATA, out=run, resume=True, **SETTINGS).report.resumed_from == STEPS
        with pytest.raises(gr.TrainingError, match="taken over"):
            killed.write_history([])


def test_a_damaged_checkpoint_prints_nothing_in_python(run):
    for path in run.glob("checkpoints/*/best/ocdbt.process_0/d/*"):
        path.write_bytes(b"cut")
    code = """
import gc, sys, time, graphrec_jax as gr
try:
    gr.Recommender.load(sys.argv[1])
except gr.InputError as error:
    print(error)
time.sleep(0.1), gc.collect()
"""
    done = subprocess.run([sys.executable, "-c", code, run], capture_output=True, text=True)
    assert "damaged" in done.stdout
    assert "Traceback" not in done.stderr
