import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """For child processes: CPUs, one compilation cache, and no proxy between loopback sockets."""
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path_factory.mktemp("compiled"))}
    inherited = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    chosen = {
        "JAX_PLATFORMS": "cpu",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "PYTHONPATH": str(Path(__file__).parents[2]),
        # These programs run for a moment, so optimising them would be most of the time.
        "XLA_FLAGS": "--xla_backend_optimization_level=0",
    }
    return cache | inherited | chosen
