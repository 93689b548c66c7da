"""One optimiser step on the whole graph, and many of them in one device loop."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct, traverse_util
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from graphrec_jax.errors import InputError
from graphrec_jax.graph.graph import Graph
from graphrec_jax.graph.mesh import SPLIT, WHOLE, device_count, devices_of, lay_out, mesh_of
from graphrec_jax.graph.targets import sample_targets
from graphrec_jax.graph.vocabulary import FREQUENT
from graphrec_jax.model.base import PENALTIES, Loss, RatingModel, Variables
from graphrec_jax.model.layers import MARKS, TABLE
from graphrec_jax.settings import Settings
from graphrec_jax.training.compiler import COMPILER_OPTIONS

Params = dict[str, Any]

OPTIMISERS = {
    "adam": optax.scale_by_adam(b2=0.99),
    "rmsprop": optax.scale_by_rms(decay=0.9, eps_in_sqrt=False),
}
_WARM_UP_STEPS = 5
_RANDOM = "threefry2x32"  # whatever the user has made JAX's default


class Rates(NamedTuple):
    """The step's numbers. They are traced, so changing one compiles nothing."""

    learning_rate: float = Settings.learning_rate
    table_learning_rate: float = Settings.table_learning_rate
    # L2 on embedding tables, against the error summed over ratings.
    table_penalty: float = Settings.table_penalty
    # Of the weights' moving average; 0 keeps the latest weights.
    average_decay: float = Settings.average_decay
    social_penalty: float = 0.0  # on what the model sows as `PENALTIES`, in table_penalty's units


@dataclass(frozen=True)
class Method:
    """The step's structure. Each distinct one is compiled once."""

    net: RatingModel
    optimiser: str = Settings.optimiser
    one_in: int = Settings.one_in  # one in this many ratings is a target in each step
    mask_targets: bool = True
    loss: Loss = optax.squared_error
    all_visible: bool = False  # as in `sample_targets`

    def __post_init__(self) -> None:
        if self.optimiser not in OPTIMISERS:
            raise InputError(
                f"optimiser must be one of {', '.join(OPTIMISERS)}; for any other, write the step "
                "yourself, with sample_targets and net.apply"
            )


class TrainState(struct.PyTreeNode):
    step: jax.Array  # int32 []
    key: jax.Array  # uint32 [2]; a step's draws depend on this and its number alone
    params: Params
    average: Params  # the moving average of `params`: the weights to predict with
    optimiser: optax.OptState
    loss: jax.Array  # float32 []: the last step's mean loss on its targets
    # The paths of the variables that tie `params` to a graph's vocabulary.
    marks: tuple[tuple[str, ...], ...] = struct.field(pytree_node=False, default=())

    @property
    def variables(self) -> Variables:
        """What to predict with. As `net.init`'s do, they refuse a graph that they do not fit."""
        marks = traverse_util.unflatten_dict(dict.fromkeys(self.marks, 0.0))
        return {"params": self.average} | ({MARKS: marks} if marks else {})


# Often only the graph's shapes are read. If it were dropped, its devices would go with it.
@partial(jax.jit, static_argnums=0, keep_unused=True)
def init_state(method: Method, graph: Graph, seed: int, given: Params | None = None) -> TrainState:
    """`given` replaces top-level parameters; it is what `prefit` returned."""
    init_key, key = jax.random.split(jax.random.key(seed, impl=_RANDOM))
    index = jnp.zeros(1, jnp.int32)
    variables = method.net.init(init_key, graph, index, index)
    params = variables["params"] | (given or {})
    state = TrainState(
        step=jnp.zeros((), jnp.int32),
        key=jax.random.key_data(key),
        params=params,
        average=params,
        optimiser=OPTIMISERS[method.optimiser].init(params),
        loss=jnp.zeros((), jnp.float32),
        marks=tuple(traverse_util.flatten_dict(variables.get(MARKS, {}))),
    )
    return _divided(state, graph)


def step_keys(key: jax.Array, step: ArrayLike) -> jax.Array:
    """The keys of a step's targets and its dropout, `[2]`, from a `TrainState`'s key."""
    return jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(key, impl=_RANDOM), step))


def train_step(method: Method, state: TrainState, graph: Graph, rates: Rates) -> TrainState:
    """Draw targets, hide them, and take one step on their loss."""
    target_key, dropout_key = step_keys(state.key, state.step)
    visible, targets = sample_targets(
        target_key, graph, method.one_in, all_visible=method.all_visible
    )

    # In units of the ratings' variance, the same penalty and rates suit any scale.
    variance = jnp.var(graph.ratings.rating)
    variance = jnp.where(variance > 0, variance, 1)

    def objective(params: Params) -> tuple[jax.Array, jax.Array]:
        loss, sown = method.net.apply(
            state.variables | {"params": params},
            visible if method.mask_targets else graph,
            targets,
            method.loss,
            method="mean_loss",
            mutable=PENALTIES,
            rngs={"dropout": dropout_key},
        )
        penalty = rates.social_penalty * sum(jax.tree.leaves(sown)) / graph.size
        return loss + variance * penalty, loss

    gradient, loss = jax.grad(objective, has_aux=True)(state.params)
    decay = 2 * rates.table_penalty * _sparsity(graph) / graph.size

    def penalised(path: Any, gradient: jax.Array, weight: jax.Array) -> jax.Array:
        if not _is_table(path):
            return gradient / variance
        scale = method.net.penalty_scale(tuple(step.key for step in path[:-1]), graph.size)
        return gradient / variance + decay * scale * weight

    gradient = jax.tree.map_with_path(penalised, gradient, state.params)
    direction, optimiser = OPTIMISERS[method.optimiser].update(gradient, state.optimiser)
    pace = jnp.minimum(1, (state.step + 1) / _WARM_UP_STEPS)

    def move(path: Any, weight: jax.Array, direction: jax.Array) -> jax.Array:
        rate = rates.table_learning_rate if _is_table(path) else rates.learning_rate
        return weight - pace * rate * direction

    params = jax.tree.map_with_path(move, state.params, direction)
    kept = jnp.minimum(rates.average_decay, state.step / (state.step + _WARM_UP_STEPS))
    average: Any = optax.incremental_update(params, state.average, 1 - kept)
    state = state.replace(
        step=state.step + 1, params=params, average=average, optimiser=optimiser, loss=loss
    )
    return _divided(state, graph)


@partial(jax.jit, static_argnums=0, donate_argnums=1, compiler_options=COMPILER_OPTIONS)
def train_until(
    method: Method, state: TrainState, graph: Graph, rates: Rates, stop: int
) -> TrainState:
    """Step on the device until step number `stop`, or a loss that is not finite.

    `stop` is traced, so one program serves every stretch. `state` is donated.
    """
    return jax.lax.while_loop(
        lambda state: (state.step < stop) & jnp.isfinite(state.loss),
        lambda state: train_step(method, state, graph, rates),
        state,
    )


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
    return SPLIT if _is_table(path) and leaf.shape[0] % devices == 0 else WHOLE


def _sparsity(graph: Graph) -> jax.Array:
    """1 on dense data, rising with the share of ratings that belong to rare users or items."""
    degrees = graph.vocabulary.users.degree, graph.vocabulary.items.degree
    rare = sum(jnp.where(degree < FREQUENT, degree, 0).sum() for degree in degrees)
    return 1 + 3 * rare / degrees[0].sum()


def _is_table(path: Any) -> bool:
    return getattr(path[-1], "key", None) == TABLE
