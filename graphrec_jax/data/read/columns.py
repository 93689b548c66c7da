"""Which column plays which role: by the user's choice, by name, or by position where it is safe."""

import numpy as np
import pandas as pd

from graphrec_jax.data.read.header import HEAD_ROWS, numbered
from graphrec_jax.data.read.matrix import SCALE_STEPS, is_wide_matrix, may_be_matrix
from graphrec_jax.data.read.schemas import Schema, matching, plain_name
from graphrec_jax.data.read.table import Table, as_numbers, is_blank
from graphrec_jax.data.read.times import are_times
from graphrec_jax.errors import InputError

Roles = dict[str, int]

# A column named for one of these is not given another role for its position alone.
_TELLING = ("user", "item", "rating", "time", "factor", "other")


def find_columns(table: Table, schema: Schema) -> Roles:
    """The position of every required role, and of the optional ones that the table has."""
    roles = chosen_columns(table, schema)
    header = table.header or []
    for role in schema.roles[len(roles) :]:
        found = matching(role, header, list(roles.values()))
        if len(found) > 1 and role in schema.required:
            raise _unsure(table, schema, f"more than one column could be the {role}")
        if found:
            roles[role] = found[0]
    if not roles.keys() >= set(schema.required):
        return _by_position(table, schema, roles)
    spare = [i for i in live_columns(table) if i not in roles.values()]
    # A table of users with a list of friends each has no weights.
    is_listed = bool(set(matching("several", header)) & set(roles.values()))
    if "weight" in schema.optional and not (schema.chosen or "weight" in roles or is_listed):
        _check_no_hidden_weight(table, schema, spare)
    last = max(spare, default=0)
    if "time" in schema.optional and last > max(roles.values()) and are_times(table.cells[last]):
        roles.setdefault("time", last)
    return roles


def chosen_columns(table: Table, schema: Schema) -> Roles:
    roles = {}
    header = table.header or []
    for role, choice in zip(schema.roles, schema.chosen, strict=False):
        if choice.isdecimal():
            found = [i for i in range(table.cells.shape[1]) if i + 1 == int(choice)]
        else:
            found = [i for i, name in enumerate(header) if name == choice] or [
                i for i, name in enumerate(header) if plain_name(name) == plain_name(choice)
            ]
        if len(found) != 1:
            count = "more than one" if found else "no"
            raise _unsure(table, schema, f"there is {count} column {choice!r}")
        roles[role] = found[0]
    if len(set(roles.values())) < len(roles):
        raise _unsure(table, schema, "a column is chosen twice")
    return roles


def _by_position(table: Table, schema: Schema, named: Roles) -> Roles:
    if table.is_matrix or (len(named) < 2 and is_wide_matrix(table)):
        raise _not_a_list(table, schema)
    live = live_columns(table)
    missing = " and ".join(role for role in schema.required if role not in named)
    if len(live) < len(schema.required):
        raise _unsure(table, schema, f"too few columns for {', '.join(schema.required)}")
    unsure = _unsure(table, schema, f"cannot tell which column is the {missing}")
    order = list(schema.roles)
    if len(live) > len(schema.required) and "time" in order:
        # MovieLens' `::` files always end with a time, even where it has been blanked to 0.
        if are_times(table.cells[live[-1]]) or (table.separator == "::" and len(live) == 4):
            order = [*order[:-1][: len(live) - 1], "time"]
        else:
            order.remove("time")
    if len(live) > len(order):
        raise unsure

    roles = dict(zip(order, live, strict=False))
    if any(roles.get(role) != i for role, i in named.items()):
        raise unsure
    for role, i in roles.items():
        name = table.header[i : i + 1] if table.header and role not in named else []
        if role in schema.required and any(matching(other, name) for other in _TELLING):
            raise unsure
    if "rating" in schema.required and are_times(table.cells[roles["rating"]]):
        raise _unsure(table, schema, "the third column holds times, not ratings")
    only_user_named = "rating" in schema.required and named.keys() <= {"user"}
    if only_user_named and may_be_matrix(table, roles["user"], roles["item"], roles["rating"]):
        raise _not_a_list(table, schema)
    if "weight" in roles and table.is_text:
        head = table.cells[roles["weight"]].head(HEAD_ROWS)
        if not head.str.contains(r"(?i)\d|^\s*(?:true|false)\s*$").any():
            raise _unsure(table, schema, "the third column is not a weight")
    third = roles.get("weight", roles.get("rating") if schema.is_query else None)
    if third is not None and _counts(table.cells[live[0]]) and _may_be_ids(table.cells[third]):
        if not schema.is_query:
            raise _unsure(table, schema, f"column {live[0] + 1} may be row numbers")
        table.tell(f"column {live[0] + 1} counts the rows, but is read as the user; {_fix(schema)}")
    _tell_positions(table, schema, roles, named)
    return roles


