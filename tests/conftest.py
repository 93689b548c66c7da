import gc
import os
from pathlib import Path

import psutil
import pytest
from hypothesis import settings
lazy import jax

from graphrec_jax.cli.runtime import collect_less
lazy from graphrec_jax.heap import release_heap

collect_less()

# Commands under test would otherwise fill the user's own cache of compiled programs. Every program
# is kept there, so that the workers and the processes that they start compile each one once.
os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache/jax")
)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache")  # for lists
# Most programs run for a moment, so optimising them would be a third of their time.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# OpenBLAS's threads spin while they wait. Beside another worker, that takes 20 times the work.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["TERM"] = "xterm"  # a dumb terminal gets no progress bar

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes the folders that use `serving/shared.py`'s models. Others go by file."""
    for item in items:
        shares = item.path.parent.name in ("choice", "runs", "scaling", "serving")
        item.add_marker(pytest.mark.xdist_group("shared" if shares else item.path.stem))


_most_bytes = 2e9


def _held_bytes():
    """Over half of what a compilation takes is free afterwards, and still held by `malloc`."""
    gc.collect()
    release_heap()
    return psutil.Process().memory_info().rss


def pytest_runtest_logfinish():
    """Compiled programs are most of a worker's memory. Those still wanted come back from disk."""
    global _most_bytes
    if psutil.Process().memory_info().rss > _most_bytes:
        if (held := _held_bytes()) > 1.8e9:
            jax.clear_caches()
            held = _held_bytes()
        _most_bytes = max(2e9, held + 3e8)


@pytest.fixture
def optimised(monkeypatch):
    """The package's programs are compiled as they are for a user, and so run ten times as fast."""
    monkeypatch.delenv("XLA_FLAGS")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. A test that asks for it is skipped where there is none."""
    if not os.environ.get("GRAPHREC_DATA"):
        pytest.skip("GRAPHREC_DATA is not set")
    return Path(os.environ["GRAPHREC_DATA"])
