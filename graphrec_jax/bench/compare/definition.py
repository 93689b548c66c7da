"""What a user's module, optimiser or loss is made of, so that an edited one is run again."""

import inspect
import re
from dataclasses import fields
from functools import partial
from types import CodeType
from typing import Any

import flax.linen as nn
import jax
import numpy as np


def definition(value: Any, inside: tuple[int, ...] = ()) -> Any:
    """Code, fields and closures as plain values. Functions called by a global name are not seen."""
    parts: Any
    if id(value) in inside:
        return None
    if isinstance(value, nn.Module):
        given = [getattr(value, f.name) for f in fields(value) if f.name not in ("parent", "name")]
        parts = type(value), *given
    elif isinstance(value, type) and issubclass(value, nn.Module):
        own = [
            c for c in value.__mro__ if c.__module__.split(".")[0] not in ("graphrec_jax", "flax")
        ]
        methods = [x for c in own for k, x in vars(c).items() if k == "__call__" or k[:2] != "__"]
        parts = value.__name__, *filter(inspect.isfunction, methods)
    elif inspect.isfunction(value) and inspect.isfunction(function := inspect.unwrap(value)):
        closed = inspect.getclosurevars(function).nonlocals
        parts = function.__code__, function.__defaults__, function.__kwdefaults__, closed
    elif isinstance(value, CodeType):
        parts = value.co_code, value.co_names, value.co_consts
    elif isinstance(value, partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, dict | tuple | list):
        parts = value.items() if isinstance(value, dict) else value
    elif isinstance(value, set | frozenset):  # whose order differs between processes
        parts = sorted(value, key=repr)
    elif isinstance(value, np.ndarray | jax.Array):
        return np.asarray(value).tobytes()
    else:
        return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
    return [definition(part, (*inside, id(value))) for part in parts]
