"""The errors that a user can act on. The command prints them with no traceback."""

from numbers import Integral
from typing import Any


class InputError(ValueError):
    """A file, frame or setting cannot be used. The message names the cause and the fix."""


class TrainingError(RuntimeError):
    """Training cannot go on. The message names the cause and what to change."""


def require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
