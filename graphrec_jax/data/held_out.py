"""The three parts that `fit` and `tune` work on: the user's own, or else a split."""

from typing import Any

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.load import load
from graphrec_jax.data.split import with_parts
from graphrec_jax.errors import InputError


def with_split(
    data: Dataset, valid: Any, test: Any, train_ratio: float, seed: int, by: str
) -> Dataset:
    """`data` with each rating's part. `valid` and `test` are anything that `load` reads."""
    if not isinstance(data, Dataset):
        raise InputError(f"data must be a Dataset, not a {type(data).__name__}; `load` makes one")
    if valid is not None or test is not None:
        data = load(data, valid=valid, test=test)
    return with_parts(data, train_ratio, seed, by)
