"""Seeded rating and trust data of any size, for the demo, tests and benchmarks.

Degrees are heavy-tailed, some users and items have no rating, and users belong to circles that
share a bias and a taste. Most links stay inside a circle, so friends say something about a user
that the user's own few ratings do not.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from graphrec_jax.data.dataset import Dataset, Indices
from graphrec_jax.data.ids import Ids
from graphrec_jax.errors import InputError

_RANK = 4
_CIRCLE_SIZE = 40
_GENRES = 12
_COLD_SHARE = 0.02
_STRAY_LINK_SHARE = 0.1


def demo() -> Dataset:
    """The built-in data set."""
    return generate(users=4_000, items=3_000, ratings=60_000, links=30_000)


def generate(*, users: int, items: int, ratings: int, links: int = 0, seed: int = 0) -> Dataset:
    """Exactly `ratings` ratings of 1 to 5, up to `links` links, and genres as item factors."""
    if min(users, items) < 1 or links < 0 or not 0 <= ratings <= users * items // 2:
        raise InputError(
            f"cannot generate {ratings:,} ratings by {users:,} users of {items:,} items: "
            "at most half of all pairs can be rated"
        )
    rng = np.random.default_rng(seed)
    user, item = _rated_pairs(rng, users, items, ratings)

    circles = max(1, users // _CIRCLE_SIZE)
    circle = np.arange(users) % circles
    user_bias = rng.normal(0, 0.45, circles)[circle] + rng.normal(0, 0.2, users)
    taste = rng.normal(0, 1, (_RANK, circles))[:, circle] + rng.normal(0, 0.4, (_RANK, users))
    genre = rng.integers(_GENRES, size=(2, items))
    style = rng.normal(0, 0.17, (_RANK, _GENRES))[:, genre].sum(1)
    style += rng.normal(0, 0.1, (_RANK, items))

    value = 3.5 + user_bias[user] + rng.normal(0, 0.4, items)[item] + rng.normal(0, 0.5, ratings)
    for axis in range(_RANK):
        value += taste[axis, user] * style[axis, item]

    truster, trustee = _links(rng, users, circles, links)
    factor_item, factor_index = _unpack(_distinct(np.arange(items) * _GENRES + genre), _GENRES)
    return Dataset(
        users=Ids(pd.RangeIndex(1, users + 1)),
        items=Ids(pd.RangeIndex(1, items + 1)),
        user_index=user,
        item_index=item,
        rating=np.clip(np.rint(value), 1, 5).astype(np.float32),
        truster=truster,
        trustee=trustee,
        factors=Ids(pd.Index([f"genre {number + 1}" for number in range(_GENRES)])),
        factor_item=factor_item,
        factor_index=factor_index,
    )


def _popularity(rng: np.random.Generator, count: int, spread: float) -> NDArray[np.float64]:
    """Log-normal shares `[count]`, a few of them zero."""
    weight = rng.lognormal(0, spread, count)
    weight[rng.permutation(count)[: int(count * _COLD_SHARE)]] = 0
    return weight / weight.sum()


def _draw(rng: np.random.Generator, shares: NDArray[np.float64], size: int) -> NDArray[np.int64]:
    """`size` independent draws, sorted."""
    return np.repeat(np.arange(len(shares)), rng.multinomial(size, shares))


def _rated_pairs(
    rng: np.random.Generator, users: int, items: int, count: int
) -> tuple[Indices, Indices]:
    """`count` distinct (user, item) pairs in random order."""
    activity, fame = _popularity(rng, users, 1.3), _popularity(rng, items, 1.6)
    keys = np.zeros(0, np.int64)
    while len(keys) < count:
        size = (count - len(keys)) * 5 // 4 + 16
        drawn = _draw(rng, activity, size) * items + rng.permutation(_draw(rng, fame, size))
        keys = _distinct(np.concatenate([keys, drawn]))
        # The popular corner fills up, so each further round draws more evenly.
        activity, fame = (shares**0.8 / (shares**0.8).sum() for shares in (activity, fame))
    return _unpack(rng.permutation(keys)[:count], items)


def _links(
    rng: np.random.Generator, users: int, circles: int, count: int
) -> tuple[Indices, Indices]:
    """Distinct links. User `u` is in circle `u % circles`, and its first members are its hubs."""
    truster = _draw(rng, _popularity(rng, users, 0.8), count)
    member = (rng.random(count) ** 2 * (users // circles)).astype(np.int64)
    stray = rng.random(count) < _STRAY_LINK_SHARE
    circle = np.where(stray, rng.integers(circles, size=count), truster % circles)
    trustee = member * circles + circle
    return _unpack(_distinct((truster * users + trustee)[truster != trustee]), users)


def _distinct(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """Sorted distinct keys. On tens of millions, `np.unique`'s hash table is far slower."""
    keys = np.sort(keys, axis=None)
    return keys[np.diff(keys, prepend=-1) > 0]


def _unpack(keys: NDArray[np.int64], base: int) -> tuple[Indices, Indices]:
    return (keys // base).astype(np.int32), (keys % base).astype(np.int32)
