"""Ratings, links, pairs and id lists as their sources hold them, checked but not yet cleaned."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.ids import Ids, check_size
from graphrec_jax.data.read.columns import Roles, find_columns
from graphrec_jax.data.read.formats import read_table
from graphrec_jax.data.read.limits import within_memory
from graphrec_jax.data.read.schemas import IDS, PAIRS, Columns, Schema
from graphrec_jax.data.read.table import Table
from graphrec_jax.data.read.values import IdColumn, id_column, number_column
from graphrec_jax.errors import InputError


@dataclass(frozen=True, eq=False)
class Edges:
    """Ratings from users to items, or weighted links from trusters to trustees."""

    table: Table
    source: IdColumn
    target: IdColumn
    value: NDArray[np.float32]  # [rows]
    time: int | None  # the position of the table's column of times
    has_values: bool  # where it has none, each is 1
    not_rated: int = 0  # rows left out
    counted: bool = False  # the values count choices, and are no ratings


def to_edges(table: Table, schema: Schema, roles: Roles) -> Edges:
    check_size(len(table), schema.what)
    source, target, value = schema.roles[:3]
    return Edges(
        table,
        id_column(table, roles[source], source),
        id_column(table, roles[target], target),
        number_column(table, roles[value], value)
        if value in roles
        else np.ones(len(table), np.float32),
        roles.get("time"),
        value in roles,
    )


def read_pairs(
    source: Any, columns: Columns = None, encoding: str | None = None, known: Dataset | None = None
) -> pd.DataFrame:
    """The columns `user` and `item`, with a row for each row of the source, in order.

    The ids of `known` settle whether a first row is a header, and how an id is spelled.
    """
    ids = () if known is None else (known.users, known.items)
    return _read_id_columns(source, replace(PAIRS.given(columns, encoding), known=ids))


def read_ids(source: Any, encoding: str | None = None, known: Ids | None = None) -> pd.Index:
    """The ids in a file of one column, in order. It may have a header, and may be empty."""
    schema = replace(IDS.given(None, encoding), known=() if known is None else (known,))
    return pd.Index(_read_id_columns(source, schema)["id"]).rename(None)


@within_memory()
def _read_id_columns(source: Any, schema: Schema) -> pd.DataFrame:
    table = read_table(source, schema)
    if not len(table):
        if schema.what == "pairs" and table.is_text and table.header is None:
            raise InputError(f"{table.name}: empty; it has no {schema.what}")
        return pd.DataFrame(columns=list(schema.required), dtype=str)
    roles = find_columns(table, schema)
    known = dict(zip(schema.required, schema.known, strict=False))
    return pd.DataFrame(
        {
            role: id_column(table, roles[role], role, known.get(role)).expand()
            for role in schema.required
        }
    )
