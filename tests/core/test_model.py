from dataclasses import replace
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphrec_jax as gr
from tests.core import reference
from tests.core.graphs import all_pairs, awkward

PAPER = gr.GraphRec(features=6, paper=True)
DEFAULT = gr.GraphRec(features=6, taste_features=4)
both = pytest.mark.parametrize("net", [PAPER, DEFAULT], ids=["paper", "default"])


def random_weights(net, graph, seed=0):
    """Weights of a size that leaves no layer silent, unlike the initial ones."""
    shapes = jax.eval_shape(net.init, jax.random.key(0), graph, *np.zeros((2, 1), int))["params"]
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: rng.normal(0.05, 0.45, leaf.shape), shapes)


@partial(jax.jit, static_argnums=0)
def predict(net, weights, graph, pairs):
    return net.apply({"params": weights}, graph, *pairs, clip=False)


@partial(jax.jit, static_argnums=0)
def predict_and_pull_back(net, weights, graph, pairs, cotangent):
    output, pull_back = jax.vjp(lambda w: predict(net, w, graph, pairs), weights)
    return output, pull_back(cotangent)[0]


@pytest.mark.parametrize(("net", "plain"), [(PAPER, reference.paper), (DEFAULT, reference.default)])
@pytest.mark.parametrize(("seed", "width", "block_slots"), [(0, 4, 32), (1, 7, None)])
def test_outputs_and_gradients_equal_the_per_node_equations(net, plain, seed, width, block_slots):
    data = awkward(seed)
    graph, pairs = gr.build_graph(data, width=width, block_slots=block_slots), all_pairs(data)
    weights, rng = random_weights(net, graph, seed), np.random.default_rng(seed)
    cotangent = rng.normal(size=pairs.shape[1])
    output, gradient = predict_and_pull_back(net, weights, graph, pairs, cotangent)
    expected = plain(weights, data).ravel()
    assert expected.std() > 0.01
    np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-4)

    leaves = zip(jax.tree.leaves_with_path(weights), jax.tree.leaves(gradient), strict=True)
    for (path, leaf), found in leaves:
        name = jax.tree_util.keystr(path)
        direction = rng.normal(size=np.shape(leaf))

        def along(step, path=path, direction=direction):
            moved = jax.tree.map_with_path(
                lambda p, w: w + step * direction if p == path else w, weights
            )
            return plain(moved, data).ravel() @ cotangent

        slope = (along(1e-7) - along(-1e-7)) / 2e-7
        assert np.sum(found * direction) == pytest.approx(slope, rel=2e-3, abs=2e-3), name


@pytest.mark.parametrize(
    ("switch", "gone"),
    [
        ("item_attention", "['alpha']['attention']"),
        ("social_attention", "['beta']['attention']"),
        ("user_attention", "['mu']['attention']"),
        ("opinions", "['e']"),
        ("social", "['beta']"),
    ],
)
def test_each_switch_removes_its_part(switch, gone):
    data, net = awkward(2), PAPER.clone(**{switch: False})
    graph = gr.build_graph(data)
    weights = random_weights(net, graph)

    def has(tree):
        return any(gone in jax.tree_util.keystr(p) for p, _ in jax.tree.leaves_with_path(tree))

    assert has(random_weights(PAPER, graph))
    assert not has(weights)
    expected = reference.paper(weights, data).ravel()
    np.testing.assert_allclose(predict(net, weights, graph, all_pairs(data)), expected, atol=1e-4)


@both
def test_width_blocks_and_edge_order_change_nothing(net):
    data, rng = awkward(1), np.random.default_rng(0)
    links = rng.permutation(len(data.truster))
    shuffled = replace(
        data.take(rng.permutation(len(data))),
        truster=data.truster[links],
        trustee=data.trustee[links],
    )
    graphs = [
        gr.build_graph(data, width=7),
        gr.build_graph(shuffled, width=7),
        gr.build_graph(data, width=1, block_slots=8),
    ]
    weights, pairs = random_weights(net, graphs[0]), all_pairs(data)
    cotangent = rng.normal(size=pairs.shape[1])
    results = []
    for graph in graphs:
        visible, targets = gr.sample_targets(jax.random.key(3), graph)
        results.append((targets, predict_and_pull_back(net, weights, visible, pairs, cotangent)))
    for result in results[1:]:
        jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-3), result, results[0])


