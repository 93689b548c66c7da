"""The loop around the device's steps: validation, early stopping and the best weights."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from numpy.typing import NDArray

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.errors import TrainingError
from graphrec_jax.graph.graph import Graph
from graphrec_jax.graph.targets import target_count
from graphrec_jax.graph.vocabulary import unmarked
from graphrec_jax.metrics import Score, score
from graphrec_jax.models.base import Loss, RatingModel, Variables, learned, with_gain
from graphrec_jax.models.ensemble import joined, members_of
from graphrec_jax.ops.compiler import Compiled, on_cpu
from graphrec_jax.settings import Settings
from graphrec_jax.train.optimiser import Optimiser
from graphrec_jax.train.predict import Predictor, compile_predictor
from graphrec_jax.train.start import Start, carried
from graphrec_jax.train.step import (
    Method,
    Rates,
    TrainState,
    init_state,
    placed_like,
    train_together,
    train_until,
)

_REAL_GAIN = 2e-4  # the share by which validation RMSE must fall to renew the patience
_MAX_GAIN = 1.5
_SEED_STRIDE = 1_000_003  # between members, so that runs with nearby seeds share none
_TOGETHER_EDGES = 4_000_000  # ratings times models, past which kernels fill a device by themselves
_STRETCH_EDGES = 50_000_000  # ratings times steps between pauses, so that a caller can stop soon

# With a CPU's options it compiles in half the time. Only an outermost `jit` can take them.
_first_state = Compiled(init_state, static_argnums=0, keep_unused=True)


class Best(struct.PyTreeNode):
    """The weights to predict with, and what early stopping remembers."""

    variables: Variables
    step: int
    rmse: float  # on validation; infinite before the first, or with none
    gained_at: int  # the last step with a real gain
    gained_rmse: float  # the RMSE there


class Evaluation(NamedTuple):
    step: int
    loss: float
    validation: Score | None
    ratings_per_second: float


class Trainer:
    """Trains `net` on `graph`. `state` and `best` are all that it needs to continue exactly.

    `optimiser` and `loss` replace those of `settings`. Unless it runs `alone`, it compiles no step.
    """

    def __init__(
        self,
        net: RatingModel,
        graph: Graph,
        valid: Dataset,
        settings: Settings,
        optimiser: Optimiser | None = None,
        loss: Loss | None = None,
        start: Start | None = None,
        alone: bool = True,
    ) -> None:
        started = time.perf_counter()
        graph = unmarked(graph)
        self.graph, self.valid, self.settings = graph, valid, settings
        self.net, (member, self.members) = net, members_of(net)
        optimiser, loss = optimiser or settings.optimiser, loss or Method.loss
        self.method = Method(member, optimiser, settings.one_in, settings.mask_targets, loss, True)
        self.rates = Rates(*(getattr(settings, name) for name in Rates._fields))
        self.last_step = settings.steps or settings.max_steps
        # With a fixed number of steps, validation data is reported and decides nothing.
        self.selects = settings.steps is None and len(valid) > 0

        given = member.prefit(
            graph, valid if self.selects else valid.take(np.arange(0)), settings.seed
        )
        self.train_seconds = time.perf_counter() - started

        seeds = [(settings.seed + _SEED_STRIDE * k) % 2**31 for k in range(self.members)]
        firsts: list[Any] = [(seed, given, None) for seed in seeds]
        if start:
            found = carried(start, member, valid, graph, given, seeds)
            firsts = [(seed, x.pop("params"), x) for seed, x in zip(seeds, found, strict=True)]
        # Every program is compiled here, so that the clocks stay apart. A CPU compiles each while
        # the next is traced; an accelerator times kernels as it compiles, and needs to be alone.
        # The other threads run nothing: all hosts must start their programs in one order.
        with ThreadPoolExecutor(2) as pool:
            if on_cpu():
                first = _first_state.lower(self.method, graph, *firsts[0])
                starting = pool.submit(first.compile)
                state = placed_like(first.out_info, graph)
                pool.submit(train_until.lower(self.method, state, graph, self.rates, 0).compile)
                starting.result()
            self.states = [_first_state(self.method, graph, *first) for first in firsts]
            weights = _copy(net, self.states)
            compile_predictor(net, weights, graph)
        self.best = Best(with_gain(weights, np.ones((), np.float32)), 0, np.inf, 0, np.inf)
        self.encoded: Any = None  # the users and items by `best`, if it is of the last step
        if start:  # going on may only do harm
            self._keep_best()
        if alone:
            self.advance(0)
        self.compile_seconds = time.perf_counter() - started - self.train_seconds
        self._steps_taken = 0

    @property
    def step(self) -> int:
        return min(int(state.step) for state in self.states)

    @property
    def state(self) -> Any:
        """What a checkpoint holds: a `TrainState`, or a list of the members'."""
        return self.states if self.members > 1 else self.states[0]

    @state.setter
    def state(self, stored: Any) -> None:
        self.states = stored if self.members > 1 else [stored]

    @property
    def finished(self) -> bool:
        stalled = self.step % self.settings.evaluate_every == 0 and (
            self.step - self.best.gained_at >= self.settings.patience
        )
        return self.step >= self.last_step or (self.selects and stalled)

    @property
    def ratings_per_second(self) -> float:
        """Ratings that entered the loss in this process, over its training and validation time."""
        ratings = self._steps_taken * self.members * target_count(self.graph, self.settings.one_in)
        return ratings / self.train_seconds if ratings else 0.0

    def run(self, pause_every: int | None = None) -> Iterator[Evaluation | None]:
        """Train to the end, pausing after each stretch of steps with its evaluation, if it had one.

        There is a pause at each multiple of `pause_every`. Where the pauses fall changes no result.
        """
        for _, outcome in run_together([self], pause_every):
            if isinstance(outcome, TrainingError):
                raise outcome
            yield outcome

    def next_stop(self, pause_every: int | None) -> int:
        stretch = max(1, _STRETCH_EDGES // (self.graph.size * self.members))
        periods = filter(None, (self.settings.evaluate_every, pause_every))
        due = [(self.step // period + 1) * period for period in periods]
        return min(*due, self.step + stretch, self.last_step)

    def advance(self, stop: int) -> None:
        """Take each member to step number `stop`, and wait for them."""
        _advance([self], stop)
        jax.block_until_ready(self.states)

    def assess(self, first: int, stop: int, started: float) -> Evaluation | None:
        """After a stretch of steps: the members' mean loss and their validation, if one is due."""
        loss = float(np.mean([float(state.loss) for state in self.states]))
        self._require_finite(loss, "the loss")
        is_due = stop % self.settings.evaluate_every == 0 or stop == self.last_step
        validation = self._keep_best() if is_due else None
        self._steps_taken += stop - first
        self.train_seconds += time.perf_counter() - started
        return Evaluation(stop, loss, validation, self.ratings_per_second) if is_due else None

    def _validate(self) -> tuple[Variables, Score | None, Predictor]:
        """A copy of the current weights, which outlives the donated state, and their score."""
        weights, gain = _copy(self.net, self.states), 1.0
        predictor = Predictor(self.net, weights, self.graph)
        terms = predictor.terms(self.valid.user_index, self.valid.item_index)
        self._require_finite(terms, "a prediction")
        if self.selects:
            gain = _best_gain(terms, self.valid.rating)
        validation = score(predictor.combine(terms, gain), self.valid.rating)
        return with_gain(weights, np.asarray(gain, np.float32)), validation, predictor

    def _keep_best(self) -> Score | None:
        variables, validation, predictor = self._validate()
        rmse = np.inf if validation is None else validation.rmse
        best = self.best
        if rmse < best.gained_rmse * (1 - _REAL_GAIN):
            best = best.replace(gained_at=self.step, gained_rmse=rmse)
        if rmse < best.rmse or not self.selects:
            best = best.replace(variables=variables, step=self.step, rmse=rmse)
            if self.step == self.last_step:
                self.encoded = predictor.users, predictor.items
        self.best = best
        return validation

    def _require_finite(self, values: Any, what: str) -> None:
        if not np.isfinite(values).all():
            rates = "learning_rate ({}) and table_learning_rate ({})".format(*self.rates)
            lower = rates if isinstance(self.method.optimiser, str) else "the optimiser's rate"
            raise TrainingError(
                f"training diverged: {what} is not finite at step {self.step}. Lower {lower}, or "
                "check the ratings for extreme values"
            )


def is_faster_together(graph: Graph, models: int) -> bool:
    """An accelerator launches about as many kernels for several small models as for one."""
    return models > 1 and not on_cpu() and models * graph.size <= _TOGETHER_EDGES


def run_together(
    trainers: list[Trainer], pause_every: int | None = None
) -> Iterator[tuple[Trainer, Evaluation | TrainingError | None]]:
    """Run trainers that differ in their rates alone, giving the outcome of each one's stretches."""
    running = [trainer for trainer in trainers if not trainer.finished]
    while running:
        started, first = time.perf_counter(), running[0].step
        stop = running[0].next_stop(pause_every)
        _advance(trainers, stop)  # ended ones too, so that one program serves
        for trainer in list(running):
            outcome: Evaluation | TrainingError | None
            try:
                outcome = trainer.assess(first, stop, started)
            except TrainingError as error:
                outcome = error
            if isinstance(outcome, TrainingError) or trainer.finished:
                running.remove(trainer)
            yield trainer, outcome


def _advance(trainers: list[Trainer], stop: int) -> None:
    method, graph = trainers[0].method, trainers[0].graph
    states = [state for trainer in trainers for state in trainer.states]
    rates = [trainer.rates for trainer in trainers for _ in trainer.states]
    if is_faster_together(graph, len(states)):
        states = train_together(method, states, graph, rates, stop)
    else:
        states = [
            train_until(method, x, graph, y, stop) for x, y in zip(states, rates, strict=True)
        ]
    for trainer, own in zip(
        trainers, batched(states, trainers[0].members, strict=True), strict=True
    ):
        trainer.states = list(own)


@partial(jax.jit, static_argnums=0)
def _copy(net: RatingModel, states: list[TrainState]) -> Any:
    return jax.tree.map(jnp.copy, joined(net, [learned(state.variables) for state in states]))


def _best_gain(terms: NDArray[np.float32], rating: NDArray[np.float32]) -> float:
    """The least-squares weight of the interaction: near 0 where it has only learned noise."""
    base, interaction = terms.astype(np.float64)
    size = interaction @ interaction
    if size == 0:
        return 1.0
    return float(np.float32(np.clip((rating - base) @ interaction / size, 0, _MAX_GAIN)))
