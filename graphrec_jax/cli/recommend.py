"""List each user's likeliest next choices, or the items with the highest predicted ratings."""

import argparse

from graphrec_jax.cli.opening import add_file_arguments, add_run_argument, open_run
from graphrec_jax.cli.output import note
from graphrec_jax.cli.tables import add_output_argument, check_output, write_table
lazy from graphrec_jax.cli.kept_lists import with_lists
lazy from graphrec_jax.serving.filters import read_items, read_known_pairs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument(
        "--user", action="append", metavar="ID", help="may be repeated (default: all users)"
    )
    parser.add_argument("-n", type=int, default=10, help="items for each user (default: 10)")
    parser.add_argument(
        "--by",
        choices=("choice", "rating"),
        default="choice",
        help="rank by how likely the user is to choose an item (default), or by predicted rating",
    )
    parser.add_argument("--candidates", metavar="FILE", help="item ids to choose from")
    parser.add_argument("--exclude", metavar="FILE", help="item ids to give to nobody")
    parser.add_argument("--exclude-pairs", metavar="FILE", help="users and items to keep apart")
    parser.add_argument(
        "--min-ratings",
        type=int,
        metavar="N",
        help="training ratings that an item needs (default: 10, or fewer in a small catalogue; "
        "0 with --candidates)",
    )
    add_output_argument(parser)
    add_file_arguments(parser, "USER,ITEM")


def run(args: argparse.Namespace) -> None:
    check_output(args.output, args.candidates, args.exclude, args.exclude_pairs)
    model = open_run(args)
    lists = {
        name: read_items(path, model.data, args.encoding)
        for name in ("candidates", "exclude")
        if (path := getattr(args, name)) is not None
    }
    pairs = None
    if args.exclude_pairs is not None:
        pairs = read_known_pairs(
            args.exclude_pairs, model.data, args.user, args.columns, args.encoding
        )
    if args.by == "choice":
        model = with_lists(model, args.folder)
    frame = model.recommend(
        args.user, args.n, by=args.by, exclude_pairs=pairs, min_ratings=args.min_ratings, **lists
    )
    for name, listed in lists.items():
        if absent := int((model.data.items.lookup(listed) < 0).sum()):
            note(f"--{name}: {absent:,} of {len(listed):,} ids are not items of the model.")
    users = args.user or []
    usual = "the most popular items" if args.by == "choice" else "the list for a new user"
    for user, known in zip(users, model.predict_frame(users, None)["known_user"], strict=True):
        if not known:
            note(f"The user {user!r} is unknown, and gets {usual}.")
    if frame.empty:
        note("No item is left to recommend; lower --min-ratings or loosen the lists.")
    write_table(frame, args.output, args.json)
