"""Several trained copies of one model, run under `vmap`, whose predictions are averaged."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from graphrec_jax.errors import InputError
from graphrec_jax.graph.graph import Graph
from graphrec_jax.models.base import Encodings, RatingModel, Variables
from graphrec_jax.models.layers import MARKS


class Ensemble(RatingModel):
    """`size` copies of `member`. Train each by itself, since shared targets make them alike.

    The variables are under "member", with a leading axis. Encodings are `[rows, size, ...]`.
    """

    member: RatingModel
    size: int

    @nn.nowrap
    def condense(self, graph: Graph, train: bool = False) -> tuple[Graph, jax.Array | None]:
        return self.member.condense(graph, train)

    def encode(self, graph: Graph, train: bool = False) -> tuple[Encodings, Encodings]:
        users, items = self._each(lambda member: tuple(member.encode(graph, train)), out_axes=1)
        if any(jnp.ndim(side.get("encoding", 0)) != 3 for side in (users, items)):
            raise InputError('in an ensemble, each side needs an "encoding" of shape [rows, d]')
        return users, items

    def prepare(
        self, users: Encodings, items: Encodings, train: bool = False
    ) -> tuple[Encodings, Encodings]:
        return self._each(
            lambda member, *sides: member.prepare(*sides, train),
            users,
            items,
            in_axes=1,
            out_axes=1,
        )

    def terms(self, user: Encodings, item: Encodings) -> tuple[jax.Array, jax.Array]:
        axes = tuple(side["encoding"].ndim - 2 for side in (user, item))
        base, interaction = self._each(lambda m, *ends: m.terms(*ends), user, item, in_axes=axes)
        return base.mean(0), interaction.mean(0)

    @nn.nowrap
    def _each(self, function: Callable[..., Any], *mapped: Any, **axes: Any) -> Any:
        return nn.vmap(
            function,
            {MARKS: None, True: 0},
            {True: True},
            axis_size=self.size,
            **axes,
        )(self.member, *mapped)


def members_of(net: RatingModel) -> tuple[RatingModel, int]:
    """The model to train, and how many times."""
    return (net.member, net.size) if isinstance(net, Ensemble) else (net, 1)


def by_member(net: RatingModel, sown: Any) -> Any:
    """What was sown, with a leading axis for even a single member."""
    if isinstance(net, Ensemble):
        return sown.get("member", {})
    return jax.tree.map(lambda x: x[None], sown)


def joined(net: RatingModel, members: Sequence[Variables]) -> Variables:
    """The variables of `net`, from those of each of its members."""
    if isinstance(net, Ensemble):
        stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *members)
        return {name: {"member": collection} for name, collection in stacked.items()}
    return members[0]


def parted(net: RatingModel, variables: Variables) -> list[Variables]:
    """The way back from `joined`."""
    if isinstance(net, Ensemble):
        stacked = {name: collection["member"] for name, collection in variables.items()}
        return [jax.tree.map(itemgetter(k), stacked) for k in range(net.size)]
    return [variables]
