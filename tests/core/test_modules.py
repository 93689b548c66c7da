"""A researcher's own message, aggregator or decoder, beside the built-in rest."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import graphrec_jax as gr
from tests.core import reference
from tests.core.graphs import all_pairs
from tests.core.test_condensed import DATA, GRAPH
from tests.core.test_model import DEFAULT, random_weights


class Message(nn.Module):
    features: int
    dtype: Any

    @nn.compact
    def __call__(self, nodes, e, pairs):
        node = nn.Dense(self.features, name="node")(nodes[pairs.node])
        opinion = nn.Dense(self.features, use_bias=False, name="opinion")(e[pairs.level])
        return nn.relu(nn.Dense(self.features, name="output")(nn.relu(node + opinion)))


class Aggregator(nn.Module):
    features: int
    attention: Any
    null_neighbour: bool
    dtype: Any

    @nn.compact
    def __call__(self, neighbours, messages, queries):
        scorer = self.attention(self.features, name="attention")(messages, jnp.asarray(queries))
        null_score = self.param("null_score", nn.initializers.ones, ())
        summed = gr.aggregate(neighbours, messages, scorer, null_score).output
        return nn.relu(nn.Dense(self.features, name="output")(summed))


class Decoder(nn.Module):
    features: int
    outputs: int
    dtype: Any

    @nn.compact
    def __call__(self, user, item):
        hidden = nn.relu(nn.Dense(self.features, name="hidden")(nn.relu(user + item)))
        return nn.Dense(self.outputs, name="w")(hidden)


OWN = {"message": Message, "aggregator": Aggregator, "decoder": Decoder}


def test_the_same_equations_in_plain_flax_predict_the_same():
    net, weights = DEFAULT.clone(**OWN), random_weights(DEFAULT, GRAPH)
    found = jax.jit(net.apply, static_argnames="clip")(
        {"params": weights}, GRAPH, *all_pairs(DATA), clip=False
    )
    np.testing.assert_allclose(found, reference.default(weights, DATA).ravel(), atol=2e-4)


def test_each_one_alone_is_used_wherever_the_built_in_one_was():
    def users_of(keyword):
        built = set()

        def make(*fields, name=None):
            built.add(name)
            return OWN[keyword](*fields, name=name)

        net = DEFAULT.clone(**{keyword: make})
        jax.eval_shape(net.init, jax.random.key(0), GRAPH, *all_pairs(DATA))
        return built

    expected = {"message": {"x", "f"}, "aggregator": {"alpha", "beta", "mu"}, "decoder": {None}}
    assert {keyword: users_of(keyword) for keyword in OWN} == expected
