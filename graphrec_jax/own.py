"""The objects that a user may pass in place of a name. A run holds only their descriptions."""

import re
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn

from graphrec_jax.errors import InputError
from graphrec_jax.models.base import RatingModel
from graphrec_jax.models.registry import OWN
from graphrec_jax.settings import SHAPING, Settings, make_settings


class Own(NamedTuple):
    model: RatingModel | None = None


def resolve(**chosen: Any) -> tuple[Settings, Own]:
    """The settings for the keywords of `fit`, and the objects among them."""
    own, plain = Own(), dict(chosen)
    if not isinstance(module := chosen.get("model", ""), str):
        own = own._replace(model=_checked(module))
        plain = module.usual_settings() | plain
        plain |= {"model": module.usual_settings().get("model", OWN), "module": describe(module)}
    settings = make_settings(**plain)
    require_module(settings, own.model, "fit")
    usual = make_settings(model=settings.model, preset=settings.preset, module=settings.module)
    for name in SHAPING if own.model else ():
        if getattr(settings, name) != getattr(usual, name):
            raise InputError(f"{name} shapes a built-in model; set it on the module that you pass")
    return settings, own


def require_module(settings: Settings, module: RatingModel | None, call: str) -> None:
    """Refuse any module but the one that the settings describe."""
    given = None if module is None else describe(_checked(module))
    if given and not settings.module:
        raise InputError(f"this run is of the built-in model {settings.model}; leave out model=")
    if given != settings.module:
        instead = f", not {given}" if given else ""
        raise InputError(
            f"a run holds no code, and this one needs the module {settings.module}{instead}; "
            f"in Python, pass it to {call} as model="
        )


def describe(value: Any) -> str:
    """A module's class and the fields that it was given, the same in every process.

    `dtype` is left out, since weights fit any precision.
    """
    if isinstance(value, nn.Module):
        given = [
            f"{field.name}={describe(getattr(value, field.name))}"
            for field in fields(value)
            if field.name not in ("parent", "name", "dtype")
            and getattr(value, field.name) != field.default
        ]
        return f"{type(value).__name__}({', '.join(given)})"
    if isinstance(value, partial):
        return describe((value.func, *value.args, *sorted(value.keywords.items())))
    if isinstance(value, tuple):
        return f"({', '.join(map(describe, value))})"
    return getattr(value, "__name__", None) or re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _checked(module: Any) -> RatingModel:
    if not isinstance(module, RatingModel):
        raise InputError(
            f"model must be a name or an instance of gr.RatingModel, such as MyModel(), not "
            f"{module!r}"
        )
    for name in ("decode", "__call__"):
        if getattr(type(module), name) is not getattr(RatingModel, name):
            raise InputError(
                f"{type(module).__name__} overrides {name}, but a trained model predicts from "
                "`encode` and `terms`; override those, or `mean_loss` for another objective"
            )
    try:
        hash(module)
    except TypeError as error:
        raise InputError(f"a module's fields must be hashable, as tuples are: {error}") from None
    return module
