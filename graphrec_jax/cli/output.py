"""Results on standard output and messages on standard error. Users' text stays text."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def note(message: str) -> None:
    print(message, file=sys.stderr)


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print rows under a header, with the first column to the left and the rest to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(Text(title), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    with console.capture() as drawn:  # on a closed pipe, Rich would exit with a status of its own
        console.print(table)
    print(drawn.get(), end="", flush=True)


def print_distributions(rows: Mapping[str, Mapping[str, float]]) -> None:
    names = "median_mae", "median_rmse", "log_loss", "calibration_error"
    print_table(
        ("distribution", "median's MAE", "median's RMSE", "log loss", "calibration error"),
        ((label, *(f"{row[name]:.4f}" for name in names)) for label, row in rows.items()),
    )


def drop_output() -> None:
    """Discard what is left for a reader, such as `head`, that has had enough."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
