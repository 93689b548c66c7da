"""The one form that all data takes once it is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphrec_jax.data.ids import Ids
from graphrec_jax.errors import InputError

Indices = NDArray[np.int32]
Times = NDArray[np.datetime64]  # nanoseconds in UTC; NaT where a row has none

TRAIN, VALID, TEST = 0, 1, 2


def _none() -> Indices:
    return np.zeros(0, np.int32)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Clean ratings, trust links and item factors, as indices into the id tables.

    A (user, item) pair, a link and an (item, factor) pair each occur at most once, and nobody
    trusts themselves. An id need not have a rating.
    """

    users: Ids
    items: Ids
    user_index: Indices  # [ratings]
    item_index: Indices  # [ratings]
    rating: NDArray[np.float32]  # [ratings]
    truster: Indices = field(default_factory=_none)  # [links]
    trustee: Indices = field(default_factory=_none)  # [links]
    factors: Ids = field(default_factory=Ids)
    factor_item: Indices = field(default_factory=_none)  # [item-factor pairs]
    factor_index: Indices = field(default_factory=_none)  # [item-factor pairs]
    part: NDArray[np.int8] | None = None  # [ratings] TRAIN, VALID or TEST, if given with the data
    dropped: Mapping[str, int] = field(default_factory=dict)  # rows left out, by reason
    time: Times | None = None  # [ratings]
    link_time: Times | None = None  # [links]
    time_fault: str | None = None  # why a column of times could not be kept
    link_weight: NDArray[np.float32] | None = None  # [links], above 0; None where all are 1
    counted: bool = False  # `rating` counts clicks, plays or purchases

    def __len__(self) -> int:
        return len(self.rating)

    def __repr__(self) -> str:
        return (
            f"Dataset({len(self.users):,} users, {len(self.items):,} items, "
            f"{len(self):,} ratings, {len(self.truster):,} links)"
        )

    def to_frame(self) -> pd.DataFrame:
        """The columns `user`, `item`, `rating` or `count`, and any `time`, in the user's ids."""
        return _frame(
            user=self.users.labels.take(self.user_index),
            item=self.items.labels.take(self.item_index),
            **{"count" if self.counted else "rating": self.rating},
            time=self.time,
        )

    @property
    def has_ratings(self) -> bool:
        """False where the data says what was chosen, and not how it was liked."""
        return not self.counted and bool((self.rating != self.rating[:1]).any())

    def require_varied_ratings(self) -> None:
        if len(self) and not self.has_ratings:
            cause = (
                "the data has no ratings" if self.counted else f"every rating is {self.rating[0]:g}"
            )
            raise InputError(
                f"{cause}, so there is nothing to predict: it says what was chosen, not how it was "
                "liked. `train` learns lists from it; if it should have ratings, check --columns"
            )

    def links_frame(self) -> pd.DataFrame:
        """The columns `truster`, `trustee` and any `weight` and `time`, in the user's own ids."""
        return _frame(
            truster=self.users.labels.take(self.truster),
            trustee=self.users.labels.take(self.trustee),
            weight=self.link_weight,
            time=self.link_time,
        )

    @cached_property
    def link_strength(self) -> NDArray[np.float32] | None:
        """Twice each link's quantile by weight, `[links]`, which is the same on any scale.

        The mean is 1. None where all links weigh the same.
        """
        if self.link_weight is None:
            return None
        _, level, count = np.unique(self.link_weight, return_inverse=True, return_counts=True)
        strength = (2 * count.cumsum() - count) / max(1, len(level))
        return strength.astype(np.float32)[level] if len(count) > 1 else None

    @cached_property
    def parts(self) -> tuple[Dataset, Dataset, Dataset]:
        """The ratings that `part` marks TRAIN, VALID and TEST. With no marks, all are TRAIN."""
        part = np.full(len(self), TRAIN, np.int8) if self.part is None else self.part
        return self.take(part == TRAIN), self.take(part == VALID), self.take(part == TEST)

    def take(self, rows: NDArray[Any]) -> Dataset:
        """Some of the ratings, by position or mask, over the same ids, links and factors."""
        if getattr(rows, "dtype", None) == np.bool_:
            rows = np.flatnonzero(rows)  # several times faster than a mask for each column
        return replace(
            self,
            user_index=self.user_index[rows],
            item_index=self.item_index[rows],
            rating=self.rating[rows],
            part=None,
            time=None if self.time is None else self.time[rows],
        )

    def take_links(self, rows: NDArray[Any] | slice) -> Dataset:
        """Some of the links, by position or mask, with all else as it is."""
        return replace(
            self,
            truster=self.truster[rows],
            trustee=self.trustee[rows],
            link_time=None if self.link_time is None else self.link_time[rows],
            link_weight=None if self.link_weight is None else self.link_weight[rows],
        )


def is_marked(index: Indices, marks: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`marks[index]`, in a third of the time: NumPy would first widen the indices."""
    return np.asarray(pc.take(marks.view(np.uint8), index)).view(bool)


def _frame(**columns: Any) -> pd.DataFrame:
    return pd.DataFrame({name: column for name, column in columns.items() if column is not None})
