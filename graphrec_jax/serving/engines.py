"""The two kinds of trained model behind a `Recommender`: a Flax network, and centrality."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, cast

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.data.dataset import Dataset, Indices
from graphrec_jax.graph.graph import Graph, for_encoding
from graphrec_jax.graph.hosts import fetch
from graphrec_jax.graph.mesh import WHOLE, devices_of, put
from graphrec_jax.models.base import RatingModel, Variables
from graphrec_jax.models.centrality.model import CentralityModel
from graphrec_jax.models.centrality.profiles import Rule
from graphrec_jax.models.ensemble import by_member
from graphrec_jax.models.layers import MARKS
from graphrec_jax.ops.compiler import Compiled
from graphrec_jax.serving.fold_in import fold_in
from graphrec_jax.serving.top import Top, top_on_device
from graphrec_jax.train.predict import Predictor

# Ratings [n], and which of them are fallbacks, for a model that has any.
Predicted = tuple[NDArray[np.float32], NDArray[np.bool_] | None]

_HOST_CELLS = 1 << 20


class Network:
    def __init__(self, net: RatingModel, variables: Variables, graph: Graph) -> None:
        self.net, self.graph, self.mesh = net, graph, devices_of(graph.rated.mask)
        self.weights = jax.tree.map(
            lambda x: x if isinstance(x, jax.Array) else put(x, self.mesh, WHOLE), variables
        )
        self.predictor = Predictor(net, self.weights, graph)
        fold_in(self.predictor, graph)

    @cached_property
    def variables(self) -> Variables:
        """`weights`, with the marks by which they refuse a graph that they do not fit."""
        index = np.zeros(1, np.int32)
        marks = jax.eval_shape(self.net.init, jax.random.key(0), self.graph, index, index).get(
            MARKS
        )
        return self.weights | (
            {MARKS: jax.tree.map(lambda _: np.zeros((), np.float32), marks)} if marks else {}
        )

    def predict(self, user_index: Indices, item_index: Indices) -> Predicted:
        return self.predictor.predict(user_index, item_index), None

    def top(
        self, users: Indices, candidates: Indices, barred: sparse.csr_array, n: int
    ) -> Iterator[Top]:
        low, high = self.predictor.low, self.predictor.high
        for scores, positions in top_on_device(self.predictor, users, candidates, barred, n):
            yield np.where(scores > -np.inf, scores.clip(low, high), scores), positions

    @cached_property
    def attention(self) -> dict[str, NDArray[np.float32]]:
        """The weights `alpha`, `beta` and `mu` that the model has, laid out as their relations.

        An ensemble gives its members' mean.
        """
        return dict(fetch(_attention(self.net, self.weights["params"], for_encoding(self.graph))))


@partial(Compiled, static_argnums=0)
def _attention(net: RatingModel, params: Any, graph: Graph) -> Any:
    _, sown = net.apply({"params": params}, graph, method="encode", mutable="intermediates")
    found = by_member(net, sown.get("intermediates", {}))
    return {
        name: found[name]["weights"][0].mean(0) for name in ("alpha", "beta", "mu") if name in found
    }


class Centrality:
    def __init__(self, train: Dataset, rule: str, mesh: Mesh | None) -> None:
        self.mesh, self.model = mesh, CentralityModel(train, cast(Rule, rule), mesh)

    def predict(self, user_index: Indices, item_index: Indices) -> Predicted:
        return self.model.predict_with_fallback(user_index, item_index)

    def top(
        self, users: Indices, candidates: Indices, barred: sparse.csr_array, n: int
    ) -> Iterator[Top]:
        block = max(1, _HOST_CELLS // len(candidates))
        for first in range(0, len(users), block):
            scores = self.model.predict(users[first : first + block, None], candidates)
            scores[barred[first : first + block].toarray()] = -np.inf
            positions = np.argsort(-scores, axis=1, kind="stable")[:, :n].copy()
            yield np.take_along_axis(scores, positions, axis=1), positions


Engine = Network | Centrality
