"""GCMC+SN: graph convolutional matrix completion (van den Berg, Kipf and Welling, 2017), with
node2vec embeddings of the social graph as the users' side information.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.graph.graph import Graph, Opinions, Ratings
from graphrec_jax.graph.segments import Segments
from graphrec_jax.graph.vocabulary import Roster
from graphrec_jax.models.base import Encodings, Loss, RatingModel, rows
from graphrec_jax.models.frozen import frozen_rows, to_table
from graphrec_jax.models.layers import Embedding, Linear
from graphrec_jax.models.node2vec import node2vec
from graphrec_jax.ops.attend import aggregate
from graphrec_jax.ops.rows import take

_SIDE_FEATURES = 32
_BASES = 2


class Convolution(nn.Module):
    """`σ(Σ_r Σ_j W_r x_j / c)` over a node's neighbours `j` at each rating level `r`.

    `x_j` is a constant and, for a frequent node, its one-hot id. `W_r` sums a table for each level
    up to `r`: the paper's ordinal weight sharing. `c` is the degree plus a learned constant.
    """

    features: int
    dropout: float
    dtype: Any

    @nn.compact
    def __call__(
        self, edges: Segments, pairs: Opinions, neighbours: Roster, levels: int, train: bool
    ) -> jax.Array:
        """float32 `[owners, features]`."""
        steps = Embedding(levels * self.features, True, 0.01, name="own")(neighbours)
        up_to = jnp.tril(jnp.ones((levels, levels)))
        own = jnp.einsum("rs,nsd->nrd", up_to, steps.reshape(-1, levels, self.features))
        shared = self.param(
            "shared", nn.initializers.normal(1.0), (levels, self.features), jnp.float32
        )
        own = take(own.reshape(-1, self.features), pairs.node * levels + pairs.level)
        own = nn.Dropout(self.dropout, broadcast_dims=(1,), deterministic=not train)(own)
        messages = (own + take(shared, pairs.level)).astype(self.dtype)
        shrinkage = self.param("log_shrinkage", nn.initializers.ones, (), jnp.float32)
        return nn.relu(aggregate(edges, messages, null_score=shrinkage).output)


class GCMC(RatingModel):
    """One graph convolution, a dense layer, and a bilinear softmax over the rating levels.

    Attributes:
        features: the width of the convolution and the encodings.
        social: whether to read node2vec embeddings, if the graph has links.
        dropout: the rate on whole messages and on hidden units.
        dtype: the type of matrix products and gathered rows.
    """

    features: int = 16
    social: bool = True
    dropout: float = 0.0
    dtype: Any = jnp.float32

    @nn.nowrap
    def prefit(self, graph: Graph, valid: Dataset, seed: int) -> dict[str, Any]:
        if not self.social or graph.trusted is None:
            return {}
        ends = valid.truster, valid.trustee
        side = node2vec(*ends, len(valid.users), _SIDE_FEATURES, seed, valid.link_strength)
        return {"node2vec": to_table(side, graph.vocabulary.users)}

    @nn.compact
    def encode(self, graph: Graph, train: bool = False) -> tuple[Encodings, Encodings]:
        d, users, items = self.features, graph.vocabulary.users, graph.vocabulary.items
        levels = graph.vocabulary.scale.levels
        drop = nn.Dropout(self.dropout, deterministic=not train)

        def convolve(name: str, edges: Segments, pairs: Opinions, others: Roster) -> jax.Array:
            layer = Convolution(d, self.dropout, self.dtype, name=name)
            return layer(edges, pairs, others, len(levels), train)

        user = convolve("user_convolution", graph.rated, graph.item_opinions, items)
        item = convolve("item_convolution", graph.raters, graph.user_opinions, users)
        if self.social and graph.trusted is not None:
            side = frozen_rows(self, "node2vec", users, _SIDE_FEATURES)
            # A user who had no rating in training has no row, and takes their friends' mean.
            side = jnp.where(users.degree[:, None] > 0, side, aggregate(graph.trusted, side).output)
            side = nn.relu(Linear(d, self.dtype, name="side")(side))
            user = jnp.concatenate([user, side], axis=-1)
        u = Linear(d, self.dtype, name="user_dense")(drop(user))
        v = Linear(d, self.dtype, name="item_dense")(drop(item))

        # Q_r = Σ_s a_rs P_s, so `u P_s` is computed once for each user.
        projected = Linear(_BASES * d, self.dtype, use_bias=False, name="P")(u)
        a = self.param("a", nn.initializers.normal(0.3), (_BASES, len(levels)), jnp.float32)
        prior = self.param("prior", nn.initializers.zeros, levels.shape, jnp.float32)
        shared = {"a": a, "prior": prior, "levels": levels}
        shared = {name: jnp.broadcast_to(x, (len(u), *x.shape)) for name, x in shared.items()}
        user_side = {"encoding": u, "projected": projected.reshape(-1, _BASES, d)}
        return user_side | shared, {"encoding": v}

    def terms(self, user: Encodings, item: Encodings) -> tuple[jax.Array, jax.Array]:
        return (nn.softmax(_logits(user, item)) * user["levels"]).sum(-1), jnp.zeros(())

    def mean_loss(self, graph: Graph, targets: Ratings, loss: Loss) -> jax.Array:
        """Cross entropy in place of the squared error, and in its units."""
        if loss is not optax.squared_error:
            return super().mean_loss(graph, targets, loss)
        users, items = self.encode(graph, True)
        logits = _logits(rows(users, targets.user_index), rows(items, targets.item_index))
        level = abs(targets.rating[:, None] - graph.vocabulary.scale.levels).argmin(-1)
        entropy = optax.softmax_cross_entropy_with_integer_labels(logits, level)
        return entropy.mean() * graph.ratings.rating.var()


def _logits(user: Encodings, item: Encodings) -> jax.Array:
    """`uᵀ Q_r v` plus a constant for each level, `[..., levels]`."""
    by_basis = (user["projected"] * item["encoding"][..., None, :]).sum(-1)
    return (by_basis[..., None] * user["a"]).sum(-2) + user["prior"]
