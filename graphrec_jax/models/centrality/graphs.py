"""Every user's graph in sparse form, with the user's own numbering of factors and levels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from graphrec_jax.models.centrality.histories import Histories, Integers, ranges


class Graphs:
    """A *node* is one factor in one user's graph, and a *level* one rating that a user has given.

    Both are numbered through all users, one user after another. A user's levels are in the order in
    which they win ties: the nearest to the user's mean first, and of two as near, the higher.
    """

    def __init__(self, histories: Histories, factors: csr_array) -> None:
        self.histories, self.factors = histories, factors
        with ThreadPoolExecutor(1) as pool:
            levels = pool.submit(self._number_levels, histories)
            self._number_nodes(histories, factors)
            levels.result()

    def _number_nodes(self, histories: Histories, factors: csr_array) -> None:
        users = len(histories.count)
        rated = np.ones(len(histories.item), bool), histories.item, _bounds(histories.count)
        touched = csr_array(rated, shape=(users, factors.shape[0])) @ factors
        self.first_node, self.nodes = touched.indptr[:-1], np.diff(touched.indptr)  # [users]
        keys = _keys(np.arange(users), self.nodes, touched.indices, factors.shape[1])
        self._find = _finder(keys, users * factors.shape[1])

    def _number_levels(self, histories: Histories) -> None:
        users = len(histories.count)
        code, scale = pd.factorize(histories.rating)
        key = _keys(np.arange(users), histories.count, code, len(scale))
        keys = pd.unique(key)
        owner, code = np.divmod(keys, len(scale))
        order = np.lexsort((-scale[code], abs(scale[code] - histories.mean[owner]), owner))
        self.levels = np.bincount(owner, minlength=users)  # [users]
        self.first_level = _bounds(self.levels)[:-1]  # [users]
        self.value = scale[code[order]]  # [levels]
        self._level = _finder(keys[order], users * len(scale))(key)  # [ratings]

    def find(self, user: Integers, bounds: Integers, factor: Integers) -> Integers:
        """Each factor's node, or -1. `user[i]` asks for `factor[bounds[i] : bounds[i + 1]]`."""
        return self._find(_keys(user, np.diff(bounds), factor, self.factors.shape[1]))

    def select(
        self, users: Integers, rows: int, items: int, factors: int, levels: int
    ) -> tuple[csr_array, Integers, NDArray[np.float32]]:
        """These users' graphs, each numbered from 0 and padded to these sizes, in `rows` rows.

        Returns incidence `[rows * items, factors]`, level `[rows, items]`, value `[rows, levels]`.
        """
        count, row = self.histories.count[users], np.arange(len(users))
        ratings, slot = ranges(self.histories.start[users], count), ranges(row * items, count)

        item = np.full(rows * items, self.factors.shape[0] - 1, np.int32)
        item[slot] = self.histories.item[ratings]
        edges = self.factors[item]
        bounds = edges.indptr[::items][: len(users) + 1]
        column = self.find(users, bounds, edges.indices)
        column -= np.repeat(self.first_node[users], np.diff(bounds))
        incidence = csr_array((edges.data, column, edges.indptr), shape=(len(item), factors))

        level = np.zeros((rows, items), np.int32)
        level.ravel()[slot] = self._level[ratings] - np.repeat(self.first_level[users], count)
        value, used = np.zeros((rows, levels), np.float32), self.levels[users]
        value.ravel()[ranges(row * levels, used)] = self.value[
            ranges(self.first_level[users], used)
        ]
        return incidence, level, value


def _bounds(count: Integers) -> Integers:
    return np.concatenate([[0], np.cumsum(count)]).astype(np.int32)


def _keys(owner: Integers, count: Integers, code: Integers, codes: int) -> Integers:
    """One number for each (owner, code) pair. `owner[i]` has the next `count[i]` codes."""
    key = np.repeat(owner.astype(np.int64) * codes, count)
    key += code
    return key


def _finder(keys: Integers, bound: int) -> Callable[[Integers], Integers]:
    """A function from keys below `bound` to their positions in `keys`, or -1."""
    if bound > 16 * len(keys):
        index = pd.Index(keys)
        return lambda wanted: index.get_indexer(pd.Index(wanted, copy=False))
    table = np.full(bound, -1, np.int32)
    table[keys] = np.arange(len(keys))
    return table.take
