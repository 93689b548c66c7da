"""A tree as a checkpoint holds it: arrays on the host, each parameter under its own name."""

from typing import Any

import jax
import numpy as np
from jax.tree_util import GetAttrKey, keystr
from numpy.typing import NDArray

from graphrec_jax.errors import InputError
from graphrec_jax.graph.hosts import fetch
from graphrec_jax.ops.compiler import on_cpu
from graphrec_jax.train.packing import Packed, pack

Arrays = dict[str, NDArray[Any]]

_STORED_AS = {GetAttrKey("latest"): "params", GetAttrKey("averaged"): "average"}


def snapshot(tree: Any, is_final: bool = False) -> Arrays:
    """On a CPU, fetching copies nothing, and the next step overwrites the donated state."""

    def kept(array: Any, fetched: Any) -> NDArray[Any]:
        is_view = on_cpu() and getattr(array, "is_fully_replicated", True)  # not gathered anew
        return np.array(fetched, copy=(is_view and not is_final) or None)

    tree = _raw(tree)
    arrays = named(_unpacked(jax.tree.map(kept, tree, fetch(tree))))
    return {name: np.asarray(x) for name, x in arrays.items()}


def restored(like: Any, arrays: Arrays, refusal: str) -> Any:
    """The tree that `snapshot` gave `arrays` for, on the devices of `like`, if it has any."""
    shapes = jax.eval_shape(lambda tree: _unpacked(_raw(tree)), like)
    wanted, found = ({k: x.shape for k, x in each.items()} for each in (named(shapes), arrays))
    for name in sorted(wanted | found):
        if (here := wanted.get(name, "absent")) != (there := found.get(name, "absent")):
            raise InputError(f"{refusal}: {name} is {here} in the model, and {there} in the run")

    def placed(like: Any, array: NDArray[Any]) -> Any:
        if not isinstance(like, jax.Array):
            return array.item() if isinstance(like, int | float) else array
        if _is_key(like):
            return jax.random.wrap_key_data(
                placed(_raw(like), array), impl=jax.random.key_impl(like)
            )
        if like.committed:
            return jax.make_array_from_callback(like.shape, like.sharding, array.__getitem__)
        return jax.device_put(array)

    tree = jax.tree.unflatten(jax.tree.structure(shapes), [arrays[name] for name in wanted])
    tree = jax.tree.map(
        lambda a, x: pack(x) if _is_packed(a) else x, like, tree, is_leaf=_is_packed
    )
    return jax.tree.map(placed, like, tree)


def named(tree: Any) -> dict[str, Any]:
    return {
        keystr(tuple(_STORED_AS.get(step, step) for step in path), simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _unpacked(tree: Any) -> Any:
    return jax.tree.map(lambda x: x.unpacked() if _is_packed(x) else x, tree, is_leaf=_is_packed)


def _raw(tree: Any) -> Any:
    """An optimiser may keep a random key, which NumPy cannot hold."""
    return jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, tree)


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _is_packed(part: Any) -> bool:
    return isinstance(part, Packed)
