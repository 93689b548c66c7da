"""Attention over neighbour sets: the one aggregation that every relation uses."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from graphrec_jax.graph.blocks import add_at, take
from graphrec_jax.graph.edges import edge_scores, weighted_sum
from graphrec_jax.graph.segments import Segments


class Scorer(NamedTuple):
    """How edges are scored: `score(keys[source], queries[owner])`.

    Put the matrix products in `keys` and `queries`, where they run once for each message and
    node. `score` runs for each edge.
    """

    score: Callable[
        [jax.Array, jax.Array], jax.Array
    ]  # [tiles, width, k], [tiles, 1, k] -> [tiles, width]
    keys: jax.Array  # [sources, k]
    queries: jax.Array  # [owners, k]


class Aggregation(NamedTuple):
    output: jax.Array  # float32 [owners, d]; zero for an empty set
    weights: jax.Array  # float32 [blocks, tiles, width]; zero where masked


def aggregate(
    segments: Segments,
    messages: jax.Array,  # [sources, d]
    scorer: Scorer | None = None,
    null_score: jax.Array | None = None,  # [] or [owners]
) -> Aggregation:
    """The softmax-weighted sum of the messages that each owner receives.

    With no `scorer` it is their mean. With a `null_score`, each set gains a neighbour that has
    this score and sends zero, so a small set's output shrinks towards zero.
    """
    scores = jnp.zeros((), jnp.float32)
    if scorer is not None:
        scores = edge_scores(segments, *scorer)
    weights = softmax(segments, scores, null_score)
    return Aggregation(weighted_sum(segments, weights, messages), weights)


def total(segments: Segments, values: jax.Array | float) -> jax.Array:
    """The sum over each owner's unmasked slots of a number for each slot, float32 `[owners]`."""
    tiles = jnp.where(segments.mask, values, 0).astype(jnp.float32).sum(-1)
    return add_at(jnp.zeros(segments.owners, jnp.float32), segments.owner, tiles)


def spread(segments: Segments, values: jax.Array) -> jax.Array:
    """A number for each owner, `[owners]`, as one for each of its tiles, `[blocks, tiles, 1]`."""
    return take(values, segments.owner)[..., None]


def softmax(segments: Segments, scores: jax.Array, null_score: jax.Array | None) -> jax.Array:
    """The softmax of `[blocks, tiles, width]` scores within each owner's unmasked slots."""
    lowest = jnp.finfo(jnp.float32).min
    floor = jnp.full(segments.owners, lowest if null_score is None else null_score, jnp.float32)
    tile_peak = jnp.where(segments.mask, scores, lowest).max(-1)
    peak = jax.lax.stop_gradient(floor).at[segments.owner].max(jax.lax.stop_gradient(tile_peak))
    mass = jnp.exp(jnp.where(segments.mask, scores - spread(segments, peak), -jnp.inf))
    norm = total(segments, mass)
    if null_score is not None:
        norm += jnp.exp(floor - peak)
    return mass * spread(segments, 1 / jnp.where(norm > 0, norm, 1))
