"""What the visible ratings say about each node, with nothing stored for any id.

All of it is computed inside the step from the unmasked edges, so it has never seen a target, and
it serves a node that was added after training as well as any other.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from graphrec_jax.graph.aggregate import spread, total
from graphrec_jax.graph.blocks import take
from graphrec_jax.graph.graph import Graph
from graphrec_jax.graph.segments import Segments

_SWEEPS = 2
_PENALTIES = (6.0, 2.5)  # users, items
_PENALTY_PACE = 3.0  # lets a log penalty move faster than the layers' weights


class Side(NamedTuple):
    bias: jax.Array  # [rows], in standard deviations
    rough_bias: jax.Array  # [rows]: the same with fixed penalties
    summary: jax.Array  # [rows, 7], each about unit size


class Evidence(NamedTuple):
    mean: jax.Array  # []
    deviation: jax.Array  # []
    users: Side
    items: Side


class RidgeBiases(nn.Module):
    """User and item biases by alternating ridge regression, with learned penalties."""

    @nn.compact
    def __call__(self, graph: Graph) -> Evidence:
        rated, raters = graph.rated, graph.raters
        by_user, by_item = rated.rating, raters.rating
        user_count, item_count = total(rated, 1.0), total(raters, 1.0)
        count = jnp.maximum(user_count.sum(), 1)
        mean = total(rated, by_user).sum() / count
        deviation = jnp.sqrt(total(rated, (by_user - mean) ** 2).sum() / count)
        deviation = jnp.where(deviation > 0, deviation, 1)
        by_user, by_item = (by_user - mean) / deviation, (by_item - mean) / deviation

        user_sum, item_sum = total(rated, by_user), total(raters, by_item)
        user_bias = user_sum / (user_count + _PENALTIES[0])
        for _ in range(_SWEEPS):
            item_rest = item_sum - total(raters, take(user_bias, raters.neighbour))
            item_bias = item_rest / (item_count + _PENALTIES[1])
            user_rest = user_sum - total(rated, take(item_bias, rated.neighbour))
            user_bias = user_rest / (user_count + _PENALTIES[0])

        # Only the last division is learned, so the gradient needs no pass back over the edges.
        log_penalty = self.param("log_penalty", nn.initializers.zeros, (2,), jnp.float32)
        penalty = jnp.array(_PENALTIES) * jnp.exp(_PENALTY_PACE * log_penalty)
        users, items = (user_bias, user_count), (item_bias, item_count)
        user_summary = _summarise(rated, by_user, *users, *items)
        item_summary = _summarise(raters, by_item, *items, *users)
        return Evidence(
            mean,
            deviation,
            Side(user_rest / (user_count + penalty[0]), user_bias, user_summary),
            Side(item_rest / (item_count + penalty[1]), item_bias, item_summary),
        )


def _summarise(
    edges: Segments,
    rating: jax.Array,  # [blocks, tiles, width], standardised
    bias: jax.Array,  # [owners]
    count: jax.Array,  # [owners]
    their_bias: jax.Array,  # [neighbours]
    their_count: jax.Array,  # [neighbours]
) -> jax.Array:
    """Each node's bias, its amount of evidence and its noise, and what its neighbours are like."""

    def size(count: jax.Array) -> jax.Array:
        return jnp.log1p(count) / 2 - 1

    def shrunk_mean(values: jax.Array, prior: float = 1) -> jax.Array:
        return total(edges, values) / (count + prior)

    neighbour_bias = take(their_bias, edges.neighbour)
    residual = rating - neighbour_bias - spread(edges, bias)
    columns = [
        2 * bias,
        size(count),
        2 / (1 + count) - 0.5,
        2 * shrunk_mean(residual**2 - 0.6, prior=3),
        shrunk_mean(rating),
        2 * shrunk_mean(neighbour_bias),
        shrunk_mean(take(size(their_count), edges.neighbour)),
    ]
    return jnp.stack(columns, axis=-1)
