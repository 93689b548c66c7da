"""A `TrainState` as a checkpoint holds it: on the host, with each parameter under its own name."""

from typing import Any

import jax
import numpy as np

from graphrec_jax.graph.hosts import fetch
from graphrec_jax.train.packing import Packed, pack
from graphrec_jax.train.step import TrainState

_FIELDS = frozendict(
    step="step", key="key", params="latest", average="averaged", optimiser="optimiser", loss="loss"
)


def snapshot(state: TrainState) -> dict[str, Any]:
    state = fetch(state)
    return jax.tree.map(
        lambda x: x.unpacked() if isinstance(x, Packed) else x,
        {name: getattr(state, field) for name, field in _FIELDS.items()},
        is_leaf=lambda x: isinstance(x, Packed),
    )


def restored(like: TrainState, stored: dict[str, Any]) -> TrainState:
    """The state that `snapshot` gave `stored` for, on the devices of `like`."""

    def placed(like: jax.Array, array: Any) -> jax.Array:
        if not like.committed:
            return jax.device_put(array)
        return jax.make_array_from_callback(
            like.shape, like.sharding, np.asarray(array).__getitem__
        )

    fields = jax.tree.map(
        lambda x: pack(x) if isinstance(x, dict) else x,
        [stored[name] for name in _FIELDS],
        is_leaf=lambda x: isinstance(x, dict),
    )
    state = like.replace(**dict(zip(_FIELDS.values(), fields, strict=True)))
    result: TrainState = jax.tree.map(placed, like, state)
    return result
