"""The graph that the model reads: three relations and the ratings, as one pytree."""

import jax
import jax.numpy as jnp
from flax import struct

from graphrec_jax.graph.segments import Segments
from graphrec_jax.graph.vocabulary import Vocabulary


class Ratings(struct.PyTreeNode):
    """Ratings as three arrays of one length."""

    user_index: jax.Array  # int32 [n]
    item_index: jax.Array  # int32 [n]
    rating: jax.Array  # float32 [n]


class Opinions(struct.PyTreeNode):
    """The distinct (node, rating level) pairs. All edges of one pair carry the same message."""

    node: jax.Array  # int32 [pairs]
    level: jax.Array  # int32 [pairs]


class Graph(struct.PyTreeNode):
    """Ratings and links in fixed shapes.

    Per-node arrays have a row for each id, then at least one row for a node with no edges. The
    last row stands for any unknown id.
    """

    rated: Segments  # each user's items; sources are rows of `item_opinions`
    raters: Segments  # each item's users; sources are rows of `user_opinions`
    trusted: Segments | None  # the users whom each user trusts; None with no links
    described: Segments | None  # each item's factors; None with no factors
    item_opinions: Opinions
    user_opinions: Opinions
    ratings: Ratings  # in the order of the segments' `edge` numbers
    vocabulary: Vocabulary
    factors: int = struct.field(pytree_node=False)  # distinct item factors


def hide(graph: Graph, hidden: jax.Array) -> Graph:
    """Mask ratings in both directions. `hidden` is bool `[ratings]`, as in `graph.ratings`."""

    def without(segments: Segments) -> Segments:
        return segments.replace(mask=segments.mask & ~hidden[segments.edge])

    return graph.replace(rated=without(graph.rated), raters=without(graph.raters))


def target_count(graph: Graph, one_in: int) -> int:
    """How many ratings `sample_targets` draws."""
    return max(1, len(graph.ratings.rating) // one_in)


def sample_targets(key: jax.Array, graph: Graph, one_in: int = 4) -> tuple[Graph, Ratings]:
    """Draw one in `one_in` ratings as targets. Return the graph without them, and the targets.

    A rating that stays in the graph can be read off its own edge, which no held-out rating can.
    Ratings are dealt into as many groups as there are targets and each group gives one, so
    shapes are static, nothing is sorted, and every target is a real rating.
    """
    total, count = len(graph.ratings.rating), target_count(graph, one_in)
    group = jnp.arange(count)
    size = (total - 1 - group) // count + 1
    drawn = jax.random.randint(key, (count,), 0, size)
    hidden = (jnp.arange(-(-total // count))[:, None] == drawn).ravel()[:total]
    edge = drawn * count + group
    return hide(graph, hidden), jax.tree.map(lambda column: column[edge], graph.ratings)
