"""List the items most like some items, or the users most like some users."""

import argparse

from graphrec_jax.cli.opening import add_run_argument, open_run
from graphrec_jax.cli.tables import add_output_argument, check_output, write_table
lazy from graphrec_jax.cli.kept_lists import with_lists


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    group = parser.add_mutually_exclusive_group(required=True)
    for side in ("item", "user"):
        group.add_argument(f"--{side}", action="append", metavar="ID", help="may be repeated")
    parser.add_argument("-n", type=int, default=10, help="neighbours for each (default: 10)")
    add_output_argument(parser)


def run(args: argparse.Namespace) -> None:
    check_output(args.output)
    model = with_lists(open_run(args), args.folder)
    similar = model.similar_items if args.item else model.similar_users
    write_table(similar(args.item or args.user, args.n), args.output, args.json)
