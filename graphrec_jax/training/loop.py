"""The loop around the device's steps: validation, early stopping and the best weights."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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
from graphrec_jax.model.base import RatingModel, Variables, with_gain
from graphrec_jax.model.ensemble import joined, members_of
from graphrec_jax.settings import Settings
from graphrec_jax.training.predict import Predictor
from graphrec_jax.training.step import Method, Rates, init_state, placed_like, train_until

_REAL_GAIN = 2e-4  # the share by which validation RMSE must fall to renew the patience
_MAX_GAIN = 1.5
_SEED_STRIDE = 1_000_003  # between members, so that runs with nearby seeds share none
_STRETCH_EDGES = 50_000_000  # ratings times steps between pauses, so that a caller can stop soon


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
    """Trains `net` on `graph`. `state` and `best` are all that it needs to continue exactly."""

    def __init__(self, net: RatingModel, graph: Graph, valid: Dataset, settings: Settings) -> None:
        started = time.perf_counter()
        graph = unmarked(graph)
        self.graph, self.valid, self.settings = graph, valid, settings
        self.net, (member, self.members) = net, members_of(net)
        self.method = Method(
            member, settings.optimiser, settings.one_in, settings.mask_targets, all_visible=True
        )
        self.rates = Rates(*(getattr(settings, name) for name in Rates._fields))
        self.last_step = settings.steps or settings.max_steps
        # With a fixed number of steps, validation data is reported and decides nothing.
        self.selects = settings.steps is None and len(valid) > 0

        given = net.prefit(
            graph, valid if self.selects else valid.take(np.arange(0)), settings.seed
        )
        self.train_seconds = time.perf_counter() - started

        seeds = [(settings.seed + _SEED_STRIDE * k) % 2**31 for k in range(self.members)]
        # Every program is compiled here, so that the clocks stay apart, and each while the next is
        # traced. The other threads run nothing: all hosts must start their programs in one order.
        with ThreadPoolExecutor(2) as pool:
            first = init_state.lower(self.method, graph, seeds[0], given)
            starting = pool.submit(first.compile)
            state = placed_like(first.out_info, graph)
            step = train_until.lower(self.method, state, graph, self.rates, 0)
            stepping = pool.submit(step.compile)
            starting.result()
            self.states = [init_state(self.method, graph, seed, given) for seed in seeds]
            self.best = Best(self._validate()[0], 0, np.inf, 0, np.inf)
        stepping.result()
        self.states[0] = train_until(self.method, self.states[0], graph, self.rates, 0)
        jax.block_until_ready(self.states)
        self.compile_seconds = time.perf_counter() - started - self.train_seconds
        self._steps_taken = 0

    @property
    def step(self) -> int:
        return min(int(state.step) for state in self.states)

    @property
    def state(self) -> Any:
        """What a checkpoint holds: the `TrainState`, or a list of the members'."""
        return self.states if self.members > 1 else self.states[0]

    @state.setter
    def state(self, state: Any) -> None:
        self.states = state if self.members > 1 else [state]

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
        every = self.settings.evaluate_every
        stretch = max(1, _STRETCH_EDGES // (self.graph.size * self.members))
        while not self.finished:
            started, first = time.perf_counter(), self.step
            due = [(first // period + 1) * period for period in (every, pause_every) if period]
            stop = min(*due, first + stretch, self.last_step)
            loss = self.advance(stop)
            self._require_finite(loss, "the loss")
            evaluates = stop % every == 0 or stop == self.last_step
            validation = self._keep_best() if evaluates else None
            self._steps_taken += stop - first
            self.train_seconds += time.perf_counter() - started
            yield Evaluation(stop, loss, validation, self.ratings_per_second) if evaluates else None

    def advance(self, stop: int) -> float:
        """Take each member to step number `stop`. Returns the mean of their last losses."""
        self.states = [
            train_until(self.method, state, self.graph, self.rates, stop) for state in self.states
        ]
        return float(np.mean([float(state.loss) for state in self.states]))

    def _validate(self) -> tuple[Variables, Score | None]:
        """A copy of the current weights, which outlives the donated state, and their score."""
        params, gain = _copy(self.net, [state.average for state in self.states]), 1.0
        predictor = Predictor(self.net, {"params": params}, self.graph)
        terms = predictor.terms(self.valid.user_index, self.valid.item_index)
        self._require_finite(terms, "a prediction")
        if self.selects:
            gain = _best_gain(terms, self.valid.rating)
        validation = score(predictor.combine(terms, gain), self.valid.rating)
        return with_gain(params, np.asarray(gain, np.float32)), validation

    def _keep_best(self) -> Score | None:
        variables, validation = self._validate()
        rmse = np.inf if validation is None else validation.rmse
        best = self.best
        if rmse < best.gained_rmse * (1 - _REAL_GAIN):
            best = best.replace(gained_at=self.step, gained_rmse=rmse)
        if rmse < best.rmse or not self.selects:
            best = best.replace(variables=variables, step=self.step, rmse=rmse)
        self.best = best
        return validation

    def _require_finite(self, values: Any, what: str) -> None:
        if not np.isfinite(values).all():
            raise TrainingError(
                f"training diverged: {what} is not finite at step {self.step}. Lower learning_rate "
                f"({self.rates.learning_rate}) and table_learning_rate "
                f"({self.rates.table_learning_rate}), or check the ratings for extreme values"
            )


@partial(jax.jit, static_argnums=0)
def _copy(net: RatingModel, params: list[Any]) -> Any:
    return jax.tree.map(jnp.copy, joined(net, params))


def _best_gain(terms: NDArray[np.float32], rating: NDArray[np.float32]) -> float:
    """The least-squares weight of the interaction: near 0 where it has only learned noise."""
    base, interaction = terms.astype(np.float64)
    size = interaction @ interaction
    if size == 0:
        return 1.0
    return float(np.float32(np.clip((rating - base) @ interaction / size, 0, _MAX_GAIN)))
