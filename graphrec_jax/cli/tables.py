"""Result tables as CSV, TSV, Parquet, a workbook or JSON. Ids stay the text that they are."""

import argparse
import io
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any

lazy import pandas as pd
lazy import pyarrow as pa
lazy import xlsxwriter
lazy from pyarrow import csv

from graphrec_jax.atomic import write_whole
from graphrec_jax.buckets import in_bucket
from graphrec_jax.cli.output import drop_output, note, print_json
from graphrec_jax.errors import InputError
lazy from graphrec_jax.graph.hosts import leads

_IDS = ("user", "item", "query", "neighbour")
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767
_CONTROLS = {c: f"\\x{c:02x}" for c in (*range(32), *range(127, 160)) if chr(c) not in "\n\t"}


def add_output_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="a .csv, .tsv, .xlsx or .parquet file (default: CSV on standard output)",
    )


def check_output(output: str | None, *inputs: str | None) -> None:
    """Refuse, before any work, a file that cannot be written or that the command reads."""
    if output is None:
        return
    _writer(output)
    if in_bucket(output):
        return
    path = os.path.abspath(os.path.expanduser(output))
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path)):
        raise InputError(f"{output}: cannot be written: give a file in a folder that exists")
    read = filter(os.path.exists, (os.path.expanduser(name) for name in inputs if name))
    if os.path.exists(path) and any(os.path.samefile(name, path) for name in read):
        raise InputError(f"{output} is also an input; choose another file for -o")


def write_table(frame: pd.DataFrame, output: str | None, as_json: bool) -> None:
    if output is not None:
        if not leads():
            return
        write_whole(output, _writer(output)(frame))
        note(f"Wrote {len(frame):,} rows to {output}")
        if as_json:
            print_json({"count": len(frame), "output": output})
    elif as_json:
        print_json({"count": len(frame), "rows": records(frame)})
    elif sys.stdout.isatty():
        print(visible(_delimited(",", frame).decode()), end="")
    else:
        try:
            sys.stdout.buffer.write(_delimited(",", frame))
            sys.stdout.buffer.flush()
        except BrokenPipeError:  # the work is done, so this is no failure
            drop_output()


def records(frame: pd.DataFrame) -> Any:
    """Rows for JSON, with None for what is missing."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def visible(text: str) -> str:
    """Text whose control characters a terminal shows and does not obey."""
    return text.translate(_CONTROLS)


def _writer(output: str) -> Callable[[pd.DataFrame], bytes]:
    csv = partial(_delimited, ",")
    writers: dict[str, Callable[[pd.DataFrame], bytes]] = {
        **dict.fromkeys((".csv", ".txt", ""), csv),
        ".tsv": partial(_delimited, "\t"),
        ".xlsx": _workbook,
        ".parquet": lambda frame: _one_type(frame).to_parquet(index=False),
    }
    if (suffix := PurePath(output).suffix.lower()) not in writers:
        raise InputError(f"cannot write {suffix} files; use .csv, .tsv, .xlsx or .parquet")
    return writers[suffix]


def _ids(frame: pd.DataFrame) -> list[str]:
    return [name for name in _IDS if name in frame]


def _one_type(frame: pd.DataFrame) -> pd.DataFrame:
    """Ids that are a mixture of numbers and text become text."""
    return frame.astype({name: str for name in _ids(frame) if frame[name].dtype == object})


def _delimited(separator: str, frame: pd.DataFrame) -> bytes:
    table = pa.Table.from_pandas(_one_type(frame), preserve_index=False)

    def written(quoting: str) -> bytes:
        file = io.BytesIO()
        file.write((separator.join(frame.columns) + "\n").encode())
        options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        csv.write_csv(table, file, options)
        return file.getvalue()

    try:
        return written("none")
    except pa.ArrowInvalid:  # an id holds a separator, a quote or a line break
        return written("needed")


def _workbook(frame: pd.DataFrame) -> bytes:
    ids = _ids(frame)
    frame = frame.astype(dict.fromkeys(ids, str)).fillna(dict.fromkeys(ids, ""))
    if len(frame) > _SHEET_ROWS or any((frame[c].str.len() > _CELL_CHARACTERS).any() for c in ids):
        raise InputError(
            f"a sheet holds {_SHEET_ROWS:,} rows and a cell {_CELL_CHARACTERS:,} characters; "
            f"write these {len(frame):,} rows as .csv or .parquet"
        )
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet, text = book.add_worksheet(), book.add_format({"num_format": "@"})
        sheet.write_row(0, 0, frame.columns)
        for column, name in enumerate(frame.columns):
            for row, value in enumerate(frame[name].tolist(), 1):
                if name not in ids and pd.isna(value):
                    continue
                if name not in ids:
                    sheet.write(
                        row, column, float(f"{value:.7g}") if type(value) is float else value
                    )
                elif value.startswith("<r>") and value.endswith("</r>"):
                    # The library would take this for its own rich-text markup.
                    sheet.write_rich_string(row, column, value[0], value[1], value[2:], text)
                else:
                    sheet.write_string(row, column, value, text)
    return file.getvalue()
