"""`fit` with the user's own module and split."""

from functools import cache

import numpy as np
import pytest

import graphrec_jax as gr
from graphrec_jax import fitting
from graphrec_jax.own import describe, resolve
from tests.serving.own import Levels
from tests.serving.shared import DATA, everything

SHORT = {"max_steps": 20, "evaluate_every": 10}


@cache
def levels():
    return gr.fit(DATA, model=Levels(), **SHORT)


def test_a_run_needs_the_module_that_it_was_trained_with(tmp_path):
    levels().save(tmp_path)
    loaded = gr.Recommender.load(tmp_path, model=Levels())
    np.testing.assert_array_equal(everything(loaded), everything(levels()))
    for other in (None, Levels(centre=2.0), gr.GraphRec()):
        with pytest.raises(gr.InputError, match=r"needs the module Levels\(\)"):
            gr.Recommender.load(tmp_path, model=other)
    changed = type("Levels", (Levels,), {"__annotations__": {"width": int}, "width": 5})
    with pytest.raises(gr.InputError, match=r"Embed_0/embedding is \(5, 5\) in the module"):
        gr.Recommender.load(tmp_path, model=changed())


class Decoding(Levels):
    def decode(self, user, item):
        return 3.0


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"model": Levels}, "an instance"),
        ({"model": "own"}, "model must be one of"),
        ({"model": Levels(), "features": 8}, "set it on the module"),
        ({"model": Levels(centre=[3])}, "hashable"),
        ({"model": Decoding()}, "overrides decode"),
    ],
)
def test_a_module_that_cannot_be_served_as_it_is_trained_is_refused(chosen, cause):
    with pytest.raises(gr.InputError, match=cause):
        gr.fit(DATA, **chosen)


def test_a_graphrec_module_trains_as_its_preset_does():
    default, paper = (resolve(model=gr.GraphRec(paper=x))[0] for x in (False, True))
    assert (default.usual_members(30_000), paper.optimiser) == (6, "rmsprop")
    assert describe(gr.GraphRec(8, attention=Levels)) == "GraphRec(features=8, attention=Levels)"


def test_a_given_split_is_the_split():
    train, valid, test = gr.split(DATA)
    model = gr.fit(train, valid=valid, test=test.to_frame(), model=Levels(), **SHORT)
    assert list(map(len, model.data.parts)) == [len(train), len(valid), len(test)]
    np.testing.assert_array_equal(everything(model), everything(levels()))
    assert gr.fit(train, valid=valid, model=Levels(), **SHORT).report.test is None


def test_tuning_gives_keywords_that_hold_the_module():
    found = gr.tune(DATA, model=Levels(), trials=4, **SHORT)
    assert found.trials[0].rmse == levels().report.validation.rmse
    assert gr.fit(DATA, **found.settings).report.validation.rmse == found.best.rmse


def test_a_further_part_is_learned_once_and_travels_with_the_run(tmp_path, monkeypatch):
    learned = []

    def learn(job, model):
        learned.append(len(job.data))
        return {"a/b": np.arange(3)}

    chosen = {"model": Levels(), "out": tmp_path / "run", "resume": True} | SHORT
    monkeypatch.setattr(fitting, "_PARTS", {"first": learn})
    gr.fit(DATA, **chosen)
    (tmp_path / "run/report.json").unlink()
    gr.fit(DATA, **chosen).add(DATA.to_frame()[:1]).save(tmp_path / "copy")
    parts = gr.Recommender.load(tmp_path / "copy", model=Levels()).parts
    np.testing.assert_equal((parts, learned), ({"first": {"a/b": np.arange(3)}}, [len(DATA)]))
    (tmp_path / "copy/parts.npz").replace(tmp_path / "run/parts.npz")
    with pytest.raises(gr.InputError, match="another run"):
        gr.Recommender.load(tmp_path / "run", model=Levels())
