"""Ratings grouped by user, and factors grouped by item."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from graphrec_jax.data.dataset import Dataset, Indices
from graphrec_jax.errors import InputError

Integers = NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class Histories:
    """The first user's ratings, then the second's, and so on."""

    count: Integers  # [users]
    item: Indices  # [ratings]
    rating: NDArray[np.float32]  # [ratings]

    @classmethod
    def of(cls, data: Dataset) -> Histories:
        # Sorting (user, row) integers is several times faster than a stable argsort.
        rows = data.user_index.astype(np.int64) << 32
        rows |= np.arange(len(data))
        rows.sort()
        count = np.diff(np.searchsorted(rows, np.arange(len(data.users) + 1) << 32))
        rows &= 2**32 - 1
        return cls(count, data.item_index[rows], data.rating[rows])

    @cached_property
    def start(self) -> Integers:
        return np.cumsum(self.count) - self.count

    @cached_property
    def user(self) -> Indices:
        """Whose each rating is, `[ratings]`."""
        return np.repeat(np.arange(len(self.count), dtype=np.int32), self.count)

    @cached_property
    def mean(self) -> NDArray[np.float64]:
        """Each user's mean rating, `[users]`; 0 with no rating."""
        return sum_runs(self.rating, self.count) / np.maximum(self.count, 1)


def item_factors(data: Dataset) -> csr_array:
    """Boolean `[items + 1, factors]`. The last row is empty, for padding and unknown items."""
    if not len(data.factor_item):
        raise InputError(
            "centrality needs item factors, such as genres or categories, and this data has none. "
            "Give a table with an item and a factor in each row: --factors FILE, or "
            "gr.load(..., factors=...) in Python."
        )
    pairs = np.ones(len(data.factor_item), bool), (data.factor_item, data.factor_index)
    return csr_array(pairs, shape=(len(data.items) + 1, len(data.factors)))


def ranges(start: Integers, count: Integers) -> Integers:
    """`arange(start[i], start[i] + count[i])` for each `i`, joined."""
    joined = np.repeat(start - (np.cumsum(count) - count), count)
    joined += np.arange(len(joined))
    return joined


def sum_runs(values: NDArray[Any], count: Integers) -> NDArray[np.float64]:
    """The sums of consecutive runs of `count[i]` values."""
    sums, filled = np.zeros(len(count)), count > 0
    sums[filled] = np.add.reduceat(values, (np.cumsum(count) - count)[filled], dtype=np.float64)
    return sums


def batches(cost: Integers, budget: int) -> list[slice]:
    """Consecutive runs that each cost no more than `budget` plus their first element."""
    cuts = np.flatnonzero(np.diff(np.cumsum(cost) // budget, prepend=-1))
    return [slice(a, b) for a, b in zip(cuts, [*cuts[1:], len(cost)], strict=False)]
