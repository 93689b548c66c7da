"""The two kinds of trained model behind a `Recommender`: a Flax network, and a solved one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from flax.errors import ScopeParamShapeError
from jax.sharding import Mesh
from numpy.typing import NDArray
lazy from scipy import sparse

from graphrec_jax.data.dataset import Dataset, Indices
from graphrec_jax.errors import InputError
from graphrec_jax.graph.graph import Graph, for_encoding
from graphrec_jax.graph.hosts import fetch
from graphrec_jax.graph.mesh import WHOLE, devices_of, put
from graphrec_jax.models.base import RatingModel, Variables, shapes_of
from graphrec_jax.models.ensemble import by_member, members_of
from graphrec_jax.models.layers import MARKS
from graphrec_jax.models.registry import entry_of
from graphrec_jax.ops.compiler import Compiled
from graphrec_jax.runs.encodings import Encoded
from graphrec_jax.settings import Settings
from graphrec_jax.train.predict import Decoder, Predictor
from graphrec_jax.train.snapshot import named
lazy from graphrec_jax.graph.build import build_graph
lazy from graphrec_jax.serving.fold_in import fold_in
lazy from graphrec_jax.serving.refresh import refreshed
lazy from graphrec_jax.serving.top import Top, top_on_device

# Ratings [n], and which of them are fallbacks, for a model that has any.
Predicted = tuple[NDArray[np.float32], NDArray[np.bool_] | None]

_HOST_CELLS = 1 << 20


@dataclass
class Layout:
    """A graph that is laid out when something first needs it."""

    data: Dataset  # of which the training part is the graph's
    vocabulary: Any
    mesh: Mesh | None

    @cached_property
    def graph(self) -> Graph:
        return build_graph(
            self.data.parts[0], vocabulary=self.vocabulary, mesh=self.mesh, for_training=False
        )


class Network:
    """With `encoded`, the encodings by these weights, predicting needs no graph."""

    def __init__(
        self,
        net: RatingModel,
        variables: Variables,
        graph: Graph | Layout,
        encoded: Any = None,
    ) -> None:
        self.net, self._graph, self.vocabulary = net, graph, graph.vocabulary
        self._drift = encoded.drift if isinstance(encoded, Encoded) else {}
        self.mesh = graph.mesh if isinstance(graph, Layout) else devices_of(graph.rated.mask)
        self.weights = jax.tree.map(
            lambda x: x if isinstance(x, jax.Array) else put(x, self.mesh, WHOLE), variables
        )
        if encoded:
            scale = graph.vocabulary.scale
            self.predictor = Decoder(net, self.weights, encoded[:2], scale, self.mesh)
        else:
            self.predictor = Predictor(net, self.weights, self.graph)
            fold_in(self.predictor, self.graph)

    @property
    def graph(self) -> Graph:
        return self._graph.graph if isinstance(self._graph, Layout) else self._graph

    @property
    def encoded(self) -> Encoded:
        return Encoded(self.predictor.users, self.predictor.items, self.weights, self._drift)

    @cached_property
    def variables(self) -> Variables:
        """`weights`, with the marks by which they refuse a graph that they do not fit."""
        marks = shapes_of(self.net, self.graph).get(MARKS)
        return self.weights | (
            {MARKS: jax.tree.map(lambda _: np.zeros((), np.float32), marks)} if marks else {}
        )

    def on(self, data: Dataset, before: Dataset) -> Network:
        """The same weights, on the graph of `data`, which `extend` made of `before`."""
        layout = Layout(data, self.vocabulary, self.mesh)
        if (has_links := len(data.truster) > 0) != (len(before.truster) > 0):
            old, new = (set(named(shapes_of(self.net, x.graph))) for x in (self, layout))
            if old != new:
                cause = "was trained with no links" if has_links else "needs at least one link"
                raise InputError(f"the model {cause}; train again with the links that you want")
        encoded = refreshed(self.predictor, self._drift, before, data, self.vocabulary)
        try:
            return Network(self.net, self.weights, layout, encoded)
        except ScopeParamShapeError as error:
            raise InputError(
                "the module sizes a parameter by the graph, so it takes no new ids; train again, "
                "or look ids up with gr.Embedding"
            ) from error

    def encodings(self, side: str) -> NDArray[np.float32] | None:
        """`[rows, d]` for "users" or "items", of an ensemble's first member."""
        if (found := getattr(self.predictor, side).get("encoding")) is None:
            return None
        found = np.asarray(found, np.float32)
        return found[:, 0] if members_of(self.net)[1] > 1 else found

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
        return dict(fetch(_attention(self.net, self.predictor.weights, for_encoding(self.graph))))


@partial(Compiled, static_argnums=0)
def _attention(net: RatingModel, weights: Variables, graph: Graph) -> Any:
    _, sown = net.apply(weights, graph, method="encode", mutable="intermediates")
    found = by_member(net, sown.get("intermediates", {}))
    return {
        name: found[name]["weights"][0].mean(0) for name in ("alpha", "beta", "mu") if name in found
    }


class Solver:
    def __init__(self, settings: Settings, train: Dataset, mesh: Mesh | None) -> None:
        solve: Any = entry_of(settings).solve
        self.settings, self.mesh, self.model = settings, mesh, solve(settings, train, mesh)

    def on(self, data: Dataset, before: Dataset) -> Solver:
        return Solver(self.settings, data.parts[0], self.mesh)

    def encodings(self, side: str) -> None:
        return None

    def predict(self, user_index: Indices, item_index: Indices) -> Predicted:
        return self.model.predict_with_fallback(user_index, item_index)

    def top(
        self, users: Indices, candidates: Indices, barred: sparse.csr_array, n: int
    ) -> Iterator[Top]:
        block = max(1, _HOST_CELLS // len(candidates))
        for first in range(0, len(users), block):
            scores = self.predict(users[first : first + block, None], candidates)[0]
            scores[barred[first : first + block].toarray()] = -np.inf
            positions = np.argsort(-scores, axis=1, kind="stable")[:, :n].copy()
            yield np.take_along_axis(scores, positions, axis=1), positions


Engine = Network | Solver
