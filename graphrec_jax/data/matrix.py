"""Telling a list of ratings from a user × item matrix so narrow that it has the same shape."""

from graphrec_jax.data.header import HEAD_ROWS
from graphrec_jax.data.schemas import matching
from graphrec_jax.data.table import Table, as_numbers

# Fewer rows than this may be a toy list, whose ids are as small as its ratings.
_TELLING_ROWS = 10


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
