"""Run both papers' experiments, and show the results beside the published ones."""

import argparse
import json

lazy import pandas as pd

from graphrec_jax.cli.compare import add_saving_arguments, print_pages, run_cells
from graphrec_jax.cli.output import note, print_json
from graphrec_jax.cli.runtime import start_jax
from graphrec_jax.errors import InputError, require_count
from graphrec_jax.settings import PRESETS
lazy from graphrec_jax.bench.compare.pages import csv, markdown, plot
lazy from graphrec_jax.bench.reproduce.plan import plan
lazy from graphrec_jax.bench.reproduce.tables import as_json, as_page, with_published

_PARTS = {"graphrec": ("accuracy", "table", "ablations", "sizes"), "centrality": ("centrality",)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paper", nargs="?", choices=tuple(_PARTS), help="default: both")
    add("--parts", nargs="+", choices=_PARTS["graphrec"], help="only these parts of graphrec")
    add(
        "--data",
        nargs="+",
        default=(),
        metavar="DATA",
        help="names or paths, in place of the papers' sets (of MovieLens, those in GRAPHREC_DATA)",
    )
    add("--models", nargs="+", default=(), choices=tuple(PRESETS), help="only these models")
    add("--presets", nargs="+", default=(), choices=("default", "best", "paper"), help="only these")
    add(
        "--seeds",
        type=int,
        metavar="N",
        help="use the seeds 0 to N - 1 (default: 3, or 1 with --quick)",
    )
    add(
        "--quick",
        action="store_true",
        help="each paper's main table on one data set, with at most 50 steps",
    )
    add_saving_arguments(parser, "reproduction")


def run(args: argparse.Namespace) -> None:
    count = (1 if args.quick else 3) if args.seeds is None else args.seeds
    require_count("--seeds", count, 1)
    parts, seeds = _parts(args), range(count)
    start_jax()

    experiments = plan(parts, args.data, args.models, args.presets, args.quick)
    needs = "centrality needs a MovieLens zip in GRAPHREC_DATA, or --data with item factors"
    if not experiments:
        raise InputError(f"nothing to run: {needs if 'centrality' in parts else 'no row matches'}")
    if "centrality" in parts and experiments[-1].part != "centrality" and not args.models:
        note(f"Left out: {needs}")
    results, left = run_cells(experiments, seeds, args)

    tables = [(one, with_published(one, seeds, results)) for one in experiments]
    result = {"tables": [as_json(*table) for table in tables], "runs_left": left}
    results.write("tables.json", json.dumps(result, indent=2) + "\n")
    for part in dict.fromkeys(one.part for one in experiments):
        own = [table for table in tables if table[0].part == part]
        summary = pd.concat([summary for _, summary in own], ignore_index=True)
        results.write(f"{part}.md", markdown(as_page(*table) for table in own))
        results.write(f"{part}.csv", csv(summary))
        if part == "sizes":  # a table starts with the preset's, which the others are held against
            summary = summary.sort_values("model", key=_sizes, kind="stable")
        results.write(f"{part}.png", plot(summary, ["rmse"]))
    if args.json:
        print_json(result)
    else:
        print_pages(as_page(*table) for table in tables)


def _sizes(labels: pd.Series) -> pd.Series:
    return labels.str.partition(" ")[0].astype(int)


def _parts(args: argparse.Namespace) -> list[str]:
    if args.parts:
        if args.paper == "centrality":
            raise InputError("--parts chooses among the GraphRec paper's experiments")
        return list(dict.fromkeys(args.parts))
    parts = [part for paper in ([args.paper] if args.paper else _PARTS) for part in _PARTS[paper]]
    return [part for part in parts if not args.quick or part in ("table", "centrality")]
