"""The default score: tastes, popularity, and a walk to similar users and friends, in one sum.

    score(u, i) = Σₖ (aₖ · taste of u + bₖ · taste of u's friends)ₖ · (taste of i)ₖ
                + c · (log count of i, its square, its share of high ratings, its recent share)
                + w · log(1 + lift of i among u's neighbours)

It is linear in 30 weights, which vary with the pattern `k` and with the user's number of items.
"""

from functools import cached_property

import numpy as np
from jax.sharding import Mesh

from graphrec_jax.choice.chooser import Chooser, Learned
from graphrec_jax.choice.history import Floats, History
from graphrec_jax.choice.logit import fit_logit
from graphrec_jax.choice.metrics import HeldOut, N
from graphrec_jax.choice.tastes import RANK, Tastes, find_basis
from graphrec_jax.choice.top import SHORTLIST, Top
from graphrec_jax.choice.walk import Walk
from graphrec_jax.data.dataset import Indices

# A pattern's weight lies between those of these ranks, on a log scale. `_BANDS` is [RANK, 5].
_KNOTS = np.log([1, 4, 16, 64, RANK])
_BANDS = np.array([np.interp(np.log1p(np.arange(RANK)), _KNOTS, x) for x in np.eye(5)], "f").T
_OWN, _SOCIAL, _PRIOR, _WALK = slice(0, 5), slice(5, 10), slice(10, 14), 14
# Where learning starts: each term's weight, and its change with the user's log degree.
_START = np.array([[6, 15, 12, 8, 4, 0, 1, 1, 0, 0, 0.9, 0.05, 0.2, 0, 1], [0] * 15], "f").T
_WALK_EDGES_PER_ITEM = 64  # beyond this, the walk would cost more than the product of the tastes
_WALK_SHARE = 1 / 6  # where so many of the users share a usual choice, all are neighbours
_ROUNDS, _SETTLED = 4, 0.9
_GROWTH = 1.05  # of the training rows, past which the basis is found again
_USERS = 256  # whose shortlists' vectors are held at once


