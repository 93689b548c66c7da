"""The memory that a training needs at the least, and a quick refusal where there is less."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
import psutil
from jax.sharding import Mesh

from graphrec_jax.data.dataset import Dataset, Indices
from graphrec_jax.errors import InputError
from graphrec_jax.graph.mesh import device_count
from graphrec_jax.graph.scale import find_scale
from graphrec_jax.graph.vocabulary import FREQUENT
from graphrec_jax.models.registry import compute_type, entry_of
from graphrec_jax.settings import Settings

_RATING_BYTES = 46  # a slot of 17 in each direction, and its user, item and value
_LINK_BYTES = 5
_ADVICE = (
    "Use more devices or larger ones, lower --features or --taste-features, or train on fewer "
    "ratings"
)


def least_bytes(train: Dataset, settings: Settings, devices: int, item_bytes: int) -> int:
    """A lower bound for each device: only arrays that no compiler can avoid holding together.

    `item_bytes` is the size of the type that messages are kept in.
    """
    degrees = np.r_[np.bincount(train.user_index), np.bincount(train.item_index)]
    rated, frequent = int((degrees > 0).sum()), int((degrees >= FREQUENT).sum())
    entry = entry_of(settings)
    weights, d = entry.table_weights(settings, rated, frequent), entry.message_width(settings)
    # The weights, their average, the best so far, and the optimiser's moments.
    copies = (3 + (2 if settings.optimiser == "adam" else 1)) * (settings.members or 1)
    divided = _RATING_BYTES * len(train) + _LINK_BYTES * len(train.truster) + 4 * copies * weights

    # A backward walk holds one side's messages and their gradient whole on each device.
    whole = 0
    if d:
        scale = find_scale(train.rating)
        level, levels = scale.level_of(train.rating), len(scale.levels)
        pairs = max(_pairs(node, level, levels) for node in (train.user_index, train.item_index))
        whole = pairs * d * (item_bytes + 4)
    return divided // devices + whole


def capacity(mesh: Mesh | None) -> int | None:
    """The most bytes that one device can hold; None if it does not say."""
    devices = jax.local_devices()[:1] if mesh is None else mesh.local_devices
    if devices[0].platform == "cpu":
        return (psutil.virtual_memory().total + psutil.swap_memory().total) // len(devices)
    return (devices[0].memory_stats() or {}).get("bytes_limit")


def require_room(train: Dataset, settings: Settings, mesh: Mesh | None) -> None:
    item_bytes = np.dtype(compute_type(settings)).itemsize
    devices, limit = device_count(mesh), capacity(mesh)
    if limit and len(train) and (need := least_bytes(train, settings, devices, item_bytes)) > limit:
        raise InputError(
            f"training on {len(train):,} ratings needs at least {need / 1e9:,.1f} GB on each "
            f"device ({devices} in use), and each has {limit / 1e9:,.1f} GB. {_ADVICE}"
        )


@contextmanager
def memory_advice() -> Iterator[None]:
    """Say what to change when a job passes the bound and still does not fit."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        cause = str(error).splitlines()[0]
        raise InputError(f"a device ran out of memory ({cause}). {_ADVICE}") from error


def _pairs(node: Indices, level: Indices, levels: int) -> int:
    occurs = np.zeros((node.max() + 1, levels), bool)
    occurs[node, level] = True
    return int(np.count_nonzero(occurs))
