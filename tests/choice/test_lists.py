from dataclasses import replace

import numpy as np
import pandas as pd
import platformdirs
import pytest

import graphrec_jax as gr
from graphrec_jax.choice import baselines, blend, top
from graphrec_jax.cli import opening
from graphrec_jax.cli.main import main
from tests.choice.shared import CLICKS, CLUBS, DATA, LINKS, fitted
from tests.serving.shared import trained

BLIND = np.float32(np.eye(15, 2, -10) * [1, 0])  # the log count alone
MODELS = ["graphrec", "ease", "popular"]


def frames(model):
    return [part.to_frame() for part in model.data.parts]


@pytest.mark.parametrize("name", MODELS)
def test_lists_equal_a_sort_of_all_pairs_scores(name, monkeypatch):
    monkeypatch.setattr(top, "_BARRED_PER_USER", 4)  # so that blocks end for want of room
    model, users = fitted(name), [*DATA.users.labels, "who"]
    grid = pd.MultiIndex.from_product([users, DATA.items.labels], names=["user", "item"])
    grid = grid[~grid.isin(pd.MultiIndex.from_frame(CLICKS))]
    scores = model.predict_frame(*(grid.get_level_values(n) for n in (0, 1)))["score"]
    scores = scores.set_axis(grid)
    best = {user: np.sort(own)[::-1][:7] for user, own in scores.groupby("user", sort=False)}

    lists = model.recommend(users, n=7, min_ratings=0)
    listed = pd.MultiIndex.from_frame(lists[["user", "item"]])
    assert listed.is_unique
    assert lists["prediction"].isna().all()
    np.testing.assert_allclose(lists["score"], scores[listed], atol=1e-4)
    np.testing.assert_allclose(lists["score"], np.ravel([best[u] for u in users]), atol=1e-4)
    everything = model.recommend(3, n=10**9, min_ratings=0)["item"]
    assert sorted(everything) == sorted(scores[3].index)


def reference(model, ranked, relevant):
    """The metrics by their definitions. `ranked(user)` gives all items, the best first."""
    train, valid, _ = frames(model)
    hidden = pd.concat([train, valid]).groupby("user")["item"].agg(set)
    rows, shown = [], set()
    for user, wanted in relevant.groupby("user")["item"].agg(set).items():
        if user in set(train["user"]):
            listed = [item for item in ranked(user) if item not in hidden[user]][:10]
            gains = [1 / np.log2(rank + 2) for rank, item in enumerate(listed) if item in wanted]
            ideal = sum(1 / np.log2(rank + 2) for rank in range(min(10, len(wanted))))
            rows.append((sum(gains) / ideal, len(gains) / len(wanted), bool(gains)))
            shown |= set(listed)
    means = dict(zip(("ndcg", "recall", "hit_rate"), np.mean(rows, 0), strict=True))
    return means | {"coverage": len(shown) / len(model.data.items), "n": 10, "users": len(rows)}


def flat(ranking):
    return {name: value for name, value in ranking.items() if name not in ("popular", "groups")}


def test_the_metrics_follow_their_definitions():
    model = fitted()
    train, _, test = frames(model)
    items = DATA.items.labels[DATA.items.labels.isin(train["item"])]
    held = pd.concat([test, pd.DataFrame({"user": [1, "who"], "item": ["new", 0], "count": 1})])

    def ranked(user):
        return items[np.argsort(-model.predict_frame(user, items)["score"].to_numpy())]

    found = model.evaluate(held).ranking
    assert flat(found) == pytest.approx(reference(model, ranked, held))
    assert sum(group["users"] for group in found["groups"].values() if group) == found["users"]
    few = held[held["user"].map(train["user"].value_counts()) <= 5]
    assert flat(found["groups"]["1-5"]) == pytest.approx(reference(model, ranked, few))
    assert model.evaluate().ranking == model.report.ranking


