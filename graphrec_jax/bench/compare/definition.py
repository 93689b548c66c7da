"""What a user's module, optimiser or loss is made of, so that an edited one is run again."""

import dis
import inspect
import pickle
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import partial
from pathlib import PurePath
from types import CodeType
from typing import Any

import flax.linen as nn

_SPECIAL = "__init__", "__post_init__", "__call__"


def definition(whole: Any) -> Any:
    """Code, fields and closures as plain values, with whatever the user's own code names."""
    seen: dict[int, tuple[int, Any]] = {}  # holds each value, so that no other gets its id

    def plain(value: Any) -> Any:
        if id(value) in seen:
            return seen[id(value)][0]
        if (parts := _parts(value)) is None:
            if hasattr(type(value), "shape"):  # an array or frame, whose `repr` leaves numbers out
                with suppress(TypeError, pickle.PickleError):
                    return pickle.dumps(value)
            return re.sub(" at 0x[0-9a-f]+", "", repr(value))
        if not isinstance(value, tuple | frozenset | CodeType):  # which Python shares as it likes
            seen[id(value)] = len(seen), value
        return [*map(plain, parts)]

    return plain(whole)


def _parts(value: Any) -> Any:
    """None for a value that is not taken apart."""
    state = getattr(value, "__dict__", {})
    match value:
        case nn.Module():
            names = (field.name for field in fields(value) if field.name not in ("parent", "name"))
            return type(value), *(getattr(value, name) for name in names)
        case type():
            members = [*vars(base).items() for base in value.__mro__ if _is_read(base)]
            return value.__name__, *(x for x in members if x[0] in _SPECIAL or x[0][:2] != "__")
        case CodeType():
            return value.co_code, value.co_names, value.co_consts
        case partial():
            return value.func, value.args, value.keywords
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget]
        case Mapping():
            return value.items()
        case tuple() | list():
            return value
        case set() | frozenset():  # whose order differs between processes
            return sorted(value, key=repr)
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    is_own = inspect.isfunction(value) and _is_own(value.__globals__.get("__name__", ""))
    if "__wrapped__" in state and not is_own:  # by `jit` or Flax
        return [state["__wrapped__"]]
    if inspect.isfunction(value):
        closed = inspect.getclosurevars(value).nonlocals
        named = _named(value.__code__, value.__globals__) if is_own else ()
        return value.__code__, value.__defaults__, value.__kwdefaults__, closed, *named
    if inspect.ismodule(value):
        return [value.__name__]
    if _is_own(type(value).__module__) or type(value).__repr__ is object.__repr__:
        return type(value), state, repr(value).partition(" at 0x")[0]
    return None


def _named(code: CodeType, space: dict[str, Any]) -> Iterator[Any]:
    """The globals that `code` reads, and what it reads from a module of the user's."""
    found = None
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL":
            yield (found := space.get(step.argval))
        elif step.opname == "LOAD_ATTR" and inspect.ismodule(found) and _is_own(found.__name__):
            yield (found := getattr(found, step.argval, None))
        elif isinstance(step.argval, CodeType):
            yield from _named(step.argval, space)


def _is_read(kind: type) -> bool:
    """A user may install their own modules, so those of any other package are read too."""
    is_added = kind.__module__.partition(".")[0] not in ("graphrec_jax", "flax")
    return _is_own(kind.__module__) or (is_added and issubclass(kind, nn.Module))


def _is_own(module: str) -> bool:
    """False for this package, Python's and installed ones. A notebook's code has no file."""
    file = PurePath(getattr(sys.modules.get(module), "__file__", None) or "")
    is_known = module.partition(".")[0] in ("graphrec_jax", *sys.stdlib_module_names)
    return not is_known and {"site-packages", "dist-packages"}.isdisjoint(file.parts)
