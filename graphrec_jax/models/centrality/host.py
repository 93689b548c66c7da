"""Votes on sparse ballots, and the float64 answer for a user whom float32 does not suit."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from graphrec_jax.models.centrality.histories import Integers
from graphrec_jax.models.centrality.ties import contend

Floats = NDArray[np.float64]

# A graph that has not settled by then keeps its last iterate.
MAX_STEPS = 10_000


def vote(count: Integers, level: Integers, weight: Floats) -> tuple[Integers, NDArray[np.bool_]]:
    """The winning level of each vote, and whether it is in doubt.

    Vote `i` has the next `count[i] > 0` ballots, each a level and a weight.
    """
    levels = int(level.max(initial=0)) + 1
    bounds = np.concatenate([[0], np.cumsum(count)])
    impact = csr_array((weight, level, bounds), shape=(len(count), levels), copy=True)
    impact.sum_duplicates()
    first, sizes = impact.indptr[:-1], np.diff(impact.indptr)
    tied, close = contend(impact.data, np.repeat(np.maximum.reduceat(impact.data, first), sizes))
    doubtful = np.zeros(len(count), bool)
    doubtful[np.searchsorted(first, np.flatnonzero(close), side="right") - 1] = True
    return np.minimum.reduceat(np.where(tied, impact.indices, levels), first), doubtful


def rate_factors_exactly(
    incidence: csr_array, level: Integers, value: NDArray[np.float32]
) -> tuple[Floats, Integers, Floats]:
    """One user's centrality, level and mean `[factors]`, from `[items, factors]`."""
    by_item = incidence.astype(np.float64)
    by_factor = by_item.T.tocsr()
    # A long enough chain underflows even float64; its nodes then weigh the same.
    of_item, of_factor = (np.maximum(side, 1e-300) for side in _centrality(by_item, by_factor))
    count, item = np.diff(by_factor.indptr), by_factor.indices
    mean = (by_factor @ (of_item * value[level])) / (by_factor @ of_item)
    return of_factor, vote(count, level[item], of_item[item])[0], mean


def _centrality(by_item: csr_array, by_factor: csr_array) -> tuple[Floats, Floats]:
    """As `bipartite_centrality`, by sparse steps, until even the least central node has settled."""
    items, factors = by_item.shape
    bounds = np.pad(by_item.indptr, (0, factors), mode="edge")
    links = csr_array((by_item.data, by_item.indices + items, bounds), (items + factors,) * 2)
    component = connected_components(links, directed=False)[1]

    def half_unit(side: Floats, component: Integers) -> Floats:
        length = np.sqrt(2 * np.bincount(component, side**2))
        return side / np.where(length > 0, length, 1)[component]

    of_factor = np.ones(factors)
    for _ in range(MAX_STEPS // 4):
        previous = of_factor
        for _ in range(4):  # too few to overflow
            of_factor = by_factor @ (by_item @ of_factor)
        of_factor = half_unit(of_factor, component[items:])
        if (abs(of_factor - previous) <= 1e-11 * of_factor).all():
            break
    return half_unit(by_item @ of_factor, component[:items]), of_factor
