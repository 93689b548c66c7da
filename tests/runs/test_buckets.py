"""Runs in a bucket: the real gcsfs, with no credentials, against a server on loopback."""

import importlib
import logging
import os
import threading

import numpy as np
import pytest
from etils.epath import gpath

import graphrec_jax as gr
from graphrec_jax import fitting
from graphrec_jax.cli.main import main
from graphrec_jax.runs.writer import Writer
from tests.runs.bucket_server import Server
from tests.runs.test_overwrite import NEW, OLD, holds, models, seed_in
from tests.serving.shared import DATA

RUN = "gs://bucket/run"


@pytest.fixture
def server(monkeypatch):
    with Server() as server:
        for name in [name for name in os.environ if "_proxy" in name.lower()]:
            monkeypatch.delenv(name)
        # No search for credentials, no probe of a cloud's metadata, and no gRPC.
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        monkeypatch.setenv("GCSFS_NO_TELEMETRY", "true")
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.address)
        chosen = {"token": "anon", "endpoint_url": f"http://{server.address}"}
        gcsfs = importlib.import_module("gcsfs")
        plain = gcsfs.core.GCSFileSystem
        monkeypatch.setattr(gcsfs, "GCSFileSystem", lambda **named: plain(**named | chosen))

        # epath would choose TensorFlow wherever it is installed.
        backend = gpath._GPath._backend.fget
        only_disks = property(lambda p: pytest.fail("epath") if p._uri_scheme else backend(p))
        monkeypatch.setattr(gpath._GPath, "_backend", only_disks)

        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
    assert not server.unknown


def stop_after_one_save(monkeypatch, path, **chosen):
    row = fitting.history_row
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "history_row", lambda e: row(e) if e.step < 20 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            gr.fit(DATA, out=path, checkpoint_every=10, **chosen)


@pytest.mark.parametrize("name", ["run", "project [2027]/run"])
def test_a_run_is_trained_overwritten_and_resumed_in_a_folder_from_the_console(
    server, monkeypatch, name
):
    path, (old, new) = f"gs://bucket/{name}", models()
    server.objects[f"{name}/"] = b""
    gr.fit(DATA, out=path, **OLD)
    server.objects[f"{name}/checkpoints/notes"] = b"mine"
    stop_after_one_save(monkeypatch, path, overwrite=True, **NEW)
    holds(path, old)
    assert gr.fit(DATA, out=path, resume=True, **NEW).report.resumed_from == 10
    holds(path, new)
    left = {"/".join(key.removeprefix(f"{name}/").split("/")[:2]) for key in server.objects}
    files = {"", ".lock", "run.json", "data.npz", "metrics.jsonl", "parts.npz", "report.json"}
    assert left == files | {"encodings.npz", "checkpoints/20", "checkpoints/notes"}


def test_what_another_host_writes_is_seen_at_once(server):
    states = []
    for model in models():
        model.save(RUN, overwrite=True)
        states.append(server.objects.copy())
    for seed in (1, 0, 1):
        server.objects = states[seed]
        assert seed_in(RUN) == seed


def test_a_checkpoint_counts_only_when_all_of_it_has_arrived(server, monkeypatch):
    server.refusals["POST run/checkpoints/20/state/_METADATA"] = 403
    with pytest.raises(gr.InputError, match="cannot be written: Forbidden"):
        gr.fit(DATA, out=RUN, checkpoint_every=10, **OLD)
    server.refusals.clear()
    resumed = gr.fit(DATA, out=RUN, resume=True, **OLD)
    assert resumed.report.resumed_from == 10
    np.testing.assert_equal(resumed.report.test, models()[0].report.test)


def test_a_folder_that_holds_anything_else_is_refused(server):
    server.objects |= {"run/": b"", "run/notes": b"mine", "file": b"mine"}
    for path in (RUN, "gs://bucket/file"):
        with pytest.raises(gr.InputError, match="is not a run"):
            models()[0].save(path, overwrite=True)
    assert len(server.objects) == 3


def test_the_newest_writer_wins(server):
    with Writer(RUN).claimed(reuse=True) as older, Writer(RUN).claimed(reuse=True) as newer:
        newer.write_history([])
        with pytest.raises(gr.TrainingError, match="taken over"):
            older.write_history([])


def test_data_is_read_from_a_folder_as_it_is_now(server):
    server.objects |= {"data/": b"", "data/ratings.csv": b"user,item,rating\n1,1,5\n2,1,3\n"}
    assert len(gr.load("gs://bucket/data/").truster) == 0
    server.objects["data/trust.csv"] = b"truster,trustee\n1,2\n"
    assert len(gr.load("gs://bucket/data").truster) == 1
    assert gr.load("gs://bucket/data/ratings.csv").rating.tolist() == [5, 3]
    with pytest.raises(gr.InputError, match="no such file"):
        gr.load("gs://bucket/absent.csv")
    server.refusals["GET"] = 401
    with pytest.raises(gr.InputError, match="cannot be read: Unauthorized"):
        gr.load("gs://bucket/data")


@pytest.mark.parametrize(
    ("refused", "status", "cause"),
    [
        ("GET", 401, "cannot be read: Unauthorized"),
        ("GET run/checkpoints", 403, "cannot be read: Forbidden"),
        ("POST", 400, "lists.csv: cannot be written: Bad Request"),
    ],
)
def test_a_refusal_is_one_line(server, capsys, monkeypatch, refused, status, cause):
    monkeypatch.setattr(logging.root, "handlers", [])  # as in the command
    models()[0].save(RUN)
    server.refusals[refused] = status
    assert main(["recommend", RUN, "--user", "1", "-o", "gs://bucket/lists.csv"]) == 2
    printed = capsys.readouterr().err
    assert cause in printed
    assert "Traceback" not in printed
