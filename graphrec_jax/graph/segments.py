"""Neighbour sets as padded, fixed-shape arrays.

Each node's neighbours are cut into rows of one width, called tiles, and tiles are stacked into
blocks. A node owns as many consecutive tiles as it needs, so no neighbour is dropped, and a hub
pads nobody else.

The padding contract: every index in every slot is in bounds, owners never decrease, and a slot
counts only where `mask` is true. What any other slot holds changes no result.
"""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
from flax import struct
from jax.sharding import Mesh
from numpy.typing import NDArray
lazy from scipy import sparse

from graphrec_jax.errors import InputError
from graphrec_jax.graph.mesh import device_count, put, put_shares

_WIDTHS = (1, 2, 4, 8, 16)
# What a tile costs beyond its slots, in slots. An accelerator reads about as many indices for each.
_CPU_TILE_COST, _ACCELERATOR_TILE_COST = 2, 1
# A CPU wants a block's rows to stay in its cache; an accelerator wants few kernel launches.
_CPU_BLOCK_SLOTS = 1 << 14
_ACCELERATOR_BLOCK_SLOTS = 1 << 21
_LANES = 128  # a TPU lays arrays out in tiles of 8 by 128
_MAX_SLOTS = np.iinfo(np.int32).max

# A value for each edge: all of them, or a function that works out those of a run of edges.
Column = NDArray[Any] | Callable[[slice], NDArray[Any]]


class BySource(struct.PyTreeNode):
    """The same edges with one source to a tile, in blocks and a width of their own."""

    owner: jax.Array  # int32 [blocks, tiles, width]
    source: jax.Array  # int32 [blocks, tiles]
    slot: jax.Array  # int32 [blocks, tiles, width]: the edge's place in `Segments`; -1 for padding


def derived[Struct: type](name: str, *origins: str) -> Callable[[Struct], Struct]:
    """Make a struct's `replace` drop the field `name` when one that it was made from changes."""

    def replace(self: Any, **changes: Any) -> Any:
        stale = {name: None} if changes.keys() & set(origins) else {}
        return dataclasses.replace(self, **stale | changes)

    def decorate(cls: Any) -> Any:
        cls.replace = replace
        return cls

    return decorate


@derived("by_source", "owner", "source")
class Segments(struct.PyTreeNode):
    """One relation: for each owner node, the set of its neighbours."""

    owner: jax.Array  # int32 [blocks, tiles]
    neighbour: jax.Array  # int32 [blocks, tiles, width]: the node at the other end
    source: jax.Array  # int32 [blocks, tiles, width]: the row of the message that it sends
    rating: Any  # float32 [blocks, tiles, width]; None for links and factors
    edge: Any  # int32 [blocks, tiles, width]: the number of the rating
    mask: jax.Array  # bool [blocks, tiles, width]
    # A CPU gathers rows faster than it adds to them, so its gradients walk this layout.
    by_source: BySource | None
    owners: int = struct.field(pytree_node=False)  # rows in a per-owner array
    # float32 [blocks, tiles, width]: how many times each edge counts; None where all count once
    weight: Any = None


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
    size = -(-max(1, rows) // blocks)
    size = next_multiple(size, _LANES if size >= 4 * _LANES else 8)
    return next_multiple(-(-max(1, rows) // size), devices), size


def build_segments(
    degree: NDArray[np.integer],  # [owners]
    neighbour: Column,  # grouped by owner
    source: Column | None = None,  # by default the neighbour
    rating: Column | None = None,
    edge: Column | None = None,
    weight: Column | None = None,
    *,
    width: int | None,
    block_slots: int | None,
    mesh: Mesh | None,
    for_training: bool,
) -> Segments:
    """Lay out the blocks of this host's devices. With no `width`, the degrees choose it."""
    owner, filled, shape = _cut(degree, width, device_count(mesh), block_slots)
    starts = np.r_[0, filled.sum(1).cumsum()]  # each block's first edge
    mask = cache(lambda blocks: _mask(filled[blocks], shape[2]))

    def slots(column: Column) -> jax.Array:
        def share(blocks: slice) -> NDArray[Any]:
            edges = slice(starts[blocks.start], starts[blocks.stop])
            values = column(edges) if callable(column) else column[edges]
            return _spread(values, mask(blocks))

        return put_shares(shape, share, mesh)

    neighbours, masks, by_source = slots(neighbour), put_shares(shape, mask, mesh), None
    sources = neighbours if source is None else slots(source)
    if for_training and mesh is None and jax.default_backend() == "cpu":
        by_source = _by_source(degree, np.asarray(sources), np.asarray(masks), width, block_slots)
    return Segments(
        owner=put(owner, mesh),
        neighbour=neighbours,
        source=sources,
        rating=None if rating is None else slots(rating),
        edge=None if edge is None else slots(edge),
        mask=masks,
        by_source=by_source,
        owners=len(degree),
        weight=None if weight is None else slots(weight),
    )


def _best_width(degree: NDArray[np.integer]) -> int:
    cost = _CPU_TILE_COST if jax.default_backend() == "cpu" else _ACCELERATOR_TILE_COST
    return min(_WIDTHS, key=lambda w: int((-(-degree // w)).sum(dtype=np.int64)) * (w + cost))


def _cut(
    degree: NDArray[np.integer], width: int | None, devices: int, block_slots: int | None
) -> tuple[NDArray[np.int32], NDArray[np.int32], tuple[int, int, int]]:
    """Sets of these sizes as tiles: each one's set and filled slots, `[blocks, tiles]`."""
    width = width or _best_width(degree)
    tiles_of, has_edges = -(-degree // width), degree > 0
    used = int(tiles_of.sum(dtype=np.int64))
    blocks, tiles = block_shape(round_up(used), width, devices, block_slots)
    if blocks * tiles * width > _MAX_SLOTS:
        raise InputError(f"{degree.sum():,} edges need more slots than a 32-bit index can number")
    filled = np.zeros(blocks * tiles, np.int32)
    filled[:used] = width
    filled[np.cumsum(tiles_of)[has_edges] - 1] = (degree[has_edges] - 1) % width + 1
    tiles_of[-1] += len(filled) - used
    owner = np.repeat(np.arange(len(degree), dtype=np.int32), tiles_of)
    return owner.reshape(blocks, tiles), filled.reshape(blocks, tiles), (blocks, tiles, width)


def _mask(filled: NDArray[np.int32], width: int) -> NDArray[np.bool_]:
    return np.tri(width + 1, width, -1, bool).take(filled, 0)


def _spread(values: NDArray[Any], mask: NDArray[np.bool_], padding: int = 0) -> NDArray[Any]:
    slots = np.full(mask.shape, padding, np.float32 if values.dtype.kind == "f" else np.int32)
    slots[mask] = values
    return slots


def _by_source(
    degree: NDArray[np.integer],
    source: NDArray[np.int32],
    mask: NDArray[np.bool_],
    width: int | None,
    block_slots: int | None,
) -> BySource:
    slot, starts = np.flatnonzero(mask).astype(np.int32), np.r_[0, degree.cumsum()].astype(np.int32)
    shape = len(degree), source.max() + 1
    edges = sparse.csr_array((slot, source[mask], starts), shape).tocsc()  # a counting sort
    tile_source, filled, (_, _, width) = _cut(np.diff(edges.indptr), width, 1, block_slots)
    real = _mask(filled, width)
    owners, slots = _spread(edges.indices, real), _spread(edges.data, real, -1)
    return BySource(*jax.device_put((owners, tile_source, slots)))
