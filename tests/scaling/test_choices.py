"""Which processes join, and which jobs are refused. Nothing here opens a socket."""

import os

import jax
import pytest
from jax._src import distributed

import graphrec_jax as gr
from graphrec_jax import fitting
from graphrec_jax.cli.devices import joining
from graphrec_jax.cli.main import build_parser, main
from graphrec_jax.train import memory
from tests.serving.shared import DATA

SRUN = {"SLURM_NTASKS": "4", "SLURM_STEP_NODELIST": "node[1-4]"}


def keywords(options, environment):
    return joining(build_parser().parse_args(["train", "demo", *options.split()]), environment)


@pytest.mark.parametrize(
    ("options", "environment", "expected"),
    [
        ("", {}, None),
        ("", {"TPU_WORKER_HOSTNAMES": "localhost"}, None),
        ("", {"SLURM_NTASKS": "4"}, None),
        ("", SRUN | {"SLURM_NTASKS": "1"}, None),
        ("--no-distributed", SRUN, None),
        ("", SRUN, {"cluster_detection_method": "slurm", "local_device_ids": None}),
        ("", {"TPU_WORKER_HOSTNAMES": "a,b"}, {}),
        ("", {"TPU_PROCESS_ADDRESSES": "a:1,b:1"}, {}),
        ("", {"MEGASCALE_NUM_SLICES": "2"}, {}),
        ("--distributed", {}, {}),
    ],
)
def test_detection_starts_only_in_a_job_of_several_processes(options, environment, expected):
    assert keywords(options, environment) == expected


@pytest.mark.parametrize(
    ("tasks", "visible", "more", "expected"),
    [
        ("1(x4)", "0,1,2,3", {}, "all"),  # one task for each node
        ("1(x4)", None, {}, "all"),
        ("4", "0,1,2,3", {"SLURM_LOCALID": "3"}, "3"),  # --gpus-per-node 4
        ("2(x2)", "4,5,6,7", {"SLURM_LOCALID": "1"}, "2,3"),
        ("4", "0", {"SLURM_LOCALID": "3", "SLURM_GPUS_PER_TASK": "1"}, "all"),
        ("4", "3", {"SLURM_LOCALID": "3"}, "all"),  # --gpu-bind single:1
        ("4", "0,1", {"SLURM_LOCALID": "3", "SLURM_GPUS_PER_TASK": "h100:2"}, "all"),
        ("4", "0,1,2,3", {"SLURM_LOCALID": "2", "SLURM_GPUS_PER_TASK": "1"}, "2"),  # bind none
        ("4", "2,3", {"SLURM_LOCALID": "3", "SLURM_GPUS_ON_NODE": "4"}, "1"),  # bind closest
        ("1(x2),2", "0,1", {"SLURM_NODEID": "1"}, "all"),
        ("1(x2),2", "0,1", {"SLURM_NODEID": "2"}, "0"),
        ("4", None, {"SLURM_LOCALID": "2"}, "2"),
        ("1(x4)", "0,1,2,3", {"JAX_LOCAL_DEVICE_IDS": "1,2"}, "1,2"),
    ],
)
def test_slurm_tasks_divide_the_gpus_that_they_see(tasks, visible, more, expected, monkeypatch):
    """JAX's own `initialize` chooses, up to the point where it would connect."""
    environment = SRUN | dict.fromkeys(("SLURM_JOB_ID", "SLURM_PROCID"), "1")
    environment |= {"SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_STEP_TASKS_PER_NODE": tasks}
    environment |= {"SLURM_LOCALID": "0"} | ({"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    chosen = {"jax_cuda_visible_devices": "all"}
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment | more)
        patch.setattr(distributed.config, "update", chosen.__setitem__)
        patch.setattr(distributed._jax, "get_distributed_runtime_client", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            distributed.State().initialize(**keywords("", os.environ))
    assert chosen["jax_cuda_visible_devices"] == expected


@pytest.mark.parametrize(("host", "bound"), [("127.0.0.1", "127.0.0.1:99"), ("node", None)])
def test_options_turn_detection_off(host, bound):
    chosen = keywords(f"--coordinator {host}:99 --processes 2 --process-id 0", SRUN)
    assert chosen["cluster_detection_method"] == "deactivate"
    assert chosen["coordinator_bind_address"] == bound


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--processes 2", "together"),
        ("--coordinator node --processes 2 --process-id 0", "HOST:PORT"),
        ("--coordinator node:99999 --processes 2 --process-id 0", "HOST:PORT"),
        ("--coordinator node:99 --processes 2 --process-id 2", "counts from 0"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(gr.InputError, match=cause):
        keywords(options, {})


def test_a_job_that_is_not_found_is_named(monkeypatch, capsys):
    def initialize(**_):
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    assert main(["train", "demo", "--distributed"]) == 2
    assert "give --coordinator" in capsys.readouterr().err


@pytest.mark.parametrize("devices", [0, -1, 10**6, 1.5, "all"])
def test_a_count_of_devices_that_cannot_be_had_is_refused(devices):
    with pytest.raises(gr.InputError, match="devices must be a whole number from 1 to"):
        gr.fit(DATA, devices=devices)


def test_a_job_too_large_is_refused_before_anything_is_built_or_written(monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "build_graph", None)
    with pytest.raises(gr.InputError, match=r"needs at least .* GB on each device.*--features"):
        gr.fit(DATA, features=10**11, out=tmp_path)
    assert not os.listdir(tmp_path)


def test_running_out_of_memory_later_gets_the_same_advice():
    with pytest.raises(gr.InputError, match="more devices"), memory.memory_advice():
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes.")
    with pytest.raises(ValueError, match=r"^other$"), memory.memory_advice():
        raise ValueError("other")
