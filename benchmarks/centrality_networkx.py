"""The centrality protocol written plainly with NetworkX, timed beside `graphrec centrality`.

    python benchmarks/centrality_networkx.py ml-1m

Both get the same users and splits. NetworkX's time leaves out drawing and splitting them, and the
two reference rules; `seconds.compute` includes all of that.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import networkx as nx
import numpy as np

import graphrec_jax as gr
from graphrec_jax.models.centrality.histories import Histories, item_factors
from graphrec_jax.models.centrality.profiles import Profiles
from graphrec_jax.models.centrality.protocol import draw_trials
from graphrec_jax.models.centrality.ties import TIE

Ratings = dict[int, float]  # by item
Factors = dict[int, list[str]]  # by item


def winner(ballots: Iterable[tuple[float, float]], mean: float) -> float:
    """The rating with the highest summed weight. A tie goes to the nearest to `mean`, then up."""
    impact: dict[float, float] = defaultdict(float)
    for rating, weight in ballots:
        impact[rating] += weight
    line = max(impact.values()) * (1 - TIE)
    return min((r for r in impact if impact[r] >= line), key=lambda r: (abs(r - mean), -r))


def predict(
    train: Ratings, items: Iterable[int], factors: Factors, tolerance: float = 1e-6
) -> tuple[list[float], bool]:
    """One user's predictions, and whether their graph is connected."""
    graph = nx.Graph((item, factor) for item in train for factor in factors[item])
    components = list(nx.connected_components(graph))
    centrality = {}
    for nodes in components:
        # A subgraph view is several times slower to iterate on than a graph.
        part = graph if len(components) == 1 else graph.subgraph(nodes).copy()
        centrality.update(nx.eigenvector_centrality(part, max_iter=100_000, tol=tolerance))
    mean = statistics.fmean(train.values())
    rated = {
        factor: winner(((train[item], centrality[item]) for item in graph[factor]), mean)
        for factor in graph
        if factor not in train
    }
    predictions = []
    for item in items:
        ballots = [(rated[f], centrality[f]) for f in factors[item] if f in rated]
        predictions.append(winner(ballots, mean) if ballots else mean)
    return predictions, len(components) == 1


def factors_by_item(data: gr.Dataset) -> Factors:
    factors = defaultdict(list)
    for item, factor in zip(data.factor_item.tolist(), data.factor_index.tolist(), strict=True):
        factors[item].append(f"factor {factor}")
    return factors


def each_user(histories: Histories) -> Iterator[Ratings]:
    for start, count in zip(histories.start, histories.count, strict=True):
        rows = slice(start, start + count)
        yield dict(zip(histories.item[rows].tolist(), histories.rating[rows].tolist(), strict=True))


def run_networkx(data: gr.Dataset, users: int, repeats: int, seed: int) -> dict[str, float]:
    factors, seconds, processor = factors_by_item(data), 0.0, 0.0
    maes, rmses, equal, connected = [], [], [], []
    for _, train, test in draw_trials(data, users, repeats, seed):
        histories, theirs = list(zip(each_user(train), each_user(test), strict=True)), []
        started, used = time.perf_counter(), time.process_time()
        for known, held_out in histories:
            predictions, whole = predict(known, held_out, factors)
            errors = [p - r for p, r in zip(predictions, held_out.values(), strict=True)]
            maes.append(statistics.fmean(map(abs, errors)))
            rmses.append(math.sqrt(statistics.fmean(e * e for e in errors)))
            theirs += predictions
            connected += [whole] * len(predictions)
        seconds += time.perf_counter() - started
        processor += time.process_time() - used
        [ours], _ = Profiles(train, item_factors(data)).rate(test.user, test.item, "vote")
        equal += (ours == np.float32(theirs)).tolist()
    return {
        "mae": statistics.fmean(maes),
        "rmse": statistics.fmean(rmses),
        "seconds": seconds,
        "processor_seconds": processor,
        "equal": float(np.mean(equal)),
        "equal_on_connected": float(np.mean(equal, where=connected)),
    }


def run_command(arguments: list[str], cache: str) -> dict[str, Any]:
    """`graphrec centrality` in a new process, with its wall-clock and processor seconds."""
    started, used = time.perf_counter(), sum(os.times()[2:4])
    output = subprocess.check_output(
        [sys.executable, "-m", "graphrec_jax", "centrality", *arguments, "--json"],
        env={**os.environ, "JAX_COMPILATION_CACHE_DIR": cache},
    )
    wall, processor = time.perf_counter() - started, sum(os.times()[2:4]) - used
    return {**json.loads(output), "wall": wall, "processor_seconds": processor}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--users", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    options = [f"--{name}={getattr(args, name)}" for name in ("users", "repeats", "seed")]
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (run_command([args.data, *options], cache) for _ in range(4))
    cached = sorted(later, key=lambda run: run["seconds"]["compute"])[1]
    peer = run_networkx(gr.load(args.data), args.users, args.repeats, args.seed)
    # NetworkX is charged for loading with our reader, and not for starting Python or importing.
    whole = peer["seconds"] + cached["seconds"]["load"]
    runs = {
        name: {
            **run,
            "compute_speedup": peer["seconds"] / run["seconds"]["compute"],
            "command_speedup": whole / run["wall"],
        }
        for name, run in {"first_run": first, "cached_run": cached}.items()
    }
    print(json.dumps({"networkx": peer, **runs}, indent=2))


if __name__ == "__main__":
    main()
