import doctest

import jax
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import graphrec_jax as gr
from graphrec_jax.models.centrality import power

seeds = st.integers(0, 2**32 - 1)


def adjacency_of(incidence):
    rows, columns = incidence.shape
    return np.block([[np.zeros((rows, rows)), incidence], [incidence.T, np.zeros((columns,) * 2)]])


def networkx_centrality(adjacency):
    graph, expected = nx.from_numpy_array(adjacency), np.zeros(len(adjacency))
    for nodes in nx.connected_components(graph):
        part = graph.subgraph(nodes).copy()
        if part.size():
            found = nx.eigenvector_centrality(part, 100_000, 1e-10, weight="weight")
            expected[list(found)] = list(found.values())
    return expected


def test_the_examples_in_the_docstrings_run():
    assert doctest.testmod(power) == (0, 3)


def test_a_path_of_three():
    result = gr.eigenvector_centrality(nx.to_numpy_array(nx.path_graph(3)))
    assert_allclose(result.centrality, [0.5, 0.5**0.5, 0.5], rtol=1e-6)
    assert result.converged


@given(seeds, st.sampled_from([(14, 6), (6, 14), (64, 5)]), st.booleans())
def test_connected_bipartite_graphs_agree_with_networkx(seed, shape, weighted):
    rng = np.random.default_rng(seed)
    incidence = np.zeros(shape, bool)
    while not nx.is_connected(nx.from_numpy_array(adjacency_of(incidence))):
        incidence |= rng.random(shape) < 0.05
    if weighted:
        incidence = incidence * rng.uniform(0.5, 2, shape)
    adjacency = adjacency_of(incidence)
    for result in gr.bipartite_centrality(incidence), gr.eigenvector_centrality(adjacency):
        assert result.converged
        assert_allclose(result.centrality, networkx_centrality(adjacency), atol=2e-5)


@given(seeds, st.floats(0.02, 0.5))
def test_any_graph_agrees_with_networkx_on_each_component(seed, density):
    rng = np.random.default_rng(seed)
    upper = np.triu((rng.random((20, 20)) < density) * rng.uniform(0.5, 2, (20, 20)))
    result = gr.eigenvector_centrality(upper + upper.T)
    assert result.converged
    assert_allclose(result.centrality, networkx_centrality(upper + upper.T), atol=2e-5)


def test_a_small_star_does_not_fade_beside_a_large_one():
    incidence = np.eye(2, dtype=bool)[[0] * 50 + [1]]
    expected = [0.1] * 50 + [0.5**0.5] * 3
    assert_allclose(gr.bipartite_centrality(incidence).centrality, expected, rtol=1e-6)


def test_padding_and_batching_change_nothing():
    graphs = np.random.default_rng(0).random((6, 14, 6)) < 0.25
    graphs[0] = False
    graphs[0, :3, :2] = True
    graphs[1] = np.eye(14, 6) + np.eye(14, 6, -1)  # a path, which converges slowly
    padded = np.pad(graphs, [(0, 2), (0, 3), (0, 4)]).reshape(2, 4, 17, 10)
    together = jax.tree.map(lambda x: x.reshape(8, *x.shape[2:]), gr.bipartite_centrality(padded))
    real = np.r_[:14, 17:23]
    for position, graph in enumerate(graphs):
        alone = gr.bipartite_centrality(graph)
        assert_allclose(together.centrality[position, real], alone.centrality, atol=1e-6)
        assert together.iterations[position] == alone.iterations
    assert len(set(together.iterations[:6].tolist())) > 1
    assert not np.delete(together.centrality, real, axis=1).any()
    assert not together.centrality[6:].any()
    assert together.converged.all()
    mapped = jax.vmap(gr.bipartite_centrality)(graphs)
    assert_array_equal(mapped.iterations, together.iterations[:6])


@given(seeds, st.sampled_from([1e-1, 1e-3]))
def test_convergence_is_never_claimed_early(seed, tolerance):
    rng = np.random.default_rng(seed)
    incidence = np.eye(14, 6) * rng.uniform(0.8, 1, 6) + rng.random((14, 6)) * 0.02
    result = gr.bipartite_centrality(incidence, tolerance)
    first, second = np.linalg.svd(incidence)[1][:2] ** 2
    assert result.converged
    assert (second / first) ** (32 * 2 ** int(result.iterations)) <= tolerance


def test_a_large_flat_spectrum_does_not_underflow():
    result = gr.bipartite_centrality(np.eye(400) + 0.005)
    assert result.converged
    assert_allclose(result.centrality, 800**-0.5, rtol=1e-5)


def test_a_nearly_tied_graph_says_when_it_has_not_converged():
    incidence = np.array([[1, 0]] * 200 + [[0, 1]] * 201 + [[1, 1]], bool)
    stopped = gr.bipartite_centrality(incidence, max_iterations=3)
    assert (stopped.iterations, stopped.converged) == (3, False)
    assert np.linalg.norm(stopped.centrality) == pytest.approx(1, abs=1e-5)
    result = gr.bipartite_centrality(incidence)
    assert result.converged
    assert result.change < 1e-6 < stopped.change
    exact = abs(np.linalg.eigh(adjacency_of(incidence))[1][:, -1])
    assert_allclose(result.centrality, exact, rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_scale_of_the_weights_does_not_matter(scale):
    incidence = np.random.default_rng(0).random((14, 6))
    expected = gr.bipartite_centrality(incidence).centrality
    assert_allclose(gr.bipartite_centrality(incidence * scale).centrality, expected, rtol=1e-5)
    scaled = gr.eigenvector_centrality(adjacency_of(incidence) * scale)
    assert_allclose(scaled.centrality, expected, rtol=1e-5)


@pytest.mark.parametrize("weight", [np.nan, np.inf, -1])
def test_a_graph_with_a_bad_weight_has_not_converged(weight):
    incidence = np.ones((2, 3, 3))
    incidence[1, 0, 0] = weight
    for centrality in gr.bipartite_centrality, gr.eigenvector_centrality:
        assert centrality(incidence).converged.tolist() == [True, False]


def test_a_directed_graph_has_not_converged():
    assert not gr.eigenvector_centrality(np.triu(np.ones((3, 3)))).converged


def test_an_empty_side_leaves_only_padding():
    empty = gr.eigenvector_centrality(np.zeros((2, 0, 0)))
    assert (empty.centrality.shape, empty.converged.tolist()) == ((2, 0), [True, True])
    assert gr.bipartite_centrality(np.zeros((3, 0))).centrality.tolist() == [0, 0, 0]


def test_a_matrix_of_the_wrong_shape_is_refused():
    with pytest.raises(gr.InputError, match="nodes, nodes"):
        gr.eigenvector_centrality(np.ones((2, 3)))
    with pytest.raises(gr.InputError, match="rows, columns"):
        gr.bipartite_centrality(np.ones(3))


@pytest.mark.parametrize("centrality", [gr.eigenvector_centrality, gr.bipartite_centrality])
@pytest.mark.parametrize(("weight", "converged"), [(1e-12, True), (1e-25, False)])
def test_a_component_that_underflows_has_not_converged(centrality, weight, converged):
    result = centrality(np.kron(np.diag([1, weight]), [[0, 1], [1, 0]]))
    assert result.converged == converged
    assert not converged or np.allclose(result.centrality, 0.5**0.5)
