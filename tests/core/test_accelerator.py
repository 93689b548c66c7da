"""What an accelerator is given, run on the CPU: it trains what the CPU's own programs train."""

import jax
import numpy as np
import pytest

import graphrec_jax as gr
from graphrec_jax.models.factorisation import Factorisation
from graphrec_jax.ops import compiler
from graphrec_jax.train import loop
from tests.core.test_ensemble import DATA, PAIRS, SETTINGS
from tests.core.test_gradients import forms_of


@pytest.fixture
def together(monkeypatch):
    """The number of states in each call of `train_together`."""
    sizes = []

    def spy(method, states, *rest):
        sizes.append(len(states))
        return gr.train_together(method, states, *rest)

    monkeypatch.setattr(loop, "train_together", spy)
    return sizes


def test_a_gpus_ensemble_is_one_program_with_the_same_result(together):
    expected = gr.fit(DATA, members=2, **SETTINGS)
    assert not together
    with forms_of("gpu"):
        found = gr.fit(DATA, members=2, precision="f32", **SETTINGS)
    assert set(together) == {2}
    losses = ([row["loss"] for row in model.history] for model in (found, expected))
    np.testing.assert_allclose(*losses, rtol=1e-4)
    np.testing.assert_allclose(found.predict(*PAIRS), expected.predict(*PAIRS), atol=1e-3)


def test_trials_that_train_together_are_the_same_search(together, monkeypatch):
    chosen = {"model": "mf", "trials": 6, "max_steps": 12, "evaluate_every": 2, "patience": 4}
    expected = gr.tune(DATA, **chosen).trials
    monkeypatch.setattr(loop, "on_cpu", lambda: False)
    found = gr.tune(DATA, **chosen).trials
    assert set(together) == {2}
    assert [(x.values, x.steps) for x in found] == [(x.values, x.steps) for x in expected]
    np.testing.assert_allclose([x.rmse for x in found], [x.rmse for x in expected], rtol=1e-4)


def test_a_state_that_diverges_does_not_stop_the_others():
    method, graph = gr.Method(Factorisation()), gr.build_graph(DATA)
    states = [gr.init_state(method, graph, seed) for seed in range(2)]
    lost, sound = gr.train_together(method, states, graph, [gr.Rates(1e30, 1e30), gr.Rates()], 5)
    assert (np.isfinite(lost.loss), np.isfinite(sound.loss), sound.step) == (False, True, 5)


@pytest.mark.parametrize(
    ("platform", "flags", "lowered"),
    [
        ("cpu", "", True),
        ("cpu", "--xla_cpu_ftz=true --xla_backend_optimization_level=3", False),
        ("gpu", "", False),
    ],
)
def test_only_a_cpu_gets_a_lower_level_and_the_users_own_wins(
    platform, flags, lowered, monkeypatch
):
    monkeypatch.setenv("XLA_FLAGS", flags)
    monkeypatch.setattr(jax, "jit", lambda _, compiler_options: lambda: compiler_options or {})
    with forms_of(platform):
        options = compiler.Compiled(print)()
    assert ("xla_backend_optimization_level" in options) == lowered
    assert ("xla_cpu_scheduler_type" in options) == (platform == "cpu")
