"""The host's time and memory on large generated data.

    python benchmarks/hosts.py commands        # train, predict, recommend and add on 10M
    python benchmarks/hosts.py commands --shape dense --millions 100
    python benchmarks/hosts.py processes       # peak memory in 1 and in 4 processes

Each prints one JSON object to a line.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, chdir
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
from jax._src.lib import _jax
from scaling import SHAPES, generated

from graphrec_jax.bench.memory import peak_resident_bytes
from graphrec_jax.bench.worker import Worker
from graphrec_jax.data.split import with_parts
from graphrec_jax.fitting import fit
from graphrec_jax.runs.stored_data import read_data, write_data

HERE = Path(__file__).resolve().parent
COMMANDS = "train", "predict", "recommend", "add"


def write_tables(shape: str, millions: float) -> None:
    data = generated(shape, millions)
    data.to_frame().to_parquet("ratings.parquet")
    data.links_frame().to_parquet("trust.parquet")
    Path("pair.csv").write_text("user,item\n1,1\n")


def timed(words: list[str], release: Path, cache: str) -> dict[str, Any]:
    """A whole process of Python, with the package in `release`."""
    env = os.environ | {"PYTHONPATH": str(release), "JAX_COMPILATION_CACHE_DIR": cache}
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, env=env)
    output = process.stdout.read()
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{words} failed")
    row = {"seconds": time.perf_counter() - started, "peak_gb": used.ru_maxrss * 1024 / 1e9}
    row["processor_seconds"] = used.ru_utime + used.ru_stime
    return {k: round(x, 2) for k, x in row.items()} | (
        json.loads(output) if "{" in output[:1].decode() else {}
    )


def commands(args: argparse.Namespace) -> None:
    """Each release starts with no compiled programs, and keeps those that it makes."""
    if not Path("pair.csv").exists():
        with Worker() as worker:
            worker.submit(write_tables, args.shape, args.millions).result()
    files = "ratings.parquet" + " --trust trust.parquet" * bool(SHAPES[args.shape][2])
    releases = {"this": HERE.parent} | ({"0.3.0": args.beside} if args.beside else {})
    options = f"--model {args.model} --steps {args.steps} --train-ratio {args.train_ratio}"
    lines = {
        "train": f"train {files} {options} --out RUN --task rating",
        "predict": "predict RUN pair.csv",
        "recommend": "recommend RUN --user 1 --by rating",
        "add": "RUN",
    }
    for number, (command, line), (name, release) in product(
        range(args.rounds), lines.items(), releases.items()
    ):
        if command in args.only and (command != "train" or not Path(f"run-{name}").exists()):
            words = line.replace("RUN", f"run-{name}").split()
            if name != "this" and words[-1] == "rating":  # which is all that 0.3.0 does
                words = words[:-2]
            program = [str(HERE / "adding.py")] if command == "add" else ["-m", "graphrec_jax"]
            row = timed(program + words, release, os.path.abspath(f"cache-{name}"))
            about = {"shape": args.shape, "millions": args.millions, "release": name}
            print(json.dumps(about | {"round": number, "command": command} | row), flush=True)


def write_split(shape: str, millions: float) -> None:
    with open("data.npz", "wb") as file:
        write_data(file, with_parts(generated(shape, millions), 0.8, 0, "random"), None)


def member(port: int, count: int, number: int, steps: int, model: str) -> dict[str, Any]:
    """One process's peaks above its idle memory, in MB. It compiles all its programs."""
    jax.config.update("jax_enable_compilation_cache", False)
    if count > 1:  # Gloo would listen at the machine's own address
        gloo = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
        _jax.make_gloo_tcp_collectives = gloo
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(address, count, number, coordinator_bind_address=address)
    jax.devices()
    idle = peak_resident_bytes()
    with open("data.npz", "rb") as file:
        data = read_data(file)[0]
    peaks = {"data": peak_resident_bytes()}
    kept: dict[str, Any] = {"out": f"run-of-{count}", "overwrite": True, "progress": False}
    report: Any = fit(data, model=model, task="rating", steps=steps, **kept).report
    peaks["fit"] = peak_resident_bytes()
    jax.distributed.shutdown()
    return {k: round((x - idle) / 1e6) for k, x in peaks.items()} | {"rmse": report.test.rmse}


def processes(shape: str, millions: float, steps: int, model: str) -> None:
    with Worker() as worker:
        worker.submit(write_split, shape, millions).result()
    for count in (1, 4):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        with ExitStack() as stack:
            workers = [stack.enter_context(Worker()) for _ in range(count)]
            jobs = [
                each.submit(member, port, count, k, steps, model) for k, each in enumerate(workers)
            ]
            for job in jobs:
                print(json.dumps({"processes": count} | job.result()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=("commands", "processes"))
    parser.add_argument("--shape", choices=SHAPES, default="sparse")
    parser.add_argument("--millions", type=float, default=10, help="of ratings")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--model", default="graphrec")
    parser.add_argument("--train-ratio", type=float, default=0.8, help="for commands")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--rounds", type=int, default=3, help="of the commands after train")
    parser.add_argument("--beside", type=lambda x: Path(x).resolve(), help="a clone of 0.3.0")
    parser.add_argument("--keep", metavar="FOLDER", help="keep and reuse the data and runs here")
    args = parser.parse_args()
    with TemporaryDirectory() as folder, chdir(args.keep or folder):
        if args.what == "commands":
            commands(args)
        else:
            processes(args.shape, args.millions, args.steps, args.model)


if __name__ == "__main__":
    main()
