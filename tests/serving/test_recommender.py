import jax
import numpy as np
import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax.data.synthetic import generate
from graphrec_jax.models.centrality.model import CentralityModel
from graphrec_jax.serving.catalogue import Catalogue
from tests.serving.shared import DATA, chosen, trained

ITEMS = DATA.items.labels


def parts():
    return [part.to_frame() for part in gr.split(trained().data, 1)]


def test_a_new_query_size_compiles_nothing(caplog):
    model = gr.fit(DATA, **chosen())  # the programs of `trained()` may have been dropped
    with jax.log_compiles():
        for size in (1, 77, 40_000):
            model.predict(np.ones(size, int), "i20")
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(0)
    assert "Compiling" in caplog.text


@pytest.mark.parametrize("by", ["choice", "rating"])
def test_filters(by):
    model, (train, *_) = trained(), parts()
    full = model.recommend([1, 2], n=10**9, by=by, min_ratings=0)
    assert len(full) == 2 * len(ITEMS) - DATA.to_frame()["user"].isin([1, 2]).sum()
    first, second = full["item"][:2]

    def check(keep, **filters):
        lists = model.recommend([1, 2], n=10**9, by=by, **filters)
        expected = full[keep][["user", "item"]]
        assert lists[["user", "item"]].to_numpy().tolist() == expected.to_numpy().tolist()

    check(full["item"].isin([first, second]), candidates=[second, first, first, "absent"])
    check(full["item"] != first, exclude=[first, "absent"], min_ratings=0)
    pairs = pd.DataFrame({"user": [1, 3, 2], "item": [first, second, "absent"]})
    check(full.index > 0, exclude_pairs=pairs, min_ratings=0)
    check(full["item"].map(train["item"].value_counts()) >= 4, min_ratings=4)


def test_by_default_rarely_rated_items_are_left_out():
    counts = parts()[0]["item"].value_counts()
    assert trained().recommend(n=600, by="rating")["item"].map(counts).min() == counts.iloc[99] > 2
    large = gr.fit(generate(users=300, items=300, ratings=20_000), model="centrality")
    assert Catalogue(large.data).min_ratings == 10


def test_a_small_catalogue_does_not_let_one_vote_in(tmp_path):
    loved_once = pd.DataFrame({"user": 1, "item": range(100, 110), "rating": 5})
    ratings = pd.concat([generate(users=100, items=30, ratings=1000).to_frame(), loved_once])
    model = gr.fit(gr.load(ratings), model="biases", train_ratio=1)
    items = model.recommend(by="rating")["item"]
    assert items.map(ratings["item"].value_counts()).min() >= 3

    (path := tmp_path / "sold.txt").write_text(f"{items[0]}\n")
    for name in (path, str(path)):
        assert items[0] not in model.recommend(by="rating", exclude=name)["item"].tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.recommend(1, n=0), "n must be"),
        (lambda m: m.recommend(1, min_ratings=-1), "min_ratings must be"),
        (lambda m: m.recommend([1, None]), "missing"),
        (lambda m: m.recommend(1, candidates=["absent"]), "candidates: the model has none"),
        (lambda m: m.predict([1, 2], ["i20"]), "do not pair up"),
        (lambda m: m.predict([[1, 2]], ["i20"]), "flat list"),
        (lambda m: m.predict_frame(1, pd.Series([["i20"]])), "flat list"),
        (lambda m: m.recommend([np.array([1, 2])]), "flat list"),
        (lambda m: m.recommend(1, exclude=[{"i20"}]), "flat list"),
        (lambda m: m.recommend(1, candidates=[["i20"], "i21"]), "flat list"),
        (lambda m: m.explain([[1]], "i20"), "flat list"),
        (lambda m: m.predict("\udce9", "i20"), "not valid UTF-8"),
        (lambda m: m.predict([1, "\udce9"], "i20"), "not valid UTF-8"),
        (lambda m: m.predict(np.array(["\udce9"]), "i20"), "not valid UTF-8"),
        (lambda m: m.recommend(1, exclude="\udce9"), "not valid UTF-8"),
        (lambda m: m.explain([1, 2], "i20"), "one user"),
        (lambda m: m.evaluate(parts()[0]), "none is held out"),
        (lambda m: m.add(pd.DataFrame({"user": [1], "item": ["i9"], "rating": [50]})), "scale"),
    ],
)
def test_bad_queries_name_their_cause(call, message):
    with pytest.raises(gr.InputError, match=message):
        call(trained())


