"""One writer for a run folder. A dead one never blocks the next."""

import uuid

import filelock
from etils import epath

from graphrec_jax.errors import InputError, TrainingError
from graphrec_jax.runs.files import in_bucket

LOCK = ".lock"


class DiskLock:
    """The operating system's lock, which ends with its process. The second writer is refused."""

    def __init__(self, folder: epath.Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(folder / LOCK)
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"{folder} is in use by a training that is still running; stop it, or choose "
                "another --out"
            ) from None

    def confirm(self) -> None:
        """Nobody can take this lock away."""

    def release(self) -> None:
        self._lock.release()


class BucketLock:
    """A bucket cannot tell who is alive, so the newest writer wins and the older one stops."""

    def __init__(self, folder: epath.Path) -> None:
        self._file, self._token = folder / LOCK, uuid.uuid4().hex
        self._file.write_text(self._token)

    def confirm(self) -> None:
        if self._file.read_text() != self._token:
            raise TrainingError(f"another training has taken over {self._file.parent}")

    def release(self) -> None:
        """The next writer replaces the token."""


def lock(folder: epath.Path) -> DiskLock | BucketLock:
    return BucketLock(folder) if in_bucket(folder) else DiskLock(folder)
