from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import graphrec_jax as gr
from benchmarks.link_weights import variants
from graphrec_jax.models.trust import Trust
from graphrec_jax.ops.attend import Plain, attend
from tests.core.graphs import awkward
from tests.core.test_gradients import assert_same_with_gradients, forms_of, normal
from tests.serving.shared import DATA


def weighed(data, weight):
    return replace(data, link_weight=np.resize(np.float32(weight), len(data.truster)))


@pytest.mark.parametrize(("platform", "scored"), [("cpu", True), ("cpu", False), ("gpu", True)])
def test_weighted_attention_equals_plain_array_code(platform, scored):
    with forms_of(platform):
        links = gr.build_graph(weighed(awkward(0), [1, 5, 2]), width=4, block_slots=32).trusted
    owners, owner, source = links.owners, links.owner, links.source
    *inputs, by_share = normal(*[(owners, 4)] * 3, *[links.mask.shape] * 2)

    def loss(output, shares, total, count):
        return (output**2).sum() + (shares * by_share).sum() + (total**2).sum(1) @ count / 100

    def score(key, query):
        return (key * query).sum(-1) * scored

    def ours(keys, values, rows, log_weight):
        edges = links.replace(weight=jnp.exp(log_weight))
        scorer = gr.Scorer(score, keys, keys) if scored else None
        found, carried = attend(edges, values, scorer, 0.0, Plain(rows, 6))
        return loss(*found, *carried)

    def plain(keys, values, rows, log_weight):
        def summed(x):
            return jnp.zeros((owners, *x.shape[3:])).at[owner].add(x.sum(2))

        weight = jnp.exp(log_weight) * links.mask
        mass = weight * jnp.exp(score(keys[source], keys[owner[..., None]]))
        shares, sends = mass / (summed(mass) + 1)[owner[..., None]], weight * (source < 6)
        output = summed(shares[..., None] * values[source])
        return loss(output, shares, summed(sends[..., None] * rows[source]), summed(sends))

    with forms_of(platform):
        assert_same_with_gradients(ours, plain, inputs)


def test_the_graph_holds_twice_each_links_quantile_on_any_scale():
    data = awkward(0)
    weight = np.random.default_rng(0).integers(1, 5, len(data.truster))
    expected = 2 * (pd.Series(weight).rank() - 0.5) / len(weight)
    for scaled in (weight, weight / 1e20, 10.0**weight):
        links = gr.build_graph(weighed(data, scaled)).trusted
        np.testing.assert_allclose(links.weight[links.mask], expected, rtol=1e-6)


def test_equal_weights_give_the_program_of_no_weights():
    def program(data):
        graph, net, index = gr.build_graph(data), gr.GraphRec(), np.zeros(1, np.int32)
        return str(jax.make_jaxpr(net.init)(jax.random.key(0), graph, index, index))

    assert program(weighed(awkward(0), 7)) == program(awkward(0))


def test_a_model_trained_on_equal_weights_counts_later_links_once():
    links = gr.build_graph(weighed(awkward(0), [1, 5])).trusted
    assert Trust().apply({"params": {}}, links).weight is None


def test_weights_that_mark_the_informative_links_lower_the_error(optimised):
    """They are distances here, so the model must also turn its first guess round."""
    data = variants()
    marked, shuffled = (
        gr.fit(data[name], members=1, task="rating").report.test.rmse
        for name in ("distances", "shuffled weights")
    )
    assert marked < 0.96 * shuffled


def test_a_run_keeps_the_weights_and_resumes_with_no_others(tmp_path):
    data, chosen = weighed(DATA, [1, 5]), {"model": "centrality", "task": "rating", "out": tmp_path}
    gr.fit(data, **chosen)
    np.testing.assert_array_equal(gr.Recommender.load(tmp_path).data.link_weight, data.link_weight)
    with pytest.raises(gr.InputError, match="links' weights"):
        gr.fit(DATA, resume=True, **chosen)
