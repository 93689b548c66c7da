"""Given the same weights, the PyTorch peers compute our function and take our steps."""

from dataclasses import replace
from itertools import islice

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from benchmarks.compare import speedups
from benchmarks.contender import Ours
from graphrec_jax.bench.task import make_task
from graphrec_jax.data.synthetic import generate
from graphrec_jax.settings import make_settings
from graphrec_jax.train.predict import Predictor

torch = pytest.importorskip("torch")

from benchmarks.peers.mini_batch import BATCH, MiniBatch  # noqa: E402
from benchmarks.peers.whole_graph import WholeGraph  # noqa: E402

STEPS = 7  # past the warm-up
PEERS = [(per_pair, kernel) for per_pair in (False, True) for kernel in ("scatter", "bags")]


def started(links, items=60, **chosen):
    data = generate(users=60, items=items, ratings=901, links=links, seed=1)
    ours = Ours(make_task(data, make_settings(features=8, precision="f32", **chosen)))
    ours.restart(1)
    return ours


def shaken(ours):
    """Weights with no zero bias or tiny head to hide a mistake, and our validation terms."""
    rng, weights = np.random.default_rng(0), ours.initial_weights()
    params = {
        name: np.asarray(value + rng.normal(0, 0.2, value.shape), np.float32)
        for name, value in weights.items()
        if not name.startswith("vocabulary/")
    }
    predictor = Predictor(ours.net, {"params": unflatten_dict(params, sep="/")}, ours.graph)
    return weights | params, predictor.terms(ours.task.valid.user_index, ours.task.valid.item_index)


@pytest.fixture(scope="module", params=[60, 1500], ids=["dense", "merged"])
def ours(request):
    ours = started(links=200, items=request.param)
    assert (ours.graph.condensed is None) == (request.param == 60)
    return ours


@pytest.mark.parametrize(("per_pair", "kernel"), PEERS)
def test_whole_graph_peers_predict_what_we_do(ours, per_pair, kernel):
    weights, expected = shaken(ours)
    peer = WholeGraph(ours.task, weights, per_pair=per_pair, kernel=kernel)
    peer.restart(1)
    np.testing.assert_allclose(torch.stack(peer.valid_terms()), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("per_pair", "kernel"), PEERS)
def test_whole_graph_peers_train_as_we_do(ours, per_pair, kernel):
    peer = WholeGraph(ours.task, ours.initial_weights(), per_pair=per_pair, kernel=kernel)
    peer.replay(ours.drawn_targets(STEPS))
    curves = []
    for contender in (ours, peer):
        contender.restart(1)
        curves.append(list(islice(contender.evaluations(), STEPS)))
    assert peer.targets_per_step == ours.targets_per_step
    np.testing.assert_allclose(*curves, atol=2e-4)
    for name, value in flatten_dict(
        jax.device_get(ours.trainer.states[0].average), sep="/"
    ).items():
        # Adam magnifies the rounding of a gradient that is nearly zero, so a few entries differ.
        assert np.median(abs(peer.average[name].numpy() - value)) < 1e-4, name


@pytest.mark.parametrize(("per_pair", "kernel"), PEERS)
def test_whole_graph_peers_draw_targets_and_step_in_bf16(ours, per_pair, kernel):
    losses = []
    for precision in ("f32", "bf16"):
        task = replace(ours.task, settings=replace(ours.task.settings, precision=precision))
        peer = WholeGraph(task, ours.initial_weights(), per_pair=per_pair, kernel=kernel)
        peer.restart(1)
        losses.append([float(peer.step()) for _ in range(3)])
    assert losses[0] != losses[1]
    np.testing.assert_allclose(*losses, rtol=0.02)


def test_mini_batch_peer_computes_the_papers_model():
    ours = started(links=200, preset="paper", dropout=0.0)
    weights, expected = shaken(ours)
    peer, valid = MiniBatch(ours.task, weights), ours.task.valid
    peer.restart(1)
    user, item = (torch.tensor(index).long() for index in (valid.user_index, valid.item_index))
    np.testing.assert_allclose(peer.predict(user, item).detach(), expected[0], atol=1e-4)

    first = np.mean([float(peer.step()) for _ in range(5)])
    peer.advance(20)
    assert np.mean([float(peer.step()) for _ in range(5)]) < first
    assert {len(batch) for batch in peer.batches} <= {BATCH}


def test_compare_counts_each_peer_at_its_best_variant():
    def row(step, warm, cold, peak):
        race = {"warm_seconds": warm, "cold_seconds": cold}
        memory = {"peak_bytes": peak, "working_bytes": None}
        return {"step_seconds": {"median": step}, "to_target": race, **memory}

    result = speedups(row(1, 10, 20, 100), [row(3, 40, 50, 300), row(2, 25, 90, 400)])
    assert result["step_speedup"] == 2
    assert result["time_to_target_speedup"] == result["cold_time_to_target_speedup"] == 2.5
    assert (result["peak_memory_ratio"], result["working_memory_ratio"]) == (3, None)
    assert speedups(row(1, None, None, 1), [row(3, 40, 50, 3)])["time_to_target_speedup"] is None
