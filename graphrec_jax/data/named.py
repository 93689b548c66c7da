"""Public data sets by name: found in the data folder, or downloaded there once."""

import hashlib
import logging
import os
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import platformdirs
lazy import pooch

from graphrec_jax.errors import InputError
from graphrec_jax.progress import progress_bar


@dataclass(frozen=True)
class Publication:
    url: str
    checksum: str | None  # "algorithm:digest"; None where the publisher may replace the file
    linked_users_only: bool = False  # the GraphRec paper's filter


def _tang(name: str, sha256: str) -> Publication:
    url = f"https://www.cse.msu.edu/~tangjili/datasetcode/{name}.zip"
    return Publication(url, f"sha256:{sha256}", linked_users_only=True)


def _movielens(name: str, md5: str | None) -> Publication:
    url = f"https://files.grouplens.org/datasets/movielens/{name}.zip"
    return Publication(url, md5 and f"md5:{md5}")


PUBLISHED = {
    "ciao": _tang("ciao", "dee78c18b4a0843791e82b522f632a1166296e6048537b13b18c281a12e8f741"),
    "epinions": _tang(
        "epinions", "7eb45830d7cbae511913ed20e82ab4f56760a5e54380dbde7b9e3f9439b53b9a"
    ),
    "filmtrust": Publication(
        "https://guoguibing.github.io/librec/datasets/filmtrust.zip",
        "sha256:de4a55cb4ae26f663d88e9ad1ba1fae2d0d6d7a7499e37dc5245bab470c2d13c",
    ),
    "ml-100k": _movielens("ml-100k", "0e33842e24a9c977be4e0107933c0723"),
    "ml-1m": _movielens("ml-1m", "c4d9eecfca2ab87c1945afe126590906"),
    "ml-10m": _movielens("ml-10m", "ce571fd55effeba0271552578f2648bd"),
    "ml-20m": _movielens("ml-20m", "cd245b17a1ae2cc31bb14903e1204af3"),
    "ml-latest-small": _movielens("ml-latest-small", None),
}
NAMES = ("demo", *PUBLISHED)
_RETRIES = 2


def data_folder() -> Path:
    chosen = os.environ.get("GRAPHREC_DATA")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("graphrec-jax")


def fetch(name: str) -> Path:
    """The publisher's zip in the data folder.

    A file under its name that is not sound may be the user's own, so it is left as it is, and the
    download goes to a folder beside it.
    """
    publication, usual = PUBLISHED[name], data_folder() / f"{name}.zip"
    path = usual
    try:
        if path.exists():
            if _is_sound(path, publication):
                return path
            path = usual.parent / ".graphrec-downloads" / usual.name
            logging.getLogger("graphrec_jax").warning(
                f"{usual} is damaged or is another file, so {path} is fetched and read instead. "
                "Delete it or, if it is yours, pass its path to read it."
            )
        if not (path.exists() and _is_sound(path, publication)):
            path.unlink(missing_ok=True)
            _download(publication, path)
    except (OSError, ValueError) as error:  # no network or folder; a wrong checksum
        raise InputError(
            f"cannot get {name}: {error}\nDownload {publication.url} yourself and put it in "
            f"{usual.parent} as {usual.name}, or set GRAPHREC_DATA to a folder that has it."
        ) from error
    return path


def _download(publication: Publication, path: Path) -> None:
    """Pooch gives a download its name only once it is whole, and tries again after a ValueError."""

    def download(url: str, temporary: str, cache: Any) -> None:
        with progress_bar(True) as show, open(temporary, "wb") as file:
            meter: Any = SimpleNamespace(reset=file.flush, close=file.flush)
            meter.update = lambda _: show(file.tell(), meter.total or None, "bytes")
            pooch.HTTPDownloader(meter, chunk_size=1 << 16)(url, file, cache)
        if not _is_sound(Path(temporary), publication):
            raise ValueError("what the server sent is damaged or is another file")

    with warnings.catch_warnings(action="ignore"):  # any tqdm that it finds wants widgets
        urls = {path.name: publication.url}
        cache = pooch.Pooch(path.parent, "", {path.name: None}, urls, retry_if_failed=_RETRIES)
    cache.fetch(path.name, downloader=download)


def _is_sound(path: Path, publication: Publication) -> bool:
    with path.open("rb") as file:
        if publication.checksum:
            algorithm, digest = publication.checksum.split(":")
            found = hashlib.new(algorithm, file.read(), usedforsecurity=False)
            return found.hexdigest() == digest
        try:
            return zipfile.ZipFile(file).testzip() is None
        except Exception:  # a damaged zip raises almost anything
            return False
