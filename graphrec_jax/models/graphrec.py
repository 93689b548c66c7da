"""GraphRec (Fan et al., "Graph Neural Networks for Social Recommendation", WWW 2019)."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from graphrec_jax.errors import InputError
from graphrec_jax.graph.graph import Graph, Opinions, Senders, condense
from graphrec_jax.graph.segments import Segments
from graphrec_jax.models.attention import Aggregator, Attention
from graphrec_jax.models.base import Encodings, RatingModel
from graphrec_jax.models.evidence import Evidence, RidgeBiases, Side
from graphrec_jax.models.layers import (
    Affine,
    Embedding,
    Linear,
    ModuleClass,
    Table,
    relu,
    written_out,
)
from graphrec_jax.models.taste import Taste
from graphrec_jax.models.trust import Trust
from graphrec_jax.ops.attend import Plain, aggregate, plain_sum
from graphrec_jax.ops.rows import row_sums, take


class OpinionMessage(nn.Module):
    """`MLP([node, e_r])` for each distinct (node, rating level) pair: x or f in the paper."""

    features: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self, nodes: jax.Array | Affine, e: jax.Array | None, pairs: Opinions
    ) -> jax.Array:
        """Takes nodes `[rows, d]` and opinion embeddings `[levels, d]`. Returns `[pairs, d]`."""
        opinion, level = jnp.zeros((1, self.features), jnp.float32), jnp.zeros_like(pairs.level)
        if e is not None:
            opinion = Linear(self.features, self.dtype, use_bias=False, name="opinion")(e)
            level = pairs.level
        node = Linear(self.features, self.dtype, name="node")
        hidden = node.taken(nodes, pairs.node, opinion, level)
        output = Linear(self.features, self.dtype, name="output")
        return output.activated(relu(hidden.astype(self.dtype)))


class Head(nn.Module):
    """`wᵀ MLP([h, z])`, given the halves of its first layer, which are computed for each node."""

    features: int
    outputs: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, from_user: jax.Array, from_item: jax.Array) -> jax.Array:
        hidden = relu((from_user + from_item).astype(self.dtype))
        hidden = Linear(self.features, self.dtype, name="hidden").activated(hidden)
        return Linear(self.outputs, kernel_init=nn.initializers.normal(0.01), name="w")(hidden)


class GraphRec(RatingModel):
    """Item, social and user aggregation with opinion embeddings and attention.

    With `paper=True` this is the paper's equations alone. By default:

    - `p` and `q` are computed from a node's visible ratings, not looked up by id;
    - each softmax has a null neighbour, and each aggregation a skip connection;
    - the network corrects ridge biases, and a dot product of taste vectors is added.

    Attributes:
        features: the width d of embeddings, messages and layers.
        paper: leave out everything that the paper does not have.
        taste_features: the width of the taste vectors; 0 leaves the dot product out.
        item_attention, social_attention, user_attention: α, β and μ. False takes the mean.
        opinions: whether messages carry the rating.
        social: whether to read the links, if the graph has any.
        item_factors: whether to read the items' factors, if the graph has any.
        attention, message, aggregator, decoder: module classes to use in place of `Attention`,
            `OpinionMessage`, `Aggregator` and `Head`. Each is built and called as that one is.
        dropout: the rate on messages and encodings, when called with `train=True`.
        dtype: the type of matrix products and gathered rows. Weights and sums are float32.
    """

    features: int = 16
    paper: bool = False
    taste_features: int = 32
    item_attention: bool = True
    social_attention: bool = True
    user_attention: bool = True
    opinions: bool = True
    social: bool = True
    item_factors: bool = False
    attention: ModuleClass = Attention
    dropout: float = 0.0
    dtype: Any = jnp.float32
    message: ModuleClass = OpinionMessage
    aggregator: ModuleClass = Aggregator
    decoder: ModuleClass = Head

    @property
    def _outputs(self) -> int:
        return 1 if self.paper else 2

    def setup(self) -> None:
        self.head = self.decoder(self.features, self._outputs, self.dtype)
        self.head_user = Linear(self.features, self.dtype)
        self.head_item = Linear(self.features, self.dtype, use_bias=False)
        self.head_dropout = nn.Dropout(self.dropout)

    @nn.nowrap
    def usual_settings(self) -> dict[str, Any]:
        return {"model": "graphrec", "preset": "paper" if self.paper else "default"}

    @nn.nowrap
    def condense(self, graph: Graph, train: bool = False) -> tuple[Graph, jax.Array | None]:
        # Items stay apart wherever something may tell them apart, or looks at their edges.
        own_code = type(self) is not GraphRec or self._has_own_encoder()
        by_id = self.paper or self._reads_factors(graph)
        watched = self.scope is not None and self.is_mutable_collection("intermediates")
        if own_code or by_id or watched or (train and self.dropout):
            return graph, None
        return condense(graph)

    @nn.nowrap
    def penalty_scale(self, module: tuple[str, ...], ratings: int) -> ArrayLike:
        # Chosen on validation data. A user's own taste says more than an item's, which its raters
        # already give, and which items a user chose says less than how they rated them.
        scales: dict[tuple[str, ...], ArrayLike] = {
            ("user_taste", "own"): 0.5,
            ("item_taste", "own"): 2.0,
            ("user_taste", "sent"): jnp.array([2, 1], jnp.float32).repeat(self.taste_features),
        }
        small_data = 1.0 if self.paper else min(1, max(0.6, (ratings / 200_000) ** 0.22))
        return small_data * scales.get(module, 1.0)

    @nn.compact
    def encode(self, graph: Graph, train: bool = False) -> tuple[Encodings, Encodings]:
        """The encodings `h` of all users and `z` of all items, with what `terms` needs."""
        d, vocabulary = self.features, graph.vocabulary
        drop = nn.Dropout(self.dropout, deterministic=not train)
        capped = train and not self.paper and self.attention is Attention

        def layer(name: str, x: jax.Array) -> jax.Array:
            return Linear(d, self.dtype, name=name).activated(x)

        def aggregated(
            name: str,
            attends: bool,
            edges: Segments,
            messages: jax.Array,
            queries: Any,
            plain: Plain | None,
        ) -> tuple[jax.Array, Any]:
            attention = self.attention if attends else None
            module = self.aggregator(d, attention, not self.paper, self.dtype, name=name)
            if type(module) is Aggregator:
                return module.carrying(edges, messages, queries, plain, capped)
            return module(edges, messages, queries), plain and plain_sum(edges, plain)

        def skip(x: jax.Array, earlier: jax.Array | Affine) -> jax.Array:
            return x if self.paper else x + written_out(earlier, self.dtype)

        p: jax.Array | Affine
        q: jax.Array | Affine
        if self.paper:
            p, q = (
                Embedding(d, name="p")(vocabulary.users),
                Embedding(d, name="q")(vocabulary.items),
            )
        else:
            evidence = RidgeBiases(name="biases")(graph)
            p = Linear(d, name="p").deferred(evidence.users.summary)
            q = Linear(d, name="q").deferred(evidence.items.summary)
        if self._reads_factors(graph):
            q = written_out(q, self.dtype) + self._from_factors(graph, d, "factor_q")
        if self._has_own_encoder():  # only the built-in modules take an `Affine`
            p, q = written_out(p, self.dtype), written_out(q, self.dtype)
        e = None
        if self.opinions:
            levels = len(vocabulary.scale.levels)
            e = self.param("e", nn.initializers.normal(0.5), (levels, d), jnp.float32)

        has_tastes = self.taste_features and not self.paper
        to_users = to_items = to_friends = None
        if has_tastes:
            user_taste = Taste(self.taste_features, self.dtype, name="user_taste")
            item_taste = Taste(self.taste_features, self.dtype, name="item_taste")
            by_item, by_user = graph.item_opinions.senders, graph.user_opinions.senders
            residual = partial(self._residual, evidence=evidence)
            to_users = user_taste.send(by_item, residual(by_item, evidence.items), vocabulary.items)
            to_items = item_taste.send(by_user, residual(by_user, evidence.users), vocabulary.users)

        x = drop(self.message(d, self.dtype, name="x")(q, e, graph.item_opinions))
        h_item, from_items = aggregated("alpha", self.item_attention, graph.rated, x, p, to_users)
        h_item = skip(h_item, p)

        f = drop(self.message(d, self.dtype, name="f")(p, e, graph.user_opinions))
        z, from_users = aggregated("mu", self.user_attention, graph.raters, f, q, to_items)
        items = {"encoding": skip(z, q).astype(jnp.float32)}

        users = {}
        if has_tastes:
            users["taste"] = user_taste(from_items, vocabulary.users, evidence.visible_share)
            items["taste"] = item_taste(from_users, vocabulary.items, evidence.visible_share)
            to_friends = Plain(users["taste"].astype(self.dtype), len(h_item))
            if self._reads_factors(graph):
                items["taste"] += self._from_factors(graph, self.taste_features, "factor_taste")

        h = h_item
        if self.social and graph.trusted is not None:
            links = Trust(name="trust")(graph.trusted)
            h_social, friends = aggregated(
                "beta", self.social_attention, links, h_item, p, to_friends
            )
            h = jnp.concatenate([h_item, h_social], axis=-1)
            if has_tastes:
                # A plain mean: attention that is trained through the tastes learns their noise.
                influence = self.param("influence", nn.initializers.constant(0.5), (), jnp.float32)
                users["taste"] += (influence / (friends.rows + jnp.e))[:, None] * friends.total
        h = skip(layer("h_output", layer("h_hidden", h)), h_item)
        users["encoding"] = h.astype(jnp.float32)

        if self.paper:
            # Starting the output at the middle of the scale saves the steps that would get there.
            middle = (vocabulary.scale.low + vocabulary.scale.high) / 2
            return users | {"offset": jnp.full(len(h), middle)}, items
        users |= {
            "offset": jnp.full(len(h), evidence.mean),
            "unit": jnp.full(len(h), evidence.deviation),
            "bias": evidence.users.bias,
        }
        return users, items | {"bias": evidence.items.bias}

    def prepare(
        self, users: Encodings, items: Encodings, train: bool = False
    ) -> tuple[Encodings, Encodings]:
        """Each node's half of the head's first layer."""
        h, z = (self.head_dropout(side["encoding"], not train) for side in (users, items))
        h, z = self.head_user(h).astype(self.dtype), self.head_item(z).astype(self.dtype)
        return users | {"head": h}, items | {"head": z}

    def terms(self, user: Encodings, item: Encodings) -> tuple[jax.Array, jax.Array]:
        if "head" not in user:
            user, item = self.prepare(user, item)
        head = self.head(user["head"], item["head"])
        if head.shape[-1:] != (self._outputs,):
            raise InputError(f"the decoder must return [..., {self._outputs}], not {head.shape}")
        if self.paper:
            return user["offset"] + head[..., 0], jnp.zeros(())
        base = (user["bias"] + item["bias"]) * (1 + head[..., 1]) + head[..., 0]
        dot = row_sums(user["taste"] * item["taste"]) if self.taste_features else 0
        return user["offset"] + user["unit"] * base, user["unit"] * dot

    @nn.nowrap
    def _residual(self, senders: Senders, side: Side, evidence: Evidence) -> jax.Array:
        """Each pair's level less the mean and the node's bias, in standard deviations."""
        value = (senders.value - evidence.mean) / evidence.deviation
        return (value - take(side.rough_bias, senders.node)) * self.opinions

    @nn.nowrap
    def _has_own_encoder(self) -> bool:
        built_in = Attention, OpinionMessage, Aggregator
        return (self.attention, self.message, self.aggregator) != built_in

    @nn.nowrap
    def _reads_factors(self, graph: Graph) -> bool:
        return self.item_factors and graph.described is not None

    @nn.nowrap
    def _from_factors(self, graph: Graph, features: int, name: str) -> jax.Array:
        """The mean embedding of each item's factors, `[rows, features]`."""
        assert graph.described is not None
        table = Table(graph.factors, features, 0.03, name=name)()
        return aggregate(graph.described, table).output
