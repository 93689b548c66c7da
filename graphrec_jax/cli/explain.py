"""Show the items and friends that put an item on a list, and the attention behind its rating."""

import argparse
import math

from graphrec_jax.cli.opening import add_run_argument, open_run
from graphrec_jax.cli.output import note, print_json, print_table
from graphrec_jax.cli.tables import records, visible
lazy from graphrec_jax.cli.kept_lists import with_lists

_HEADERS = {
    "list_items": ("On the list for the user's items", "rating", "adds to the score"),
    "list_friends": ("On the list for these friends", "rating of the item", "adds to the score"),
    "items": ("Items that the user rated", "rating", "attention"),
    "friends": ("Users whom the user trusts", "rating of the item", "attention"),
    "raters": ("Users who rated the item", "rating", "attention"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("--user", required=True, metavar="ID")
    parser.add_argument("--item", required=True, metavar="ID")
    parser.add_argument("-n", type=int, default=5, help="rows in each table (default: 5)")


def run(args: argparse.Namespace) -> None:
    model = with_lists(open_run(args, tables=True), args.folder)
    found = model.explain(args.user, args.item, args.n)
    tables = {name: getattr(found, name) for name in _HEADERS}
    if args.json:
        rows = {name: records(table) for name, table in tables.items()}
        print_json({"user": args.user, "item": args.item} | vars(found) | rows)
        return
    for side in ("user", "item"):
        if not getattr(found, f"known_{side}"):
            note(f"The {side} {getattr(args, side)!r} is unknown, and is treated as a new one.")
    rating = "" if found.prediction is None else f"predicted rating {found.prediction:.2f}, "
    print(visible(f"User {args.user}, item {args.item}: {rating}list score {found.score:.2f}"))
    for name, table in tables.items():
        if len(table):
            form = ".1%" if "weight" in table else ".2f"
            print()
            print_table(
                _HEADERS[name],
                (
                    (visible(str(label)), "" if math.isnan(r) else f"{r:g}", format(value, form))
                    for label, r, value in table.itertuples(index=False)
                ),
            )
