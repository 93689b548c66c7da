"""The neighbours with the most attention behind a prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.ids import Ids
from graphrec_jax.graph.hosts import fetch
from graphrec_jax.graph.segments import Segments
from graphrec_jax.serving.engines import Network


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each table is sorted by `weight`, the share of its node's attention."""

    prediction: float
    known_user: bool
    known_item: bool
    items: pd.DataFrame  # item, rating, weight: what the user rated (α)
    friends: pd.DataFrame  # user, rating, weight: whom they trust (β), with any rating of the item
    raters: pd.DataFrame  # user, rating, weight: who rated the item (μ)


def neighbours(
    network: Network, data: Dataset, user: int, item: int, n: int
) -> dict[str, pd.DataFrame]:
    """The tables `items`, `friends` and `raters`. `data` is the graph's ratings."""
    graph = network.graph
    own, its = data.user_index == user, data.item_index == item
    by_user = pd.Series(data.rating[own], data.item_index[own])
    of_item = pd.Series(data.rating[its], data.user_index[its])

    def table(
        name: str, edges: Segments | None, node: int, column: str, ids: Ids, ratings: Any
    ) -> pd.DataFrame:
        index, weight = np.zeros(0, np.int32), np.zeros(0, np.float32)
        if edges is not None and name in network.attention:
            tiles = fetch(edges.owner) == node
            slots = fetch(edges.mask)[tiles]
            index = fetch(edges.neighbour)[tiles][slots]
            weight = network.attention[name][tiles][slots]
        top = np.argsort(-weight, kind="stable")[:n]
        rating = ratings.reindex(index[top]).to_numpy(np.float32)
        labels = ids.labels.take(index[top])
        return pd.DataFrame({column: labels, "rating": rating, "weight": weight[top]})

    return {
        "items": table("alpha", graph.rated, user, "item", data.items, by_user),
        "friends": table("beta", graph.trusted, user, "user", data.users, of_item),
        "raters": table("mu", graph.raters, item, "user", data.users, of_item),
    }
