"""Attention over neighbour sets: the one aggregation that every relation uses.

One walk scores the edges, one adds up everything that they carry, and one gives all gradients. None
holds more than a block of `[edges, d]`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values
from jax.typing import ArrayLike

from graphrec_jax.graph.mesh import mesh_of
from graphrec_jax.graph.segments import Segments
from graphrec_jax.ops.compiler import on_cpu
from graphrec_jax.ops.rows import row_sums, take, take_rows, vectorised
from graphrec_jax.ops.tiles import Term, rows_at, towards, weighted
from graphrec_jax.ops.walk import Rows, in_types_of, walk

_LOWEST = float(jnp.finfo(jnp.float32).min)
_CAP = 1e15  # about e^35. The square of a sum of 10,000 such masses is still a float32.


class Scorer(NamedTuple):
    """How edges are scored: `score(keys[source], queries[owner])`.

    Put the matrix products in `keys` and `queries`, where they run once for each message and
    node. `score` runs for each edge, and may close over parameters.
    """

    # [tiles, width, k], [tiles, 1, k] -> [tiles, width]
    score: Callable[[jax.Array, jax.Array], jax.Array]
    keys: jax.Array  # [sources, k]
    queries: jax.Array  # [owners, k]


class Plain(NamedTuple):
    """Rows that travel with the messages, and are summed with no weights."""

    rows: jax.Array  # [at least `senders`, k]
    senders: ArrayLike  # int32 []: sources from this one on send nothing


class PlainSum(NamedTuple):
    total: jax.Array  # float32 [owners, k]
    rows: jax.Array  # float32 [owners]: how many are in each total


class Aggregation(NamedTuple):
    output: jax.Array  # float32 [owners, d]; zero for an empty set
    weights: jax.Array  # float32 [blocks, tiles, width]; zero where masked


def aggregate(
    segments: Segments,
    messages: jax.Array,  # [sources, d]
    scorer: Scorer | None = None,
    null_score: ArrayLike | None = None,  # [] or [owners]
) -> Aggregation:
    """The softmax-weighted sum of the messages that each owner receives.

    With no `scorer` it is their mean. With a `null_score`, each set gains a neighbour that has
    this score and sends zero, so a small set's output shrinks towards zero. An edge counts
    `segments.weight` times, if there is one.
    """
    return attend(segments, messages, scorer, null_score)[0]


def attend(
    segments: Segments,
    messages: jax.Array,
    scorer: Scorer | None = None,
    null_score: ArrayLike | None = None,
    plain: Plain | None = None,
    capped: bool = False,
) -> tuple[Aggregation, PlainSum | None]:
    """`aggregate`, and the sum of the `plain` rows from the same walks.

    An exact softmax needs each set's highest score, and so a scatter. `capped` does without: it
    needs a null score, and counts no other as more than 35 above it.
    """
    # On a CPU, a walk over one table keeps more of it in the cache.
    if plain is not None and (on_cpu() or segments.weight is not None):
        alone, _ = attend(segments, messages, scorer, null_score, capped=capped)
        return alone, plain_sum(segments, plain)
    null = jnp.asarray(_LOWEST if null_score is None else null_score, jnp.float32)
    score, inputs = None, _Inputs(messages, plain and plain.rows)
    if scorer is not None:
        score, parameters = _edge_score(scorer)
        keys, queries = (x.reshape(len(x), -1) for x in (scorer.keys, scorer.queries))
        inputs = _Inputs(messages, inputs.plain, keys, queries, parameters)
    fixed = _Fixed(segments, jax.lax.stop_gradient(null), plain and plain.senders)
    mass, peak, (summed, norm, *others) = _attend(score, capped, fixed, inputs)
    if null_score is not None:
        norm += jnp.exp(null - peak)
    share = 1 / (norm if capped and scorer else jnp.where(norm > 0, norm, 1))
    weights = mass * take(share, segments.owner)[..., None]
    return Aggregation(summed * share[:, None], weights), plain and PlainSum(*others)


def plain_sum(segments: Segments, plain: Plain) -> PlainSum:
    """`attend`'s second result alone."""
    senders = segments.replace(mask=segments.mask & (segments.source < plain.senders))
    return PlainSum(
        *_attend(None, False, _Fixed(senders, None, None), _Inputs(plain.rows, None))[2]
    )


