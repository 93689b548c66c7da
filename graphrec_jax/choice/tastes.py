"""The strongest patterns of taste: the leading singular vectors of the graph of choices."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.choice.edges import times, to_segments
from graphrec_jax.choice.history import Floats, History, scaled
from graphrec_jax.data.dataset import Indices
from graphrec_jax.graph.segments import Segments, round_up
from graphrec_jax.ops.compiler import Compiled

RANK = 256
_USER_POWER, _ITEM_POWER = 0.35, 0.25
_ROUNDS = 4


def _normalised(history: History) -> sparse.csr_array:
    """The choices, weighed down for busy users and popular items, `[users + 1, places + 1]`."""
    users, items = history.degree + 1.0, np.maximum(history.count, 1.0)
    return scaled(history.chosen, users**-_USER_POWER, items**-_ITEM_POWER)


def find_basis(history: History, seed: int) -> NDArray[np.float16]:
    """The left singular vectors, `[users, RANK]`, the strongest first, by subspace iteration.

    An item with one user links nobody, and is left out. Columns past the graph's rank are zero.
    """
    matrix = _normalised(history)[:, : history.shared]
    users, items = map(round_up, matrix.shape)
    sides = to_segments(matrix, users), to_segments(matrix.T.tocsr(), items)
    basis = jax.device_put(np.random.default_rng(seed).standard_normal((users, RANK), np.float32))
    rotation = np.eye(RANK, dtype=np.float32)
    for _ in range(_ROUNDS):
        basis, gram = _round(*sides, basis, rotation)
        # So small a problem is not worth starting and compiling an accelerator's solver.
        values, vectors = np.linalg.eigh(np.asarray(gram, np.float64))
        values = np.where(values > 1e-7 * values[-1], values, np.inf)
        rotation = (vectors / np.sqrt(values))[:, ::-1].astype(np.float32)
    return (np.asarray(basis)[: len(history.degree) - 1] @ rotation).astype(np.float16)


@Compiled
def _round(
    by_user: Segments, by_item: Segments, basis: jax.Array, rotation: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """A step to the items and back, from the orthonormal `basis @ rotation`; and its Gram."""
    basis = times(by_user, times(by_item, jnp.matmul(basis, rotation, precision="highest")))
    return basis, jnp.matmul(basis.T, basis, precision="highest")


class Tastes:
    """An item sums its users' rows of the basis, and a user sums their items.

    So users who came after the basis have tastes, and so have the items that its users chose since.

    Attributes:
        users: how many have a row in the basis that is not zero.
        own: each item's share in a user's taste, `[users + 1, shared places]`.
        circle: each friend's share in a user's social taste, `[users + 1, users + 1]`.
    """

    def __init__(self, history: History, basis: NDArray[np.float16]) -> None:
        self.history, self.basis = history, basis.astype(np.float32)
        self.users, matrix = max(1, int(self.basis.any(1).sum())), _normalised(history)
        self._users = matrix[: len(basis)].T.tocsr()
        self.own = scaled(matrix[:, : history.shared], (history.degree + 1.0) ** -0.25)
        self.circle = scaled(history.friends, (history.friends.sum(1) + 1) ** -0.5)

    def of_items(self, places: Any) -> Floats:
        """`[places, RANK]`: the right singular vectors times the singular values."""
        tastes: Floats = self._users[places] @ self.basis
        return tastes

    @cached_property
    def sent(self) -> Floats:
        """What an item adds to a user's taste, `[shared places, RANK]`, on a scale near one."""
        tastes = self.of_items(slice(self.history.shared))
        values = np.sqrt(np.einsum("ik,ik->k", tastes, tastes))
        tastes /= np.maximum(values, 1e-6) * np.median(values[:16][values[:16] > 0])
        return tastes

    @cached_property
    def by_own_items(self) -> Floats:
        """`[users + 1, RANK]`."""
        tastes: Floats = self.own @ self.sent
        return tastes

    def of_users(self, users: Indices) -> tuple[Floats, Floats]:
        """Their own and their friends', `[users, RANK]`. With no items, the friends' stand in."""
        own, social = self.by_own_items[users], self.circle[users] @ self.by_own_items
        return np.where(self.history.degree[users, None] > 0, own, social), social
