"""Runs that a release wrote. Every later release opens them, whole. Never regenerate one."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphrec_jax as gr

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("name", ["format-1", "format-1-paper"])
def test_a_released_run_gives_the_predictions_that_it_gave(name, tmp_path):
    shutil.unpack_archive(STORED / f"{name}.zip", tmp_path)
    model = gr.Recommender.load(tmp_path)
    expected = pd.read_csv(STORED / f"{name}.csv")
    found = model.predict(expected["user"], expected["item"])
    np.testing.assert_allclose(found, expected["prediction"], atol=1e-4)
    assert (len(model.data), model.report.steps, len(model.history)) == (240, 30, 2)
    assert model.evaluate().rmse == pytest.approx(model.report.test.rmse, abs=1e-4)
