"""A `Stopwatch` in a process of its own, so that its memory and its cold start are its own."""

import multiprocessing
import pkgutil
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from typing import Any

from graphrec_jax.bench.task import Task
from graphrec_jax.bench.timing import Stopwatch

_stopwatch: Stopwatch | None = None


class Timekeeper(Executor):
    """Use it in a `with` statement."""

    def start(self, contender: str, task: Task, **options: Any) -> None:
        """Build and warm up `contender`, a `module:Class` that only the new process imports."""
        self.submit(_start, contender, task, options).result()

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the `Stopwatch` and wait for it."""
        return self.submit(_call, method, arguments).result()


class Worker(Timekeeper, ProcessPoolExecutor):
    """Between calls its process is idle."""

    def __init__(self) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))


class InPlace(Timekeeper):
    """For a process that has joined a job: it holds the devices, and no child could have them."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(function(*args, **kwargs))
        return done

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        global _stopwatch
        _stopwatch = None


def _start(contender: str, task: Task, options: dict[str, Any]) -> None:
    global _stopwatch
    _stopwatch = Stopwatch(pkgutil.resolve_name(contender), task, **options)


def _call(method: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(_stopwatch, method)(*arguments)
