"""Who may write to a run's folder, and how a new run takes an earlier one's place."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import jax

from graphrec_jax.atomic import write_whole
from graphrec_jax.data.dataset import Dataset
from graphrec_jax.errors import InputError, TrainingError
from graphrec_jax.graph.hosts import from_leader, highest, leads
from graphrec_jax.graph.vocabulary import Vocabulary
from graphrec_jax.report import Report
from graphrec_jax.runs import files
from graphrec_jax.runs.checkpoints import Arrays
from graphrec_jax.runs.encodings import Encoded
from graphrec_jax.runs.folder import LEFTOVER, MANIFEST, METRICS, REPORT, RunFolder
from graphrec_jax.runs.lock import LOCK, lock
from graphrec_jax.settings import Settings


class Writer:
    """In a job of several processes all make the same calls, and the leader locks and writes.

    Attributes:
        top: the folder that the user named.
        run: the run that is being written: `top`, or its replacement.
    """

    def __init__(self, name: str | os.PathLike[str]) -> None:
        if jax.process_count() > 1 and not jax.distributed.is_initialized():
            raise InputError(
                f"this job has {jax.process_count()} hosts, which must join before they share a "
                "run: pass --distributed, or call jax.distributed.initialize() first"
            )
        self.top = self.run = RunFolder(name)
        self._started = False  # by this process

    @property
    def replaces(self) -> bool:
        return self.run is not self.top

    @contextmanager
    def claimed(self, reuse: bool) -> Iterator[Writer]:
        """Be the folder's only writer. It must be new or empty or, with `reuse`, hold a run.

        A replacement is published when the block ends well. A failure before any save leaves the
        folder as it was.
        """

        def claim() -> None:
            self._require_free(reuse)
            self._lock = lock(self.top.path)

        from_leader(claim)
        try:
            if highest(not leads() and not self.top.has(LOCK))[0]:
                raise InputError(
                    f"some hosts cannot see {self.top.name}; keep the run in a gs:// folder, or "
                    "on a disk that all hosts share"
                )
            from_leader(lambda: self._require_free(reuse))  # another may have come and gone
            from_leader(self._settle)
            try:
                yield self
            except BaseException as error:
                if leads():
                    with suppress(Exception):  # the first failure is the one to tell
                        self.run.checkpoints.wait()
                # An overwrite that was only interrupted stays, so that `--resume` means it.
                if self._started and (isinstance(error, Exception) or not self.replaces):
                    self._undo_start()
                raise
            if self.replaces:
                self._as_owner(self._publish)
        finally:
            if leads():
                self._lock.release()

    def start(self, settings: Settings, data: Dataset, vocabulary: Vocabulary | None) -> None:
        """Begin a new run. An earlier one that has saved anything serves meanwhile."""
        self.run = self.top.replacement() if from_leader(self.top.has_progress) else self.top
        self._started = leads()

        def write() -> None:
            self._discard(self.top.replacement())
            self.run.empty()
            self.run.create(settings, data, vocabulary)

        from_leader(write)

    def save(self, step: int, is_final: bool = False, **trees: Any) -> None:
        """Write a checkpoint in the background. `is_final` says that no step will follow."""
        self.wait()
        self.run.checkpoints.save(step, self.run.id(), is_final, **trees)

    def wait(self) -> None:
        """Finish any save, and then remove the older checkpoints."""

        def finish() -> None:
            self.run.checkpoints.wait()
            self._lock.confirm()
            self.run.checkpoints.remove(but=self.run.checkpoints.latest())

        from_leader(finish)
        self.run.checkpoints.wait()

    def write_history(self, history: list[dict[str, Any]]) -> None:
        if leads():
            self._lock.confirm()
            write_whole(self.run.path / METRICS, "".join(json.dumps(row) + "\n" for row in history))

    def write_parts(self, parts: dict[str, Arrays]) -> None:
        self._as_owner(self.run.write_parts, parts)

    def write_encoded(self, encoded: Encoded) -> None:
        """Keep the encodings by the best weights of the latest checkpoint."""
        self._as_owner(self.run.write_encoded, encoded)

    def write_report(self, report: Report) -> None:
        text = json.dumps(report.as_json(), indent=2) + "\n"
        self._as_owner(write_whole, self.run.path / REPORT, text)

    def _as_owner(self, write: Callable[..., None], *arguments: Any) -> None:
        """The leader writes, if the folder is still its own, while the others wait."""

        def work() -> None:
            self._lock.confirm()
            write(*arguments)

        from_leader(work)

    def _publish(self) -> None:
        write_whole(self.top.path / MANIFEST, files.required(self.run.path / MANIFEST))
        self._settle()

    def _settle(self) -> None:
        """Bring the files of the run that serves to the top, and tidy up after a killed writer."""
        source, manifest = self.top.current()
        if manifest and source is not self.top:
            self._lock.confirm()
            self.top.copy_from(source)
            write_whole(self.top.path / MANIFEST, manifest)
            files.remove(source.path / MANIFEST)
            files.remove(source.checkpoints.folder)  # whatever it held has been copied
        for other in (self.top.backup(), self.top.replacement()):
            if not other.manifest() and other.path.name in files.entries(self.top.path):
                self._discard(other)

    def _discard(self, other: RunFolder) -> None:
        """Remove a replacement or a backup. With `run.json` gone, nobody reads the rest."""
        self._lock.confirm()
        files.remove(other.path / MANIFEST)
        other.empty()
        files.remove_if_empty(other.path)

    def _undo_start(self) -> None:
        with suppress(InputError, TrainingError):
            self._lock.confirm()
            if self.run.has_progress():
                return
            if self.replaces:
                self._discard(self.run)
            else:
                self.top.empty()
                files.remove(self.top.path / MANIFEST)

    def _require_free(self, reuse: bool) -> None:
        top, manifest = self.top, self.top.current()[1] or b""
        # Other programs write a `run.json` too.
        if b'"graphrec-jax":' in manifest and b'"format":' in manifest:
            if not reuse:
                raise InputError(
                    f"{top.name} already holds a run; choose another folder, or pass --resume to "
                    "continue it or --overwrite to replace it (in Python, resume= or "
                    "overwrite=True)"
                )
        elif files.is_file(top.path) or any(
            name != LOCK and not LEFTOVER.fullmatch(name) for name in files.entries(top.path)
        ):
            raise InputError(f"{top.name} is not empty and is not a run; choose a new folder")
