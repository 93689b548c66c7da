"""Who chose what and who knows whom, as sparse matrices on the host."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.data.dataset import Dataset, Indices

Floats = NDArray[np.float32]
Scale = tuple[float, float] | None  # the lowest and highest rating; None for data with no ratings

_USUAL_ITEMS, _USUAL_COUNT = 4096, 10  # an item must be among so many, or have so many users
_WEAK = 0.5  # the weight of a choice that was not rated highly, or was seldom repeated


def scale_of(data: Dataset) -> Scale:
    return (float(data.rating.min()), float(data.rating.max())) if data.has_ratings else None


def is_relevant(rating: Floats, scale: Scale) -> NDArray[np.bool_]:
    """Which ratings are in the top 30% of the scale. With no scale, all are."""
    if scale is None:
        return np.ones(len(rating), bool)
    return rating >= scale[0] + (0.7 - 1e-6) * (scale[1] - scale[0])


def scaled(matrix: sparse.csr_array, rows: Any = None, columns: Any = None) -> sparse.csr_array:
    """`diag(rows) @ matrix @ diag(columns)` in float32."""
    values = matrix.data.astype(np.float32)
    if rows is not None:
        values *= np.repeat(np.float32(rows), np.diff(matrix.indptr))
    if columns is not None:
        values *= np.float32(columns)[matrix.indices]
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


class History:
    """Items go by their place, which is by falling count. Index -1 is an unknown user or item.

    Attributes:
        order: the item in each place, `[items]`.
        place: the way back, `[items + 1]`.
        count: how many users chose the item in each place, `[items + 1]`.
        degree: how many items each user chose, `[users + 1]`.
        shared: the first places, whose items link two or more users.
        usual: the places that lists are drawn from by default, bool `[places]`.
        usual_count: the least count among them.
    """

    def __init__(self, train: Dataset, scale: Scale) -> None:
        self.train, self.scale = train, scale
        count = np.bincount(train.item_index, minlength=len(train.items) + 1)
        order = np.argsort(-count, kind="stable").astype(np.int32)
        self.order, self.place = order[:-1], np.argsort(order).astype(np.int32)
        self.count = count[order]
        self.degree = np.bincount(train.user_index, minlength=len(train.users) + 1)
        self.shared = max(1, self.among(2))
        self.usual_count = int(np.clip(self.count[:-1][:_USUAL_ITEMS][-1], 1, _USUAL_COUNT))
        self.usual = self.count[:-1] >= self.usual_count

    def matrix(self, users: Indices, items: Indices, values: Any = True) -> sparse.csr_array:
        """These pairs as `[users + 1, places + 1]`."""
        values = np.broadcast_to(values, users.shape)
        shape = len(self.degree), len(self.count)
        return sparse.csr_array((values, (users % shape[0], self.place[items])), shape)

    def among(self, least: int) -> int:
        """How many places have a count of at least `least`."""
        return int((self.count[:-1] >= least).sum())

    def count_of(self, rows: NDArray[np.bool_]) -> NDArray[np.integer]:
        """`count`, over some of the training rows."""
        return np.bincount(self.place[self.train.item_index[rows]], minlength=len(self.count))

    @cached_property
    def is_blank(self) -> NDArray[np.bool_]:
        """Who has no items, and no friend with any, `[users + 1]`."""
        blank: NDArray[np.bool_] = self.degree + np.diff(self.friends.indptr) == 0
        return blank

    @cached_property
    def is_recent(self) -> NDArray[np.bool_]:
        """For each training row: in the latest tenth. With no times, none is."""
        time = self.train.time
        if time is None or not len(dated := time[~np.isnat(time)]):
            return np.zeros(len(self.train), bool)
        return time > np.quantile(dated, 0.9, method="lower")

    @cached_property
    def is_strong(self) -> NDArray[np.bool_]:
        """For each training row: rated highly, or counted at least as often as most are."""
        value = self.train.rating
        return is_relevant(value, self.scale) if self.scale else value >= np.median(value)

    @cached_property
    def chosen(self) -> sparse.csr_array:
        weight = np.where(self.is_strong, 1, _WEAK).astype(np.float32)
        return self.matrix(self.train.user_index, self.train.item_index, weight)

    @cached_property
    def friends(self) -> sparse.csr_array:
        """`[users + 1, users + 1]`: the strength of the links, both ways, to those with items."""
        train, size = self.train, len(self.degree)
        user, friend = np.r_[train.truster, train.trustee], np.r_[train.trustee, train.truster]
        strength = np.ones(1, np.float32) if train.link_strength is None else train.link_strength
        kept = self.degree[friend] > 0
        values = np.resize(strength, len(user))[kept]
        return sparse.csr_array((values, (user[kept], friend[kept])), (size, size))
