"""The items or users whose tastes point the same way."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from graphrec_jax.choice.history import Floats
from graphrec_jax.choice.top import Tables, best
from graphrec_jax.errors import require_count
from graphrec_jax.graph.mesh import WHOLE, put
from graphrec_jax.serving.choices import Choices
from graphrec_jax.serving.lists import distinct


def similar(choices: Choices, side: str, ids: Any, n: int) -> pd.DataFrame:
    """The `n` neighbours with the highest cosine, for the `side` "item" or "user"."""
    require_count("n", n, 1)
    history, tastes, mesh = choices.history, choices.tastes, choices.engine.mesh
    known = choices.data.items if side == "item" else choices.data.users
    index = known.lookup(labels := distinct(ids, side))
    if side == "item":
        rows, pool = history.place[index], history.order[history.usual]
        queries, vectors = tastes.of_items(rows), tastes.of_items(slice(len(pool)))
    else:
        rows, pool = index, np.arange(len(known), dtype=np.int32)
        queries, vectors = tastes.of_users(index)[0], tastes.by_own_items[:-1]
    if not (kept := queries.any(1)).all():
        logging.getLogger("graphrec_jax").warning(
            f"{(~kept).sum():,} of {len(kept):,} {side}s, such as {labels[~kept].tolist()[0]!r}, "
            "are unknown or share nothing with others, and have no neighbours"
        )
    queries, index, rows = _unit(queries[kept]), index[kept], rows[kept]
    scores, places = np.zeros((0, 0), np.float32), np.zeros((0, 0), np.int32)
    if len(rows):
        itself = sparse.csr_array((np.ones(len(rows), bool), rows, np.arange(len(rows) + 1)))
        tables, asked = (
            Tables(put(_unit(vectors), mesh, WHOLE)),
            np.arange(len(rows), dtype=np.int32),
        )
        scores, places, _ = best(
            tables, asked, lambda some: (queries[some], None), vectors.any(1), itself, n, mesh
        )
    owner, rank = np.nonzero(scores > -np.inf)
    return pd.DataFrame(
        {
            "query": known.labels.take(index[owner]),
            "rank": rank + 1,
            "neighbour": known.labels.take(pool[places[owner, rank]]),
            "similarity": scores[owner, rank].clip(-1, 1),
        }
    )


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-20)
    return unit
