"""The three parts that `fit` and `tune` work on: the user's own, or else a split."""

from typing import Any

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.load import load
from graphrec_jax.data.split import with_parts
from graphrec_jax.errors import InputError


def with_split(
    data: Dataset, valid: Any, test: Any, train_ratio: float, seed: int, by: str
) -> Dataset:
    """`data` with each rating's part."""
    return with_parts(with_held_out(data, valid, test), train_ratio, seed, by)


def with_held_out(data: Dataset, valid: Any, test: Any) -> Dataset:
    """`valid` and `test` are anything that `load` reads."""
    if not isinstance(data, Dataset):
        raise InputError(f"data must be a Dataset, not a {type(data).__name__}; `load` makes one")
    return data if valid is test is None else load(data, valid=valid, test=test)
