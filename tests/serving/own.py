"""Models as a user writes them."""

from typing import Any

import flax.linen as nn

import graphrec_jax as gr


class Levels(gr.RatingModel):
    """Each node is the mean embedding of its ratings' levels."""

    width: int = 4
    centre: float = 3.0

    @nn.compact
    def encode(self, graph, train=False):
        level = nn.Embed(len(graph.vocabulary.scale.levels), self.width)
        users = gr.aggregate(graph.rated, level(graph.item_opinions.level)).output
        items = gr.aggregate(graph.raters, level(graph.user_opinions.level)).output
        return {"encoding": users}, {"encoding": items}

    def terms(self, user, item):
        user, item = user["encoding"], item["encoding"]
        return self.centre + user[..., 0] + item[..., 0], (user * item).sum(-1)


class Normed(Levels):
    """Adds a vector for each id, and has all that Flax offers: a collection, noise and sowing."""

    @nn.compact
    def encode(self, graph, train=False):
        def side(nodes, roster):
            x = nodes["encoding"] + gr.Embedding(self.width)(roster)
            x = nn.BatchNorm(not train, momentum=0.5)(x, mask=roster.degree[:, None] > 0) / 4
            self.sow("sizes", "mean", x.mean())
            return {"encoding": nn.Dropout(0.1, (), not train, "noise")(x)}

        known = graph.vocabulary
        return tuple(map(side, super().encode(graph), (known.users, known.items), strict=True))


class DotAttention(nn.Module):
    features: int
    dtype: Any

    @nn.compact
    def __call__(self, messages, queries):
        keys, queries = nn.Dense(self.features)(messages), nn.Dense(self.features)(queries)
        return gr.Scorer(lambda k, q: (k * q).sum(-1), keys, queries)
