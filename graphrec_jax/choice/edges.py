"""A sparse matrix on the device, and its product with a dense one."""

from typing import Any

import jax
import numpy as np
from scipy import sparse

from graphrec_jax.graph.segments import Segments, build_segments
from graphrec_jax.ops.tiles import towards, weighted
from graphrec_jax.ops.walk import walk

_BLOCK_SLOTS = 1 << 19  # on an accelerator; each slot gathers a row of hundreds of numbers


def to_segments(matrix: sparse.csr_array, rows: int, width: int | None = None) -> Segments:
    """The first `rows` rows, padded to as many, with the values in place of ratings."""
    starts = matrix.indptr[: rows + 1]
    degree = np.pad(np.diff(starts), (0, rows + 1 - len(starts)))
    return build_segments(
        degree,
        matrix.indices[: starts[-1]].astype(np.int32),
        rating=matrix.data[: starts[-1]],
        width=width,
        block_slots=None if jax.default_backend() == "cpu" else _BLOCK_SLOTS,
        mesh=None,
        for_training=False,
    )


def times(matrix: Segments, table: jax.Array) -> jax.Array:
    """`matrix @ table`, float32 `[rows, d]` for `[columns, d]`."""

    def work(block: Any, table: jax.Array) -> Any:
        owner, column, value, mask = block
        return None, towards(owner, mask, [weighted(matrix.owners, table, column, value)])

    blocks = matrix.owner[..., None], matrix.neighbour, matrix.rating, matrix.mask
    product: jax.Array = walk(work, blocks, table)[1][0]
    return product
