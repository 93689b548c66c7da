"""A finished run's encodings, which spare serving a pass over the graph.

They are only a cache. Unless everything that they were computed from is the same, or if the file
is damaged, they are passed over and computed again.
"""

import hashlib
import io
from pathlib import Path
from typing import IO, Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.sharding import Mesh

from graphrec_jax.graph.mesh import WHOLE, put
from graphrec_jax.models.layers import TABLE

# Read on import, as the files of an editable install may change during a training.
_CODE = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))
).digest()


class Encoded(NamedTuple):
    """All that predicting reads. In a file, `variables` lacks the tables, which only encode."""

    users: dict[str, Any]
    items: dict[str, Any]
    variables: dict[str, Any]
    drift: dict[str, Any]  # what `add` has left unencoded; empty after a pass over the whole graph


def stamp_of(manifest: bytes, checkpoint: bytes) -> str:
    """These two name the settings, and hold the checksums of the data and of the weights."""
    platform = jax.default_backend().encode()  # which may choose the precision
    return hashlib.sha256(b"\0".join([_CODE, platform, manifest, checkpoint])).hexdigest()


def to_bytes(encoded: Encoded, stamp: str) -> memoryview:
    """NumPy's format has no bfloat16, so arrays are stored as bits, and named by their types."""
    arrays: dict[str, Any] = {
        "/".join([*path, str(array.dtype)]): np.asarray(array).view(f"u{array.dtype.itemsize}")
        for path, array in flatten_dict(encoded._asdict()).items()
        if path[-1] != TABLE
    }
    np.savez(file := io.BytesIO(), allow_pickle=False, stamp=f"{stamp}{sorted(arrays)}", **arrays)
    return file.getbuffer()


def from_file(file: IO[bytes], stamp: str, mesh: Mesh | None) -> Encoded | None:
    """The zip's checksums catch a changed byte, and the stamp a lost array."""
    stored = np.load(file)
    names = sorted(set(stored) - {"stamp"})
    if stored["stamp"] != f"{stamp}{names}":
        return None
    arrays = {}
    for name in names:  # one at a time, so that the host holds no second copy of them all
        *path, dtype = name.split("/")
        arrays[*path] = put(stored[name].view(dtype), mesh, WHOLE).block_until_ready()
    return Encoded(**{"variables": {}, "drift": {}} | unflatten_dict(arrays))
