"""The options shared by every command that takes RUN."""

import argparse

from graphrec_jax.cli.devices import add_device_arguments
from graphrec_jax.cli.output import note
from graphrec_jax.cli.reading import add_encoding_argument
from graphrec_jax.cli.runtime import start_jax
lazy from graphrec_jax.serving.recommender import Recommender


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="a folder that train wrote")
    add_device_arguments(parser)


def add_file_arguments(parser: argparse.ArgumentParser, columns: str | None = None) -> None:
    if columns:
        parser.add_argument("--columns", metavar=columns, help="header names or positions from 1")
    add_encoding_argument(parser)


def open_run(args: argparse.Namespace, tables: bool = False) -> Recommender:
    """Only a command that goes over the graph needs the weights' `tables`."""
    start_jax(args.devices)
    model = Recommender._read(args.folder, None, args.devices, tables)
    if model.report is None:
        note(f"The training in {args.folder} has not finished; these are its best weights so far.")
    return model
