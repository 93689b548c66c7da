"""Small layers that the parts of the model share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from graphrec_jax.errors import InputError
from graphrec_jax.graph.vocabulary import FREQUENT, Roster
from graphrec_jax.ops.product import product, with_ones
from graphrec_jax.ops.rows import take, take_known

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
        table = self.table(roster)
        readers = roster.node[: len(table), None]
        found = take_known(table, jnp.minimum(roster.rank, len(table) - 1), readers)
        least = FREQUENT if self.frequent_only else 1
        return found * jnp.clip(roster.degree - (least - 1), 0, 1)[:, None]

    @nn.compact
    def table(self, roster: Roster) -> jax.Array:
        """The vectors in order of rank, `[size, features]`. The last few may belong to nobody."""
        require_own(self, roster)
        size = roster.frequent if self.frequent_only else roster.rated
        return self.param(
            TABLE, nn.initializers.normal(self.spread), (size, self.features), jnp.float32
        )


def require_own(module: nn.Module, roster: Roster) -> None:
    """Another graph ranks its nodes in another order, and would read other nodes' rows.

    The mark is a variable's name, so it is checked under `jit` and no optimiser can move it.
    """
    mark, stored = roster.mark, module.variables.get(MARKS, ())
    if module.is_initializing():
        module.variable(MARKS, mark, jnp.zeros, ())
    elif not all(mark.startswith(own) or own.startswith(mark) for own in stored):
        raise InputError(
            "these weights were made for a graph with other ratings; build this one with "
            "build_graph(data, vocabulary=their_graph.vocabulary)"
        )


class Affine(NamedTuple):
    """The rows `x @ kernel`, not yet multiplied out. The last column of `x` is all ones.

    Where `x` is narrow, a `Linear` layer costs less on the kernel than on the rows.
    """

    x: jax.Array  # [rows, inputs + 1]
    kernel: jax.Array  # [inputs + 1, features]


def written_out(x: jax.Array | Affine, dtype: Any) -> jax.Array:
    return product(*x, None, dtype) if isinstance(x, Affine) else x


class Linear(nn.Module):
    """`x W + b`, multiplied in `dtype` and accumulated in float32."""

    features: int
    dtype: Any = jnp.float32
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init

    def __call__(self, x: jax.Array | Affine, scale: jax.Array | float = 1.0) -> jax.Array:
        """`scale`, `[features]`, multiplies the output, at the cost of scaling the weights."""
        if isinstance(x, Affine):
            return written_out(self._folded(x, scale), self.dtype)
        return product(x, *self._weights(x.shape[-1], scale), self.dtype)

    def activated(self, x: jax.Array) -> jax.Array:
        """`σ(x W + b)` in `dtype`, which the next layer and the gradient then share."""
        return relu(self(x).astype(self.dtype))

    def deferred(self, x: jax.Array) -> Affine:
        kernel, bias = self._weights(x.shape[-1])
        return Affine(with_ones(x), jnp.vstack([kernel, bias]))

    def taken(
        self, x: jax.Array | Affine, index: jax.Array, table: jax.Array, row: jax.Array
    ) -> jax.Array:
        """`self(x)[index] + table[row]`, for a short table."""
        chosen = jax.nn.one_hot(row, len(table), dtype=self.dtype)  # its gradient scatters nothing
        if not isinstance(x, Affine):  # multiply first, where rows are fewer
            return take(self(x), index) + product(chosen, table, None, jnp.float32)
        x = self._folded(x)
        both = jnp.concatenate([take(x.x.astype(self.dtype), index), chosen], axis=-1)
        return product(both, jnp.concatenate([x.kernel, table]), None, self.dtype)

    @nn.nowrap
    def _folded(self, x: Affine, scale: jax.Array | float = 1.0) -> Affine:
        kernel, bias = self._weights(x.kernel.shape[-1], scale)
        kernel = product(x.kernel, kernel, None, jnp.float32)
        if bias is not None:
            kernel += jnp.pad(bias[None], ((len(kernel) - 1, 0), (0, 0)))
        return Affine(x.x, kernel)

    @nn.compact
    def _weights(self, inputs: int, scale: jax.Array | float = 1.0) -> tuple[jax.Array, Any]:
        kernel = self.param("kernel", self.kernel_init, (inputs, self.features), jnp.float32)
        if not self.use_bias:
            return scale * kernel, None
        bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        return scale * kernel, scale * bias
