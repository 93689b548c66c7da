"""Neighbour sets as padded, fixed-shape arrays.

Each node's neighbours are cut into rows of one width, called tiles, and tiles are stacked into
blocks. A node owns as many consecutive tiles as it needs, so no neighbour is dropped, and a hub
pads nobody else.

The padding contract: every index in every slot is in bounds, owners never decrease, and a slot
counts only where `mask` is true. What any other slot holds changes no result.
"""

from typing import Any

import jax
import numpy as np
from flax import struct
from jax.sharding import Mesh
from numpy.typing import NDArray

from graphrec_jax.errors import InputError
from graphrec_jax.graph.mesh import device_count, put

_WIDTHS = (1, 2, 4, 8, 16)
_TILE_COST = 2  # what a tile costs beyond its slots, in slots
# A CPU wants a block's rows to stay in its cache; an accelerator wants few kernel launches.
_CPU_BLOCK_SLOTS = 1 << 14
_ACCELERATOR_BLOCK_SLOTS = 1 << 21
_MAX_SLOTS = np.iinfo(np.int32).max


class Segments(struct.PyTreeNode):
    """One relation: for each owner node, the set of its neighbours."""

    owner: jax.Array  # int32 [blocks, tiles]
    neighbour: jax.Array  # int32 [blocks, tiles, width]: the node at the other end
    source: jax.Array  # int32 [blocks, tiles, width]: the row of the message that it sends
    rating: Any  # float32 [blocks, tiles, width]; None for links and factors
    edge: Any  # int32 [blocks, tiles, width]: the number of the rating
    mask: jax.Array  # bool [blocks, tiles, width]
    owners: int = struct.field(pytree_node=False)  # rows in a per-owner array


def round_up(size: int, devices: int = 1) -> int:
    """`size`, plus at most about 6%, so that similar graphs share one compiled program."""
    step = max(8, 1 << max(0, size.bit_length() - 5))
    return next_multiple(next_multiple(max(1, size), step), devices)


def next_multiple(size: int, of: int) -> int:
    return -(-size // of) * of


def block_shape(
    rows: int, width: int, devices: int, block_slots: int | None = None
) -> tuple[int, int]:
    """(blocks, rows in each) that hold `rows` rows, with as many blocks for each device."""
    if block_slots is None:
        on_cpu = jax.default_backend() == "cpu"
        block_slots = _CPU_BLOCK_SLOTS if on_cpu else _ACCELERATOR_BLOCK_SLOTS
    blocks = next_multiple(-(-max(1, rows) * width // block_slots), devices)
    return blocks, next_multiple(-(-max(1, rows) // blocks), 8)


def build_segments(
    degree: NDArray[np.integer],  # [owners]
    neighbour: NDArray[np.int32],  # [edges], grouped by owner
    source: NDArray[np.int32] | None = None,  # [edges]; by default the neighbour
    rating: NDArray[np.float32] | None = None,  # [edges]
    edge: NDArray[np.int32] | None = None,  # [edges]
    *,
    width: int | None,
    block_slots: int | None,
    mesh: Mesh | None,
) -> Segments:
    """Lay out edges that are sorted by owner. With no `width`, the degrees choose it."""
    degree = degree.astype(np.int64)
    if width is None:
        width = min(_WIDTHS, key=lambda w: int((-(-degree // w)).sum()) * (w + _TILE_COST))
    tiles_of = -(-degree // width)
    used = int(tiles_of.sum())
    blocks, tiles = block_shape(round_up(used), width, device_count(mesh), block_slots)
    if blocks * tiles * width > _MAX_SLOTS:
        raise InputError(f"{len(neighbour):,} edges need more slots than a 32-bit index can number")

    owner = np.full(blocks * tiles, len(degree) - 1, np.int32)
    owner[:used] = np.repeat(np.arange(len(degree), dtype=np.int32), tiles_of)
    filled = np.zeros(blocks * tiles, np.int32)
    filled[:used] = width
    has_edges = degree > 0
    filled[np.cumsum(tiles_of)[has_edges] - 1] = (degree[has_edges] - 1) % width + 1
    mask = (np.arange(width, dtype=np.int32) < filled[:, None]).reshape(blocks, tiles, width)

    def slots(values: NDArray[Any]) -> jax.Array:
        padded = np.zeros(mask.shape, np.float32 if values is rating else np.int32)
        padded[mask] = values
        return put(padded, mesh)

    neighbours = slots(neighbour)
    return Segments(
        owner=put(owner.reshape(blocks, tiles), mesh),
        neighbour=neighbours,
        source=neighbours if source is None else slots(source),
        rating=None if rating is None else slots(rating),
        edge=None if edge is None else slots(edge),
        mask=put(mask, mesh),
        owners=len(degree),
    )
