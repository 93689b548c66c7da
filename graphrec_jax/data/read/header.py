"""Where the data starts among the first rows of a text file or sheet, and what heads it.

Cells are compared by shape, in which every number is `0`: `u17` resembles `u4`, but not `user`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from graphrec_jax.data.read.schemas import CHOICES, Schema, is_usual_name

HEAD_ROWS = 100
COMMENT = ("#", "%", "//")

Row = list[str]

_NUMBER = re.compile(r"[-+−]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)


def commonest(values: Iterable[int]) -> int:
    return Counter(values).most_common(1)[0][0]


def shape(cell: str) -> str:
    return "0" if _NUMBER.fullmatch(cell) else re.sub(r"\d+", "0", cell)


def numbered(width: int) -> Row:
    """The header that pandas writes for columns with no names."""
    return list(map(str, range(width)))


def find_header(rows: Sequence[Row], schema: Schema) -> tuple[Row | None, int]:
    """The header, if there is one, and the position of the first row of data.

    A row that resembles the rows below it is never passed over, so a faulty first row is reported
    and not taken for a title.
    """
    if rows and "rating" in schema.required and not any(map(schema.is_named_by, rows)):
        choices = replace(CHOICES, chosen=schema.chosen)
        if commonest(map(len, rows)) == 2 or choices.is_named_by(rows[0]):
            schema = choices
    if rows and len(rows[0]) > 2 and rows[0] == ["", *numbered(len(rows[0]) - 1)]:
        return rows[0], 1
    if rows and _holds_known_ids(rows[0], schema):
        return None, 0
    shapes = [[shape(cell) for cell in row] for row in rows]
    for i, row in enumerate(rows):
        named = schema.is_named_by(row)
        # Files that were joined repeat their header, which does not make it data.
        below = [shapes[j] for j in range(i + 1, len(rows)) if not named or rows[j] != row]
        if _echoes(shapes[i], below) >= len(schema.required):
            break
        if named:
            return row, i + 1

    start = 0
    while start < len(rows) - 1 and _is_title(shapes[start], shapes[start + 1 :], schema):
        start += 1
    if rows and _is_header(shapes[start], shapes[start + 1 :], schema):
        return rows[start], start + 1
    return None, start


def _holds_known_ids(row: Row, schema: Schema) -> bool:
    """A model's ids may be words such as `book`, which would otherwise pass for a header."""
    found = [ids.lookup(cell)[0] >= 0 for ids, cell in zip(schema.known, row, strict=False)]
    words = not any(shape(cell) == "0" for cell in row[: len(found)])  # numbers are never names
    return words and any(found) and (all(found) or not schema.is_named_by(row))


def _column(rows: Sequence[Row], i: int) -> set[str]:
    return {row[i] for row in rows if i < len(row) and row[i]}


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _echoes(row: Row, below: Sequence[Row]) -> int:
    """How many cells of a row resemble some cell under them."""
    return sum(cell in _column(below, i) for i, cell in enumerate(row))


def _is_title(row: Row, below: Sequence[Row], schema: Schema) -> bool:
    first, cell = next((i, cell) for i, cell in enumerate(row) if cell)
    needed = len(schema.required)
    # "# note" is a comment, but "#sale" in a full row is an id.
    if cell.split()[0] in COMMENT or (cell.startswith(COMMENT) and len(row) != len(below[-1])):
        return True
    if needed == 1 or cell == "0" or _echoes(row, below):
        return False
    usual = commonest(map(_filled, below))
    numeric = _column([other for other in below[1:] if _filled(other) == usual], 0) == {"0"}
    return _filled(row) == 1 or (first == 0 and numeric and _filled(row) != usual)


def _is_header(row: Row, below: Sequence[Row], schema: Schema) -> bool:
    """Whether a row heads the others although it lacks some of the usual names."""
    below = [other for other in below if other != row] or below
    if "0" in row or _echoes(row, below) or _filled(row) < len(schema.required):
        return False
    if any(map(is_usual_name, row)):
        return True
    columns = [_column(below, i) for i, cell in enumerate(row) if cell]
    if schema.is_query:
        return len(columns) > 1 and {"0"} in columns
    return any(len(column) == 1 and "0" in "".join(column) for column in columns)
