"""What turns a gradient into the next weights: a built-in optimiser, or any of Optax's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from graphrec_jax.settings import Settings
from graphrec_jax.train.packing import Packed, pack

type Optimiser = str | optax.GradientTransformation

OPTIMISERS = {
    "adam": optax.scale_by_adam(b2=0.99),
    "rmsprop": optax.scale_by_rms(decay=0.9, eps_in_sqrt=False),
}
WARM_UP_STEPS = 5


class Rates(NamedTuple):
    """The step's numbers. They are traced, so changing one compiles nothing."""

    learning_rate: float = Settings.learning_rate
    table_learning_rate: float = Settings.table_learning_rate
    # L2 on embedding tables, against the error summed over ratings.
    table_penalty: float = Settings.table_penalty
    # Of the weights' moving average; 0 keeps the latest weights.
    average_decay: float = Settings.average_decay
    social_penalty: float = 0.0  # on what the model sows as `PENALTIES`, in table_penalty's units


def transformation(
    optimiser: Optimiser, rates: Rates, step: jax.Array
) -> optax.GradientTransformationExtraArgs:
    """An Optax transformation of `Packed` weights, for one step. Only the optimiser has a state."""
    if not isinstance(optimiser, str):
        return _unpacking(optax.with_extra_args_support(optimiser))

    def update(gradient: Any, state: Any, params: Any = None, **_: Any) -> tuple[Any, Any]:
        direction, state = OPTIMISERS[optimiser].update(gradient, state)
        warmth = jnp.minimum(1, (step + 1) / WARM_UP_STEPS)
        paces = params.filled(rates.learning_rate, lambda _: rates.table_learning_rate)
        return optax.tree.mul(optax.tree.scale(-warmth, paces), direction), state

    return optax.GradientTransformationExtraArgs(OPTIMISERS[optimiser].init, update)


def _unpacking(own: optax.GradientTransformationExtraArgs) -> Any:
    """A user's optimiser may read names and shapes, so it gets the parameters as Flax has them."""

    def update(
        gradient: Packed, state: Any, params: Packed, value_fn: Callable[..., Any]
    ) -> tuple[Packed, Any]:
        grad = gradient.unpacked()
        updates, state = own.update(
            grad,
            state,
            params.unpacked(),
            value=value_fn(params),
            grad=grad,
            value_fn=lambda x: value_fn(pack(x)),
        )
        # What `prefit` solved has no gradient, and weight decay must not move it.
        return pack(jax.tree.map(lambda x, g: x * g.any(), updates, grad)), state

    return optax.GradientTransformationExtraArgs(lambda x: own.init(x.unpacked()), update)
