"""Runs that a release wrote. Every later release opens them, whole. Never regenerate one."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphrec_jax as gr

STORED = Path(__file__).parent / "stored"


def opened(name, folder):
    """The run, once its predictions have been compared with those that it gave."""
    shutil.unpack_archive(STORED / f"{name}.zip", folder)
    model = gr.Recommender.load(folder)
    expected = pd.read_csv(STORED / f"{name}.csv")
    found = model.predict(expected["user"], expected["item"])
    np.testing.assert_allclose(found, expected["prediction"], atol=1e-4)
    return model


@pytest.mark.parametrize("name", ["format-1", "format-1-paper"])
def test_a_released_run_gives_the_predictions_that_it_gave(name, tmp_path):
    model = opened(name, tmp_path)
    assert (len(model.data), model.report.steps, len(model.history)) == (240, 30, 2)
    assert model.evaluate().rmse == pytest.approx(model.report.test.rmse, abs=1e-4)


def test_a_released_run_gives_the_lists_that_a_new_one_would(tmp_path):
    model = opened("format-1", tmp_path)
    again = gr.fit(model.data, task="ranking", seed=model.settings.seed)
    old, new = (x.recommend(n=64).set_index(["user", "item"]) for x in (model, again))
    liked = old.index[old["prediction"] >= 3]
    assert len(liked) > len(old) / 2
    np.testing.assert_array_equal(old["score"][liked], new["score"][liked])
    assert model.evaluate().ranking["popular"] == again.report.ranking["popular"]


def test_a_released_ensemble_keeps_the_user_who_was_added_to_it(tmp_path):
    model = opened("format-1-added", tmp_path)
    assert (len(model.data), model.settings.members) == (249, 2)


def test_a_released_ensemble_that_was_stopped_resumes(tmp_path):
    model = opened("format-1-stopped", tmp_path)
    assert model.report is None
    # The release dropped the weights that the same files now give.
    data = replace(model.data, link_weight=np.float32(1 + model.data.trustee))
    assert data.link_strength is not None
    resumed = gr.fit(data, out=tmp_path, resume=True, **asdict(model.settings))
    assert (resumed.report.resumed_from, resumed.report.steps) == (20, 30)
    assert resumed.history[0] == model.history[0]
    # What the release itself reached. Only a change to the step or its draws may move this.
    assert resumed.history[-1]["loss"] == pytest.approx(0.360219, abs=2e-4)


@pytest.mark.parametrize("name", ["mean", "biases", "centrality"])
def test_a_released_run_of_a_solved_model_gives_its_scores(name, tmp_path):
    model = opened(f"format-1-{name}", tmp_path)
    assert model.evaluate().rmse == pytest.approx(model.report.test.rmse, abs=1e-4)


# The last loss is what the version that wrote the run reached when it resumed.
@pytest.mark.parametrize(
    ("name", "loss"),
    [("1-mf", 0.283435), ("1-socialmf", 0.283213), ("1-gcmc-sn", 0.753813), ("2-paper", 0.573295)],
)
def test_a_stopped_run_of_each_trained_model_resumes(name, loss, tmp_path):
    model = opened(f"format-{name}-stopped", tmp_path)
    resumed = gr.fit(model.data, out=tmp_path, resume=True, **asdict(model.settings))
    assert (resumed.report.resumed_from, resumed.report.steps) == (10, 20)
    assert resumed.history[-1]["loss"] == pytest.approx(loss, abs=2e-4)
