"""The objects that a user may pass in place of a name. A run holds only their descriptions."""

import json
import re
from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
lazy import optax

from graphrec_jax.errors import InputError
from graphrec_jax.models.base import Loss, RatingModel
from graphrec_jax.models.registry import OWN
from graphrec_jax.settings import PACES, SHAPING, Settings, changed_defaults, make_settings

type Transformation = optax.GradientTransformation  # so that serving imports no Optax


class Own(NamedTuple):
    model: RatingModel | None = None
    optimiser: Transformation | None = None
    loss: Loss | None = None


def resolve(**chosen: Any) -> tuple[Settings, Own]:
    """The settings for the keywords of `fit`, and the objects among them."""
    if isinstance(chosen.get("optimiser"), optax.MultiSteps):  # a class of its own in Optax
        chosen["optimiser"] = chosen["optimiser"].gradient_transformation()
    passed = set(chosen)
    own = Own(**{k: v for k, v in chosen.items() if k in Own._fields and not isinstance(v, str)})
    unread: tuple[str, ...] = ()
    if own.model is not None:
        usual = {"model": OWN} | _checked(own.model).usual_settings()
        chosen = usual | chosen | {"model": usual["model"], "module": describe(own.model)}
        chosen["module_defaults"] = _defaults(own.model)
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
        if name in passed and getattr(settings, name) != getattr(preset, name):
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
    if changes := changed_defaults(settings.module_defaults, _defaults(module)):
        raise InputError(f"a default has changed since this run was trained: {'; '.join(changes)}")


def describe(value: Any) -> str:
    """A module's class and the fields that it was given, the same in every process.

    `dtype` is left out, since weights fit any precision.
    """
    if isinstance(value, nn.Module):
        given = [f"{name}={describe(x)}" for name, x, is_usual in _fields(value) if not is_usual]
        return f"{type(value).__name__}({', '.join(given)})"
    if isinstance(value, partial):
        return describe((value.func, *value.args, *sorted(value.keywords.items())))
    if isinstance(value, tuple):
        return f"({', '.join(map(describe, value))})"
    if isinstance(value, frozenset):  # whose order differs between processes
        return f"{{{', '.join(sorted(map(describe, value)))}}}"
    return getattr(value, "__name__", None) or re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _defaults(module: RatingModel | None) -> str:
    """The fields that `describe` leaves out, since an edit to the class may change them."""

    def found(value: Any, path: str) -> Iterator[tuple[str, str]]:
        for name, x, is_usual in _fields(value) if isinstance(value, nn.Module) else ():
            if is_usual:
                yield path + name, describe(x)
            yield from found(x, f"{path}{name}.")

    return json.dumps(dict(found(module, "")))


def _fields(module: nn.Module) -> Iterator[tuple[str, Any, bool]]:
    """Each field's name, its value, and whether that is its default."""
    for field in fields(module):
        if field.name not in ("parent", "name", "dtype"):
            value = getattr(module, field.name)
            yield field.name, value, value == field.default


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
