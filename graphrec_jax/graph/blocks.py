"""Reading and adding rows by index, and a function of gathered rows, walked block by block.

`take` and `add_at` lay their arrays out on a mesh. `take_rows` and `add_rows` are for work that is
already on one device.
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

# On a CPU, a short loop over this many features is unrolled and not vectorised, which takes about
# three times as long.
NARROW = 16
_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def take(table: jax.Array, index: jax.Array) -> jax.Array:
    """`table[index]` for indices that are known to be in bounds."""
    mesh = mesh_of((table, index))
    index, table = gathered_for(index, table, mesh)
    return lay_out(take_rows(table, index), mesh, SPLIT)


def add_at(table: jax.Array, index: jax.Array, rows: jax.Array) -> jax.Array:
    """`table` with `rows` added at indices that are known to be in bounds."""
    mesh = mesh_of((index, rows))
    table = add_rows(lay_out(table, mesh, WHOLE), index, rows)
    return split_if_long(lay_out(table, mesh, WHOLE), mesh)


def map_rows(
    function: Callable[..., jax.Array], tables: tuple[Any, ...], indices: tuple[jax.Array, ...]
) -> jax.Array:
    """`function(tables[0][indices[0]], tables[1][indices[1]], ...)`, one block at a time.

    A table is an array or a pytree of arrays, an index is `[blocks, ...]`, and so is the float32
    result. `function` may close over parameters, and gradients reach them. The backward pass
    gathers each block again, where automatic differentiation would keep every block's rows.
    """
    block = jax.tree.map(
        lambda rows: jnp.zeros(rows.shape, rows.dtype),
        jax.eval_shape(lambda: _gather(tables, tuple(index[0] for index in indices))),
    )
    closed, parameters = jax.closure_convert(lambda rows: function(*rows).astype("float32"), block)
    return _map(closed, indices, (tables, parameters))


def take_rows(table: jax.Array, index: jax.Array) -> jax.Array:
    return jnp.asarray(table).at[index].get(**_IN_BOUNDS)


def add_rows(table: jax.Array, index: jax.Array, rows: jax.Array) -> jax.Array:
    return table.at[index].add(rows.astype(table.dtype), **_IN_BOUNDS)


def _gather(tables: tuple[Any, ...], indices: tuple[jax.Array, ...]) -> tuple[Any, ...]:
    return tuple(
        jax.tree.map(partial(take_rows, index=index), table)
        for table, index in zip(tables, indices, strict=True)
    )


def zeros_of(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, jnp.float32), tree)


def added(totals: Any, terms: Any) -> Any:
    return jax.tree.map(jnp.add, totals, in_types_of(totals, terms))


def in_types_of(inputs: Any, totals: Any) -> Any:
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
                jax.tree.map(lambda total, x, index=index: add_rows(total, index, x), total, rows)
                for total, index, rows in zip(totals[0], at, by_rows, strict=True)
            )
            return (by_table, added(totals[1], by_parameter)), None

        return None, jax.lax.scan(add_block, zeros_of(inputs), blocks)[0]

    return None, in_types_of(inputs, on_each_device(walk, (indices, cotangent), inputs)[1])


_map.defvjp(lambda function, *inputs: (_map(function, *inputs), inputs), _map_backward)


def row_sums(rows: jax.Array) -> jax.Array:
    """`rows.sum(-1)`. As a product, a CPU fuses it with the work that makes the rows."""
    return jnp.matmul(rows, jnp.ones(rows.shape[-1], jnp.float32), precision="highest")
