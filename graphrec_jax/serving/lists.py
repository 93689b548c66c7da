"""Recommendation lists: from the user's ids and filters to a table."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from graphrec_jax.data.dataset import Indices
from graphrec_jax.data.ids import Ids, factorize
from graphrec_jax.errors import InputError, require_count
from graphrec_jax.serving.catalogue import Catalogue
from graphrec_jax.serving.choices import Choices
from graphrec_jax.serving.filters import item_indices, read_known_pairs


def recommend(
    choices: Choices,
    catalogue: Catalogue,
    users: Any,
    n: int,
    by: str,
    candidates: Any,
    exclude: Any,
    exclude_pairs: Any,
    min_ratings: int | None,
) -> pd.DataFrame:
    data = catalogue.data
    require_count("n", n, 1)
    if by not in ("choice", "rating"):
        raise InputError(f"by must be choice or rating, not {by!r}")
    if by == "rating" and choices.settings.task == "ranking":
        raise InputError("this model predicts no ratings, so its lists are by choice alone")
    if min_ratings is None:
        usual = catalogue.min_ratings if by == "rating" else choices.history.usual_count
        min_ratings = usual if candidates is None else 0
    wanted = _eligible(catalogue, candidates, exclude, min_ratings)
    labels = data.users.labels if users is None else distinct(users, "user")
    user_index = data.users.lookup(labels)
    if (user_index >= 0).all():
        labels = data.users.labels.take(user_index)

    pairs = None
    if exclude_pairs is not None:
        listed = read_known_pairs(exclude_pairs, data, labels if users is not None else None)
        row, item = Ids(labels).lookup(listed["user"]), data.items.lookup(listed["item"])
        found = (row >= 0) & (item >= 0)
        pairs = row[found], item[found]

    order = catalogue.order
    barred = catalogue.barred(user_index, order, pairs)
    ranked = partial(_by_rating, order) if by == "rating" else _by_choice
    scores, places, ratings = ranked(choices, user_index, wanted[order], barred, n)
    owner, rank = np.nonzero(scores > -np.inf)
    return pd.DataFrame(
        {
            "user": labels.take(owner),
            "rank": rank + 1,
            "item": data.items.labels.take(order[places[owner, rank]]),
            "prediction": ratings[owner, rank],
            "score": scores[owner, rank],
        }
    )


def _by_choice(choices: Choices, users: Indices, allowed: Any, barred: Any, n: int) -> Any:
    top, ratings = choices.lists(users, allowed, barred, n)
    return top.scores, top.places, ratings


def _by_rating(
    order: Indices, choices: Choices, users: Indices, allowed: Any, barred: Any, n: int
) -> Any:
    places = np.flatnonzero(allowed)
    n = min(int(n), len(places))
    scores, positions = np.zeros((0, n), np.float32), np.zeros((0, n), np.int32)
    if n and len(users):
        blocks = choices.engine.top(users, order[places], barred[:, places], n)
        scores, positions = map(np.concatenate, zip(*blocks, strict=True))
    return scores, places.take(positions, mode="clip"), scores


def distinct(ids: Any, role: str) -> pd.Index:
    codes, labels = factorize(ids)
    if (codes < 0).any():
        raise InputError(f"the {role} at position {np.argmax(codes < 0)} is missing")
    return Ids().including(labels)[0].labels


def _eligible(catalogue: Catalogue, candidates: Any, exclude: Any, min_ratings: int) -> Any:
    """Which items to choose from, bool `[items + 1]`."""
    data, ratings = catalogue.data, catalogue.item_ratings
    require_count("min_ratings", min_ratings, 0)
    wanted = ratings >= min_ratings
    if candidates is not None:
        listed = item_indices(candidates, data, "candidates")
        wanted &= np.isin(np.arange(len(wanted)), listed)
    if exclude is not None:
        wanted[item_indices(exclude, data, "exclude")] = False
    return wanted
