"""A few weights that pick the chosen entries of short lists: a conditional logit."""

from typing import Any

import numpy as np
from scipy.special import log_softmax

from graphrec_jax.choice.history import Floats

_PULL = 20.0  # towards the start, as so many observations
_STEPS, _SETTLED = 10, 0.1


def fit_logit(terms: Floats, targets: Any, start: Floats) -> Floats:
    """The weights `[d]` under which `softmax(terms @ weights)` is likeliest, by Newton's method.

    `terms` are `[lists, n, d]`. `targets`, `[lists, n]`, count each entry, and are NaN for none.
    """
    absent = np.where(np.isnan(targets), -1e4, 0).astype(np.float32)
    targets = np.nan_to_num(targets).astype(np.float32)
    terms = terms - terms.mean(1, keepdims=True)
    flat, total = terms.reshape(-1, len(start)), targets.sum(1, keepdims=True)
    pull = _PULL * (np.einsum("nd,nd->d", flat, flat) / len(flat) + 1e-9)

    def assessed(weights: Any) -> tuple[float, Any, Any]:
        logs = log_softmax((flat @ weights).reshape(absent.shape) + absent, 1)
        loss = pull @ (weights - start) ** 2 / 2 - (targets * logs).sum(dtype=float)
        return loss, np.exp(logs), weights

    loss, chance, weights = assessed(start)
    for _ in range(_STEPS):
        mean, expected = (chance[:, None] @ terms)[:, 0], (chance * total).ravel()
        gradient = (expected - targets.ravel()) @ flat + pull * (weights - start)
        hessian = (flat * expected[:, None]).T @ flat - (mean * total).T @ mean + np.diag(pull)
        step = np.linalg.solve(hessian.astype(float), gradient).astype(np.float32)
        tries = (assessed(weights - size * step) for size in (1, 0.5, 0.2, 0.05))
        if (better := next((x for x in tries if x[0] < loss - _SETTLED), None)) is None:
            break
        loss, chance, weights = better
    return np.asarray(weights, np.float32)
