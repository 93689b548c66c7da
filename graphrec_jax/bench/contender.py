"""Our own model as a `Contender`, through the `Trainer` and `Predictor` that users get."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache
from numpy.typing import NDArray

from graphrec_jax.bench import machine
from graphrec_jax.bench.floor import step_bytes
from graphrec_jax.bench.task import Task
from graphrec_jax.bench.timing import seconds_of
from graphrec_jax.errors import TrainingError
from graphrec_jax.graph.build import build_graph
from graphrec_jax.graph.hosts import highest, leads
from graphrec_jax.graph.mesh import device_mesh
from graphrec_jax.graph.targets import target_count
from graphrec_jax.metrics import score
from graphrec_jax.models.registry import compute_type, make_net
from graphrec_jax.train.loop import Trainer
from graphrec_jax.train.predict import Predictor

_PROFILED_STEPS = 3


class Ours:
    least_steps = 10  # each call allocates its buffers, and training takes many steps in a call

    def __init__(self, task: Task) -> None:
        self.task, self.net = task, make_net(task.settings)
        self.earlier_peaks = machine.memory_peaks()
        self.graph = jax.block_until_ready(build_graph(task.train, mesh=device_mesh(task.devices)))
        self.targets_per_step = target_count(self.graph, task.settings.one_in)

    def restart(self, evaluate_every: int) -> None:
        settings = self.task.settings
        settings = replace(settings, evaluate_every=evaluate_every, patience=settings.max_steps + 1)
        vars(self).pop("trainer", None)  # two at once would count against the peak memory
        self.trainer = Trainer(self.net, self.graph, self.task.valid, settings)

    def advance(self, steps: int) -> None:
        trainer, stop = self.trainer, self.trainer.step + steps
        trainer.advance(stop)
        if trainer.step != stop:
            raise TrainingError(f"training diverged at step {trainer.step}, so it cannot be timed")

    def agreed(self, steps: int) -> int:
        return highest(steps)[0]

    def evaluations(self) -> Iterator[tuple[int, float]]:
        for evaluation in self.trainer.run():
            if evaluation and evaluation.validation:
                yield evaluation.step, evaluation.validation.rmse

    def device_peak_bytes(self) -> int | None:
        if jax.default_backend() == "cpu":
            return None
        return machine.peak_since(self.earlier_peaks)

    def finish(self, rounds: int) -> dict[str, Any]:
        """Train on to `max_steps`, then score and time the best weights on the test ratings."""
        for _ in self.evaluations():
            pass
        test, variables = self.task.test, self.trainer.best.variables

        def predict() -> NDArray[np.float32]:
            predictor = Predictor(self.net, variables, self.graph)
            return predictor.predict(test.user_index, test.item_index)

        scored = score(predict(), test.rating)
        seconds = float(np.median([seconds_of(predict) for _ in range(rounds)]))
        return {
            "test": scored and scored._asdict(),
            "inference_ratings_per_second": len(test) / seconds,
        }

    def floor(self) -> dict[str, float]:
        """The least time that a step's memory traffic takes on this device."""
        train, settings = self.task.train, self.task.settings
        size = step_bytes(
            train,
            self.graph.vocabulary.scale.level_of(train.rating),
            settings.features * np.dtype(compute_type(settings)).itemsize,
            sum(leaf.size for leaf in jax.tree.leaves(self.trainer.states[0].latest)),
        )
        # A process's CPU devices share one memory.
        memories = jax.process_count() if jax.default_backend() == "cpu" else self.task.devices
        speed = machine.bandwidth() * memories
        return {"bytes": size, "bytes_per_second": speed, "seconds": size / speed}

    def profile(self, folder: str) -> None:
        with jax.profiler.trace(folder) if leads() else nullcontext():
            self.advance(_PROFILED_STEPS)

    def machine(self) -> dict[str, Any]:
        return machine.describe()


def uncached(task: Task) -> Ours:
    """`Ours` with every program really compiled, whatever this process has run before."""
    jax.config.update("jax_enable_compilation_cache", False)
    compilation_cache.reset_cache()
    jax.clear_caches()
    return Ours(task)
