"""The graph that the model reads: three relations and the ratings, as one pytree."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from graphrec_jax.errors import InputError
from graphrec_jax.graph.hosts import readable
from graphrec_jax.graph.mesh import SPLIT, WHOLE, lay_out, mesh_of
from graphrec_jax.graph.segments import BySource, Segments, derived
from graphrec_jax.graph.vocabulary import Roster, Vocabulary, unmarked


class Ratings(struct.PyTreeNode):
    """Ratings as three arrays of one length."""

    user_index: jax.Array  # int32 [n]
    item_index: jax.Array  # int32 [n]
    rating: jax.Array  # float32 [n]


class Senders(struct.PyTreeNode):
    """The first of the `Opinions`: those of frequent nodes, then at least one of padding."""

    count: jax.Array  # int32 []: without the padding
    node: jax.Array  # int32 [pairs]
    value: jax.Array  # float32 [pairs]: of the level
    weight: jax.Array  # float32 [pairs]: a popular node enters many sums and says little in each
    rank: jax.Array  # int32 [pairs]: the node's row in an embedding table
    share: jax.Array  # float32 [table rows]: each node's share of these nodes' training ratings
    by_rank: jax.Array  # int32 [table rows, levels]: the way back; the last pair for none


class Opinions(struct.PyTreeNode):
    """The distinct (node, rating level) pairs. All edges of one pair carry the same message."""

    node: jax.Array  # int32 [pairs]
    level: jax.Array  # int32 [pairs]
    senders: Senders


class Condensed(struct.PyTreeNode):
    """A smaller item side, with the same predictions for a model that knows no rare item by id.

    On sparse data most items have one rating. Such a model sees only who gave it and its value, so
    the items that share those two are merged into one row. An item with no visible rating gets the
    unknown item's row. Where `edge` below names no rating, it is one past the last.
    """

    row: jax.Array  # int32 [items]
    edge: jax.Array  # int32 [items]: the rating of a merged item
    neighbour: jax.Array  # for `rated`, whose slots and mask stay as they are
    source: jax.Array  # the same
    by_source: BySource | None  # the same
    raters: Segments  # a merged row has one rater, which is never hidden
    opinions: Opinions
    roster: Roster


@derived("condensed", "rated", "raters", "item_opinions", "user_opinions", "vocabulary")
class Graph(struct.PyTreeNode):
    """Ratings and links in fixed shapes.

    Per-node arrays have a row for each id, then at least one row for a node with no edges. The
    last row stands for any unknown id. After `for_encoding`, `padded_ratings` and `size` are None.
    """

    rated: Segments  # each user's items; sources are rows of `item_opinions`
    raters: Segments  # each item's users; sources are rows of `user_opinions`
    trusted: Segments | None  # the users whom each user trusts; None with no links
    described: Segments | None  # each item's factors; None with no factors
    item_opinions: Opinions
    user_opinions: Opinions
    condensed: Condensed | None  # None where it would save little
    padded_ratings: Ratings  # `ratings`, padded so that devices get equal shares
    vocabulary: Vocabulary
    count: jax.Array  # float32 []: `size` as an array, so that a change in it compiles nothing
    mean: jax.Array  # float32 []: of all ratings, masked or not
    factors: int = struct.field(pytree_node=False)  # distinct item factors
    size: int = struct.field(pytree_node=False)  # the number of ratings
    # In an excerpt of a larger graph: the users' and the items' encodings there, and under
    # "is_whole", which nodes have all their ratings here.
    rest: Any = None

    @property
    def ratings(self) -> Ratings:
        """All ratings, masked or not, by user and then item. The segments' `edge` numbers them."""
        return jax.tree.map(lambda column: readable(column)[: self.size], self.padded_ratings)


def hide(graph: Graph, hidden: ArrayLike) -> Graph:
    """Mask ratings in both directions. `hidden` is bool `[ratings]`, as in `graph.ratings`."""
    hidden = jnp.asarray(hidden)
    if (hidden.dtype, hidden.shape) != (bool, (graph.size,)):
        raise InputError(
            f"hide takes a boolean for each of the {graph.size:,} ratings in graph.ratings, not "
            f"{hidden.dtype} of shape {hidden.shape}"
        )
    return masked(graph, hidden)


def masked(graph: Graph, hidden: ArrayLike) -> Graph:
    """`hide`, where `hidden` may be padded with False."""

    def without(segments: Segments, in_runs: bool = False) -> Segments:
        mask = _unless(hidden, segments.edge, False, segments.mask, in_runs)
        # With no barrier, each reader of a small mask would gather it again.
        return segments.replace(mask=jax.lax.optimization_barrier(mask))

    if small := graph.condensed:
        row = _unless(hidden, small.edge, small.raters.owners - 1, small.row)
        small = small.replace(row=row, raters=without(small.raters))
    rated, raters = without(graph.rated, in_runs=True), without(graph.raters)
    return graph.replace(rated=rated, raters=raters, condensed=small)


@partial(jax.jit, static_argnums=(2, 4), inline=True)
def _unless(
    hidden: ArrayLike, edge: jax.Array, instead: int, values: jax.Array, in_runs: bool = False
) -> jax.Array:
    """`values`, and `instead` where `edge` names a hidden rating. A mesh needs the `jit`.

    `in_runs` says that each tile's ratings have consecutive numbers, so one index reads them all.
    """
    mesh, width = mesh_of(edge), edge.shape[-1] if in_runs else 1
    flags = lay_out(jnp.pad(hidden, (0, width)), mesh, WHOLE)
    first = edge[..., :1] if in_runs else edge[..., None]
    windows = jax.lax.GatherDimensionNumbers((first.ndim - 1,), (), (0,))
    found = jax.lax.gather(flags, first, windows, (width,), mode="clip").reshape(edge.shape)
    return lay_out(jnp.where(found, instead, values), mesh, SPLIT)


def condense(graph: Graph) -> tuple[Graph, jax.Array | None]:
    """The graph with its `Condensed` item side, to encode, and each item's row there, `[items]`."""
    if (small := graph.condensed) is None:
        return graph, None
    return graph.replace(
        rated=graph.rated.replace(
            neighbour=small.neighbour, source=small.source, by_source=small.by_source
        ),
        raters=small.raters,
        described=None,
        item_opinions=small.opinions,
        condensed=None,
        vocabulary=graph.vocabulary.replace(items=small.roster),
    ), small.row


def for_encoding(graph: Graph) -> Graph:
    """`graph` without its list of ratings, their exact number or the layouts for gradients.

    All other sizes are rounded, so a graph that has grown a little needs no new program.
    """

    def lean(part: Any) -> Any:
        return part and part.replace(by_source=None)

    small = lean(graph.condensed)
    changes: dict[str, Any] = {
        name: lean(getattr(graph, name)) for name in ("rated", "raters", "trusted", "described")
    }
    changes["condensed"] = small and small.replace(raters=lean(small.raters))
    changes["padded_ratings"] = changes["size"] = None
    return unmarked(graph.replace(**changes))
