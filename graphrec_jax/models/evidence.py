"""What the visible ratings say about each node, with nothing stored for any id.

All of it is computed inside the step from the unmasked edges, so it has never seen a target, and
it serves a node that was added after training as well as any other.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from graphrec_jax.graph.graph import Graph
from graphrec_jax.ops.rows import whole
from graphrec_jax.ops.sums import sums

_PENALTIES = (6.0, 2.5)  # users, items
_ROUNDING = 1e-5  # a smaller variance, as a share of the mean square, is none
_PENALTY_PACE = 3.0  # lets a log penalty move faster than the layers' weights


class Side(NamedTuple):
    bias: jax.Array  # [rows], in standard deviations
    rough_bias: jax.Array  # [rows]: the same with fixed penalties
    summary: jax.Array  # [rows, 7], each about unit size
    passes: list[jax.Array]  # each [rows]: all that was summed over the edges


class Evidence(NamedTuple):
    mean: jax.Array  # []
    deviation: jax.Array  # []
    visible_share: jax.Array  # []: of the graph's ratings
    users: Side
    items: Side


class RidgeBiases(nn.Module):
    """User and item biases by alternating ridge regression, with learned penalties."""

    @nn.compact
    def __call__(self, graph: Graph) -> Evidence:
        # Three passes in each direction, in the ratings' own units.
        by_user = sums(graph.rated, lambda r: [1, r - graph.mean, (r - graph.mean) ** 2])
        count, total, squares = jax.lax.reduce(by_user, [np.float32(0)] * 3, _added, [0])
        count = jnp.maximum(count, 1)
        shift, squares = total / count, squares / count
        mean, variance = graph.mean + shift, squares - shift**2
        deviation = jnp.sqrt(jnp.where(variance > _ROUNDING * squares, variance, 1))
        of_users, of_items = map(_Passes, graph.rest or (None, None))
        if graph.rest:
            mean, deviation = (graph.rest[0][name][0] for name in ("offset", "unit"))
            shift, count = mean - graph.mean, graph.count
        user_count, user_sum = of_users([by_user[0], by_user[1] - by_user[0] * shift])
        user_bias = user_sum / (user_count + _PENALTIES[0])

        item_count, item_sum, item_theirs, item_sizes = of_items.sums(
            graph.raters,
            lambda r, bias, size: [1, r - mean, bias, size],
            user_bias,
            _size(user_count),
        )
        item_bias = (item_sum - item_theirs) / (item_count + _PENALTIES[1])
        user_theirs, user_sizes = of_users.sums(
            graph.rated, lambda r, bias, size: [bias, size], item_bias, _size(item_count)
        )
        user_bias = (user_sum - user_theirs) / (user_count + _PENALTIES[0])
        item_rest = item_sum - of_items.sums(graph.raters, lambda r, bias: [bias], user_bias)[0]
        item_bias = item_rest / (item_count + _PENALTIES[1])

        def spread(r: jax.Array, bias: jax.Array) -> list[jax.Array]:
            return [bias, (r - mean - bias) ** 2]

        user_theirs, user_squares = of_users.sums(graph.rated, spread, item_bias)
        user_rest = user_sum - user_theirs
        user_bias = user_rest / (user_count + _PENALTIES[0])
        item_theirs, item_squares = of_items.sums(graph.raters, spread, user_bias)

        users = _Sums(user_count, user_sum, user_theirs, user_squares, user_sizes)
        items = _Sums(item_count, item_sum, item_theirs, item_squares, item_sizes)

        # Only the last division is learned, so the gradient needs no pass back over the edges.
        log_penalty = self.param("log_penalty", nn.initializers.zeros, (2,), jnp.float32)
        penalty = jnp.array(_PENALTIES, jnp.float32) * jnp.exp(_PENALTY_PACE * log_penalty)
        return Evidence(
            mean,
            deviation,
            count / graph.count,
            _side(users, user_rest, user_bias, penalty[0], 1 / deviation, of_users.kept),
            _side(items, item_rest, item_bias, penalty[1], 1 / deviation, of_items.kept),
        )


class _Passes:
    """Keeps one side's sums. In an excerpt, a node that lacks edges has its earlier ones."""

    def __init__(self, rest: Any) -> None:
        self.rest, self.kept = rest, list[jax.Array]()

    def __call__(self, found: list[jax.Array]) -> list[jax.Array]:
        if rest := self.rest:
            earlier = rest["passes"].T[len(self.kept) :]
            found = [jnp.where(rest["is_whole"], x, earlier[k]) for k, x in enumerate(found)]
        self.kept += found
        return found

    def sums(self, *arguments: Any) -> list[jax.Array]:
        return self(sums(*arguments))


class _Sums(NamedTuple):
    """Over each node's edges, all `[rows]`. Ratings are less their mean."""

    count: jax.Array  # type: ignore[assignment]
    ratings: jax.Array
    biases: jax.Array  # the neighbours'
    squares: jax.Array  # of a rating less the neighbour's bias
    sizes: jax.Array  # the neighbours'


def _added(some: Any, others: Any) -> Any:
    return jax.tree.map(jnp.add, some, others)


def _size(count: jax.Array) -> jax.Array:
    return jnp.log1p(count) / 2 - 1


def _side(
    edges: _Sums,
    rest: jax.Array,
    bias: jax.Array,
    penalty: jax.Array,
    scale: jax.Array,
    passes: Any,
) -> Side:
    """Each node's bias, its amount of evidence and its noise, and what its neighbours are like."""
    count, share = edges.count, 1 / (edges.count + 1)
    residual_squares = edges.squares - 2 * bias * (edges.ratings - edges.biases) + count * bias**2
    columns = [
        2 * scale * bias,
        _size(count),
        2 * share - 0.5,
        2 * (scale**2 * residual_squares - 0.6 * count) / (count + 3),
        scale * edges.ratings * share,
        2 * scale * edges.biases * share,
        edges.sizes * share,
    ]
    summary = jnp.stack(columns, axis=-1)
    return Side(*whole((scale * rest / (count + penalty), scale * bias, summary)), passes)
