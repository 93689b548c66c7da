import numpy as np
import pytest

import graphrec_jax as gr
from graphrec_jax.runs.folder import RunFolder
from tests.serving.shared import DATA, everything, trained


def holds(path, model):
    np.testing.assert_array_equal(everything(gr.Recommender.load(path)), everything(model))


def test_a_path_may_look_like_a_glob(tmp_path):
    trained("biases").save(path := tmp_path / "project [2027]" / "run*")
    holds(path, trained("biases"))


def test_bad_input_leaves_the_run_that_it_would_overwrite(tmp_path):
    trained("biases").save(tmp_path)
    with pytest.raises(gr.InputError, match="factors"):
        gr.fit(gr.load(DATA.to_frame()), model="centrality", out=tmp_path, overwrite=True)
    holds(tmp_path, trained("biases"))
    assert not (tmp_path / "being-replaced").exists()


def test_an_overwrite_that_dies_leaves_the_old_run(tmp_path, monkeypatch):
    old, new = trained("biases"), trained("mean")
    old.save(tmp_path)
    with monkeypatch.context() as patch:  # as if killed: nothing is saved, and nothing tidied
        patch.setattr(RunFolder, "save", lambda *_, **__: 1 / 0)
        patch.setattr(RunFolder, "_settle", lambda *_: None)
        with pytest.raises(ZeroDivisionError):
            new.save(tmp_path, overwrite=True)
    holds(tmp_path, old)
    with pytest.raises(gr.InputError, match="already holds a run"):
        new.save(tmp_path)
    new.save(tmp_path, overwrite=True)
    holds(tmp_path, new)
    assert not (tmp_path / "being-replaced").exists()
