"""What `fit(start=model)` takes from that model: its kind, its split and its weights."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from graphrec_jax.data.dataset import TRAIN, VALID, Dataset, Indices
from graphrec_jax.errors import InputError
from graphrec_jax.graph.hosts import fetch
from graphrec_jax.models.ensemble import members_of, parted
from graphrec_jax.models.registry import entry_of
from graphrec_jax.own import describe
from graphrec_jax.runs.checkpoints import Arrays
from graphrec_jax.serving.catalogue import Catalogue
from graphrec_jax.serving.engines import Network
from graphrec_jax.serving.recommender import Recommender
from graphrec_jax.settings import SHAPING
from graphrec_jax.train.start import Start

EARLIER = "earlier"  # the part of a run that `earlier_pairs` gives
_LOG = logging.getLogger("graphrec_jax")


def inherited(start: Recommender, chosen: dict[str, Any]) -> dict[str, Any]:
    """`chosen`, on top of the keywords of `fit` that make the same model again."""
    net, settings = members_of(_network(start).net)[0], start.settings
    model = chosen.get("model", net if settings.module else settings.model)
    if (model if isinstance(model, str) else describe(model)) != settings.name:
        return chosen
    names = "preset", "members", *(() if settings.module else SHAPING)
    return {name: getattr(settings, name) for name in names} | chosen | {"model": model}


def kept_apart(data: Dataset, start: Recommender, fixed: Dataset) -> Dataset:
    """`data`, with no rating held out that `start` was trained on.

    `fixed` is `data` before any parts were drawn at random. In those parts, the ratings that
    `start` knows go back to where they were.
    """
    known, part = _history(start), np.asarray(data.part)
    had = Catalogue(known).part_of(*_renumbered(data, known))
    if fixed.part is None:
        is_drawn = part.any() & (had >= 0)
    else:  # at most the validation ratings were drawn
        is_drawn = (part != fixed.part).any() & (fixed.part == TRAIN) & np.isin(had, (TRAIN, VALID))
    part = np.where(is_drawn, had, part)
    if seen := np.count_nonzero((had == TRAIN) & (part != TRAIN)):
        raise InputError(
            f"start was trained on {seen:,} of the held-out ratings, so their scores would be too "
            "good; pass others as valid= and test="
        )
    if not (part == TRAIN).any():
        raise InputError(
            "start held out these ratings, so none is left to train on; pass train_ratio=1 to "
            "train on them, or give valid="
        )
    if np.any(data.part == VALID) and not (part == VALID).any():
        _LOG.warning(
            "start was trained on the ratings that were drawn for validation, so nothing stops "
            "this training early; pass others as valid=."
        )
    return replace(data, part=part)


def earlier_pairs(data: Dataset, start: Recommender) -> Arrays | None:
    """The pairs of `data`'s ids that `start` was trained on and `data` lacks, if there are any.

    The weights remember them, so a later `start` must not hold them out either.
    """
    user, item = _renumbered(_history(start).parts[0], data)
    is_lost = (user >= 0) & (item >= 0) & (Catalogue(data).part_of(user, item) < 0)
    return {"user": user[is_lost], "item": item[is_lost]} if is_lost.any() else None


def weights_of(start: Recommender) -> Start:
    engine = _network(start)
    members = parted(engine.net, fetch(engine.predictor.weights))
    return Start(members, start.data, engine.graph.vocabulary)


def _history(start: Recommender) -> Dataset:
    """`start`'s pairs and their parts, with its `earlier_pairs` as training ratings."""
    data = start.data
    if (earlier := start.parts.get(EARLIER)) is None:
        return data
    is_new = Catalogue(data).part_of(earlier["user"], earlier["item"]) < 0  # `add` may have come
    user = np.r_[data.user_index, earlier["user"][is_new]]
    item = np.r_[data.item_index, earlier["item"][is_new]]
    part = np.pad(np.asarray(data.part), (0, int(is_new.sum())), constant_values=TRAIN)
    return Dataset(data.users, data.items, user, item, np.zeros(len(user), np.float32), part=part)


def _renumbered(data: Dataset, other: Dataset) -> tuple[Indices, Indices]:
    """The pairs of `data` in the indices of `other`, with -1 for an id that it lacks."""
    users, items = other.users.lookup(data.users.labels), other.items.lookup(data.items.labels)
    return users[data.user_index], items[data.item_index]


def _network(start: Recommender) -> Network:
    if not isinstance(start, Recommender):
        raise InputError("start must be what fit or Recommender.load returned")
    if not isinstance(start.engine, Network) or not entry_of(start.settings).tuned:
        raise InputError(f"{start.settings.name} is solved from the data alone; leave out start=")
    return start.engine
