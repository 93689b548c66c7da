"""Rows of text, from a delimited file or a sheet, to a `Table` with no row out of line."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa

from graphrec_jax.data.header import COMMENT, HEAD_ROWS, Row, commonest, find_header, shape
from graphrec_jax.data.schemas import Schema
from graphrec_jax.errors import InputError

Record = tuple[int, Row]  # a line number and its cells

_BATCH_CELLS = 1 << 18


@dataclass(frozen=True)
class Grid:
    """The form of a table, as its first rows show it."""

    header: Row | None
    first_line: int
    width: int
    fewest: int  # the columns after these hold free text, which a row may leave off
    may_trail: bool  # the last column is never empty, so empty fields after it shift nothing

    def fit(self, name: str, line: int, row: Row) -> Row:
        """A row of another width, made full. A comment becomes an empty row."""
        row = [cell.strip() for cell in row]
        if not any(row) or row[0].startswith(COMMENT):
            return [""] * self.width
        if self.fewest <= len(row) <= self.width:
            return row + [""] * (self.width - len(row))
        if len(row) > self.width and self.may_trail and not any(row[self.width :]):
            return row[: self.width]
        raise misfit(name, line, row, self.width)


def misfit(name: str, line: int, row: Row, width: int) -> InputError:
    fix = "remove the stray separator or quote the value" if len(row) > width else "fill it in"
    return InputError(
        f"{name}, line {line}: expected {width} fields but found {len(row)} "
        f"({str(row)[1:-1][:200]}); {fix}"
    )


def survey(records: Iterable[Record], schema: Schema) -> tuple[Grid, Iterator[Record]]:
    """The grid, and the records from the first row of data on."""
    records = iter(records)
    stripped = ((line, [cell.strip() for cell in row]) for line, row in records)
    head = list(islice(((line, row) for line, row in stripped if any(row)), HEAD_ROWS))
    header, start = find_header([row for _, row in head], schema)
    if header and header[0] in COMMENT and start < len(head) and len(head[-1][1]) < len(header):
        header = header[1:]
    rows = [row for _, row in head[start:]]
    if not rows:
        return Grid(header, 0, len(header or ()), 0, False), records

    width = commonest(map(len, rows))
    if header and (len(header) > width or any(len(row) == len(header) for row in rows)):
        width = len(header)
    fewest = width
    while header and fewest > 1 and _is_free_text(rows, fewest - 1):
        fewest -= 1
    may_trail = all(row[-1] for row in rows if len(row) == width)
    grid = Grid(header, head[start][0], width, fewest, may_trail)
    return grid, chain(head[start:], records)


def collect(name: str, grid: Grid, records: Iterator[Record]) -> pd.DataFrame:
    """The records as columns of text, indexed by line. Python's strings live for one batch."""
    width = grid.width
    lines, batches = array("q"), []
    cells: list[str] = []
    for line, row in records:
        lines.append(line)
        cells += row if len(row) == width else grid.fit(name, line, row)
        if len(cells) >= _BATCH_CELLS:
            batches.append(pa.array(cells, pa.large_string()))
            cells.clear()
    batches.append(pa.array(cells, pa.large_string()))
    columns = {
        i: pd.array(pa.chunked_array([batch[i::width] for batch in batches]), dtype=str)
        for i in range(width)
    }
    return pd.DataFrame(columns, index=np.array(lines), copy=False)


def _is_free_text(rows: list[Row], i: int) -> bool:
    return not any(shape(row[i]).startswith("0") for row in rows if i < len(row))
