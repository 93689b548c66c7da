"""The work for a block of users: centralities, rating impacts, and a rating for each factor."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from graphrec_jax.models.centrality.power import bipartite_centrality
from graphrec_jax.models.centrality.ties import DOUBT, contend

# A graph that needs more squarings has two leading eigenvalues within about 1.5% of each other,
# which magnifies float32's rounding towards DOUBT.
_SQUARINGS = 5
# Up to this many levels, impacts are a matrix product. A continuous scale needs a scatter.
_FEW_LEVELS = 32
# Far below any centrality that is trusted. With it, only padding has no impact.
_LEAST = 1e-35


class Block(NamedTuple):
    """Padded graphs. Each user numbers their own items, factors and rating levels from 0."""

    incidence: ArrayLike  # bool [users, factors, items], false on padding
    level: ArrayLike  # int32 [users, items]; the lowest level wins a tie
    value: ArrayLike  # float32 [users, levels], the rating that each level stands for


class FactorRatings(NamedTuple):
    centrality: Array  # [users, factors]
    level: Array  # [users, factors], the level with the highest impact
    mean: Array  # [users, factors], the centrality-weighted mean rating
    doubtful: Array  # [users], whether float32 may have changed a vote


@jax.jit
def rate_factors(block: Block) -> FactorRatings:
    """Steps 2 and 3 of the method. Users are independent, so the leading axis can be sharded."""
    incidence, level, value = map(jnp.asarray, block)
    factors, levels = incidence.shape[1], value.shape[1]
    nodes, _, converged, change = bipartite_centrality(incidence, max_iterations=_SQUARINGS)
    of_factor, of_item = nodes[:, :factors], jnp.maximum(nodes[:, factors:], _LEAST)

    # impact[user, factor, level]: the summed centrality of the factor's items at that level.
    if levels <= _FEW_LEVELS:
        ballots = jnp.where(level[:, None] == jnp.arange(levels)[:, None], of_item[:, None], 0)
        impact = jnp.einsum("ufi,uli->ufl", incidence, ballots, precision=lax.Precision.HIGHEST)
    else:
        add = jax.vmap(lambda rows, to: jax.ops.segment_sum(rows, to, levels))
        impact = add(of_item[..., None] * incidence.mT, level).mT
    tied, close = contend(impact, impact.max(2, keepdims=True))
    total = impact.sum(2)
    mean = (impact * value[:, None]).sum(2) / jnp.where(total > 0, total, 1)

    # Convergence bounds the error beside the largest centrality, but a factor far from the centre
    # votes with tiny ones: those too must have settled, and not underflowed.
    faint = (total > 0) & (of_factor < 1e-25)
    doubtful = ~converged | (change > DOUBT) | close.any((1, 2)) | faint.any(1)
    return FactorRatings(of_factor, tied.argmax(2), mean, doubtful)
