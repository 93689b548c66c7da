"""Seeded splits into training, validation and test ratings."""

from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from graphrec_jax.data.dataset import TEST, TRAIN, VALID, Dataset
from graphrec_jax.errors import InputError


def split(
    data: Dataset, train_ratio: float = 0.8, seed: int = 0
) -> tuple[Dataset, Dataset, Dataset]:
    """Training, validation and test sets over the same ids, links and factors."""
    return replace(data, part=assign_parts(data, train_ratio, seed)).parts


def assign_parts(data: Dataset, train_ratio: float = 0.8, seed: int = 0) -> NDArray[np.int8]:
    """TRAIN, VALID or TEST for each rating, `[ratings]`, whatever the ratings' values are.

    `train_ratio` of the ratings train and the rest are halved. Held-out sets that came with the
    data are kept; if there is only a test set, `(1 - train_ratio) / 2` of the others validate.
    """
    if not isinstance(train_ratio, Real) or not 0 < float(train_ratio) <= 1:
        raise InputError(f"the train ratio must be above 0 and at most 1, not {train_ratio!r}")
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")
    part = np.full(len(data), TRAIN, np.int8) if data.part is None else data.part.copy()
    if train_ratio == 1 or (part == VALID).any():
        return part

    rows = np.flatnonzero(part == TRAIN)
    held = len(rows) - round(train_ratio * len(rows))
    valid = held // 2
    if valid == 0 or held == len(rows):
        raise InputError(
            f"too few ratings to split: {len(rows):,} at a train ratio of {train_ratio} leave a "
            "part empty; give more ratings or another --train-ratio (1 holds nothing out)"
        )
    drawn = rows[np.random.default_rng(seed).permutation(len(rows))[:held]]
    part[drawn[:valid]] = VALID
    if data.part is None:
        part[drawn[valid:]] = TEST
    return part
