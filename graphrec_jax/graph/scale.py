"""The rating scale, as the training ratings show it."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from flax import struct
from numpy.typing import NDArray

MAX_LEVELS = 21  # enough for 0 to 10 in halves, or -10 to 10
_BINS = 10


class Scale(struct.PyTreeNode):
    """The range that predictions stay in, and the levels that have an opinion embedding."""

    low: jax.Array  # float32 []
    high: jax.Array  # float32 []
    levels: jax.Array  # float32 [levels], increasing

    def level_of(self, rating: NDArray[np.float32]) -> NDArray[Any]:
        """The nearest level of each rating, int8 `[n]`."""
        levels = np.asarray(self.levels, np.float64)
        level = np.zeros(len(rating), np.int8)
        for boundary in ((levels[1:] + levels[:-1]) / 2).astype(np.float32):
            level += rating > boundary
        return level


def find_scale(rating: NDArray[np.float32]) -> Scale:
    """Each distinct rating is a level. A continuous scale gets the middles of its deciles."""
    values = np.sort(pd.unique(rating))
    levels = values
    if len(values) > MAX_LEVELS:
        levels = np.unique(np.quantile(rating, (np.arange(_BINS) + 0.5) / _BINS).astype(np.float32))
    return Scale(*jax.device_put((values[0], values[-1], levels)))
