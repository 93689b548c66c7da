from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax.data.synthetic import demo, generate
from graphrec_jax.graph.scale import find_scale
from tests.core.graphs import awkward


def edges(segments, *columns):
    """(owner, *columns) of each unmasked slot, sorted."""
    mask = np.asarray(segments.mask)
    owner = np.broadcast_to(np.asarray(segments.owner)[..., None], mask.shape)
    return sorted(zip(*(np.asarray(x)[mask].tolist() for x in (owner, *columns)), strict=True))


def listed(*columns):
    return sorted(zip(*(np.asarray(column).tolist() for column in columns), strict=True))


@given(st.integers(0, 99), st.integers(5, 40), st.none() | st.integers(1, 20), st.integers(1, 300))
def test_every_edge_is_laid_out_once_with_its_rating(seed, size, width, block_slots):
    data = awkward(seed, size, 45 - size)
    graph = gr.build_graph(data, width=width, block_slots=block_slots)
    levels, ratings = np.asarray(graph.vocabulary.scale.levels), np.asarray(graph.ratings.rating)
    for segments, pairs, ends in [
        (graph.rated, graph.item_opinions, (data.user_index, data.item_index)),
        (graph.raters, graph.user_opinions, (data.item_index, data.user_index)),
    ]:
        expected = listed(*ends, data.rating)
        node, level = (np.asarray(x)[segments.source] for x in (pairs.node, pairs.level))
        assert edges(segments, segments.neighbour, ratings[segments.edge]) == expected
        assert edges(segments, segments.neighbour, segments.rating) == expected
        assert edges(segments, node, levels[level]) == expected
        assert (np.diff(np.ravel(segments.owner)) >= 0).all()
    assert edges(graph.trusted, graph.trusted.source) == listed(data.truster, data.trustee)


@pytest.mark.parametrize("count", [1, 3, 4, 7, 30])
def test_targets_are_real_ratings_hidden_in_both_directions(count):
    data = awkward(0).take(np.arange(count))
    graph, seen = gr.build_graph(data), set()
    everything = set(listed(data.user_index, data.item_index, data.rating))
    sample = jax.jit(gr.sample_targets)
    for seed in range(60):
        visible, targets = sample(jax.random.key(seed), graph)
        drawn = set(listed(targets.user_index, targets.item_index, targets.rating))
        assert len(drawn) == len(targets.rating) == max(1, count // 4)
        rest = sorted((u, i) for u, i, _ in everything - drawn)
        assert edges(visible.rated, visible.rated.neighbour) == rest
        assert sorted((u, i) for i, u in edges(visible.raters, visible.raters.neighbour)) == rest
        seen |= drawn
    assert seen == everything


@settings(max_examples=6)
@given(st.integers(0, 99), st.sampled_from([1.0, 1e4]), st.sampled_from([None, 0.5]))
def test_aggregation_is_a_softmax_at_any_size_of_score(seed, heat, null):
    data, rng = awkward(0), np.random.default_rng(seed)
    links = gr.build_graph(data, width=2, block_slots=16).trusted
    messages, keys, queries = rng.normal(size=(3, links.owners, 4)).astype(np.float32)
    scorer = gr.Scorer(lambda k, q: heat * (k * q).sum(-1), jnp.array(keys), jnp.array(queries))
    output, weights = jax.jit(lambda m: gr.aggregate(links, m, scorer, null))(messages)

    expected = []
    for user in range(links.owners):
        friends = data.trustee[data.truster == user]
        scores = heat * (keys[friends] @ queries[user]).astype(float)
        share = np.exp(scores - np.logaddexp.reduce([*scores, -np.inf if null is None else null]))
        np.testing.assert_allclose(output[user], share @ messages[friends], atol=1e-4)
        expected += share.tolist()
    np.testing.assert_allclose(weights[links.mask], expected, atol=1e-4)
    assert not weights[~links.mask].any()


def test_a_continuous_scale_is_binned_and_keeps_its_range():
    rating = np.random.default_rng(0).normal(size=5000).astype(np.float32)
    scale = find_scale(rating)
    assert (scale.low, scale.high) == (rating.min(), rating.max())
    nearest = np.abs(rating[:, None] - np.asarray(scale.levels)).argmin(1)
    np.testing.assert_array_equal(scale.level_of(rating), nearest)
    assert len(scale.levels) == 10


def test_no_ratings_and_repeated_ratings_are_refused():
    data = awkward(0)
    with pytest.raises(gr.InputError, match="no ratings"):
        gr.build_graph(data.take(np.arange(0)))
    with pytest.raises(gr.InputError, match="twice"):
        gr.build_graph(data.take(np.array([0, 1, 0])))
    with pytest.raises(gr.InputError, match="twice"):
        gr.build_graph(replace(data, truster=data.truster[[0, 0]], trustee=data.trustee[[0, 0]]))


@given(st.integers(2, 60), st.integers(1, 60), st.floats(0, 0.5), st.integers(0, 9))
def test_the_generator_takes_any_size(users, items, density, seed):
    size = {"users": users, "items": items, "ratings": int(users * items * density)}
    data, again = (generate(**size, links=50, seed=seed) for _ in range(2))
    assert len(set(listed(data.user_index, data.item_index))) == len(data) == size["ratings"]
    assert (data.truster != data.trustee).all()
    assert (data.trustee < users).all()
    np.testing.assert_array_equal(data.rating, again.rating)


def test_demo_has_hubs_and_cold_nodes():
    data = demo()
    for index, ids in [(data.user_index, data.users), (data.item_index, data.items)]:
        degree = np.bincount(index, minlength=len(ids))
        assert degree.min() == 0
        assert degree.max() > 20 * np.median(degree)
