"""Eigenvector centrality of many padded graphs at once, by power iteration.

Each connected component gets its own unit vector. A node with no edge is padding: its centrality
is 0 and it changes no other.
"""

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from graphrec_jax.errors import InputError

# Products with the squared matrix that follow the squarings. Each is far cheaper than a squaring.
_STEPS = 32
_STRIDE = 8  # products between rescalings, too few to underflow
_MOST_WORDS = 32  # of 32 bits, in a set whose overlaps a CPU counts bit by bit


class Centrality(NamedTuple):
    """`iterations` counts squarings: `k` of them stand for `32 * 2**k` plain power steps."""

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
    result = _leading(shifted, component, tolerance, max_iterations)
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
        gram = _overlaps(given.mT if flipped else given)
    else:
        gram = _product(wide, wide.mT)
    component = _components(gram > 0)
    result = _leading(gram, component, tolerance, max_iterations)
    near = result.centrality
    singular = jnp.sqrt(_total(near * _apply(gram, near), component))
    far = _apply(wide, _divide(near, singular))
    nodes = jnp.concatenate([far, near] if flipped else [near, far], axis=-1)
    return result._replace(centrality=nodes * 0.5**0.5, converged=result.converged & valid)


def _leading(matrix: Array, component: Array, tolerance: float, limit: int) -> Centrality:
    """Each component's leading unit eigenvector, for symmetric, non-negative `[..., n, n]`."""
    start = jnp.ones(matrix.shape[:-1], matrix.dtype)

    def scale(power: Array) -> Array:
        trace = _total(jnp.diagonal(power, axis1=-2, axis2=-1), component)
        return power * _divide(1, trace)[..., None]

    def settled(power: Array) -> Array:
        """Whether `_STEPS` products with `power` shrink every other eigenvector enough.

        The squares of the entries add up to those of the eigenvalues, and the first eigenvalue is
        at least the stretch of any vector. What is left over bounds all the others.
        """
        vector = _apply(power, _apply(power, start))
        first = _divide(*(_total(x**2, component) for x in (_apply(power, vector), vector)))
        others = _total((power**2).sum(-1), component) - first
        return (others <= first * tolerance ** (2 / _STEPS)).all(-1)

    def square(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        power, iterations, done = state
        power = jnp.where(done[..., None, None], power, scale(_product(power, power)))
        return power, iterations + ~done, done | settled(power)

    def stride(_: Array, vectors: tuple[Array, Array]) -> tuple[Array, Array]:
        vector = _divide(vectors[1], _total(vectors[1], component))
        before = lax.fori_loop(1, _STRIDE, lambda _, vector: _apply(power, vector), vector)
        return before, _apply(power, before)

    batch = matrix.shape[:-2]
    power, iterations, converged = lax.while_loop(
        lambda state: (~state[2] & (state[1] < limit)).any(),
        square,
        (scale(matrix), jnp.zeros(batch, jnp.int32), jnp.zeros(batch, bool)),
    )
    last_two = lax.fori_loop(0, _STEPS // _STRIDE, stride, (start, start))
    before, vector = (_divide(x, jnp.sqrt(_total(x**2, component))) for x in last_two)
    change = _divide(abs(vector - before), vector).max(-1, initial=0)
    return Centrality(vector, iterations, converged & jnp.isfinite(change), change)


def _components(linked: Array) -> Array:
    """1 where two nodes share a component and else 0, from symmetric `[..., n, n]`."""
    links = linked.astype(jnp.float32)

    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        label = state[0]
        highest = jnp.maximum(label, (links * label[..., None, :]).max(-1, initial=0))
        return highest, (highest != label).any()

    own = jnp.broadcast_to(jnp.arange(linked.shape[-1], dtype=jnp.float32), linked.shape[:-1])
    label = lax.while_loop(lambda state: state[1], spread, (own, jnp.array(True)))[0]
    return (label[..., None] == label[..., None, :]).astype(jnp.float32)


def _total(values: Array, component: Array) -> Array:
    """For each node, the sum of `values` over its component."""
    return _apply(component, values)


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def _apply(matrix: Array, vector: Array) -> Array:
    """`vector @ matrix`. As a batched matrix product, this takes a CPU several times as long."""
    return (matrix * vector[..., None]).sum(-2)


def _overlaps(sets: Array) -> Array:
    """How many members each two rows share, `[..., n, n]`, from bool `[..., n, members]`."""
    fills_words = sets.shape[-1] in range(32, 32 * _MOST_WORDS + 1, 32)
    on_cpu = _by_bits if fills_words else _by_product
    return lax.platform_dependent(sets, cpu=on_cpu, default=_by_product)


def _by_product(sets: Array) -> Array:
    ones = sets.astype(jnp.bfloat16)  # holds 0 and 1 exactly; the sums are in float32
    return jnp.einsum("...ik,...jk->...ij", ones, ones, preferred_element_type=jnp.float32)


def _by_bits(sets: Array) -> Array:
    bits = sets.reshape(*sets.shape[:-1], 32, sets.shape[-1] // 32).astype(jnp.uint32)
    bits = (bits << jnp.arange(32, dtype=jnp.uint32)[:, None]).sum(-2, jnp.uint32)
    each = jnp.unstack(lax.optimization_barrier(bits.mT), axis=-2)
    counts = [lax.population_count(word[..., None] & word[..., None, :]) for word in each]
    overlaps: Array = lax.optimization_barrier(reduce(jnp.add, counts).astype(jnp.float32))
    return overlaps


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
