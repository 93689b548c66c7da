"""From a model's name and settings to its Flax module."""

from typing import Any

import jax
import jax.numpy as jnp

from graphrec_jax.models.base import RatingModel
from graphrec_jax.models.ensemble import Ensemble
from graphrec_jax.models.factorisation import Factorisation
from graphrec_jax.models.gcmc import GCMC
from graphrec_jax.models.graphrec import GraphRec
from graphrec_jax.models.offsets import Offsets
from graphrec_jax.settings import Settings


def compute_type(settings: Settings) -> Any:
    if settings.precision == "auto":
        return jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    return {"f32": jnp.float32, "bf16": jnp.bfloat16}[settings.precision]


def make_net(settings: Settings) -> RatingModel:
    if settings.model in ("mean", "biases"):
        return Offsets(biases=settings.model == "biases")
    if settings.model in ("mf", "socialmf"):
        return Factorisation(
            biases=settings.preset != "paper",
            features=settings.features,
            social=settings.model == "socialmf" and settings.social,
        )
    if settings.model == "gcmc-sn":
        return GCMC(settings.features, settings.social, settings.dropout, compute_type(settings))
    net = GraphRec(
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
    return Ensemble(net, settings.members) if settings.members and settings.members > 1 else net