def _tell_positions(table: Table, schema: Schema, roles: Roles, named: Roles) -> None:
    """Position decides, but a header that is not understood may say otherwise."""
    if table.header and len(schema.required) > 1:
        names = {role: table.header[roles[role]] for role in schema.required if role not in named}
        taken = [f"{name!r} as the {role}" for role, name in names.items() if not name.isdecimal()]
        if taken:
            table.tell(f"reading {', '.join(taken)}, by position; {_fix(schema)}")
    elif table.is_text and len(schema.required) > 1 and not schema.is_published:
        first, *second = table.cells.head(2).to_numpy().tolist()
        read = ", ".join(f"{role} {first[i].strip()[:40]!r}" for role, i in roles.items())
        table.tell(f"no header, so this row is read as {read}; {_fix(schema)}", 0)
        if first == numbered(len(first)) and second and second[0][0] != "0":
            table.tell("delete this row if it is pandas' column numbers", 0)


def _counts(column: pd.Series) -> bool:
    head = as_numbers(column.head(HEAD_ROWS))
    return bool((np.diff(head) == 1).all()) and column.is_unique


def _may_be_ids(column: pd.Series) -> bool:
    head = as_numbers(column.head(HEAD_ROWS))
    return head.nunique() > SCALE_STEPS and bool((head % 1 == 0).all())


def live_columns(table: Table) -> list[int]:
    """All but empty columns, and the row numbers that pandas and R write under no name."""
    live = [
        i
        for i in range(table.cells.shape[1])
        if not (is_blank(table.cells[i].head(HEAD_ROWS)).all() and is_blank(table.cells[i]).all())
    ]
    if table.header and table.header[0] in ("", "Unnamed: 0") and table.cells[0].is_unique:
        return [i for i in live if i]
    return live


def _check_no_hidden_weight(table: Table, schema: Schema, spare: list[int]) -> None:
    """A column with an unknown name is refused if, as a weight, it would deny a link."""
    for i in spare:
        distinct = table.cells[i].astype(str).drop_duplicates()
        values = as_numbers(distinct.str.lower().replace("false", "0"))
        is_key = i == 0 and len(distinct) == len(table)
        if (values < 0 if is_key else values <= 0).any():
            raise _unsure(table, schema, f"column {i + 1} may be a weight (if so, name it third)")
        if len(values) > 1 and values.notna().all() and not (is_key or are_times(table.cells[i])):
            table.tell(
                f"column {i + 1} is not read; if it is a weight, pass {schema.usage},{i + 1}"
            )


def _fix(schema: Schema) -> str:
    return f"if that is wrong, pass {schema.usage}"


def _not_a_list(table: Table, schema: Schema) -> InputError:
    zeros = " If 0 stands for no rating, pass --missing 0." if schema.what == "ratings" else ""
    return InputError(
        f"{table.name}: this is a matrix, with a column for each id. It starts:\n"
        f"{table.preview()}\nGive a row to each of the {schema.what}, as pandas' "
        "`frame.stack().dropna().reset_index()` does; read a file with no labels with "
        f"`header=None`.{zeros}"
    )


def _unsure(table: Table, schema: Schema, cause: str) -> InputError:
    fix = f"Pass {schema.usage}, as header names or positions from 1."
    if "rating" in schema.required:
        fix += " For clicks, plays or purchases, name the user and the item alone."
    return InputError(
        f"{table.name}: {cause}. It starts:\n{table.preview()}\n"
        + (fix if schema.option else "Give a file of one column.")
    )