class Blend(Chooser):
    """Learns `basis`, `[users, RANK]`, and its `rows`; `weights`, `[15, 2]`; and if it `walks`."""

    def __init__(self, history: History, mesh: Mesh | None, learned: Learned) -> None:
        super().__init__(history, mesh, learned)
        self.tastes, self.weights = Tastes(history, learned["basis"]), learned["weights"]
        self.walk = Walk(history) if learned["walks"] else None

    @classmethod
    def learn(cls, history: History, mesh: Mesh | None, valid: HeldOut, seed: int) -> Learned:
        """Rank, fit the weights to pick validation's items from all shortlists so far, and repeat.

        It stops when the lists hold little that the last fit had not seen, and keeps the weights
        that had the highest validation nDCG.
        """
        count = history.count[: history.shared]
        share = np.average(count, weights=count) / np.count_nonzero(history.degree)
        walks = np.array(count.mean() <= _WALK_EDGES_PER_ITEM and share <= _WALK_SHARE)
        learned = cls.moved({"weights": _START, "walks": walks, "rows": np.array(0)}, history, seed)
        if not len(valid.users):
            return learned
        blend, terms, targets = cls(history, mesh, learned), [], []
        tried: list[tuple[float, Floats]] = []
        seen = np.zeros((len(valid.users), 0), np.int32)
        while True:
            top = blend.validated(valid, SHORTLIST)
            hits = valid.hits(top)
            tried.append((valid.ndcg(hits).mean(), blend.weights))
            settled = (top.places[:, :N, None] == seen[:, None]).any(2).mean() >= _SETTLED
            seen = top.places
            if settled or len(tried) > _ROUNDS or not hits.any():
                return learned | {"weights": max(tried, key=lambda each: each[0])[1]}
            rows = np.flatnonzero(hits.any(1))
            for some in np.array_split(rows, -(-len(rows) // _USERS)):
                terms.append(blend._terms(valid.users[some], top.take(some)))
                gain = hits[some] * valid.worth[some, None]
                targets.append(np.where(top.scores[some] > -np.inf, gain, np.nan))
            found = fit_logit(np.vstack(terms), np.vstack(targets) / len(tried), _START.ravel())
            blend.weights = found.reshape(_START.shape)

    @classmethod
    def moved(cls, learned: Learned, history: History, seed: int) -> Learned:
        if (rows := len(history.train)) <= _GROWTH * learned["rows"]:
            return learned
        return learned | {"basis": find_basis(history, seed), "rows": np.array(rows)}

    def user_vectors(self, users: Indices) -> tuple[Floats, Floats]:
        weights, (own, social) = self._weights_of(users), self.tastes.of_users(users)
        tastes = own * (weights[:, _OWN] @ _BANDS.T) + social * (weights[:, _SOCIAL] @ _BANDS.T)
        return np.hstack([tastes, weights[:, _PRIOR]]), weights[:, _WALK]

    def item_vectors(self, places: Indices) -> Floats:
        lift = self.tastes.users**0.5 * np.maximum(self.history.count[places], 1) ** -0.25
        tastes = self.tastes.of_items(places) * lift.astype(np.float32)[:, None]
        return np.hstack([tastes, self._priors[places]])

    def reasons(self, user: Indices, place: Indices) -> tuple[Floats, Floats]:
        """The walk's term is divided in proportion to the lift."""
        history, tastes, weights = self.history, self.tastes, self._weights_of(user)[0]
        item = self.item_vectors(place)[0, :RANK]
        own, social = (item * (_BANDS @ weights[part]) for part in (_OWN, _SOCIAL))
        social += own * (history.degree[user] == 0)
        by_items = tastes.own[user].toarray()[0] * (tastes.sent @ own)
        by_friends = tastes.circle[user].toarray()[0] * (tastes.by_own_items @ social)
        parts = np.r_[by_items, by_friends]
        if self.walk and (lift := (origins := self.walk.origins(user, place)).sum()):
            parts += weights[_WALK] * np.log1p(lift) / lift * origins
        rare = len(history.count) - history.shared
        return np.pad(parts[: history.shared], (0, rare)), parts[history.shared :]

    @cached_property
    def _priors(self) -> Floats:
        """`[places + 1, 4]`."""
        history, count = self.history, np.maximum(self.history.count, 0.5)
        high, recent = (history.count_of(rows) for rows in (history.is_strong, history.is_recent))
        priors = (
            np.log(count),
            np.log(count / count[:100].mean()) ** 2,
            np.log((high + 2) / (count + 2 / history.is_strong.mean().clip(0.01))),
            np.log((recent + 1) / (count * history.is_recent.mean() + 1)),
        )
        return np.array(priors, np.float32).T

    def _activity(self, users: Indices) -> Floats:
        """One, and the log degree less a usual one: `[users, 2]`."""
        degree = np.log1p(self.history.degree[users] / 5, dtype=np.float32) - 1.5
        return np.stack([np.ones_like(degree), degree], 1)

    def _weights_of(self, users: Indices) -> Floats:
        """`[users, terms]`. Validation has nobody with no items, so theirs are not learned."""
        weights = self._activity(users) @ self.weights.T
        weights[self.history.degree[users] == 0] = _START[:, 0]
        weights[self.history.is_blank[users]] = np.arange(len(_START)) == _PRIOR.start
        return weights

    def _terms(self, users: Indices, top: Top) -> Floats:
        """`[users, n, weights]`: times the flat weights, they are the scores of `top`."""
        sides = np.zeros((len(users), RANK + 4, len(_START)), np.float32)
        for part, tastes in zip((_OWN, _SOCIAL), self.tastes.of_users(users), strict=True):
            sides[:, :RANK, part] = tastes[..., None] * _BANDS
        sides[:, RANK:, _PRIOR] = np.eye(4)
        terms = self.tables(self.history.usual)[0][top.places] @ sides
        terms[..., _WALK] = top.walked
        terms = terms[..., None] * self._activity(users)[:, None, None]
        return terms.reshape(*top.places.shape, -1)
