"""Small layers that the parts of the model share."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from graphrec_jax.graph.blocks import take
from graphrec_jax.graph.vocabulary import FREQUENT, Roster

TABLE = "table"  # parameters of this name have their own learning rate and an L2 penalty


class Table(nn.Module):
    """A learned `[size, features]` table."""

    size: int
    features: int
    spread: float = 0.1

    @nn.compact
    def __call__(self) -> jax.Array:
        return self.param(TABLE, nn.initializers.normal(self.spread), (self.size, self.features))


class Embedding(nn.Module):
    """A learned vector for each node with a training rating, or each frequent one; else zero."""

    features: int
    frequent_only: bool = False
    spread: float = 0.1

    @nn.compact
    def __call__(self, roster: Roster) -> jax.Array:
        """float32 `[rows, features]` for the nodes of `roster`."""
        least, size = (FREQUENT, roster.frequent) if self.frequent_only else (1, roster.rated)
        table = self.param(TABLE, nn.initializers.normal(self.spread), (size, self.features))
        found = take(table, jnp.minimum(roster.rank, size - 1))
        return jnp.where((roster.degree >= least)[:, None], found, 0)


class Linear(nn.Module):
    """`x W + b`, multiplied in `dtype` and accumulated in float32."""

    features: int
    dtype: Any = jnp.float32
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        # Accelerators round float32 products to fewer bits unless told not to.
        y = jnp.matmul(
            x.astype(self.dtype),
            kernel.astype(self.dtype),
            precision="highest" if self.dtype == jnp.float32 else None,
            preferred_element_type=jnp.float32,
        )
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,))
        return y
