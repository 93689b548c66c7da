"""Predictions from trained weights: encode once, then score pairs in blocks of fixed sizes."""

from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from graphrec_jax.graph.graph import Graph
from graphrec_jax.model.base import Encodings, RatingModel, Variables, gain_of, rows

_BLOCK = 1 << 14


@partial(jax.jit, static_argnums=0)
def _encode(net: RatingModel, params: Any, graph: Graph) -> Any:
    return net.apply({"params": params}, graph, method="encode")


@partial(jax.jit, static_argnums=0)
def _terms(
    net: RatingModel, params: Any, users: Encodings, items: Encodings, pairs: jax.Array
) -> jax.Array:
    user, item = rows(users, pairs[0]), rows(items, pairs[1])
    terms: Any = net.apply({"params": params}, user, item, method="terms")
    return jax.numpy.stack(jax.numpy.broadcast_arrays(*terms))


class Predictor:
    """A model with every node of a graph encoded. A new number of pairs compiles nothing."""

    def __init__(self, net: RatingModel, variables: Variables, graph: Graph) -> None:
        self.net, self.variables = net, variables
        self.users, self.items = _encode(net, variables["params"], graph)
        self.low, self.high = float(graph.vocabulary.scale.low), float(graph.vocabulary.scale.high)

    def terms(self, user_index: NDArray[Any], item_index: NDArray[Any]) -> NDArray[np.float32]:
        """The base rating and the interaction of each pair, `[2, n]`. -1 is an unknown id."""
        count = len(user_index)
        pairs = np.zeros((2, max(1, -(-count // _BLOCK)) * _BLOCK), np.int32)
        pairs[:, :count] = user_index, item_index
        blocks = [
            _terms(self.net, self.variables["params"], self.users, self.items, block)
            for block in np.split(pairs, pairs.shape[1] // _BLOCK, axis=1)
        ]
        return np.concatenate(jax.device_get(blocks), axis=1)[:, :count]

    def combine(self, terms: NDArray[np.float32], gain: float) -> NDArray[np.float32]:
        """Ratings `[n]` inside the scale."""
        return np.clip(terms[0] + gain * terms[1], self.low, self.high)

    def predict(self, user_index: NDArray[Any], item_index: NDArray[Any]) -> NDArray[np.float32]:
        return self.combine(self.terms(user_index, item_index), float(gain_of(self.variables)))
