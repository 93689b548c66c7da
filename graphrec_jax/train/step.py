"""One optimiser step on the whole graph, and many of them in one device loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct, traverse_util
from jax.sharding import NamedSharding, PartitionSpec
from jax.tree_util import DictKey, GetAttrKey
from jax.typing import ArrayLike

from graphrec_jax.errors import InputError
from graphrec_jax.graph.graph import Graph
from graphrec_jax.graph.mesh import SPLIT, WHOLE, device_count, devices_of, lay_out, mesh_of
from graphrec_jax.graph.targets import sampler
from graphrec_jax.graph.vocabulary import FREQUENT
from graphrec_jax.models.base import PENALTIES, Loss, RatingModel, Variables, learned
from graphrec_jax.models.layers import MARKS, TABLE
from graphrec_jax.ops.compiler import Compiled
from graphrec_jax.settings import Settings
from graphrec_jax.train.optimiser import (
    OPTIMISERS,
    WARM_UP_STEPS,
    Optimiser,
    transformation,
)
from graphrec_jax.train.optimiser import Rates as Rates
from graphrec_jax.train.packing import Packed, Params, pack

_RANDOM = "threefry2x32"  # whatever the user has made JAX's default


@dataclass(frozen=True)
class Method:
    """The step's structure. Each distinct one is compiled once."""

    net: RatingModel
    optimiser: Optimiser = Settings.optimiser
    one_in: int = Settings.one_in  # one in this many ratings is a target in each step
    mask_targets: bool = True
    loss: Loss = optax.squared_error
    all_visible: bool = False  # as in `sample_targets`

    def __post_init__(self) -> None:
        if isinstance(self.optimiser, str) and self.optimiser not in OPTIMISERS:
            names = ", ".join(OPTIMISERS)
            raise InputError(f"optimiser must be one of {names}, or an Optax transformation")


class TrainState(struct.PyTreeNode):
    step: jax.Array  # int32 []
    key: jax.Array  # uint32 [2]; a step's draws depend on this and its number alone
    latest: Packed
    averaged: Packed  # the moving average of `latest`
    optimiser: optax.OptState
    loss: jax.Array  # float32 []: the last step's mean loss on its targets
    collections: Variables  # all that the model keeps but its parameters, such as `batch_stats`
    # The paths of the variables that tie `params` to a graph's vocabulary.
    marks: tuple[tuple[str, ...], ...] = struct.field(pytree_node=False, default=())

    @property
    def params(self) -> Params:
        """The weights after the last step."""
        return self.latest.unpacked()

    @property
    def average(self) -> Params:
        """Their moving average: the weights to predict with."""
        return self.averaged.unpacked()

    @property
    def variables(self) -> Variables:
        """What to predict with. As `net.init`'s do, they refuse a graph that they do not fit."""
        return self._variables(self.averaged)

    def _variables(self, weights: Packed) -> Variables:
        marks = traverse_util.unflatten_dict(dict.fromkeys(self.marks, 0.0))
        return {"params": weights.unpacked(), **self.collections} | (
            {MARKS: marks} if marks else {}
        )


# Often only the graph's shapes are read. If it were dropped, its devices would go with it.
@partial(jax.jit, static_argnums=0, keep_unused=True)
def init_state(
    method: Method,
    graph: Graph,
    seed: int,
    given: Params | None = None,
    collections: Variables | None = None,
) -> TrainState:
    """`given` replaces top-level parameters, and `collections` the model's other variables."""
    init_key, key = jax.random.split(jax.random.key(seed, impl=_RANDOM))
    index = jnp.zeros(1, jnp.int32)
    variables = method.net.init(init_key, graph, index, index)
    kept, step = learned(variables) | (collections or {}), jnp.zeros((), jnp.int32)
    params = pack(kept.pop("params") | (given or {}))
    state = TrainState(
        step=step,
        key=jax.random.key_data(key),
        latest=params,
        averaged=params,
        optimiser=transformation(method.optimiser, Rates(), step).init(params),
        loss=jnp.zeros((), jnp.float32),
        collections=kept,
        marks=tuple(traverse_util.flatten_dict(variables.get(MARKS, {}))),
    )
    return _divided(state, graph)


def step_keys(key: jax.Array, step: ArrayLike) -> jax.Array:
    """The keys of a step's targets and its dropout, `[2]`, from a `TrainState`'s key."""
    return jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(key, impl=_RANDOM), step))


def train_step(method: Method, state: TrainState, graph: Graph, rates: Rates) -> TrainState:
    """Draw targets, hide them, and take one step on their loss."""
    return _stepper(method, state, graph)(state, rates)


@partial(Compiled, static_argnums=0, donate_argnums=1)
def train_until(
    method: Method, state: TrainState, graph: Graph, rates: Rates, stop: int
) -> TrainState:
    """Step on the device until step number `stop`, or a loss that is not finite.

    `stop` is traced, so one program serves every stretch. `state` is donated.
    """

    def goes_on(state: TrainState) -> jax.Array:
        return (state.step < stop) & jnp.isfinite(state.loss)

    return jax.lax.while_loop(goes_on, partial(_stepper(method, state, graph), rates=rates), state)


