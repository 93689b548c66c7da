"""Orbax checkpoints, one folder for each step. Only the latest is kept.

Arrays are stored whole, under their paths in the tree, so any number of devices can load them.
Every process of a job takes part in each save, and the leader writes.
"""

import glob
import json
import logging
import re
import tempfile
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from etils import epath
lazy import tensorstore as ts
lazy from orbax.checkpoint import v1 as ocp

from graphrec_jax.atomic import writing
from graphrec_jax.buckets import in_bucket
from graphrec_jax.graph.hosts import from_leader, leads
from graphrec_jax.runs import files
from graphrec_jax.train.snapshot import Arrays as Arrays
from graphrec_jax.train.snapshot import snapshot

METADATA = "_CHECKPOINT_METADATA"
_COMMITTED = "commit_success.txt"  # copied last to a bucket; on a disk, Orbax renames the folder
_PARTS = (_COMMITTED, "best", "state", METADATA, "orbax.checkpoint")


def orbax() -> Any:
    module = ocp  # whose import makes the logger
    logging.getLogger("absl").addFilter(_is_not_repeated)
    return module


def _is_not_repeated(record: logging.LogRecord) -> bool:
    """Each of Orbax's threads logs a traceback for a failed write, which `wait` then raises."""
    return "_SignalingThread.run() raised" not in str(record.msg)


class Checkpoints:
    def __init__(self, folder: epath.Path) -> None:
        self.folder = folder
        self._saving: Future[None] | None = None

    def latest(self) -> int | None:
        """The step of the newest complete checkpoint."""
        mark = _COMMITTED if in_bucket(self.folder) else "best"
        steps = [name for name in files.entries(self.folder) if re.fullmatch(r"0|[1-9]\d*", name)]
        return max((int(s) for s in steps if mark in files.entries(self.folder / s)), default=None)

    def save(self, step: int, run: str | None, is_final: bool = False, **trees: Any) -> None:
        """Copy the trees to the host, and write them in the background. `run` is the run's id."""
        arrays = {name: snapshot(tree, is_final) for name, tree in trees.items()}
        about = {"crc32": {name: _checksum(part) for name, part in arrays.items()}, "run": run}
        # Orbax would reach a bucket through TensorFlow, if that is installed, or stale listings.
        # So it writes to the leader's disk, and that copy is sent.
        local = files.locate(from_leader(_new_folder)) if in_bucket(self.folder) else self.folder
        # Orbax finds the parts of its merged format with a glob, which misreads a path such as
        # "data [2027]" and then writes no arrays at all. A folder for each array needs no glob.
        context = orbax().Context()
        context.array.saving.use_ocdbt = not glob.has_magic(str(local))
        context.array.saving.use_compression = False  # weights would shrink by a tenth
        context.memory.deepcopy_host_arrays = False  # nothing changes a snapshot
        with writing(local, ValueError), context:
            saving = ocp.save_checkpointables_async(
                local / str(step), arrays, custom_metadata=about
            )
        pool = ThreadPoolExecutor(1)
        self._saving = pool.submit(self._finish, saving, local)
        pool.shutdown(wait=False)

    def wait(self) -> None:
        """Finish any save."""
        saving, self._saving = self._saving, None
        if saving is not None:
            saving.result()

    def remove(self, but: int | None = None) -> None:
        """Remove checkpoints, and what a killed save left. Anything else is the user's."""
        for name, is_folder in files.entries(self.folder).items():
            if is_folder and name != str(but) and re.fullmatch(r"\d+(\.orbax-.*)?", name):
                for part in files.entries(self.folder / name):
                    if part in _PARTS or ".orbax-" in name + part:
                        files.remove(self.folder / name / part)
                files.remove_if_empty(self.folder / name)

    def load(self, step: int, run: str | None, *names: str) -> dict[str, Arrays]:
        """Those of the named trees that the checkpoint has, on the host."""
        path = self.folder / str(step)
        with files.decoding(path):
            about = json.loads(files.required(path / METADATA))["custom_metadata"]
            if about.get("run") != run:
                raise ValueError("it belongs to another run")
            loaded = {name: _read_tree(path / name) for name in names if name in about["crc32"]}
            # TensorStore does not notice a changed byte in a large array.
            if any(_checksum(arrays) != about["crc32"][name] for name, arrays in loaded.items()):
                raise ValueError("its checksum does not match")
        return loaded

    def _finish(self, saving: Any, local: epath.Path) -> None:
        sends = local != self.folder and leads()
        try:
            with writing(local, ValueError):  # which is how TensorStore reports a full disk
                saving.result()
            if sends:
                names = sorted(files.files_in(local), key=lambda name: name.endswith(_COMMITTED))
                files.copy(local, self.folder, names)
        finally:
            if sends:
                files.remove(local)


def _new_folder() -> str:
    with writing("the temporary folder"):
        return tempfile.mkdtemp(prefix="graphrec-")


def _read_tree(folder: epath.Path) -> Arrays:
    """Read what Orbax wrote, with the library that it wrote with.

    When one of its own loader's reads fails, it closes the event loop under the others, and each
    prints a traceback. It would also make a job's processes wait for one that has failed.
    """
    about, context = json.loads(files.required(folder / "_METADATA")), ts.Context()
    memory = ts.KvStore.open("memory://", context=context).result()
    for name in files.files_in(folder):
        memory[name] = files.required(folder / name)
    store = {"driver": "ocdbt", "base": "memory://"} if about["use_ocdbt"] else {"driver": "memory"}
    spec = {"driver": "zarr3" if about["use_zarr3"] else "zarr", "kvstore": store}
    names = [leaf["key_metadata"][0]["key"] for leaf in about["tree_metadata"].values()]
    opened = {name: ts.open(spec | {"path": name}, context=context) for name in names}
    return {name: array.result().read().result() for name, array in opened.items()}


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(
            arrays[name].ravel().view("u1").data, zlib.crc32(name.encode(), checksum)
        )
    return checksum
