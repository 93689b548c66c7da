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
    from graphrec_jax.data.load import load as load
    from graphrec_jax.data.split import split as split
    from graphrec_jax.errors import InputError as InputError

_HOMES = {
    "Dataset": "data.dataset",
    "build_graph": "graph.build",
    "sample_targets": "graph.graph",
    "InputError": "errors",
    "bipartite_centrality": "baselines.centrality.power",
    "eigenvector_centrality": "baselines.centrality.power",
    "load": "data.load",
    "split": "data.split",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
