"""Users sorted into blocks of a few shapes, so that a large graph pads no small one."""

from typing import NamedTuple

import numpy as np

from graphrec_jax.models.centrality.device import Block
from graphrec_jax.models.centrality.graphs import Graphs
from graphrec_jax.models.centrality.histories import Integers

BLOCK_CELLS = 2**19  # users × items × factors in a block
# A larger graph is nearly all zeros, and its sums are too long for float32 to call a close vote.
MAX_ITEMS, MAX_FACTORS = 2048, 512


class Shape(NamedTuple):
    users: int
    items: int
    factors: int
    levels: int


def plan(graphs: Graphs, cells: int = BLOCK_CELLS) -> tuple[list[tuple[Integers, Shape]], Integers]:
    """The users and shape of each block, and the users too large for one."""
    fits = (graphs.histories.count <= MAX_ITEMS) & (graphs.nodes <= MAX_FACTORS)
    users = np.flatnonzero(fits & (graphs.nodes > 0))
    widest = -(-graphs.factors.shape[1] // 8) * 8
    heights = _round_up(graphs.histories.count[users], 32)
    widths = _round_up(graphs.nodes[users], 64)
    # Few graphs are far taller than wide, or wider than tall: padding them costs less than
    # compiling shapes of their own.
    widths = np.minimum(np.where(heights < 512, widths, np.maximum(widths, 128)), widest)
    heights = np.where(widths <= 64, heights, np.maximum(heights, 256))
    blocks = []
    for items in np.unique(heights).tolist():
        for factors in np.unique(widths[heights == items]).tolist():
            alike = users[(heights == items) & (widths == factors)]
            rows = int(_round_up(cells / (items * factors), 1))
            shape = Shape(rows, items, factors, int(_round_up(graphs.levels[alike].max(), 8)))
            blocks += [(alike[at : at + rows], shape) for at in range(0, len(alike), rows)]
    return blocks, np.flatnonzero(~fits & (graphs.nodes > 0))


def fill(graphs: Graphs, users: Integers, shape: Shape) -> Block:
    """A block whose first rows are these users' graphs."""
    edges, level, value = graphs.select(users, *shape)
    user, item = np.divmod(np.arange(edges.shape[0], dtype=np.int32), shape.items)
    cell = np.repeat(user * shape.factors * shape.items + item, np.diff(edges.indptr))
    incidence = np.zeros((shape.users, shape.factors, shape.items), bool)
    incidence.put(cell + edges.indices * shape.items, True)
    return Block(incidence, level, value)


def _round_up(size: Integers | float, least: int) -> Integers:
    """To a power of two."""
    return 1 << np.ceil(np.log2(np.maximum(size, least))).astype(np.int64)
