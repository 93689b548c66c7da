"""Score a run on its test ratings, or on a file of held-out ratings."""

import argparse

from graphrec_jax.cli.opening import add_file_arguments, add_run_argument, open_run
from graphrec_jax.cli.output import note, print_distributions, print_json, print_table
from graphrec_jax.cli.ranking import print_ranking
from graphrec_jax.cli.reading import add_rating_arguments, report_dropped
lazy from graphrec_jax.cli.kept_lists import with_lists
lazy from graphrec_jax.data.load import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    parser.add_argument("file", metavar="FILE", nargs="?", help="default: the run's test ratings")
    add_file_arguments(parser, "USER,ITEM,RATING")
    add_rating_arguments(parser)


def run(args: argparse.Namespace) -> None:
    given = None
    if args.file is not None:
        given = load(
            args.file,
            columns=args.columns,
            encoding=args.encoding,
            missing=args.missing,
            scale=args.scale,
        )
        report_dropped(given.dropped)
    model = open_run(args)
    if model.settings.task != "rating" or (given is not None and given.counted):
        model = with_lists(model, args.folder)
    result = model.evaluate(given)
    if result.in_graph:
        note(f"Left out {result.in_graph:,} ratings that are in the model's graph.")
    if result.in_validation:
        note(f"{result.in_validation:,} of the scored ratings were the run's validation data.")
    if result.fallbacks:
        note(f"{result.fallbacks:,} predictions had no known factor and used a mean rating.")
    if args.json:
        groups = {name: score and score._asdict() for name, score in result.groups.items()}
        print_json(vars(result) | {"groups": groups})
        return
    rows = {"all": result} | {
        name.replace("user_", "user, ").replace("_", " "): score
        for name, score in result.groups.items()
        if score
    }
    if result.mae is not None:
        print_table(
            ("mean", "ratings", "MAE", "RMSE"),
            ((name, f"{s.count:,}", f"{s.mae:.4f}", f"{s.rmse:.4f}") for name, s in rows.items()),
        )
    if result.distribution:
        print()
        print_distributions({"all": result.distribution})
    if result.ranking:
        print(end="\n" * (result.mae is not None))
        groups = result.ranking["groups"]
        by_degree = {f"{name} ratings": found for name, found in groups.items() if found}
        print_ranking({"all users": result.ranking} | by_degree)
    elif result.mae is None:
        note("No user has both a training row and a relevant held-out item.")
