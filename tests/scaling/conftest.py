import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def environment():
    """For child processes: CPUs, and no proxy between loopback sockets."""
    inherited = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    return inherited | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(Path(__file__).parents[2])}
