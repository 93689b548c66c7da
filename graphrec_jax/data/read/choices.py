"""Telling data that only says what was chosen, and perhaps how often, from ratings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from graphrec_jax.data.read.columns import Roles, chosen_columns, find_columns, live_columns
from graphrec_jax.data.read.header import HEAD_ROWS
from graphrec_jax.data.read.matrix import is_narrow_matrix
from graphrec_jax.data.read.rows import Edges, to_edges
from graphrec_jax.data.read.schemas import CHOICES, Schema, matching
from graphrec_jax.data.read.table import Table, are_counts, as_numbers
from graphrec_jax.data.read.times import are_times

_TELLING_ROWS = 30


def are_choices(table: Table, schema: Schema) -> bool:
    """Whether no column can be the rating. A column that may be one is never passed over."""
    header = table.header or []
    if schema.chosen:
        third = chosen_columns(table, schema).get("rating")
        return third is None or (len(schema.chosen) == 3 and are_times(table.cells[third]))
    if table.is_matrix or is_narrow_matrix(table) or matching("rating", header):
        return False
    ids = matching("user", header) + matching("item", header)
    live = live_columns(table)
    others = [i for i in live if i not in ids] if len(ids) == 2 else live[2:]
    named = matching("time", header) + matching("count", header)
    others = [i for i in others if i not in named and not are_times(table.cells[i])]
    if others:
        told = matching("other", header) + matching("factor", header)
        is_unnamed = others == live[2:3] and others[0] not in told
        return is_unnamed and len(live) <= 4 and are_counts(table.cells[live[2]])
    # Ratings may have lost their values, or their users or items.
    is_emptied = any(name for i, name in enumerate(header) if i and i not in live + named)
    if len(live) < 2 or is_emptied or table.separator == "::":
        return False
    return bool(matching("item", header)) or not _look_like_ratings(table.cells[live[1]])


def _look_like_ratings(column: pd.Series) -> bool:
    is_small = as_numbers(column.head(HEAD_ROWS)).between(0, 10).all()
    return len(column) >= _TELLING_ROWS and bool(is_small and as_numbers(column).max() <= 10)


def choice_columns(table: Table, schema: Schema) -> Roles:
    time = chosen_columns(table, schema).get("rating")
    roles = find_columns(table, replace(CHOICES, chosen=schema.chosen[:2]))
    roles |= {} if time is None else {"time": time}
    third = live_columns(table)[2:3]
    if third and not (schema.chosen or "count" in roles or third[0] in roles.values()):
        roles["count"] = third[0]
    is_plain = not table.is_text and matching("count", table.header or [])
    if "count" in roles and not (schema.chosen or is_plain):
        table.tell(
            f"column {roles['count'] + 1} is read as a count, so no rating is predicted; if it is "
            "one, pass --columns USER,ITEM,RATING"
        )
    return roles


def to_choices(table: Table, roles: Roles) -> Edges:
    """A row with a count of 0 is left out."""
    edges = to_edges(table, CHOICES, roles)
    if edges.value.min() < 0:
        raise table.error(int(np.argmin(edges.value)), "the count is below 0")
    if not edges.value.any():
        raise table.error(0, "every count is 0, so nothing was chosen")
    if not edges.value.all():
        edges = to_edges(table.take(edges.value > 0), CHOICES, roles)
    return replace(edges, counted=True)
