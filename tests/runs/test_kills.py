"""Real processes, stopped by real signals."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax.runs.folder import RunFolder
from tests.serving.shared import DATA

# The command, which sends itself a signal at the nth call of `module:attribute` that has `word`
# among its arguments.
DOOMED = """
import itertools, os, pkgutil, sys
from graphrec_jax.cli.main import main

number, place, word, nth, *sys.argv[1:] = sys.argv[1:]
home, name = place.rsplit(".", 1)
home = pkgutil.resolve_name(home)
original, calls = getattr(home, name), itertools.count(1)

def doomed(*args, **kwargs):
    if word in repr(args[-1]) and next(calls) == int(nth):
        os.kill(os.getpid(), int(number))
    return original(*args, **kwargs)

doomed.lower = getattr(original, "lower", None)
setattr(home, name, doomed)
sys.exit(main())
"""
# Each of the seven processes traces the model, which is quicker for the paper's with no attention.
TRAIN = (
    "train ratings.csv --trust trust.csv --max-steps 40 --evaluate-every 5 --dropout 0.1 --json "
    "--members 2 --preset paper --features 4 --optimiser adam --average-decay 0.9 "
    "--no-item-attention --no-social-attention --no-user-attention"
)
COMMIT = "os.rename", "checkpoints"

# How to stop, and the checkpoint that is left.
STOPS = [
    ((signal.SIGKILL, "os.replace", "data.npz", 1), None),
    ((signal.SIGKILL, *COMMIT, 3), 14),  # in the middle of the third save
    ((signal.SIGKILL, "graphrec_jax.train.loop.train_until", "25", 1), (14, 21)),
    ((signal.SIGTERM, "graphrec_jax.train.loop.train_until", "30", 1), 30),
]


@pytest.fixture
def launch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_frame().to_csv("ratings.csv", index=False)
    links = {"truster": DATA.truster + 1, "trustee": DATA.trustee + 1}
    pd.DataFrame(links).to_csv("trust.csv", index=False)
    environment = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "compiled")} | os.environ
    environment["JAX_PLATFORMS"] = "cpu"

    def launch(line, stop=None):
        program = ["-c", DOOMED, *map(str, stop)] if stop else ["-m", "graphrec_jax"]
        done = subprocess.run(
            [sys.executable, *program, *line.split()],
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == (-stop[0] if stop else 0), done.stderr
        assert not (stop and stop[0] == signal.SIGTERM and "leaked" in done.stderr)
        return done.stdout

    return launch


def test_a_run_that_is_killed_again_and_again_ends_like_an_unbroken_one(launch):
    unbroken = json.loads(launch(TRAIN))
    line, run = f"{TRAIN} --out run --resume --checkpoint-every 7", RunFolder("run")
    for stop, left in STOPS:
        launch(line, stop)
        assert run.checkpoints.latest() in np.atleast_1d(left)
        if stop[1:3] == COMMIT:
            assert any(not name.isdecimal() for name in os.listdir("run/checkpoints"))
    resumed = json.loads(launch(line))
    assert (resumed["resumed_from"], resumed["test"]) == (30, unbroken["test"])
    assert os.listdir("run/checkpoints") == ["40"]

    runs = run, RunFolder(unbroken["run"])
    np.testing.assert_equal(*(each.saved("best", "state") for each in runs))
    np.testing.assert_equal(*([(row["step"], row["rmse"]) for row in r.history()] for r in runs))

    os.rename("run", "moved")
    assert json.loads(launch("evaluate moved --json"))["rmse"] == unbroken["test"]["rmse"]
    with pytest.raises(gr.InputError, match="not a run"):
        gr.Recommender.load("run")
