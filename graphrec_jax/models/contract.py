"""The shapes that training and serving take for granted, checked on a user's module."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from graphrec_jax.errors import InputError
from graphrec_jax.graph.graph import Graph
from graphrec_jax.models.base import Encodings, RatingModel

_USERS, _ITEMS = 11, 13  # sizes that a layer is unlikely to have


def require_contract(net: RatingModel, graph: Graph) -> None:
    """A wrong shape would otherwise read another node's row, or fail only after the training."""
    jax.eval_shape(partial(net.init, method=_probe), jax.random.key(0), graph)


def _probe(net: RatingModel, graph: Graph) -> None:
    users, items = _sides(
        net.prepare(*_sides(net.encode(graph), graph, "encode")), graph, "prepare"
    )
    wanted = (
        "terms must return a base and an interaction that broadcast to [users, items], for rows "
        "of shapes [users, 1, ...] and [1, items, ...]"
    )
    try:
        base, interaction = net.terms(_blank(users, _USERS, 1), _blank(items, 1, _ITEMS))
        for term in (base, interaction):
            jnp.broadcast_to(term, (_USERS, _ITEMS))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{wanted}. Work on the last axis, squeeze it, and call jnp.broadcast_arrays before "
            f"joining the two. With {_USERS} users and {_ITEMS} items: {error}"
        ) from error


def _sides(found: Any, graph: Graph, method: str) -> tuple[Encodings, Encodings]:
    sides = tuple(found)
    if len(sides) != 2 or not all(isinstance(side, Mapping) and side for side in sides):
        raise InputError(f"{method} must return two dicts of arrays: the users' and the items'")
    for side, who, relation in zip(sides, ("users", "items"), ("rated", "raters"), strict=True):
        rows = getattr(graph, relation).owners
        for name, array in side.items():
            if (shape := getattr(array, "shape", ()))[:1] != (rows,):
                raise InputError(
                    f"{method} gave the {who} {name!r} of shape {shape}, but it needs a row for "
                    f"each of graph.{relation}.owners, {rows} with the padding for unknown ids"
                )
    return sides


def _blank(side: Encodings, *shape: int) -> Encodings:
    return {name: jnp.zeros((*shape, *x.shape[1:]), x.dtype) for name, x in side.items()}
