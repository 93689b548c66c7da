"""benchmarks/accelerator.py: it counts small programs rightly, and the step keeps to its limits."""

import json
import subprocess
import sys
from importlib.metadata import distributions

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from benchmarks import accelerator
from benchmarks.counts.kernels import step_launches, total
from benchmarks.counts.padding import padding

CASES = ("generated:200k:1", "generated:200k:1 --members 6", "sparse:1 --cards 8")
# The most that each figure may be, in each of the cases. None is no limit.
LIMITS = {
    "kernels": (172, 223, 272),
    "branch_kernels": (0, 0, 0),
    "open_loops": (0, 0, 0),
    "scatters": (19, 19, 22),
    "gathered_per_rating": (35.0, 57.0, 32.0),
    "scattered_per_rating": (8.0, 34.0, 6.2),
    "kernel_megabytes": (380, 2600, 700),
    "memory_megabytes": (70, 460, 128),
    "collectives": (0, 0, 24),
    "exchanged_bytes_per_rating": (0.0, 0.0, 215.0),
    "tpu_padding": (7.8, 7.24, None),
}

needs_plugin = pytest.mark.skipif(
    not any(distributions(name="jax-cuda13-pjrt")), reason="run `make counts`"
)


@needs_plugin
@pytest.mark.parametrize("case", CASES)
def test_the_step_keeps_to_its_limits(case):
    command = [sys.executable, "-m", "benchmarks.accelerator", *case.split()]
    report = json.loads(subprocess.check_output(command))
    limits = {name: row[CASES.index(case)] for name, row in LIMITS.items()}
    over = {
        name: f"{report[name]} > {limit}"
        for name, limit in limits.items()
        if limit is not None and report[name] > limit
    }
    assert not over
    assert min(report["kernels"], report["gathered_per_rating"], report["kernel_megabytes"]) > 0
    assert (report["collectives"] > 0) == (report["cards"] > 1)


def counted(step, cards=1):
    """One turn of `step(table [4096, 32], index [1024])`, compiled for H100s."""
    mesh = Mesh(np.array(accelerator.absent_cards(cards)), ("cards",))
    split = NamedSharding(mesh, PartitionSpec("cards"))
    table = jax.ShapeDtypeStruct((4096, 32), jnp.float32, sharding=split)
    index = jax.ShapeDtypeStruct((1024,), jnp.int32, sharding=split)

    def loop(table, index):
        work = jax.shard_map(step, mesh=mesh, out_specs=split.spec, in_specs=split.spec)
        return jax.lax.while_loop(lambda x: x[0, 0] < 1, lambda x: work(x, index), table)

    compiled = jax.jit(loop).lower(table, index).compile()
    return total(step_launches(compiled.runtime_executable().hlo_modules()[0]))


@needs_plugin
def test_an_inner_loop_counts_once_for_each_turn():
    def step(table, index):
        def turn(_, table):
            return table.at[index].add(jnp.sin(table[index]))

        return jax.lax.fori_loop(0, 7, turn, table)

    cost = counted(step)
    assert (cost["scatters"], cost["scatter_places"]) == (7, 7 * 1024)
    assert (cost["gathers"], cost["gather_places"]) == (7, 7 * 1024)


@needs_plugin
def test_a_kernel_moves_its_input_and_its_output():
    cost = counted(lambda table, _: jnp.sin(table))
    assert (cost["kernels"], cost["bytes"]) == (1, 2 * 4096 * 32 * 4)


@needs_plugin
def test_a_gather_among_cards_exchanges_the_whole_array():
    def step(table, index):
        return table * jax.lax.all_gather(table, "cards", tiled=True)[index].sum()

    cost = counted(step, cards=4)
    assert (cost["collectives"], cost["exchanged_bytes"]) == (1, 4096 * 32 * 4)


@pytest.mark.parametrize(
    ("shape", "factors"),
    [
        ((16, 256), (1, 1)),
        ((1024, 16), (8, 1)),
        ((2, 1024), (4, 4)),
        ((3, 1024, 1, 64), (2, 1)),
        ((100,), (1.28, 1.28)),
    ],
)
def test_padding_fills_tiles_of_8_by_128(shape, factors):
    lowered = jax.jit(jnp.sin).lower(jax.ShapeDtypeStruct(shape, jnp.float32))
    found = padding(lowered.compiler_ir("hlo").get_hlo_module(), 1)
    assert (found["tpu_padding"], found["tpu_padding_reordered"]) == factors


def test_padding_names_a_narrow_array_inside_the_program():
    lowered = jax.jit(lambda x: (x @ x[:2].T).sum()).lower(jnp.ones((1024, 128)))
    (worst,) = padding(lowered.compiler_ir("hlo").get_hlo_module(), 1)["tpu_worst_arrays"]
    assert worst.startswith("float32[1024, 2] x 1: 0.0 to 0.5 MB")
    assert worst.endswith("dot_general")
