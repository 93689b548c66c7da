"""Taste vectors for users who came after training, by one ridge regression on fixed weights.

The model sums a user's taste from their ratings and adds a vector that it learned for them. A new
user has the sum alone, which on dense data costs about 3% of RMSE.
"""

from typing import Any

import jax
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from graphrec_jax.graph.graph import Graph, masked
from graphrec_jax.graph.hosts import fetch
from graphrec_jax.graph.segments import round_up
from graphrec_jax.graph.vocabulary import FREQUENT
from graphrec_jax.models.base import gain_of
from graphrec_jax.models.ensemble import members_of
from graphrec_jax.train.predict import Predictor

_FOLDS = 4
_PENALTY = 20.0  # against the squared error in standard deviations


def fold_in(predictor: Predictor, graph: Graph, among: Any = True) -> None:
    """Correct the tastes in `predictor` of users who have become frequent since training.

    `among`, bool `[users]`, leaves the others as they are.
    """
    trained_on = np.asarray(graph.vocabulary.users.degree, np.int64)
    is_unchanged = graph.size == trained_on.sum() and not graph.rest
    if is_unchanged or not {"taste", "unit"} <= set(predictor.users):
        return
    user, item, rating = (x[: graph.size] for x in jax.tree.leaves(fetch(graph.padded_ratings)))
    is_new = (trained_on < FREQUENT) & (np.bincount(user, minlength=len(trained_on)) >= FREQUENT)
    is_new &= among
    edges = np.flatnonzero(is_new[user])
    if len(edges) == 0:
        return

    # As in training, a rating is predicted from a graph that does not hold it.
    residual = np.zeros(graph.size)
    for fold in (edges[first::_FOLDS] for first in range(_FOLDS)):
        hidden = np.zeros(round_up(len(graph.padded_ratings.rating)), bool)
        hidden[fold] = True
        without = type(predictor)(predictor.net, predictor.variables, masked(graph, hidden))
        residual[fold] = rating[fold] - without.predict(user[fold], item[fold])

    # Each user's regression is one block of a single sparse system.
    members = members_of(predictor.net)[1]  # they are averaged, and each takes a share
    tastes = np.asarray(predictor.items["taste"])[item[edges]].reshape(len(edges), -1)
    tastes = tastes * float(gain_of(predictor.variables)) / members
    block = (np.cumsum(is_new) - 1)[user[edges]]
    design = sparse.bsr_array((tastes[:, None], block, np.arange(len(edges) + 1))).tocsr()
    unit = float(np.asarray(predictor.users["unit"]).flat[0])
    solved = lsqr(design, residual[edges] / unit, damp=(_PENALTY / members) ** 0.5)[0]
    correction = np.zeros(predictor.users["taste"].shape, np.float32)
    correction[is_new] = solved.reshape(-1, *correction.shape[1:])
    predictor.users = predictor.users | {"taste": predictor.users["taste"] + correction}
