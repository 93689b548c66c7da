"""Data sets written out by hand or drawn at random, and NetworkX's predictions for them."""

import numpy as np
import pandas as pd

from benchmarks import centrality_networkx as peer
from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.ids import Ids
from graphrec_jax.models.centrality.histories import Histories


def dataset(ratings, factors):
    """From a `{item: rating}` for each user, and a list of factors for each item."""
    rows = np.array([(u, i, r) for u, own in enumerate(ratings) for i, r in own.items()])
    pairs = [(item, factor) for item, own in enumerate(factors) for factor in own]
    codes, names = pd.factorize(pd.Index([factor for _, factor in pairs]))
    return Dataset(
        users=Ids(pd.RangeIndex(len(ratings))),
        items=Ids(pd.RangeIndex(len(factors))),
        user_index=rows[:, 0].astype(np.int32),
        item_index=rows[:, 1].astype(np.int32),
        rating=rows[:, 2].astype(np.float32),
        factors=Ids(names),
        factor_item=np.array([item for item, _ in pairs], np.int32),
        factor_index=codes.astype(np.int32),
    )


def random_dataset(seed, sizes, items=40, factors=8, most=3, continuous=False):
    """Users with `sizes` ratings, in shuffled rows. An item has 0 to `most` factors."""
    rng = np.random.default_rng(seed)
    ratings = [
        {
            item: rng.normal() if continuous else rng.integers(1, 6)
            for item in rng.choice(items, size, replace=False)
        }
        for size in sizes
    ]
    of_item = [rng.choice(factors, rng.integers(most + 1), replace=False) for _ in range(items)]
    data = dataset(ratings, of_item)
    return data.take(rng.permutation(len(data)))


def networkx_grid(data):
    """`[users, items]`, for users who all have a rating."""
    factors, items = peer.factors_by_item(data), range(len(data.items))
    users = peer.each_user(Histories.of(data))
    return np.float32([peer.predict(known, items, factors, 1e-13)[0] for known in users])
