"""`add` on a large graph encodes an excerpt. The reference is a pass over the whole graph."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax.serving import engines, refresh

_plain = gr.generate(users=3000, items=6000, ratings=60_000, links=9000)
WEIGHTS = np.random.default_rng(0).integers(1, 4, len(_plain.truster)).astype(np.float32)
DATA = replace(_plain, link_weight=WEIGHTS)
RATINGS, LINKS = DATA.to_frame(), DATA.links_frame()
POPULAR = RATINGS["item"].value_counts().index
NEW = pd.DataFrame({"user": -1, "item": [*POPULAR[:2], *POPULAR[-6:], -1], "rating": 5})
ADDITIONS = {
    "a new user": (NEW, pd.DataFrame({"truster": [-1, 5], "trustee": [7, -1]})),
    "replaced ratings": (RATINGS[:8].assign(rating=lambda x: 6 - x["rating"]), None),
    "links": (None, LINKS[:2].assign(weight=[0, 9])),
    "nothing": (None, None),
}


@cache
def trained(preset="default"):
    chosen = {"steps": 20, "members": 1, "features": 8, "item_factors": preset == "paper"}
    return gr.fit(DATA, task="rating", preset=preset, **chosen)


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(refresh, "_LEAST_RATINGS", 0)
    monkeypatch.setattr(refresh, "_MOST_SHARE", 1)


def whole(model):
    old = model.engine
    layout = engines.Layout(model.data, old.vocabulary, old.mesh)
    return replace(model, engine=engines.Network(old.net, old.weights, layout))


def each_node(model):
    """Every user's prediction for a popular item, and a busy user's for every item."""
    users, items = (np.r_[ids.labels, -1, -2] for ids in (DATA.users, DATA.items))
    return np.r_[model.predict(users, POPULAR[0]), model.predict(RATINGS["user"].mode()[0], items)]


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("addition", ADDITIONS)
def test_an_excerpt_gives_what_the_whole_graph_does(preset, addition, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(engines, "build_graph", None)
        added = trained(preset).add(*ADDITIONS[addition])
    expected = each_node(whole(added))
    error, change = (abs(each_node(x) - expected).max() for x in (added, trained(preset)))
    assert error <= min(0.01, change / 10) + 1e-5


def test_drift_adds_up_across_additions_and_saving(tmp_path, monkeypatch):
    """One rating moves the most rated item too little to encode it again, and several do not."""
    monkeypatch.setattr(refresh, "_MOST_DRIFT", 2.5 / (RATINGS["item"] == POPULAR[0]).sum())
    model, moved = trained(), []
    for user in range(-1, -4, -1):
        before = model.item_encodings().loc[POPULAR[0]]
        model = model.add(NEW[:1].assign(user=user))
        moved.append(not model.item_encodings().loc[POPULAR[0]].equals(before))
        model.save(tmp_path, overwrite=True)
        expected, model = each_node(model), gr.Recommender.load(tmp_path)
        np.testing.assert_array_equal(each_node(model), expected)
    assert moved == [False, True, False]


def test_many_small_additions_end_in_a_whole_pass():
    model = trained().add(RATINGS[:40].assign(rating=1))
    assert model.engine.encoded.drift
    model = model.add(RATINGS[40:80].assign(rating=1))
    assert not model.engine.encoded.drift
    np.testing.assert_array_equal(each_node(model), each_node(whole(model)))


def test_another_small_addition_compiles_nothing(caplog):
    model = trained().add(NEW[2:])
    with jax.log_compiles():
        model.add(NEW[3:].assign(user=-3))
    assert "Compiling" not in caplog.text
