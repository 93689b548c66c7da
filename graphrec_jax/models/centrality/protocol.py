"""The paper's protocol: random users, each split 80/20, with errors averaged user by user."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.errors import InputError
from graphrec_jax.models.centrality.histories import (
    Histories,
    Integers,
    batches,
    item_factors,
    ranges,
    sum_runs,
)
from graphrec_jax.models.centrality.profiles import Profiles
from graphrec_jax.models.centrality.runner import Runner

_BATCH_RATINGS = 2**21  # ratings split and scored at a time


class Trials(NamedTuple):
    """Split histories. A user who is drawn in several repeats is a trial in each."""

    repeat: Integers  # [trials]
    train: Histories
    test: Histories


class Errors(NamedTuple):
    mae: float
    rmse: float


@dataclass(frozen=True)
class Evaluation:
    vote: Errors
    weighted_mean: Errors
    user_mean: Errors
    users: int  # in each repeat
    repeats: int
    predictions: int
    fallbacks: int  # predictions for items with no factor in the user's graph
    compile_seconds: float
    compute_seconds: float  # everything else


def draw_trials(data: Dataset, users: int | None, repeats: int, seed: int) -> Iterator[Trials]:
    """For each repeat, up to `users` of the users with two ratings or more; all, with None."""
    if repeats < 1 or (users is not None and users < 1):
        raise InputError("the numbers of users and repeats must be at least 1")
    if seed < 0:
        raise InputError("the seed must be 0 or more")
    histories = Histories.of(data)
    eligible = np.flatnonzero(histories.count >= 2)
    if not len(eligible):
        raise InputError("no user has two ratings: one to learn from and one to test on")
    users = min(users or len(eligible), len(eligible))
    rng = np.random.default_rng(seed)
    drawn = np.concatenate([rng.choice(eligible, users, replace=False) for _ in range(repeats)])
    for part in batches(histories.count[drawn], _BATCH_RATINGS):
        repeat = np.arange(part.start, part.stop) // users
        yield Trials(repeat, *_split(histories, drawn[part], rng))


def evaluate(
    data: Dataset,
    users: int | None = 1000,
    repeats: int = 5,
    seed: int = 0,
    mesh: Mesh | None = None,
) -> Evaluation:
    """Run the protocol. MAE and RMSE are each user's own, averaged over users and repeats."""
    started, runner, factors = time.perf_counter(), Runner(mesh), item_factors(data)
    totals, trials, predictions, fallbacks = np.zeros((3, 2)), 0, 0, 0
    for _, train, test in draw_trials(data, users, repeats, seed):
        profiles = Profiles(train, factors, runner)
        rated, fallback = profiles.rate(test.user, test.item, "vote", "mean")
        rated.append(train.mean[test.user].astype(np.float32))
        for total, prediction in zip(totals, rated, strict=True):
            error = np.subtract(prediction, test.rating, dtype=np.float64)
            total[0] += (sum_runs(abs(error), test.count) / test.count).sum()
            total[1] += np.sqrt(sum_runs(error**2, test.count) / test.count).sum()
        trials += len(test.count)
        predictions += len(fallback)
        fallbacks += int(fallback.sum())
    vote, weighted_mean, user_mean = (Errors(*row) for row in (totals / trials).tolist())
    return Evaluation(
        vote,
        weighted_mean,
        user_mean,
        users=trials // repeats,
        repeats=repeats,
        predictions=predictions,
        fallbacks=fallbacks,
        compile_seconds=runner.compile_seconds,
        compute_seconds=time.perf_counter() - started - runner.compile_seconds,
    )


def _split(
    histories: Histories, users: Integers, rng: np.random.Generator
) -> tuple[Histories, Histories]:
    """Hold out a random fifth of each user's ratings, to the nearest rating and at least one."""
    count = histories.count[users]
    held = np.maximum((count + 2) // 5, 1)
    # Sorting integers of (user, random bits, place in the history) shuffles every history at once.
    place_bits, user_shift = int(count.max()).bit_length(), 63 - len(users).bit_length()
    key = rng.integers(1 << (user_shift - place_bits), size=count.sum())
    key <<= place_bits
    key |= ranges(np.arange(len(users)) << user_shift, count)
    key.sort()
    key &= (1 << place_bits) - 1
    key += np.repeat(histories.start[users], count)
    in_test = np.repeat(np.tile([False, True], len(users)), np.c_[count - held, held].ravel())
    train, test = key[~in_test], key[in_test]
    return (
        Histories(count - held, histories.item[train], histories.rating[train]),
        Histories(held, histories.item[test], histories.rating[test]),
    )
