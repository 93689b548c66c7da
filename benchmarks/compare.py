"""Time our training step against three PyTorch peers, on the same data and model.

python benchmarks/compare.py ciao epinions ml-1m generated:500k:7

docs/performance.md describes the peers and each figure.
"""

import argparse
import os
import pkgutil
import sys
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import platformdirs

from graphrec_jax.bench.task import Task, make_task, size_of
from graphrec_jax.bench.timing import to_target
from graphrec_jax.bench.worker import Worker
from graphrec_jax.cli.bench import add_timing_arguments, load_named, positive
from graphrec_jax.cli.output import note, print_json, print_table
from graphrec_jax.cli.reading import add_data_arguments
from graphrec_jax.errors import InputError, TrainingError
from graphrec_jax.settings import make_settings

Row = dict[str, Any]

OURS = "contender:Ours"
WHOLE_GRAPH = ("per_edge", "per_pair")
MODES, KERNELS = ("eager", "compiled"), ("bags", "scatter")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_arguments(parser, "+")
    add_timing_arguments(parser)
    peers = (*WHOLE_GRAPH, "mini_batch")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument(
        "--kernels", nargs="+", choices=KERNELS, help="default: bags on a CPU, both on a GPU"
    )
    parser.add_argument("--features", type=positive, default=64)
    parser.add_argument(
        "--precision", choices=("f32", "bf16"), help="default: f32 on a CPU, bf16 on a GPU"
    )
    parser.add_argument(
        "--empty-caches",
        action="store_true",
        help="compile everything afresh; by default both sides keep their programs on disk",
    )
    parser.add_argument("--no-race", action="store_true", help="leave out the time to target")
    parser.add_argument("--json", action="store_true", help="print a JSON object for each DATA")
    parser.set_defaults(rounds=3, max_steps=150)
    return parser.parse_args()


def start(stack: ExitStack, label: str, contender: str, task: Task, **options: Any) -> Worker:
    note(f"  starting {label}")
    worker = stack.enter_context(Worker())
    worker.start(contender, task, **options)
    if contender != OURS:
        worker.call("ask", "keep_freed_memory")
    return worker


def interleave(workers: list[Worker], args: argparse.Namespace) -> None:
    for _, worker in product(range(args.rounds), workers):
        worker.call("round", args.round_seconds)


def ratio(theirs: float | None, ours: float | None) -> float | None:
    return None if theirs is None or not ours else theirs / ours


def least(values: Any) -> float | None:
    return min((value for value in values if value is not None), default=None)


def speedups(ours: Row, rows: list[Row]) -> Row:
    """Each figure counts the peer at its best variant for that figure."""

    def against(figure: Any) -> float | None:
        return ratio(least(figure(row) for row in rows), figure(ours))

    return {
        "step_speedup": against(lambda row: row["step_seconds"]["median"]),
        "time_to_target_speedup": against(lambda row: row["to_target"].get("warm_seconds")),
        "cold_time_to_target_speedup": against(lambda row: row["to_target"].get("cold_seconds")),
        "peak_memory_ratio": against(lambda row: row["peak_bytes"]),
        "working_memory_ratio": against(lambda row: row["working_bytes"]),
        "rows": rows,
    }


def project(row: Row, raced: Row) -> Row:
    """A slower variant's time to target, from the raced one's. It takes the same steps."""
    warm = raced["to_target"]["warm_seconds"]
    if warm is None:
        return {}
    slower = row["step_seconds"]["median"] - raced["step_seconds"]["median"]
    warm += raced["to_target"]["steps"] * slower
    cold = warm + row["layout_seconds"] + row["compile_seconds"]
    return {"projected": True, "warm_seconds": warm, "cold_seconds": cold}


def compare_whole_graph(task: Task, device: str, args: argparse.Namespace) -> Row:
    kernels = args.kernels or (KERNELS if device == "cuda" else KERNELS[:1])
    peers = [name for name in WHOLE_GRAPH if name in args.peers]
    with ExitStack() as stack:
        ours = start(stack, "ours", OURS, task)
        weights = ours.call("ask", "initial_weights")
        workers = {
            (name, mode, kernel): start(
                stack,
                f"{name}, {mode}, {kernel}",
                "peers.whole_graph:WholeGraph",
                task,
                weights=weights,
                device=device,
                per_pair=name == "per_pair",
                kernel=kernel,
                compiled=mode == "compiled",
            )
            for name, mode, kernel in product(peers, args.modes, kernels)
        }
        interleave([ours, *workers.values()], args)
        our_row = ours.call("row") | {"floor": ours.call("ask", "floor"), "to_target": {}}
        rows = {
            key: {"mode": key[1], "kernel": key[2], "to_target": {}}
            | worker.call("row")
            | worker.call("ask", "versions")
            for key, worker in workers.items()
        }
        if not args.no_race:
            race = ours.call("race")
            our_row["to_target"] = to_target(our_row, race)
            targets = ours.call("ask", "drawn_targets", race.steps)

        result = {"ours": our_row}
        for name in peers:
            keys = [key for key in rows if key[0] == name]
            fastest, *slower = sorted(keys, key=lambda key: rows[key]["step_seconds"]["median"])
            if not args.no_race and race.reached:
                note(f"  racing {', '.join(fastest)}: ours took {race.steps} steps")
                workers[fastest].call("ask", "replay", targets)
                rows[fastest]["to_target"] = to_target(rows[fastest], workers[fastest].call("race"))
                for key in slower:
                    rows[key]["to_target"] = project(rows[key], rows[fastest])
            result[name] = speedups(our_row, [rows[key] for key in keys])
        return result


