"""What every trainable model shares: encode each node once, then score pairs of encodings."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.graph.graph import Graph, Ratings

# Named arrays with a row for each node. "encoding" is the one to show to a user.
Encodings = dict[str, jax.Array]
Variables = dict[str, Any]
Loss = Callable[[jax.Array, jax.Array], jax.Array]  # (predictions [n], ratings [n]) -> [n]

PENALTIES = "penalties"  # what a model sows here joins the loss, times `social_penalty`


class RatingModel(nn.Module):
    """A model is `encode` and `terms`. Training and serving need nothing else from it."""

    def encode(self, graph: Graph, train: bool = False) -> tuple[Encodings, Encodings]:
        """The encodings of all users and all items."""
        raise NotImplementedError

    def terms(
        self, user: Encodings, item: Encodings, train: bool = False
    ) -> tuple[jax.Array, jax.Array]:
        """A base rating and an interaction, float32, from encodings whose rows broadcast."""
        raise NotImplementedError

    @nn.nowrap
    def prefit(self, graph: Graph, valid: Dataset, seed: int) -> dict[str, Any]:
        """Starting values, fitted before the first step, for some top-level parameters."""
        return {}

    def mean_loss(self, graph: Graph, targets: Ratings, loss: Loss) -> jax.Array:
        """What a training step lowers."""
        fitted = self(graph, targets.user_index, targets.item_index, train=True, clip=False)
        return loss(fitted, targets.rating).mean()

    def decode(self, user: Encodings, item: Encodings, train: bool = False) -> jax.Array:
        """The rating, `base + gain · interaction`, not yet kept inside the scale."""
        base, interaction = self.terms(user, item, train)
        return base + gain_of(self.variables) * interaction

    def __call__(
        self,
        graph: Graph,
        user_index: jax.Array,  # int32 [n]
        item_index: jax.Array,  # int32 [n]
        *,
        train: bool = False,
        clip: bool = True,
    ) -> jax.Array:
        """Predicted ratings, float32 `[n]`. An index of -1 is a node with no edges.

        `train` turns dropout on. `clip=False` keeps the gradient of a prediction off the scale.
        """
        users, items = self.encode(graph, train)
        rating = self.decode(rows(users, user_index), rows(items, item_index), train)
        scale = graph.vocabulary.scale
        return jnp.clip(rating, scale.low, scale.high) if clip else rating


def with_gain(params: Any, gain: Any) -> Variables:
    """Variables whose interaction is scaled by `gain`, as validation chose it."""
    return {"params": params, "calibration": {"gain": gain}}


def gain_of(variables: Mapping[str, Any]) -> Any:
    """The interaction's weight: 1 in training, and wherever nothing else was chosen."""
    return variables["calibration"]["gain"] if "calibration" in variables else 1.0


def rows(encodings: Encodings, index: jax.Array) -> Encodings:
    """Some nodes' encodings. An index out of range gets the last row, that of an unknown id."""
    index = jnp.where(index < 0, jnp.iinfo(jnp.int32).max, jnp.asarray(index, jnp.int32))
    return {name: jnp.take(array, index, axis=0, mode="clip") for name, array in encodings.items()}
