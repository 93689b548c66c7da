"""Search for the settings with the lowest validation RMSE."""

import argparse
import json
from pathlib import Path

from graphrec_jax.atomic import write_whole
from graphrec_jax.cli.output import note, print_json, print_table
from graphrec_jax.cli.reading import add_data_arguments, add_split_arguments, load_data
from graphrec_jax.cli.runtime import start_jax
from graphrec_jax.cli.settings import add_settings_arguments, chosen_settings
from graphrec_jax.errors import InputError
from graphrec_jax.settings import make_settings
lazy from graphrec_jax.train.tuning import Trial, Tuning, tune


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument(
        "--trials", type=int, default=20, metavar="N", help="the most models to train (default: 20)"
    )
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        metavar="FILE",
        help="a new file for `train --settings`; it holds the best so far after each trial",
    )
    add_split_arguments(parser)
    add_settings_arguments(parser)


def run(args: argparse.Namespace) -> None:
    fixed = chosen_settings(args)
    make_settings(**fixed)
    if args.out is not None and (args.out.exists() or not args.out.parent.is_dir()):
        raise InputError(f"{args.out}: give -o the name of a new file in a folder that exists")
    data = load_data(args)
    start_jax()

    def on_trial(so_far: Tuning) -> None:
        last = so_far.trials[-1]
        values = ", ".join(f"{name} {value:.3g}" for name, value in last.values.items())
        note(f"Trial {len(so_far.trials)}: {_rmse(last)} in {last.seconds:.0f} s with {values}")
        if args.out is not None and so_far.best.rmse is not None:
            write_whole(args.out, json.dumps(so_far.settings, indent=2) + "\n")

    result = tune(
        data,
        trials=args.trials,
        train_ratio=args.train_ratio,
        split=args.split,
        on_trial=on_trial,
        **fixed,
    )
    if args.json:
        trials = [trial._asdict() for trial in result.trials]
        print_json({"settings": result.settings, "rmse": result.best.rmse, "trials": trials})
        return
    first, best = result.trials[0], result.best
    rows = [[name, f"{first.values[name]:.3g}", f"{best.values[name]:.3g}"] for name in best.values]
    print_table(["", "preset", "best"], [*rows, ["validation RMSE", _rmse(first), _rmse(best)]])


def _rmse(trial: Trial) -> str:
    return "diverged" if trial.rmse is None else f"{trial.rmse:.4f}"
