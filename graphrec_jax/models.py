"""From a model's name and settings to its Flax module."""

from typing import Any

import jax
import jax.numpy as jnp

from graphrec_jax.model.base import RatingModel
from graphrec_jax.model.graphrec import GraphRec
from graphrec_jax.settings import Settings


def compute_type(settings: Settings) -> Any:
    if settings.precision == "auto":
        return jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    return {"f32": jnp.float32, "bf16": jnp.bfloat16}[settings.precision]


def make_net(settings: Settings) -> RatingModel:
    return GraphRec(
        features=settings.features,
        paper=settings.preset == "paper",
        taste_features=settings.taste_features,
        item_attention=settings.item_attention,
        social_attention=settings.social_attention,
        user_attention=settings.user_attention,
        opinions=settings.opinions,
        social=settings.social,
        item_factors=settings.item_factors,
        dropout=settings.dropout,
        dtype=compute_type(settings),
    )
