"""MAE and RMSE. They take NumPy or JAX arrays, and work under `jit`."""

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
