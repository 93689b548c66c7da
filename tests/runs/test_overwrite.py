"""Whatever happens to an overwrite, the folder serves one whole run."""

import itertools
import os
import shutil
import signal
import threading
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import graphrec_jax as gr
from graphrec_jax import atomic, fitting
from graphrec_jax.runs import files
from graphrec_jax.runs.reader import read_run
from graphrec_jax.runs.writer import Writer
from tests.serving.shared import DATA, everything

OLD = {"task": "rating", "model": "mf", "steps": 20, "evaluate_every": 10}
NEW = OLD | {"seed": 1}  # another split, and so other data of the same shape
AT_REST = [
    ".lock",
    "checkpoints",
    "data.npz",
    "encodings.npz",
    "metrics.jsonl",
    "parts.npz",
    "report.json",
    "run.json",
]
STORED = Path(__file__).parent / "stored"


@cache
def models():
    return gr.fit(DATA, **OLD), gr.fit(DATA, **NEW)


def holds(path, model):
    loaded = gr.Recommender.load(path)
    np.testing.assert_array_equal(everything(loaded), everything(model))
    assert (loaded.report and loaded.report.test) == (model.report and model.report.test)


def seed_in(path):
    """Which of the two models the folder holds. Every part must be that one's."""
    run = read_run(path)
    model = models()[run.settings.seed]
    np.testing.assert_array_equal(run.data.part, model.data.part)
    np.testing.assert_equal(run.variables["params"], model.engine.variables["params"])
    assert (run.report, run.history) == (model.report, model.history)
    return run.settings.seed


@pytest.fixture
def interrupted(monkeypatch):
    """Train until Ctrl-C, which comes when `fit` first calls `place`."""

    def train(path, place="history_row", **chosen):
        original = getattr(fitting, place)
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        with monkeypatch.context() as patch:
            patch.setattr(
                fitting, place, lambda *a: signal.raise_signal(signal.SIGINT) or original(*a)
            )
            with pytest.raises(KeyboardInterrupt):
                gr.fit(DATA, out=path, **chosen)
        signal.signal(signal.SIGINT, earlier)

    return train


def test_a_path_may_look_like_a_glob(tmp_path):
    for seed, model in enumerate(models()):
        model.save(path := tmp_path / "project [2027]" / "run*", overwrite=True)
        assert seed_in(path) == seed


@pytest.mark.parametrize("chosen", [{"model": "centrality"}, NEW | {"table_learning_rate": 1e30}])
def test_a_failed_overwrite_leaves_the_folder_as_it_was(tmp_path, chosen):
    models()[0].save(tmp_path)
    with pytest.raises((gr.InputError, gr.TrainingError), match=r"factors|diverged"):
        gr.fit(gr.load(DATA.to_frame()), out=tmp_path, overwrite=True, **chosen)
    assert (seed_in(tmp_path), sorted(os.listdir(tmp_path))) == (0, AT_REST)


@pytest.mark.parametrize(("place", "step"), [("history_row", 10), ("Trainer", 0)])
def test_the_old_run_serves_until_the_new_one_is_resumed_to_its_end(
    tmp_path, interrupted, place, step
):
    old, new = models()
    old.save(tmp_path)
    interrupted(tmp_path, place, overwrite=True, **NEW)
    assert seed_in(tmp_path) == 0
    with pytest.raises(gr.InputError, match=r"overwrite of .*seed was 1 and is now 2"):
        gr.fit(DATA, out=tmp_path, resume=True, **OLD | {"seed": 2})
    assert gr.fit(DATA, out=tmp_path, resume=True, **NEW).report.resumed_from == step
    holds(tmp_path, new)
    assert sorted(os.listdir(tmp_path)) == AT_REST


def test_the_same_command_resumes_the_overwrite_and_not_the_finished_run(tmp_path, interrupted):
    gr.fit(DATA, out=tmp_path, **OLD)
    interrupted(tmp_path, overwrite=True, **OLD)
    assert gr.fit(DATA, out=tmp_path, resume=True, **OLD).report.resumed_from == 10


def test_the_old_run_can_be_resumed_after_a_mistaken_overwrite(tmp_path, interrupted):
    interrupted(tmp_path, **OLD)
    interrupted(tmp_path, overwrite=True, **NEW)
    assert gr.fit(DATA, out=tmp_path, resume=True, **OLD).report.resumed_from == 10
    holds(tmp_path, models()[0])