@both
def test_a_target_cannot_see_its_own_rating(net):
    data, key = awkward(0), jax.random.key(1)
    graph = gr.build_graph(data)
    visible, targets = gr.sample_targets(key, graph)
    pairs = targets.user_index, targets.item_index
    drawn = np.isin(data.user_index * 100 + data.item_index, pairs[0] * 100 + pairs[1])
    changed = gr.build_graph(
        replace(data, rating=np.where(drawn, data.rating % 5 + 1, data.rating))
    )
    changed_visible, changed_targets = gr.sample_targets(key, changed)
    assert (changed_targets.rating != targets.rating).all()

    run = partial(predict, net, random_weights(net, graph), pairs=pairs)
    np.testing.assert_allclose(run(changed_visible), run(visible), rtol=1e-5, atol=1e-5)
    assert np.abs(run(changed) - run(graph)).max() > 0.01


@both
def test_an_unknown_index_is_a_cold_node_and_predictions_stay_in_the_scale(net):
    data = awkward(0)
    data = replace(data, truster=data.truster[:0], trustee=data.trustee[:0])
    graph = gr.build_graph(data)
    weights = jax.tree.map(lambda w: 2 * w, random_weights(net, graph))
    users, items = all_pairs(data)

    @jax.jit
    def free_and_clipped(weights, graph, users):
        return [net.apply({"params": weights}, graph, users, items, clip=x) for x in (False, True)]

    apply = partial(free_and_clipped, weights, graph)
    cold, _ = apply(np.full_like(users, 2))
    for unknown in (-1, 10**6):
        np.testing.assert_allclose(apply(np.full_like(users, unknown))[0], cold, rtol=1e-5)
    free, clipped = apply(users)
    assert ((free < 1) | (free > 5)).any()
    np.testing.assert_allclose(clipped, np.clip(free, 1, 5), rtol=1e-5)


def test_bf16_compute_is_close_to_f32():
    data = awkward(0)
    graph, pairs = gr.build_graph(data, width=4, block_slots=32), all_pairs(data)
    weights, cotangent = random_weights(DEFAULT, graph), np.ones(pairs.shape[1])
    full, half = (
        predict_and_pull_back(net, weights, graph, pairs, cotangent)
        for net in (DEFAULT, DEFAULT.clone(dtype=jnp.bfloat16))
    )
    assert {leaf.dtype for leaf in jax.tree.leaves(half)} == {np.dtype(np.float32)}
    for exact, rounded in zip(full, half, strict=True):
        exact, rounded = (
            np.concatenate([x.ravel() for x in jax.tree.leaves(t)]) for t in (exact, rounded)
        )
        assert 0 < np.linalg.norm(rounded - exact) < 0.1 * np.linalg.norm(exact)


class DotAttention(nn.Module):
    features: int
    dtype: object

    @nn.compact
    def __call__(self, messages, queries):
        heat = self.param("heat", nn.initializers.ones, ())
        return gr.Scorer(lambda k, q: heat * (k * q).sum(-1), messages, queries)


def test_a_replaced_attention_works_under_jit_grad_and_vmap():
    net, graph = PAPER.clone(attention=DotAttention), gr.build_graph(awkward(0))
    weights = jax.tree.map(jnp.asarray, random_weights(net, graph))

    def loss(variables, key):
        visible, targets = gr.sample_targets(key, graph)
        fitted = net.apply(variables, visible, targets.user_index, targets.item_index)
        return ((fitted - targets.rating) ** 2).mean()

    keys = jax.random.split(jax.random.key(0), 2)
    batched = jax.jit(jax.vmap(jax.grad(loss), (None, 0)))({"params": weights}, keys)
    single = jax.jit(jax.grad(loss))({"params": weights}, keys[1])
    assert single["params"]["alpha"]["attention"]["heat"] != 0
    jax.tree.map(lambda b, s: np.testing.assert_allclose(b[1], s, atol=1e-4), batched, single)


@both
def test_weights_fit_a_larger_graph_only_through_their_vocabulary(net):
    data, index = awkward(0), np.zeros(1, int)
    graph = gr.build_graph(data.take(np.arange(len(data) - 3)))
    variables = jax.eval_shape(net.init, jax.random.key(0), graph, index, index)
    run = partial(jax.eval_shape, net.apply, variables)
    assert run(gr.build_graph(data, vocabulary=graph.vocabulary), index, index).shape == (1,)
    with pytest.raises(gr.InputError, match="vocabulary="):
        run(gr.build_graph(data), index, index)
    as_many = replace(data, item_index=data.item_index.max() - data.item_index)
    with pytest.raises(gr.InputError, match="vocabulary="):
        run(gr.build_graph(as_many.take(np.arange(len(data) - 3))), index, index)
