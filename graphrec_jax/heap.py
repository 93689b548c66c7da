"""Memory that this process has freed, and that the C library still holds."""

import contextlib
import ctypes
import sys


def release_heap() -> None:
    """Hand it back to the system. Only glibc has the call."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
