"""The method as a model that is given a training set and predicts any pair."""

from typing import Any, get_args

import numpy as np
from jax.sharding import Mesh
from numpy.typing import ArrayLike, NDArray

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.errors import InputError
from graphrec_jax.models.centrality.histories import Histories, item_factors
from graphrec_jax.models.centrality.profiles import Profiles, Rule
from graphrec_jax.models.centrality.runner import Runner


class CentralityModel:
    """Predicts by the paper's `"vote"`, or by the centrality-weighted `"mean"`.

    It has no learned weights: `train` and `rule` determine it. A pair falls back on the user's mean
    rating when the item has no factor in the user's graph, and on the mean of all ratings when the
    user has no training rating. Index -1 is an unknown id.
    """

    def __init__(self, train: Dataset, rule: Any = "vote", mesh: Mesh | None = None) -> None:
        if rule not in get_args(Rule):
            raise InputError(f"the centrality rule is 'vote' or 'mean', not {rule!r}")
        factors = item_factors(train)
        if not len(train):
            raise InputError("centrality needs at least one training rating")
        self.rule: Rule = rule
        histories = Histories.of(train)
        self._profiles = Profiles(histories, factors, Runner(mesh))
        self._mean = train.rating.mean(dtype=np.float64)
        # One more element than ids, so that index -1 reads False.
        self._user_rated = np.append(histories.count > 0, False)
        self._items = len(train.items)

    def predict(self, user_index: ArrayLike, item_index: ArrayLike) -> NDArray[np.float32]:
        """A rating for each pair. The indices broadcast: `[users, 1]` and `[items]` give a grid."""
        return self.predict_with_fallback(user_index, item_index)[0]

    def predict_with_fallback(
        self, user_index: ArrayLike, item_index: ArrayLike
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """As `predict`, and whether each rating is a fallback."""
        user, item = np.broadcast_arrays(
            _indices(user_index, len(self._user_rated) - 1, "user"),
            _indices(item_index, self._items, "item"),
        )
        prediction, fallback = (
            np.full(user.shape, self._mean, np.float32),
            np.ones(user.shape, bool),
        )
        known = self._user_rated[user]
        [prediction[known]], fallback[known] = self._profiles.rate(
            user[known], item[known], self.rule
        )
        return prediction, fallback


def _indices(index: ArrayLike, ids: int, name: str) -> NDArray[np.int32]:
    index = np.asarray(index)
    if index.size and (index.dtype.kind not in "iu" or index.min() < -1 or index.max() >= ids):
        raise InputError(f"each {name} index must be a whole number from -1 to {ids - 1}")
    return index.astype(np.int32, copy=False)
