"""What other libraries hold in memory, as a `Table`. None of them is imported for it."""

from typing import Any

import pandas as pd

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.read.schemas import Schema, matching
from graphrec_jax.data.read.table import Table, are_counts, from_frame
from graphrec_jax.errors import InputError


def read_object(name: str, source: Any, schema: Schema) -> Table:
    if isinstance(source, Dataset):
        source = source.links_frame() if schema.what == "links" else source.to_frame()
    elif hasattr(type(source), "tocoo"):  # SciPy
        source = sparse_frame(source, schema)
    elif hasattr(type(source), "is_directed"):  # NetworkX
        source = _graph_frame(source, schema)
    elif hasattr(type(source), "collect_schema"):  # Polars
        source = source.lazy().collect()
    frame = source.to_pandas() if hasattr(source, "to_pandas") else source
    return from_frame(name, pd.DataFrame(frame))


def sparse_frame(matrix: Any, schema: Schema, first_id: int = 0) -> pd.DataFrame:
    """A row for each stored entry. Its ids are the numbers of its row and its column."""
    entries = matrix.tocoo()
    columns = entries.row + first_id, entries.col + first_id, entries.data
    frame = pd.DataFrame(dict(zip(schema.roles, columns, strict=False)))
    if "rating" in frame and are_counts(frame["rating"]):
        frame = frame.rename(columns={"rating": "value"})  # which the reader takes for a count
    # Blocks are padded with zeros, and with no column for its value a zero says "no".
    return frame[entries.data != 0] if matrix.format == "bsr" or not schema.optional else frame


def _graph_frame(graph: Any, schema: Schema) -> pd.DataFrame:
    """A row for each edge. A link with no direction runs both ways."""
    edges = list(graph.edges(data=True))
    if not graph.is_directed() and schema.what == "links":
        edges += [(b, a, values) for a, b, values in edges if a != b]
    elif not graph.is_directed():
        side = dict(graph.nodes(data="bipartite"))
        if any({side[a], side[b]} != {0, 1} for a, b, _ in edges):
            raise InputError(
                f"the graph of {schema.what} does not say which end of an edge is the "
                f"{schema.roles[0]}; make it directed, or give each node `bipartite`, 0 or 1"
            )
        edges = [(b, a, values) if side[a] else (a, b, values) for a, b, values in edges]
    frame = pd.DataFrame([values for *_, values in edges], index=range(len(edges)))
    if "weight" in frame and schema.what == "links":
        frame["weight"] = frame["weight"].fillna(1)  # as NetworkX counts an edge with none
    elif not matching("rating", list(map(str, frame))):
        frame = frame.rename(columns={"weight": "rating"})
    for end, role in enumerate(schema.roles[:2]):
        frame.insert(end, role, pd.Series([edge[end] for edge in edges], dtype=object))
    return frame
