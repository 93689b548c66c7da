"""Delimited text to a `Table`.

A file with full rows is parsed in bulk. Any other goes through Python's `csv`, which is slower but
can mend a row or say what is wrong with it.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from graphrec_jax.data.bulk import parse_in_bulk
from graphrec_jax.data.files import File
from graphrec_jax.data.grid import Record, collect, misfit, survey
from graphrec_jax.data.header import COMMENT, HEAD_ROWS
from graphrec_jax.data.schemas import Schema
from graphrec_jax.data.table import Table, is_blank
from graphrec_jax.errors import InputError

# Ties go to the earlier: commas may be decimal, and bars and spaces may be part of a value.
_SEPARATORS = ("::", "\t", ";", ",", "|", " ")
# Stands for `::`, as the parsers take one character. No value is quoted in such a file.
_MARK = "\x01"
# Separates nothing, in a file of one column.
_NONE = "\x02"


def read_delimited(file: File, schema: Schema) -> Table:
    data = file.read_text(schema.encoding).encode()
    if (at := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, at) + 1
        raise InputError(
            f"{file.name}, line {line}: a NUL byte, which is not text; give a Parquet, Excel, "
            "MATLAB or compressed file its usual extension, or pass --encoding"
        )
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.removesuffix(b"\x1a")
    separator = _find_separator(data, len(schema.required))
    data, delimiter = _with_one_delimiter(data, separator)

    grid, records = survey(_records(file.name, data, delimiter), schema)
    cells = parse_in_bulk(data, delimiter, delimiter != _MARK, grid)
    if cells is None:
        cells = collect(file.name, grid, records)
    header = grid.header
    if header and len(header) < grid.width:
        for i in range(len(header), grid.width):
            if len(filled := np.flatnonzero(~is_blank(cells[i]))):
                raise misfit(
                    file.name, cells.index[filled[0]], [*cells.iloc[filled[0]]], len(header)
                )
        cells = cells.iloc[:, : len(header)]
    return Table(file.name, header, cells, "line", True, separator).without_filler()


def _find_separator(data: bytes, needed: int) -> str:
    """The separator that cuts the most of the first lines into the same number of fields."""
    lines = (line.decode().strip(" \n") for line in io.BytesIO(data) if line.strip())
    head = list(islice(lines, HEAD_ROWS))
    head = [line for line in head if not line.startswith(COMMENT)] or head
    head = [re.sub(r'(?<!\w)"[^"]*"', "x", line) if "::" not in line else line for line in head]

    def votes(separator: str, fewest: int) -> float:
        widths = Counter(len(line.split(None if separator == " " else separator)) for line in head)
        most = max((count for width, count in widths.items() if width >= fewest), default=0)
        return most * {" ": 0.5, "|": 0.9}.get(separator, 1)

    if needed == 1:  # one id on a line, which may hold anything
        return next((s for s in "\t;," if head and votes(s, 2) == len(head)), _NONE)
    best = max(_SEPARATORS, key=lambda s: votes(s, needed) + votes(s, 2) / (2 * HEAD_ROWS))
    return _NONE if best == " " and votes(best, 2) < len(head) / 5 else best


def _with_one_delimiter(data: bytes, separator: str) -> tuple[bytes, str]:
    if separator == "::":
        return data.replace(b"::", _MARK.encode()), _MARK
    if separator == " ":
        data = data.replace(b"\t", b" ").replace(b" \n", b"\n")
    return data, separator


def _records(name: str, data: bytes, delimiter: str) -> Iterator[Record]:
    def lines() -> Iterator[str]:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="\n")
        return (line.strip() + "\n" for line in text) if delimiter == " " else text

    quoting: Any = csv.QUOTE_NONE if delimiter == _MARK else csv.QUOTE_MINIMAL
    parse = partial(csv.reader, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    reader, again = parse(lines()), lines()
    done = checked = 0
    try:
        for row in reader:
            end = reader.line_num
            if end > done + 1:  # a value with line breaks, or a stray quote swallowing rows
                list(parse(islice(again, done - checked, end - checked), strict=True))
                checked = end
            yield done + 1, row
            done = end
    except csv.Error as error:
        raise InputError(f"{name}, line {done + 1}: a quote is not closed ({error})") from None
