import json

import jax
import numpy as np
import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax.serving.engines import Network
from graphrec_jax.settings import make_settings
from tests.core.test_condensed import long_tailed
from tests.serving.shared import stopped

DATA = long_tailed(0)
SETTINGS = {
    "task": "rating",
    "features": 4,
    "taste_features": 4,
    "max_steps": 6,
    "evaluate_every": 2,
}
PAIRS = DATA.to_frame()["user"], DATA.to_frame()["item"]


@pytest.fixture(scope="module")
def model():
    return gr.fit(DATA, members=2, **SETTINGS)


def test_it_predicts_and_attends_as_the_mean_of_distinct_members(model):
    engine, members = model.engine, []
    for k in range(2):
        params = jax.tree.map(lambda x, k=k: x[k], engine.variables["params"]["member"])
        members.append(
            Network(engine.net.member, engine.variables | {"params": params}, engine.graph)
        )
    terms = [each.predictor.terms(DATA.user_index, DATA.item_index) for each in (*members, engine)]
    assert abs(terms[0] - terms[1]).max() > 1e-3
    np.testing.assert_allclose(terms[2], np.mean(terms[:2], 0), atol=1e-5)
    weights = np.mean([member.attention["mu"] for member in members], 0)
    np.testing.assert_allclose(engine.attention["mu"], weights, atol=1e-5)
    np.testing.assert_allclose(
        model.user_encodings(), members[0].predictor.users["encoding"][:9], atol=1e-5
    )

    applied = jax.jit(engine.net.apply)(
        engine.variables, engine.graph, DATA.user_index, DATA.item_index
    )
    np.testing.assert_allclose(applied, model.predict(*PAIRS), atol=1e-5)


def test_it_recommends_and_takes_new_users(model):
    new = pd.DataFrame({"user": 99, "item": range(6), "rating": 5.0})
    grown = model.add(new)
    listed = grown.recommend(99, n=3)
    np.testing.assert_allclose(listed["prediction"], grown.predict(99, listed["item"]), atol=1e-5)
    assert grown.predict(99, range(6, 20)).mean() > model.predict(99, range(6, 20)).mean()


def test_it_resumes_with_its_own_size_and_opens(model, tmp_path):
    stopped(tmp_path, DATA, members=2, **SETTINGS)
    assert gr.fit(DATA, out=tmp_path, resume=True, **SETTINGS).report.resumed_from == 2
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["members"] == 2
    np.testing.assert_array_equal(
        gr.Recommender.load(tmp_path).predict(*PAIRS), model.predict(*PAIRS)
    )


@pytest.mark.parametrize(
    ("chosen", "ratings", "members"),
    [
        ({}, 28_000, 6),
        ({}, 80_000, 2),
        ({}, 225_000, 1),
        ({"steps": 5}, 100, 1),
        ({"preset": "paper"}, 100, 1),
        ({"model": "mf"}, 100, 1),
        ({"preset": "best"}, 10**7, 3),
    ],
)
def test_the_size_follows_the_data(chosen, ratings, members):
    assert make_settings(**chosen).usual_members(ratings) == members


def test_a_baseline_has_one_member():
    with pytest.raises(gr.InputError, match="one member"):
        make_settings(model="mf", members=2)
