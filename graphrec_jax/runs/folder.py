"""The files of one run."""

import hashlib
import io
import json
import os
import re
import uuid
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict
from jax.sharding import Mesh

from graphrec_jax.atomic import DRAFT, write_whole
from graphrec_jax.data.dataset import Dataset
from graphrec_jax.errors import InputError
from graphrec_jax.graph.vocabulary import Vocabulary
from graphrec_jax.report import Report
from graphrec_jax.runs import encodings, files
from graphrec_jax.runs.checkpoints import METADATA, Arrays, Checkpoints
from graphrec_jax.runs.stored_data import read_data, write_data
from graphrec_jax.settings import Settings

FORMAT = 2

MANIFEST, DATA, METRICS, REPORT = "run.json", "data.npz", "metrics.jsonl", "report.json"
PARTS, ENCODINGS = "parts.npz", "encodings.npz"
_FILES = DATA, ENCODINGS, METRICS, PARTS, REPORT
LEFTOVER = re.compile(rf"{DRAFT}|({MANIFEST}|{DATA}|{METRICS}|{REPORT})\.partial")
_LIBRARIES = ("graphrec-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


class RunFolder:
    """`run.json` marks a run. It holds the data's checksum, and an id that each checkpoint repeats.

    Format 1 has neither.
    """

    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.name, self.path = os.fspath(name), files.locate(name)
        self.checkpoints = Checkpoints(self.path / "checkpoints")

    def replacement(self) -> RunFolder:
        """Where a run is made that will replace this one."""
        return RunFolder(self.path / "overwrite-in-progress")

    def backup(self) -> RunFolder:
        """Where format 1 kept a run while it was overwritten."""
        return RunFolder(self.path / "being-replaced")

    def current(self) -> tuple[RunFolder, bytes | None]:
        """Where the files of the run that serves are, and its `run.json`.

        A replacement is published by one write: its `run.json` over this one. Its other files
        follow, and are read where they were made until its own `run.json` has gone.
        """
        if kept := self.backup().manifest():
            return self.backup(), kept
        manifest, new = self.manifest(), self.replacement()
        return (new if manifest and manifest == new.manifest() else self), manifest

    def manifest(self) -> bytes | None:
        return files.read(self.path / MANIFEST)

    def has(self, name: str) -> bool:
        return files.is_file(self.path / name)

    def has_progress(self) -> bool:
        return self.has(REPORT) or self.checkpoints.latest() is not None

    def id(self) -> str | None:
        return self._about().get("id")

    def settings(self) -> Settings:
        with files.decoding(self.path / MANIFEST):
            return Settings(**self._about()["settings"])

    def data(self) -> tuple[Dataset, Vocabulary | None]:
        checksum = self._about().get("data_sha256")
        with files.opened(self.path / DATA) as file:
            if checksum not in (None, hashlib.file_digest(file, "sha256").hexdigest()):
                raise ValueError(f"it is not the file that {MANIFEST} names")
            file.seek(0)
            return read_data(file)

    def saved(self, *names: str) -> tuple[int | None, dict[str, Arrays]]:
        """The latest checkpoint's step and trees."""
        step = self.checkpoints.latest()
        return step, {} if step is None else self.checkpoints.load(step, self.id(), *names)

    def parts(self) -> dict[str, Arrays]:
        """What was learned after the ratings' model: named arrays for each part."""
        parts: dict[str, Arrays] = {}
        with files.decoding(self.path / PARTS):
            if (raw := files.read(self.path / PARTS)) is not None:
                stored = dict(np.load(io.BytesIO(raw)))
                if stored.pop("run") != str(self.id()):
                    raise ValueError("it belongs to another run")
                for path, array in stored.items():
                    part, _, name = path.partition("/")
                    parts.setdefault(part, {})[name] = array
        return parts

    def write_parts(self, parts: dict[str, Arrays]) -> None:
        arrays, stored = flatten_dict(parts, sep="/"), io.BytesIO()
        np.savez(stored, allow_pickle=False, run=str(self.id()), **arrays)
        write_whole(self.path / PARTS, stored.getbuffer())

    def encoded(self, step: int | None, mesh: Mesh | None) -> encodings.Encoded | None:
        """The stored encodings, if they are those of the weights of `step`."""
        with suppress(InputError), files.opened(self.path / ENCODINGS) as file:
            return encodings.from_file(file, self._stamp(step), mesh)
        return None

    def write_encoded(self, encoded: encodings.Encoded) -> None:
        """Format 1 does not vouch for its data, and no run does for the code of a user's module."""
        if self.id() and not self.settings().module:
            stamp = self._stamp(self.checkpoints.latest())
            write_whole(self.path / ENCODINGS, encodings.to_bytes(encoded, stamp))

    def history(self) -> list[dict[str, Any]]:
        with files.decoding(self.path / METRICS):
            return list(map(json.loads, (files.read(self.path / METRICS) or b"").splitlines()))

    def report(self) -> Report | None:
        """None until training has finished."""
        with files.decoding(self.path / REPORT):
            raw = files.read(self.path / REPORT)
            return None if raw is None else Report.from_json(json.loads(raw))

    def create(self, settings: Settings, data: Dataset, vocabulary: Vocabulary | None) -> None:
        write_data(stored := io.BytesIO(), data, vocabulary)
        manifest = {
            "format": FORMAT,
            "id": uuid.uuid4().hex,
            "data_sha256": hashlib.sha256(stored.getbuffer()).hexdigest(),
            "settings": asdict(settings),
            "versions": {name: version(name) for name in _LIBRARIES},
        }
        files.make_folder(self.path)
        write_whole(self.path / MANIFEST, json.dumps(manifest, indent=2) + "\n")
        write_whole(self.path / DATA, stored.getbuffer())

    def copy_from(self, other: RunFolder) -> None:
        """Make all the files but `run.json` the same as another run's."""
        self.empty()
        names = [name for name in _FILES if other.has(name)]
        names += [f"checkpoints/{name}" for name in files.files_in(other.checkpoints.folder)]
        files.copy(other.path, self.path, names)

    def empty(self) -> None:
        """Remove the run's own files, but for `run.json`."""
        for name in files.entries(self.path):
            if name in _FILES or LEFTOVER.fullmatch(name):
                files.remove(self.path / name)
        self.checkpoints.remove()
        files.remove_if_empty(self.checkpoints.folder)

    def _stamp(self, step: int | None) -> str:
        checkpoint = files.required(self.checkpoints.folder / str(step) / METADATA)
        return encodings.stamp_of(files.required(self.path / MANIFEST), checkpoint)

    def _about(self) -> dict[str, Any]:
        if (raw := self.manifest()) is None:
            there = files.entries(self.path) or os.path.exists(self.path)
            cause = f"it has no {MANIFEST}" if there else "no such folder"
            raise InputError(f"{self.name} is not a run: {cause}")
        with files.decoding(self.path / MANIFEST):
            about: dict[str, Any] = json.loads(raw)
            if about["format"] > FORMAT or set(about["settings"]) - set(asdict(Settings())):
                raise InputError(
                    f"{self.name} was saved in a newer format ({about['format']}; this version "
                    f"reads {FORMAT}) or with newer settings; upgrade graphrec-jax to open it"
                )
        return about
