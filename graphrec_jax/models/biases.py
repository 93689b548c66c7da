"""Ridge biases, `mean + user bias + item bias`: the bar that a rating model has to clear."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.metrics import rmse

_FIRST_PENALTIES = np.array([8.0, 3.0])  # users, items
_PENALTY_STEP = 1.5
_MOST_MOVES = 40
_MOST_SOLVED = 2_000_000  # ratings, past which the search for penalties solves only once


@dataclass(frozen=True)
class Biases:
    mean: float
    user: NDArray[np.float64]  # [users]
    item: NDArray[np.float64]  # [items]
    low: float
    high: float

    def predict(self, user_index: NDArray[Any], item_index: NDArray[Any]) -> NDArray[np.float32]:
        """Ratings `[n]` inside the scale. An index of -1 has no bias."""
        user = np.where(user_index < 0, 0, self.user[user_index])
        item = np.where(item_index < 0, 0, self.item[item_index])
        return np.clip(self.mean + user + item, self.low, self.high).astype(np.float32)


class BiasSolver:
    """Solves `min Σ (r − mean − u − i)² + λu Σ u² + λi Σ i²` for any two penalties."""

    def __init__(self, train: Dataset) -> None:
        users, items = len(train.users), len(train.items)
        user, item, rating = train.user_index, train.item_index, train.rating.astype(np.float64)
        self._mean, self._scale = float(rating.mean()), (float(rating.min()), float(rating.max()))
        rated = sparse.coo_array((np.ones(len(train)), (item, user)), (items, users))
        rated.has_canonical_format = True  # skips a comparison sort that looks for repeats
        self._raters = rated.tocsr()  # by item, so that products read the longer vector in order

        def by_node(weights: Any) -> tuple[NDArray[Any], NDArray[Any]]:
            return np.bincount(user, weights, users), np.bincount(item, weights, items)

        self._degrees, self._sums = by_node(None), by_node(rating - self._mean)
        self._last, self.size = np.zeros(users), len(train)

    def solve(self, user_penalty: float, item_penalty: float) -> Biases:
        """Conjugate gradients for the users, from the last solution. The items follow exactly."""
        of_user, of_item = self._degrees[0] + user_penalty, self._degrees[1] + item_penalty
        raters, (user_sums, item_sums) = self._raters, self._sums

        def normal(user: NDArray[np.float64]) -> NDArray[np.float64]:
            return of_user * user - (raters @ user / of_item) @ raters

        self._last, _ = cg(
            LinearOperator((len(of_user), len(of_user)), normal, dtype=np.float64),
            user_sums - (item_sums / of_item) @ raters,
            self._last,
            rtol=1e-5,
            M=sparse.diags_array(1 / of_user),
        )
        item = (item_sums - raters @ self._last) / of_item
        return Biases(self._mean, self._last, item, *self._scale)

    def near(self, *penalties: float) -> Callable[[float, float], Biases]:
        """A quick stand-in for `solve`, which moves each side and holds the other as solved."""
        solved = self.solve(*penalties)

        def moved(*others: float) -> Biases:
            sides = zip((solved.user, solved.item), self._degrees, penalties, others, strict=True)
            user, item = (bias * (count + old) / (count + new) for bias, count, old, new in sides)
            return Biases(self._mean, user, item, *self._scale)

        return moved


def choose_penalties(solver: BiasSolver, valid: Dataset) -> tuple[float, float]:
    """Climb a geometric grid to the user and item penalties with the lowest validation RMSE."""

    def penalties(place: tuple[int, int]) -> tuple[float, float]:
        user, item = _FIRST_PENALTIES * _PENALTY_STEP ** np.array(place)
        return float(user), float(item)

    @cache
    def error(place: tuple[int, int]) -> float:
        biases = solve(*penalties(place))
        return float(rmse(biases.predict(valid.user_index, valid.item_index), valid.rating))

    here = (0, 0)
    solve = solver.near(*penalties(here)) if solver.size > _MOST_SOLVED else solver.solve
    for _ in range(_MOST_MOVES if len(valid) else 0):
        u, i = here
        here = min([here, (u + 1, i), (u - 1, i), (u, i + 1), (u, i - 1)], key=error)
        if here == (u, i):
            break
    return penalties(here)


def fit_biases(train: Dataset, valid: Dataset) -> Biases:
    solver = BiasSolver(train)
    return solver.solve(*choose_penalties(solver, valid))
