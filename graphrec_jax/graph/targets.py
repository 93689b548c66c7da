"""Drawing the ratings that a step predicts.

Each run of `one_in` ratings gives one target, and the last run takes the remainder. So shapes are
static, nothing is sorted, and every target is a real rating.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from graphrec_jax.graph.graph import Graph, Ratings, hide
from graphrec_jax.graph.mesh import SPLIT, lay_out, mesh_of

Drawn = tuple[jax.Array, Ratings]  # which ratings are targets, bool [ratings]; and the targets


def target_count(graph: Graph, one_in: int) -> int:
    """How many ratings `sample_targets` draws."""
    return max(1, graph.size // one_in)


def sample_targets(
    key: jax.Array, graph: Graph, one_in: int = 4, *, all_visible: bool = False
) -> tuple[Graph, Ratings]:
    """Draw one in `one_in` visible ratings. Return the graph without them, and these targets.

    A rating that stays in the graph can be read off its own edge, which no held-out rating can.
    The number of targets is fixed, so some repeat if the graph has hidden ratings. `all_visible`
    promises that it has none, which leaves a branch out of the program.
    """
    hidden, targets = _draw(key, graph, one_in, all_visible)
    return hide(graph, hidden), targets


@partial(jax.jit, static_argnums=(2, 3))
def _draw(key: jax.Array, graph: Graph, one_in: int, all_visible: bool) -> Drawn:
    # `randint` would draw twice as many bits, to mend a bias that is 1e-9 here.
    bits = jax.random.bits(key, (target_count(graph, one_in),), "uint32")
    given = bits, min(one_in, graph.size), graph
    if all_visible:
        return _from_all(*given)
    is_whole = graph.rated.mask.sum() == graph.size
    drawn: Drawn = jax.lax.cond(is_whole, lambda: _from_all(*given), lambda: _from_visible(*given))
    return drawn


def _from_all(bits: jax.Array, run: int, graph: Graph) -> Drawn:
    count = len(bits)
    rest = graph.size - count * run
    drawn = lay_out(_places(bits, run, count - 1, run + rest), mesh_of(graph), SPLIT)
    in_runs, in_rest = drawn[:, None] == jnp.arange(run), drawn[-1] == run + jnp.arange(rest)

    def pick(column: jax.Array) -> jax.Array:
        picked = jnp.where(in_runs, column[: count * run].reshape(count, run), 0).sum(1)
        found = jnp.where(drawn < run, picked, jnp.where(in_rest, column[count * run :], 0).sum())
        return found.astype(column.dtype)

    return jnp.concatenate([in_runs.ravel(), in_rest]), jax.tree.map(pick, graph.ratings)


def _from_visible(bits: jax.Array, run: int, graph: Graph) -> Drawn:
    seen = jnp.cumsum(graph.rated.mask.ravel(), dtype="int32")
    runs = jnp.maximum(1, seen[-1] // run)
    places = _places(bits, run, runs - 1, jnp.maximum(1, seen[-1] - (runs - 1) * run))
    # Going round the runs from a random one gives each the same chance to be repeated.
    turn = (jnp.arange(len(bits)) + (bits.sum() % runs.astype("uint32")).astype("int32")) % runs
    edge = graph.rated.edge.ravel()[jnp.searchsorted(seen, turn * run + places[turn] + 1)]
    hidden = jnp.zeros(graph.size, bool).at[edge].set(True)
    return hidden, jax.tree.map(lambda column: column[edge], graph.ratings)


def _places(bits: jax.Array, run: int, last: ArrayLike, last_length: ArrayLike) -> jax.Array:
    """A random place in each run, int32 `[targets]`."""
    lengths = jnp.where(jnp.arange(len(bits)) == last, last_length, run)
    return (bits % lengths.astype("uint32")).astype("int32")
