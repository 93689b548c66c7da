"""The work that is checked, done through the public names. Results come back as NumPy arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from numpy.typing import NDArray

import graphrec_jax as gr
from graphrec_jax.graph.hosts import fetch
from graphrec_jax.settings import Settings

Weights = dict[str, NDArray[np.float32]]  # by path

STEPS = 50
USERS = 64  # whose ratings of every item are predicted
DTYPES = frozendict(f32=jnp.float32, bf16=jnp.bfloat16)
_NUDGE = 0.01  # the length of a finite difference


class Pass(NamedTuple):
    """A forward and a backward pass, with one draw of targets hidden."""

    loss: float
    predictions: NDArray[np.float32]  # [targets]
    gradient: Weights


class Reference(NamedTuple):
    first: Pass
    slopes: dict[str, float]  # of the loss along each weight's gradient, by finite differences
    table: NDArray[np.float32]  # after training, as `predicted_table` gives it


def sample() -> gr.Dataset:
    """Small, but with links, items of one rating, and nodes of many tiles."""
    return gr.generate(users=400, items=1500, ratings=9_001, links=2_000, seed=0)


def reference(devices: int) -> Reference:
    """For a fresh process. With the CPU as its only back end, the CPU's layouts are chosen too."""
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    data = sample()
    weights, passed = passes(data, "f32", devices)
    first = passed(weights)

    def slope(name: str) -> float:
        gradient = first.gradient[name]
        nudge = _NUDGE * gradient / (np.linalg.norm(gradient) or 1)
        above, below = (passed(weights | {name: weights[name] + x}).loss for x in (nudge, -nudge))
        return (above - below) / (2 * _NUDGE)

    slopes = {name: slope(name) for name in weights}
    return Reference(first, slopes, predicted_table(trained(data, "f32", devices)))


def passes(
    data: gr.Dataset, precision: str, devices: int | None
) -> tuple[Weights, Callable[[Weights], Pass]]:
    """Seeded weights, with no zeros to hide a fault, and the pass that any weights give."""
    graph = gr.build_graph(data, mesh=gr.device_mesh(devices))
    net = gr.GraphRec(features=Settings.features, dtype=DTYPES[precision])
    shapes = jax.eval_shape(partial(_init, net), graph)
    rng = np.random.default_rng(0)
    weights = {
        name: np.asarray(rng.normal(0, 0.2, leaf.shape), np.float32)
        for name, leaf in sorted(flatten_dict(shapes, sep="/").items())
    }

    def passed(weights: Weights) -> Pass:
        (loss, predictions), gradient = fetch(_pass(net, weights, graph))
        return Pass(float(loss), predictions, gradient)

    return weights, passed


def trained(
    data: gr.Dataset, precision: str, devices: int | None, out: str | None = None
) -> gr.Recommender:
    chosen: dict[str, Any] = {"steps": STEPS, "precision": precision, "devices": devices}
    return gr.fit(
        data, train_ratio=1, out=out, overwrite=bool(out), progress=False, task="rating", **chosen
    )


def predicted_table(model: gr.Recommender) -> NDArray[np.float32]:
    """`[USERS, items]`."""
    users, items = model.data.users.labels[:USERS], model.data.items.labels
    return model.predict(np.repeat(users, len(items)), np.tile(items, USERS)).reshape(USERS, -1)


def _init(net: gr.RatingModel, graph: gr.Graph) -> Any:
    index = np.zeros(1, np.int32)
    return net.init(jax.random.key(0), graph, index, index)["params"]


@partial(jax.jit, static_argnums=0, compiler_options=gr.COMPILER_OPTIONS)
def _pass(net: gr.RatingModel, weights: Weights, graph: gr.Graph) -> Any:
    visible, targets = gr.sample_targets(jax.random.key(0, impl="threefry2x32"), graph)

    def loss(weights: Weights) -> tuple[jax.Array, jax.Array]:
        variables = {"params": unflatten_dict(weights, sep="/")}
        pairs = targets.user_index, targets.item_index
        predictions: Any = net.apply(variables, visible, *pairs, clip=False)
        return jnp.mean((predictions - targets.rating) ** 2), predictions

    return jax.value_and_grad(loss, has_aux=True)(weights)
