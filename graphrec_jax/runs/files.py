"""Files on a disk or in a bucket, and the errors of reading them.

A path's own methods are not used for a bucket: they cache listings, and go through TensorFlow
wherever that is installed.
"""

import glob
import io
import os
import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from etils import epath
from fsspec.implementations.local import LocalFileSystem

from graphrec_jax.atomic import write_whole, writing
from graphrec_jax.buckets import bucket, in_bucket, listing
from graphrec_jax.errors import InputError


def locate(name: str | os.PathLike[str]) -> epath.Path:
    """A `gs://` path, or an absolute one."""
    name = os.fspath(name)
    if in_bucket(name):
        return epath.Path(name)
    if not name or "://" in name or re.search(r"[\udc80-\udcff]", os.path.abspath(name)):
        raise InputError(f"{name!r} is not a local path or a gs:// path in valid UTF-8")
    return epath.Path(os.path.abspath(os.path.expanduser(name)))


def read(path: epath.Path) -> bytes | None:
    """None if there is no such file."""
    with _looking_at(path) as storage:
        return bytes(storage.cat_file(str(path)))
    return None


@contextmanager
def opened(path: epath.Path) -> Iterator[Any]:
    """A large file that must be there. From a disk, it is not held in memory."""
    with (
        decoding(path),
        io.BytesIO(required(path)) if in_bucket(path) else open(path, "rb") as file,
    ):
        yield file


def is_file(path: epath.Path) -> bool:
    with _looking_at(path) as storage:
        return bool(storage.info(str(path))["type"] == "file")
    return False


def entries(folder: epath.Path) -> dict[str, bool]:
    """The names in a folder, if there is one, and whether each is a folder."""
    with _looking_at(folder) as storage:
        return listing(storage, str(folder))
    return {}


def files_in(folder: epath.Path) -> Iterator[str]:
    """The relative path of each file, at any depth."""
    for name, is_folder in entries(folder).items():
        yield from (f"{name}/{below}" for below in files_in(folder / name)) if is_folder else [name]


def copy(source: epath.Path, target: epath.Path, names: Iterable[str]) -> None:
    for name in names:
        make_folder((target / name).parent)
        write_whole(target / name, required(source / name))


def remove(path: epath.Path) -> None:
    """Remove a file, or a folder with all in it."""
    with writing(path), suppress(FileNotFoundError), _storage(path) as storage:
        storage.rm(glob.escape(str(path)) if in_bucket(path) else str(path), recursive=True)


def remove_if_empty(folder: epath.Path) -> None:
    if not entries(folder) and not is_file(folder) and not os.path.islink(folder):
        remove(folder)


def make_folder(folder: epath.Path) -> None:
    if not in_bucket(folder):  # which needs none
        with writing(folder):
            os.makedirs(folder, exist_ok=True)


@contextmanager
def decoding(name: object) -> Iterator[None]:
    """Zip, JSON and TensorStore each have their own errors for a file that is cut or changed."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise damaged(name, textwrap.shorten(str(error), 120)) from error


def damaged(name: object, cause: str) -> InputError:
    return InputError(
        f"{name}: missing or damaged ({cause}); restore the run from a copy, or train again"
    )


def required(path: epath.Path) -> bytes:
    if (raw := read(path)) is None:
        raise damaged(path, "no such file")
    return raw


def _storage(path: epath.Path) -> AbstractContextManager[Any]:
    return bucket() if in_bucket(path) else nullcontext(LocalFileSystem())


@contextmanager
def _looking_at(path: epath.Path) -> Iterator[Any]:
    """The block ends quietly if `path` is not there."""
    try:
        with suppress(FileNotFoundError, NotADirectoryError), _storage(path) as storage:
            yield storage
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
