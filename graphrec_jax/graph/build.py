"""`Dataset` to `Graph`, by counting sorts: no Python loop over nodes or edges.

A host sorts all the ratings, in 18 bytes each, and then lays out only its own devices' blocks.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.data.dataset import Dataset, Indices
from graphrec_jax.errors import InputError
from graphrec_jax.graph.graph import Condensed, Graph, Opinions, Ratings, Senders
from graphrec_jax.graph.merge import merge_items
from graphrec_jax.graph.mesh import WHOLE, device_count, put, put_shares
from graphrec_jax.graph.scale import find_scale
from graphrec_jax.graph.segments import Segments, build_segments, next_multiple, round_up
from graphrec_jax.graph.vocabulary import FREQUENT, Roster, Vocabulary, make_roster


def build_graph(
    data: Dataset,
    *,
    vocabulary: Vocabulary | None = None,
    width: int | None = None,
    block_slots: int | None = None,
    mesh: Mesh | None = None,
    for_training: bool = True,
) -> Graph:
    """Lay out the ratings and links of `data`. The order of its rows changes nothing.

    Args:
        data: the training ratings. Everything in the graph is visible to the model.
        vocabulary: that of the graph which a model was trained on, so that its weights fit this
            one too. `data` must then number the old ids as before, as `extend` does.
        width: neighbours in a tile. By default each relation's degrees choose it.
        block_slots: edges in a block, which bounds the aggregation's memory. By default the
            platform chooses it. Neither this nor `width` changes a result.
        mesh: the devices to divide the graph among, from `device_mesh`. By default, one.
        for_training: False leaves out a second layout, which only makes gradients faster.
    """
    if len(data) == 0:
        raise InputError("there are no ratings to build a graph from")
    lay_out = partial(
        build_segments, width=width, block_slots=block_slots, mesh=mesh, for_training=for_training
    )
    devices = device_count(mesh)
    user_rows, item_rows = (round_up(len(ids) + 1, devices) for ids in (data.users, data.items))

    by_user = _by_row(data.user_index, data.item_index, data.rating, (user_rows, item_rows))
    user_degree, item, rating = (
        np.diff(by_user.indptr),
        by_user.indices.astype(np.int32, copy=False),
        by_user.data,
    )
    edge = partial(_numbers, len(data))
    by_item = sparse.csr_array((edge(slice(None)), item, by_user.indptr), by_user.shape).tocsc()
    item_degree = np.diff(by_item.indptr)

    if vocabulary is None:
        scale = find_scale(rating)
        users = make_roster(user_degree).replace(ids=data.users.checksum())
        items = make_roster(item_degree).replace(ids=data.items.checksum())
    else:
        vocabulary = jax.device_get(vocabulary)  # it may be on other devices than `mesh`
        scale = vocabulary.scale
        users = vocabulary.users.grown(data.users, user_rows)
        items = vocabulary.items.grown(data.items, item_rows)

    level, levels = scale.level_of(rating), np.asarray(scale.levels)
    item_opinions, item_source = opinions_of(item, level, items, levels, mesh)
    user_opinions, user_source = opinions_of(
        by_item.indices, level[by_item.data], users, levels, mesh
    )

    def rated(row: Callable[[slice], Indices], source: Indices, *columns: Any) -> Segments:
        return lay_out(user_degree, row, lambda some: source[row(some), level[some]], *columns)

    def raters(columns: sparse.csc_array, hidden_by: Any) -> Segments:
        user, edge = columns.indices, columns.data
        return lay_out(
            np.diff(columns.indptr),
            user,
            lambda some: user_source[user[some], level[edge[some]]],
            lambda some: rating[edge[some]],
            hidden_by,
        )

    def plain(
        owner: Indices, neighbour: Indices, shape: tuple[int, int], weight: Any = None
    ) -> Segments | None:
        if len(owner) == 0:
            return None
        values = np.ones(len(owner), np.float32) if weight is None else weight
        edges = _by_row(owner, neighbour, values, shape)
        weight = None if weight is None else edges.data
        return lay_out(np.diff(edges.indptr), edges.indices, weight=weight)

    def condensed() -> Condensed | None:
        merged = merge_items(by_item, rating, items, devices)
        if merged is None:
            return None
        kept, roster = by_item[:, merged.items], items.merged(merged.items, merged.row)
        opinions, source = opinions_of(merged.row[item], level, roster, levels, mesh)
        by_row = rated(lambda some: merged.row[item[some]], source)

        def hidden_by(some: slice) -> Indices:
            edge = kept.data[some]
            return np.where(merged.edge[item[edge]] == edge, len(data), edge)

        return Condensed(
            row=put(merged.row, mesh),
            edge=put(merged.edge, mesh),
            neighbour=by_row.neighbour,
            source=by_row.source,
            by_source=by_row.by_source,
            raters=raters(kept, hidden_by),
            opinions=opinions,
            roster=jax.tree.map(lambda x: put(x, mesh, WHOLE), roster),
        )

    def user(some: slice) -> Indices:
        counts = np.diff(by_user.indptr.clip(some.start, some.stop))
        return np.repeat(np.arange(user_rows, dtype=np.int32), counts)

    def padded(column: Callable[[slice], NDArray[Any]]) -> jax.Array:
        def share(some: slice) -> NDArray[Any]:
            values = column(some)
            return np.pad(values, (0, some.stop - some.start - len(values)))

        return put_shares((next_multiple(len(data), devices),), share, mesh)

    return Graph(
        rated=rated(item.__getitem__, item_source, rating, edge),
        raters=raters(by_item, by_item.data),
        trusted=plain(data.truster, data.trustee, (user_rows, user_rows), data.link_strength),
        described=plain(data.factor_item, data.factor_index, (item_rows, len(data.factors))),
        item_opinions=item_opinions,
        user_opinions=user_opinions,
        condensed=condensed(),
        padded_ratings=Ratings(*map(padded, (user, item.__getitem__, rating.__getitem__))),
        vocabulary=jax.tree.map(lambda x: put(x, mesh, WHOLE), Vocabulary(scale, users, items)),
        count=put(np.float32(len(data)), mesh, WHOLE),
        mean=put(np.float32(rating.mean(dtype=np.float64)), mesh, WHOLE),
        factors=len(data.factors),
        size=len(data),
    )


def _numbers(count: int, some: slice) -> Indices:
    return np.arange(*some.indices(count), dtype=np.int32)


def _by_row(
    row: Indices, column: Indices, value: NDArray[np.float32], shape: tuple[int, int]
) -> sparse.csr_array:
    """Sort by row, then column. Going through the transpose makes both passes counting sorts."""
    matrix = sparse.coo_array((value, (row, column)), shape)
    matrix.has_canonical_format = True  # skips a comparison sort that looks for repeats
    by_row = matrix.tocsc().tocsr()
    if not by_row.has_canonical_format:
        raise InputError("a rating or link occurs twice in the Dataset; `load` removes repeats")
    return by_row


def opinions_of(
    node: Indices,
    level: NDArray[np.int8],
    roster: Roster,
    values: NDArray[np.float32],
    mesh: Mesh | None,
    room: int = 0,
) -> tuple[Opinions, NDArray[np.int32]]:
    """The (node, level) pairs, frequent nodes' first, and their numbers, `[rows, levels]`."""
    levels = len(values)
    occurs = np.zeros(len(roster.degree) * levels, bool)
    occurs.reshape(-1, levels)[node, level] = True
    pairs = np.flatnonzero(occurs)
    is_frequent = np.asarray(roster.degree)[pairs // levels] >= FREQUENT
    pairs = np.concatenate([pairs[is_frequent], pairs[~is_frequent]])
    number = np.zeros(len(occurs), np.int32)
    number[pairs] = np.arange(len(pairs))

    def padded(pairs: NDArray[np.intp]) -> tuple[Indices, Indices]:
        padding = (room or round_up(len(pairs) + 1, device_count(mesh))) - len(pairs)
        pairs = np.pad(pairs, (0, padding), constant_values=len(occurs) - 1)  # the unknown node's
        return (pairs // levels).astype(np.int32), (pairs % levels).astype(np.int32)

    count = int(is_frequent.sum())
    sender, sent = padded(pairs[:count])
    rank = np.minimum(np.asarray(roster.rank)[sender], roster.frequent - 1)
    by_rank = np.full((roster.frequent, levels), len(sender) - 1, np.int32)
    by_rank[rank[:count], sent[:count]] = np.arange(count)
    weight = ((np.asarray(roster.degree)[sender] + 1) / 50) ** -0.25
    senders = Senders(
        count=put(np.int32(count), mesh, WHOLE),
        node=put(sender, mesh),
        value=put(values[sent], mesh),
        weight=put(weight, mesh),
        rank=put(rank, mesh),
        share=put(roster.shares(), mesh, WHOLE),
        by_rank=put(by_rank, mesh, WHOLE),
    )
    nodes, their_levels = (put(x, mesh) for x in padded(pairs))
    return Opinions(nodes, their_levels, senders), number.reshape(-1, levels)
