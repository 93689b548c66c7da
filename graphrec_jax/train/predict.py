"""Predictions from trained weights: encode once, then score pairs in blocks of fixed sizes."""

from functools import partial
from typing import Any, cast

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from numpy.typing import NDArray

from graphrec_jax.graph.graph import Graph, for_encoding
from graphrec_jax.graph.hosts import fetch
from graphrec_jax.graph.mesh import (
    WHOLE,
    by_shares,
    device_count,
    devices_of,
    lay_out,
    mesh_of,
    put,
)
from graphrec_jax.graph.scale import Scale
from graphrec_jax.graph.segments import next_multiple
from graphrec_jax.models.base import Encodings, RatingModel, Variables, gain_of, learned, rows
from graphrec_jax.ops.compiler import Compiled

_BLOCK = 1 << 14  # pairs for each device


def _prepared(net: RatingModel, graph: Graph) -> tuple[Encodings, Encodings]:
    return net.prepare(*net.encode(graph))


@partial(Compiled, static_argnums=0)
def _encode(net: RatingModel, weights: Variables, graph: Graph) -> Any:
    graph, item_row = net.condense(graph)
    users, items = cast(Any, net.apply(weights, graph, method=_prepared))
    items = items if item_row is None else rows(items, item_row)
    return lay_out((users, items), mesh_of(graph), WHOLE)


@partial(Compiled, static_argnums=0)
def _terms(
    net: RatingModel, weights: Variables, users: Encodings, items: Encodings, pairs: jax.Array
) -> jax.Array:
    """`[n, 2]` terms for `[n, 2]` pairs."""

    def work(pairs: jax.Array, model: Any) -> jax.Array:
        weights, users, items = model
        user, item = rows(users, pairs[:, 0]), rows(items, pairs[:, 1])
        terms: Any = net.apply(weights, user, item, method="terms")
        return jax.numpy.stack(jax.numpy.broadcast_arrays(*terms), axis=1)

    return by_shares(work, pairs, (weights, users, items))


class Decoder:
    """A model and the encodings of every node. A new number of pairs compiles nothing.

    Each device holds all encodings, and scores its share of the pairs.
    """

    def __init__(
        self, net: RatingModel, variables: Variables, encoded: Any, scale: Scale, mesh: Mesh | None
    ) -> None:
        self.net, self.variables, self.weights, self.mesh = net, variables, learned(variables), mesh
        self.users, self.items = encoded
        self.low, self.high = float(scale.low), float(scale.high)

    def terms(self, user_index: NDArray[Any], item_index: NDArray[Any]) -> NDArray[np.float32]:
        """The base rating and the interaction of each pair, `[2, n]`. -1 is an unknown id."""
        count, size = len(user_index), _BLOCK * device_count(self.mesh)
        pairs = np.zeros((next_multiple(max(1, count), size), 2), np.int32)
        pairs[:count, 0], pairs[:count, 1] = user_index, item_index
        model = self.net, self.weights, self.users, self.items
        blocks = [_terms(*model, put(block, self.mesh)) for block in pairs.reshape(-1, size, 2)]
        return np.ascontiguousarray(np.concatenate(fetch(blocks))[:count].T)

    def combine(self, terms: NDArray[np.float32], gain: float) -> NDArray[np.float32]:
        """Ratings `[n]` inside the scale."""
        return np.clip(terms[0] + gain * terms[1], self.low, self.high, dtype=np.float32)

    def predict(self, user_index: NDArray[Any], item_index: NDArray[Any]) -> NDArray[np.float32]:
        return self.combine(self.terms(user_index, item_index), float(gain_of(self.variables)))


class Predictor(Decoder):
    """A model that has encoded `graph`."""

    def __init__(self, net: RatingModel, variables: Variables, graph: Graph) -> None:
        encoded = _encode(net, learned(variables), for_encoding(graph))
        mesh = devices_of(graph.rated.mask)
        super().__init__(net, variables, encoded, graph.vocabulary.scale, mesh)


def compile_predictor(net: RatingModel, weights: Variables, graph: Graph) -> None:
    """Compile what a `Predictor` will run, and run nothing."""
    mesh, encode = devices_of(graph.rated.mask), _encode.lower(net, weights, for_encoding(graph))
    encode.compile()
    whole = None if mesh is None else NamedSharding(mesh, WHOLE)
    sides = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=whole, weak_type=x.weak_type),
        encode.out_info,
    )
    pairs = put(np.zeros((_BLOCK * device_count(mesh), 2), np.int32), mesh)
    _terms.lower(net, weights, *sides, pairs).compile()
