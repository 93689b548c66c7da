"""Parameters that `prefit` sets and no step moves."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from graphrec_jax.graph.graph import Graph
from graphrec_jax.graph.vocabulary import Roster
from graphrec_jax.models.layers import require_own


class Mark(nn.Module):
    """Ties a table to its roster, in a scope of its own."""

    @nn.compact
    def __call__(self, roster: Roster) -> None:
        require_own(self, roster)


def frozen(module: nn.Module, name: str, initial: jax.Array) -> jax.Array:
    return jax.lax.stop_gradient(module.param(name, lambda _: initial.astype(jnp.float32)))


def frozen_statistic(
    module: nn.Module, name: str, of: Callable[..., Any], graph: Graph
) -> jax.Array:
    """A number that `of` gives for the ratings in training. A later graph's are not read."""
    return frozen(
        module, name, of(graph.ratings.rating) if module.is_initializing() else jnp.zeros(())
    )


def frozen_rows(module: nn.Module, name: str, roster: Roster, *shape: int) -> jax.Array:
    """`[rows, *shape]` from what `to_table` made; zero for a node with no training rating."""
    Mark(name=f"{name}_roster")(roster)
    table = frozen(module, name, jnp.zeros((roster.rated, *shape)))
    place = jnp.where(roster.degree > 0, roster.rank, roster.rated)
    return jnp.take(table, place, axis=0, mode="fill", fill_value=0)


def to_table(values: NDArray[Any], roster: Roster) -> NDArray[np.float32]:
    """Values for each id, `[ids, ...]`, in the order and size of the roster's tables."""
    rated = np.flatnonzero(np.asarray(roster.degree))
    table = np.zeros((roster.rated, *values.shape[1:]), np.float32)
    table[np.asarray(roster.rank)[rated]] = values[rated]
    return table
