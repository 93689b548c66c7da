"""The functional core in a researcher's hands: folds, other graphs, other splits and 64 bits."""

from collections import Counter
from dataclasses import replace
from functools import partial
from operator import itemgetter

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax.data.ids import Ids
from graphrec_jax.models.registry import make_net
from graphrec_jax.settings import make_settings
from tests.core.graphs import all_pairs, awkward
from tests.core.test_model import DEFAULT, PAPER, DotAttention, predict, random_weights
from tests.serving.shared import DATA as SMALL

DATA = awkward(0)
GRAPH = gr.build_graph(DATA)
MIRRORED = gr.build_graph(replace(DATA, item_index=DATA.item_index.max() - DATA.item_index))
KEY, INDEX = jax.random.key(0), np.zeros(1, np.int32)


def triples(ratings):
    return list(zip(*(np.asarray(x).tolist() for x in jax.tree.leaves(ratings)), strict=True))


def seen(graph):
    """The numbers of the visible ratings, on which both directions agree."""
    by_user, by_item = (
        set(x.edge[x.mask].tolist()) for x in jax.device_get((graph.rated, graph.raters))
    )
    assert by_user == by_item
    return by_user


@given(st.integers(0, 99), st.floats(0, 1))
def test_a_hidden_rating_is_never_a_target(seed, share):
    hidden = np.random.default_rng(seed).random(len(DATA)) < share
    hidden[seed % len(DATA)] = False
    visible, targets = gr.sample_targets(jax.random.key(seed), gr.hide(GRAPH, hidden))
    drawn = set(map(triples(GRAPH.ratings).index, triples(targets)))
    left = set(np.flatnonzero(~hidden).tolist())
    assert drawn <= left
    assert len(drawn) == max(1, len(left) // 4)
    assert seen(visible) == left - drawn


def test_the_visible_ratings_are_drawn_equally_often():
    graph = gr.hide(GRAPH, np.arange(len(DATA)) >= 28)
    draw = jax.jit(jax.vmap(lambda key: gr.sample_targets(key, graph)[1]))
    counts = Counter(triples(jax.tree.map(jnp.ravel, draw(jax.random.split(KEY, 4000)))))
    assert len(counts) == 28
    assert max(counts.values()) < 1.25 * min(counts.values())


def test_with_nothing_hidden_both_programs_draw_the_same_targets():
    either, plain = (gr.sample_targets(KEY, GRAPH, all_visible=x)[1] for x in (False, True))
    assert triples(either) == triples(plain)


@pytest.mark.parametrize(
    "hidden", [np.ones(3, bool), np.arange(len(DATA)), np.ones((len(DATA), 1), bool)]
)
def test_hide_takes_a_boolean_for_each_rating(hidden):
    with pytest.raises(gr.InputError, match="a boolean for each"):
        gr.hide(GRAPH, hidden)


@pytest.mark.parametrize("label", [int, "u{}".format])
def test_a_vocabulary_fits_extended_data_and_refuses_renumbered_data(label):
    rows = pd.DataFrame({"user": map(label, [1, 2, 3]), "item": [7, 8, 8], "rating": [1, 2, 3]})
    data = gr.load(rows)
    vocabulary = gr.build_graph(data).vocabulary
    more = gr.extend(data, [("new", 9, 2), (label(1), 8, 3)])
    assert gr.build_graph(more, vocabulary=vocabulary).size == 5
    for renumbered in (gr.load(rows[::-1]), replace(data, items=Ids(pd.Index([7, 80])))):
        with pytest.raises(gr.InputError, match="extend"):
            gr.build_graph(renumbered, vocabulary=vocabulary)


def test_a_training_state_refuses_a_graph_that_it_does_not_fit():
    method = gr.Method(DEFAULT)
    state = gr.init_state.eval_shape(method, GRAPH, 0)
    calls = (
        lambda state, graph: DEFAULT.apply(state.variables, graph, INDEX, INDEX),
        lambda state, graph: gr.train_step(method, state, graph, gr.Rates()),
    )
    jax.eval_shape(calls[0], state, GRAPH)
    for call in calls:
        with pytest.raises(gr.InputError, match="vocabulary="):
            jax.eval_shape(call, state, MIRRORED)


def test_unmarked_splits_stack_and_their_weights_fit_the_marked_ones():
    both = jax.tree.map(lambda *x: jnp.stack(x), *map(gr.unmarked, (GRAPH, MIRRORED)))
    assert both.rated.mask.shape == (2, *GRAPH.rated.mask.shape)
    variables = jax.eval_shape(DEFAULT.init, KEY, gr.unmarked(GRAPH), INDEX, INDEX)
    assert list(variables["vocabulary"]["user_taste"]["own"]) == [f"of {len(DATA)} ratings"]
    assert jax.eval_shape(DEFAULT.apply, variables, GRAPH, INDEX, INDEX).shape == (1,)


@pytest.mark.parametrize("chosen", [{}, {"preset": "paper"}, {"model": "gcmc-sn"}, {"model": "mf"}])
def test_with_64_bits_enabled_weights_stay_float32(chosen):
    with jax.enable_x64():
        method = gr.Method(make_net(make_settings(**chosen)))
        state = gr.init_state.eval_shape(method, GRAPH, 0)
        state = jax.eval_shape(partial(gr.train_step, method), state, GRAPH, gr.Rates())
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state.latest)} == {"float32"}


