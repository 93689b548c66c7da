"""A small addition to a large graph: only the nodes that it moves are encoded again.

A node is about the mean of its neighbours, so a change reaches it divided by its degree. That
share is added to the node's *drift*, and a node whose drift passes a bound is encoded again. The
last user's drift is the graph's own: past the bound, everything is encoded.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.data.dataset import TRAIN, Dataset, Indices, is_marked
from graphrec_jax.graph.excerpt import Excerpt, Rows, excerpt
from graphrec_jax.graph.graph import Graph
from graphrec_jax.graph.mesh import WHOLE, device_count, put
from graphrec_jax.graph.segments import round_up
from graphrec_jax.graph.vocabulary import Vocabulary
from graphrec_jax.models.base import Encodings, RatingModel, Variables, rows
from graphrec_jax.models.graphrec import GraphRec
from graphrec_jax.runs.encodings import Encoded
from graphrec_jax.serving.fold_in import fold_in
from graphrec_jax.train.predict import Decoder, Predictor

Mask = NDArray[np.bool_]
Drift = NDArray[np.float64]

_LEAST_RATINGS = 2_000_000  # a smaller graph is encoded in less time than an excerpt compiles
_MOST_SHARE = 0.03  # of the ratings, in an excerpt
_MOST_DRIFT = 1e-3
_HOPS = 2
_PRIOR = 3  # ratings, about, that the model's shrinkage adds to a degree


def refreshed(
    old: Decoder, drift: dict[str, Any], before: Dataset, data: Dataset, vocabulary: Vocabulary
) -> Encoded | None:
    """The encodings for `data`, which `extend` made of `before`. None where all must be new."""
    net: Any = old.net
    if type(net) is not GraphRec or net.has_own_encoder() or len(before) < _LEAST_RATINGS:
        return None
    links = {(len(x.truster) > 0, x.link_strength is None) for x in (before, data)}
    replaced = data.dropped.get("replaced_ratings", 0) - before.dropped.get("replaced_ratings", 0)
    added = slice(len(before) - replaced, None)
    drifts = [np.zeros(len(ids) + 1) for ids in (data.users, data.items)]
    for side, new in zip(("users", "items"), drifts, strict=True):
        kept = np.asarray(drift.get(side, [0]))
        new[: len(kept) - 1], new[-1] = kept[:-1], kept[-1]
    relinked = _relinked(before, data)
    drifts[0][-1] += len(data.rating[added]) / len(data)
    if data.link_strength is not None:  # each link's depends on the others' weights
        drifts[0][-1] += len(relinked) / len(data.truster)
    if drifts[0][-1] > _MOST_DRIFT or len(links) > 1:
        return None

    _spread(drifts, data, added, vocabulary)
    _spread_by_links(drifts[0], data)
    drifts[0][relinked] = 1
    users, items = (each > _MOST_DRIFT for each in drifts)
    followed, whole = np.flatnonzero(users[data.truster]), users.copy()
    whole[data.trustee[followed]] = True  # a user's encoding reads their friends' ratings
    ratings = _touching(data, whole, items)
    if max(len(ratings), len(followed)) > _MOST_SHARE * len(data):
        return None

    part = excerpt(data, ratings, followed, vocabulary, old.mesh)
    if users[part.users].sum() < users.sum():  # somebody is left with no edge, and so has no row
        return None
    new_users, new_items = _encoded(old, part, users[part.users], whole, items)
    drifts[0][users], drifts[1][items] = 0, 0
    return Encoded(
        _with_rows(old.users, new_users, part.users, users, old.mesh),
        _with_rows(old.items, new_items, part.items, items, old.mesh),
        old.variables,
        dict(zip(("users", "items"), map(np.float32, drifts), strict=True)),
    )


def _touching(data: Dataset, users: Mask, items: Mask) -> Rows:
    """The training ratings that these users gave or these items got."""
    found = np.flatnonzero(is_marked(data.user_index, users) | is_marked(data.item_index, items))
    return found if data.part is None else found[data.part[found] == TRAIN]


def _spread(drifts: list[Drift], data: Dataset, added: slice, vocabulary: Vocabulary) -> None:
    """Add the drift that the new ratings cause. Degrees are training's, which errs on its side."""
    ends, rosters = (data.user_index, data.item_index), (vocabulary.users, vocabulary.items)

    def receive(side: int, edges: Any, change: Any) -> None:
        node = ends[side][edges]
        np.add.at(drifts[side], node, change / (rosters[side].of(node).degree + _PRIOR))

    for side in (0, 1):
        receive(side, added, 1)
    sent = [np.zeros(len(each)) for each in drifts]
    for _ in range(_HOPS):
        news = [np.minimum(now, 1) - was for now, was in zip(drifts, sent, strict=True)]
        news = [np.where(each > _MOST_DRIFT, each, 0) for each in news]
        edges = _touching(data, news[0] > 0, news[1] > 0)
        for side in (0, 1):
            receive(1 - side, edges, news[side][ends[side][edges]])
            sent[side] += news[side]


