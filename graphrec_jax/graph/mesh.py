"""How arrays are divided among devices: by rows, over a mesh with one axis.

An array that was put on a mesh carries it in its type, also under `jit`. So a graph built for a
mesh is all that a model needs to run on it, and with no mesh each function here does nothing.
"""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from graphrec_jax.errors import InputError

AXIS = "devices"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()


def device_mesh(count: int | None = None) -> Mesh | None:
    """A mesh over `count` devices, as many from each process; by default all. None for one."""
    devices, processes = jax.devices(), jax.process_count()
    if count is not None:
        if not isinstance(count, Integral) or not 1 <= count <= len(devices):
            raise InputError(
                f"devices must be a whole number from 1 to {len(devices)}, the number of "
                f"{devices[0].platform.upper()} devices that JAX finds, not {count!r}"
            )
        if count % processes:
            raise InputError(
                f"devices must be a multiple of the {processes} processes, not {count}"
            )
        each = count // processes
        devices = [d for process in range(processes) for d in jax.local_devices(process)[:each]]
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,)) if devices[1:] else None


def device_count(mesh: Mesh | AbstractMesh | None) -> int:
    return 1 if mesh is None else mesh.size


def put(array: Any, mesh: Mesh | None, spec: PartitionSpec = SPLIT) -> jax.Array:
    """Place a host array. Each device is sent its own rows alone."""
    if mesh is None:
        return jax.device_put(array)
    array = np.asarray(array)
    return jax.make_array_from_callback(array.shape, NamedSharding(mesh, spec), array.__getitem__)


def put_shares(
    shape: tuple[int, ...], make: Callable[[slice], Any], mesh: Mesh | None
) -> jax.Array:
    """An array that no host holds whole: `make` gives some rows, for this host's devices alone."""
    if mesh is None:
        return jax.device_put(make(slice(0, shape[0])))

    def share(index: Any) -> Any:
        return make(slice(*index[0].indices(shape[0])))

    return jax.make_array_from_callback(shape, NamedSharding(mesh, SPLIT), share)


def devices_of(array: jax.Array) -> Mesh | None:
    """The mesh that `put` placed an array on. Unlike `mesh_of`, it needs a concrete array."""
    return getattr(array.sharding, "mesh", None) if array.sharding.num_devices > 1 else None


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


def by_shares(work: Callable[[Any, Any], Any], rows: Any, tables: Any) -> Any:
    """`work(rows, tables)` for independent rows and whole tables. No device talks to another."""
    mesh = mesh_of((rows, tables))
    if mesh is not None:
        work = jax.shard_map(
            work, mesh=mesh, in_specs=(SPLIT, WHOLE), out_specs=SPLIT, check_vma=False
        )
    return work(rows, tables)
