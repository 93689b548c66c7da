"""The progress bar of a training or a download, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def progress_bar(shown: bool | None = None) -> Iterator[Any]:
    """Gives `show(completed, total, note)`. By default the bar is in terminals and notebooks."""
    if shown is None:
        shown = sys.stderr.isatty() or "ipykernel" in sys.modules
    # A notebook gets the same text, so it needs no widgets.
    console = Console(stderr=True, force_jupyter=False, force_terminal=True)
    columns: Any = *Progress.get_default_columns()[1:], MofNCompleteColumn(), "{task.description}"
    bar = Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not shown
    )
    task = bar.add_task("", total=None)

    def show(completed: int, total: int | None, note: str | None = None) -> None:
        bar.update(task, completed=completed, total=total, description=note)

    with bar:
        yield show