def test_only_high_ratings_are_relevant(caplog):
    model = trained("biases")
    train, _, test = frames(model)
    counts = train["item"].value_counts().reindex(model.data.items.labels, fill_value=0)
    popular = counts.sort_values(ascending=False, kind="stable").index
    expected = reference(model, lambda user: popular, test[test["rating"] >= 4])
    assert model.report.ranking["popular"] == pytest.approx(expected)
    clicks = model.evaluate(test[["user", "item"]])
    assert clicks.mae is None
    assert clicks.ranking["popular"] == pytest.approx(reference(model, lambda user: popular, test))
    assert not caplog.text
    fitted().evaluate(frames(fitted())[2].assign(rating=lambda rows: rows.index % 5))
    assert "each held-out pair is relevant" in caplog.text


def test_the_default_beats_the_baselines_and_learning_helps():
    ours, ease, popular = (fitted(name).report.ranking for name in MODELS)
    assert ours["ndcg"] > ease["ndcg"] > 2 * popular["ndcg"]
    assert flat(popular) == ours["popular"]
    assert not np.array_equal(fitted().parts["choice"]["weights"], blend._START)


def test_ease_is_a_regression_of_each_item_on_the_others():
    model = fitted("ease")
    train = frames(model)[0]
    x = pd.crosstab(train["user"], train["item"]).astype(float)
    for item in x.columns[:3]:
        others = x.drop(columns=item).to_numpy()
        gram = others.T @ others + model.parts["choice"]["penalty"] * np.eye(others.shape[1])
        expected = others @ np.linalg.solve(gram, others.T @ x[item])
        np.testing.assert_allclose(model.predict_frame(x.index, item)["score"], expected, atol=1e-5)


