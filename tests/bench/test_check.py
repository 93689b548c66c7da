"""`graphrec bench --check`: it passes here, and each planted fault fails the check meant for it."""

import json
import math
from functools import partial
from unittest.mock import patch

import jax
import numpy as np
import pytest

import graphrec_jax as gr
from graphrec_jax.bench.check import errors, probes, run
from graphrec_jax.bench.worker import InPlace
from graphrec_jax.choice.walk import Walk
from graphrec_jax.cli.main import main


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """One real run: its status, the reference that it computed, and its folder of checkpoints."""
    folder = tmp_path_factory.mktemp("check")
    with patch.object(run, "_judged", wraps=run._judged) as judged:
        status = main(["bench", "--check", "--scratch", str(folder)])
    return status, judged.call_args.args[1], folder


@pytest.fixture
def reference(sound):
    return sound[1]


@pytest.fixture(scope="module")
def stored(sound):
    folder = str(sound[2] / "graphrec-check-f32")
    return gr.Recommender.load(folder), folder


def fails(name, error):
    """In either precision."""
    return not any(error <= most for key, most in run.TOLERANCES.items() if key.startswith(name))


def test_it_passes_against_another_program(sound, stored):
    status, reference, _ = sound
    assert status == 0
    assert 0 < errors.typical(probes.predicted_table(stored[0]), reference.table) < 1e-3


def test_faults_on_the_device_are_named_with_status_1(reference, monkeypatch, capsys):
    """Targets stay visible in bf16, and training diverges."""
    passes, sample_targets = probes.passes, gr.sample_targets

    def leaky_passes(data, precision, devices):
        if precision == "bf16":
            leak = lambda key, graph: (graph, sample_targets(key, graph)[1])  # noqa: E731
            monkeypatch.setattr(gr, "sample_targets", leak)
            afresh = jax.jit(partial(probes._pass.__wrapped__), static_argnums=0)
            monkeypatch.setattr(probes, "_pass", afresh)
        return passes(data, precision, devices)

    def diverge(*_, **__):
        raise gr.TrainingError("diverged")

    monkeypatch.setattr(probes, "passes", leaky_passes)
    monkeypatch.setattr(gr, "fit", diverge)
    monkeypatch.setattr(probes, "reference", lambda _: reference)
    monkeypatch.setattr(run, "Worker", InPlace)
    assert main(["bench", "--check", "--json"]) == 1
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert (report["ok"], report["device"]["platform"]) == (False, jax.default_backend())
    assert {name for name, each in report["checks"].items() if each["passed"]} == {
        f"{name}_f32"
        for name in ("forward", "gradients", "finite_differences", "choices", "power_iteration")
    }
    leaked = report["checks"]["forward_bf16"]
    assert leaked["error"] > leaked["tolerance"]
    assert report["checks"]["training_f32"]["error"] is None
    assert printed.err.startswith("Device: ")
    assert "forward_bf16, gradients_bf16" in printed.err


@pytest.mark.parametrize("factor", [0, 1.2, math.nan])
def test_a_wrong_gradient_of_one_weight_fails_even_if_the_cpu_shares_it(reference, factor):
    gradient = reference.first.gradient
    name = sorted(gradient, key=lambda name: np.linalg.norm(gradient[name]))[len(gradient) // 2]
    wrong = gradient | {name: factor * gradient[name]}
    assert fails("gradients", errors.of_gradient(wrong, gradient))
    assert fails("finite_differences", errors.of_slopes(wrong, reference))


def test_an_optimiser_that_leaves_the_tables_alone_fails(reference, monkeypatch):
    monkeypatch.setattr(gr, "fit", partial(gr.fit, table_learning_rate=0.0))
    with jax.default_matmul_precision("highest"):
        table = probes.predicted_table(probes.trained(probes.sample(), "f32", None))
    assert fails("training", errors.typical(table, reference.table))


def test_a_checkpoint_with_a_last_bit_changed_fails(stored, monkeypatch):
    model, folder = stored
    loaded = gr.Recommender.load(folder)
    monkeypatch.setattr(gr.Recommender, "load", lambda *_, **__: loaded)
    assert not fails("checkpoint", errors.of_checkpoint(model, folder, None))
    params = loaded.engine.variables["params"]
    name = next(iter(params))
    params[name] = jax.tree.map(lambda x: np.nextafter(x, np.float32(9)), params[name])
    assert fails("checkpoint", errors.of_checkpoint(model, folder, None))


@pytest.mark.parametrize(
    "fault",
    [
        lambda lists: lists[lists["rank"] > 1],
        lambda lists: lists[lists["rank"] < 10],
        lambda lists: lists[lists["rank"] < 11].assign(item=lambda x: np.roll(x["item"], 1)),
        lambda lists: lists[lists["rank"] < 11].assign(prediction=lambda x: x["prediction"] - 0.1),
    ],
    ids=["best missed", "short", "items shifted", "ratings off"],
)
def test_wrong_lists_fail(stored, fault, monkeypatch):
    recommend = gr.Recommender.recommend

    def faulty(self, users, n, **options):
        return fault(recommend(self, users, n + 1, **options))

    monkeypatch.setattr(gr.Recommender, "recommend", faulty)
    assert fails("top_n", errors.of_lists(stored[0]))


def test_lists_from_a_wrong_walk_fail(monkeypatch):
    steps = Walk.steps

    def halved(self, places):
        found = steps(self, places)
        return found._replace(nearness=found.nearness / 2)

    monkeypatch.setattr(Walk, "steps", halved)
    assert fails("choices", errors.of_choices(probes.sample(), None))


def test_a_power_iteration_in_bf16_fails(monkeypatch):
    solve = gr.eigenvector_centrality

    def rounded(graphs):
        result = solve(graphs)
        return result._replace(centrality=result.centrality.astype("bfloat16").astype("float32"))

    monkeypatch.setattr(gr, "eigenvector_centrality", rounded)
    assert fails("power_iteration", errors.of_power_iteration(None))


@pytest.mark.parametrize("words", ["--check demo", "--check --out rows.json", "--scratch here"])
def test_options_that_would_do_nothing_are_refused(words, capsys):
    assert main(["bench", *words.split()]) == 2
    assert "--check" in capsys.readouterr().err
