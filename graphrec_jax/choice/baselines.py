"""The simple recommenders to beat: the most popular items, and EASE."""

from functools import cache, cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.choice.chooser import Chooser, Learned
from graphrec_jax.choice.history import Floats, History
from graphrec_jax.choice.metrics import HeldOut
from graphrec_jax.choice.top import Top
from graphrec_jax.data.dataset import Indices
from graphrec_jax.errors import InputError
from graphrec_jax.ops.compiler import Compiled

_MOST_ITEMS = 20_000  # an array of their square takes 1.6 GB, and several are held
_PENALTIES = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000)
_FIRST_PENALTY = _PENALTIES.index(300)


class Popular(Chooser):
    """An item's score is its number of users."""

    @classmethod
    def learn(cls, history: History, mesh: Mesh | None, valid: HeldOut, seed: int) -> Learned:
        return {}

    def user_vectors(self, users: Indices) -> tuple[Floats, None]:
        return np.ones((len(users), 1), np.float32), None

    def item_vectors(self, places: Indices) -> Floats:
        return self.history.count[places, None].astype(np.float32)

    def top(
        self, users: Indices, allowed: NDArray[np.bool_], barred: sparse.csr_array, n: int
    ) -> Top:
        """The first free places, with no pass over the others."""
        places = np.flatnonzero(allowed)
        barred = barred[:, places].sorted_indices()
        row = np.repeat(np.arange(len(users)), np.diff(barred.indptr))
        free_before = barred.indices - (np.arange(barred.nnz) - barred.indptr[row])
        skipped = np.bincount(row * (n + 1) + free_before.clip(0, n), None, len(users) * (n + 1))
        position = np.arange(n) + skipped.reshape(-1, n + 1)[:, :n].cumsum(1)
        found = places.take(position, mode="clip").astype(np.int32)
        scores = np.where(position < len(places), self.history.count[found], -np.inf)
        return Top(scores.astype(np.float32), found, np.zeros(found.shape, np.float32))


class Ease(Chooser):
    """Steck 2019: a ridge regression of each item on all the others. It learns its `penalty`."""

    @classmethod
    def require_room(cls, items: int) -> None:
        if items > _MOST_ITEMS:
            raise InputError(
                f"ease inverts a matrix of items by items, and takes at most {_MOST_ITEMS:,}; the "
                f"training data has {items:,}. Keep the most popular, or use the default model"
            )

    @classmethod
    def learn(cls, history: History, mesh: Mesh | None, valid: HeldOut, seed: int) -> Learned:
        @cache
        def ndcg(at: int) -> float:
            ease = cls(history, mesh, {"penalty": np.array(_PENALTIES[at])})
            return float(valid.ndcg(valid.hits(ease.validated(valid))).mean())

        at = _FIRST_PENALTY
        for move in (-1, 1) if len(valid.users) else ():
            while 0 <= at + move < len(_PENALTIES) and ndcg(at + move) > ndcg(at):
                at += move
        return {"penalty": np.array(_PENALTIES[at])}

    def user_vectors(self, users: Indices) -> tuple[Floats, None]:
        return self._chosen[users].toarray(), None

    def item_vectors(self, places: Indices) -> Floats:
        return self._weights.take(places, axis=0, mode="clip")

    def reasons(self, user: Indices, place: Indices) -> tuple[Floats, Floats]:
        by_items, by_friends = super().reasons(user, place)
        parts = np.multiply(self.user_vectors(user)[0], self.item_vectors(place))
        by_items[: parts.size] = parts[0]
        return by_items, by_friends

    @cached_property
    def _chosen(self) -> sparse.csr_array:
        """Ones, for the items with a user and then for one with none."""
        self.require_room(items := self.history.among(1))
        return (self.history.chosen[:, : items + 1] > 0).astype(np.float32)

    @cached_property
    def _weights(self) -> Floats:
        gram = (self._chosen.T @ self._chosen).toarray()
        return np.asarray(_regressions(gram, np.float32(self.learned["penalty"])))


@Compiled
def _regressions(gram: jax.Array, penalty: jax.Array) -> jax.Array:
    """A row of weights for each item, with none on itself."""
    one = jnp.eye(len(gram))
    inverse = jax.scipy.linalg.solve(gram + penalty * one, one, assume_a="pos")
    return one - inverse / jnp.diagonal(inverse)[:, None]
