"""Reading one whole run from a folder that a training may be writing to."""

import math
import os
import zlib
from typing import Any, NamedTuple

from flax import traverse_util

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.errors import InputError
from graphrec_jax.graph.hosts import alike
from graphrec_jax.graph.vocabulary import Vocabulary
from graphrec_jax.models.registry import entry_of
from graphrec_jax.report import Report
from graphrec_jax.runs.checkpoints import Arrays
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


def read_run(name: str | os.PathLike[str]) -> Run:
    """The same run, at the same step, in every process of a job."""
    for _ in range(_TRIES_TO_AGREE):
        run, mark = _read_undisturbed(RunFolder(name))
        if alike(mark):
            return run
    raise InputError(f"the job's hosts see different runs in {name}; give them one shared folder")


def _read_undisturbed(top: RunFolder) -> tuple[Run, int]:
    """Takes no lock, and reads again if a writer has come between. Also gives a checksum."""
    while True:
        folder, manifest = top.current()
        listed = entries(folder.checkpoints.folder)
        try:
            found: tuple[Run, int | None] | InputError = _read(folder)
        except InputError as error:
            if entries(folder.checkpoints.folder) != listed:  # a newer checkpoint took its place
                continue
            found = error
        after, manifest_after = top.current()
        if (after.path, manifest_after) == (folder.path, manifest):
            if isinstance(found, InputError):
                raise found
            return found[0], zlib.crc32(repr((manifest, found[1])).encode())


def _read(folder: RunFolder) -> tuple[Run, int | None]:
    # The report is written last and read first, so it never comes with earlier weights.
    settings, report = folder.settings(), folder.report()
    step, saved = folder.saved("best")
    best = traverse_util.unflatten_dict(saved.get("best", {}), sep="/")
    if not entry_of(settings).solve and (
        not best or (best.get("step"), best.get("rmse")) == (0, math.inf)
    ):
        raise InputError(
            f"{folder.name} has no trained weights: its training stopped early, or its "
            "checkpoints are missing; repeat its train command with --resume"
        )
    variables = best.get("variables", {})
    return Run(settings, *folder.data(), variables, report, folder.history(), folder.parts()), step
