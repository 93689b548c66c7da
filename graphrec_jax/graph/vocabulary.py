"""What trained weights are tied to: the rating scale, and which id has which embedding."""

import zlib
from typing import Any

import jax
import numpy as np
from flax import struct
from numpy.typing import NDArray

from graphrec_jax.graph.scale import Scale
from graphrec_jax.graph.segments import round_up

FREQUENT = 3  # training ratings that make a node frequent


class Roster(struct.PyTreeNode):
    """The users or the items, as they stood in training.

    Embedding tables list the most rated nodes first, so a table for the frequent nodes alone is
    a short one. On sparse data that is a small share of all nodes.
    """

    degree: jax.Array  # float32 [rows]: training ratings, masked or not
    rank: jax.Array  # int32 [rows]: the row in an embedding table
    mark: str = struct.field(pytree_node=False)  # tells apart rosters with other degrees
    rated: int = struct.field(pytree_node=False)  # table rows that hold all nodes with a rating
    frequent: int = struct.field(pytree_node=False)  # table rows that hold all frequent nodes

    def with_rows(self, rows: int) -> "Roster":
        """The same roster for a graph with more nodes. The new ones have no embedding."""
        grow = (0, max(0, rows - len(self.degree)))
        degree, rank = (jax.device_put(np.pad(x, grow)[:rows]) for x in (self.degree, self.rank))
        return self.replace(degree=degree, rank=rank)

    def rows(self, nodes: NDArray[np.integer]) -> "Roster":
        """The roster of some nodes, `[rows]`, on the host."""
        return jax.tree.map(lambda x: np.asarray(x)[nodes], self)


class Vocabulary(struct.PyTreeNode):
    scale: Scale
    users: Roster
    items: Roster


def make_roster(degree: NDArray[np.integer]) -> Roster:
    """The roster of nodes with these degrees, `[rows]`."""
    rank = np.empty(len(degree), np.int32)
    rank[np.argsort(-degree, kind="stable")] = np.arange(len(degree))
    checksum = zlib.crc32(np.trim_zeros(degree, "b").astype("<i4").tobytes())
    return Roster(
        degree=jax.device_put(degree.astype(np.float32)),
        rank=jax.device_put(rank),
        mark=f"of {degree.sum(dtype=np.int64)} ratings, degrees {checksum:08x}",
        rated=round_up(int((degree > 0).sum())),
        frequent=round_up(int((degree >= FREQUENT).sum())),
    )


def unmarked(graph: Any) -> Any:
    """For code that made the weights itself: splits of one size then share a compiled program."""

    def is_roster(part: Any) -> bool:
        return isinstance(part, Roster)

    return jax.tree.map(
        lambda x: x.replace(mark="") if is_roster(x) else x, graph, is_leaf=is_roster
    )
