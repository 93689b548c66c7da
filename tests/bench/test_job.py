"""`graphrec bench` as two real processes on loopback, with two devices each."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from graphrec_jax.bench.results import hardware, read_rows

# Left to itself, process 1 would put one more step in a round, as a slower clock would make it.
PROGRAM = """
import functools, sys
from jax._src.lib import _jax
from graphrec_jax.bench.contender import Ours
from graphrec_jax.cli import bench
from graphrec_jax.cli.main import main

gloo = _jax.make_gloo_tcp_collectives
_jax.make_gloo_tcp_collectives = functools.partial(gloo, hostname="127.0.0.1")
plain = dict.fromkeys(("item_attention", "user_attention", "social"), False)  # compiles sooner
bench.make_settings = functools.partial(bench.make_settings, **plain)
Ours.least_steps = 2 + int(sys.argv[-1])
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def job(tmp_path):
    """Runs a line of options in each process, each in a folder of its own as on two hosts."""
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    environment |= {"PYTHONPATH": str(Path(__file__).parents[2])}
    started = []

    def run(*lines):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        for number, line in enumerate(lines):
            (host := tmp_path / f"host{number}").mkdir()
            line += f" --coordinator 127.0.0.1:{port} --processes 2 --process-id {number}"
            command = [sys.executable, "-c", PROGRAM, "bench", *line.split()]
            pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
            started.append(subprocess.Popen(command, cwd=host, env=environment, text=True, **pipes))
        out, err = zip(*(each.communicate(timeout=900) for each in started), strict=True)
        return [each.returncode for each in started], out, err

    yield run
    for each in started:
        each.kill()


def test_a_job_gives_one_row_for_all_its_devices(job, tmp_path):
    line = "generated:4k --features 4 --rounds 1 --round-seconds 0 --max-steps 6"
    line += " --out rows.json --plot p.svg --json"
    statuses, out, err = job(line, line)
    assert statuses == [0, 0], err
    assert "Device: 4 × cpu in 2 processes" in err[0]
    (row,) = read_rows(tmp_path / "host0/rows.json")
    assert (json.loads(out[0]), out[1]) == ({"rows": [row]}, "")
    assert hardware(row).endswith("as 4 devices in 2 processes")
    assert row["targets_per_step"] == 800
    assert row["test"]["rmse"] == pytest.approx(row["target_rmse"], rel=0.2)
    assert sorted(os.listdir(tmp_path / "host0")) == ["p.svg", "rows.json"]
    assert os.listdir(tmp_path / "host1") == []


@pytest.mark.parametrize(
    ("lines", "cause"),
    [(("generated:4k", "generated:4k:1"), "different data"), (("--check",) * 2, "--scratch")],
)
def test_a_job_that_would_hang_is_refused(job, lines, cause):
    statuses, _, err = job(*lines)
    assert all(statuses)
    assert cause in "".join(err)
