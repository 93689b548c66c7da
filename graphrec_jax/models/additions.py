"""The default model: the paper's equations, with five additions.

- `p` and `q` are computed from a node's visible ratings, not looked up by id.
- Each softmax has a null neighbour.
- Each aggregation has a skip connection.
- The head corrects ridge biases.
- A dot product of taste vectors is added. They are summed on the aggregations' own walks.
"""

from functools import cached_property
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from graphrec_jax.graph.graph import Senders
from graphrec_jax.graph.segments import Segments
from graphrec_jax.models.attention import Aggregator, Attention
from graphrec_jax.models.base import Encodings
from graphrec_jax.models.evidence import RidgeBiases, Side
from graphrec_jax.models.layers import Linear, written_out
from graphrec_jax.models.paper import Paper
from graphrec_jax.models.taste import Taste
from graphrec_jax.ops.attend import Plain, plain_sum
from graphrec_jax.ops.rows import row_sums, take


class Default(Paper):
    preset, outputs, knows_ids = "default", 2, False

    def encode(self) -> tuple[Encodings, Encodings]:
        net, k = self.net, self.net.taste_features
        self.evidence = evidence = RidgeBiases(name="biases")(self.graph)
        self.user_taste = Taste(k, net.dtype, name="user_taste")
        self.item_taste = Taste(k, net.dtype, name="item_taste")
        self.received: dict[str, Any] = {}  # the tastes that each aggregation has summed
        users, items = super().encode()

        rows = len(users["encoding"])
        users["offset"] = jnp.full(rows, evidence.mean)
        users["unit"] = jnp.full(rows, evidence.deviation)
        users["bias"], items["bias"] = evidence.users.bias, evidence.items.bias
        if k:
            users["taste"], items["taste"] = self._tastes()
        if not self.train:  # so that an excerpt of the graph can be encoded later
            users["passes"] = jnp.stack(evidence.users.passes, axis=-1)
            items["passes"] = jnp.stack(evidence.items.passes, axis=-1)
        return users, items

    @staticmethod
    def terms(user: Encodings, item: Encodings, head: jax.Array) -> tuple[jax.Array, jax.Array]:
        base = (user["bias"] + item["bias"]) * (1 + head[..., 1]) + head[..., 0]
        dot = row_sums(user["taste"] * item["taste"]) if "taste" in user else 0
        return user["offset"] + user["unit"] * base, user["unit"] * dot

    def embeddings(self) -> tuple[Any, Any]:
        net, d = self.net, self.net.features
        p: Any = Linear(d, name="p").deferred(self.evidence.users.summary)
        q: Any = Linear(d, name="q").deferred(self.evidence.items.summary)
        if net.reads_factors(self.graph):
            q = written_out(q, net.dtype) + self.factors("factor_q", d)
        if net.has_own_encoder():  # only the built-in modules take a deferred product
            return written_out(p, net.dtype), written_out(q, net.dtype)
        return p, q

    def aggregation(
        self, name: str, attends: bool, edges: Segments, messages: jax.Array, queries: Any
    ) -> Any:
        net, attention = self.net, self.net.attention if attends else None
        module = net.aggregator(net.features, attention, True, net.dtype, name=name)
        tastes = self._sent(name) if net.taste_features else None
        if type(module) is not Aggregator:
            self.received[name] = tastes and plain_sum(edges, tastes)
            return module(edges, messages, queries)
        capped = self.train and net.attention is Attention
        output, self.received[name] = module.carrying(edges, messages, queries, tastes, capped)
        return output

    def skip(self, x: jax.Array, earlier: Any) -> jax.Array:
        return x + written_out(earlier, self.net.dtype)

    @staticmethod
    def penalty_scale(module: tuple[str, ...], ratings: int, taste_features: int) -> ArrayLike:
        # Chosen on validation data. A user's own taste says more than an item's, which its raters
        # already give, and which items a user chose says less than how they rated them.
        scales: dict[tuple[str, ...], ArrayLike] = {
            ("user_taste", "own"): 0.5,
            ("item_taste", "own"): 2.0,
            ("user_taste", "sent"): jnp.array([2, 1], jnp.float32).repeat(taste_features),
        }
        small_data = min(1, max(0.6, (ratings / 200_000) ** 0.22))
        return small_data * scales.get(module, 1.0)

    def _sent(self, aggregation: str) -> Plain:
        """What each neighbour adds to a node's taste."""
        graph, evidence, known = self.graph, self.evidence, self.graph.vocabulary

        def residual(pairs: Senders, side: Side) -> jax.Array:
            """Each pair's level less the mean and the node's bias, in standard deviations."""
            value = (pairs.value - evidence.mean) / evidence.deviation
            return (value - take(side.rough_bias, pairs.node)) * self.net.opinions

        if aggregation == "alpha":
            pairs = graph.item_opinions.senders
            return self.user_taste.send(pairs, residual(pairs, evidence.items), known.items)
        if aggregation == "mu":
            pairs = graph.user_opinions.senders
            return self.item_taste.send(pairs, residual(pairs, evidence.users), known.users)
        return Plain(self._own_tastes.astype(self.net.dtype), len(self._own_tastes))

    @cached_property
    def _own_tastes(self) -> jax.Array:
        """Each user's, before their friends' are added."""
        users, share = self.graph.vocabulary.users, self.evidence.visible_share
        return self.user_taste(self.received["alpha"], users, share)

    def _tastes(self) -> tuple[jax.Array, jax.Array]:
        net, known, share = self.net, self.graph.vocabulary, self.evidence.visible_share
        users, items = self._own_tastes, self.item_taste(self.received["mu"], known.items, share)
        if net.reads_factors(self.graph):
            items += self.factors("factor_taste", net.taste_features)
        if friends := self.received.get("beta"):
            # A plain mean: attention that is trained through the tastes learns their noise.
            influence = net.param("influence", nn.initializers.constant(0.5), (), jnp.float32)
            users += (influence / (friends.rows + jnp.e))[:, None] * friends.total
        return users, items
