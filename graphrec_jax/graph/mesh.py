"""How arrays are divided among devices: by rows, over a mesh with one axis.

An array that was put on a mesh carries it in its type, also under `jit`. So a graph built for a
mesh is all that a model needs to run on it, and with no mesh each function here does nothing.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

AXIS = "devices"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()


def device_mesh(count: int | None = None) -> Mesh | None:
    """A mesh over the first `count` devices of all hosts, by default all. None for one device."""
    devices = jax.devices()[:count]
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,)) if devices[1:] else None


def device_count(mesh: Mesh | AbstractMesh | None) -> int:
    return 1 if mesh is None else mesh.size


def put(array: Any, mesh: Mesh | None, spec: PartitionSpec = SPLIT) -> jax.Array:
    """Place a host array. Each device is sent its own rows alone."""
    if mesh is None:
        return jax.device_put(array)
    array = np.asarray(array)
    return jax.make_array_from_callback(array.shape, NamedSharding(mesh, spec), array.__getitem__)


def mesh_of(tree: Any) -> AbstractMesh | None:
    """The mesh that some arrays are on. None on one device."""
    for leaf in jax.tree.leaves(tree):
        mesh = jax.typeof(leaf).sharding.mesh
        if AXIS in mesh.auto_axes:
            return mesh
    return None


def lay_out(tree: Any, mesh: AbstractMesh | None, spec: PartitionSpec) -> Any:
    """Ask the compiler to keep arrays `SPLIT` by rows, or `WHOLE` on each device."""
    if mesh is None:
        return tree
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, spec))


def on_each_device(work: Callable[[Any, Any], tuple[Any, Any]], blocks: Any, tables: Any) -> Any:
    """Run `work(blocks, tables) -> (results, sums)` on each device's share of the blocks.

    Each device sees the whole tables. The results are joined, and the sums added over devices.
    """
    mesh = mesh_of((blocks, tables))
    if mesh is None:
        return work(blocks, tables)

    shares = jax.tree.map(lambda x: x.reshape(mesh.size, -1, *x.shape[1:]), blocks)
    shares, tables = lay_out(shares, mesh, SPLIT), lay_out(tables, mesh, WHOLE)
    results, sums = lay_out(jax.vmap(work, (0, None))(shares, tables), mesh, SPLIT)
    return (
        jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), results),
        jax.tree.map(lambda x: split_if_long(x.sum(0), mesh), sums),
    )


def split_if_long(array: jax.Array, mesh: AbstractMesh | None) -> jax.Array:
    """Split per-node and per-pair arrays, and leave a layer's weights or a scalar as they are."""
    long = array.ndim > 0 and len(array) > 256
    return lay_out(array, mesh, SPLIT) if long else array
