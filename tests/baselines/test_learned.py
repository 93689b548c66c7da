"""PMF, SocialMF and GCMC+SN against plain loops over their papers' equations."""

import jax
import numpy as np
import optax
import pytest

import graphrec_jax as gr
from graphrec_jax.data.synthetic import generate
from graphrec_jax.graph.vocabulary import FREQUENT
from graphrec_jax.models.base import PENALTIES
from graphrec_jax.models.factorisation import Factorisation
from graphrec_jax.models.gcmc import GCMC

DATA = generate(users=40, items=30, ratings=150, links=120)
GRAPH = gr.build_graph(DATA)
PAIRS = (DATA.user_index, DATA.item_index)


def random_params(net):
    shapes = jax.eval_shape(net.init, jax.random.key(0), GRAPH, *PAIRS)["params"]
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype(np.float32), shapes)


def row(table, roster, node, least=1):
    has_row = np.asarray(roster.degree)[node] >= least
    return table[np.asarray(roster.rank)[node]] if has_row else np.zeros(table.shape[1])


def friends_mean(table, user):
    friends = DATA.trustee[DATA.truster == user]
    rows = [row(table, GRAPH.vocabulary.users, friend) for friend in friends]
    return np.mean(rows, axis=0) if rows else None


def own_or_friends(table, user):
    friends = friends_mean(table, user)
    if user in DATA.user_index or friends is None:
        return row(table, GRAPH.vocabulary.users, user)
    return friends


def test_socialmf_matches_its_equations():
    net = Factorisation(biases=False, features=3, social=True)
    params = random_params(net)
    p, q = params["p"]["table"], params["q"]["table"]
    users = np.arange(len(DATA.users))
    items = users % len(DATA.items)
    assert set(DATA.truster) - set(DATA.user_index), "some user must have links and no rating"

    predicted, sown = jax.jit(
        lambda: net.apply({"params": params}, GRAPH, users, items, clip=False, mutable=PENALTIES)
    )()
    products = [own_or_friends(p, u) @ row(q, GRAPH.vocabulary.items, items[u]) for u in users]
    expected = params["mean"] + params["deviation"] * np.array(products)
    np.testing.assert_allclose(predicted, expected, atol=1e-5)
    gaps = [own_or_friends(p, user) - friends_mean(p, user) for user in set(DATA.truster)]
    assert sum(jax.tree.leaves(sown)) == pytest.approx(np.square(gaps).sum(), rel=1e-4)


def test_gcmc_matches_its_equations():
    d, net = 3, GCMC(features=3)
    w, levels = random_params(net), np.unique(DATA.rating)

    def dense(name, x):
        return x @ w[name]["kernel"] + w[name].get("bias", 0)

    def convolve(layer, edges, neighbour, roster):
        total = np.zeros(d)
        for node, rating in zip(neighbour[edges], DATA.rating[edges], strict=True):
            level = np.searchsorted(levels, rating)
            steps = row(layer["own"]["table"], roster, node, FREQUENT).reshape(-1, d)
            total += layer["shared"][level] + steps[: level + 1].sum(0)
        return np.maximum(total / (edges.sum() + np.exp(layer["log_shrinkage"])), 0)

    def probabilities(user, item):
        users, items = GRAPH.vocabulary.users, GRAPH.vocabulary.items
        h = convolve(w["user_convolution"], DATA.user_index == user, DATA.item_index, items)
        z = convolve(w["item_convolution"], DATA.item_index == item, DATA.user_index, users)
        side = np.maximum(dense("side", own_or_friends(w["node2vec"], user)), 0)
        u, v = dense("user_dense", np.r_[h, side]), dense("item_dense", z)
        bases = np.split(w["P"]["kernel"], 2, axis=1)
        mass = np.exp([u @ (a[0] * bases[0] + a[1] * bases[1]) @ v for a in w["a"].T] + w["prior"])
        return mass / mass.sum()

    known = jax.device_get(GRAPH.ratings)
    chance = np.array(list(map(probabilities, known.user_index, known.item_index, strict=True)))
    predicted = jax.jit(net.apply)({"params": w}, GRAPH, known.user_index, known.item_index)
    np.testing.assert_allclose(predicted, chance @ levels, atol=1e-4)

    loss = jax.jit(
        lambda: net.apply({"params": w}, GRAPH, known, optax.squared_error, method="mean_loss")
    )()
    entropy = -np.log(chance[known.rating[:, None] == levels]).mean()
    assert loss == pytest.approx(entropy * DATA.rating.var(), rel=1e-4)


def test_each_model_learns_what_it_adds(optimised):
    """The generated users' tastes follow their circles, and so do their links."""
    data = generate(users=600, items=200, ratings=12_000, links=6_000)

    def error(model, **settings):
        return gr.fit(data, model=model, task="rating", **settings).report.test.rmse

    biases, mf = error("biases"), error("mf", table_penalty=5.0)
    assert mf < 0.98 * biases
    assert error("socialmf", table_penalty=5.0, social_penalty=0.0) == pytest.approx(mf, rel=0.005)
    assert error("socialmf", table_penalty=5.0) < 0.98 * mf
    assert error("gcmc-sn") < 0.98 * biases
