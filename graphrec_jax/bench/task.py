"""What every contender in a timing is given. Nothing here imports JAX."""

import re
from dataclasses import dataclass
from typing import Any

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.split import split
from graphrec_jax.data.synthetic import generate
from graphrec_jax.errors import InputError
from graphrec_jax.metrics import rmse
from graphrec_jax.models.biases import fit_biases
from graphrec_jax.settings import Settings

GENERATED = "generated:"
_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6}
_FEWEST, _MOST = 2_000, 10**9


@dataclass(frozen=True)
class Task:
    train: Dataset
    valid: Dataset
    test: Dataset
    settings: Settings
    target_rmse: float  # the ridge biases' on `valid`
    devices: int = 1
    split: str = "random"


def make_task(data: Dataset, settings: Settings, by: str = "random") -> Task:
    data.require_varied_ratings()
    train, valid, test = split(data, 0.8, settings.seed, by=by)
    predicted = fit_biases(train, valid).predict(valid.user_index, valid.item_index)
    return Task(train, valid, test, settings, float(rmse(predicted, valid.rating)), split=by)


def generated(name: str) -> Dataset:
    """The graph `generated:RATINGS[:SEED]`, such as `generated:500k` or `generated:10m:7`."""
    match = re.fullmatch(rf"{GENERATED}([0-9]{{1,10}})([km]?)(?::([0-9]{{1,9}}))?", name.lower())
    if match is None:
        raise InputError(f"write {GENERATED}RATINGS[:SEED], such as {GENERATED}500k, not {name!r}")
    ratings = int(match[1]) * _SUFFIXES[match[2]]
    if not _FEWEST <= ratings <= _MOST:
        raise InputError(f"a generated graph has {_FEWEST:,} to {_MOST:,} ratings, not {ratings:,}")
    return generate(
        users=ratings // 40,
        items=ratings // 10,
        ratings=ratings,
        links=ratings // 3,
        seed=int(match[3] or 0),
    )


def size_of(task: Task) -> dict[str, Any]:
    train = task.train
    return {
        "users": len(train.users),
        "items": len(train.items),
        "train_ratings": len(train),
        "links": len(train.truster),
    }
