"""Eigenvector centrality of many padded graphs at once, by power iteration.

Each connected component gets its own unit vector. A node with no edge is padding: its centrality
is 0 and it changes no other.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from graphrec_jax.errors import InputError

# Products with the squared matrix that follow the squarings. Each is far cheaper than a squaring.
_STEPS = 16


class Centrality(NamedTuple):
    """`iterations` counts squarings: `k` of them stand for `16 * 2**k` plain power steps."""

    centrality: Array  # [..., nodes]
    iterations: Array  # [...]
    converged: Array  # [...]
    change: Array  # [...], the most that the last step moved a node, relative to that node


@partial(jax.jit, static_argnames="max_iterations")
def eigenvector_centrality(
    adjacency: ArrayLike, tolerance: float = 1e-7, max_iterations: int = 12
) -> Centrality:
    """The centrality in undirected graphs, from symmetric, non-negative `[..., nodes, nodes]`.

    A graph has converged once every other eigenvector has provably shrunk to `tolerance` times its
    share of the uniform start. One that has not by `max_iterations` returns its last iterate.
    Nor has one whose matrix is not symmetric, or has a negative or non-finite weight.

    >>> path = jnp.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    >>> [round(float(x), 4) for x in eigenvector_centrality(path).centrality]
    [0.5, 0.7071, 0.5]
    """
    given = jnp.asarray(adjacency)
    if given.ndim < 2 or given.shape[-1] != given.shape[-2]:
        raise InputError(f"adjacency must be [..., nodes, nodes], not {given.shape}")
    weights, valid = _weights(given)
    valid &= jnp.isclose(weights, weights.mT).all((-2, -1))
    # A self-loop keeps the eigenvectors and stops a bipartite component from oscillating.
    component = _components(weights > 0)
    loop = _divide(_total((weights**2).sum(-1), component), _total(weights.sum(-1), component))
    shifted = weights + loop[..., None] * jnp.eye(weights.shape[-1], dtype=weights.dtype)
    result = _leading(shifted, component, tolerance, max_iterations, definite=False)
    return result._replace(converged=result.converged & valid)


@partial(jax.jit, static_argnames="max_iterations")
def bipartite_centrality(
    incidence: ArrayLike, tolerance: float = 1e-7, max_iterations: int = 12
) -> Centrality:
    """`eigenvector_centrality` of bipartite graphs, from non-negative `B = [..., rows, columns]`.

    The nodes of the result are the rows, then the columns. The iteration runs on the smaller of
    `BᵀB` and `BBᵀ`. With its unit eigenvector `v` and eigenvalue `s²`, the centrality is `v / √2`
    on that side and `Bv / (s √2)` on the other.

    >>> [round(float(x), 4) for x in bipartite_centrality(jnp.ones((2, 1))).centrality]
    [0.5, 0.5, 0.7071]
    """
    given = jnp.asarray(incidence)
    if given.ndim < 2:
        raise InputError(f"incidence must be [..., rows, columns], not {given.shape}")
    weights, valid = _weights(given)
    flipped = weights.shape[-2] > weights.shape[-1]
    wide = weights.mT if flipped else weights
    if given.dtype == jnp.bool_:
        # bfloat16 holds 0 and 1 exactly, and the products are summed in float32.
        ones = wide.astype(jnp.bfloat16)
        gram = jnp.einsum("...ik,...jk->...ij", ones, ones, preferred_element_type=jnp.float32)
    else:
        gram = _product(wide, wide.mT)
    component = _components(gram > 0)
    result = _leading(gram, component, tolerance, max_iterations)
    near = result.centrality
    singular = jnp.sqrt(_total(near * _apply(gram, near), component))
    far = _product(_divide(near, singular)[..., None, :], wide)[..., 0, :]
    nodes = jnp.concatenate([far, near] if flipped else [near, far], axis=-1)
    return result._replace(centrality=nodes * 0.5**0.5, converged=result.converged & valid)


def _leading(
    matrix: Array, component: Array, tolerance: float, limit: int, definite: bool = True
) -> Centrality:
    """Each component's leading unit eigenvector, for symmetric, non-negative `[..., n, n]`."""

    def scale(power: Array) -> tuple[Array, Array]:
        trace = _total(jnp.diagonal(power, axis1=-2, axis2=-1), component)
        return power * _divide(1, trace)[..., None], trace

    # With a trace of 1, the trace of the square nears 1 as one eigenvalue comes to dominate. At
    # `enough`, the second is at most `ratio` times the first, and then it is squared once more.
    ratio = tolerance ** (0.5 / _STEPS)
    enough = (1 + ratio**2) / (1 + ratio) ** 2

    def square(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        power, iterations, done = state
        squared, trace = scale(_product(power, power))
        settled = ((trace >= enough) | (trace == 0)).all(-1)
        if not definite:  # The bound needs eigenvalues of one sign, as any square has.
            settled &= iterations > 0
        return jnp.where(done[..., None, None], power, squared), iterations + ~done, done | settled

    batch = matrix.shape[:-2]
    power, iterations, converged = lax.while_loop(
        lambda state: (~state[2] & (state[1] < limit)).any(),
        square,
        (scale(matrix)[0], jnp.zeros(batch, jnp.int32), jnp.zeros(batch, bool)),
    )
    start = jnp.ones(matrix.shape[:-1], matrix.dtype)
    before = lax.fori_loop(1, _STEPS, lambda _, vector: _apply(power, vector), start)
    before, vector = (
        _divide(x, jnp.sqrt(_total(x**2, component))) for x in (before, _apply(power, before))
    )
    change = _divide(abs(vector - before), vector).max(-1, initial=0)
    return Centrality(vector, iterations, converged & jnp.isfinite(change), change)


def _components(linked: Array) -> Array:
    """The lowest node in each node's component, `[..., n]`, from symmetric `[..., n, n]`."""
    size = linked.shape[-1]

    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        label = state[0]
        lowest = jnp.minimum(label, jnp.where(linked, label[..., None], size).min(-2, initial=size))
        return lowest, (lowest != label).any()

    own = jnp.broadcast_to(jnp.arange(size, dtype=jnp.int32), linked.shape[:-1])
    return lax.while_loop(lambda state: state[1], spread, (own, jnp.array(True)))[0]


def _total(values: Array, component: Array) -> Array:
    """For each node, the sum of `values` over its component."""
    return jnp.where(component[..., None] == component[..., None, :], values[..., None], 0).sum(-2)


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def _apply(matrix: Array, vector: Array) -> Array:
    return jnp.einsum("...ij,...j->...i", matrix, vector, precision=lax.Precision.HIGHEST)


def _divide(top: ArrayLike, bottom: Array) -> Array:
    return jnp.where(bottom == 0, 0, top / jnp.where(bottom == 0, 1, bottom))


def _weights(matrix: Array) -> tuple[Array, Array]:
    """Floats of at most 1, so that no square overflows, and whether each graph's are valid."""
    weights = matrix.astype(jnp.float64 if matrix.dtype == jnp.float64 else jnp.float32)
    if matrix.dtype == jnp.bool_:
        return weights, jnp.array(True)
    valid = (jnp.isfinite(weights) & (weights >= 0)).all((-2, -1))
    weights = _divide(weights, weights.max((-2, -1), keepdims=True, initial=0))
    # The square of a far weaker node's weights underflows, and could take its component with it.
    strongest = weights.max(-1, initial=0)
    faint = (strongest > 0) & (strongest < jnp.finfo(weights.dtype).tiny ** 0.4)
    return weights, valid & ~faint.any(-1)
