"""`fit` with the user's own module, optimiser, loss, split or starting weights."""

from dataclasses import replace
from functools import cache

import flax.linen as nn
import jax
import numpy as np
import optax
import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax import fitting
from graphrec_jax.going_on import inherited
from graphrec_jax.own import describe, resolve
from tests.serving.own import Levels, Normed
from tests.serving.shared import DATA, SHORT, everything, stopped, trained


@cache
def levels():
    return gr.fit(DATA, model=Levels(), **SHORT)


def edited(**changes):
    """`Levels()` after an edit to its class."""
    return type("Levels", (Levels,), changes)()


def _wide(graph):
    level = nn.Embed(5, 5)(np.zeros(1, int))
    return [{"encoding": level + np.zeros((x.owners, 1))} for x in (graph.rated, graph.raters)]


def test_a_run_needs_the_module_that_it_was_trained_with(tmp_path):
    levels().save(tmp_path)
    loaded = gr.Recommender.load(tmp_path, model=Levels())
    np.testing.assert_array_equal(everything(loaded), everything(levels()))
    for other in (None, Levels(centre=2.0), gr.GraphRec()):
        with pytest.raises(gr.InputError, match=r"needs the module Levels\(\)"):
            gr.Recommender.load(tmp_path, model=other)
    wider = edited(encode=nn.compact(lambda self, graph, train=False: _wide(graph)))
    with pytest.raises(gr.InputError, match=r"Embed_0/embedding is \(5, 5\) in the model"):
        gr.Recommender.load(tmp_path, model=wider)


def test_an_edited_default_is_noticed_and_a_new_field_is_not(tmp_path):
    chosen = {"out": tmp_path, "resume": True, "task": "rating"} | SHORT
    first = gr.fit(DATA, model=Levels(), **chosen)
    other = edited(__annotations__={"centre": float}, centre=2.0)
    with pytest.raises(gr.InputError, match=r"centre was 3\.0 and is now 2\.0"):
        gr.Recommender.load(tmp_path, model=other)
    with pytest.raises(gr.InputError, match=r"centre was 3\.0 and is now 2\.0"):
        gr.fit(DATA, model=other, **chosen)
    loaded = gr.Recommender.load(tmp_path, model=edited(__annotations__={"new": int}, new=1))
    np.testing.assert_array_equal(everything(loaded), everything(first))


def ones(relation, less=0):
    return {"x": np.ones((relation.owners - less, 4))}


@pytest.mark.parametrize(
    ("method", "code", "cause"),
    [
        ("encode", lambda _, g: (ones(g.rated, 1), ones(g.raters)), "users 'x' of shape"),
        ("encode", lambda _, g: (ones(g.raters), ones(g.rated)), "graph.rated.owners"),
        ("encode", lambda _, g: (ones(g.rated)["x"], ones(g.raters)["x"]), "two dicts"),
        ("terms", lambda _, u, i: (3.0, u["encoding"][..., :1]), "terms must"),
        ("terms", lambda _, u, i: (3.0, (u["encoding"] * i["encoding"]).sum(1)), "terms must"),
        ("terms", lambda _, u, i: (u["encoding"] * i["encoding"]).sum(-1), "terms must"),
        (
            "terms",
            lambda _, u, i: (
                3.0,
                jax.numpy.concat([u["encoding"], i["encoding"]], axis=-1)[..., 0],
            ),
            "broadcast_arrays",
        ),
    ],
)
def test_shapes_that_would_be_served_wrongly_are_refused_before_training(method, code, cause):
    for call in (gr.fit, gr.tune):
        with pytest.raises(gr.InputError, match=cause):
            call(DATA, model=edited(**{method: code}))


def test_optaxs_gradient_accumulation_is_an_optimiser():
    settings, own = resolve(optimiser=optax.MultiSteps(optax.sgd(0.1), 2))
    assert (settings.optimiser, type(own.optimiser)) == ("own", optax.GradientTransformation)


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
        ({"optimiser": optax.sgd(1), "learning_rate": 0.1}, "set it on the optimiser"),
        ({"optimiser": optax.sgd}, "optimiser must be one of"),
        ({"optimiser": "own"}, "pass the optimiser"),
        ({"loss": "huber"}, "loss=optax"),
        ({"start": "run"}, "start must be"),
    ],
)
def test_what_would_be_ignored_or_served_wrongly_is_refused(chosen, cause):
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


def test_a_collection_is_updated_by_each_step_and_read_by_predictions():
    model = gr.fit(DATA, model=Normed(), members=2, **SHORT)
    engine, pairs = model.engine, (DATA.user_index, DATA.item_index)
    variance = engine.variables["batch_stats"]["member"]["BatchNorm_0"]["var"]
    assert variance.shape == (2, 4)
    assert (abs(variance - 1) > 0.5).all()
    applied = jax.jit(engine.net.apply)(engine.variables, engine.graph, *pairs)
    np.testing.assert_allclose(applied, everything(model), atol=1e-5)


class Constant(gr.RatingModel):
    def setup(self):
        self.level = self.param("level", lambda _: np.float32(4.5))

    def encode(self, graph, train=False):
        return ({"level": self.level.repeat(x.owners)} for x in (graph.rated, graph.raters))

    def terms(self, user, item):
        return user["level"], 0.0


