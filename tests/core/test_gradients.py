"""The hand-written gradients against automatic differentiation of plain array code."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphrec_jax as gr
from graphrec_jax.graph.edges import edge_scores, weighted_sum
from graphrec_jax.model.product import product
from tests.core.graphs import awkward


@pytest.mark.parametrize("features", [4, 24])
@pytest.mark.parametrize("source", ["source", "edge"])
def test_scores_and_sums_also_with_a_source_of_the_callers(source, features):
    edges = gr.build_graph(awkward(0), width=4, block_slots=32).rated
    if source == "edge":  # a message for each rating, which the layout by source does not fit
        edges = edges.replace(source=edges.edge)
    rng, owner = np.random.default_rng(0), edges.owner[..., None]
    sizes = int(edges.source.max()) + 1, edges.owners
    inputs = [jnp.asarray(rng.normal(size=(n, features)), "float32") for n in (*sizes, sizes[0], 1)]

    def score(key, query, w):
        return (jnp.tanh(key + query) * w[0]).sum(-1)

    def ours(keys, queries, values, w):
        scores = edge_scores(edges, lambda k, q: score(k, q, w), keys, queries)
        return (weighted_sum(edges, scores, values) ** 2).sum()

    def plain(keys, queries, values, w):
        weights = score(keys[edges.source], queries[owner], w) * edges.mask
        tiles = (weights[..., None] * values[edges.source]).sum(2)
        return (jnp.zeros((edges.owners, features)).at[edges.owner].add(tiles) ** 2).sum()

    found, expected = (jax.jit(jax.value_and_grad(f, range(4)))(*inputs) for f in (ours, plain))
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * abs(b).max())


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"), [(1024, 32, 48), (384, 40, 2), (100, 32, 8)]
)
def test_a_products_gradients(rows, inputs, outputs):
    rng = np.random.default_rng(0)
    shapes = (rows, inputs), (inputs, outputs), (rows, outputs)
    x, kernel, cotangent = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    by_x, by_kernel = jax.vjp(lambda *xs: product(*xs, jnp.float32), x, kernel)[1](cotangent)
    np.testing.assert_allclose(by_x, cotangent @ kernel.T, atol=1e-3)
    np.testing.assert_allclose(by_kernel, x.T @ cotangent, atol=1e-3)