def test_a_few_more_ratings_do_not_compile_the_encoder_again(caplog):
    model, known = gr.fit(DATA, **chosen()), parts()[0]
    popular = known[known["item"] == known["item"].mode()[0]]
    more = popular[:1].assign(user=known["user"][~known["user"].isin(popular["user"])].mode()[0])
    with jax.log_compiles():
        assert model.add(more).engine.graph.size == model.engine.graph.size + 1
        assert "jit(_encode)" not in caplog.text
        gr.fit(DATA, model="mean").add(known.assign(user=-known["user"]))
        assert "jit(_encode)" in caplog.text


def test_links_need_a_model_that_was_trained_with_some():
    model = gr.fit(gr.load(DATA.to_frame()), model="socialmf", steps=1)
    with pytest.raises(gr.InputError, match="no links"):
        model.add(trust=pd.DataFrame({"truster": [1], "trustee": [2]}))


def test_evaluate_leaves_out_the_graph_and_groups_the_rest():
    model, (train, _, test) = trained(), parts()
    strangers = pd.DataFrame({"user": "who", "item": ["what", train["item"][0]], "rating": 3})
    held = pd.concat([test, strangers], ignore_index=True)
    result = model.evaluate(pd.concat([train[:40], held]))
    assert (result.in_graph, result.count) == (40, len(held))
    assert model.evaluate(DATA).in_validation == len(parts()[1])
    error = model.predict(held["user"], held["item"]) - held["rating"]
    assert result.mae == pytest.approx(error.abs().mean(), rel=1e-5)
    warmth = [np.where(held[c].isin(train[c]), "warm", "cold") for c in ("user", "item")]
    for (user, item), errors in error.groupby(warmth):
        group = result.groups[f"{user}_user_{item}_item"]
        assert group.count == len(errors)
        assert group.rmse == pytest.approx((errors**2).mean() ** 0.5, rel=1e-5)


def test_a_test_rating_that_is_added_is_no_longer_scored():
    model, test = trained("centrality"), parts()[2]
    assert model.add(test[:5]).evaluate().count == len(test) - 5


def test_explain_lists_the_true_neighbours():
    model, (train, *_) = trained(), parts()
    truster = np.bincount(DATA.truster).argmax()
    user, item = DATA.users.labels[truster], train["item"].mode()[0]
    found = model.explain(user, item, n=1000)
    for table, key, rows in (
        (found.items, "item", train[train["user"] == user]),
        (found.raters, "user", train[train["item"] == item]),
    ):
        assert table.set_index(key)["rating"].to_dict() == rows.set_index(key)["rating"].to_dict()
    friends = DATA.users.labels[DATA.trustee[DATA.truster == truster]]
    assert set(found.friends["user"]) == set(friends)
    pd.testing.assert_frame_equal(model.explain(user, item, n=2).raters, found.raters[:2])
    stranger = model.explain("who", "what")
    assert (stranger.known_user, len(stranger.items), len(stranger.raters)) == (False, 0, 0)


def test_encodings_are_indexed_by_id():
    model = trained()
    engine = model.engine
    users, items = jax.jit(lambda v, g: engine.net.apply(v, g, method="encode"))(
        engine.variables, engine.graph
    )
    assert model.user_encodings().shape == (150, 16)
    np.testing.assert_allclose(model.user_encodings().loc[3], users["encoding"][2, 0], atol=1e-5)
    np.testing.assert_allclose(
        model.item_encodings().loc["i20"], items["encoding"][20, 0], atol=1e-5
    )


@pytest.mark.parametrize("rule", ["vote", "mean"])
def test_centrality_has_both_rules_and_flags_fallbacks(rule):
    model = gr.fit(DATA, model="centrality", centrality_rule=rule)
    train, _, test = gr.split(DATA)
    expected, fallback = CentralityModel(train, rule).predict_with_fallback(
        test.user_index, test.item_index
    )
    frame = model.predict_frame(test.to_frame()["user"], test.to_frame()["item"])
    np.testing.assert_array_equal(frame["prediction"], expected)
    np.testing.assert_array_equal(frame["fallback"], fallback)
    assert model.evaluate().fallbacks == fallback.sum() > 0
    with pytest.raises(gr.InputError, match="--factors"):
        gr.fit(gr.load(DATA.to_frame()), model="centrality")
