"""Small layers that the parts of the model share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from graphrec_jax.errors import InputError
from graphrec_jax.graph.blocks import take
from graphrec_jax.graph.vocabulary import FREQUENT, Roster
from graphrec_jax.model.product import product

TABLE = "table"  # parameters of this name have their own learning rate and an L2 penalty
MARKS = "vocabulary"  # the collection that names the rosters which the tables were made for

ModuleClass = Callable[..., nn.Module]


@jax.custom_jvp
def relu(x: jax.Array) -> jax.Array:
    """`max(x, 0)`. Its gradient reads the output, so the input need not be kept as well."""
    return jnp.maximum(x, 0)


relu.defjvps(lambda tangent, output, _: tangent * (output > 0))


class Table(nn.Module):
    """A learned `[size, features]` table."""

    size: int
    features: int
    spread: float = 0.1

    @nn.compact
    def __call__(self) -> jax.Array:
        return self.param(
            TABLE, nn.initializers.normal(self.spread), (self.size, self.features), jnp.float32
        )


class Embedding(nn.Module):
    """A learned vector for each node with a training rating, or each frequent one; else zero."""

    features: int
    frequent_only: bool = False
    spread: float = 0.1

    def __call__(self, roster: Roster) -> jax.Array:
        """float32 `[rows, features]` for the nodes of `roster`."""
        return self.look_up(self.table(roster), roster.rank, roster.degree)

    @nn.compact
    def table(self, roster: Roster) -> jax.Array:
        """The vectors in order of rank, `[size, features]`. The last few may belong to nobody."""
        self._require_own(roster)
        size = roster.frequent if self.frequent_only else roster.rated
        return self.param(
            TABLE, nn.initializers.normal(self.spread), (size, self.features), jnp.float32
        )

    @nn.nowrap
    def look_up(self, table: jax.Array, rank: jax.Array, degree: jax.Array) -> jax.Array:
        """The rows of `table` for nodes with these ranks and degrees, both `[n]`."""
        found = take(table, jnp.minimum(rank, len(table) - 1))
        return jnp.where((degree >= (FREQUENT if self.frequent_only else 1))[:, None], found, 0)

    @nn.nowrap
    def _require_own(self, roster: Roster) -> None:
        """Another graph ranks its nodes in another order, and would read other nodes' rows.

        The mark is a variable's name, so it is checked under `jit` and no optimiser can move it.
        """
        mark, stored = roster.mark, self.variables.get(MARKS, ())
        if self.is_initializing():
            self.variable(MARKS, mark, jnp.zeros, ())
        elif not all(mark.startswith(own) or own.startswith(mark) for own in stored):
            raise InputError(
                "these weights were made for a graph with other ratings; build this one with "
                "build_graph(data, vocabulary=their_graph.vocabulary)"
            )


class Affine(NamedTuple):
    """The rows `x @ kernel + bias`, not yet multiplied out.

    Where `x` is narrow, a `Linear` layer costs less on the kernel than on the rows.
    """

    x: jax.Array  # [..., inputs]
    kernel: jax.Array  # [inputs, features]
    bias: jax.Array | None  # [features]

    def rows(self, dtype: Any) -> jax.Array:
        """Multiplied in `dtype` and accumulated in float32, `[..., features]`."""
        y = product(self.x, self.kernel, dtype)
        return y if self.bias is None else y + self.bias

    def taken(
        self, index: jax.Array, dtype: Any, plus: tuple[jax.Array, jax.Array] | None = None
    ) -> jax.Array:
        """The rows at `index`, each `plus` a row of a short table, as (table, its index)."""
        table, row = plus or (jnp.zeros((1, self.kernel.shape[1])), jnp.zeros_like(index))
        table = table if self.bias is None else table + self.bias
        chosen = jax.nn.one_hot(row, len(table))  # as a product, its gradient scatters nothing
        if len(self.kernel) >= self.kernel.shape[1]:  # multiply first, where rows are fewer
            rows = take(product(self.x, self.kernel, dtype), index)
            return rows + product(chosen, table, jnp.float32)
        x = jnp.concatenate([take(self.x, index), chosen], axis=-1)
        return product(x, jnp.concatenate([self.kernel, table]), dtype)


def written_out(x: jax.Array | Affine, dtype: Any) -> jax.Array:
    return x.rows(dtype) if isinstance(x, Affine) else x


class Linear(nn.Module):
    """`x W + b`, multiplied in `dtype` and accumulated in float32."""

    features: int
    dtype: Any = jnp.float32
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init

    def __call__(self, x: jax.Array | Affine, scale: jax.Array | float = 1.0) -> jax.Array:
        """`scale`, `[features]`, multiplies the output, at the cost of scaling the weights."""
        return self.deferred(x, scale).rows(self.dtype)

    @nn.compact
    def deferred(self, x: jax.Array | Affine, scale: jax.Array | float = 1.0) -> Affine:
        inputs = (x.kernel if isinstance(x, Affine) else x).shape[-1]
        kernel = scale * self.param(
            "kernel", self.kernel_init, (inputs, self.features), jnp.float32
        )
        bias = None
        if self.use_bias:
            bias = scale * self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        if not isinstance(x, Affine):
            return Affine(x, kernel, bias)
        if x.bias is not None:
            bias = Affine(x.bias, kernel, bias).rows(jnp.float32)
        return Affine(x.x, product(x.kernel, kernel, jnp.float32), bias)
