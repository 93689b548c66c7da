"""Writing a file so that it appears whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphrec_jax.buckets import bucket, in_bucket
from graphrec_jax.errors import InputError

DRAFT = r"\.graphrec-[0-9a-f]{16}\.partial"  # the name of what a killed writer leaves


def write_whole(path: str | os.PathLike[str], content: str | bytes | memoryview) -> None:
    """Write to a disk or a bucket. A failure is an `InputError`, and leaves the earlier file."""
    raw = content.encode() if isinstance(content, str) else content
    with writing(path):
        if in_bucket(path):
            with bucket() as storage:
                storage.pipe_file(os.fspath(path), bytes(raw))
            return
        file = Path(os.path.expanduser(path))
        if file.exists() and not file.is_file():  # a pipe or a device, such as /dev/stdout
            file.write_bytes(raw)
        else:
            _replace(file.resolve(), raw)


@contextmanager
def writing(name: object, other: type[Exception] = OSError) -> Iterator[None]:
    """`other` is an error, beside `OSError`, by which a library says that a write failed."""
    try:
        yield
    except (OSError, other) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{name}: cannot be written: {cause}") from error


def _replace(path: Path, raw: bytes | memoryview) -> None:
    """As if written in place: an earlier file keeps its mode, and a read-only one is refused."""
    draft = path.with_name(f".graphrec-{secrets.token_hex(8)}.partial")
    try:
        with draft.open("xb") as file:
            if path.exists():
                if not os.access(path, os.W_OK):
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
                if path.stat().st_mode != draft.stat().st_mode:  # some mounts refuse any chmod
                    shutil.copymode(path, draft)
            file.write(raw)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
