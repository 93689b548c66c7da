"""Lists that a command learned for a run that holds none, kept in the user's cache folder.

The run is left as it is: it may be read-only, shared, or still in training.
"""

import hashlib
import io
import os
from contextlib import suppress
from dataclasses import replace

import jax
import numpy as np
import platformdirs

from graphrec_jax.atomic import write_whole
from graphrec_jax.cli.output import note
from graphrec_jax.errors import InputError
from graphrec_jax.runs import files
from graphrec_jax.runs.encodings import stamp_of
from graphrec_jax.serving.recommender import Recommender


def with_lists(model: Recommender, run: str) -> Recommender:
    """A run has one file, which holds for its settings, its data and this code."""
    is_complete = "choice" in model.parts or model.settings.model == "popular"
    if is_complete or jax.process_count() > 1:  # hosts must all learn, or none
        return model
    data = hashlib.sha256()
    for array in vars(model.data).values():
        data.update(array.tobytes() if isinstance(array, np.ndarray) else b"")
    stamp = stamp_of(repr(model.settings).encode(), data.digest())
    name = hashlib.sha256(os.fsencode(os.path.abspath(run))).hexdigest()
    path = platformdirs.user_cache_path("graphrec-jax") / "lists" / f"{name}.npz"
    with suppress(InputError), files.opened(files.locate(path)) as file:
        if (kept := dict(np.load(file))).pop("stamp") == f"{stamp}{sorted(kept)}":
            return replace(model, parts=model.parts | {"choice": kept})

    note(f"{run} holds no lists, so they are learned from its data, and kept for later commands.")
    learned, stored = model.choices.learned, io.BytesIO()
    np.savez(stored, allow_pickle=False, stamp=f"{stamp}{sorted(learned)}", **learned)
    with suppress(InputError, OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(path, stored.getbuffer())
    return model
