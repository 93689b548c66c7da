"""Memory that this process has freed, and that the C library and Arrow still hold."""

import contextlib
import ctypes
import sys

import pyarrow as pa


def release_heap() -> None:
    """Hand it back to the system. Of C libraries, only glibc has the call."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