def _spread_by_links(drift: Drift, data: Dataset) -> None:
    """From each user to those who trust them."""
    size = len(drift)
    links = np.flatnonzero((drift > _MOST_DRIFT)[data.trustee])
    received = np.bincount(data.truster[links], drift[data.trustee[links]].clip(max=1), size)
    drift += received / (np.bincount(data.truster, minlength=size) + _PRIOR)


def _relinked(before: Dataset, data: Dataset) -> Indices:
    """The truster of each link that is new, withdrawn or of another weight."""
    if data.truster is before.truster:
        return data.truster[:0]

    def matrix(of: Dataset) -> sparse.csr_array:
        weight = np.ones(len(of.truster), np.float32) if of.link_weight is None else of.link_weight
        return sparse.csr_array((weight, (of.truster, of.trustee)), (len(data.users),) * 2)

    return (matrix(data) != matrix(before)).nonzero()[0]


class _Excerpted(Predictor):
    """Items that lack edges in the excerpt keep the encodings that they had."""

    def __init__(self, net: RatingModel, variables: Variables, graph: Graph) -> None:
        super().__init__(net, variables, graph)
        self.items = _unless_whole(graph.rest[1], self.items)


def _encoded(
    old: Decoder, part: Excerpt, wanted: Mask, users: Mask, items: Mask
) -> tuple[Encodings, Encodings]:
    """`users` and `items` have all their ratings in `part`. `wanted` users have their links too."""

    def rest(side: Encodings, nodes: Indices, is_whole: Mask) -> Encodings:
        found: Encodings = _rows(side, put(nodes, old.mesh, WHOLE))
        return found | {"is_whole": put(is_whole[nodes], old.mesh, WHOLE)}

    graph = part.graph.replace(
        rest=(rest(old.users, part.users, users), rest(old.items, part.items, items))
    )
    predictor = _Excerpted(old.net, old.variables, graph)
    fold_in(predictor, graph, wanted)
    return predictor.users, predictor.items


_rows = jax.jit(rows)


@jax.jit
def _unless_whole(old: Encodings, new: Encodings) -> Encodings:
    return {name: jnp.where(old["is_whole"], x.T, old[name].T).T for name, x in new.items()}


def _with_rows(old: Encodings, new: Encodings, nodes: Indices, taken: Mask, mesh: Any) -> Any:
    size = max(len(old["encoding"]), round_up(len(taken), device_count(mesh)))
    return _scattered(size, old, new, put(np.where(taken[nodes], nodes, size), mesh, WHOLE))


@partial(jax.jit, static_argnums=0)
def _scattered(size: int, old: Encodings, new: Encodings, index: jax.Array) -> Encodings:
    """New rows start as the last, which is that of a node with no edges."""

    def scattered(table: jax.Array, some: jax.Array) -> jax.Array:
        growth = [(0, size - len(table))] + [(0, 0)] * (table.ndim - 1)
        return jnp.pad(table, growth, "edge").at[index].set(some, mode="drop")

    found: Encodings = jax.tree.map(scattered, old, new)
    return found
