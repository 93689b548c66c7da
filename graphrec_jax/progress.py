"""The progress bar of a training."""

import sys
import warnings
from typing import Any

# In a notebook with no ipywidgets the bar is text, which needs no warning.
with warnings.catch_warnings(action="ignore"):
    from tqdm.auto import tqdm


def step_bar(first: int, last: int, shown: bool | None) -> Any:
    """With `shown` None, the bar appears in a terminal or notebook."""
    if shown is None and "ipykernel" in sys.modules:  # whose output is no terminal
        shown = True
    hidden = None if shown is None else not shown
    return tqdm(total=last, initial=first, unit="step", disable=hidden, leave=False)