class _Fixed(NamedTuple):
    segments: Segments
    null: Any
    senders: Any


class _Inputs(NamedTuple):
    """All that has a gradient."""

    messages: jax.Array
    plain: Any
    keys: Any = None
    queries: Any = None
    parameters: Any = ()
    weight: Any = None  # the slots'


def _edge_score(scorer: Scorer) -> tuple[Callable[..., jax.Array], Any]:
    """`score(keys [edges, k], queries [edges, k], *parameters)`, and those parameters."""
    _, keys, queries = scorer

    def of_one_edge(key: jax.Array, query: jax.Array) -> jax.Array:
        key, query = key.reshape(1, 1, *keys.shape[1:]), query.reshape(1, 1, *queries.shape[1:])
        return scorer.score(key, query)[0, 0].astype(jnp.float32)

    closed, parameters = jax.closure_convert(of_one_edge, keys[0].ravel(), queries[0].ravel())
    return jax.vmap(closed, (0, 0, *[None] * len(parameters))), tuple(parameters)


def _ends(sent: jax.Array, owned: jax.Array, source: Any, owner: Any, like: Any) -> list[jax.Array]:
    """Both ends' rows of the edges `like`, each `[edges, k]`."""
    ends = (sent, source), (owned, owner)
    return [rows_at(table, index, like).reshape(like.size, -1) for table, index in ends]


def _attend(score: Any, capped: bool, fixed: _Fixed, inputs: _Inputs) -> Any:
    segments = fixed.segments
    if segments.weight is not None:
        inputs = inputs._replace(weight=jnp.where(segments.mask, segments.weight, 0))
    return _attended(score, capped, fixed._replace(segments=segments.replace(weight=None)), inputs)


def _forward(score: Any, capped: bool, fixed: _Fixed, inputs: _Inputs) -> tuple[Any, Any, Any]:
    """Each slot's mass, `exp(score − peak)`; each owner's peak; and each owner's sums."""
    segments, owners = fixed.segments, fixed.segments.owners

    def scored(edges: Any, scoring: Any) -> tuple[jax.Array, Rows | None]:
        (owner, source, mask), (keys, queries, parameters) = edges, scoring
        scores = score(*_ends(keys, queries, source, owner, mask), *parameters)
        scores = jnp.where(mask, scores.reshape(mask.shape), -jnp.inf)
        highest = Rows(owner[:, 0], [scores.max(1)], (owners,), is_sorted=True, highest=True)
        return scores, None if capped else highest

    def summed(block: Any, tables: Any) -> tuple[None, Rows]:
        (owner, source, mask, mass), (messages, plain, senders) = block, tables
        terms = [weighted(owners, messages, source, mass), Term(owners, None, (mass,))]
        if plain is not None:
            sends = (mask & (source < senders)).astype(jnp.float32)
            terms += [weighted(owners, plain, source, sends), Term(owners, None, (sends,))]
        return None, towards(owner, mask, terms)

    edges = segments.owner[..., None], segments.source, segments.mask
    mass, peak = segments.mask.astype(jnp.float32), jnp.zeros((), jnp.float32)
    if score is not None:
        scores, highest = walk(scored, edges, inputs[2:5])
        peak = fixed.null if capped else jnp.maximum(highest[0], fixed.null)
        mass = jnp.minimum(jnp.exp(scores - (take(peak, edges[0]) if peak.ndim else peak)), _CAP)
    mass = mass if inputs.weight is None else mass * inputs.weight
    return mass, peak, walk(summed, (*edges, mass), (*inputs[:2], fixed.senders))[1]


def _saving(score: Any, capped: bool, *arguments: Any) -> tuple[Any, Any]:
    arguments = custom_vjp_primal_tree_values(arguments)
    outputs = _forward(score, capped, *arguments)
    return outputs, (*arguments, outputs[0])


