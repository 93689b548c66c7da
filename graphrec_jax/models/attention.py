"""The attention network, and the aggregation that it weighs."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from graphrec_jax.graph.segments import Segments
from graphrec_jax.models.layers import Affine, Linear, ModuleClass, relu
from graphrec_jax.ops.attend import Plain, PlainSum, Scorer, attend
from graphrec_jax.ops.rows import row_sums, vectorised


class Attention(nn.Module):
    """The paper's score, `w2ᵀ σ(W1 [message, query] + b1) + b2`.

    `W1 [message, query]` is a key for the message plus a query for the node, so an edge costs no
    matrix product. `b2` is left out, since it cancels in the softmax.
    """

    features: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, messages: jax.Array, queries: jax.Array | Affine) -> Scorer:
        """Takes messages `[sources, d]` and queries `[owners, d]`."""
        w2 = self.param("w2", nn.initializers.normal(0.1), (self.features,), jnp.float32)

        # `w2 · relu(x)` is `sign(w2) · relu(|w2| x)`. In this form the gradient of `w2` comes
        # from the keys and queries, and the backward pass keeps nothing for it on the edges.
        size, sign = jnp.abs(w2), jnp.sign(jax.lax.stop_gradient(w2))
        key = Linear(self.features, self.dtype, use_bias=False, name="key")(messages, size)
        query = Linear(self.features, self.dtype, name="query")(queries, size)

        def score(key: jax.Array, query: jax.Array) -> jax.Array:
            return row_sums(vectorised(relu(key + query).astype(jnp.float32) * sign))

        return Scorer(score, key.astype(self.dtype), query.astype(self.dtype))


class Aggregator(nn.Module):
    """`σ(W Σ attention · message + b)` over each node's neighbours: hI, hS or z in the paper."""

    features: int
    attention: ModuleClass | None  # None takes the mean
    null_neighbour: bool
    dtype: Any = jnp.float32

    def __call__(
        self, neighbours: Segments, messages: jax.Array, queries: jax.Array | Affine
    ) -> jax.Array:
        """Takes messages `[sources, d]` and queries `[owners, d]`."""
        return self.carrying(neighbours, messages, queries, None)[0]

    @nn.compact
    def carrying(
        self,
        neighbours: Segments,
        messages: jax.Array,
        queries: jax.Array | Affine,
        plain: Plain | None,
        capped: bool = False,
    ) -> tuple[jax.Array, PlainSum | None]:
        """The same, and the sum of some plain rows, which then need no passes of their own."""
        scorer = null_score = None
        if self.attention is not None:
            scorer = self.attention(self.features, self.dtype, name="attention")(messages, queries)
        if self.null_neighbour:
            null_score = self.param("null_score", nn.initializers.ones, (), jnp.float32)
        messages = messages.astype(self.dtype)
        (summed, weights), carried = attend(neighbours, messages, scorer, null_score, plain, capped)
        self.sow("intermediates", "weights", weights)
        return Linear(self.features, self.dtype, name="output").activated(summed), carried
