"""GraphRec (Fan et al., "Graph Neural Networks for Social Recommendation", WWW 2019)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from graphrec_jax.errors import InputError
from graphrec_jax.graph.aggregate import aggregate
from graphrec_jax.graph.blocks import row_sums, take
from graphrec_jax.graph.graph import Graph, Opinions, condense
from graphrec_jax.model.attention import Aggregator, Attention
from graphrec_jax.model.base import Encodings, RatingModel
from graphrec_jax.model.evidence import Evidence, RidgeBiases
from graphrec_jax.model.layers import (
    Affine,
    Embedding,
    Linear,
    ModuleClass,
    Table,
    relu,
    written_out,
)
from graphrec_jax.model.taste import Taste
from graphrec_jax.settings import Settings


class OpinionMessage(nn.Module):
    """`MLP([node, e_r])` for each distinct (node, rating level) pair: x or f in the paper."""

    features: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self, nodes: jax.Array | Affine, e: jax.Array | None, pairs: Opinions
    ) -> jax.Array:
        """Takes nodes `[rows, d]` and opinion embeddings `[levels, d]`. Returns `[pairs, d]`."""
        node = Linear(self.features, self.dtype, name="node").deferred(nodes)
        if e is None:
            hidden = node.taken(pairs.node, self.dtype)
        else:
            opinion = Linear(self.features, self.dtype, use_bias=False, name="opinion")(e)
            hidden = node.taken(pairs.node, self.dtype, plus=(opinion, pairs.level))
        return relu(Linear(self.features, self.dtype, name="output")(relu(hidden)))


class Head(nn.Module):
    """`wᵀ MLP([h, z])`, given the halves of its first layer, which are computed for each node."""

    features: int
    outputs: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, from_user: jax.Array, from_item: jax.Array) -> jax.Array:
        hidden = relu(from_user + from_item)
        hidden = relu(Linear(self.features, self.dtype, name="hidden")(hidden))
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

    features: int = Settings.features
    paper: bool = False
    taste_features: int = Settings.taste_features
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

        def linear(name: str, x: jax.Array, use_bias: bool = True) -> jax.Array:
            return Linear(d, self.dtype, use_bias, name=name)(x)

        def aggregator(name: str, attends: bool) -> nn.Module:
            attention = self.attention if attends else None
            return self.aggregator(d, attention, not self.paper, self.dtype, name=name)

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

        x = drop(self.message(d, self.dtype, name="x")(q, e, graph.item_opinions))
        h_item = skip(aggregator("alpha", self.item_attention)(graph.rated, x, p), p)

        f = drop(self.message(d, self.dtype, name="f")(p, e, graph.user_opinions))
        z = skip(aggregator("mu", self.user_attention)(graph.raters, f, q), q)

        h = h_item
        if self.social and graph.trusted is not None:
            h_social = aggregator("beta", self.social_attention)(graph.trusted, h_item, p)
            h = jnp.concatenate([h_item, h_social], axis=-1)
        h = skip(relu(linear("h_output", relu(linear("h_hidden", h)))), h_item)

        users = {"encoding": h, "head": linear("head_user", drop(h))}
        items = {"encoding": z, "head": linear("head_item", drop(z), use_bias=False)}
        if self.paper:
            # Starting the output at the middle of the scale saves the steps that would get there.
            middle = (vocabulary.scale.low + vocabulary.scale.high) / 2
            return users | {"offset": jnp.full(len(h), middle)}, items

        users |= {
            "offset": jnp.full(len(h), evidence.mean),
            "unit": jnp.full(len(h), evidence.deviation),
            "bias": evidence.users.bias,
        }
        items["bias"] = evidence.items.bias
        if self.taste_features:
            users["taste"], items["taste"] = self._tastes(graph, evidence)
        return users, items

    def terms(self, user: Encodings, item: Encodings) -> tuple[jax.Array, jax.Array]:
        head = self.head(user["head"], item["head"])
        if head.shape[-1:] != (self._outputs,):
            raise InputError(f"the decoder must return [..., {self._outputs}], not {head.shape}")
        if self.paper:
            return user["offset"] + head[..., 0], jnp.zeros(())
        base = (user["bias"] + item["bias"]) * (1 + head[..., 1]) + head[..., 0]
        dot = row_sums(user["taste"] * item["taste"]) if self.taste_features else 0
        return user["offset"] + user["unit"] * base, user["unit"] * dot

    @nn.nowrap
    def _tastes(self, graph: Graph, evidence: Evidence) -> tuple[jax.Array, jax.Array]:
        """The users' and the items' taste vectors, each `[rows, taste_features]`."""
        k, vocabulary = self.taste_features, graph.vocabulary
        level = (vocabulary.scale.levels - evidence.mean) / evidence.deviation
        share = jnp.maximum(graph.rated.mask.sum(), 1) * (1 / graph.count)

        def residual(pairs: Opinions, bias: jax.Array) -> jax.Array:
            value = take(level, pairs.level) - take(bias, pairs.node)
            return value * self.opinions

        user = Taste(k, self.dtype, name="user_taste")(
            graph.rated,
            graph.item_opinions,
            residual(graph.item_opinions, evidence.items.rough_bias),
            vocabulary.users,
            vocabulary.items,
            share,
        )
        item = Taste(k, self.dtype, name="item_taste")(
            graph.raters,
            graph.user_opinions,
            residual(graph.user_opinions, evidence.users.rough_bias),
            vocabulary.items,
            vocabulary.users,
            share,
        )
        if self.social and graph.trusted is not None:
            # A plain mean: attention that is trained through the tastes learns their noise.
            friends = aggregate(graph.trusted, user.astype(self.dtype), None, jnp.ones(())).output
            influence = self.param("influence", nn.initializers.constant(0.5), (), jnp.float32)
            user += influence * friends
        if self._reads_factors(graph):
            item += self._from_factors(graph, k, "factor_taste")
        return user, item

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
