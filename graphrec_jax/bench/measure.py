"""One row of `graphrec bench`: one data set, width and precision on this machine."""

import os
from dataclasses import asdict
from typing import Any

import numpy as np

from graphrec_jax.bench.task import Task, size_of
from graphrec_jax.bench.timing import to_target
from graphrec_jax.bench.worker import Timekeeper
from graphrec_jax.data.dataset import Dataset
lazy from graphrec_jax.models.centrality.protocol import evaluate

_CENTRALITY_USERS = 1000


def measure(
    worker: Timekeeper,
    name: str,
    task: Task,
    rounds: int,
    round_seconds: float,
    profile: str | None = None,
) -> dict[str, Any]:
    """Time `task` with no compilation cache, and close `worker`. `profile` is a trace's folder."""
    with worker:
        worker.start("graphrec_jax.bench.contender:uncached", task)
        for _ in range(rounds):
            worker.call("round", round_seconds)
        if profile is not None:
            worker.call("ask", "profile", profile)
        row = worker.call("row")
        return {
            "data": os.path.basename(os.path.abspath(name)),
            "size": size_of(task),
            "split": task.split,
            "settings": asdict(task.settings),
            "machine": worker.call("ask", "machine"),
            "devices": task.devices,
            **row,
            "target_rmse": task.target_rmse,
            "to_target": to_target(row, worker.call("race")),
            **worker.call("ask", "finish", rounds),
            "floor": worker.call("ask", "floor"),
            "centrality_users_per_second": worker.submit(_centrality_rate, task.train).result(),
        }


def _centrality_rate(data: Dataset) -> float | None:
    """Users a second under the centrality paper's protocol. None for data with no factors."""
    if len(data.factors) == 0 or np.bincount(data.user_index).max() < 2:
        return None
    result = evaluate(data, _CENTRALITY_USERS, repeats=5)
    return result.users * result.repeats / result.compute_seconds
