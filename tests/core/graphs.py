"""Small random data sets with the awkward cases: empty sets, single neighbours and a hub."""

import numpy as np
import pandas as pd

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.ids import Ids


def awkward(seed, users=9, items=23):
    rng = np.random.default_rng(seed)
    rated = rng.random((users, items)) < 0.35
    rated[0] = True  # a hub
    rated[1] = np.arange(items) == 0  # one neighbour
    rated[2] = False  # a cold user
    rated[:, -1] = False  # a cold item
    rated[1:, -2] = False  # one rater
    trusts = rng.random((users, users)) < 0.3
    trusts[3], trusts[4], trusts[2, 0] = True, False, True
    np.fill_diagonal(trusts, False)
    user, item = np.nonzero(rated)
    truster, trustee = np.nonzero(trusts)
    rating = rng.permutation(np.arange(len(user)) % 5 + 1)
    return Dataset(
        Ids(pd.RangeIndex(users)),
        Ids(pd.RangeIndex(items)),
        user.astype(np.int32),
        item.astype(np.int32),
        rating.astype(np.float32),
        truster.astype(np.int32),
        trustee.astype(np.int32),
    )


def all_pairs(data):
    return np.indices((len(data.users), len(data.items)), np.int32).reshape(2, -1)
