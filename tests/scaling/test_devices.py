"""One, four and eight devices give the same results, and the programs lower for a TPU."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphrec_jax as gr
from tests.core.test_ensemble import DATA, PAIRS, SETTINGS
from tests.serving.shared import MODELS, everything, trained


@pytest.fixture(scope="module")
def found(environment, tmp_path_factory):
    path = tmp_path_factory.mktemp("devices") / "found.pickle"
    command = [sys.executable, "-m", "tests.scaling.on_devices", path]
    subprocess.run(command, env=environment | {"JAX_NUM_CPU_DEVICES": "8"}, check=True, timeout=900)
    return pickle.loads(path.read_bytes())


def assert_same_answers(ours, theirs):
    assert_allclose(ours["predictions"], theirs["predictions"], atol=2e-4)
    ours, theirs = ours["lists"], theirs["lists"]
    assert ours["user"].equals(theirs["user"])
    assert_allclose(ours["prediction"], theirs["prediction"], atol=2e-4)
    assert (ours["item"] == theirs["item"]).mean() > 0.95  # rounding may swap near ties


@pytest.mark.parametrize("devices", [4, 8])
def test_losses_gradients_and_answers_match_one_device(found, devices):
    one, many = found["trained"][1], found["trained"][devices]
    assert many["report"].device["count"] == many["devices"] == devices
    assert_allclose(many["losses"], one["losses"], rtol=1e-4)
    for ours, theirs in zip(many["gradient"], one["gradient"], strict=True):
        assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max() + 1e-10)
    assert_same_answers(many, one)


@pytest.mark.parametrize("devices", [1, 4, 8])
def test_a_device_holds_its_share_and_compiles_the_step_once(found, devices):
    run = found["trained"][devices]
    assert run["shares"] == [1 / devices] * 2
    assert run["compilations"] == 1
    assert run["bytes"] / 20 < run["least_bytes"] < run["bytes"]


@pytest.mark.parametrize("names", MODELS[1:], ids="-".join)  # the first has the tests above
def test_every_model_matches_one_device(found, names):
    devices, predictions = found["contract"][names]
    assert devices == 4
    # Under RMSprop, a millionth more learning rate moves this one's predictions by 0.005.
    tolerance = 0.03 if names == ("graphrec", "paper") else 2e-4
    assert_allclose(predictions, everything(trained(*names)), atol=tolerance)


def test_going_on_with_an_optimiser_of_your_own_matches_one_device(found):
    assert_allclose(*found["gone on"], atol=2e-4)


def test_an_ensemble_on_merged_items_matches_one_device(found):
    devices, predictions = found["merged"]
    assert devices == 8
    assert_allclose(predictions, gr.fit(DATA, members=2, **SETTINGS).predict(*PAIRS), atol=2e-4)


def test_targets_of_a_masked_graph_match_one_device(found):
    np.testing.assert_array_equal(*found["targets"])


def test_gradients_are_right_on_other_devices_than_the_graph_was_built_for(found):
    expected, *others = found["elsewhere"]
    for gradient in others:
        assert_allclose(gradient, expected, atol=1e-3)


def test_a_run_resumes_and_serves_on_other_numbers_of_devices(found):
    report, served = found["moved"]
    assert (report.resumed_from, report.device["count"]) == (2, 4)
    assert [answers["devices"] for answers in served] == [1, 8]
    for answers in served:
        assert_same_answers(answers, found["trained"][1])


def test_centrality_matches_one_device(found):
    one, many = found["centrality"]
    assert (one["devices"], many["devices"]) == (1, 8)
    assert_same_answers(many, one)


@pytest.mark.parametrize("devices", [1, 8])
@pytest.mark.parametrize("program", ["step", "prediction", "power iteration"])
def test_programs_lower_for_a_tpu(found, program, devices):
    platforms, count, text = found["tpu"][devices][program]
    assert (platforms, count) == (("tpu",), devices)
    assert "stablehlo.dot_general" in text
    assert not re.search(r"[<x]f64>|custom_call @\w*callback|stablehlo\.(send|recv|infeed)", text)
    assert not re.search(r"tensor<[^>]*\?", text)  # a dynamic shape
