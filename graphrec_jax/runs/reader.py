"""Reading one whole run from a folder that a training may be writing to."""

import math
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
from flax import traverse_util
from jax.sharding import Mesh

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.errors import InputError
from graphrec_jax.graph.hosts import alike, highest
from graphrec_jax.graph.vocabulary import Vocabulary
from graphrec_jax.models.registry import entry_of
from graphrec_jax.report import Report
from graphrec_jax.runs.checkpoints import Arrays
from graphrec_jax.runs.encodings import Encoded
from graphrec_jax.runs.files import entries
from graphrec_jax.runs.folder import RunFolder
from graphrec_jax.settings import Settings

_TRIES_TO_AGREE = 20


class Run(NamedTuple):
    settings: Settings
    data: Dataset
    vocabulary: Vocabulary | None
    variables: dict[str, Any]  # the best so far; empty for a solved model
    report: Report | None
    history: list[dict[str, Any]]
    parts: dict[str, Arrays]
    encoded: Encoded | None  # by `variables`, if they were kept


def read_run(name: str | os.PathLike[str], mesh: Mesh | None = None, tables: bool = True) -> Run:
    """The same run, at the same step, in every process of a job.

    Without `tables`, stored encodings may stand in for the checkpoint. The run can then predict,
    but not encode.
    """
    for _ in range(_TRIES_TO_AGREE):
        run, mark = _read_undisturbed(RunFolder(name), mesh, tables or jax.process_count() > 1)
        if alike(mark):
            return run._replace(encoded=None) if highest(run.encoded is None)[0] else run
    raise InputError(f"the job's hosts see different runs in {name}; give them one shared folder")


def _read_undisturbed(top: RunFolder, mesh: Mesh | None, tables: bool) -> tuple[Run, int]:
    """Takes no lock, and reads again if a writer has come between. Also gives a checksum."""
    while True:
        folder, manifest = top.current()
        listed = entries(folder.checkpoints.folder)
        try:
            found: tuple[Run, int | None] | InputError = _read(folder, mesh, tables)
        except InputError as error:
            if entries(folder.checkpoints.folder) != listed:  # a newer checkpoint took its place
                continue
            found = error
        after, manifest_after = top.current()
        if (after.path, manifest_after) == (folder.path, manifest):
            if isinstance(found, InputError):
                raise found
            return found[0], zlib.crc32(repr((manifest, found[1])).encode())


def _read(folder: RunFolder, mesh: Mesh | None, tables: bool) -> tuple[Run, int | None]:
    # The report is written last and read first, so it never comes with earlier weights.
    settings, report = folder.settings(), folder.report()
    with ThreadPoolExecutor(1) as pool:
        data, step = pool.submit(folder.data), folder.checkpoints.latest()
        encoded = folder.encoded(step, mesh)
        best: dict[str, Any] = {}
        if encoded and not tables:
            best = {"variables": encoded.variables}
        elif step is not None:
            saved = folder.checkpoints.load(step, folder.id(), "best")
            best = traverse_util.unflatten_dict(saved.get("best", {}), sep="/")
    if not entry_of(settings).solve and (
        not best or (best.get("step"), best.get("rmse")) == (0, math.inf)
    ):
        raise InputError(
            f"{folder.name} has no trained weights: its training stopped early, or its "
            "checkpoints are missing; repeat its train command with --resume"
        )
    (dataset, vocabulary), variables = data.result(), best.get("variables", {})
    history, parts = folder.history(), folder.parts()
    return Run(settings, dataset, vocabulary, variables, report, history, parts, encoded), step
