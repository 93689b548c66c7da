"""Train a model and score it on held-out ratings."""

import argparse
import time
from contextlib import nullcontext
from typing import Any

lazy import numpy as np

from graphrec_jax.cli.devices import add_device_arguments
from graphrec_jax.cli.output import note, print_distributions, print_json, print_table
from graphrec_jax.cli.ranking import print_ranking
from graphrec_jax.cli.reading import add_data_arguments, add_split_arguments, load_data
from graphrec_jax.cli.runtime import start_jax, stop_quietly
from graphrec_jax.cli.settings import add_settings_arguments, chosen_settings
from graphrec_jax.errors import InputError
from graphrec_jax.settings import make_settings
lazy from graphrec_jax.data.dataset import Dataset
lazy from graphrec_jax.fitting import fit
lazy from graphrec_jax.metrics import score
lazy from graphrec_jax.models.biases import fit_biases
lazy from graphrec_jax.models.distribution import Distribution, calibrate
lazy from graphrec_jax.runs.naming import new_folder
lazy from graphrec_jax.serving.estimates import judged


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    add_split_arguments(parser)
    group = parser.add_argument_group("saving")
    group.add_argument("--out", metavar="RUN", help="the run's folder (default: a new one in runs)")
    group.add_argument(
        "--resume", action="store_true", help="continue the run in --out, or start it if it is new"
    )
    group.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    group.add_argument(
        "--checkpoint-every", type=int, metavar="N", help="steps between saves (default: a minute)"
    )
    add_device_arguments(parser)
    add_settings_arguments(parser)


def run(args: argparse.Namespace) -> None:
    started = time.perf_counter()
    chosen = chosen_settings(args)
    settings = make_settings(**chosen)
    if args.out is None and (args.resume or args.overwrite):
        raise InputError("--resume and --overwrite need --out, the folder of the run")
    data = load_data(args)
    links = f"{len(data.truster):,} links" if len(data.truster) else "no links"
    rows = f"{len(data):,} {'ratings' if data.has_ratings else 'choices with no rating'}"
    note(f"{len(data.users):,} users, {len(data.items):,} items, {rows}, {links}")

    start_jax(args.devices)
    stop_quietly()

    out = new_folder(settings.model) if args.out is None else nullcontext(args.out)
    before_fit = time.perf_counter() - started
    with out as folder:
        note(f"Run folder: {folder}")
        names = "train_ratio", "split", "resume", "overwrite", "checkpoint_every", "devices"
        model = fit(data, out=folder, **{name: getattr(args, name) for name in names}, **chosen)
    assert model.report is not None
    result: dict[str, Any] = model.report.as_json() | {"links": len(data.truster), "run": folder}
    result["members"] = model.settings.members or 1
    result["task"] = model.settings.task
    result["references"] = None if result["task"] == "ranking" else _references(model.data)
    if not 0 < result["steps"] == result["resumed_from"]:  # a finished run keeps its own times
        result["seconds"]["load"] += before_fit
        result["seconds"]["total"] = time.perf_counter() - started
    if args.json:
        print_json(result)
    else:
        _print_result(settings.model, result)


def _references(data: Dataset) -> dict[str, dict[str, Any]]:
    """What the global mean and ridge biases score on the same split."""
    train, valid, test = data.parts
    biases = fit_biases(train, valid)
    scores: dict[str, dict[str, Any]] = {"mean": {}, "biases": {}}
    fitted = {}
    for part, held in {"validation": valid, "test": test}.items():
        fitted[part] = biases.predict(held.user_index, held.item_index)
        for name, predicted in ("mean", np.full(len(held), biases.mean)), ("biases", fitted[part]):
            scored = score(predicted, held.rating)
            scores[name][part] = scored and scored._asdict()
    distribution = Distribution(train, calibrate(train, valid, fitted["validation"]))
    scores["biases"]["distribution"] = judged(
        distribution, test.user_index, test.item_index, fitted["test"], test.rating
    )
    return scores


def _print_ratings(name: str, result: dict[str, Any]) -> None:
    columns = [(p, m) for p in ("validation", "test") if result[p] for m in ("mae", "rmse")]
    references = result["references"]
    rows = {name: result, "ridge biases": references["biases"], "global mean": references["mean"]}
    if columns:
        print_table(
            ["mean", *(f"{part} {metric.upper()}" for part, metric in columns)],
            ([label, *(f"{row[p][m]:.4f}" for p, m in columns)] for label, row in rows.items()),
        )
    if result["distribution"]:
        print()
        print_distributions(
            {k: row["distribution"] for k, row in rows.items() if k != "global mean"}
        )


def _print_result(name: str, result: dict[str, Any]) -> None:
    rates = result["task"] != "ranking"
    if rates:
        _print_ratings(name, result)
    if result["ranking"]:
        print(end="\n" * rates)
        print_ranking({"these lists": result["ranking"]})
    seconds, device = result["seconds"], result["device"]
    each = f" of {result['members']} models" if result["members"] > 1 else ""
    speed = f"{result['steps']:,} steps{each} at {result['ratings_per_second']:,.0f} ratings/s"
    words = (
        {"load": "loading", "compile": "compiling", "train": "training"}
        if rates
        else {"load": "loading"}
    )
    words["finish"] = "scoring" if result["task"] == "rating" else "learning lists and scoring"
    spent = ", ".join(f"{seconds[key]:.1f} {word}" for key, word in words.items() if key in seconds)
    print(f"\n{speed if rates else 'Ranked'} on {device['count']} × {device['kind']}")
    print(f"{seconds['total']:.1f} s: {spent}")
    if result["resumed_from"]:
        print(f"Resumed from step {result['resumed_from']:,}.")
    saved = f"the weights of step {result['best_step']:,}" if rates else "the run"
    print(f"Saved {saved} in {result['run']}")
    if result["links"] == 0:
        print("The data has no links, so only the ratings were used.")
