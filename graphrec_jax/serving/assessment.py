"""Errors on held-out ratings, overall and for cold and warm ids; and the lists' quality."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphrec_jax.data.dataset import TRAIN, VALID, Dataset
from graphrec_jax.errors import InputError
from graphrec_jax.metrics import Score, score
from graphrec_jax.models.distribution import Distribution
from graphrec_jax.serving.catalogue import Catalogue
from graphrec_jax.serving.choices import Choices
from graphrec_jax.serving.estimates import judged


@dataclass(frozen=True)
class Assessment:
    mae: float | None  # None where the model or the held-out data has no ratings
    rmse: float | None
    count: int
    in_graph: int  # ratings left out because the model has them
    in_validation: int  # ratings scored although they chose the step to stop at
    groups: dict[str, Score | None]  # an id is cold if it has no rating in the model's graph
    fallbacks: int | None  # for a model that has them
    distribution: dict[str, float] | None  # as in `Report`
    ranking: dict[str, Any] | None  # None for the task `rating`, or if no user has a relevant item


def assess(
    choices: Choices, catalogue: Catalogue, given: Dataset | None, distribution: Distribution | None
) -> Assessment:
    """Score `given`, which has its own id tables, or else the test part."""
    data = catalogue.data
    held = data.parts[2] if given is None else given
    if not len(held):
        raise InputError("the model has no test ratings; give it held-out ratings to score")
    user = data.users.lookup(held.users.labels)[held.user_index]
    item = data.items.lookup(held.items.labels)[held.item_index]
    part = catalogue.part_of(user, item)
    unseen = part != TRAIN
    user, item, rating = user[unseen], item[unseen], held.rating[unseen]
    if not len(rating):
        raise InputError(
            f"all {len(held):,} ratings are in the model's graph, so none is held out; give "
            "ratings that it was not trained on"
        )
    if given is not None and given.has_ratings and not data.has_ratings:
        logging.getLogger("graphrec_jax").warning(
            "The model's data has no ratings, so each held-out pair is relevant, however rated."
        )
    ranking = None
    if choices.settings.task != "rating" or held.counted:
        ranking = choices.ranking(user, item, rating + np.inf if held.counted else rating)
    counts = len(rating), len(held) - len(rating), int((part == VALID).sum())
    found = Assessment(None, None, *counts, {}, None, None, ranking)
    if distribution is None or held.counted:
        return found
    predicted, fallback = choices.engine.predict(user, item)
    warm_user, warm_item = catalogue.user_ratings[user] > 0, catalogue.item_ratings[item] > 0
    rows = {
        "warm_user_warm_item": warm_user & warm_item,
        "warm_user_cold_item": warm_user & ~warm_item,
        "cold_user_warm_item": ~warm_user & warm_item,
        "cold_user_cold_item": ~warm_user & ~warm_item,
    }
    overall: Any = score(predicted, rating)
    return replace(
        found,
        mae=overall.mae,
        rmse=overall.rmse,
        groups={name: score(predicted[among], rating[among]) for name, among in rows.items()},
        fallbacks=None if fallback is None else int(fallback.sum()),
        distribution=judged(distribution, user, item, predicted, rating),
    )
