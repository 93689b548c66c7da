"""Every user's rated factors, and the ratings of items that follow from them."""

from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from graphrec_jax.models.centrality.blocks import BLOCK_CELLS, plan
from graphrec_jax.models.centrality.graphs import Graphs
from graphrec_jax.models.centrality.histories import (
    Histories,
    Integers,
    batches,
    ranges,
    sum_runs,
)
from graphrec_jax.models.centrality.host import rate_factors_exactly, vote
from graphrec_jax.models.centrality.runner import THREADS, Runner

Rule = Literal["vote", "mean"]

_BALLOTS = 2**16  # (pair, factor) entries rated at a time
# Other threads may go on voting meanwhile: settling changes no vote that is not in doubt.
_SETTLING = Lock()


class Profiles:
    """A centrality, a voted level and a mean rating for each factor in each user's graph."""

    def __init__(
        self,
        histories: Histories,
        factors: csr_array,
        runner: Runner | None = None,
        cells: int = BLOCK_CELLS,
    ) -> None:
        self._graphs = graphs = Graphs(histories, factors)
        self._degree = np.diff(factors.indptr)
        self._centrality, self._mean = np.zeros((2, graphs.nodes.sum()), np.float32)
        self._level = np.zeros(len(self._mean), np.int32)
        self.in_float64 = np.zeros(len(histories.count), bool)

        blocks, too_large = plan(graphs, cells)
        doubtful = list(too_large)
        for users, rated in (runner or Runner()).run(graphs, blocks):
            count = graphs.nodes[users]
            node = ranges(graphs.first_node[users], count)
            cell = ranges(np.arange(len(users)) * rated.mean.shape[1], count)
            self._centrality[node] = rated.centrality.take(cell)
            self._mean[node] = rated.mean.take(cell)
            self._level[node] = rated.level.take(cell) + np.repeat(graphs.first_level[users], count)
            doubtful.extend(users[rated.doubtful[: len(users)]])
        # Votes have their own copy, so that settling one later never moves a weighted mean.
        self._weight = self._centrality.astype(np.float64)
        for user in doubtful:
            node, mean = self._settle(user)
            self._centrality[node], self._mean[node] = self._weight[node], mean

    def rate(
        self, user: Integers, item: Integers, *rules: Rule
    ) -> tuple[list[NDArray[np.float32]], NDArray[np.bool_]]:
        """Step 4: each rule's predictions `[pairs]`, and which pairs fell back on the user's mean.

        A pair falls back when none of the item's factors is in the user's graph, as for item -1.
        """
        predictions = [self._graphs.histories.mean[user].astype(np.float32) for _ in rules]
        fallback = np.ones(len(user), bool)

        def rate_part(part: slice) -> None:
            edges = self._graphs.factors[item[part]]
            node = self._graphs.find(user[part], edges.indptr, edges.indices)
            known = node >= 0
            count = np.diff(np.concatenate([[0], np.cumsum(known)])[edges.indptr])
            rows = np.flatnonzero(count)
            count, node, rows = count[rows], node[known], rows + part.start
            fallback[rows] = False
            for rule, prediction in zip(rules, predictions, strict=True):
                if rule == "vote":
                    prediction[rows] = self._vote(user[rows], count, node)
                else:
                    weight = np.maximum(self._centrality[node], 1e-38, dtype=np.float64)
                    total = sum_runs(weight * self._mean[node], count)
                    prediction[rows] = total / sum_runs(weight, count)

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(rate_part, batches(self._degree[item] + 1, _BALLOTS)))
        return predictions, fallback

    def _vote(self, user: Integers, count: Integers, node: Integers) -> NDArray[np.float32]:
        level, doubtful = vote(count, self._level[node], self._weight[node])
        again = np.flatnonzero(doubtful)
        if len(again):
            for one in np.unique(user[again]).tolist():
                with _SETTLING:
                    if not self.in_float64[one]:
                        self._settle(one)
            node = node[ranges((np.cumsum(count) - count)[again], count[again])]
            level[again] = vote(count[again], self._level[node], self._weight[node])[0]
        return self._graphs.value[level]

    def _settle(self, user: int) -> tuple[Integers, NDArray[np.float64]]:
        """Redo a user's centralities and levels in float64. Returns the nodes and their means."""
        graphs = self._graphs
        sizes = graphs.histories.count[user], graphs.nodes[user], int(graphs.levels[user])
        incidence, level, value = graphs.select(np.array([user]), 1, *sizes)
        weight, level, mean = rate_factors_exactly(incidence, level[0], value[0])
        node = graphs.first_node[user] + np.arange(len(weight))
        self._weight[node], self._level[node] = weight, graphs.first_level[user] + level
        self.in_float64[user] = True
        return node, mean
