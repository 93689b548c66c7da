"""The dot-product path: a taste vector for each node, mostly summed from its neighbours."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from graphrec_jax.graph.aggregate import total
from graphrec_jax.graph.blocks import add_at, take
from graphrec_jax.graph.edges import weighted_sum
from graphrec_jax.graph.graph import Opinions
from graphrec_jax.graph.segments import Segments
from graphrec_jax.graph.vocabulary import FREQUENT, Roster
from graphrec_jax.model.layers import Embedding


class Taste(nn.Module):
    """`own / 2 + Σ (presence + residual · slope / 2) / √(neighbours + 5)`.

    A neighbour's `presence` says what choosing it implies, and its `slope` what liking it does.
    The residual is the rating less the mean and the neighbour's bias. Only frequent nodes have
    these vectors, since a rare node's would memorise its ratings.
    """

    features: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self,
        edges: Segments,
        opinions: Opinions,
        residual: jax.Array,  # [pairs]
        owners: Roster,
        neighbours: Roster,
        visible_share: jax.Array,  # []
    ) -> jax.Array:
        """float32 `[owners, features]`."""
        own = Embedding(self.features, True, 0.1, name="own")(owners)
        sent = Embedding(2 * self.features, True, 0.03, name="sent")
        presence, slope = jnp.split(sent.table(neighbours), 2, axis=-1)

        # What all neighbours share adds up in every sum at once, which makes training unstable.
        frequent = jnp.where(neighbours.degree >= FREQUENT, neighbours.degree, 0)
        row = jnp.minimum(neighbours.rank, len(presence) - 1)
        degree = add_at(jnp.zeros(len(presence), jnp.float32), row, frequent)[:, None]
        shared = (degree * presence).sum(0) / jnp.maximum(degree.sum(), 1)
        # A popular neighbour enters many sums and says little in each.
        presence = (presence - shared) * ((degree + 1) / 50) ** -0.25

        # Frequent nodes' pairs come first. All other edges read the last message, which is zero.
        node, residual = opinions.node[: opinions.frequent], residual[: opinions.frequent, None]
        where = take(neighbours.rank, node), take(neighbours.degree, node)
        messages = sent.look_up(presence, *where) + residual / 2 * sent.look_up(slope, *where)

        count = total(edges, take(neighbours.degree >= FREQUENT, edges.neighbour))
        summed = weighted_sum(edges, jnp.ones(()), messages.astype(self.dtype))
        # Masking shortens each sum. Dividing by the share keeps its size the same in serving.
        return own / 2 + summed * jax.lax.rsqrt((count + 5) * visible_share)[:, None]
