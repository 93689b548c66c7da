"""What trained weights are tied to: the rating scale, and which id has which embedding."""

import zlib
from typing import Any

import jax
import numpy as np
from flax import struct
from numpy.typing import NDArray

from graphrec_jax.data.ids import Ids
from graphrec_jax.errors import InputError
from graphrec_jax.graph.scale import Scale
from graphrec_jax.graph.segments import round_up

FREQUENT = 3  # training ratings that make a node frequent
NOBODY = np.iinfo(np.int32).max


class Roster(struct.PyTreeNode):
    """The users or the items, as they stood in training.

    Embedding tables list the most rated nodes first, so a table for the frequent nodes alone is
    a short one. On sparse data that is a small share of all nodes.
    """

    degree: jax.Array  # float32 [rows]: training ratings, masked or not
    rank: jax.Array  # int32 [rows]: the row in an embedding table
    node: jax.Array  # int32 [table rows]: the way back, or NOBODY
    ratings: int = struct.field(pytree_node=False)  # the sum of the degrees
    rated: int = struct.field(pytree_node=False)  # table rows that hold all nodes with a rating
    frequent: int = struct.field(pytree_node=False)  # table rows that hold all frequent nodes
    # Checksums of the degrees, and of the ids that the rows stand for. None checks nothing.
    degrees: int | None = struct.field(pytree_node=False, default=None)
    ids: tuple[int, int] | None = struct.field(pytree_node=False, default=None)

    @property
    def mark(self) -> str:
        """What weights remember of their roster. Two marks agree if one starts with the other."""
        checksum = "" if self.degrees is None else f", degrees {self.degrees:08x}"
        return f"of {self.ratings} ratings{checksum}"

    def grown(self, ids: Ids, rows: int) -> Roster:
        """The same roster for a graph with more nodes. The new ones have no embedding."""
        if self.ids is not None and ids.checksum(self.ids[0]) != self.ids:
            raise InputError(
                "this data numbers its ids in another way than the vocabulary's did; add the new "
                "rows to that data with extend(data, ratings, trust)"
            )
        grow = (0, max(0, rows - len(self.degree)))
        degree, rank = (jax.device_put(np.pad(x, grow)[:rows]) for x in (self.degree, self.rank))
        return self.replace(degree=degree, rank=rank, ids=self.ids or ids.checksum())

    def shares(self) -> NDArray[np.float32]:
        """Each frequent node's share of those nodes' ratings, by rank, `[frequent]`."""
        degree, share = np.asarray(self.degree), np.zeros(self.frequent, np.float32)
        nodes = np.flatnonzero(degree >= FREQUENT)
        share[np.asarray(self.rank)[nodes]] = degree[nodes] / degree[nodes].sum(dtype=float)
        return share

    def of(self, nodes: NDArray[np.integer]) -> Roster:
        """The roster of some nodes, to encode with. One out of range has no embedding."""
        degree, rank = (np.asarray(x).take(nodes, mode="clip") for x in (self.degree, self.rank))
        return self.replace(degree=degree * ((nodes >= 0) & (nodes < len(self.degree))), rank=rank)

    def merged(self, nodes: NDArray[np.integer], row: NDArray[np.int32]) -> Roster:
        """The roster of the rows for which `nodes` stand, where each node is now in its `row`."""
        degree, rank, node = map(np.asarray, (self.degree, self.rank, self.node))
        node = np.where(node < len(row), row[np.minimum(node, len(row) - 1)], NOBODY)
        return self.replace(degree=degree[nodes], rank=rank[nodes], node=node.astype(np.int32))


class Vocabulary(struct.PyTreeNode):
    scale: Scale
    users: Roster
    items: Roster


def make_roster(degree: NDArray[np.integer]) -> Roster:
    """The roster of nodes with these degrees, `[rows]`."""
    order, rated = np.argsort(-degree, kind="stable"), int((degree > 0).sum())
    rank = np.empty(len(degree), np.int32)
    rank[order] = np.arange(len(degree))
    node, padding = order[:rated].astype(np.int32), (0, round_up(rated) - rated)
    return Roster(
        degree=jax.device_put(degree.astype(np.float32)),
        rank=jax.device_put(rank),
        node=jax.device_put(np.pad(node, padding, constant_values=NOBODY)),
        ratings=int(degree.sum(dtype=np.int64)),
        rated=round_up(rated),
        frequent=round_up(int((degree >= FREQUENT).sum())),
        degrees=zlib.crc32(np.trim_zeros(degree, "b").astype("<i4").tobytes()),
    )


def unmarked[Tree](graph: Tree) -> Tree:
    """`graph` without the checksums that tell it from another split of the same size.

    Such splits then stack, and share a compiled program. Each must be given its own weights.
    """

    def is_roster(part: Any) -> bool:
        return isinstance(part, Roster)

    return jax.tree.map(
        lambda x: x.replace(degrees=None, ids=None) if is_roster(x) else x, graph, is_leaf=is_roster
    )
