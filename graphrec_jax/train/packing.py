"""Parameters as the optimiser keeps them: each table apart, and all layers in one vector.

The layers have some fifty small arrays. One by one, updating them takes as many kernels.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from graphrec_jax.models.layers import TABLE

Params = dict[str, Any]
Path = tuple[str, ...]


class Packed(struct.PyTreeNode):
    layers: Any  # [all parameters but the tables']
    tables: dict[Path, Any]  # by their paths, which end in TABLE
    # The parameters' structure, and for each leaf a table's path, or else its shape and type.
    layout: tuple[Any, tuple[Any, ...]] = struct.field(pytree_node=False)

    def unpacked(self) -> Params:
        """The parameters as Flax has them. NumPy arrays stay on the host."""
        structure, kinds = self.layout
        xp: Any = np if isinstance(self.layers, np.ndarray) else jnp
        ends = np.cumsum([kind.size for kind in kinds if not isinstance(kind, tuple)])
        parts = iter(xp.split(self.layers, ends[:-1], axis=-1))

        def leaf(kind: Any) -> Any:
            if isinstance(kind, tuple):
                return self.tables[kind]
            return next(parts).reshape((*self.layers.shape[:-1], *kind.shape)).astype(kind.dtype)

        params: Params = jax.tree.unflatten(structure, map(leaf, kinds))
        return params

    def filled(self, layers: Any, table: Callable[[Path], Any]) -> Packed:
        """A tree like this one, with a value for the layers and one for each table."""
        return self.replace(layers=layers, tables={path: table(path) for path in self.tables})


def pack(params: Params) -> Packed:
    """NumPy arrays stay on the host."""
    leaves, structure = jax.tree.flatten_with_path(params)
    xp: Any = np if all(isinstance(leaf, np.ndarray) for _, leaf in leaves) else jnp
    parts, tables, kinds = [xp.zeros(0, np.float32)], {}, list[Any]()
    for path, leaf in leaves:
        names, array = tuple(getattr(step, "key", str(step)) for step in path), xp.asarray(leaf)
        if names[-1] == TABLE:
            tables[names] = array
            kinds.append(names)
        else:
            parts.append(array.ravel())
            kinds.append(jax.ShapeDtypeStruct(array.shape, array.dtype))
    return Packed(xp.concatenate(parts), tables, (structure, tuple(kinds)))
