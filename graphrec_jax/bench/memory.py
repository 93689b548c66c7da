"""This process's resident memory, as Linux counts it. Other systems give None."""

import contextlib
import gc
import re
import sys
from pathlib import Path

from graphrec_jax.heap import release_heap


def resident_bytes(field: str = "VmRSS") -> int | None:
    if sys.platform != "linux":
        return None
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 if found else None


def peak_resident_bytes() -> int | None:
    return resident_bytes("VmHWM")


def forget_peak() -> None:
    """Hand freed memory back to the system and restart the peak, so that it omits compiling."""
    gc.collect()
    release_heap()
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # some sandboxes refuse the write
            Path("/proc/self/clear_refs").write_text("5")
