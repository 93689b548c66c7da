"""Telling a list of ratings from a user × item matrix."""

import pandas as pd

from graphrec_jax.data.read.header import HEAD_ROWS
from graphrec_jax.data.read.schemas import matching
from graphrec_jax.data.read.table import Table, as_numbers, is_blank

# Fewer rows than this may be a toy list, whose ids are as small as its ratings.
_TELLING_ROWS = 10
# Whole weights and ratings seldom take more values than 0 to 10.
SCALE_STEPS = 11
_NARROW, _WIDE = 5, 20


def is_wide_matrix(table: Table) -> bool:
    """Whether all columns but a first of labels hold numbers: very many, or all of one scale."""
    width = table.cells.shape[1]
    cells = pd.Series(table.cells.iloc[:HEAD_ROWS, 1:HEAD_ROWS].to_numpy().ravel()).astype(str)
    numbers = as_numbers(cells[~is_blank(cells) & ~cells.isin(["NA", "NaN", "nan", "?", "-"])])
    if width < _NARROW or numbers.isna().any():
        return False
    return width >= _WIDE or (len(table) >= _TELLING_ROWS and numbers.nunique() <= SCALE_STEPS)


def is_narrow_matrix(table: Table) -> bool:
    """Whether two columns are headed by ids, or have no names and hold as few values as a scale."""
    cells, header = table.cells.head(HEAD_ROWS), table.header or ["0", "1"]
    if header != ["0", "1"]:
        return cells.shape[1] == 2 and all(map(str.isdecimal, header))
    numbers = as_numbers(pd.Series(cells.to_numpy().ravel()).astype(str))
    is_scale = numbers.notna().all() and numbers.nunique() <= SCALE_STEPS
    return cells.shape[1] == 2 and len(cells) >= _TELLING_ROWS and bool(is_scale)


def may_be_matrix(table: Table, user: int, item: int, rating: int) -> bool:
    """Whether the columns at these positions hold ratings where a list has its items."""
    head, names = table.cells.head(HEAD_ROWS), table.header
    if not names and matching("user", [str(head[user].iloc[0])]):  # such as user,10,11
        head, names = head.iloc[1:], [str(cell).strip() for cell in head.iloc[0]]
    items, ratings = as_numbers(head[item]), as_numbers(head[rating])
    if not items.count() or not ratings.count():
        return False
    if names and names[item].isdecimal() and names[rating].isdecimal() and names[user] != "0":
        return bool(items.abs().max() <= max(5, 2 * ratings.abs().max()))
    if len(head) < _TELLING_ROWS or not items.between(ratings.min(), ratings.max()).all():
        return False
    # In a list, users repeat and pairs seldom do.
    return table.cells[user].is_unique or head.duplicated([user, item]).mean() > 0.1
