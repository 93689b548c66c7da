import ctypes
import gc
import os
import sys
from pathlib import Path

import psutil
import pytest
from hypothesis import settings
lazy import jax

from graphrec_jax.cli.runtime import collect_less

collect_less()

# Commands under test would otherwise fill the user's own cache of compiled programs. Every program
# is kept there, so that the workers and the processes that they start compile each one once.
os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache/jax")
)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache")  # for lists
# OpenBLAS's threads spin while they wait. Beside another worker, that takes 20 times the work.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["TERM"] = "xterm"  # a dumb terminal gets no progress bar

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


_most_bytes = 2e9


def pytest_runtest_logfinish():
    """Compiled programs are most of a worker's memory. Those still wanted come back from disk."""
    global _most_bytes
    if psutil.Process().memory_info().rss > _most_bytes:
        jax.clear_caches()
        gc.collect()
        if sys.platform == "linux":
            ctypes.CDLL(None).malloc_trim(0)
        _most_bytes = max(2e9, psutil.Process().memory_info().rss + 5e8)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. A test that asks for it is skipped where there is none."""
    if not os.environ.get("GRAPHREC_DATA"):
        pytest.skip("GRAPHREC_DATA is not set")
    return Path(os.environ["GRAPHREC_DATA"])
