"""Models as a user writes them."""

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
