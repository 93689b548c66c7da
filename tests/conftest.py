import os
from pathlib import Path

import pytest
from hypothesis import settings

from graphrec_jax.cli.runtime import collect_less

collect_less()

# Commands under test would otherwise fill the user's own cache of compiled programs.
os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache/jax")
)
os.environ["TERM"] = "xterm"  # a dumb terminal gets no progress bar

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. A test that asks for it is skipped where there is none."""
    if not os.environ.get("GRAPHREC_DATA"):
        pytest.skip("GRAPHREC_DATA is not set")
    return Path(os.environ["GRAPHREC_DATA"])
