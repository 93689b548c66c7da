"""What can be said of a rating beyond its mean, and how good that is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrec_jax.data.dataset import Indices
from graphrec_jax.errors import InputError
from graphrec_jax.metrics import calibration_error, log_losses, score
from graphrec_jax.models.distribution import Distribution

ESTIMATES = ("mean", "median", "distribution")
_PERCENTS = (5, 10, 25, 50, 75, 90, 95)


def estimated(
    distribution: Distribution, estimate: str, user: Indices, item: Indices, mean: NDArray[Any]
) -> dict[str, NDArray[np.float32]]:
    """The median as `prediction`, or a column for each level, or else for some quantiles."""
    if estimate not in ESTIMATES:
        raise InputError(f"the estimate must be one of {', '.join(ESTIMATES)}, not {estimate!r}")
    p = distribution.probabilities(user, item, mean)
    if estimate == "median":
        return {"prediction": distribution.quantile(p)}
    if distribution.is_continuous:
        return {f"q_{n}": distribution.quantile(p, n / 100) for n in _PERCENTS}
    names = (f"p_{np.format_float_positional(level, trim='-')}" for level in distribution.levels)
    return dict(zip(names, p.T, strict=True))


def judged(
    distribution: Distribution, user: Indices, item: Indices, mean: NDArray[Any], rating: Any
) -> dict[str, float] | None:
    """The median's errors, the log loss and the calibration error. None with no ratings."""
    p, level = distribution.probabilities(user, item, mean), distribution.level_of(rating)
    if (median := score(distribution.quantile(p), rating)) is None:
        return None
    return {
        "median_mae": median.mae,
        "median_rmse": median.rmse,
        "log_loss": float(log_losses(p, level).mean()),
        "calibration_error": calibration_error(p, level),
    }
