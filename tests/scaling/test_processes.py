"""Two real processes on loopback, with two devices each, stopped by real signals."""

import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax.data.synthetic import generate
from graphrec_jax.runs.folder import RunFolder

# The command. Process 1 sends itself a signal before a step. Afterwards both serve the run.
PROGRAM = """
import functools, os, sys
import jax
from jax._src.lib import _jax
import graphrec_jax as gr
from graphrec_jax.cli.main import main
from graphrec_jax.cli.runtime import start_jax
from graphrec_jax.runs.checkpoints import Checkpoints
from graphrec_jax.train import loop

number, step, *arguments = sys.argv[1:]
# Gloo would listen at the machine's own address.
gloo = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
_jax.make_gloo_tcp_collectives = gloo
jax.distributed.initialize = functools.partial(
    jax.distributed.initialize, heartbeat_timeout_seconds=20
)
train_until = loop.train_until

def doomed(*args):
    if args[-1] == int(step):
        saves[-1].wait()  # so that the test knows which checkpoint is left
        if jax.process_index() == 1:
            os.kill(os.getpid(), int(number))
    return train_until(*args)

saves, save = [], Checkpoints.save
Checkpoints.save = lambda self, *a, **k: saves.append(self) or save(self, *a, **k)
doomed.lower, loop.train_until = train_until.lower, doomed
assert main(arguments) == 0
lists = gr.Recommender.load("run").recommend(n=3)
lists.to_json(f"lists-{jax.process_index()}.json")

# Compiled programs are kept only where every process finds them.
def cache(chosen, home):
    os.environ["XDG_CACHE_HOME"] = os.environ["HOME"] = os.path.abspath(home)
    jax.config.update("jax_compilation_cache_dir", chosen)
    start_jax()
    return jax.config.values["jax_compilation_cache_dir"]

own = f"host-{jax.process_index()}"
assert (cache(own, "home"), cache(None, own), cache("shared", own)) == (None, None, "shared")
jax.jit(lambda x: x * 7)(1)
assert jax.process_index() or os.listdir("shared")
assert cache(None, "home").startswith(os.path.abspath("home"))

# An overwrite by both processes.
new = gr.Recommender.load("run")
for overwrite in (False, True):
    new.save("copy", overwrite=overwrite)
assert gr.Recommender.load("copy").report == new.report
"""
SETTINGS = {"model": "socialmf", "steps": 20, "evaluate_every": 5}
TRAIN = (
    "train ratings.csv --trust trust.csv --model socialmf --steps 20 --evaluate-every 5 --out run "
    "--resume --checkpoint-every 7 --json"
)


@pytest.fixture
def launch(environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = generate(users=301, items=413, ratings=4999, links=777)
    data.to_frame().to_csv("ratings.csv", index=False)
    links = {"truster": data.truster + 1, "trustee": data.trustee + 1}
    pd.DataFrame(links).to_csv("trust.csv", index=False)
    started = []

    def launch(number=0, step=-1):
        """Each process's status, standard output and standard error."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            job = f"--coordinator 127.0.0.1:{free.getsockname()[1]} --processes 2 --process-id"
        for process in (0, 1):
            line = f"{number:d} {step} {TRAIN} {job} {process}"
            started.append(
                subprocess.Popen(
                    [sys.executable, "-c", PROGRAM, *line.split()],
                    env=environment | {"JAX_NUM_CPU_DEVICES": "2"},
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
        printed = [process.communicate(timeout=300) for process in started[-2:]]
        return [process.returncode for process in started[-2:]], *zip(*printed, strict=True)

    yield launch
    for process in started:
        process.kill()


def test_two_processes_lose_one_resume_and_match_a_single_process(launch):
    run = RunFolder("run")
    statuses, _, errors = launch(signal.SIGKILL, 10)
    # An exchange fails at once, or one that waits on a device of its own host misses the heartbeat.
    assert statuses in ([1, -signal.SIGKILL], [-signal.SIGABRT, -signal.SIGKILL]), errors
    assert ("--resume" if statuses[0] == 1 else "stopped sending heartbeats") in errors[0]
    assert run.checkpoints.latest() == 7

    # Only one process is preempted, and both save.
    statuses, _, errors = launch(signal.SIGTERM, 15)
    assert all(statuses), errors
    assert run.checkpoints.latest() == 15, errors

    statuses, output, errors = launch()
    assert statuses == [0, 0], "".join(errors)
    assert output[1] == ""
    assert ["Run folder" in text for text in errors] == [True, False]
    report = json.loads(output[0])
    assert (report["resumed_from"], report["device"]["count"]) == (15, 4)
    assert os.listdir("run/checkpoints") == ["20"]

    single = gr.fit(gr.load("ratings.csv", trust="trust.csv"), devices=1, **SETTINGS)
    assert report["test"]["rmse"] == pytest.approx(single.report.test.rmse, rel=1e-5)
    losses = ([row["loss"] for row in history] for history in (run.history(), single.history))
    np.testing.assert_allclose(*losses, rtol=1e-4)
    served = [pd.read_json(f"lists-{process}.json") for process in (0, 1)]
    expected = single.recommend(n=3)["prediction"]
    for lists in (*served, gr.Recommender.load("run", devices=1).recommend(n=3)):
        np.testing.assert_allclose(lists["prediction"], expected, atol=2e-4)
