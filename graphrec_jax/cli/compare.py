"""Train several models on the same splits, and say which differences are real."""

import argparse
import ast
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

lazy import jax

from graphrec_jax.cli.output import note, print_json, print_table
from graphrec_jax.cli.reading import add_data_arguments, add_split_arguments, load_data
from graphrec_jax.cli.runtime import start_jax
from graphrec_jax.cli.settings import add_settings_arguments, chosen_settings
from graphrec_jax.cli.tables import records, visible
from graphrec_jax.errors import InputError
from graphrec_jax.settings import PRESETS
lazy from graphrec_jax.bench.compare.cells import Cell, Experiment, Results
lazy from graphrec_jax.bench.compare.comparison import arrange, publish
lazy from graphrec_jax.bench.compare.pages import NAMES, Page, pages
lazy from graphrec_jax.bench.compare.scores import ALL

_KEPT_PROGRAMS = 12  # cells' worth; hundreds would fill the memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser, "+")
    add_split_arguments(parser)
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        metavar="NAME",
        help=f"of {', '.join(PRESETS)}, perhaps with settings, as in graphrec:social=false,"
        "features=32; the others are held against the first (default: biases graphrec)",
    )
    add("--seeds", type=int, default=3, metavar="N", help="how many, from --seed on (default: 3)")
    add_saving_arguments(parser, "comparison")
    add_settings_arguments(parser)


def add_saving_arguments(parser: argparse.ArgumentParser, folder: str) -> None:
    parser.add_argument(
        "--minutes",
        type=float,
        default=math.inf,
        metavar="X",
        help="start no run after this long; 0 shows what is saved",
    )
    parser.add_argument(
        "--out",
        default=folder,
        metavar="FOLDER",
        help=f"for the tables, plots and finished runs' scores (default: {folder})",
    )


def run(args: argparse.Namespace) -> None:
    chosen, models = chosen_settings(args), args.models and {x: _model(x) for x in args.models}
    seed, data = chosen.pop("seed", 0), {name: load_data(args, name) for name in args.data}
    experiments, seeds = arrange(
        data, models, args.seeds, seed, args.train_ratio, args.split, chosen
    )
    start_jax()
    results, left = run_cells(experiments, seeds, args)
    summary = publish(experiments, seeds, results)
    if args.json:
        rows = list(_by_seed(experiments, seeds, results))
        print_json({"rows": rows, "summary": records(summary), "runs_left": left})
    else:
        print_pages(pages(summary))


def run_cells(
    experiments: Sequence[Experiment], seeds: range, args: argparse.Namespace
) -> tuple[Results, int]:
    """Run what is missing until the time is up. Also returns how many runs are left."""
    if not args.minutes >= 0:
        raise InputError("--minutes must be at least 0")
    results, deadline = Results(args.out), time.monotonic() + 60 * args.minutes
    cells = results.missing(experiments, seeds)
    note(f"The results go to {args.out}.")
    for done, cell in enumerate(cells):
        if time.monotonic() >= deadline:
            note(f"{len(cells) - done} runs are left.")
            return results, len(cells) - done
        name = f"{cell.experiment.title}: {cell.row.label}, seed {cell.seed}"
        note(visible(f"{done + 1}/{len(cells)} {name}"))
        scores = results.run(cell)[ALL]
        shown = (name for name in ("mae", "median_mae", "rmse", "ndcg") if name in scores)
        note("  " + ", ".join(f"{NAMES[name]} {scores[name][0]:.4f}" for name in shown))
        if (done + 1) % _KEPT_PROGRAMS == 0:
            jax.clear_caches()
    return results, 0


def print_pages(tables: Iterable[Page]) -> None:
    for title, header, rows in tables:
        print(f"{visible(title)}\n")
        print_table(header, rows)
        print()


def _model(text: str) -> dict[str, Any]:
    """`NAME`, or `NAME:SETTING=VALUE,...`, as keywords of `fit`."""
    name, _, settings = text.partition(":")
    chosen: dict[str, Any] = {"model": name}
    for setting in filter(None, settings.split(",")):
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"{text}: expected NAME:SETTING=VALUE, as in graphrec:preset=paper")
        with suppress(ValueError, SyntaxError):  # it is a word
            value = ast.literal_eval(value.capitalize())
        chosen[key.replace("-", "_")] = value
    return chosen


def _by_seed(experiments: Sequence[Experiment], seeds: range, results: Results) -> Iterator[Any]:
    """Each metric's value for each seed, or None where it was not measured."""
    for experiment in experiments:
        for row in experiment.rows:
            found = [
                (results.get(Cell(experiment, row, seed)) or {}).get(ALL, {}) for seed in seeds
            ]
            lists = {name: [scores.get(name, [None])[0] for scores in found] for name in NAMES}
            yield {"data": experiment.title, "model": row.label, "seeds": list(seeds)} | lists
