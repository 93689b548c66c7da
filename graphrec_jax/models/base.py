"""What every trainable model shares: encode each node once, then score pairs of encodings."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from numpy.typing import NDArray
lazy import optax

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.graph.graph import Graph, Ratings
from graphrec_jax.models.layers import MARKS
from graphrec_jax.ops.pairs import map_pairs, mean_of_pairs
from graphrec_jax.ops.rows import take

# Named arrays with a row for each node. "encoding" is the one to show to a user.
Encodings = dict[str, jax.Array]
Variables = dict[str, Any]
Loss = Callable[[jax.Array, jax.Array], jax.Array]  # (predictions [n], ratings [n]) -> [n]

PENALTIES = "penalties"  # what a model sows here joins the loss, times `social_penalty`
_GAIN = "calibration"  # the collection that holds the interaction's weight


class Solved(Protocol):
    """A model with no weights, which its training ratings determine."""

    def predict_with_fallback(self, user_index: Any, item_index: Any) -> tuple[NDArray[Any], Any]:
        """Ratings for indices that broadcast, and which of them are fallbacks."""


class RatingModel(nn.Module):
    """A model is `encode` and `terms`. Training and serving need nothing else from it."""

    def encode(self, graph: Graph, train: bool = False) -> tuple[Encodings, Encodings]:
        """The encodings of all users and all items."""
        raise NotImplementedError

    def terms(self, user: Encodings, item: Encodings) -> tuple[jax.Array, jax.Array]:
        """A base rating and an interaction, float32, from encodings whose rows broadcast."""
        raise NotImplementedError

    def prepare(
        self, users: Encodings, items: Encodings, train: bool = False
    ) -> tuple[Encodings, Encodings]:
        """The encodings, with what `terms` would otherwise work out from a node for each pair."""
        return users, items

    @nn.nowrap
    def usual_settings(self) -> dict[str, Any]:
        """Settings for `fit` to start from. A `model` among them lends its presets."""
        return {}

    @nn.nowrap
    def prefit(self, graph: Graph, valid: Dataset, seed: int) -> dict[str, Any]:
        """Starting values, fitted before the first step, for some top-level parameters."""
        return {}

    @nn.nowrap
    def condense(self, graph: Graph, train: bool = False) -> tuple[Graph, jax.Array | None]:
        """The least graph to encode, and each item's row in its encodings if that has changed."""
        return graph, None

    @nn.nowrap
    def penalty_scale(self, module: tuple[str, ...], ratings: int) -> ArrayLike:
        """What `table_penalty` is multiplied by for the table of the module at this path."""
        return 1.0

    def mean_loss(self, graph: Graph, targets: Ratings, loss: Loss) -> jax.Array:
        """What a training step lowers."""
        pairs = targets.user_index, targets.item_index
        # A user's loss or `__call__` may look across pairs, so it sees them all at once.
        if loss is not optax.squared_error or type(self).__call__ is not RatingModel.__call__:
            return loss(self(graph, *pairs, train=True, clip=False), targets.rating).mean()
        sides, indices = self._pairs(graph, *pairs, True)
        decode = self._decoder()
        return mean_of_pairs(
            lambda user, item, rating: loss(decode(user, item), rating),
            sides,
            indices,
            targets.rating,
        )

    def decode(self, user: Encodings, item: Encodings) -> jax.Array:
        """The rating, `base + gain · interaction`, not yet kept inside the scale."""
        base, interaction = self.terms(user, item)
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
        pairs = jnp.broadcast_arrays(jnp.asarray(user_index), jnp.asarray(item_index))
        sides, indices = self._pairs(graph, pairs[0].ravel(), pairs[1].ravel(), train)
        if self.is_initializing():
            rating = self.decode(*map(rows, sides, indices, strict=True))
        else:
            rating = map_pairs(self._decoder(), sides, indices)
        rating, scale = rating.reshape(pairs[0].shape), graph.vocabulary.scale
        return jnp.clip(rating, scale.low, scale.high) if clip else rating

    @nn.nowrap
    def _pairs(
        self, graph: Graph, user_index: jax.Array, item_index: jax.Array, train: bool
    ) -> tuple[tuple[Encodings, Encodings], tuple[jax.Array, jax.Array]]:
        """Both sides' encodings, and the rows of the pairs in them."""
        graph, item_row = self.condense(graph, train)
        users, items = self.prepare(*self.encode(graph, train), train)
        if item_row is not None:
            item_index = take(item_row, _in_range(item_row, item_index))
        return (users, items), (_in_range(users, user_index), _in_range(items, item_index))

    @nn.nowrap
    def _decoder(self) -> Callable[[Encodings, Encodings], Any]:
        net, variables = self.unbind()
        return partial(net.apply, variables, method="decode")


def shapes_of(net: RatingModel, graph: Graph) -> Variables:
    """What `net.init` would give, with no values."""
    index = np.zeros(1, np.int32)
    return dict(jax.eval_shape(net.init, jax.random.key(0), graph, index, index))


def learned(variables: Mapping[str, Any]) -> Variables:
    """The collections that steps change: the parameters, and any such as `batch_stats`."""

    def is_sown(collection: Any) -> bool:
        leaves = jax.tree.leaves(collection, is_leaf=lambda x: type(x) is tuple)
        return all(type(leaf) is tuple for leaf in leaves)

    others = {k: v for k, v in variables.items() if k not in (MARKS, _GAIN) and not is_sown(v)}
    return others | {"params": variables.get("params", {})}


def with_gain(variables: Variables, gain: Any) -> Variables:
    """Variables whose interaction is scaled by `gain`, as validation chose it."""
    return variables | {_GAIN: {"gain": gain}}


def gain_of(variables: Mapping[str, Any]) -> Any:
    """The interaction's weight: 1 in training, and wherever nothing else was chosen."""
    return variables[_GAIN]["gain"] if _GAIN in variables else 1.0


def rows(encodings: Encodings, index: jax.Array) -> Encodings:
    """Some nodes' encodings. An index out of range gets the last row, that of an unknown id."""
    index = _in_range(encodings, index)
    return {name: take(array, index) for name, array in encodings.items()}


def _in_range(tables: Any, index: jax.Array) -> jax.Array:
    index, last = jnp.asarray(index, jnp.int32), len(jax.tree.leaves(tables)[0]) - 1
    return jnp.where((index < 0) | (index > last), last, index)
