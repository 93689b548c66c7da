"""Telling data that only says what was chosen, and perhaps how often, from ratings."""

from dataclasses import replace

import numpy as np

from graphrec_jax.data.read.columns import chosen_columns, find_columns, live_columns
from graphrec_jax.data.read.matrix import is_narrow_matrix
from graphrec_jax.data.read.rows import Edges, to_edges
from graphrec_jax.data.read.schemas import CHOICES, Schema, matching
from graphrec_jax.data.read.table import Table, are_counts
from graphrec_jax.data.read.times import are_times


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
    if not others:
        return len(live) >= 2 and table.separator != "::"
    return others == live[2:3] and len(live) <= 4 and are_counts(table.cells[others[0]])


def to_choices(table: Table, schema: Schema) -> Edges:
    """A row with a count of 0 is left out."""
    time = chosen_columns(table, schema).get("rating")
    schema = replace(CHOICES, chosen=schema.chosen[:2], encoding=schema.encoding)
    roles = find_columns(table, schema) | ({} if time is None else {"time": time})
    third = live_columns(table)[2:3]
    if third and not (schema.chosen or "count" in roles or third[0] in roles.values()):
        roles["count"] = third[0]
    edges = to_edges(table, schema, roles)
    if edges.value.min() < 0:
        raise table.error(int(np.argmin(edges.value)), "the count is below 0")
    if not edges.value.any():
        raise table.error(0, "every count is 0, so nothing was chosen")
    if not edges.value.all():
        edges = to_edges(table.take(edges.value > 0), schema, roles)
    if table.is_text and "count" in roles and not schema.chosen:
        table.tell(
            f"column {roles['count'] + 1} is read as a count, so no rating is predicted; if it is "
            "one, pass --columns USER,ITEM,RATING"
        )
    return replace(edges, not_rated=len(table) - len(edges.table), counted=True)
