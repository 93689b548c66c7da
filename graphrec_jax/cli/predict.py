"""Predict the rating of each (user, item) pair in a file."""

import argparse

from graphrec_jax.cli.opening import add_file_arguments, add_run_argument, open_run
from graphrec_jax.cli.output import note
from graphrec_jax.cli.tables import add_output_argument, check_output, write_table
lazy from graphrec_jax.data.load import read_pairs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("pairs", metavar="PAIRS", help="a table with a user and an item in a row")
    parser.add_argument(
        "--estimate",
        choices=("mean", "median", "distribution"),
        default="mean",
        help="the mean (the default) has the least RMSE, and the median the least MAE; "
        "distribution adds each level's probability, or quantiles on a continuous scale",
    )
    add_output_argument(parser)
    add_file_arguments(parser, "USER,ITEM")


def run(args: argparse.Namespace) -> None:
    check_output(args.output, args.pairs)
    model = open_run(args)
    pairs = read_pairs(args.pairs, args.columns, args.encoding, model.data).reset_index(drop=True)
    frame = pairs.join(model.predict_frame(pairs["user"], pairs["item"], args.estimate))
    for side in ("user", "item"):
        if unknown := int((~frame[f"known_{side}"]).sum()):
            note(f"{unknown:,} of {len(frame):,} rows have an unknown {side}.")
    write_table(frame, args.output, args.json)
