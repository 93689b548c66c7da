"""An option for each field of `Settings`."""

import argparse
from dataclasses import fields
from typing import Any

from graphrec_jax.settings import Settings


def add_settings_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model and training (a preset may change the defaults)")
    for setting in fields(Settings):
        about = setting.metadata
        form: dict[str, Any] = {"type": about["kind"], "choices": about.get("choices")}
        if about["kind"] is bool:
            form = {"action": argparse.BooleanOptionalAction}
        elif about["kind"] is not str:
            form["metavar"] = "N" if about["kind"] is int else "X"
        default = "" if setting.default is None else f" (default: {setting.default})"
        group.add_argument(
            f"--{setting.name.replace('_', '-')}", help=about["help"] + default, **form
        )


def chosen_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that the user gave. Whoever passes a factors file wants it read."""
    given = {setting.name: getattr(args, setting.name) for setting in fields(Settings)}
    if args.factors is not None and args.item_factors is None:
        given["item_factors"] = True
    return {name: value for name, value in given.items() if value is not None}