def test_a_loss_of_your_own_is_what_is_lowered():
    def pinball(prediction, rating):
        return jax.numpy.maximum(0.1 * (rating - prediction), 0.9 * (prediction - rating))

    model = gr.fit(DATA, model=Constant(), optimiser=optax.adam(0.05), loss=pinball, steps=200)
    assert model.predict(1, 1) == pytest.approx(np.quantile(DATA.rating, 0.1), abs=0.1)


def test_an_optimiser_that_searches_along_the_gradient_finds_the_mean_in_three_steps():
    model = gr.fit(DATA, model=Constant(), optimiser=optax.lbfgs(), steps=3, average_decay=0)
    assert model.predict(1, 1) == pytest.approx(DATA.rating.mean(), abs=0.1)


def test_an_optimiser_sees_names_keeps_its_state_and_leaves_solved_parameters_alone(tmp_path):
    moving = optax.chain(
        optax.add_noise(1e-4, 0.5, jax.random.key(0)), optax.adamw(0.03, weight_decay=1)
    )
    optimiser = optax.partition(
        {True: moving, False: optax.set_to_zero()}, lambda params: {k: k != "q" for k in params}
    )
    chosen = {"model": "mf", "optimiser": optimiser, "steps": 20, "evaluate_every": 10}
    whole, early = gr.fit(DATA, **chosen), stopped(tmp_path, **chosen)
    first, last = (model.engine.variables["params"] for model in (early, whole))
    moved = {k for k in last if not jax.tree.all(jax.tree.map(np.allclose, first[k], last[k]))}
    assert moved == {"p"}
    with pytest.raises(gr.InputError, match="the code and the version that began it"):
        gr.fit(DATA, out=tmp_path, resume=True, **chosen | {"optimiser": optax.sgd(0.1)})
    resumed = gr.fit(DATA, out=tmp_path, resume=True, **chosen)
    np.testing.assert_array_equal(everything(resumed), everything(whole))


def test_start_moves_each_ids_weights_to_its_new_row_and_keeps_its_split(tmp_path):
    first = trained("own")
    new = pd.DataFrame({"user": range(1000, 1040), "item": "new", "rating": 4.0})
    more = gr.load(pd.concat([new, DATA.to_frame()[::-1]]), trust=DATA.links_frame())
    harmful = {"optimiser": optax.sgd(30.0), "max_steps": 1, "out": tmp_path}
    model = gr.fit(more, start=first, **harmful)
    assert (model.report.steps, model.report.best_step) == (1, 0)
    users = first.data.parts[0].to_frame()["user"].unique()
    for each in (model, gr.Recommender.load(tmp_path, model=Normed())):
        np.testing.assert_allclose(
            each.user_encodings().loc[users], first.user_encodings().loc[users], atol=1e-5
        )
    assert [len(part) for part in model.data.parts] > [len(part) for part in first.data.parts]
    for now, before in zip(model.data.parts, first.data.parts, strict=True):
        assert len(now.to_frame().merge(before.to_frame())) == len(before)


def test_start_refuses_a_leak_another_model_and_one_with_no_weights():
    train, valid, _ = gr.split(DATA, seed=1)
    with pytest.raises(gr.InputError, match="start was trained on 2"):
        gr.fit(train, valid=valid, start=levels())
    with pytest.raises(gr.InputError, match=r"start does not fit.*Embed_0"):
        gr.fit(DATA, start=levels(), model=Levels(width=5))
    with pytest.raises(gr.InputError, match="solved from the data"):
        gr.fit(DATA, start=gr.fit(DATA, model="centrality"))
    for unread in ({"model": "centrality"}, {"task": "ranking"}):
        with pytest.raises(gr.InputError, match="leave out start="):
            gr.fit(DATA, start=levels(), **unread)
    with pytest.raises(gr.InputError, match="none is left to train on"):
        gr.fit(levels().data.parts[1], start=levels())


def test_start_lends_its_members_to_the_same_model_passed_again():
    start = replace(levels(), settings=replace(levels().settings, members=3))
    assert inherited(start, {"model": Levels()})["members"] == 3
    assert "members" not in inherited(start, {"model": Levels(width=5)})


def pairs(data):
    return set(data.to_frame()[["user", "item"]].itertuples(index=False))


def test_with_a_given_test_set_start_keeps_its_validation_ratings():
    _, valid, test = levels().data.parts
    model = gr.fit(DATA, test=test, start=levels(), seed=1, task="rating", **SHORT)
    assert list(map(pairs, model.data.parts[1:])) == [pairs(valid), pairs(test)]


def test_what_an_earlier_start_was_trained_on_is_not_held_out(tmp_path):
    chosen = {"task": "rating", "seed": 1} | SHORT
    gr.fit(DATA.take(np.arange(1500)), start=levels(), out=tmp_path, **chosen)
    second = gr.Recommender.load(tmp_path, model=Levels())
    _, valid, test = gr.fit(DATA, start=second, **chosen).data.parts
    assert len(test) > len(second.data.parts[2])
    assert not pairs(levels().data.parts[0]) & (pairs(valid) | pairs(test))
