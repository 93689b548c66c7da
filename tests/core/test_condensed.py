"""Merging the items with one rating changes no prediction and no gradient."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from flax import serialization
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax.graph.graph import condense
from tests.core import reference
from tests.core.graphs import all_pairs, awkward
from tests.core.test_model import (
    DEFAULT,
    PAPER,
    DotAttention,
    predict_and_pull_back,
    random_weights,
)


def long_tailed(seed):
    """`awkward`, with 80 more items that have one rating each, and 8 that have none."""
    data, rng = awkward(seed, items=111), np.random.default_rng(seed)
    data = data.take(data.item_index < 23)
    return replace(
        data,
        user_index=np.r_[data.user_index, rng.choice([0, 3, 4], 80)].astype(np.int32),
        item_index=np.r_[data.item_index, 23:103].astype(np.int32),
        rating=np.r_[data.rating, rng.integers(1, 6, 80)].astype(np.float32),
    )


DATA = long_tailed(0)
GRAPH = gr.build_graph(DATA)


def test_predictions_equal_the_per_node_equations():
    assert GRAPH.condensed.raters.owners <= 40 < GRAPH.raters.owners
    weights, pairs = random_weights(DEFAULT, GRAPH), all_pairs(DATA)
    found = predict_and_pull_back(DEFAULT, weights, GRAPH, pairs, np.ones(pairs.shape[1]))[0]
    np.testing.assert_allclose(found, reference.default(weights, DATA).ravel(), atol=2e-4)


@settings(max_examples=8, deadline=None)
@given(st.integers(0, 99), st.floats(0, 1))
def test_any_hidden_ratings_give_what_the_whole_graph_gives(seed, share):
    rng, pairs = np.random.default_rng(seed), all_pairs(DATA)
    visible = GRAPH
    for _ in range(2):
        visible = gr.hide(visible, rng.random(len(DATA)) < share / 2)
    weights, cotangent = random_weights(DEFAULT, GRAPH, seed), rng.normal(size=pairs.shape[1])
    merged, whole = (
        predict_and_pull_back(DEFAULT, weights, graph, pairs, cotangent)
        for graph in (visible, visible.replace(condensed=None))
    )
    for found, expected in zip(jax.tree.leaves(merged), jax.tree.leaves(whole), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3 * (1 + abs(expected).max()))


def test_masks_of_the_callers_own_are_obeyed():
    weights, pairs = random_weights(DEFAULT, GRAPH), all_pairs(DATA)
    visible = gr.hide(GRAPH, np.arange(len(DATA)) % 2 == 0)
    by_hand = GRAPH.replace(rated=visible.rated, raters=visible.raters)
    found, expected = (
        predict_and_pull_back(DEFAULT, weights, graph, pairs, np.ones(pairs.shape[1]))[0]
        for graph in (by_hand, visible)
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_float64_ratings_merge_alike_and_the_graph_is_a_flax_struct():
    graph = gr.build_graph(replace(DATA, rating=DATA.rating.astype(float)))
    copy = serialization.from_bytes(GRAPH, serialization.to_bytes(graph))
    np.testing.assert_array_equal(copy.condensed.row, GRAPH.condensed.row)


def test_only_equal_ratings_merge_on_a_binned_scale():
    rating = np.random.default_rng(0).normal(size=len(DATA)).astype(np.float32)
    alike = DATA.item_index >= 40
    rating[alike] = 0.5
    row = np.asarray(gr.build_graph(replace(DATA, rating=rating)).condensed.row)
    assert len(set(row[23:40])) == 17
    assert len(set(row[40:103])) == 3


def test_an_item_with_a_taste_vector_stays_apart_in_a_graph_with_fewer_ratings():
    degree = np.bincount(DATA.item_index)
    first = np.unique(DATA.item_index, return_index=True)[1]
    fewer = gr.build_graph(DATA.take(first), vocabulary=GRAPH.vocabulary)
    row = np.asarray(fewer.condensed.row)
    assert (np.bincount(row)[row[: len(degree)][degree >= 3]] == 1).all()


class Subclass(gr.GraphRec):
    pass


@pytest.mark.parametrize(
    ("net", "train", "merges"),
    [
        (DEFAULT, True, True),
        (DEFAULT.clone(dropout=0.1), False, True),
        (DEFAULT.clone(dropout=0.1), True, False),
        (DEFAULT.clone(attention=DotAttention), False, False),
        (DEFAULT.clone(item_factors=True), False, False),
        (PAPER, False, False),
        (Subclass(), False, False),
    ],
)
def test_a_model_that_may_tell_items_apart_gets_the_whole_graph(net, train, merges):
    graph = GRAPH.replace(described=GRAPH.raters)
    expected = condense(graph)[0] if merges else graph
    assert net.condense(graph, train)[0].raters is expected.raters


def test_attention_weights_are_laid_out_as_the_graphs_own_relations():
    apply = partial(DEFAULT.apply, mutable="intermediates")
    variables = {"params": random_weights(DEFAULT, GRAPH)}
    sown = jax.eval_shape(apply, variables, GRAPH, *all_pairs(DATA))[1]["intermediates"]
    assert sown["mu"]["weights"][0].shape == GRAPH.raters.mask.shape
