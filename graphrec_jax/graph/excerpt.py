"""A few edges of a large graph, as a graph of their own. All its sizes follow from one number."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray

from graphrec_jax.data.dataset import Dataset, Indices
from graphrec_jax.graph.build import opinions_of
from graphrec_jax.graph.graph import Graph, Opinions, Ratings
from graphrec_jax.graph.mesh import WHOLE, device_count, put
from graphrec_jax.graph.segments import Segments, round_up
from graphrec_jax.graph.vocabulary import Roster, Vocabulary

Rows = NDArray[np.intp]

_LEAST_ROOM = 1 << 16  # few sizes, as each is a program


class Excerpt(NamedTuple):
    graph: Graph
    users: Indices  # [room]: the node of the large graph in each row; -1 for padding
    items: Indices  # the same


def excerpt(
    data: Dataset, ratings: Rows, links: Rows, vocabulary: Vocabulary, mesh: Mesh | None
) -> Excerpt:
    """These rows of the ratings and links, with their items' factors, for the trained weights."""
    ratings = ratings[np.lexsort((data.item_index[ratings], data.user_index[ratings]))]
    ends = data.user_index[ratings], data.truster[links], data.trustee[links]
    users, user = np.unique(np.concatenate(ends), return_inverse=True)
    user, truster, trustee = np.split(user, np.cumsum([len(ratings), len(links)]))
    items, item = np.unique(data.item_index[ratings], return_inverse=True)
    tags = np.flatnonzero(np.isin(data.factor_item, items))
    rating, devices, room = data.rating[ratings], device_count(mesh), _LEAST_ROOM
    while room <= max(len(ratings), len(links), len(users), len(tags)):
        room *= 2
    room = round_up(room, devices)

    def padded(values: NDArray[Any], padding: int = 0) -> NDArray[Any]:
        values = values.astype(np.int32) if values.dtype.kind == "i" else values
        return np.pad(values, (0, room - len(values)), constant_values=padding)

    def relation(owner: Any, neighbour: Any, source: Any, **columns: Any) -> Segments:
        order = np.argsort(owner, kind="stable")
        columns |= {"neighbour": neighbour, "source": source, "mask": np.ones(len(owner), bool)}
        slots: dict[str, Any] = {"rating": None, "edge": None} | {
            name: put(padded(column[order]).reshape(devices, -1, 1), mesh)
            for name, column in columns.items()
            if column is not None
        }
        owner = put(padded(owner[order], room - 1).reshape(devices, -1), mesh)
        return Segments(owner, by_source=None, owners=room, **slots)

    scale = vocabulary.scale
    level, levels = scale.level_of(rating), np.asarray(scale.levels)

    def side(whole: Roster, nodes: Indices, node: Any) -> tuple[Roster, Opinions, Indices]:
        roster = whole.of(padded(nodes, -1))
        opinions, source = opinions_of(node, level, roster, levels, mesh, room)
        senders = opinions.senders.replace(share=put(whole.shares(), mesh, WHOLE))
        return roster, opinions.replace(senders=senders), source[node, level]

    user_roster, user_opinions, from_user = side(vocabulary.users, users, user)
    item_roster, item_opinions, from_item = side(vocabulary.items, items, item)
    edge, factor = np.arange(len(ratings)), data.factor_index[tags]
    weight = None if data.link_strength is None else data.link_strength[links]
    described = relation(items.searchsorted(data.factor_item[tags]), factor, factor)
    graph = Graph(
        rated=relation(user, item, from_item, rating=rating, edge=edge),
        raters=relation(item, user, from_user, rating=rating, edge=edge),
        trusted=relation(truster, trustee, trustee, weight=weight) if len(data.truster) else None,
        described=described if len(data.factor_item) else None,
        item_opinions=item_opinions,
        user_opinions=user_opinions,
        condensed=None,
        padded_ratings=Ratings(*(put(padded(x), mesh) for x in (user, item, rating))),
        vocabulary=jax.tree.map(
            lambda x: put(x, mesh, WHOLE), Vocabulary(scale, user_roster, item_roster)
        ),
        count=put(np.float32(len(ratings)), mesh, WHOLE),
        mean=put(rating.sum() / np.float32(max(1, len(rating))), mesh, WHOLE),
        factors=len(data.factors),
        size=len(ratings),
    )
    return Excerpt(graph, padded(users, -1), padded(items, -1))
