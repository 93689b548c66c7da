"""Who and what a model's graph holds, and who has rated what."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

from graphrec_jax.data.dataset import TRAIN, Dataset, Indices, is_marked

MIN_RATINGS = 10
_FEW_RATINGS = 3
_SMALL_CATALOGUE = 100


class Catalogue:
    """Per-id arrays have one more element than there are ids, which index -1 reads."""

    def __init__(self, data: Dataset) -> None:
        self.data, trains = data, np.int32(True if data.part is None else data.part == TRAIN)
        self.user_ratings = _counts(data.user_index, trains, len(data.users) + 1)
        self.item_ratings = _counts(data.item_index, trains, len(data.items) + 1)
        self.known_user, self.known_item = self.user_ratings > 0, self.item_ratings > 0
        self.known_user[data.truster] = self.known_user[data.trustee] = True
        self._was_asked, self._all_parts = False, None

    @cached_property
    def min_ratings(self) -> int:
        """The default for `recommend`: a little lower where few items would be left."""
        most = np.sort(self.item_ratings[:-1])[::-1][:_SMALL_CATALOGUE]
        return int(np.clip(most[-1], min(_FEW_RATINGS, int(most[0])), MIN_RATINGS))

    @cached_property
    def order(self) -> Indices:
        """The items by falling count, as in a `History`."""
        return np.argsort(-self.item_ratings[:-1], kind="stable").astype(np.int32)

    def _parts(self, users: Indices) -> sparse.csr_array:
        """One more than each rating's part, in at least the rows of `users`.

        A command asks once, so the first question sorts only its own users' ratings.
        """
        data: Any = self.data
        if self._all_parts is not None:
            return self._all_parts
        shape = len(self.user_ratings), len(self.item_ratings)
        wanted = np.full(shape[0], self._was_asked)
        wanted[users] = self._was_asked = True
        rows = np.flatnonzero(is_marked(data.user_index, wanted))
        pairs = data.user_index[rows], data.item_index[rows]
        parts = sparse.csr_array((data.part[rows] + 1, pairs), shape)
        self._all_parts = parts if wanted.all() else None
        return parts

    def part_of(self, user_index: Indices, item_index: Indices) -> NDArray[np.int8]:
        """TRAIN, VALID or TEST for each pair, `[n]`, or -1 where it has no rating."""
        return np.asarray(self._parts(user_index)[user_index, item_index], np.int8) - 1

    def barred(
        self, users: Indices, candidates: Indices, pairs: tuple[Indices, Indices] | None
    ) -> sparse.csr_array:
        """Bool `[users, candidates]`: rated in any part, or among the (row, item) `pairs`."""
        barred = self._parts(users)[users].astype(bool)
        if pairs is not None:
            barred += sparse.csr_array((np.ones(len(pairs[0]), bool), pairs), barred.shape)
        return barred[:, candidates]


def _counts(index: Indices, counted: Any, size: int) -> NDArray[np.int32]:
    """`bincount` would first copy the indices into 64 bits."""
    np.add.at(counts := np.zeros(size, np.int32), index, counted)
    return counts