def test_ease_refuses_a_large_catalogue_before_it_writes(monkeypatch, tmp_path):
    monkeypatch.setattr(baselines, "_MOST_ITEMS", 100)
    with pytest.raises(gr.InputError, match="at most 100"):
        gr.fit(DATA, model="ease", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_basis_spans_the_leading_singular_vectors():
    history = fitted().choices.history
    x = history.chosen.toarray()[:-1, : history.shared]
    x = x / (history.degree[:-1, None] + 1) ** 0.35 / history.count[: history.shared] ** 0.25
    expected = np.linalg.svd(x)[0][:, :CLUBS]
    cosines = np.sum(expected * fitted().parts["choice"]["basis"][:, :CLUBS], 0)
    np.testing.assert_allclose(abs(cosines), 1, atol=2e-3)


@pytest.mark.parametrize("walks", [True, False])
def test_newcomers_get_their_own_their_friends_or_the_popular_items(walks, monkeypatch):
    monkeypatch.setattr(blend, "_WALK_EDGES_PER_ITEM", 64 * walks)
    learned = (model := gr.fit(DATA)).parts["choice"]
    assert learned["walks"] == walks
    model = model.add(
        pd.DataFrame({"user": "new", "item": [2, 8, 14, 20, 26]}),
        pd.DataFrame({"truster": "fan", "trustee": [3, 9, 15]}),
    )
    assert model.parts["choice"] is learned
    lists = model.recommend(["new", "fan", "who"], n=5).groupby("user")["item"].agg(list)
    assert {item % CLUBS for item in lists["new"]} == {2}
    assert {item % CLUBS for item in lists["fan"]} == {3}
    counts = frames(model)[0]["item"].value_counts()
    assert counts[lists["who"]].tolist() == counts.iloc[:5].tolist()
    assert set(model.explain("fan", lists["fan"][0]).list_friends["user"]) <= {3, 9, 15}


def test_an_added_item_reaches_the_users_near_its_first_ones():
    model = fitted().add(pd.DataFrame({"user": range(0, 180, CLUBS), "item": "fresh"}))
    reached = model.recommend().query("item == 'fresh'")["user"]
    assert set(reached % CLUBS) == {0}


def test_the_basis_follows_much_added_data_and_is_saved(tmp_path):
    rows = [(f"new{n}", x) for n in range(48) for x in ("fresh", 4, 10, 16 + n % 20 * CLUBS)]
    ratings, before = pd.DataFrame(rows, columns=["user", "item"]), fitted().parts["choice"]
    assert fitted().add(ratings[:40]).choices.learned is before
    fitted().add(ratings).save(tmp_path)
    model = gr.Recommender.load(tmp_path)
    assert model.choices.learned is model.parts["choice"]
    np.testing.assert_array_equal(model.parts["choice"]["weights"], before["weights"])
    assert [item % CLUBS for item in model.similar_items("fresh", n=3)["neighbour"]] == [4] * 3


def test_people_with_no_choices_change_nobodys_scores():
    strangers = pd.DataFrame({"truster": range(1000, 3000), "trustee": range(3000, 5000)})
    before, after = (x.recommend(range(9)) for x in (fitted(), fitted().add(trust=strangers)))
    np.testing.assert_allclose(after["score"], before["score"], atol=1e-4)


def test_a_disliked_item_comes_after_the_others():
    ratings = DATA.to_frame().drop(columns="count")
    ratings["rating"] = np.where(ratings["item"] < CLUBS, 1, 4 + ratings.index % 2)
    model = gr.fit(gr.load(ratings, trust=LINKS), model="biases")
    # With weights that know nothing of ratings, the popular but hated items would lead.
    model = replace(model, parts={"choice": fitted().parts["choice"] | {"weights": BLIND}})
    unguarded = replace(model, settings=replace(model.settings, task="ranking"))
    assert (unguarded.recommend(n=1)["item"] < CLUBS).any()
    lists = model.recommend()
    assert (lists["item"] >= CLUBS).all()
    np.testing.assert_array_equal(lists["prediction"], model.predict(lists["user"], lists["item"]))
    long = model.recommend(n=64).groupby("user", sort=False)
    assert (long["score"].diff().dropna() <= 0).all()
    assert long.head(10)["item"].tolist() == lists["item"].tolist()


def test_an_item_just_below_the_middle_is_listed_but_does_not_lead(monkeypatch):
    model = trained("biases")
    user = frames(model)[0]["user"][0]

    def listed(ratings, n):
        table = np.full(len(model.data.items), 4, np.float32)
        table[model.data.items.lookup(list(ratings))] = list(ratings.values())
        monkeypatch.setattr(model.engine, "predict", lambda _, item: (table[item], None))
        return model.recommend(user, n)["item"].tolist()

    a, b, c, d, e, f = listed({}, 6)
    for n in (1, 2, 5):
        assert listed({a: 2.9, b: 2.7, c: 2.5, e: 2.9}, n) == [d, a, b, e, f][:n]


@pytest.mark.parametrize("name", ["graphrec", "ease"])
def test_the_reasons_add_up_to_what_the_user_brings_to_a_score(name):
    chooser = fitted(name).choices.chooser
    user, place = DATA.truster[:1], np.array([4], np.int32)
    by_items, by_friends = chooser.reasons(user, place)
    vectors = chooser.user_vectors(user)[0] * chooser.item_vectors(place)
    shared = vectors[0, -4:].sum() if name == "graphrec" else 0
    total = by_items.sum() + by_friends.sum() + shared
    assert total == pytest.approx(chooser.scores(user, place)[0], abs=1e-4)

    label = DATA.users.labels[user[0]]
    first = fitted(name).recommend(label).iloc[0]
    found = fitted(name).explain(label, first["item"])
    assert (found.prediction, found.score) == (None, pytest.approx(first["score"], abs=1e-4))
    assert set(found.list_items["item"]) <= set(CLICKS["item"][CLICKS["user"] == label])
    assert found.list_items["item"][0] % CLUBS == label % CLUBS


@pytest.mark.parametrize("side", ["items", "users"])
def test_similar_ids_are_in_the_same_club(side, caplog):
    asked = frames(fitted())[0][side[:-1]].value_counts().index[:12].tolist()
    found = getattr(fitted(), f"similar_{side}")([*asked, "absent"], n=3)
    assert "'absent'" in caplog.text
    assert found["query"].tolist() == np.repeat(asked, 3).tolist()
    assert (found["query"] != found["neighbour"]).all()
    assert (found["query"] % CLUBS == found["neighbour"] % CLUBS).all()
    assert found["similarity"].between(0, 1).all()
    assert getattr(fitted("popular"), f"similar_{side}")(asked, n=3).equals(found)
    assert getattr(fitted(), f"similar_{side}")([]).empty


@pytest.mark.parametrize("name", MODELS)
def test_a_run_keeps_its_lists_and_resumes(name, tmp_path):
    model = gr.fit(DATA, model=name, out=tmp_path)
    for again in gr.Recommender.load(tmp_path), gr.fit(DATA, model=name, out=tmp_path, resume=True):
        assert again.report == model.report
        assert again.recommend().equals(fitted(name).recommend())


def test_a_run_for_ratings_alone_learns_the_same_lists_once(tmp_path, monkeypatch):
    both = trained("biases")
    alone = gr.fit(both.data, model="biases", task="rating")
    assert "choice" not in alone.parts
    assert alone.report.ranking is alone.evaluate().ranking is None
    assert alone.recommend()["item"].equals(both.recommend()["item"])
    monkeypatch.setattr(blend.Blend, "learn", None)
    alone.add(alone.data.to_frame()[:1].assign(user="new")).save(tmp_path)
    assert len(gr.Recommender.load(tmp_path).recommend("new")) == 10


def test_commands_learn_a_runs_lists_once_and_leave_it_as_it_is(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(opening, "start_jax", lambda _: None)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    run, data = tmp_path / "run", trained("biases").data

    def listed(learns):
        files = sorted(run.rglob("*"))
        assert main(["recommend", str(run), "-n", "2"]) == 0
        out, err = capsys.readouterr()
        assert ("holds no lists" in err, sorted(run.rglob("*"))) == (learns, files)
        return out

    gr.fit(data, model="biases", task="rating", out=run)
    first = listed(True)
    with monkeypatch.context() as patch:
        patch.setattr(blend.Blend, "learn", None)
        assert listed(False) == first
    (kept,) = (tmp_path / "cache").rglob("*.npz")
    kept.write_bytes(kept.read_bytes()[:999])
    assert listed(True) == first
    other = replace(data, rating=6 - data.rating)
    gr.fit(other, model="biases", task="rating", out=run, overwrite=True)
    assert listed(True) != first


def test_test_rows_change_nothing_that_is_learned():
    train, valid, _ = frames(fitted())
    tests = (pd.DataFrame({"user": [user], "item": [item]}) for user, item in ((0, 299), (7, 298)))
    first, second = (gr.fit(gr.load(train, valid=valid, test=test)) for test in tests)
    np.testing.assert_array_equal(*(x.parts["choice"]["weights"] for x in (first, second)))


@pytest.mark.parametrize("rows", [1, 2, 12, len(CLICKS)])
def test_any_amount_of_data_trains_with_nothing_held_out(rows):
    model = gr.fit(gr.load(CLICKS[::-1][:rows]), train_ratio=1)
    assert model.report.ranking is None
    assert np.isfinite(model.recommend([0, 239, "who"])["score"]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted().recommend(by="rating"), "no ratings"),
        (lambda: fitted().recommend(by="luck"), "choice or rating"),
        (lambda: fitted().predict(1, 2), "predicts no ratings"),
        (lambda: fitted().predict_frame(1, 2, "median"), "predicts no ratings"),
        (lambda: fitted().similar_items(1, n=0), "n must be"),
        (lambda: gr.fit(DATA, task="rating"), "has no ratings"),
        (lambda: gr.fit(DATA, model="ease", task="rating"), "predicts no ratings"),
        (lambda: trained("biases").add(CLICKS), "it has no ratings"),
        (lambda: fitted().add(CLICKS.assign(rating=CLICKS.index % 5)), "it has ratings, but"),
    ],
)
def test_what_cannot_be_done_names_its_cause(call, message):
    with pytest.raises(gr.InputError, match=message):
        call()
