"""Time every command and Python call as a user meets it, cold and warm.

python benchmarks/interfaces.py filmtrust epinions generated:10m --steps 3

A command is a whole process: cold with no compiled programs on disk, then warm with those that it
left. A call is the first of its kind and then a repeat, with no compiled programs on disk. Each
group of calls shares a fresh process in which only NumPy, pandas and SciPy are imported beforehand.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

import graphrec_jax as gr
from graphrec_jax.bench.task import GENERATED, generated
from graphrec_jax.bench.timing import seconds_of
from graphrec_jax.bench.worker import Worker
from graphrec_jax.cli.bench import positive
from graphrec_jax.cli.output import note, print_json
from graphrec_jax.settings import Settings

PAIRS, USERS, GENRES, TRIALS = 100_000, 1000, 12, 2
READ_A_RUN = ("evaluate", "predict", "recommend", "recommend-1000", "explain", "similar")
QUICK = ("graphrec", "--quick", "--models", "biases", "graphrec", "--presets", "default")
GROUPS = {
    "commands": (
        "inspect",
        "train",
        *READ_A_RUN,
        "centrality",
        "tune",
        "bench",
        "compare",
        "reproduce",
    ),
    "fitting": ("gr.load", "gr.split", "gr.build_graph", "gr.fit"),
    "serving": (
        "Recommender.load",
        *(f"model.{name}" for name in (*READ_A_RUN, "add", "save")),
    ),
    "core": ("net.init", "net.apply", "gradient-step"),
}
ROWS = tuple(row for rows in GROUPS.values() for row in rows)

Times = dict[str, list[float]]  # seconds cold and warm, by row


@dataclass(frozen=True)
class Job:
    """One data set, and the queries that are put to it."""

    source: str
    folder: Path
    steps: int
    pairs: pd.DataFrame  # up to PAIRS of the ratings
    users: list[Any]  # up to USERS
    factors: list[str]  # options that give factors to data with none

    @property
    def run(self) -> Path:
        return self.folder / "run"


def prepare(name: str, folder: Path, steps: int) -> Job:
    folder.mkdir(parents=True, exist_ok=True)
    source = name
    if name.lower().startswith(GENERATED):
        source = str(files := folder / "data")
        if not (files / "trust.csv").exists():
            made = generated(name)
            files.mkdir(exist_ok=True)
            made.to_frame().to_csv(files / "ratings.csv", index=False)
            labels = made.users.labels
            links = pd.DataFrame({"truster": labels[made.truster], "trustee": labels[made.trustee]})
            links.to_csv(files / "trust.csv", index=False)
    data, rng = gr.load(source), np.random.default_rng(0)
    pairs = data.take(rng.permutation(len(data))[:PAIRS]).to_frame()
    pairs[["user", "item"]].to_csv(folder / "pairs.csv", index=False)
    factors = []
    if not len(data.factors):
        items = data.items.labels.repeat(2)
        genres = pd.DataFrame({"item": items, "genre": rng.integers(GENRES, size=len(items))})
        genres.to_csv(folder / "genres.csv", index=False)
        factors = ["--factors", str(folder / "genres.csv")]
    return Job(source, folder, steps, pairs, pairs["user"].unique()[:USERS].tolist(), factors)


def command_lines(job: Job) -> dict[str, list[Any]]:
    users, bound = [f"--user={user}" for user in job.users], f"--max-steps={job.steps}"
    return {
        "inspect": ["inspect", job.source],
        "train": ["train", job.source, bound, "--out", job.run],
        "evaluate": ["evaluate", job.run],
        "predict": ["predict", job.run, job.folder / "pairs.csv"],
        "recommend": ["recommend", job.run, users[0]],
        "recommend-1000": ["recommend", job.run, *users],
        "explain": ["explain", job.run, users[0], f"--item={job.pairs['item'][0]}"],
        "similar": ["similar", job.run, f"--item={job.pairs['item'][0]}"],
        "centrality": ["centrality", job.source, *job.factors],
        "tune": ["tune", job.source, bound, f"--trials={TRIALS}"],
        "bench": ["bench", job.source, bound, "--rounds=1"],
        "compare": ["compare", job.source, bound, "--seeds=1", "--out", job.folder / "compared"],
        "reproduce": ["reproduce", *QUICK, "--data", job.source, "--out", job.folder / "tables"],
    }


def time_command(words: list[Any], times: int = 2) -> list[float]:
    def run(cache: str) -> None:
        done = subprocess.run(
            [sys.executable, "-m", "graphrec_jax", *map(str, words)],
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{done.stderr}graphrec {words[0]} ended with status {done.returncode}")

    def afresh(cache: str) -> float:
        if "--out" in words:  # or else the command would resume, or refuse
            shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
        return seconds_of(partial(run, cache))

    with tempfile.TemporaryDirectory() as cache:
        return [afresh(cache) for _ in range(times)]


def fitting(job: Job, timed: Callable[..., Any]) -> None:
    data = timed("gr.load", lambda: gr.load(job.source), needed=True)
    train, _, _ = timed("gr.split", lambda: gr.split(data), needed=True)
    timed("gr.build_graph", lambda: gr.build_graph(train))
    timed("gr.fit", lambda: gr.fit(data, max_steps=job.steps, progress=False))


def serving(job: Job, timed: Callable[..., Any]) -> None:
    model = timed("Recommender.load", lambda: gr.Recommender.load(job.run), needed=True)
    rated = job.pairs.drop_duplicates("item").assign(user=-1)
    newcomers = iter([rated[:10], rated[:11]])  # as in use, no two graphs have one size
    timed("model.evaluate", model.evaluate)
    timed("model.predict", lambda: model.predict(job.pairs["user"], job.pairs["item"]))
    timed("model.recommend", lambda: model.recommend(job.users[0]))
    timed("model.recommend-1000", lambda: model.recommend(job.users))
    timed("model.explain", lambda: model.explain(job.users[0], job.pairs["item"][0]))
    timed("model.similar", lambda: model.similar_items(job.pairs["item"][0]))
    timed("model.add", lambda: model.add(ratings=next(newcomers)))
    with tempfile.TemporaryDirectory(dir=job.folder) as copies:
        timed("model.save", lambda: model.save(tempfile.mkdtemp(dir=copies)))


def core(job: Job, timed: Callable[..., Any]) -> None:
    import jax
    import optax

    train, _, test = gr.split(gr.load(job.source))
    graph, net, key = gr.build_graph(train), gr.GraphRec(), jax.random.key(0)
    optimiser, queries = optax.adam(0.005), (graph, test.user_index, test.item_index)

    jit = partial(jax.jit, compiler_options=gr.COMPILER_OPTIONS)

    @jit
    def step(variables: Any, state: Any, graph: gr.Graph, key: jax.Array) -> Any:
        visible, targets = gr.sample_targets(key, graph)

        def loss(variables: Any) -> Any:
            fitted = net.apply(variables, visible, targets.user_index, targets.item_index)
            return optax.squared_error(fitted, targets.rating).mean()

        updates, state = optimiser.update(jax.grad(loss)(variables), state)
        return optax.apply_updates(variables, updates), state

    variables = timed("net.init", partial(jax.jit(net.init), key, *queries), needed=True)
    timed("net.apply", partial(jit(net.apply), variables, *queries))
    timed("gradient-step", partial(step, variables, optimiser.init(variables), graph, key))


def time_calls(group: Callable[..., None], job: Job, rows: set[str]) -> Times:
    """Run `group` in this process. A call that is not among `rows` runs only if it is needed."""
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    times: Times = {}

    def wait() -> None:
        if jax := sys.modules.get("jax"):
            jax.block_until_ready(jax.live_arrays())

    def timed(row: str, call: Callable[[], Any], needed: bool = False) -> Any:
        if row not in rows:
            return call() if needed else None
        for _ in range(2):
            result = None  # frees the first result before the repeat
            wait()
            started = time.perf_counter()
            result = call()
            wait()
            times.setdefault(row, []).append(time.perf_counter() - started)
        return result

    group(job, timed)
    return times


def measure(job: Job, rows: set[str]) -> Iterator[tuple[str, list[float]]]:
    lines = command_lines(job)
    if "train" not in rows and rows & {*READ_A_RUN, *GROUPS["serving"]} and not job.run.exists():
        time_command(lines["train"], times=1)
    yield from ((row, time_command(words)) for row, words in lines.items() if row in rows)
    for group in (fitting, serving, core):
        if rows.intersection(GROUPS[group.__name__]):
            with Worker() as worker:
                yield from worker.submit(time_calls, group, job, rows).result().items()


def markdown(results: dict[str, Times], rows: set[str]) -> str:
    header = ["Seconds", *(f"{name} {state}" for name in results for state in ("cold", "warm"))]
    body = [
        [f"`{row}`", *(f"{value:.3g}" for times in results.values() for value in times[row])]
        for row in ROWS
        if row in rows
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", nargs="+", metavar="DATA", help="a name, a path or generated:RATINGS")
    add("--steps", type=positive, default=Settings().max_steps, help="the most in a training")
    add(
        "--only",
        nargs="+",
        choices=(*GROUPS, *ROWS),
        default=GROUPS,
        metavar="ROW",
        help="groups or rows: %(choices)s (default: all)",
    )
    add("--keep", type=Path, metavar="FOLDER", help="keep and reuse generated files and runs here")
    add("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()

    rows = {row for chosen in args.only for row in GROUPS.get(chosen, [chosen])}
    results: dict[str, Times] = {name: {} for name in args.data}
    with tempfile.TemporaryDirectory() as scratch:
        for name, times in results.items():
            job = prepare(name, Path(args.keep or scratch, f"of-{quote(name, '')}"), args.steps)
            for row, (cold, warm) in measure(job, rows):
                times[row] = [cold, warm]
                note(f"{name} {row}: {cold:.3g} s cold, {warm:.3g} s warm")
    if args.json:
        print_json({"steps": args.steps, "cold_and_warm_seconds": results})
    else:
        print(markdown(results, rows))


if __name__ == "__main__":
    try:
        main()
    except gr.InputError as error:
        note(str(error))
        sys.exit(2)
