"""Blocks through the device, a few at a time, so that packing and computing overlap."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from graphrec_jax.baselines.centrality.blocks import Shape, fill
from graphrec_jax.baselines.centrality.device import Block, FactorRatings, rate_factors
from graphrec_jax.baselines.centrality.graphs import Graphs
from graphrec_jax.baselines.centrality.histories import Integers

_THREADS = 4


class Runner:
    """Compiles `rate_factors` once for each shape, and counts the seconds that takes."""

    def __init__(self) -> None:
        self.compile_seconds = 0.0
        self.programs: dict[Shape, Any] = {}

    def run(
        self, graphs: Graphs, blocks: list[tuple[Integers, Shape]]
    ) -> Iterator[tuple[Integers, FactorRatings]]:
        """Each block's users with its result, as NumPy arrays."""

        def compute(block: tuple[Integers, Shape]) -> tuple[Integers, FactorRatings]:
            users, shape = block
            return users, jax.device_get(self.programs[shape](fill(graphs, users, shape)))

        with ThreadPoolExecutor(_THREADS) as pool:
            started = time.perf_counter()
            new = list({shape for _, shape in blocks} - self.programs.keys())
            # Lowered in the caller's thread, where `jax.default_device` and the like apply.
            compiling = [pool.submit(_lower(shape).compile) for shape in new]
            self.programs.update(zip(new, [job.result() for job in compiling], strict=True))
            self.compile_seconds += time.perf_counter() - started
            yield from pool.map(compute, blocks)


def _lower(shape: Shape) -> jax.stages.Lowered:
    users, items, factors, levels = shape
    arrays: list[Any] = [
        jax.ShapeDtypeStruct((users, factors, items), np.bool_),
        jax.ShapeDtypeStruct((users, items), np.int32),
        jax.ShapeDtypeStruct((users, levels), np.float32),
    ]
    return rate_factors.lower(Block(*arrays))
