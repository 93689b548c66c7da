"""Blocks through the device, a few at a time, so that packing and computing overlap."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from graphrec_jax.graph.hosts import fetch
from graphrec_jax.graph.mesh import SPLIT, by_shares, device_count, put
from graphrec_jax.models.centrality.blocks import Shape, fill
from graphrec_jax.models.centrality.device import Block, FactorRatings, rate_factors
from graphrec_jax.models.centrality.graphs import Graphs
from graphrec_jax.models.centrality.histories import Integers
from graphrec_jax.ops.compiler import COMPILER_OPTIONS

THREADS = 4


@jax.jit
def rate_shares(block: Block) -> FactorRatings:
    """`rate_factors`, where each device iterates for as long as its own users need."""
    return by_shares(lambda share, _: rate_factors(share), block, None)


class Runner:
    """Compiles `rate_factors` once for each shape, and counts the seconds that takes.

    With a mesh, each of its devices gets a block.
    """

    def __init__(self, mesh: Mesh | None = None) -> None:
        self.compile_seconds, self.mesh = 0.0, mesh
        self.programs: dict[Shape, Any] = {}

    def run(
        self, graphs: Graphs, blocks: list[tuple[Integers, Shape]]
    ) -> Iterator[tuple[Integers, FactorRatings]]:
        """Each block's users with its result, as NumPy arrays."""
        blocks = _joined(blocks, device_count(self.mesh))

        def compute(block: tuple[Integers, Shape]) -> tuple[Integers, FactorRatings]:
            users, shape = block
            arrays = fill(graphs, users, shape)
            if self.mesh is not None:
                arrays = Block(*(put(array, self.mesh) for array in arrays))
            return users, fetch(self.programs[shape](arrays))

        with ThreadPoolExecutor(THREADS) as pool:
            started = time.perf_counter()
            new = sorted({shape for _, shape in blocks} - self.programs.keys())
            # Lowered in the caller's thread, where `jax.default_device` and the like apply.
            compiling = [
                pool.submit(_lower(shape, self.mesh).compile, COMPILER_OPTIONS) for shape in new
            ]
            self.programs.update(zip(new, [job.result() for job in compiling], strict=True))
            self.compile_seconds += time.perf_counter() - started
            # Hosts must gather the results in one order, which threads would not keep.
            yield from (
                map(compute, blocks) if jax.process_count() > 1 else pool.map(compute, blocks)
            )


def _joined(blocks: list[tuple[Integers, Shape]], count: int) -> list[tuple[Integers, Shape]]:
    """Each `count` neighbouring blocks of one shape, as one block."""
    joined = []
    for shape, alike in groupby(blocks, key=lambda block: block[1]):
        users, rows = np.concatenate([users for users, _ in alike]), shape.users * count
        for first in range(0, len(users), rows):
            joined.append((users[first : first + rows], shape._replace(users=rows)))
    return joined


def _lower(shape: Shape, mesh: Mesh | None) -> jax.stages.Lowered:
    users, items, factors, levels = shape
    split = None if mesh is None else NamedSharding(mesh, SPLIT)
    arrays: list[Any] = [
        jax.ShapeDtypeStruct((users, factors, items), np.bool_, sharding=split),
        jax.ShapeDtypeStruct((users, items), np.int32, sharding=split),
        jax.ShapeDtypeStruct((users, levels), np.float32, sharding=split),
    ]
    return rate_shares.lower(Block(*arrays))
