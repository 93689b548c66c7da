"""The ridge biases and node summaries of `graphrec_jax.models.evidence`."""

from typing import NamedTuple

import torch
from torch import Tensor

from .edges import Relation, View
from .layers import Weights


class Evidence(NamedTuple):
    mean: Tensor
    deviation: Tensor
    user_bias: Tensor  # [users]
    item_bias: Tensor  # [items]
    user_rough: Tensor  # [users]: the bias with fixed penalties
    item_rough: Tensor  # [items]
    user_summary: Tensor  # [users, 7]
    item_summary: Tensor  # [items, 7]


def evidence(w: Weights, view: View) -> Evidence:
    rated, raters = view.rated, view.raters
    mean, deviation = rated.rating.mean(), rated.rating.std(correction=0)
    deviation = torch.where(deviation > 0, deviation, 1)
    by_user, by_item = (rated.rating - mean) / deviation, (raters.rating - mean) / deviation
    user_count = rated.owner.sum(torch.ones_like(by_user))
    item_count = raters.owner.sum(torch.ones_like(by_item))
    user_sum, item_sum = rated.owner.sum(by_user), raters.owner.sum(by_item)

    user_bias = user_sum / (user_count + 6)
    for _ in range(2):
        item_rest = item_sum - raters.owner.sum(_theirs(raters, user_bias))
        item_bias = item_rest / (item_count + 2.5)
        user_rest = user_sum - rated.owner.sum(_theirs(rated, item_bias))
        user_bias = user_rest / (user_count + 6)

    growth = (3 * w["biases/log_penalty"]).exp()
    users, items = (user_bias, user_count), (item_bias, item_count)
    return Evidence(
        mean,
        deviation,
        user_rest / (user_count + 6 * growth[0]),
        item_rest / (item_count + 2.5 * growth[1]),
        user_bias,
        item_bias,
        _summary(rated, by_user, user_sum, *users, *items),
        _summary(raters, by_item, item_sum, *items, *users),
    )


def _theirs(edges: Relation, values: Tensor) -> Tensor:
    return values.index_select(0, edges.neighbour)


def _summary(
    edges: Relation,
    rating: Tensor,
    rating_sum: Tensor,
    bias: Tensor,
    count: Tensor,
    their_bias: Tensor,
    their_count: Tensor,
) -> Tensor:
    total, neighbour_bias = edges.owner.sum, _theirs(edges, their_bias)
    residual = rating - neighbour_bias - edges.owner.gather(bias)
    columns = [
        2 * bias,
        count.log1p() / 2 - 1,
        2 / (1 + count) - 0.5,
        2 * total(residual**2 - 0.6) / (count + 3),
        rating_sum / (count + 1),
        2 * total(neighbour_bias) / (count + 1),
        total(_theirs(edges, their_count.log1p() / 2 - 1)) / (count + 1),
    ]
    return torch.stack(columns, -1)
