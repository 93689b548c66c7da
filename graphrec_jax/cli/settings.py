"""An option for each field of `Settings`, and the file that holds several."""

import argparse
import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from graphrec_jax.errors import InputError
from graphrec_jax.settings import Settings, make_settings

_OPTIONS = [setting for setting in fields(Settings) if setting.metadata["help"]]


def add_settings_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model and training (a preset may change the defaults)")
    group.add_argument(
        "--settings",
        type=Path,
        metavar="FILE",
        help="a JSON object of these settings, as `tune -o` writes; options override it",
    )
    for setting in _OPTIONS:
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
    given = {setting.name: getattr(args, setting.name) for setting in _OPTIONS}
    implied = {} if args.factors is None else {"item_factors": True}
    saved = {} if args.settings is None else _read_settings(args.settings)
    return implied | saved | {name: value for name, value in given.items() if value is not None}


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        saved = json.loads(path.read_bytes())
        if not isinstance(saved, dict):
            raise InputError('expected one JSON object, such as {"learning_rate": 0.01}')
        make_settings(**saved)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot use the settings in {path}: {error}") from error
    return saved