def compare_mini_batch(task: Task, device: str, args: argparse.Namespace) -> Row:
    shared = ("features", "precision", "one_in", "seed")
    chosen = {name: getattr(task.settings, name) for name in shared}
    task = replace(task, settings=make_settings(preset="paper", dropout=0.0, **chosen))
    with ExitStack() as stack:
        ours = start(stack, "ours, the paper's model", OURS, task)
        weights = ours.call("ask", "initial_weights")
        peer = start(
            stack, "mini_batch", "peers.mini_batch:MiniBatch", task, weights=weights, device=device
        )
        interleave([ours, peer], args)
        our_row, row = ours.call("row"), peer.call("row")
    speedup = our_row["ratings_per_second"] / row["ratings_per_second"]
    return {"ratings_per_second_speedup": speedup, "ours": our_row, "rows": [row]}


def print_result(result: Row) -> None:
    def cell(value: float | None, form: str, unit: float = 1) -> str:
        return "-" if value is None else format(value / unit, form)

    def line(label: str, row: Row) -> list[str]:
        race = row.get("to_target", {})
        about = "~" * race.get("projected", False)
        return [
            label,
            cell(row["step_seconds"]["median"], ",.1f", 1e-3),
            cell(row["ratings_per_second"], ",.0f"),
            cell(race.get("steps"), ".0f"),
            *(about + cell(race.get(key), ".2f") for key in ("warm_seconds", "cold_seconds")),
            *(cell(row[key], ",.0f", 1e6) for key in ("peak_bytes", "working_bytes")),
        ]

    peers = [name for name in WHOLE_GRAPH if name in result]
    lines = [line("ours", result["ours"])] if peers else []
    for name in peers:
        lines += [line(f"{name} {r['mode']} {r['kernel']}", r) for r in result[name]["rows"]]
    if batches := result.get("mini_batch"):
        lines += [line("ours, paper", batches["ours"]), line("mini_batch", batches["rows"][0])]
    print(f"\n{result['data']} on {result['machine']['name']}, {result['precision']}")
    header = ["", "Step ms", "Ratings/s", "Steps", "Warm s", "Cold s", "Peak MB", "Work MB"]
    print_table(header, lines)
    for name in (*peers, "mini_batch"):
        for key, value in result.get(name, {}).items():
            if key.endswith(("speedup", "ratio")):
                print(f"{name} {key.replace('_', ' ')}: {cell(value, ',.2f')}")
    if peers:
        ours = result["ours"]
        print(f"our step ÷ floor: {ours['step_seconds']['median'] / ours['floor']['seconds']:.1f}")


def main() -> None:
    args = parse_arguments()
    if find_spec("torch") is None:
        raise InputError("the peers need PyTorch: pip install torch")
    with TemporaryDirectory() as empty:
        kept = platformdirs.user_cache_path("graphrec-jax") / "compare"
        cache = Path(empty) if args.empty_caches else kept
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.environ |= {
            "TORCHINDUCTOR_CACHE_DIR": str(cache / "torch"),
            "JAX_COMPILATION_CACHE_DIR": str(cache / "jax"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages, for all contenders alike
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the contenders share one GPU
        }
        compare_all(args)


def elsewhere(function: str) -> Any:
    """The result of `module:function` in another process, so that this one holds no device."""
    with Worker() as probe:
        return probe.submit(_called, function).result()


def _called(function: str) -> Any:
    return pkgutil.resolve_name(function)()


def compare_all(args: argparse.Namespace) -> None:
    machine = elsewhere("graphrec_jax.bench.machine:describe")
    device = "cuda" if elsewhere("torch.cuda:is_available") else "cpu"
    if machine["platform"] != {"cuda": "gpu", "cpu": "cpu"}[device]:
        raise InputError(
            f"JAX would run on {machine['platform']} and PyTorch on {device}; install both for "
            'the GPU, or set JAX_PLATFORMS=cpu and CUDA_VISIBLE_DEVICES=""'
        )
    pinned = {
        "features": args.features,
        "precision": args.precision or ("bf16" if device == "cuda" else "f32"),
        **{name: getattr(args, name) for name in ("one_in", "evaluate_every", "max_steps", "seed")},
    }
    for name in args.data:
        note(name)
        task = make_task(load_named(args, name), make_settings(**pinned))
        result = {"data": os.path.basename(name), **size_of(task), **pinned, "machine": machine}
        result |= {"target_rmse": task.target_rmse, "empty_caches": args.empty_caches}
        if set(WHOLE_GRAPH) & set(args.peers):
            result |= compare_whole_graph(task, device, args)
        if "mini_batch" in args.peers:
            result["mini_batch"] = compare_mini_batch(task, device, args)
        (print_json if args.json else print_result)(result)
        sys.stdout.flush()


if __name__ == "__main__":
    try:
        main()
    except (InputError, TrainingError) as error:
        note(f"compare.py: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
