"""A probability for each rating level, around any model's predicted mean.

A level's logit is linear in how often the user gives it, how often the item gets it, and its
distance from the mean. Validation ratings fit those few weights. The probabilities are then tilted,
by `exp(θ · level)`, until their mean is the model's.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from scipy.optimize import minimize
lazy from scipy.special import ndtr, ndtri

from graphrec_jax.data.dataset import Dataset, Indices
from graphrec_jax.graph.scale import MAX_LEVELS

Floats = NDArray[np.float64]
Calibration = Mapping[str, NDArray[Any]]

_BINS = 32  # of a continuous scale, and the quantiles that are kept of each
_LEAST_IN_BIN = 10  # training ratings at each of its ends
_PRIOR_RATINGS = 10  # at the overall shares, that each node's own are added to
_MARGIN = 0.05  # a mean stays this share of the way from each end of the scale to its middle
_USUAL = np.array([0.5, 0.25, 0, 0, 0, 0, 0, 0])  # the weights of `_features` with no validation
_PENALTY = 3.0  # on a weight's distance from that, against the summed log loss
_MOST_RATINGS = 30_000  # to calibrate on; more gain nothing
_BLOCK = 1 << 15


class Distribution:
    """The distributions of any pairs, from the training ratings and what `calibrate` found.

    Attributes:
        levels: float32 `[levels]`. A continuous scale is cut into bins, and these are their means.
    """

    def __init__(self, train: Dataset, calibration: Calibration) -> None:
        self.calibration, self.levels = calibration, calibration["within"].mean(1)
        self.is_continuous: bool = calibration["within"].shape[1] > 1
        self._prior = calibration["prior"][:, None]
        self._centre = calibration["prior"] @ self.levels
        self._unit = (calibration["prior"] @ (self.levels - self._centre) ** 2) ** 0.5 or 1.0
        self._x = (self.levels - self._centre) / self._unit
        level, levels = self.level_of(train.rating), len(self.levels)
        self._counts = [  # [levels, nodes], and a last column of zeros that index -1 reads
            np.bincount(level * nodes + node, minlength=levels * nodes).reshape(levels, nodes)
            for node, nodes in (
                (train.user_index, len(train.users) + 1),
                (train.item_index, len(train.items) + 1),
            )
        ]

    def level_of(self, rating: NDArray[Any]) -> NDArray[np.intp]:
        return np.searchsorted(self.calibration["edges"], rating)

    def probabilities(self, user: Indices, item: Indices, mean: NDArray[Any]) -> NDArray[Any]:
        """float32 `[n, levels]`, for the model's predictions `mean`."""
        found = np.empty((len(mean), len(self.levels)), np.float32)
        for rows in (slice(first, first + _BLOCK) for first in range(0, len(mean), _BLOCK)):
            target, features = self._features(user[rows], item[rows], mean[rows])
            logits = self._logits(self.calibration["weights"], target, features)
            found[rows] = _tilted(logits, self._x, target, np.zeros_like(target))[0].T
        return found

    def quantile(self, probabilities: NDArray[Any], share: float = 0.5) -> NDArray[np.float32]:
        """The least rating with at least this share at or below it, `[n]`."""
        within, up_to = self.calibration["within"], probabilities.cumsum(1)
        level = (up_to[:, :-1] < share).sum(1)
        at = np.arange(len(level)), level
        part = 1 - (up_to[at] - share) / probabilities[at]
        return within[level, (part * within.shape[1]).astype(int).clip(0, within.shape[1] - 1)]

    def fitted(self, valid: Dataset, mean: NDArray[Any]) -> Floats:
        """The weights with the least log loss, by L-BFGS."""
        target, features = self._features(valid.user_index, valid.item_index, mean)
        level, x, usual = self.level_of(valid.rating), self._x, self.calibration["weights"]
        given, tilt = np.arange(len(x))[:, None] == level, np.zeros_like(target)

        def loss(weights: Floats) -> tuple[float, Floats]:
            p, variance = _tilted(self._logits(weights, target, features), x, target, tilt)
            # The last term is the tilt's answer to a change in the logits.
            by_logit = p - given - p * (x[:, None] - target) * ((target - x[level]) / variance)
            by_weight = np.r_[np.tensordot(features, by_logit), by_logit.sum(1), by_logit @ target]
            away = weights - usual
            total = -np.log(p[given] + 1e-30).sum() + _PENALTY / 2 * away @ away
            return total / len(level), (by_weight + _PENALTY * away) / len(level)

        return minimize(loss, usual, jac=True, method="L-BFGS-B", tol=1e-6).x

    def _features(self, user: Indices, item: Indices, mean: NDArray[Any]) -> tuple[Floats, Floats]:
        """The mean in standard deviations, `[n]`, and the features, `[8, levels, n]`."""
        x, mean = self._x, np.polyval(self.calibration["line"], mean.astype(np.float64))
        target = ((mean - self._centre) / self._unit).clip(*(1 - _MARGIN) * x[[0, -1]])
        distance = np.minimum(abs(x[:, None] - target), 6) / 2
        habits, spreads = [], [2 * distance, distance**2]
        for counts, node in zip(self._counts, (user, item), strict=True):
            count = counts.take(node, 1)
            ratings = count.sum(0)
            share = (count + _PRIOR_RATINGS * self._prior) / (ratings + _PRIOR_RATINGS)
            variance = x**2 @ share - (x @ share) ** 2
            habits.append(np.log(share / self._prior))
            spreads += [distance**2 * np.log(variance + 1e-6), distance**2 / np.sqrt(ratings + 1)]
        return target, np.stack(habits + spreads)

    def _logits(self, weights: Floats, target: Floats, features: Floats) -> Floats:
        """Each level also has a line through the mean. Returns `[levels, n]`."""
        shared, (offset, slope) = weights[: len(features)], weights[len(features) :].reshape(2, -1)
        line = np.log(self._prior) + offset[:, None] + slope[:, None] * target
        return line + np.tensordot(shared, features, 1)


