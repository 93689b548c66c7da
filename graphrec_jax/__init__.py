"""Rating prediction from a rating graph and a social graph, in JAX.

Names are imported on first use, so that reading data or asking for help does not load JAX.
"""

lazy from graphrec_jax.bench.compare.comparison import compare
lazy from graphrec_jax.data.dataset import Dataset
lazy from graphrec_jax.data.load import extend, load
lazy from graphrec_jax.data.split import split
lazy from graphrec_jax.data.synthetic import generate
lazy from graphrec_jax.errors import InputError, TrainingError
lazy from graphrec_jax.fitting import fit
lazy from graphrec_jax.graph.build import build_graph
lazy from graphrec_jax.graph.graph import Graph, hide
lazy from graphrec_jax.graph.mesh import device_mesh
lazy from graphrec_jax.graph.targets import sample_targets
lazy from graphrec_jax.graph.vocabulary import unmarked
lazy from graphrec_jax.metrics import mae, rmse
lazy from graphrec_jax.models.attention import Attention
lazy from graphrec_jax.models.base import RatingModel
lazy from graphrec_jax.models.centrality.power import (
    bipartite_centrality,
    eigenvector_centrality,
)
lazy from graphrec_jax.models.graphrec import GraphRec
lazy from graphrec_jax.models.layers import Embedding
lazy from graphrec_jax.ops.attend import Scorer, aggregate
lazy from graphrec_jax.ops.compiler import COMPILER_OPTIONS
lazy from graphrec_jax.serving.recommender import Recommender
lazy from graphrec_jax.train.step import (
    Method,
    Rates,
    init_state,
    train_step,
    train_together,
    train_until,
)
lazy from graphrec_jax.train.tuning import tune

__all__ = [
    "COMPILER_OPTIONS",
    "Attention",
    "Dataset",
    "Embedding",
    "Graph",
    "GraphRec",
    "InputError",
    "Method",
    "Rates",
    "RatingModel",
    "Recommender",
    "Scorer",
    "TrainingError",
    "aggregate",
    "bipartite_centrality",
    "build_graph",
    "compare",
    "device_mesh",
    "eigenvector_centrality",
    "extend",
    "fit",
    "generate",
    "hide",
    "init_state",
    "load",
    "mae",
    "rmse",
    "sample_targets",
    "split",
    "train_step",
    "train_together",
    "train_until",
    "tune",
    "unmarked",
]
