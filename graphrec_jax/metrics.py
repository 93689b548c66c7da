"""Errors of ratings and of their distributions. `mae` and `rmse` also work under `jit`."""

from typing import Any, NamedTuple

import numpy as np


class Score(NamedTuple):
    mae: float
    rmse: float
    count: int  # type: ignore[assignment]


def mae(predictions: Any, ratings: Any) -> Any:
    """The mean absolute error of `[n]` predictions."""
    return abs(predictions - ratings).mean()


def rmse(predictions: Any, ratings: Any) -> Any:
    """The root mean squared error of `[n]` predictions."""
    return ((predictions - ratings) ** 2).mean() ** 0.5


def score(predictions: Any, ratings: Any) -> Score | None:
    """Both errors in float64, on the host. None when there is nothing to score."""
    if len(ratings) == 0:
        return None
    predictions, ratings = np.asarray(predictions, np.float64), np.asarray(ratings, np.float64)
    return Score(float(mae(predictions, ratings)), float(rmse(predictions, ratings)), len(ratings))


def log_losses(probabilities: Any, level: Any) -> Any:
    """In nats, `[n]`, for probabilities `[n, levels]` and the level of each rating."""
    return -np.log(probabilities[np.arange(len(level)), level].astype(np.float64) + 1e-30)


def calibration_error(probabilities: Any, level: Any) -> float:
    """The gap between a level's probability and its frequency, on average over the levels.

    For each level, the ratings are grouped by its probability, in steps of a tenth.
    """
    gaps = [
        abs(np.bincount((10 * p).clip(0, 9).astype(int), p - (level == k))).sum()
        for k, p in enumerate(probabilities.T)
    ]
    return float(np.mean(gaps) / len(level))
