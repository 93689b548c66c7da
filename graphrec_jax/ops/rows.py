"""Reading rows by index. Indices are known to be in bounds."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp

from graphrec_jax.graph.mesh import SPLIT, WHOLE, lay_out, mesh_of
from graphrec_jax.ops.compiler import on_cpu, on_gpu

# The widest rows that a GPU adds up column by column, and the widest whose sum it fuses.
_UNROLLED, _FUSED = 8, 16


def take_rows(table: jax.Array, index: jax.Array) -> jax.Array:
    """`table[index]` within one device."""
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def vectorised(rows: jax.Array) -> jax.Array:
    """`rows`, to within their last bit, from a loop that a CPU runs with vector instructions.

    LLVM unrolls a short loop over a row's few features, and it then takes five times as long.
    Rounding makes the loop's body too long for that.
    """
    if on_cpu() and rows.dtype == jnp.float32 and 8 <= rows.shape[-1] <= 32:
        return jax.lax.reduce_precision(rows, 8, 22)
    return rows


def whole[Tree](arrays: Tree) -> Tree:
    """On a mesh, have each device work out all of these arrays, and exchange nothing."""
    kept: Tree = lay_out(arrays, mesh_of(arrays), WHOLE)
    return kept


def take(table: jax.Array, index: jax.Array) -> jax.Array:
    """`table[index]`. On a mesh, each device reads its share of the rows from the whole table."""
    mesh = mesh_of((table, index))
    return lay_out(take_rows(lay_out(table, mesh, WHOLE), lay_out(index, mesh, SPLIT)), mesh, SPLIT)


def take_known(table: jax.Array, index: jax.Array, readers: jax.Array) -> jax.Array:
    """`take` for `[rows, d]` and `[n]`, with a gradient that gathers where `take`'s scatters.

    `readers`, `[rows, k]`, has the places in `index` of each row, and from `n - 1` up for none.
    The last place, and any that it leaves out, must get no gradient.
    """
    # A CPU adds to rows in less time, and on a mesh the readers' rows are on other devices.
    if on_cpu() or mesh_of((table, index)) is not None:
        return take(table, index)
    return _take_known(table, index, readers)


@jax.custom_vjp
def _take_known(table: jax.Array, index: jax.Array, readers: jax.Array) -> jax.Array:
    return take_rows(table, index)


def _from_readers(readers: jax.Array, cotangent: jax.Array) -> tuple[jax.Array, None, None]:
    def read(place: jax.Array) -> jax.Array:
        return take_rows(cotangent, jnp.minimum(place, len(cotangent) - 1))

    return tile_sums(read, readers).astype(cotangent.dtype), None, None


_take_known.defvjp(lambda table, index, readers: (take_rows(table, index), readers), _from_readers)


def tile_sums(term: Callable[..., jax.Array], *slots: Any) -> jax.Array:
    """The float32 sum, over each tile, of `term(*slots)`. Slots are `[tiles, width]`.

    `term` gets some of the columns, and returns `[tiles, columns, ...]`.
    """
    if not on_cpu():
        return term(*slots).sum(1, jnp.float32)

    # Written out column by column, the sum fuses into one loop that stores no gathered row.
    @jax.jit(inline=True)  # traced once
    def column(slots: Any) -> jax.Array:
        return term(*slots)[:, 0].astype(jnp.float32)

    slots = tuple(jnp.broadcast_arrays(*slots))
    columns = [column([x[:, j : j + 1] for x in slots]) for j in range(slots[0].shape[1])]
    return reduce(jax.lax.add, columns)


def row_sums(rows: jax.Array) -> jax.Array:
    """`rows.sum(-1)` in float32. As a product, a CPU fuses it with the work that makes the rows."""
    if on_gpu() and rows.shape[-1] <= _UNROLLED:  # these fuse even with the transposes of a `vmap`
        return reduce(jnp.add, jnp.unstack(rows.astype(jnp.float32), axis=-1))
    if on_gpu() and rows.shape[-1] <= _FUSED:
        # XLA gives a power of two a kernel of its own, and fuses any other length.
        rows = jnp.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, 1)])
    if not on_cpu():
        return rows.sum(-1, jnp.float32)
    ones = jnp.ones(rows.shape[-1], jnp.float32)
    return jnp.matmul(rows.astype(jnp.float32), ones, precision="highest")
