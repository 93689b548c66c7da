"""Rating prediction from a rating graph and a social graph, in JAX.

Names are imported on first use, so that reading data or asking for help does not load JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphrec_jax.baselines.centrality.power import bipartite_centrality as bipartite_centrality
    from graphrec_jax.baselines.centrality.power import (
        eigenvector_centrality as eigenvector_centrality,
    )
    from graphrec_jax.data.dataset import Dataset as Dataset
    from graphrec_jax.data.load import extend as extend
    from graphrec_jax.data.load import load as load
    from graphrec_jax.data.split import split as split
    from graphrec_jax.data.synthetic import generate as generate
    from graphrec_jax.errors import InputError as InputError
    from graphrec_jax.errors import TrainingError as TrainingError
    from graphrec_jax.fitting import fit as fit
    from graphrec_jax.graph.aggregate import Scorer as Scorer
    from graphrec_jax.graph.aggregate import aggregate as aggregate
    from graphrec_jax.graph.build import build_graph as build_graph
    from graphrec_jax.graph.graph import Graph as Graph
    from graphrec_jax.graph.graph import hide as hide
    from graphrec_jax.graph.mesh import device_mesh as device_mesh
    from graphrec_jax.graph.targets import sample_targets as sample_targets
    from graphrec_jax.graph.vocabulary import unmarked as unmarked
    from graphrec_jax.metrics import mae as mae
    from graphrec_jax.metrics import rmse as rmse
    from graphrec_jax.model.attention import Attention as Attention
    from graphrec_jax.model.base import RatingModel as RatingModel
    from graphrec_jax.model.graphrec import GraphRec as GraphRec
    from graphrec_jax.recommender import Recommender as Recommender
    from graphrec_jax.training.compiler import COMPILER_OPTIONS as COMPILER_OPTIONS
    from graphrec_jax.training.step import Method as Method
    from graphrec_jax.training.step import Rates as Rates
    from graphrec_jax.training.step import init_state as init_state
    from graphrec_jax.training.step import train_step as train_step
    from graphrec_jax.training.step import train_until as train_until
    from graphrec_jax.tuning import tune as tune

_HOMES = {
    "Attention": "model.attention",
    "COMPILER_OPTIONS": "training.compiler",
    "Dataset": "data.dataset",
    "Graph": "graph.graph",
    "GraphRec": "model.graphrec",
    "InputError": "errors",
    "Method": "training.step",
    "Rates": "training.step",
    "RatingModel": "model.base",
    "Recommender": "recommender",
    "Scorer": "graph.aggregate",
    "TrainingError": "errors",
    "aggregate": "graph.aggregate",
    "bipartite_centrality": "baselines.centrality.power",
    "build_graph": "graph.build",
    "device_mesh": "graph.mesh",
    "eigenvector_centrality": "baselines.centrality.power",
    "extend": "data.load",
    "fit": "fitting",
    "generate": "data.synthetic",
    "hide": "graph.graph",
    "init_state": "training.step",
    "load": "data.load",
    "mae": "metrics",
    "rmse": "metrics",
    "sample_targets": "graph.targets",
    "split": "data.split",
    "train_step": "training.step",
    "train_until": "training.step",
    "tune": "tuning",
    "unmarked": "graph.vocabulary",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
