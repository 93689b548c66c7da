"""The equations of GraphRec (Fan et al., "Graph Neural Networks for Social Recommendation", WWW
2019), under the paper's names. `additions.py` builds the default on them.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from graphrec_jax.graph.graph import Graph
from graphrec_jax.graph.segments import Segments
from graphrec_jax.models.base import Encodings
from graphrec_jax.models.layers import Embedding, Linear, Table
from graphrec_jax.models.trust import Trust
from graphrec_jax.ops.attend import aggregate

if TYPE_CHECKING:
    from graphrec_jax.models.graphrec import GraphRec


@dataclass
class Paper:
    """One pass over a graph, inside `net.encode`. `net` has the options and owns the parameters."""

    net: GraphRec
    graph: Graph
    train: bool

    preset: ClassVar = "paper"
    outputs: ClassVar = 1  # of the head
    knows_ids: ClassVar = True  # of rare nodes too

    def encode(self) -> tuple[Encodings, Encodings]:
        net, graph, d, scale = self.net, self.graph, self.net.features, self.graph.vocabulary.scale
        drop = nn.Dropout(net.dropout, deterministic=not self.train)

        # Embeddings of users, items and rating levels.
        p, q = self.embeddings()
        e = None
        if net.opinions:
            e = net.param("e", nn.initializers.normal(0.5), (len(scale.levels), d), jnp.float32)

        # Item aggregation: x = MLP([q, e]) and hI = σ(W Σ α x + b).
        x = drop(net.message(d, net.dtype, name="x")(q, e, graph.item_opinions))
        h_item = self.skip(self.aggregation("alpha", net.item_attention, graph.rated, x, p), p)

        # User aggregation: f = MLP([p, e]) and z = σ(W Σ μ f + b).
        f = drop(net.message(d, net.dtype, name="f")(p, e, graph.user_opinions))
        z = self.skip(self.aggregation("mu", net.user_attention, graph.raters, f, q), q)

        # Social aggregation: hS = σ(W Σ β hI + b), over the users whom each one trusts.
        h = h_item
        if net.social and graph.trusted is not None:
            links = Trust(name="trust")(graph.trusted)
            h_social = self.aggregation("beta", net.social_attention, links, h_item, p)
            h = jnp.concatenate([h_item, h_social], axis=-1)

        # The user's encoding: h = MLP([hI, hS]).
        for name in ("h_hidden", "h_output"):
            h = Linear(d, net.dtype, name=name).activated(h)
        h = self.skip(h, h_item)

        # Starting the output at the middle of the scale saves the steps that would get there.
        middle = jnp.full(len(h), (scale.low + scale.high) / 2)
        h, z = h.astype(jnp.float32), z.astype(jnp.float32)
        return {"encoding": h, "offset": middle}, {"encoding": z}

    @staticmethod
    def terms(user: Encodings, item: Encodings, head: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The rating is `head`, which is wᵀ MLP([h, z])."""
        return user["offset"] + head[..., 0], jnp.zeros(())

    def embeddings(self) -> tuple[Any, Any]:
        """p and q, each `[rows, d]`."""
        d, known = self.net.features, self.graph.vocabulary
        p, q = Embedding(d, name="p")(known.users), Embedding(d, name="q")(known.items)
        return p, q + self.factors("factor_q", d) if self.net.reads_factors(self.graph) else q

    def factors(self, name: str, features: int) -> jax.Array:
        """The mean embedding of each item's factors, `[rows, features]`."""
        assert self.graph.described is not None
        table = Table(self.graph.factors, features, 0.03, name=name)()
        return aggregate(self.graph.described, table).output

    def aggregation(
        self, name: str, attends: bool, edges: Segments, messages: jax.Array, queries: Any
    ) -> Any:
        """σ(W Σ attention · message + b) for each node, `[rows, d]`."""
        net, attention = self.net, self.net.attention if attends else None
        module = net.aggregator(net.features, attention, False, net.dtype, name=name)
        return module(edges, messages, queries)

    def skip(self, x: jax.Array, earlier: Any) -> jax.Array:
        """The paper has no skip connections."""
        return x

    @staticmethod
    def penalty_scale(module: tuple[str, ...], ratings: int, taste_features: int) -> ArrayLike:
        return 1.0
