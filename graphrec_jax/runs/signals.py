"""Holding back SIGTERM and Ctrl-C until the state is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """A list of the signals that have come. The first takes effect when the block ends.

    A second Ctrl-C does not wait. Only the main thread can handle signals.
    """
    caught: list[int] = []
    earlier: dict[int, Any] = {}

    def catch(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in caught:
            raise KeyboardInterrupt
        caught.append(number)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                earlier[number] = signal.signal(number, catch)
    try:
        yield caught
    finally:
        for restored, handler in earlier.items():
            signal.signal(restored, handler)
    if caught:
        signal.raise_signal(caught[0])
        raise SystemExit(128 + caught[0])  # the caller's own handler returned
