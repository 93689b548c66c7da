"""How much a TPU's tiles of 8 by 128 would add to a lowered program's arrays."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import Any

from benchmarks.counts.hlo import Instruction, Module, Shape, arrays, bytes_of, kind, source_name

_TILE = (128, 8)  # from the last axis backwards


def padded_bytes(array: Shape) -> list[int]:
    """In each order of the axes, the written one first. The compiler drops those of length 1."""
    axes = [size for size in reversed(array.dimensions()) if size != 1]

    def padded(sizes: tuple[int, ...]) -> int:
        tiled = [size + -size % tile for size, tile in zip(sizes, _TILE, strict=False)]
        return math.prod([*tiled, *sizes[len(_TILE) :]]) * array.numpy_dtype().itemsize

    return list(map(padded, permutations(axes)))


def padding(module: Module, worst: int) -> dict[str, Any]:
    """Padded bytes ÷ plain bytes, and the `worst` shapes by the bytes that they gain."""
    by_shape = defaultdict(list)
    for instruction in {each.name: each for each in _stored(module)}.values():
        for array in arrays(instruction.shape):
            label = f"{array.numpy_dtype()}{list(array.dimensions())}"
            sizes, source = padded_bytes(array), source_name(instruction)
            by_shape[label].append((bytes_of(array), sizes[0], min(sizes), source))
    plain, padded, least = (
        {label: sum(each[column] for each in alike) for label, alike in by_shape.items()}
        for column in range(3)
    )
    return {
        "tpu_padding": round(sum(padded.values()) / sum(plain.values()), 2),
        "tpu_padding_reordered": round(sum(least.values()) / sum(plain.values()), 2),
        "tpu_worst_arrays": [
            f"{label} x {len(by_shape[label])}: {plain[label] / 1e6:.1f} to "
            f"{padded[label] / 1e6:.1f} MB, as in {by_shape[label][0][-1]}"
            for label in sorted(plain, key=lambda label: plain[label] - padded[label])[:worst]
        ],
    }


def _stored(module: Module) -> Iterator[Instruction]:
    """The arrays that fusion is unlikely to keep out of memory. Elementwise results are not."""
    yield from (i for i in module.computations()[-1].instructions() if kind(i) == "Parameter")
    for computation in module.computations():
        for instruction in computation.instructions():
            match kind(instruction):
                case "Dot" | "DotGeneral" | "Gather" | "Scatter" | "Sort":
                    yield from (instruction, *instruction.operands())
                case "Reduce" | "ReduceWindow":
                    yield instruction
