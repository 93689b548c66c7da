"""What every scorer of choices does."""

from abc import ABC, abstractmethod
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.choice.history import Floats, History
from graphrec_jax.choice.metrics import HeldOut, N
from graphrec_jax.choice.top import Tables, Top, best
from graphrec_jax.choice.walk import Walk
from graphrec_jax.data.dataset import Indices
from graphrec_jax.graph.mesh import WHOLE, put
from graphrec_jax.graph.segments import round_up

Learned = dict[str, NDArray[Any]]
_PAIRS = 2048


class Chooser(ABC):
    """A score is a user's vector times an item's, plus a weight times what any `walk` gives.

    It is built from a history and from what `learn` found, perhaps on a shorter history.
    """

    walk: Walk | None = None

    def __init__(self, history: History, mesh: Mesh | None, learned: Learned) -> None:
        self.history, self.mesh, self.learned = history, mesh, learned
        self._tables: dict[int, tuple[Floats, Tables]] = {}

    @classmethod
    @abstractmethod
    def learn(cls, history: History, mesh: Mesh | None, valid: HeldOut, seed: int) -> Learned:
        """The arrays to keep. `valid` may have no users."""

    @classmethod  # noqa: B027
    def require_room(cls, items: int) -> None:
        """Refuse a catalogue that is too large."""

    @classmethod
    def moved(cls, learned: Learned, history: History, seed: int) -> Learned:
        """What was learned on a part of `history`, for the whole of it."""
        return learned

    @abstractmethod
    def user_vectors(self, users: Indices) -> tuple[Floats, Any]:
        """`[users, d]`, and their weights for the walk, `[users]`."""

    @abstractmethod
    def item_vectors(self, places: Indices) -> Floats:
        """`[places, d]`."""

    def reasons(self, user: Indices, place: Indices) -> tuple[Floats, Floats]:
        """What each item and friend adds to one score: `[places + 1]` and `[users + 1]`."""
        return np.zeros_like(self.history.count, "f"), np.zeros_like(self.history.degree, "f")

    def top(
        self, users: Indices, allowed: NDArray[np.bool_], barred: sparse.csr_array, n: int
    ) -> Top:
        """`allowed` is `[places]`, and `barred` is `[users, places]`."""
        tables = self.tables(allowed)[1]
        return best(tables, users, self.user_vectors, allowed, barred, n, self.mesh, self.walk)

    def validated(self, valid: HeldOut, n: int = N) -> Top:
        return self.top(valid.users, self.history.usual, self.history.chosen[valid.users], n)

    def scores(self, users: Indices, places: Indices) -> Floats:
        """Of pairs, `[n]`."""
        scores = np.zeros(len(users), np.float32)
        for some in (slice(first, first + _PAIRS) for first in range(0, len(users), _PAIRS)):
            vectors, weights = self.user_vectors(users[some])
            scores[some] = np.vecdot(vectors, self.item_vectors(places[some]))
            if self.walk:
                scores[some] += weights * np.log1p(self.walk.lifts(users[some], places[some]))
        return scores

    def tables(self, allowed: NDArray[np.bool_]) -> tuple[Floats, Tables]:
        """The first places, on the host and the devices. With few widths, filters share them."""
        size, last = int(self.history.usual.sum()), np.flatnonzero(allowed)[-1]
        while size <= last:
            size = min(4 * size, len(allowed))
        if (width := round_up(size)) not in self._tables:
            vectors = self.item_vectors(np.minimum(np.arange(width, dtype=np.int32), len(allowed)))
            tables = Tables(vectors, self.walk.steps(width) if self.walk else None)
            self._tables[width] = vectors, jax.tree.map(lambda x: put(x, self.mesh, WHOLE), tables)
        return self._tables[width]