def test_no_file_of_the_users_is_removed(tmp_path, interrupted):
    interrupted(tmp_path, **OLD)
    names = ["notes", "7", "10.txt", "10/notes", "10.kept/best", "2027/notes"]
    mine = [tmp_path / "checkpoints" / name for name in names] + [tmp_path / "notes.partial"]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    gr.fit(DATA, out=tmp_path, resume=True, **OLD)
    holds(tmp_path, models()[0])
    gr.fit(DATA, out=tmp_path, overwrite=True, **NEW)
    holds(tmp_path, models()[1])
    assert [path.read_text() for path in mine] == ["mine"] * len(mine)


def test_a_kill_at_any_write_leaves_one_whole_run_and_the_next_writer_tidies(tmp_path, monkeypatch):
    """A copy of the folder before each write and removal is what a kill there would leave."""
    old, new = models()
    old.save(run := tmp_path / "run")
    copies = []

    def copying(change):
        def copy_first(*args):
            copies.append(shutil.copytree(run, tmp_path / str(len(copies))))
            change(*args)

        return copy_first

    with monkeypatch.context() as patch:
        patch.setattr(atomic, "_replace", copying(atomic._replace))
        patch.setattr(files, "remove", copying(files.remove))
        new.save(run, overwrite=True)
    seeds = [seed_in(copy) for copy in copies]
    assert (seeds == sorted(seeds), set(seeds)) == (True, {0, 1})
    for copy, seed in zip(copies, seeds, strict=True):
        with suppress(ZeroDivisionError), Writer(copy).claimed(reuse=True) as writer:
            writer.start(new.settings, new.data, None)
            raise ZeroDivisionError
        assert (seed_in(copy), sorted(os.listdir(copy))) == (seed, AT_REST)


@pytest.mark.filterwarnings("error")
def test_an_overwrite_before_any_read_of_an_opening_gives_one_whole_run(tmp_path, monkeypatch):
    models()[0].save(tmp_path)
    storage, seed = files._storage, 0
    for nth in itertools.count():
        calls = itertools.count()

        def overwrite_first(path, nth=nth, calls=calls, other=1 - seed):
            if next(calls) == nth:
                models()[other].save(tmp_path, overwrite=True)
            return storage(path)

        with monkeypatch.context() as patch:
            patch.setattr(files, "_storage", overwrite_first)
            seed_in(tmp_path)
        if seed == (seed := seed_in(tmp_path)):
            break
    assert nth > 10


def test_a_reader_gets_whole_runs_under_constant_overwriting(tmp_path):
    models()[0].save(tmp_path)
    writer = threading.Thread(
        target=lambda: [model.save(tmp_path, overwrite=True) for model in models() * 3]
    )
    writer.start()
    seeds = set()
    while writer.is_alive():
        seeds.add(seed_in(tmp_path))
    assert seeds == {0, 1}


@pytest.mark.parametrize("name", ["data.npz", "checkpoints", "run.json"])
def test_a_part_of_another_run_is_refused(tmp_path, name):
    for seed, model in enumerate(models()):
        model.save(tmp_path / str(seed))
    shutil.move(tmp_path / "0" / name, tmp_path / "aside")
    shutil.move(tmp_path / "1" / name, tmp_path / "0" / name)
    with pytest.raises(gr.InputError, match=r"another run|not the file that run\.json names"):
        gr.Recommender.load(tmp_path / "0")


@pytest.mark.parametrize("name", ["format-1", "format-1-stopped", "format-1-overwriting"])
def test_a_released_run_is_overwritten_safely(tmp_path, interrupted, name):
    shutil.unpack_archive(STORED / f"{name}.zip", tmp_path)
    released = gr.Recommender.load(tmp_path)
    interrupted(tmp_path, overwrite=True, **NEW)
    ratings, kept = released.data.to_frame(), gr.Recommender.load(tmp_path)
    np.testing.assert_array_equal(
        *(model.predict(ratings["user"], ratings["item"]) for model in (released, kept))
    )
    assert gr.fit(DATA, out=tmp_path, resume=True, **NEW).report.resumed_from == 10
    holds(tmp_path, models()[1])
    assert sorted(os.listdir(tmp_path)) == AT_REST


def test_a_run_that_a_release_was_killed_in_overwriting_serves_and_resumes(tmp_path):
    shutil.unpack_archive(STORED / "format-1-overwriting.zip", tmp_path)
    model = gr.Recommender.load(tmp_path)
    assert model.settings.seed == 0
    assert model.evaluate().rmse == pytest.approx(model.report.test.rmse, abs=1e-4)
    resumed = gr.fit(model.data, out=tmp_path, resume=True, **asdict(model.settings))
    assert (resumed.report.resumed_from, resumed.report.test) == (20, model.report.test)
    assert set(os.listdir(tmp_path)) == set(AT_REST) - {"encodings.npz", "parts.npz"}
    assert (tmp_path / "checkpoints/notes.txt").read_text() == "mine"
