"""Errors on held-out ratings, overall and for cold and warm ids."""

from dataclasses import dataclass

from graphrec_jax.data.dataset import TRAIN, VALID, Dataset
from graphrec_jax.errors import InputError
from graphrec_jax.metrics import Score, score
from graphrec_jax.models.distribution import Distribution
from graphrec_jax.serving.catalogue import Catalogue
from graphrec_jax.serving.engines import Engine
from graphrec_jax.serving.estimates import judged


@dataclass(frozen=True)
class Assessment:
    mae: float
    rmse: float
    count: int
    in_graph: int  # ratings left out because the model has them
    in_validation: int  # ratings scored although they chose the step to stop at
    groups: dict[str, Score | None]  # an id is cold if it has no rating in the model's graph
    fallbacks: int | None  # for a model that has them
    distribution: dict[str, float] | None  # as in `Report`


def assess(
    engine: Engine, catalogue: Catalogue, given: Dataset | None, distribution: Distribution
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
    predicted, fallback = engine.predict(user, item)
    if (overall := score(predicted, rating)) is None:
        raise InputError(
            f"all {len(held):,} ratings are in the model's graph, so none is held out; give "
            "ratings that it was not trained on"
        )
    warm_user, warm_item = catalogue.user_ratings[user] > 0, catalogue.item_ratings[item] > 0
    rows = {
        "warm_user_warm_item": warm_user & warm_item,
        "warm_user_cold_item": warm_user & ~warm_item,
        "cold_user_warm_item": ~warm_user & warm_item,
        "cold_user_cold_item": ~warm_user & ~warm_item,
    }
    return Assessment(
        *overall,
        in_graph=len(held) - len(rating),
        in_validation=int((part == VALID).sum()),
        groups={name: score(predicted[among], rating[among]) for name, among in rows.items()},
        fallbacks=None if fallback is None else int(fallback.sum()),
        distribution=judged(distribution, user, item, predicted, rating),
    )
