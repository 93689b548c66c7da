"""The dot-product path: a taste vector for each node, mostly summed from its neighbours.

A taste is `own / 2 + Σ (presence + residual · slope / 2) / √(neighbours + 5)`. A neighbour's
`presence` says what choosing it implies, and its `slope` what liking it does. The residual is the
rating less the mean and the neighbour's bias. Only frequent nodes have these vectors, since a rare
node's would memorise its ratings.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from graphrec_jax.graph.graph import Senders
from graphrec_jax.graph.vocabulary import Roster
from graphrec_jax.models.layers import Embedding
from graphrec_jax.ops.attend import Plain, PlainSum
from graphrec_jax.ops.product import column_sums
from graphrec_jax.ops.rows import take_known


class Taste(nn.Module):
    """One side's tastes. What `send` returns is summed over the edges, beside the attention."""

    features: int
    dtype: Any = jnp.float32

    def setup(self) -> None:
        self.own = Embedding(self.features, True, 0.1)
        self.sent = Embedding(2 * self.features, True, 0.03)

    def send(self, pairs: Senders, residual: jax.Array, neighbours: Roster) -> Plain:
        """A row for each frequent neighbour's pair. `residual` is `[pairs]`."""
        table, k = self.sent.table(neighbours), self.features
        # What all neighbours share adds up in every sum at once, which makes training unstable.
        shared = column_sums(table, pairs.share)[:k]
        presence, slope = jnp.split(take_known(table, pairs.rank, pairs.by_rank), 2, axis=1)
        messages = pairs.weight[:, None] * (presence - shared) + residual[:, None] / 2 * slope
        return Plain(messages.astype(self.dtype), pairs.count)

    def __call__(self, received: PlainSum, owners: Roster, visible_share: jax.Array) -> jax.Array:
        """float32 `[owners, features]`."""
        # Masking shortens each sum. Dividing by the share keeps its size the same in serving.
        scale = jax.lax.rsqrt((received.rows + 5) * visible_share)
        return self.own(owners) / 2 + received.total * scale[:, None]
