"""Which items share a row in a `Condensed` graph."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.data.dataset import Indices
from graphrec_jax.graph.segments import round_up
from graphrec_jax.graph.vocabulary import FREQUENT, Roster

_WORTH_IT = 0.8  # the largest share of the rows that may be left


class Merged(NamedTuple):
    """Rows are the items that stay apart, then the merged ones, then some with no rating."""

    row: Indices  # [items]
    edge: Indices  # [items]: a merged item's rating; for the others, the number of ratings
    items: Indices  # [rows]: one of the items in each row


def merge_items(
    by_item: sparse.csc_array, rating: NDArray[np.float32], roster: Roster, devices: int
) -> Merged | None:
    """`by_item` is `[users, items]`, and holds indices into `rating`. None if few would merge."""
    degree, start = np.diff(by_item.indptr), by_item.indptr[:-1]
    is_apart = (degree > 1) | (np.asarray(roster.degree) >= FREQUENT)
    apart, single = np.flatnonzero(is_apart), np.flatnonzero(~is_apart & (degree == 1))
    apart = apart[np.argsort(-degree[apart], kind="stable")]  # the most read rows lie together
    rater, edge = by_item.indices[start[single]], by_item.data[start[single]]
    key = rater.astype(np.int64) << 32 | rating[edge].astype(np.float32).view(np.uint32)
    _, first, kind = np.unique(key, return_index=True, return_inverse=True)
    rows = round_up(len(apart) + len(first) + 1, devices)
    if rows > _WORTH_IT * len(degree):
        return None

    row = np.full(len(degree), rows - 1, np.int32)
    row[apart], row[single] = np.arange(len(apart)), len(apart) + kind
    only_edge = np.full(len(degree), len(rating), np.int32)
    only_edge[single] = edge
    items = np.full(rows, len(degree) - 1, np.int32)
    items[: len(apart) + len(first)] = np.r_[apart, single[first]]
    return Merged(row, only_edge, items)
