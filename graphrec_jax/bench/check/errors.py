"""How far each result is from what it should be. A result that is not finite gives NaN."""

from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from numpy.typing import NDArray

import graphrec_jax as gr
from graphrec_jax.bench.check.probes import USERS, Reference, Weights, predicted_table
from graphrec_jax.fitting import fit
from graphrec_jax.graph.hosts import fetch

_FAINT = 0.01  # of the whole gradient's length. A shorter part is mostly rounding
_LIST = 10
_GRAPHS = 8  # for each device


def largest(found: Any, expected: Any) -> float:
    return float(np.max(abs(found - expected), initial=0))


def typical(found: Any, expected: Any) -> float:
    """The root mean square. Training magnifies rounding, and a few predictions far more."""
    return float(np.sqrt(np.mean((found - expected) ** 2)))


def of_gradient(found: Weights, expected: Weights) -> float:
    """The worst weight's error, relative to the length of its gradient."""
    misses = {name: np.linalg.norm(found[name] - expected[name]) for name in expected}
    return _worst_share(misses, expected)


def of_slopes(found: Weights, reference: Reference) -> float:
    """The same against finite differences, which a fault in both sides' gradients cannot fool."""
    expected = reference.first.gradient
    misses = {
        name: abs(np.vdot(found[name], along) / (np.linalg.norm(along) or 1) - slope)
        for name, slope in reference.slopes.items()
        for along in [expected[name]]
    }
    return _worst_share(misses, expected)


def of_checkpoint(model: Any, folder: str, devices: int | None) -> float:
    """Predictions from the stored run. A weight that changed at all is an infinite error."""
    loaded: Any = gr.Recommender.load(folder, devices=devices)
    weights = (fetch(each.engine.variables["params"]) for each in (model, loaded))
    if not jax.tree.all(jax.tree.map(np.array_equal, *weights)):
        return np.inf
    return largest(predicted_table(loaded), predicted_table(model))


def of_lists(model: gr.Recommender) -> float:
    """The listed items' ratings, against the highest that NumPy finds among all unrated ones."""
    data, table = model.data, predicted_table(model)
    ours = data.user_index < USERS
    table[data.user_index[ours], data.item_index[ours]] = -np.inf
    table[:, np.bincount(data.item_index, minlength=len(data.items)) == 0] = -np.inf
    best = np.sort(table)[:, : -_LIST - 1 : -1].ravel()

    lists = model.recommend(data.users.labels[:USERS], _LIST, by="rating", min_ratings=1)
    if len(lists.drop_duplicates(["user", "item"])) != len(best):
        return np.inf
    listed = table[data.users.lookup(lists["user"]), data.items.lookup(lists["item"])]
    return largest(np.stack([listed, lists["prediction"].to_numpy()]), best)


def of_choices(data: gr.Dataset, devices: int | None) -> float:
    """The scores of the lists by choice, against the highest that SciPy finds among all pairs."""
    model = fit(data, task="ranking", train_ratio=1, devices=devices)
    users, items = data.users.labels[:USERS], data.items.labels
    table = np.stack([model.predict_frame(user, items)["score"] for user in users])
    ours = data.user_index < USERS
    table[data.user_index[ours], data.item_index[ours]] = -np.inf
    best = np.sort(table)[:, : -_LIST - 1 : -1].ravel()
    return largest(model.recommend(users, _LIST, min_ratings=0)["score"].to_numpy(), best)


def of_power_iteration(devices: int | None) -> float:
    """Connected bipartite graphs, in both forms and on every device, against LAPACK in float64."""
    mesh = gr.device_mesh(devices)
    count, rows, columns = _GRAPHS * (mesh.size if mesh else 1), 40, 12
    incidence = np.random.default_rng(0).random((count, rows, columns)) < 0.2
    incidence[:, 0], incidence[:, :, 0] = True, True
    adjacency = np.pad(incidence, ((0, 0), (0, columns), (rows, 0))).astype(np.float32)
    adjacency += adjacency.mT
    expected = abs(np.linalg.eigh(adjacency.astype(np.float64)).eigenvectors[..., -1])

    def solved(solve: Any, graphs: NDArray[Any]) -> NDArray[np.float32]:
        split = mesh and NamedSharding(mesh, PartitionSpec(mesh.axis_names))
        result = fetch(solve(jax.device_put(graphs, split)))
        return np.where(result.converged[:, None], result.centrality, np.nan)

    forms = (gr.bipartite_centrality, incidence), (gr.eigenvector_centrality, adjacency)
    return largest(np.stack([solved(*form) for form in forms]), expected)


def _worst_share(misses: dict[str, Any], gradient: Weights) -> float:
    lengths = np.array([np.linalg.norm(gradient[name]) for name in misses])
    floor = _FAINT * np.linalg.norm(lengths)
    return float(np.max(np.array([*misses.values()]) / np.maximum(lengths, floor)))
