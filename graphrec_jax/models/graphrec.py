"""GraphRec as a Flax module: its options, the modules that a user may replace, and its head."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from graphrec_jax.errors import InputError
from graphrec_jax.graph.graph import Graph, Opinions, condense
from graphrec_jax.models.additions import Default
from graphrec_jax.models.attention import Aggregator, Attention
from graphrec_jax.models.base import Encodings, RatingModel
from graphrec_jax.models.layers import Affine, Linear, ModuleClass, relu
from graphrec_jax.models.paper import Paper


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

    `paper.py` has the equations, and `additions.py` what the default adds to them.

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
    def _form(self) -> type[Paper]:
        return Paper if self.paper else Default

    def setup(self) -> None:
        self.head = self.decoder(self.features, self._form.outputs, self.dtype)
        self.head_user = Linear(self.features, self.dtype)
        self.head_item = Linear(self.features, self.dtype, use_bias=False)
        self.head_dropout = nn.Dropout(self.dropout)

    @nn.compact
    def encode(self, graph: Graph, train: bool = False) -> tuple[Encodings, Encodings]:
        """The encodings `h` of all users and `z` of all items, with what `terms` needs."""
        return self._form(self, graph, train).encode()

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
        head, outputs = self.head(user["head"], item["head"]), self._form.outputs
        if head.shape[-1:] != (outputs,):
            raise InputError(f"the decoder must return [..., {outputs}], not {head.shape}")
        return self._form.terms(user, item, head)

    @nn.nowrap
    def usual_settings(self) -> dict[str, Any]:
        return {"model": "graphrec", "preset": self._form.preset}

    @nn.nowrap
    def penalty_scale(self, module: tuple[str, ...], ratings: int) -> ArrayLike:
        return self._form.penalty_scale(module, ratings, self.taste_features)

    @nn.nowrap
    def condense(self, graph: Graph, train: bool = False) -> tuple[Graph, jax.Array | None]:
        # Items stay apart wherever something may tell them apart, or looks at their edges.
        own_code = type(self) is not GraphRec or self.has_own_encoder()
        by_id = self._form.knows_ids or self.reads_factors(graph)
        watched = self.scope is not None and self.is_mutable_collection("intermediates")
        if own_code or by_id or watched or (train and self.dropout):
            return graph, None
        return condense(graph)

    @nn.nowrap
    def has_own_encoder(self) -> bool:
        built_in = Attention, OpinionMessage, Aggregator
        return (self.attention, self.message, self.aggregator) != built_in

    @nn.nowrap
    def reads_factors(self, graph: Graph) -> bool:
        return self.item_factors and graph.described is not None