def calibrate(train: Dataset, valid: Dataset, mean: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """What `Distribution` needs, from a model's predictions `mean` for the `valid` ratings."""
    found = _levels(train.rating) | {"line": _line(mean.astype(np.float64), valid.rating)}
    found["weights"] = np.r_[_USUAL, np.zeros(2 * len(found["prior"]))]
    if len(valid):
        rows = np.random.default_rng(0).permutation(len(valid))[:_MOST_RATINGS]
        found["weights"] = Distribution(train, found).fitted(valid.take(rows), mean[rows])
    return found


def _levels(rating: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
    """The edges between levels, their shares, and some quantiles within each."""
    values, ordered = np.sort(pd.unique(rating)), np.sort(rating)
    edges, places = (values[1:] + values[:-1]) / 2, np.array([0.5])
    if len(values) > MAX_LEVELS:
        below = ordered[ordered < values[-1]]
        # Bins of equal counts would be too wide at the ends to place an extreme prediction.
        reach = -ndtri(np.clip(_LEAST_IN_BIN / len(below), 1e-3, 0.1))
        shares = ndtr(np.linspace(-reach, reach, _BINS - 1))
        edges = np.unique(below[(shares * len(below)).astype(int)])
        places = (np.arange(_BINS) + 0.5) / _BINS
    starts = np.r_[0, np.searchsorted(ordered, edges, "right")]
    counts = np.diff(starts, append=len(rating))
    within = ordered[starts[:, None] + (counts[:, None] * places).astype(int)]
    return {"edges": edges, "prior": counts / len(rating), "within": within}


def _line(mean: Floats, rating: NDArray[np.float32]) -> Floats:
    """A slope and an offset for the mean. They change it only if it is clearly too bold or biased.

    A vote, say, is no mean, and no calibrated distribution could have it as its own.
    """
    if len(mean) > 2 and np.ptp(mean) > 1e-4 * np.ptp(rating):
        line = np.polyfit(mean, rating, 1)
        before, after = (((x - rating) ** 2).sum() for x in (mean, np.polyval(line, mean)))
        if after < (0.99 - 10 / len(mean)) * before:
            return line
    return np.array([1.0, 0.0])


def _tilted(logits: Floats, x: Floats, target: Floats, tilt: Floats) -> tuple[Floats, Floats]:
    """`softmax(logits + tilt · x)` with the mean `target`, `[levels, n]`, and its variance.

    Newton's method moves `tilt` in place. A step that leaves the known bounds halves them instead.
    """
    low, high = np.full_like(tilt, -np.inf), np.full_like(tilt, np.inf)
    for reach in range(1, 100):
        p = logits + x[:, None] * tilt
        p = np.exp(p - p.max(0))
        p /= p.sum(0)
        mean = x @ p
        short, variance = target - mean, np.maximum(x**2 @ p - mean**2, 1e-9)
        if not (moves := abs(short) > 1e-6).any():
            break
        low, high = np.where(short > 0, tilt, low), np.where(short > 0, high, tilt)
        new = tilt + (short / variance).clip(-reach, reach)
        np.copyto(tilt, np.where((low < new) & (new < high), new, (low + high) / 2), where=moves)
    return p, variance
