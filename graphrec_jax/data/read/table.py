"""Cells under an optional header, which remember where they came from."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from graphrec_jax.data.read.header import numbered
from graphrec_jax.data.read.limits import check_columns
from graphrec_jax.errors import InputError

PART_ROWS = 1 << 40


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    header: list[str] | None
    cells: pd.DataFrame  # columns numbered from 0; the index is the line or row in the source
    unit: str = "row"
    is_text: bool = False  # the source has no types of its own
    separator: str = ""
    wrong_encoding: str | None = None  # what the text was read as, if some of its bytes are not
    is_matrix: bool = False  # a frame whose labels show that it has a column for each id
    parts: tuple[str, ...] = ()  # the files that were joined; each has `PART_ROWS` of the index

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: NDArray[Any]) -> Table:
        return replace(self, cells=self.cells.iloc[rows])

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self._place(row)}: {cause}")

    def tell(self, assumption: str, row: int | None = None) -> None:
        """Say how something was read that could have meant another thing."""
        place = self.name if row is None else self._place(row)
        logging.getLogger("graphrec_jax").warning("%s: %s", place, assumption)

    def _place(self, row: int) -> str:
        part, number = divmod(self.cells.index[row], PART_ROWS)
        return f"{self.parts[part] if self.parts else self.name}, {self.unit} {number}"

    def preview(self) -> str:
        """The first rows under their positions, for a message."""
        rows = [[f"[{i + 1}]" for i in range(self.cells.shape[1])], *filter(None, [self.header])]
        rows += self.cells.iloc[:3, :12].astype(object).to_numpy().tolist()
        shown = [[repr(str(cell).strip()[:24])[1:-1] for cell in row[:12]] for row in rows]
        widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths, strict=True)) for row in shown)
        return "\n".join("  " + line.rstrip() for line in lines)

    def without_filler(self) -> Table:
        """Without empty rows, and the repeats of the header that joining files leaves."""
        filler = self._rows_where(lambda _, column: is_blank(column))
        if self.is_text and (header := self.header):
            repeats = self._rows_where(lambda i, column: _equals(column, header[i]))
            filler = np.append(filler, repeats)
        return self.take(np.delete(np.arange(len(self)), filler)) if len(filler) else self

    def _rows_where(self, test: Callable[[int, pd.Series], NDArray[np.bool_]]) -> NDArray[np.intp]:
        """The rows in which every cell passes. Few survive the first column."""
        if self.cells.empty:
            return np.zeros(0, np.intp)
        rows = np.flatnonzero(test(0, self.cells[0]))
        for i in range(1, self.cells.shape[1]):
            if not len(rows):
                break
            rows = rows[test(i, self.cells[i].iloc[rows])]
        return rows


def are_counts(column: pd.Series) -> bool:
    """Whole numbers from 1, with more values than a scale has, and some far above the median."""
    values = as_numbers(column.drop_duplicates())
    whole = bool(((values >= 1) & (values % 1 == 0)).all())
    return whole and len(values) > 21 and values.max() > 20 * as_numbers(column).median()


def is_blank(column: pd.Series) -> NDArray[np.bool_]:
    if column.dtype == "str":
        return (column.isna() | (column == "") | column.str.isspace()).to_numpy()
    return column.isna().to_numpy()


def as_numbers(column: pd.Series) -> pd.Series:
    """NaN where a cell is not a number. Text may have decimal commas."""
    text = column.astype(str).str.replace(",", ".").str.replace("−", "-")
    return pd.to_numeric(text, errors="coerce")


def may_hold(column: pa.Array | pa.ChunkedArray, text: str) -> bool:
    """Searching all the cells' bytes at once is many times faster than searching each cell."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return any(text.encode() in bytes(chunk.buffers()[2] or b"") for chunk in chunks)


def _equals(column: pd.Series, text: str) -> NDArray[np.bool_]:
    cells = column.astype(str)
    if not may_hold(pa.array(cells), text):
        return np.zeros(len(cells), bool)
    return (cells.str.strip() == text).to_numpy()


def from_frame(name: str, frame: pd.DataFrame, is_text: bool = False) -> Table:
    check_columns(name, frame.shape[1])
    # `pivot`, `unstack` and `crosstab` name the axis of the columns.
    is_matrix = any(frame.columns.names) or (
        frame.columns.inferred_type == "integer"
        and frame.index.name is None
        and frame.index.inferred_type == "string"
        and all(dtype.kind in "iuf" for dtype in frame.dtypes)
    )
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(name) for name in frame.columns]
    header = None if names == numbered(len(names)) else names
    cells = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(1, len(frame) + 1))
    return Table(name, header, cells, is_text=is_text, is_matrix=is_matrix).without_filler()
