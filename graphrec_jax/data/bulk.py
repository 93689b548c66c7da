"""Arrow's CSV parser, for the files that it reads exactly as Python's `csv` would."""

import csv
import io
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from graphrec_jax.data.grid import Grid
from graphrec_jax.data.header import COMMENT


def parse_in_bulk(data: bytes, delimiter: str, quoted: bool, grid: Grid) -> pd.DataFrame | None:
    """The rows as columns of text, indexed by line; None if any row is out of the ordinary."""
    if not grid.first_line or (delimiter == " " and b"  " in data):
        return None
    start = sum(map(len, islice(io.BytesIO(data), grid.first_line - 1)))
    body = memoryview(data)[start:]
    quoted = quoted and b'"' in data
    table, skipped = _parse(body, delimiter, quoted, grid.width)
    if table is None or (quoted and b' "' in data and any(map(_has_late_quote, table.columns))):
        return None

    count = data.count(b"\n", start) + (not data.endswith(b"\n"))
    lines: pd.Index = pd.RangeIndex(count)
    if len(table) != count:
        spans = np.ones(len(table) + len(skipped), np.int64)
        rows = np.delete(np.arange(len(spans)), skipped)
        if len(spans) != count:
            for column in table.columns:
                spans[rows] += pc.count_substring(column, "\n").to_numpy()
        if spans.sum() != count or not _quotes_close(body, delimiter, spans):
            return None
        lines = pd.Index((np.cumsum(spans) - spans)[rows])
    columns = {i: pd.array(column, dtype=str) for i, column in enumerate(table.columns)}
    return pd.DataFrame(columns, index=lines + grid.first_line, copy=False)


def _parse(
    body: memoryview, delimiter: str, quoted: bool, width: int
) -> tuple[pa.Table | None, list[int]]:
    """The table, and the positions of the comments and blank lines that it leaves out."""
    names = [str(i) for i in range(width)]
    skipped: list[int] = []

    def skip_filler(row: Any) -> str:
        if row.text.strip(" \t" + delimiter) and not row.text.lstrip().startswith(COMMENT):
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    # Arrow numbers the rows that it skips only on one thread, so that is the second try.
    for handler in (None, skip_filler):
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=1 << 22, use_threads=handler is None
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char=quoted and '"',
                    newlines_in_values=quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=handler,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
                ),
            )
            return table, skipped
    return None, skipped


def _has_late_quote(column: pa.ChunkedArray) -> bool:
    """Arrow takes a quote that follows spaces, as in `1, "a"`, for part of the value."""
    spaced = column.filter(pc.starts_with(column, " "))
    return bool(pc.any(pc.match_substring_regex(spaced, '^ +"')).as_py())


def _quotes_close(body: memoryview, delimiter: str, spans: NDArray[np.int64]) -> bool:
    """Whether each row of several lines is well quoted, and so has not swallowed other rows."""
    long = spans > 1
    if not long.any():
        return True
    breaks = np.flatnonzero(np.frombuffer(body, np.uint8) == ord("\n"))
    offsets = np.concatenate([[0], breaks + 1, [len(body)]])
    ends = np.cumsum(spans)[long]
    bounds = zip(offsets[ends - spans[long]].tolist(), offsets[ends].tolist(), strict=True)
    rows = (str(body[start:end], "utf-8") for start, end in bounds)
    try:
        return sum(1 for _ in csv.reader(rows, delimiter=delimiter, strict=True)) == len(ends)
    except csv.Error:
        return False