def _backward(score: Any, capped: bool, saved: Any, cotangents: Any) -> tuple[None, _Inputs]:
    (segments, _, senders), inputs, mass = saved
    by_mass, _, by_total = cotangents
    by_mass = None if isinstance(by_mass, SymbolicZero) else by_mass
    by_total = [jnp.zeros(x.shape, x.dtype) if isinstance(x, SymbolicZero) else x for x in by_total]

    by_total, plain = by_total[:3], inputs.plain
    if plain is not None:  # nothing cancels in this gradient, so it can be gathered as its rows are
        by_total[2] = by_total[2].astype(plain.dtype)

    def pulled(block: Any, tables: Any) -> tuple[None, Any]:
        (owner, source, mask, mass, by_mass), (inputs, senders, by_total) = block, tables
        by_summed, by_norm, *by_plain = by_total
        terms = [weighted(len(inputs.messages), by_summed, owner, mass)]
        if by_plain:
            sends = (mask & (source < senders)).astype(jnp.float32)
            terms.append(weighted(len(plain), by_plain[0], owner, sends))
        if score is None:
            return None, (towards(source, mask, terms), None)

        def through_score(part: int, source: Any, owner: Any, change: jax.Array) -> Any:
            """The gradient for each edge's key (0) or query (1), or for the parameters (2)."""
            ends = _ends(inputs.keys, inputs.queries, source, owner, change)
            found = jax.vjp(score, *ends, *inputs.parameters)[1](change.ravel())
            return found[2:] if part == 2 else found[part].reshape(*change.shape, -1)

        change = _dots(inputs.messages, by_summed, source, owner, mask)
        change += rows_at(by_norm, owner, mask) + (0 if by_mass is None else by_mass)
        slots = source, owner, jnp.where(mass < _CAP, mass * change, 0)
        terms.append(Term(len(inputs.keys), partial(through_score, 0), slots))
        by_query = towards(
            owner, mask, [Term(len(inputs.queries), partial(through_score, 1), slots)]
        )
        return None, (towards(source, mask, terms), (by_query, through_score(2, *slots)))

    tables = inputs._replace(plain=None, weight=None), senders, by_total
    blocks = _for_gradient(segments, mass, by_mass, alone=mesh_of(tables) is None)
    by_source, others = walk(pulled, blocks, tables)[1]
    found = _Inputs(by_source[0], None if plain is None else by_source[1])
    if others:
        found = _Inputs(*found[:2], by_source[-1], others[0][0], tuple(others[1]))
    if inputs.weight is not None:
        change = _by_mass(segments, inputs.messages, *by_total) + (
            0 if by_mass is None else by_mass
        )
        found = found._replace(weight=jnp.where(mass > 0, change * mass / inputs.weight, 0))
    return None, in_types_of(inputs, found)


def _by_mass(segments: Segments, *tables: jax.Array) -> Any:
    """The sums' gradient for each slot's mass, in the layout of `segments`."""

    def work(edges: Any, tables: Any) -> tuple[jax.Array, None]:
        (source, owner, mask), (messages, by_summed, by_norm) = edges, tables
        return _dots(messages, by_summed, source, owner, mask) + rows_at(by_norm, owner, mask), None

    return walk(work, (segments.source, segments.owner[..., None], segments.mask), tables)[0]


def _dots(sent: jax.Array, owned: jax.Array, source: Any, owner: Any, like: Any) -> jax.Array:
    """The product of each edge's two rows, in the shape of `like`."""
    message, by_row = _ends(sent, owned, source, owner, like)
    return row_sums(vectorised(message * by_row)).reshape(like.shape)


def _for_gradient(segments: Segments, mass: jax.Array, by_mass: Any, alone: bool) -> Any:
    """Owners, sources, the mask and these numbers of each slot; by source if they can be."""
    if (other := segments.by_source) is None or not alone:
        return segments.owner[..., None], segments.source, segments.mask, mass, by_mass

    def moved(numbers: jax.Array) -> jax.Array:
        return take_rows(numbers.ravel(), jnp.maximum(other.slot, 0))

    mass = jnp.where(other.slot < 0, -1, moved(jnp.where(segments.mask, mass, -1)))
    by_mass = None if by_mass is None else moved(by_mass)
    return other.owner, other.source[..., None], mass >= 0, jnp.maximum(mass, 0), by_mass


_attended = jax.custom_vjp(_forward, nondiff_argnums=(0, 1))
_attended.defvjp(_saving, _backward, symbolic_zeros=True)
