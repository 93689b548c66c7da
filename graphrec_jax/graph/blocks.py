"""The two operations that touch a vector for each edge, walked block by block.

Neither holds an `[edges, d]` array. Their gradients gather each block again and add into one
accumulator, where automatic differentiation would keep every block's rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from graphrec_jax.graph.segments import Segments

# (keys [tiles, width, k], queries [tiles, 1, k]) -> scores [tiles, width]
Score = Callable[[jax.Array, jax.Array], jax.Array]


def take(table: jax.Array, index: jax.Array) -> jax.Array:
    """`table[index]` for indices that are known to be in bounds."""
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(table: jax.Array, index: jax.Array, rows: jax.Array) -> jax.Array:
    """`table` with `rows` added at indices that are known to be in bounds."""
    return table.at[index].add(
        rows.astype(table.dtype), mode="promise_in_bounds", wrap_negative_indices=False
    )


def edge_scores(segments: Segments, score: Score, keys: jax.Array, queries: jax.Array) -> jax.Array:
    """`score(keys[source], queries[owner])` in each slot, float32 `[blocks, tiles, width]`.

    `score` may close over parameters, and gradients reach them.
    """
    block = _gather(keys, queries, segments.source[0], segments.owner[0])
    closed, parameters = jax.closure_convert(lambda k, q: score(k, q).astype(jnp.float32), *block)
    return _scores(closed, segments.source, segments.owner, keys, queries, parameters)


def weighted_sum(segments: Segments, weights: jax.Array, values: jax.Array) -> jax.Array:
    """`Σ weights · values[source]` over each owner's unmasked slots, float32 `[owners, d]`."""
    weights = jnp.where(segments.mask, weights, 0).astype(jnp.float32)
    return _sum(segments.owners, segments.source, segments.owner, weights, values)


def _gather(
    keys: jax.Array, queries: jax.Array, source: jax.Array, owner: jax.Array
) -> tuple[jax.Array, jax.Array]:
    return take(keys, source), take(queries, owner)[:, None]


def _zeros(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, jnp.float32), tree)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scores(
    score: Callable[..., jax.Array],
    source: jax.Array,
    owner: jax.Array,
    keys: jax.Array,
    queries: jax.Array,
    parameters: list[jax.Array],
) -> jax.Array:
    return jax.lax.map(
        lambda block: score(*_gather(keys, queries, *block), *parameters), (source, owner)
    )


def _scores_backward(score: Callable[..., jax.Array], saved: Any, cotangent: jax.Array) -> Any:
    source, owner, *inputs = saved
    keys, queries, parameters = inputs

    def add_block(totals: Any, block: Any) -> tuple[Any, None]:
        source, owner, cotangent = block
        _, pull_back = jax.vjp(score, *_gather(keys, queries, source, owner), *parameters)
        by_key, by_query, *by_parameter = pull_back(cotangent)
        return [
            add_at(totals[0], source, by_key),
            add_at(totals[1], owner, by_query[:, 0]),
            jax.tree.map(jnp.add, totals[2], by_parameter),
        ], None

    totals, _ = jax.lax.scan(add_block, _zeros(inputs), (source, owner, cotangent))
    return None, None, *jax.tree.map(lambda total, x: total.astype(x.dtype), totals, inputs)


_scores.defvjp(lambda score, *inputs: (_scores(score, *inputs), inputs), _scores_backward)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sum(
    owners: int, source: jax.Array, owner: jax.Array, weights: jax.Array, values: jax.Array
) -> jax.Array:
    def add_block(total: jax.Array, block: Any) -> tuple[jax.Array, None]:
        source, owner, weights = block
        # Written out column by column, this fuses into one loop that stores no gathered row.
        tiles = sum(
            weights[:, j, None] * take(values, source[:, j]) for j in range(source.shape[1])
        )
        return add_at(total, owner, jnp.asarray(tiles)), None

    total = jnp.zeros((owners, values.shape[1]), jnp.float32)
    return jax.lax.scan(add_block, total, (source, owner, weights))[0]


def _sum_backward(owners: int, saved: Any, cotangent: jax.Array) -> Any:
    source, owner, weights, values = saved

    def add_block(total: jax.Array, block: Any) -> tuple[jax.Array, jax.Array]:
        source, owner, weights = block
        rows, pulled = _gather(values, cotangent, source, owner)
        by_weight = (rows * pulled).sum(-1)
        return add_at(total, source, weights[..., None] * pulled), by_weight

    by_value, by_weight = jax.lax.scan(add_block, _zeros(values), (source, owner, weights))
    return None, None, by_weight, by_value.astype(values.dtype)


_sum.defvjp(lambda owners, *inputs: (_sum(owners, *inputs), inputs), _sum_backward)
