"""The operations that touch a vector for each edge or target, walked block by block.

None holds an `[edges, d]` array. Their gradients gather each block again and add into one
accumulator, where automatic differentiation would keep every block's rows. On a mesh, each
device walks its own blocks.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from graphrec_jax.graph.mesh import (
    SPLIT,
    WHOLE,
    gathered_for,
    lay_out,
    mesh_of,
    on_each_device,
    split_if_long,
)
from graphrec_jax.graph.segments import Segments

_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def take(table: jax.Array, index: jax.Array) -> jax.Array:
    """`table[index]` for indices that are known to be in bounds."""
    mesh = mesh_of((table, index))
    index, table = gathered_for(index, table, mesh)
    return lay_out(_take(table, index), mesh, SPLIT)


def add_at(table: jax.Array, index: jax.Array, rows: jax.Array) -> jax.Array:
    """`table` with `rows` added at indices that are known to be in bounds."""
    mesh = mesh_of((index, rows))
    table = _add_at(lay_out(table, mesh, WHOLE), index, rows)
    return split_if_long(lay_out(table, mesh, WHOLE), mesh)


def map_rows(
    function: Callable[..., jax.Array], tables: tuple[Any, ...], indices: tuple[jax.Array, ...]
) -> jax.Array:
    """`function(tables[0][indices[0]], tables[1][indices[1]], ...)`, one block at a time.

    A table is an array or a pytree of arrays, an index is `[blocks, ...]`, and so is the float32
    result. `function` may close over parameters, and gradients reach them.
    """
    block = jax.tree.map(
        lambda rows: jnp.zeros(rows.shape, rows.dtype),
        jax.eval_shape(lambda: _gather(tables, tuple(index[0] for index in indices))),
    )
    closed, parameters = jax.closure_convert(lambda rows: function(*rows).astype("float32"), block)
    return _map(closed, indices, (tables, parameters))


def weighted_sum(segments: Segments, weights: jax.Array, values: jax.Array) -> jax.Array:
    """`Σ weights · values[source]` over each owner's unmasked slots, float32 `[owners, d]`."""
    weights = jnp.where(segments.mask, weights, 0).astype(jnp.float32)
    return _sum(segments.owners, (segments.source, segments.owner, weights), values)


def _take(table: jax.Array, index: jax.Array) -> jax.Array:
    return jnp.asarray(table).at[index].get(**_IN_BOUNDS)


def _add_at(table: jax.Array, index: jax.Array, rows: jax.Array) -> jax.Array:
    return table.at[index].add(rows.astype(table.dtype), **_IN_BOUNDS)


def _gather(tables: tuple[Any, ...], indices: tuple[jax.Array, ...]) -> tuple[Any, ...]:
    return tuple(
        jax.tree.map(partial(_take, index=index), table)
        for table, index in zip(tables, indices, strict=True)
    )


def _zeros(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, jnp.float32), tree)


def _in_types_of(inputs: Any, totals: Any) -> Any:
    return jax.tree.map(lambda x, total: total.astype(x.dtype), inputs, totals)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _map(function: Callable[..., jax.Array], indices: Any, inputs: Any) -> jax.Array:
    def walk(indices: Any, inputs: Any) -> tuple[jax.Array, None]:
        tables, parameters = inputs
        return jax.lax.map(lambda at: function(_gather(tables, at), *parameters), indices), None

    return on_each_device(walk, indices, inputs)[0]


def _map_backward(function: Callable[..., jax.Array], saved: Any, cotangent: jax.Array) -> Any:
    indices, inputs = saved

    def walk(blocks: Any, inputs: Any) -> tuple[None, Any]:
        tables, parameters = inputs

        def add_block(totals: Any, block: Any) -> tuple[Any, None]:
            at, cotangent = block
            by_rows, *by_parameter = jax.vjp(function, _gather(tables, at), *parameters)[1](
                cotangent
            )
            by_table = tuple(
                jax.tree.map(lambda total, x, index=index: _add_at(total, index, x), total, rows)
                for total, index, rows in zip(totals[0], at, by_rows, strict=True)
            )
            return (by_table, jax.tree.map(jnp.add, totals[1], by_parameter)), None

        return None, jax.lax.scan(add_block, _zeros(inputs), blocks)[0]

    return None, _in_types_of(inputs, on_each_device(walk, (indices, cotangent), inputs)[1])


_map.defvjp(lambda function, *inputs: (_map(function, *inputs), inputs), _map_backward)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sum(owners: int, blocks: Any, values: jax.Array) -> jax.Array:
    def walk(blocks: Any, values: jax.Array) -> tuple[None, jax.Array]:
        def add_block(total: jax.Array, block: Any) -> tuple[jax.Array, None]:
            source, owner, weights = block
            # Written out column by column, this fuses into one loop that stores no gathered row.
            columns = (
                weights[:, j, None] * _take(values, source[:, j]) for j in range(source.shape[1])
            )
            return _add_at(total, owner, jnp.asarray(sum(columns))), None

        return None, jax.lax.scan(
            add_block, jnp.zeros((owners, values.shape[1]), "float32"), blocks
        )[0]

    return on_each_device(walk, blocks, values)[1]


def _sum_backward(owners: int, saved: Any, cotangent: jax.Array) -> Any:
    blocks, values = saved

    def walk(blocks: Any, tables: Any) -> tuple[jax.Array, jax.Array]:
        values, cotangent = tables

        def add_block(total: jax.Array, block: Any) -> tuple[jax.Array, jax.Array]:
            source, owner, weights = block
            pulled = _take(cotangent, owner)[:, None]
            by_weight = row_sums(_take(values, source) * pulled)
            return _add_at(total, source, weights[..., None] * pulled), by_weight

        return jax.lax.scan(add_block, _zeros(values), blocks)[::-1]

    by_weight, by_value = on_each_device(walk, blocks, (values, cotangent))
    return (None, None, by_weight), _in_types_of(values, by_value)


_sum.defvjp(lambda owners, *inputs: (_sum(owners, *inputs), inputs), _sum_backward)


def row_sums(rows: jax.Array) -> jax.Array:
    """`rows.sum(-1)`. As a product, a CPU fuses it with the work that makes the rows."""
    return jnp.matmul(rows, jnp.ones(rows.shape[-1]), precision="highest")
