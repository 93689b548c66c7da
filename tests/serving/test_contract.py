"""What every model does, whatever is inside it. tests/scaling runs them on several devices."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax.data.ids import Ids
from tests.serving.shared import (
    DATA,
    MODELS,
    answers,
    chosen,
    everything,
    only_ranks,
    reopened,
    stopped,
    trained,
)

USERS, ITEMS = DATA.users.labels, DATA.items.labels


@pytest.fixture(params=MODELS, ids="-".join)
def model(request):
    return trained(*request.param)


def test_unknown_ids_are_flagged_and_get_what_an_id_with_no_edges_gets(model):
    train = gr.split(model.data, 1)[0].to_frame()
    user, item = train.iloc[0][["user", "item"]]
    unrated = ITEMS[~ITEMS.isin(train["item"])][0]
    frame = model.predict_frame(
        [user, "who", user, -1, user, None], [item, item, "what", 0, unrated, item]
    )
    assert frame["known_user"].tolist() == [True, False, True, False, True, False]
    assert frame["known_item"].tolist() == [True, True, False, False, False, True]
    found = frame["score" if only_ranks(model) else "prediction"]
    assert frame["prediction"].isna().all() if only_ranks(model) else found.between(1, 5).all()
    # Centrality reads an unrated item's factors, and falls back on the user's mean without any.
    reads_factors = model.settings.model == "centrality"
    plain = train["rating"][train["user"] == user].mean() if reads_factors else found[4]
    assert found[2] == pytest.approx(plain, abs=1e-5)
    assert found[1] == pytest.approx(found[5], abs=1e-5)
    assert ("fallback" in frame) == reads_factors


def test_empty_queries_give_empty_answers(model):
    assert answers(model, [], []).shape == (0,)
    for frame in (model.recommend([]), model.recommend(1, candidates=[])):
        assert list(frame) == ["user", "rank", "item", "prediction", "score"]
        assert frame.empty


def test_recommend_equals_brute_force(model):
    ratings, users = DATA.to_frame(), [*USERS, "who"]
    grid = pd.MultiIndex.from_product([users, ITEMS], names=["user", "item"])
    grid = grid[~grid.isin(pd.MultiIndex.from_frame(ratings[["user", "item"]]))]
    scores = pd.Series(answers(model, *(grid.get_level_values(n) for n in (0, 1))), grid)
    best = {user: np.sort(own)[::-1][:7] for user, own in scores.groupby("user", sort=False)}

    lists = model.recommend(
        users, n=7, by="choice" if only_ranks(model) else "rating", min_ratings=0
    )
    listed = pd.MultiIndex.from_frame(lists[["user", "item"]])
    assert listed.is_unique
    assert lists["user"].tolist() == [user for user in users for _ in range(7)]
    assert lists["rank"].tolist() == list(range(1, 8)) * len(users)
    found = lists["score" if only_ranks(model) else "prediction"]
    np.testing.assert_allclose(found, scores[listed], atol=1e-5)
    np.testing.assert_allclose(found, np.ravel([best[u] for u in users]), atol=1e-5)


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "run")
    loaded = reopened((tmp_path / "run").rename(tmp_path / "moved"), model)
    np.testing.assert_array_equal(everything(loaded), everything(model))
    assert (loaded.settings, loaded.report) == (model.settings, model.report)
    assert loaded.recommend().equals(model.recommend())
    assert loaded.history == model.history
    assert loaded.evaluate().rmse == (model.report.test and model.report.test.rmse)


@pytest.mark.parametrize("names", MODELS, ids="-".join)
def test_a_stopped_run_resumes_to_the_same_model(names, tmp_path):
    whole = trained(*names)
    if whole.report.steps > 10:
        assert stopped(tmp_path, **chosen(*names)).report is None
    else:  # there is no step to stop at, so it is cut off before its report
        gr.fit(DATA, out=tmp_path, **chosen(*names))
        (tmp_path / "report.json").unlink()
    resumed = gr.fit(DATA, out=tmp_path, resume=True, **chosen(*names))
    assert resumed.report.resumed_from == min(10, whole.report.steps)
    assert (resumed.report.steps, resumed.report.test) == (whole.report.steps, whole.report.test)
    np.testing.assert_array_equal(everything(resumed), everything(whole))


@pytest.mark.parametrize(
    "names", [x for x in MODELS if x[0] in ("graphrec", "mf", "replaced")], ids="-".join
)
def test_weights_carry_over_to_data_that_numbers_its_ids_anew(names):
    first = trained(*names)
    again = replace(
        DATA,
        users=Ids(USERS[::-1]),
        items=Ids(ITEMS[::-1]),
        **{x: len(USERS) - 1 - getattr(DATA, x) for x in ("user_index", "truster", "trustee")},
        **{x: len(ITEMS) - 1 - getattr(DATA, x) for x in ("item_index", "factor_item")},
    )
    still = {"learning_rate": 0, "table_learning_rate": 0, "max_steps": 1, "task": "rating"}
    found = gr.fit(again, start=first, **still)
    np.testing.assert_allclose(everything(found), everything(first), atol=1e-3)


def test_added_ids_become_known_and_stay_so_when_saved(model, tmp_path):
    before = everything(model)
    famous = DATA.to_frame()["item"].value_counts().index[:8]
    ratings = pd.DataFrame({"user": "new", "item": [*famous, "fresh"], "rating": 1})
    grown = model.add(ratings, pd.DataFrame({"truster": ["fan"], "trustee": ["new"]}))
    query = ["new", "fan"], ["fresh", famous[0]]
    assert grown.predict_frame(*query)[["known_user", "known_item"]].all(axis=None)
    assert not model.predict_frame(*query)["known_user"].any()
    assert not grown.recommend("new", n=1000, min_ratings=0)["item"].isin(ratings["item"]).any()
    np.testing.assert_array_equal(everything(model), before)
    grown.save(tmp_path)
    again = reopened(tmp_path, model)
    np.testing.assert_array_equal(answers(again, *query), answers(grown, *query))
    if model.settings.model != "mean":
        assert abs(answers(grown, "new", ITEMS) - answers(model, "new", ITEMS)).max() > 1e-4
    if model.settings.model in ("graphrec", "biases") and model.settings.preset == "default":
        assert grown.predict("new", ITEMS).mean() < model.predict("new", ITEMS).mean() - 0.5


def test_explain_shows_attention_where_the_model_has_any(model):
    user, item = gr.split(model.data, 1)[0].to_frame().iloc[0][["user", "item"]]
    if model.settings.model != "graphrec":
        found = model.explain(user, item)
        assert (len(found.items), len(found.raters)) == (0, 0)
        assert found.list_items.empty == (model.settings.model == "popular")
        return
    found = model.explain(user, item, n=1000)
    assert found.prediction == model.predict(user, item)[0]
    for table in (found.items, found.raters):
        assert table["weight"].is_monotonic_decreasing
        whole = table["weight"].sum() == pytest.approx(1, abs=1e-5)
        assert whole if model.settings.preset == "paper" else 0 < table["weight"].sum() < 1