@partial(Compiled, static_argnums=0, donate_argnums=1)
def train_together(
    method: Method, states: list[TrainState], graph: Graph, rates: list[Rates], stop: int
) -> list[TrainState]:
    """`train_until` for states at one step number, each with its own rates, as one `vmap`.

    They stop early only when no loss is finite.
    """

    def stacked(trees: list[Any]) -> Any:
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)

    def goes_on(states: TrainState) -> jax.Array:
        return (states.step[0] < stop) & jnp.isfinite(states.loss).any()

    step, paces = jax.vmap(_stepper(method, states[0], graph)), stacked(rates)
    last = jax.lax.while_loop(goes_on, lambda states: step(states, paces), stacked(states))
    return [_divided(jax.tree.map(itemgetter(k), last), graph) for k in range(len(states))]


def _stepper(method: Method, like: TrainState, graph: Graph) -> Callable[..., TrainState]:
    """The step. What no step changes is worked out here, outside the loop."""
    # In units of the ratings' variance, the same penalty and rates suit any scale.
    variance = jnp.var(graph.ratings.rating)
    variance = jnp.where(variance > 0, variance, 1)
    decay = 2 * _sparsity(graph) / graph.size
    sample = sampler(graph, method.one_in, method.all_visible)
    scale = method.net.penalty_scale
    decays = like.latest.filled(0.0, lambda path: decay * scale(path[:-1], graph.size))

    def objective(packed: Packed, state: TrainState, rates: Rates) -> tuple[jax.Array, Any]:
        target_key, dropout_key = step_keys(state.key, state.step)
        visible, targets = sample(target_key)
        loss, found = method.net.apply(
            state._variables(packed),
            visible if method.mask_targets else graph,
            targets,
            method.loss,
            method="mean_loss",
            mutable=[PENALTIES, *state.collections],
            # Flax serves a stream of any other name from "params".
            rngs={"dropout": dropout_key, "params": jax.random.fold_in(dropout_key, 1)},
        )
        changed = dict(found)
        sown = sum(jax.tree.leaves(changed.pop(PENALTIES, ())))
        return loss + variance * (rates.social_penalty * sown / graph.size), (loss, changed)

    def step(state: TrainState, rates: Rates) -> TrainState:
        def pull(weights: Packed) -> Any:
            """The gradient of the tables' penalty."""
            return optax.tree.scale(rates.table_penalty, optax.tree.mul(decays, weights))

        def whole(weights: Packed) -> jax.Array:
            """What the gradient is of, for an optimiser that searches along it."""
            penalty = optax.tree.vdot(pull(weights), weights) / 2
            return objective(weights, state, rates)[0] / variance + penalty

        latest = state.latest
        gradient, (loss, collections) = jax.grad(objective, has_aux=True)(latest, state, rates)
        gradient = optax.tree.add_scale(pull(latest), 1 / variance, gradient)
        updates, optimiser = transformation(method.optimiser, rates, state.step).update(
            gradient, state.optimiser, latest, value_fn=whole
        )
        latest = optax.apply_updates(latest, updates)
        kept = jnp.minimum(rates.average_decay, state.step / (state.step + WARM_UP_STEPS))
        state = state.replace(
            step=state.step + 1,
            latest=latest,
            averaged=optax.incremental_update(latest, state.averaged, 1 - kept),
            optimiser=optimiser,
            loss=loss,
            collections=collections,
        )
        return _divided(state, graph)

    return step


def placed_like(shapes: TrainState, graph: Graph) -> TrainState:
    """A state's shapes, on the devices that `init_state` gives it, to compile a step ahead."""
    mesh = devices_of(graph.rated.mask)

    def place(path: Any, leaf: Any) -> jax.ShapeDtypeStruct:
        sharding = mesh and NamedSharding(mesh, _spec(path, leaf, device_count(mesh)))
        return jax.ShapeDtypeStruct(
            leaf.shape, leaf.dtype, sharding=sharding, weak_type=leaf.weak_type
        )

    return jax.tree.map_with_path(place, shapes)


def _divided(state: TrainState, graph: Graph) -> TrainState:
    mesh = mesh_of(graph)
    return jax.tree.map_with_path(
        lambda path, leaf: lay_out(leaf, mesh, _spec(path, leaf, device_count(mesh))), state
    )


def _spec(path: Any, leaf: Any, devices: int) -> PartitionSpec:
    """The tables are split among the devices, with their averages and optimiser state."""
    is_table = any(step in (GetAttrKey("tables"), DictKey(TABLE)) for step in path)
    return SPLIT if is_table and leaf.ndim and leaf.shape[0] % devices == 0 else WHOLE


def _sparsity(graph: Graph) -> jax.Array:
    """1 on dense data, rising with the share of ratings that belong to rare users or items."""
    degrees = graph.vocabulary.users.degree, graph.vocabulary.items.degree
    rare = sum(jnp.where(degree < FREQUENT, degree, 0).sum() for degree in degrees)
    return 1 + 3 * rare / degrees[0].sum()
