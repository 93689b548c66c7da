"""How a training step divides among devices, and how it grows with the data.

    python benchmarks/scaling.py shares            # 10M ratings on 1 and 8 devices; runs no step
    python benchmarks/scaling.py growth            # step time and peak memory at 1M and 10M
    python benchmarks/scaling.py growth --millions 100     # on a GPU

Each prints one JSON object to a line. All ratings are training ratings.
"""

import argparse
import json
import sys
import time
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import jax
import numpy as np

from graphrec_jax.bench.machine import memory_peaks
from graphrec_jax.bench.memory import peak_resident_bytes
from graphrec_jax.bench.worker import Worker
from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.synthetic import generate
from graphrec_jax.graph import segments
from graphrec_jax.graph.build import build_graph
from graphrec_jax.graph.mesh import device_count, device_mesh
from graphrec_jax.models.registry import compute_type, make_net
from graphrec_jax.settings import make_settings
from graphrec_jax.train.memory import least_bytes
from graphrec_jax.train.step import Method, Rates, init_state, train_until

# Ratings for each user, item and link. At 10M ratings, dense has MovieLens 10M's users and items.
SHAPES = {"dense": (143, 937, None), "sparse": (50, 20, 5)}


def generated(shape: str, millions: float) -> Dataset:
    ratings = int(millions * 1e6)
    users, items, links = (ratings // each if each else 0 for each in SHAPES[shape])
    return generate(users=users, items=items, ratings=ratings, links=links)


def compiled_step(data: Dataset, devices: int) -> Any:
    method, graph = (
        Method(make_net(make_settings()), all_visible=True),
        build_graph(data, mesh=device_mesh(devices)),
    )
    return train_until.lower(method, init_state(method, graph, 0), graph, Rates(), 1).compile()


def held_bytes(step: Any) -> int:
    """On each device. The state is donated, so the output takes no more."""
    memory = step.memory_analysis()
    return memory.argument_size_in_bytes + memory.temp_size_in_bytes


def shares(shape: str, millions: float, devices: int, figures: list[str]) -> dict[str, Any]:
    """Each device's memory and floating-point work, from the compiler's own analysis."""
    data, row = generated(shape, millions), {}
    # The analysis counts a loop's body once, so work is counted with one block for each device.
    one_block = patch.multiple(segments, _CPU_BLOCK_SLOTS=2**40, _ACCELERATOR_BLOCK_SLOTS=2**40)
    readers = {
        "bytes": (nullcontext(), held_bytes),
        "flops": (one_block, lambda step: step.cost_analysis()["flops"]),
    }
    for name in figures:
        layout, read = readers[name]
        with layout:
            steps = [compiled_step(data, count) for count in (1, devices)]
        one, many = map(read, steps)
        row[name] = {"one": one, "many": many, "share": round(many / one, 3)}
    return {"devices": devices, **row}


def growth(shape: str, millions: float, devices: int | None, steps: int) -> dict[str, Any]:
    """The median step, and the peak memory of the whole process, generating included."""
    data, settings, mesh = generated(shape, millions), make_settings(), device_mesh(devices)
    method, graph = Method(make_net(settings), all_visible=True), build_graph(data, mesh=mesh)
    state = init_state(method, graph, 0)
    step = train_until.lower(method, state, graph, Rates(), 1).compile()
    seconds = []
    for stop in range(1, steps + 2):
        started = time.perf_counter()
        state = jax.block_until_ready(step(state, graph, Rates(), stop))
        seconds.append(time.perf_counter() - started)
    if int(state.step) != steps + 1:
        sys.exit("training diverged, so it cannot be timed")
    device, item_bytes = jax.local_devices()[0], np.dtype(compute_type(settings)).itemsize
    return {
        "device": device.device_kind,
        "devices": device_count(mesh),
        "pairs": len(graph.item_opinions.node) + len(graph.user_opinions.node),
        "step_seconds": round(float(np.median(seconds[1:])), 4),
        "step_bytes": held_bytes(step),
        "least_bytes": least_bytes(data, settings, device_count(mesh), item_bytes),
        "host_peak_bytes": peak_resident_bytes(),
        "device_peak_bytes": int(memory_peaks().sum(1).max()) or None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=("shares", "growth"))
    parser.add_argument("--shape", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--millions", nargs="+", type=float, help="of ratings")
    parser.add_argument("--devices", type=int, help="default: 8 for shares, 1 for growth")
    parser.add_argument("--figures", nargs="+", default=["bytes", "flops"], help="for shares")
    parser.add_argument("--steps", type=int, default=3, help="timed steps, for growth")
    args = parser.parse_args()
    if args.what == "shares":
        jax.config.update("jax_num_cpu_devices", args.devices or 8)
    for shape in args.shape:
        for millions in args.millions or ([10] if args.what == "shares" else [1, 10]):
            if args.what == "shares":
                row = shares(shape, millions, args.devices or 8, args.figures)
            else:
                with Worker() as worker:  # so that each peak is its own
                    sizes = shape, millions, args.devices or 1, args.steps
                    row = worker.submit(growth, *sizes).result()
            print(json.dumps({"shape": shape, "millions": millions} | row), flush=True)


if __name__ == "__main__":
    main()
