"""PMF (Salakhutdinov and Mnih, NIPS 2007) and SocialMF (Jamali and Ester, RecSys 2010)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from graphrec_jax.graph.graph import Graph
from graphrec_jax.models.base import PENALTIES, Encodings
from graphrec_jax.models.frozen import frozen_statistic
from graphrec_jax.models.layers import Embedding
from graphrec_jax.models.offsets import Offsets
from graphrec_jax.models.trust import Trust
from graphrec_jax.ops.attend import aggregate
from graphrec_jax.ops.sums import degrees


class Factorisation(Offsets):
    """`offsets + p · q`. PMF's Gaussian priors on `p` and `q` are the step's `table_penalty`.

    Attributes:
        biases: add the product to ridge biases. False adds it to the mean, as published.
        features: the width of `p` and `q`.
        social: SocialMF, which penalises `‖p − the mean p of the user's friends‖²`.
    """

    features: int = 16
    social: bool = False

    @nn.compact
    def encode(self, graph: Graph, train: bool = False) -> tuple[Encodings, Encodings]:
        user_offset, item_offset = self.offsets(graph)
        p = Embedding(self.features, name="p")(graph.vocabulary.users)
        q = Embedding(self.features, name="q")(graph.vocabulary.items)
        if self.social and graph.trusted is not None:
            friends = aggregate(Trust(name="trust")(graph.trusted), p).output
            # With no rating to pull it away, a user's vector is where the penalty is least.
            p = jnp.where(graph.vocabulary.users.degree[:, None] > 0, p, friends)
            trusts = degrees(graph.trusted) > 0
            self.sow(PENALTIES, "social", (trusts[:, None] * (p - friends) ** 2).sum())
        unit = frozen_statistic(self, "deviation", jnp.std, graph)
        return (
            {"encoding": p, "offset": user_offset, "unit": jnp.full(len(p), unit)},
            {"encoding": q, "offset": item_offset},
        )

    def terms(self, user: Encodings, item: Encodings) -> tuple[jax.Array, jax.Array]:
        product = (user["encoding"] * item["encoding"]).sum(-1)
        return user["offset"] + item["offset"], user["unit"] * product
