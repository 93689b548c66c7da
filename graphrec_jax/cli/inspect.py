"""Show what a data set holds once it is read and cleaned."""

import argparse

from graphrec_jax.cli.output import note, print_json, print_table
from graphrec_jax.cli.reading import add_data_arguments, load_data
lazy from graphrec_jax.data.summary import summarize


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> None:
    summary = summarize(load_data(args))
    if not summary["has_ratings"]:
        note("The data has no ratings, so `train` learns lists alone. The values below are counts.")
    if args.json:
        print_json(summary)
        return

    counts = ("users", "users_without_ratings", "items", "ratings", "links", "factors")
    rows = [(_words(key), f"{summary[key]:,}") for key in counts]
    rows += [
        ("users with links", f"{summary['share_of_users_with_links']:.1%}"),
        ("scale", f"{summary['rating_min']:g} to {summary['rating_max']:g}"),
        ("distinct ratings", f"{summary['rating_levels']:,}"),
        ("mean rating", f"{summary['rating_mean']:.4f}"),
    ]
    if weights := summary["link_weights"]:
        rows.append(("link weights", f"{weights['min']:g} to {weights['max']:g}"))
    rows += [(f"dropped: {_words(key)}", f"{n:,}") for key, n in summary["dropped"].items()]
    print_table(("after cleaning", ""), rows)
    print()
    print_table(
        ("degree", "min", "median", "mean", "99%", "max"),
        [
            (_words(key), *(f"{value:,.1f}".removesuffix(".0") for value in spread.values()))
            for key, spread in summary["degrees"].items()
            if spread
        ],
    )


def _words(key: str) -> str:
    return key.replace("_", " ")
