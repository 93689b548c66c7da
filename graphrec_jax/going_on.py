"""What `fit(start=model)` takes from that model: its kind, its split and its weights."""

from dataclasses import replace
from typing import Any

import numpy as np

from graphrec_jax.data.dataset import TRAIN, Dataset
from graphrec_jax.errors import InputError
from graphrec_jax.graph.hosts import fetch
from graphrec_jax.models.ensemble import members_of, parted
from graphrec_jax.models.registry import entry_of
from graphrec_jax.serving.catalogue import Catalogue
from graphrec_jax.serving.engines import Network
from graphrec_jax.serving.recommender import Recommender
from graphrec_jax.settings import SHAPING
from graphrec_jax.train.start import Start


def kind_of(start: Recommender) -> dict[str, Any]:
    """The keywords of `fit` that make the same model again."""
    net, settings = members_of(_network(start).net)[0], start.settings
    kind = {name: getattr(settings, name) for name in ("model", "preset", "members", *SHAPING)}
    return kind | ({"model": net} if settings.module else {})


def kept_apart(data: Dataset, start: Recommender, is_drawn: bool) -> Dataset:
    """`data`, with no rating held out that `start` was trained on.

    If the split was drawn at random, the ratings that `start` knows go back to the parts they had.
    """
    user = start.data.users.lookup(data.users.labels)[data.user_index]
    item = start.data.items.lookup(data.items.labels)[data.item_index]
    had, part = Catalogue(start.data).part_of(user, item), np.asarray(data.part)
    if is_drawn:
        return replace(data, part=np.where(had < 0, part, had))
    if seen := np.count_nonzero((had == TRAIN) & (part != TRAIN)):
        raise InputError(
            f"start was trained on {seen:,} of the held-out ratings, so their scores would be too "
            "good; pass others as valid= and test="
        )
    return data


def weights_of(start: Recommender) -> Start:
    engine = _network(start)
    members = parted(engine.net, fetch(engine.predictor.weights))
    return Start(members, start.data, engine.graph.vocabulary)


def _network(start: Recommender) -> Network:
    if not isinstance(start, Recommender):
        raise InputError("start must be what fit or Recommender.load returned")
    if not isinstance(start.engine, Network) or not entry_of(start.settings).tuned:
        raise InputError(f"{start.settings.name} is solved from the data alone; leave out start=")
    return start.engine
