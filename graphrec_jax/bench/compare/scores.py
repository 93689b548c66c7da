"""A trained model's test scores, for all ratings and for kinds of user and item."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrec_jax.data.dataset import Dataset, Indices
from graphrec_jax.fitting import fit
from graphrec_jax.metrics import log_losses
from graphrec_jax.serving.recommender import Recommender

# By group and metric: the score, and then any scores with each block of users left out in turn.
Scores = dict[str, dict[str, list[float]]]

ALL = "all"
_BLOCKS = 30


def fit_and_score(data: Dataset, **chosen: Any) -> Scores:
    model = fit(data, **chosen)
    report: Any = model.report
    whole = {"seconds": report.seconds["train" if report.test else "finish"]}
    scores: Scores = {}
    if report.test:
        whole["calibration_error"] = report.distribution["calibration_error"]
        _add_errors(scores, model)
    if report.ranking:
        whole["coverage"] = report.ranking["coverage"]
        _add_lists(scores, model)
    return scores | {ALL: scores.get(ALL, {}) | {name: [x] for name, x in whole.items()}}


def means(values: NDArray[Any], user: Indices) -> NDArray[np.float64]:
    """The mean of `values`, and their means with each block of users left out; NaN for an empty
    block, and for one that holds them all.
    """
    total, count = (np.bincount(user % _BLOCKS, x, _BLOCKS) for x in (values, None))
    left = np.where((count > 0) & (count < len(user)), len(user) - count, np.nan)
    return (total.sum() - np.r_[0, total]) / np.r_[len(user), left]


def _add_errors(scores: Scores, model: Recommender) -> None:
    (train, _, test), distribution = model.data.parts, model.distribution
    user, item, rating = test.user_index, test.item_index, test.rating.astype(np.float64)
    mean = model.engine.predict(user, item)[0]
    p = distribution.probabilities(user, item, mean)
    losses = {
        "mae": abs(mean - rating),
        "median_mae": abs(distribution.quantile(p) - rating),
        "rmse": (mean - rating) ** 2,
        "log_loss": log_losses(p, distribution.level_of(test.rating)),
    }
    cold_item = np.bincount(train.item_index, minlength=len(train.items))[item] == 0
    _add(scores, "ratings", losses, user, _kinds(train, user) | {"cold items": cold_item})


def _add_lists(scores: Scores, model: Recommender) -> None:
    train, _, test = model.data.parts
    held, asked = model.choices.question(test.user_index, test.item_index, test.rating)
    gains = held.by_user(model.choices.lists(*asked)[0])
    _add(scores, "users", gains, held.users, _kinds(train, held.users))


def _add(scores: Scores, unit: str, values: Any, user: Indices, groups: Any) -> None:
    """Each group's means of the `values`, and how many of this `unit` it has."""
    for group, rows in groups.items():
        if rows.any():
            scores.setdefault(group, {})[unit] = [int(rows.sum())]
            for name, each in values.items():
                found = means(each[rows], user[rows])
                scores[group][name] = (np.sqrt(found) if name == "rmse" else found).tolist()


def _kinds(train: Dataset, user: Indices) -> dict[str, NDArray[np.bool_]]:
    """Which of these users are of each kind, by their training ratings and whom they trust."""
    ratings, links = (
        np.bincount(owner, minlength=len(train.users))[user]
        for owner in (train.user_index, train.truster)
    )
    kinds = {
        ALL: ratings >= 0,
        "cold users": ratings == 0,
        "users, 1-10 ratings": (ratings > 0) & (ratings <= 10),
        "users, 11-50 ratings": (ratings > 10) & (ratings <= 50),
        "users, 51+ ratings": ratings > 50,
    }
    if len(train.truster):
        kinds["users, no links"] = links == 0
        kinds["users, 1-10 links"] = (links > 0) & (links <= 10)
        kinds["users, 11+ links"] = links > 10
    return kinds