def test_with_64_bits_enabled_float64_weights_get_gradients():
    net = DEFAULT.clone(attention=DotAttention)
    with jax.enable_x64():
        variables = jax.eval_shape(net.init, KEY, GRAPH, INDEX, INDEX)
        variables = jax.tree.map(lambda x: np.ones(x.shape), variables)
        found = jax.eval_shape(
            jax.grad(lambda v: net.apply(v, GRAPH, INDEX, INDEX).sum()), variables
        )
    assert {leaf.dtype.name for leaf in jax.tree.leaves(found)} == {"float64"}


def test_an_unknown_optimiser_and_a_narrow_decoder_are_named():
    with pytest.raises(gr.InputError, match="adam, rmsprop"):
        gr.Method(DEFAULT, optimiser="adamw")

    class Narrow(nn.Module):
        def __call__(self, user, item):
            return (user * item).sum(-1, keepdims=True)

    net = DEFAULT.clone(decoder=lambda *_: Narrow())
    with pytest.raises(gr.InputError, match=r"\[\.\.\., 2\]"):
        jax.eval_shape(net.init, KEY, GRAPH, INDEX, INDEX)


@pytest.mark.parametrize("model", ["graphrec", "biases"])
def test_the_weights_of_fit_refuse_another_splits_graph(model, tmp_path):
    fitted = gr.fit(SMALL, model=model, steps=1, out=tmp_path, task="rating")
    other = gr.build_graph(gr.split(SMALL, seed=1)[0])
    for engine in (fitted.engine, gr.Recommender.load(tmp_path).engine):
        run = partial(jax.eval_shape, engine.net.apply, engine.variables)
        assert run(engine.graph, INDEX, INDEX).shape == (1,)
        assert run(gr.build_graph(gr.split(SMALL)[0]), INDEX, INDEX).shape == (1,)
        with pytest.raises(gr.InputError, match="vocabulary="):
            run(other, INDEX, INDEX)


def test_the_head_reads_the_encodings_that_a_subclass_returns():
    class Swapped(gr.GraphRec):
        """Each user takes the next one's encoding, and each item too."""

        def encode(self, graph, train=False):
            sides = super().encode(graph, train)
            return tuple(x | {"encoding": jnp.roll(x["encoding"], -1, 0)} for x in sides)

    weights, (users, items) = random_weights(PAPER, GRAPH), all_pairs(DATA)
    found = predict(Swapped(PAPER.features, paper=True), weights, GRAPH, (users, items))
    np.testing.assert_allclose(
        found, predict(PAPER, weights, GRAPH, (users + 1, items + 1)), atol=1e-5
    )

    @jax.jit
    def by_hand(variables):
        sides = PAPER.apply(variables, GRAPH, method="encode")
        rows = (
            jax.tree.map(itemgetter(k + 1), x) for x, k in zip(sides, (users, items), strict=True)
        )
        return PAPER.apply(variables, *rows, method="terms")[0]

    np.testing.assert_allclose(found, by_hand({"params": weights}), atol=1e-5)


def test_a_loss_or_a_call_of_your_own_sees_all_targets_at_once():
    class Constant(gr.RatingModel):
        @nn.compact
        def encode(self, graph, train=False):
            level = self.param("level", nn.initializers.zeros, ())
            return ({"encoding": jnp.full(x.owners, level)} for x in (graph.rated, graph.raters))

        def terms(self, user, item):
            return user["encoding"], 0.0

    class Counting(Constant):
        def __call__(self, graph, users, items, **options):
            return super().__call__(graph, users, items, **options) + len(users)

    def first_loss(method):
        return gr.train_until(method, gr.init_state(method, GRAPH, 0), GRAPH, gr.Rates(), 1).loss

    count = len(DATA) // 4
    assert first_loss(gr.Method(Constant(), loss=lambda x, _: x + len(x))) == pytest.approx(count)
    assert (count - 5) ** 2 <= first_loss(gr.Method(Counting())) <= (count - 1) ** 2


def test_the_step_takes_any_flax_parameter_and_stacked_states_give_their_variables():
    class Odd(gr.RatingModel):
        @nn.compact
        def encode(self, graph, train=False):
            boxed = self.param("boxed", nn.with_partitioning(nn.initializers.zeros, ("x",)), (2,))
            pair = self.param("pair", lambda _: (jnp.zeros(()), jnp.zeros((2, 3))))
            level = self.param("plain", lambda _: 0.0) + boxed[1] + pair[1][1, 2]
            return ({"encoding": jnp.full(x.owners, level)} for x in (graph.rated, graph.raters))

        def terms(self, user, item):
            return user["encoding"], 0.0

    method = gr.Method(Odd())

    def trained(seed):
        return gr.train_step(method, gr.init_state(method, GRAPH, seed), GRAPH, gr.Rates())

    params = jax.jit(jax.vmap(trained))(jnp.arange(3)).variables["params"]
    assert (params["plain"] > 0).tolist() == [True] * 3
    assert (params["boxed"].value > 0).tolist() == [[False, True]] * 3
    assert np.argwhere(params["pair"][1][0]).tolist() == [[1, 2]]


def test_encodings_are_float32_in_bf16_too():
    net = PAPER.clone(dtype=jnp.bfloat16)
    init = partial(net.init_with_output, method="encode")
    assert {x.dtype.name for x in jax.tree.leaves(jax.eval_shape(init, KEY, GRAPH)[0])} == {
        "float32"
    }
