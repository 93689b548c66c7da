"""Trained weights as the start of another training, on data that may number its ids anew."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.graph.graph import Graph
from graphrec_jax.graph.vocabulary import Roster, Vocabulary
from graphrec_jax.models.base import RatingModel, Variables, learned, shapes_of
from graphrec_jax.models.layers import MARKS, TABLE
from graphrec_jax.train.snapshot import named, restored, snapshot

_NEW_SPREAD = 0.01  # a new id's row starts near the zero that it was served with


class Start(NamedTuple):
    members: list[Variables]
    data: Dataset  # numbers the ids of `vocabulary`
    vocabulary: Vocabulary


def carried(
    start: Start, net: RatingModel, data: Dataset, graph: Graph, given: Variables, seeds: list[int]
) -> list[Variables]:
    """Variables of `net` for each seed, with each id's rows moved to its place in `graph`.

    `given` are the parameters that `prefit` has solved anew.
    """
    # A table's mark ends in its roster's checksum, which here says whose table it is.
    known = graph.vocabulary
    users, items = known.users.replace(degrees=0), known.items.replace(degrees=1)
    shapes = shapes_of(net, graph.replace(vocabulary=known.replace(users=users, items=items)))
    side_of = {
        f"params/{mark.rpartition('/')[0]}/{TABLE}": ("users", "items")[int(mark[-1])]
        for mark in named(shapes.get(MARKS, {}))
    }
    like = learned(shapes)
    rows = {name: x.shape[0] for name, x in named(like).items() if name.endswith(f"/{TABLE}")}

    def moved(name: str, table: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
        side = side_of.get(name, "factors")
        before, now = getattr(start.data, side), getattr(data, side)
        source, target = before.lookup(now.labels), np.arange(len(now))
        if name in side_of:
            source = _rows(getattr(start.vocabulary, side), source, len(table))
            target = _rows(getattr(known, side), target, rows[name])
        elif (len(table), rows[name]) != (len(before), len(now)):
            return table
        new = rng.normal(0, _NEW_SPREAD, (rows[name], *table.shape[1:])).astype(table.dtype)
        in_both = (source >= 0) & (target >= 0)
        new[target[in_both]] = table[source[in_both]]
        return new

    def member(number: int, seed: int) -> Variables:
        old, rng = start.members[number % len(start.members)], np.random.default_rng(seed)
        arrays = snapshot(old | {"params": old["params"] | given})
        arrays |= {name: moved(name, arrays[name], rng) for name in rows if name in arrays}
        return dict(restored(like, arrays, "start does not fit this model and data"))

    return [member(number, seed) for number, seed in enumerate(seeds)]


def _rows(roster: Roster, index: NDArray[Any], size: int) -> NDArray[Any]:
    """Each id's row in a table of `size` rows, or -1."""
    rank = np.asarray(roster.rank)[index]
    return np.where((index >= 0) & (np.asarray(roster.degree)[index] > 0) & (rank < size), rank, -1)
