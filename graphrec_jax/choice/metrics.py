"""How good lists are: nDCG, recall, hit rate and coverage, against held-out choices."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.choice.history import History, is_relevant
from graphrec_jax.choice.top import Top
from graphrec_jax.data.dataset import Indices

N = 10
_DISCOUNTS = 1 / np.log2(np.arange(N) + 2)
Hits = NDArray[np.bool_]  # [users, n]: which entries of their lists are relevant


class HeldOut(NamedTuple):
    """The users who have a training row and a relevant held-out item."""

    users: Indices
    relevant: sparse.csr_array  # [users, places + 1]
    wanted: NDArray[np.integer]  # [users]: their relevant items, with those that the model lacks

    @classmethod
    def of(cls, history: History, user: Indices, item: Indices, rating: Any) -> HeldOut:
        kept = is_relevant(rating, history.scale) & (history.degree[user] > 0)
        users, wanted = np.unique(user[kept], return_counts=True)
        return cls(users, history.matrix(user[kept], item[kept])[users], wanted)

    def take(self, rows: Any) -> HeldOut:
        return HeldOut(self.users[rows], self.relevant[rows], self.wanted[rows])

    def sample(self, items: int) -> HeldOut:
        """Random users, who have about so many relevant items if there are more."""
        order = np.random.default_rng(0).permutation(len(self.users))
        return self.take(np.sort(order[: self.wanted[order].cumsum().searchsorted(items) + 1]))

    @property
    def ideal(self) -> Any:
        """The DCG of each user's perfect list."""
        return _DISCOUNTS.cumsum()[np.minimum(self.wanted, N) - 1]

    @property
    def worth(self) -> Any:
        """How much one hit can move each user's nDCG. A user with many counts as one with `N`."""
        worth = 1 / (self.ideal * np.maximum(1, self.wanted / N))
        return worth / np.average(worth, weights=self.wanted)

    def hits(self, top: Top) -> Hits:
        listed = top.scores > -np.inf
        if listed.any():
            listed[listed.copy()] = self.relevant[listed.nonzero()[0], top.places[listed]]
        return listed

    def ndcg(self, hits: Hits) -> Any:
        """`[users]`."""
        return hits[:, :N] @ _DISCOUNTS[: hits.shape[1]] / self.ideal

    def by_user(self, top: Top) -> dict[str, Any]:
        """Each metric that is a mean over the users, `[users]`."""
        hits = self.hits(top)
        recall = hits.sum(1) / self.wanted
        return {"ndcg": self.ndcg(hits), "recall": recall, "hit_rate": hits.any(1)}

    def metrics(self, top: Top, items: int) -> dict[str, Any]:
        """Of lists of `N`, from a catalogue of so many `items`."""
        return {
            **{name: float(values.mean()) for name, values in self.by_user(top).items()},
            "coverage": len(np.unique(top.places[top.scores > -np.inf])) / items,
            "n": N,
            "users": len(self.users),
        }
