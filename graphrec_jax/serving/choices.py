"""A model's lists by choice, in indices: how they are learned, drawn up and scored."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.choice.baselines import Popular
from graphrec_jax.choice.blend import Blend
from graphrec_jax.choice.chooser import Chooser, Learned
from graphrec_jax.choice.history import Floats, History, scale_of
from graphrec_jax.choice.metrics import HeldOut, N
from graphrec_jax.choice.tastes import Tastes, find_basis
from graphrec_jax.choice.top import SHORTLIST, Top
from graphrec_jax.data.dataset import Dataset, Indices
from graphrec_jax.models.registry import entry_of
from graphrec_jax.serving.engines import Engine
from graphrec_jax.settings import Settings

_VALIDATION_ITEMS = 20_000  # enough for thirty weights
_DISLIKED, _COLD = 0.4, 0.5  # of the way up the scale
_GROUPS = {"1-5": (1, 5), "6-20": (6, 20), "21-100": (21, 100), "101+": (101, np.inf)}


class Choices:
    """With nothing `learned`, as in a run for ratings alone, it learns on first use."""

    def __init__(
        self, data: Dataset, settings: Settings, engine: Engine, learned: Learned | None
    ) -> None:
        self.data, self.settings, self.engine, self._given = data, settings, engine, learned

    @cached_property
    def history(self) -> History:
        train = self.data.parts[0]
        train = train if self.settings.social else train.take_links(slice(0))
        return History(train, scale_of(self.data))

    @cached_property
    def learned(self) -> Learned:
        kind = entry_of(self.settings).chooser()
        learned = self._learn(kind) if self._given is None else self._given
        return kind.moved(learned, self.history, self.settings.seed)

    @cached_property
    def chooser(self) -> Chooser:
        return entry_of(self.settings).chooser()(self.history, self.engine.mesh, self.learned)

    @cached_property
    def tastes(self) -> Tastes:
        if isinstance(self.chooser, Blend):
            return self.chooser.tastes
        return Tastes(self.history, find_basis(self.history, self.settings.seed))

    def _learn(self, kind: type[Chooser]) -> Learned:
        """With no validation data, a tenth of the training data stands in for it."""
        history, valid, seed = self.history, self.data.parts[1], self.settings.seed
        if not len(valid) and len(train := history.train) >= 10:
            drawn = np.random.default_rng(seed).permutation(len(train)) % 10 == 0
            history, valid = History(train.take(~drawn), history.scale), train.take(drawn)
        held = HeldOut.of(history, valid.user_index, valid.item_index, valid.rating)
        return kind.learn(history, self.engine.mesh, held.sample(_VALIDATION_ITEMS), seed)

    @cached_property
    def _hidden(self) -> sparse.csr_array:
        """The pairs in training or validation, `[users + 1, places + 1]`."""
        train, valid = (
            self.history.matrix(x.user_index, x.item_index) for x in self.data.parts[:2]
        )
        return train + valid

    def lists(
        self, users: Indices, allowed: NDArray[np.bool_], barred: sparse.csr_array, n: int
    ) -> tuple[Top, Floats]:
        """Each user's best `n` places, and their predicted ratings.

        Of a user's shortlist, the items that they are predicted to dislike come after the others,
        and one that is predicted to leave them cold does not lead.
        """
        history, n = self.history, min(n, int(allowed.sum()))
        if not (n and len(users)):
            none = np.zeros((len(users), n), np.float32)
            return Top(none, none.astype(np.int32), none), none
        if self.settings.task == "ranking" or history.scale is None:
            top = self.chooser.top(users, allowed, barred, n)
            return top, np.full(top.scores.shape, np.nan, np.float32)

        top = self.chooser.top(users, allowed, barred, max(n, SHORTLIST))
        listed, ratings = top.scores > -np.inf, np.full(top.scores.shape, np.nan, np.float32)
        bounds = np.interp((_DISLIKED, _COLD), (0, 1), history.scale)
        disliked, cold = bounds.clip(max=history.train.rating.mean() - 1e-3)

        def predict(wanted: NDArray[np.bool_]) -> NDArray[np.bool_]:
            pairs = users[wanted.nonzero()[0]], history.order[top.places[wanted]]
            ratings[wanted] = self.engine.predict(*pairs)[0]
            return (ratings < cold) & ~history.is_blank[users, None]

        first = np.arange(listed.shape[1]) < n
        if (again := predict(listed & first).any(1, keepdims=True)).any():
            lowest = top.scores.min(1, keepdims=True, where=listed, initial=np.inf)
            drop = np.where(again, top.scores[:, :1] - lowest + 1, 0)
            is_cold = predict(listed & again & ~first)
            top.scores[...] -= np.where(is_cold & (ratings < disliked), drop, 0)
            lead = top.scores.max(1, keepdims=True, where=~is_cold, initial=-np.inf)
            behind = np.nextafter(lead, np.float32(-np.inf))
            np.minimum(top.scores, behind, out=top.scores, where=is_cold & (lead > -np.inf))
        order = np.argsort(-top.scores, axis=1, kind="stable")[:, :n]
        found: Any = [np.take_along_axis(x, order, 1) for x in (*top, ratings)]
        return Top(*found[:3]), found[3]

    def question(
        self, user: Indices, item: Indices, rating: Floats, most: int | None = None
    ) -> tuple[HeldOut, Any]:
        """Who is judged on these held-out rows, and the arguments that give their `lists`."""
        history, hidden = self.history, self._hidden
        shown = ~hidden[user, history.place[item]] if len(user) else slice(0)
        held = HeldOut.of(history, user[shown], item[shown], rating[shown])
        held = held.sample(most) if most else held
        return held, (held.users, history.usual, hidden[held.users], N)

    def ranking(
        self, user: Indices, item: Indices, rating: Floats, most: int | None = None
    ) -> dict[str, Any] | None:
        """The lists' metrics and popularity's, on held-out rows or about `most` relevant ones."""
        history, (held, asked) = self.history, self.question(user, item, rating, most)
        if not len(held.users):
            return None
        ours, popular = self.lists(*asked)[0], Popular(history, None, {}).top(*asked)

        def metrics(rows: Any) -> dict[str, Any]:
            first, second = (
                held.take(rows).metrics(top.take(rows), len(history.order))
                for top in (ours, popular)
            )
            return first | {"popular": second}

        degree = history.degree[held.users]
        groups = {name: (low <= degree) & (degree <= high) for name, (low, high) in _GROUPS.items()}
        by_degree = {name: metrics(rows) if rows.any() else None for name, rows in groups.items()}
        return metrics(slice(None)) | {"groups": by_degree}
