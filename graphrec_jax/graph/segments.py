"""Neighbour sets as padded, fixed-shape arrays.

Each node's neighbours are cut into rows of one width, called tiles, and tiles are stacked into
blocks. A node owns as many consecutive tiles as it needs, so no neighbour is dropped, and a hub
pads nobody else.

The padding contract: every index in every slot is in bounds, owners never decrease, and a slot
counts only where `mask` is true. What an unmasked slot points at changes no result.
"""

import jax
import numpy as np
from flax import struct
from numpy.typing import NDArray

from graphrec_jax.errors import InputError

_WIDTHS = (1, 2, 4, 8, 16)
_TILE_COST = 2  # what a tile costs beyond its slots, in slots
_MAX_SLOTS = np.iinfo(np.int32).max


class Segments(struct.PyTreeNode):
    """One relation: for each owner node, the set of its neighbours."""

    owner: jax.Array  # int32 [blocks, tiles]
    neighbour: jax.Array  # int32 [blocks, tiles, width]: the node at the other end
    source: jax.Array  # int32 [blocks, tiles, width]: the row of the message that it sends
    edge: jax.Array  # int32 [blocks, tiles, width]: the number of its rating or link
    mask: jax.Array  # bool [blocks, tiles, width]
    owners: int = struct.field(pytree_node=False)  # rows in a per-owner array


def round_up(size: int, multiple: int = 8) -> int:
    """`size`, plus at most about 6%, so that similar graphs share one compiled program."""
    step = max(multiple, 1 << max(0, size.bit_length() - 5))
    return max(1, -(-size // step)) * step


def build_segments(
    degree: NDArray[np.integer],  # [owners]
    neighbour: NDArray[np.int32],  # [edges], grouped by owner
    source: NDArray[np.int32],  # [edges]
    edge: NDArray[np.int32],  # [edges]
    *,
    width: int | None,
    block_slots: int,
) -> Segments:
    """Lay out edges that are sorted by owner. With no `width`, the degrees choose it."""
    degree = degree.astype(np.int64)
    if width is None:
        width = min(_WIDTHS, key=lambda w: int((-(-degree // w)).sum()) * (w + _TILE_COST))
    tiles_of = -(-degree // width)
    used = int(tiles_of.sum())
    room = round_up(used)
    blocks = -(-room * width // block_slots)
    tiles = -(-room // (blocks * 8)) * 8
    if blocks * tiles * width > _MAX_SLOTS:
        raise InputError(f"{len(edge):,} edges need more slots than a 32-bit index can number")

    owner = np.full(blocks * tiles, len(degree) - 1, np.int32)
    owner[:used] = np.repeat(np.arange(len(degree), dtype=np.int32), tiles_of)
    filled = np.zeros(blocks * tiles, np.int32)
    filled[:used] = width
    has_edges = degree > 0
    filled[np.cumsum(tiles_of)[has_edges] - 1] = (degree[has_edges] - 1) % width + 1
    mask = (np.arange(width, dtype=np.int32) < filled[:, None]).reshape(blocks, tiles, width)

    def slots(values: NDArray[np.int32]) -> jax.Array:
        padded = np.zeros(mask.shape, np.int32)
        padded[mask] = values
        return jax.device_put(padded)

    neighbours = slots(neighbour)
    return Segments(
        owner=jax.device_put(owner.reshape(blocks, tiles)),
        neighbour=neighbours,
        source=neighbours if source is neighbour else slots(source),
        edge=slots(edge),
        mask=jax.device_put(mask),
        owners=len(degree),
    )
