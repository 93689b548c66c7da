"""Predict ratings by eigenvector centrality, under its paper's protocol."""

import argparse
import time

from graphrec_jax.cli.devices import add_device_arguments
from graphrec_jax.cli.output import note, print_json, print_table
from graphrec_jax.cli.reading import add_data_arguments, load_data
from graphrec_jax.cli.runtime import start_jax
lazy from graphrec_jax.graph.mesh import device_count, device_mesh
lazy from graphrec_jax.models.centrality.protocol import evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument(
        "--users",
        type=_users,
        default=1000,
        metavar="N|all",
        help="users drawn in each repeat (default: 1000)",
    )
    parser.add_argument(
        "--repeats", type=int, default=5, metavar="N", help="draws to average (default: 5)"
    )
    parser.add_argument("--seed", type=int, default=0, help="fixes the users and their splits")
    add_device_arguments(parser)


def run(args: argparse.Namespace) -> None:
    started = time.perf_counter()
    data = load_data(args)
    data.require_varied_ratings()
    load = time.perf_counter() - started
    start_jax(args.devices)

    mesh = device_mesh(args.devices)
    result = evaluate(data, args.users, args.repeats, args.seed, mesh)
    seconds = {
        "load": load,
        "compile": result.compile_seconds,
        "compute": result.compute_seconds,
        "total": time.perf_counter() - started,
    }
    if args.users is not None and result.users < args.users:
        note(f"Only {result.users:,} users have two ratings or more; all of them are used.")
    if args.json:
        print_json(
            {
                **result.vote._asdict(),
                "weighted_mean": result.weighted_mean._asdict(),
                "user_mean": result.user_mean._asdict(),
                "users": result.users,
                "repeats": result.repeats,
                "predictions": result.predictions,
                "fallbacks": result.fallbacks,
                "devices": device_count(mesh),
                "seconds": seconds,
            }
        )
        return
    rows = {
        "Centrality vote (the paper)": result.vote,
        "Centrality-weighted mean": result.weighted_mean,
        "The user's own mean": result.user_mean,
    }
    print_table(
        ["Rule", "MAE", "RMSE"],
        [[name, f"{mae:.4f}", f"{rmse:.4f}"] for name, (mae, rmse) in rows.items()],
    )
    print(
        f"\n{result.users:,} users × {result.repeats} repeats. {result.fallbacks:,} of "
        f"{result.predictions:,} predictions had no known factor and used the user's mean."
    )
    note("Seconds: " + ", ".join(f"{name} {value:.2f}" for name, value in seconds.items()))


def _users(text: str) -> int | None:
    if text == "all":
        return None
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a number or 'all', not {text!r}")
    return int(text)
