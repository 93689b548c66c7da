"""This process's resident memory, as Linux counts it. Other systems give None."""

import contextlib
import ctypes
import gc
import re
import sys
from pathlib import Path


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
    if sys.platform == "linux":
        # Only glibc has malloc_trim, and some sandboxes refuse the write.
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
