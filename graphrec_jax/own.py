"""The objects that a user may pass in place of a name. A run holds only their descriptions."""

import re
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
lazy import optax

from graphrec_jax.errors import InputError
from graphrec_jax.models.base import Loss, RatingModel
from graphrec_jax.models.registry import OWN
from graphrec_jax.settings import PACES, SHAPING, Settings, make_settings

type Transformation = optax.GradientTransformation  # so that serving imports no Optax


class Own(NamedTuple):
    model: RatingModel | None = None
    optimiser: Transformation | None = None
    loss: Loss | None = None


def resolve(**chosen: Any) -> tuple[Settings, Own]:
    """The settings for the keywords of `fit`, and the objects among them."""
    own = Own(**{k: v for k, v in chosen.items() if k in Own._fields and not isinstance(v, str)})
    unread: tuple[str, ...] = ()
    if own.model is not None:
        usual = {"model": OWN} | _checked(own.model).usual_settings()
        chosen = usual | chosen | {"model": usual["model"], "module": describe(own.model)}
        unread += SHAPING
    if isinstance(own.optimiser, optax.GradientTransformation):
        chosen["optimiser"] = OWN
        unread += PACES
    if callable(own.loss):
        chosen["loss"] = describe(own.loss)
    settings = make_settings(**chosen)

    require_module(settings, own.model, "fit")
    if (settings.optimiser == OWN and not own.optimiser) or (settings.loss and not own.loss):
        raise InputError("pass the optimiser or loss itself, such as loss=optax.huber_loss")
    preset = make_settings(model=settings.model, preset=settings.preset, module=settings.module)
    for name in unread:
        if getattr(settings, name) != getattr(preset, name):
            holder = "optimiser" if name in PACES else "module"
            raise InputError(f"{name} would change nothing; set it on the {holder} that you pass")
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
