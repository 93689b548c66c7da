"""A new folder for a run that the user gave no name."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from graphrec_jax.atomic import writing
from graphrec_jax.graph.hosts import from_leader, leads
from graphrec_jax.runs.lock import LOCK


@contextmanager
def new_folder(model: str, parent: str = "runs") -> Iterator[str]:
    """A folder that nobody else has, named for the time and the model. It goes if left unused."""
    path = from_leader(lambda: _make_folder(model, parent))
    try:
        yield path
    finally:
        if leads() and set(os.listdir(path)) <= {LOCK}:
            shutil.rmtree(path)


def _make_folder(model: str, parent: str) -> str:
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{model}"
    with writing(parent):
        Path(parent).mkdir(exist_ok=True)
        for number in count(1):
            path = Path(parent, name if number == 1 else f"{name}-{number}")
            with suppress(FileExistsError):
                path.mkdir()
                break
    return str(path)
