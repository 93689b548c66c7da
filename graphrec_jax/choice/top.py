"""Each user's best items, exactly: all are scored, for a bounded block of users at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.choice.history import Floats
from graphrec_jax.choice.walk import Steps, Walk
from graphrec_jax.data.dataset import Indices
from graphrec_jax.graph.hosts import fetch
from graphrec_jax.graph.mesh import WHOLE, by_shares, device_count, put
from graphrec_jax.graph.segments import round_up
from graphrec_jax.ops.compiler import Compiled, on_cpu

# (most users, most numbers in one array) of a block on each device.
_CPU_BLOCK, _ACCELERATOR_BLOCK = (256, 1 << 24), (2048, 1 << 27)
_FEW_USERS, _BARRED_PER_USER = 8, 256
SHORTLIST = 64  # all lists up to this length share a program
_NOWHERE = np.iinfo(np.int32).max


class Top(NamedTuple):
    """Each is `[users, n]`, the best first."""

    scores: Floats  # -inf past the end of a list
    places: Indices
    walked: Floats  # what the walk gave them, before its weight

    def take(self, rows: Any) -> Top:
        return Top(self.scores[rows], self.places[rows], self.walked[rows])


class Tables(NamedTuple):
    """A score is `user · vectors[item]`, plus the user's weight times what the walk gives."""

    vectors: Any  # float32 [width, d]
    steps: Steps | None = None


# For some users: their vectors, [users, d], and their weights for the walk, [users].
Vectors = Callable[[Indices], tuple[Floats, Any]]


def best(
    tables: Tables,
    users: Indices,
    vectors: Vectors,
    allowed: NDArray[np.bool_],  # [places]
    barred: sparse.csr_array,  # [users, places]
    n: int,
    mesh: Mesh | None,
    walk: Walk | None = None,
) -> Top:
    """The best `n` of the allowed places. Ties go to the earlier one. Devices share the users."""
    width, devices, near = len(tables.vectors), device_count(mesh), walk.users if walk else 0
    most, cells = _CPU_BLOCK if on_cpu() else _ACCELERATOR_BLOCK
    rows = max(_FEW_USERS, min(most, _power_of_two(cells // max(width, near)) // 2))
    rows = rows if len(users) > _FEW_USERS * devices else _FEW_USERS
    # Each list of entries has a fixed room, which seldom depends on who is asked for.
    lengths = [np.diff(barred.indptr)]
    rooms = [_power_of_two(max(max(rows, 64) * _BARRED_PER_USER, lengths[0].max()))]
    if walk:
        lengths.append(walk.lengths[users])
        rooms.append(round_up(int(max(1.2 * rows * walk.lengths.mean(), walk.lengths.max()))))
    blocks = list(_cut(lengths, rooms, rows))
    blocks += [slice(0, 0)] * (-len(blocks) % devices)
    fixed = tables, put(_padded(allowed[:width], width), mesh, WHOLE)
    k = min(width, max(SHORTLIST, _power_of_two(n)))

    def laid_out(some: slice) -> Any:
        block = jax.tree.map(lambda x: _padded(x, rows), vectors(users[some]))
        starts = walk and _entries(walk.starts[users[some]] @ walk.tiles, rooms[1])
        return *block, _entries(barred[some], rooms[0])[:2], starts

    def kept(found: Top, group: list[slice]) -> Any:
        real = np.concatenate([np.arange(rows) < some.stop - some.start for some in group])
        return jax.tree.map(lambda x: x[real, :n], fetch(found))

    # The devices work on one group of blocks while the host lays out the next.
    found: list[Any] = []
    for group in map(list, batched(blocks, devices, strict=True)):
        shares, *others = map(laid_out, group)
        if mesh:
            shares = jax.tree.map(lambda *x: put(np.concatenate(x), mesh), shares, *others)
        found.append((_best(k, near, shares, fixed), group))
        if found[1:]:
            found[-2] = kept(*found[-2])
    top: Top = jax.tree.map(lambda *x: np.concatenate(x), *found[:-1], kept(*found[-1]))
    return top


def _power_of_two(least: int) -> int:
    return 1 << (int(least) - 1).bit_length()


def _cut(lengths: list[Any], rooms: list[int], rows: int) -> Iterator[slice]:
    """Runs of at most `rows` users, whose lengths of each kind fit in its room."""
    sums, first = [np.r_[0, x.cumsum()] for x in lengths], 0
    while first < len(lengths[0]):
        ends = (
            x.searchsorted(x[first] + room, "right") for x, room in zip(sums, rooms, strict=True)
        )
        last = min(first + rows, int(min(ends)) - 1)
        yield slice(first, last)
        first = last


def _padded(array: NDArray[Any], rows: int, value: int = 0) -> NDArray[Any]:
    padded = np.full((rows, *array.shape[1:]), value, array.dtype)
    padded[: len(array)] = array
    return padded


def _entries(matrix: sparse.csr_array, room: int) -> Any:
    """The rows, columns and values, each `[room]`."""
    row = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
    column = matrix.indices.astype(np.int32)
    return _padded(row, room), _padded(column, room, _NOWHERE), _padded(matrix.data, room)


@partial(Compiled, static_argnums=(0, 1))
def _best(k: int, near: int, shares: Any, fixed: Any) -> Any:
    def work(share: Any, fixed: Any) -> Top:
        (users, weights, barred, starts), ((items, steps), allowed) = share, fixed
        scores = jnp.matmul(users, items.T, precision="highest")
        walked = jnp.zeros_like(scores)
        if steps:
            walked = steps.walked(starts, (near, len(users)))
            scores += weights[:, None] * walked
        scores = jnp.where(allowed, scores, -jnp.inf).at[barred].set(-jnp.inf, mode="drop")
        scores, places = jax.lax.top_k(scores, k)
        found: Any = scores, places, jnp.take_along_axis(walked, places, 1)
        return Top(*found)

    return by_shares(work, shares, fixed)
