"""The neighbours behind a predicted rating, and those behind an item's place on a list."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from graphrec_jax.graph.hosts import fetch
from graphrec_jax.serving.choices import Choices
from graphrec_jax.serving.engines import Network


@dataclass(frozen=True, eq=False)
class Explanation:
    """A `weight` is a share of a node's attention, and a `contribution` a part of `score`."""

    prediction: float | None
    known_user: bool
    known_item: bool
    items: pd.DataFrame  # item, rating, weight: what the user rated (α)
    friends: pd.DataFrame  # user, rating, weight: whom they trust (β), with any rating of the item
    raters: pd.DataFrame  # user, rating, weight: who rated the item (μ)
    score: float  # by which `recommend` ranks
    list_items: pd.DataFrame  # item, rating, contribution: the user's items that raise it most
    list_friends: pd.DataFrame  # user, rating, contribution: their friends who do


def neighbours(choices: Choices, user: int, item: int, n: int) -> dict[str, Any]:
    """All of an `Explanation` from `items` on. The tables of attention are empty with none."""
    history, engine = choices.history, choices.engine
    data, place = history.train, history.place[[item]]
    own, its = data.user_index == user, data.item_index == item
    ratings = {
        "item": pd.Series(data.rating[own], data.item_index[own]),
        "user": pd.Series(data.rating[its], data.user_index[its]),
    }

    def table(side: str, index: Any, column: str, values: Any) -> pd.DataFrame:
        top = np.argsort(-values, kind="stable")[:n]
        rating = ratings[side].reindex(index[top]).to_numpy(np.float32)
        labels = getattr(data, f"{side}s").labels.take(index[top])
        return pd.DataFrame({side: labels, "rating": rating, column: values[top]})

    def attended(name: str, relation: str, node: int, side: str) -> pd.DataFrame:
        index, weight = np.zeros(0, np.int32), np.zeros(0, np.float32)
        if isinstance(engine, Network) and name in engine.attention:
            edges = getattr(engine.graph, relation)
            tiles = fetch(edges.owner) == node
            slots = fetch(edges.mask)[tiles]
            index = fetch(edges.neighbour)[tiles][slots]
            weight = engine.attention[name][tiles][slots]
        return table(side, index, "weight", weight)

    pair = np.array([user], np.int32), place
    by_items, by_friends = choices.chooser.reasons(*pair)
    places, friends = np.flatnonzero(by_items > 0), np.flatnonzero(by_friends > 0)
    return {
        "items": attended("alpha", "rated", user, "item"),
        "friends": attended("beta", "trusted", user, "user"),
        "raters": attended("mu", "raters", item, "user"),
        "score": float(choices.chooser.scores(*pair)[0]),
        "list_items": table("item", history.order[places], "contribution", by_items[places]),
        "list_friends": table("user", friends, "contribution", by_friends[friends]),
    }
