import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from graphrec_jax.models.centrality.device import Block, rate_factors

SHARDED = """
import jax, numpy as np
from graphrec_jax.models.centrality.device import rate_factors
from tests.centrality.test_device import random_block

block = random_block(8)
mesh = jax.make_mesh((4,), ("users",), axis_types=(jax.sharding.AxisType.Auto,))
spread = jax.device_put(block, jax.NamedSharding(mesh, jax.P("users")))
one, many = rate_factors(block), rate_factors(spread)
assert many.level.addressable_shards[0].data.shape == (2, 16)
np.testing.assert_array_equal(many.level, one.level)
np.testing.assert_allclose(many.centrality, one.centrality, rtol=1e-5)
assert jax.export.export(rate_factors, platforms=["tpu"])(spread).nr_devices == 4
"""


def random_block(levels):
    rng = np.random.default_rng(0)
    return Block(
        rng.random((8, 16, 32)) < 0.15,
        rng.integers(levels, size=(8, 32), dtype=np.int32),
        rng.random((8, levels), np.float32),
    )


@pytest.mark.parametrize("levels", [8, 64])
@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_it_lowers_with_full_precision_and_no_float64(platform, levels):
    text = jax.export.export(rate_factors, platforms=[platform])(random_block(levels)).mlir_module()
    assert "f64" not in text
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    # The one exception multiplies zeros and ones.
    [inexact] = [line for line in products if "HIGHEST" not in line]
    assert inexact.count("xbf16>") == 2
    assert len(products) > 1


def test_only_a_vote_on_the_tie_line_is_in_doubt():
    # Stars with 10,000 items at level 1, and at level 0: as many, 0.01% fewer, 0.1% fewer.
    item = np.arange(20_000)
    incidence = item < np.array([20_000, 19_999, 19_990])[:, None, None]
    level = np.tile(item < 10_000, (3, 1)).astype(np.int32)
    result = rate_factors(Block(incidence, level, np.zeros((3, 8), np.float32)))
    assert result.doubtful.tolist() == [False, True, False]
    assert result.level[::2, 0].tolist() == [0, 1]


def test_it_shards_over_users(pytestconfig):
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    command = [sys.executable, "-c", SHARDED]
    subprocess.run(command, env=environment, cwd=pytestconfig.rootpath, check=True)
