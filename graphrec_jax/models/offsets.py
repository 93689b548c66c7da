"""The global mean and ridge biases as models, and the base that the factorisations add to."""

from dataclasses import replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.graph.graph import Graph
from graphrec_jax.graph.segments import Segments
from graphrec_jax.models.base import Encodings, RatingModel
from graphrec_jax.models.biases import BiasSolver, choose_penalties
from graphrec_jax.models.frozen import frozen, frozen_rows, frozen_statistic, to_table
from graphrec_jax.ops.sums import sums


class Offsets(RatingModel):
    """`mean + user bias + item bias`, solved exactly before the first step, which changes nothing.

    Attributes:
        biases: False leaves the global mean alone.
    """

    biases: bool = True

    @nn.nowrap
    def prefit(self, graph: Graph, valid: Dataset, seed: int) -> dict[str, Any]:
        if not self.biases:
            return {}
        solver = BiasSolver(replace(valid, **vars(jax.device_get(graph.ratings))))
        penalties = choose_penalties(solver, valid)
        solved = solver.solve(*penalties)
        return {
            "mean": np.float32(solved.mean),
            "penalties": np.array(penalties, np.float32),
            "user_bias": to_table(solved.user, graph.vocabulary.users),
            "item_bias": to_table(solved.item, graph.vocabulary.items),
        }

    @nn.compact
    def encode(self, graph: Graph, train: bool = False) -> tuple[Encodings, Encodings]:
        user, item = self.offsets(graph)
        return {"encoding": user[:, None]}, {"encoding": item[:, None]}

    def terms(self, user: Encodings, item: Encodings) -> tuple[jax.Array, jax.Array]:
        return user["encoding"][..., 0] + item["encoding"][..., 0], jnp.zeros(())

    @nn.nowrap
    def offsets(self, graph: Graph) -> tuple[jax.Array, jax.Array]:
        """The mean plus each user's bias, and each item's bias, both `[rows]`.

        Each side is solved again from the other side's stored biases. On the training graph that
        returns the stored solution, and on a later one it takes the new ratings in.
        """
        mean = frozen_statistic(self, "mean", jnp.mean, graph)
        if not self.biases:
            return jnp.full(graph.rated.owners, mean), jnp.zeros(graph.raters.owners)
        penalties = frozen(self, "penalties", jnp.ones(2))
        user = frozen_rows(self, "user_bias", graph.vocabulary.users)
        item = frozen_rows(self, "item_bias", graph.vocabulary.items)

        def solve(edges: Segments, theirs: jax.Array, penalty: jax.Array) -> jax.Array:
            count, residual = sums(edges, lambda r, bias: [1, r - mean - bias], theirs)
            return residual / (count + penalty)

        by_user = solve(graph.rated, item, penalties[0])
        return mean + by_user, solve(graph.raters, user, penalties[1])
