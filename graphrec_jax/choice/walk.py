"""A walk from a user's items and friends to the users near them, and on to those users' items.

It finds what few users share, which a few hundred patterns of taste cannot hold.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from graphrec_jax.choice.edges import times, to_segments
from graphrec_jax.choice.history import Floats, History, scaled
from graphrec_jax.data.dataset import Indices
from graphrec_jax.graph.segments import Segments, round_up

_FRIEND = 0.2  # a link counts as much as a shared item that 25 users chose
_LIFT = 3.0
_TILE = 8


class Steps(NamedTuple):
    """A walk's two steps, on the device."""

    user: Any  # int32 [tiles, width]: whom an item or a friend leads to
    nearness: Any  # float32 [tiles, width]
    onward: Segments  # [places, users]

    def walked(self, starts: Any, size: tuple[int, int]) -> jax.Array:
        """`log1p` of each item's lift, `[rows, places]`, for a `size` of (users, rows)."""
        row, tile, value = starts
        user, nearness = (x.at[tile].get(mode="clip") for x in (self.user, self.nearness))
        # A CPU adds at one unchecked index three times as fast as at a pair.
        cells = jnp.zeros(size[0] * size[1]).at[user * size[1] + row[:, None]]
        near = cells.add(
            nearness * value[:, None], mode="promise_in_bounds", wrap_negative_indices=False
        )
        return jnp.log(1 + times(self.onward, near.reshape(size))).T


class Walk:
    """An item's lift is the share of a user's neighbours who chose it, over that of all users.

    Attributes:
        starts: each user's items and then friends, `[users + 1, origins]`, scaled so that the
            nearness of all other users sums to one.
        tiles: which tiles of the first step each origin has, `[origins, tiles]`.
    """

    def __init__(self, history: History) -> None:
        chosen, degree, count = history.chosen, history.degree, np.maximum(history.count, 1)
        shared = chosen[:, : history.shared]
        worth = np.r_[count[: history.shared] ** -0.5, np.full(len(degree), _FRIEND)]
        ends = sparse.hstack([shared, sparse.eye_array(len(degree))], "csr")
        near = scaled(ends, (degree + 3.0) ** -0.5, worth)
        starts = sparse.hstack([shared, history.friends], "csr")
        total = starts @ near.sum(0, np.float64) - starts.multiply(near).sum(1)
        self.starts = scaled(starts, (total > 1e-4) / np.maximum(total, 1e-4))
        self._near = near.T.tocsr()
        self._onward = scaled(chosen, columns=_LIFT * np.count_nonzero(degree) / count).T.tocsr()
        first = np.r_[0, np.cumsum(-(-np.diff(self._near.indptr) // _TILE))]
        self.tiles = sparse.csr_array((np.ones(first[-1], np.float32), np.arange(first[-1]), first))
        self.users = round_up(len(degree))
        self.lengths = self.starts.astype(bool) @ np.diff(first)

    def steps(self, places: int) -> Steps:
        first = to_segments(self._near, self._near.shape[0], _TILE)
        user, nearness = (
            np.reshape(np.asarray(x), (-1, _TILE)) for x in (first.neighbour, first.rating)
        )
        return Steps(user, nearness, to_segments(self._onward, places))

    def lifts(self, users: Indices, places: Indices) -> Floats:
        """Of pairs, `[n]`."""
        lifts: Floats = (self.starts[users] @ self._near * self._others(users, places)).sum(1)
        return lifts

    def origins(self, user: Indices, place: Indices) -> Floats:
        """The part of an item's lift that comes from each of one user's origins, `[origins]`."""
        through = self._near @ self._others(user, place).toarray()[0]
        parts: Floats = self.starts[user].toarray()[0] * through
        return parts

    def _others(self, users: Indices, places: Indices) -> sparse.csr_array:
        """Each item's users, but for the one in its pair. A list has no item of the user's own."""
        onward = self._onward[places]
        onward.data[onward.indices == np.repeat(users, np.diff(onward.indptr))] = 0
        return onward
