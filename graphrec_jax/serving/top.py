"""Exact top-N: each candidate is scored for each user, a bounded block of users at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.data.dataset import Indices
from graphrec_jax.graph.hosts import fetch
from graphrec_jax.graph.mesh import WHOLE, by_shares, device_count, put
from graphrec_jax.models.base import Encodings, RatingModel, Variables, rows
from graphrec_jax.ops.compiler import Compiled
from graphrec_jax.train.predict import Decoder

# Scores, float32 [users, n], best first and -inf past a list's end; and positions among candidates.
Top = tuple[NDArray[np.float32], NDArray[np.integer]]

# (most users, items in a tile, most scores held): a CPU's tile stays in its cache.
_CPU_BLOCK = (32, 512, 1 << 22)
_ACCELERATOR_BLOCK = (512, 4096, 1 << 26)
_FEW_USERS = 4


def top_on_device(
    predictor: Decoder, users: Indices, candidates: Indices, barred: sparse.csr_array, n: int
) -> Iterator[Top]:
    """The best `n` of each block of users. `barred` is bool `[users, candidates]`.

    Scores are not clipped, so that items predicted above the scale keep their order.
    """
    most, tile, cells = _CPU_BLOCK if jax.default_backend() == "cpu" else _ACCELERATOR_BLOCK
    tiles = -(-len(candidates) // tile)
    tiles += -tiles % (1 << max(0, tiles.bit_length() - 3))  # similar lists share a program
    width = tiles * tile
    mesh, block = predictor.mesh, device_count(predictor.mesh)
    if len(users) > _FEW_USERS * block:
        block *= int(np.clip(cells // (width * block), 1, most))
    k = min(width, max(16, 1 << (n - 1).bit_length()))
    item_index = put(np.resize(candidates, (tiles, tile)), mesh, WHOLE)
    model = predictor.net, predictor.variables, predictor.users, predictor.items

    def started(first: int) -> tuple[Any, int]:
        some = users[first : first + block]
        closed = np.ones((block, width), bool)
        closed[: len(some), : len(candidates)] = barred[first : first + block].toarray()
        user_index = put(np.resize(some, block), mesh)
        return _top(k, *model, user_index, item_index, put(closed, mesh)), len(some)

    # The device works on one block while the host lays out the next.
    ahead = started(0)
    for first in range(0, len(users), block):
        found, count = ahead
        if first + block < len(users):
            ahead = started(first + block)
        scores, positions = fetch(found)
        yield scores[:count, :n], positions[:count, :n]


@partial(Compiled, static_argnums=(0, 1))
def _top(
    k: int,
    net: RatingModel,
    variables: Variables,
    users: Encodings,
    items: Encodings,
    user_index: jax.Array,  # [block]
    item_index: jax.Array,  # [tiles, tile]
    closed: jax.Array,  # bool [block, tiles * tile]
) -> Any:
    def work(share: Any, model: Any) -> Any:
        (user_index, closed), (variables, users, items, item_index) = share, model
        user = rows(users, user_index[:, None])

        def scored(tile: jax.Array) -> jax.Array:
            rating: Any = net.apply(variables, user, rows(items, tile[None]), method="decode")
            return jnp.broadcast_to(rating, (len(user_index), len(tile)))

        scores = jax.lax.map(scored, item_index).swapaxes(0, 1).reshape(closed.shape)
        return jax.lax.top_k(jnp.where(closed, -jnp.inf, scores), k)

    return by_shares(work, (user_index, closed), (variables, users, items, item_index))
