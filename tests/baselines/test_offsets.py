import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax.data.synthetic import generate
from graphrec_jax.models.biases import BiasSolver, choose_penalties, fit_biases
from graphrec_jax.models.offsets import Offsets
from graphrec_jax.train.predict import Predictor

DATA = generate(users=60, items=50, ratings=700, links=150)


def dense_ridge(data, user_penalty, item_penalty):
    users, items = len(data.users), len(data.items)
    design = np.c_[np.eye(users)[data.user_index], np.eye(items)[data.item_index]]
    penalty = np.diag([user_penalty] * users + [item_penalty] * items)
    centred = data.rating - data.rating.mean(dtype=float)
    return np.split(np.linalg.solve(design.T @ design + penalty, design.T @ centred), [users])


def predictions(model, part):
    frame = part.to_frame()
    return model.predict(frame.user, frame.item)


@given(st.floats(0.3, 50), st.floats(0.3, 50), st.integers(0, 99))
def test_the_solver_matches_the_dense_normal_equations(user_penalty, item_penalty, seed):
    data = generate(users=20, items=15, ratings=80, seed=seed)
    solved = BiasSolver(data).solve(user_penalty, item_penalty)
    user, item = dense_ridge(data, user_penalty, item_penalty)
    np.testing.assert_allclose(np.r_[solved.user, solved.item], np.r_[user, item], atol=1e-3)


def test_no_neighbouring_penalties_do_better_on_validation():
    train, valid, _ = gr.split(DATA, 0.6)
    solver = BiasSolver(train)
    chosen = np.array(choose_penalties(solver, valid))

    def error(penalties):
        predicted = solver.solve(*penalties).predict(valid.user_index, valid.item_index)
        return gr.rmse(predicted, valid.rating)

    for factor in ([1.5, 1], [1 / 1.5, 1], [1, 1.5], [1, 1 / 1.5]):
        assert error(chosen) <= error(chosen * factor) + 1e-5


def test_mean_predicts_the_training_mean():
    train, _, test = gr.split(DATA)
    predicted = predictions(gr.fit(DATA, model="mean", task="rating"), test)
    np.testing.assert_allclose(predicted, train.rating.mean(), rtol=1e-6)


def test_the_biases_model_is_the_exact_solution():
    train, valid, test = gr.split(DATA)
    expected = fit_biases(train, valid).predict(test.user_index, test.item_index)
    np.testing.assert_allclose(
        predictions(gr.fit(DATA, model="biases", task="rating"), test), expected, atol=1e-3
    )


def test_fixed_steps_move_no_bias_and_choose_nothing_on_validation():
    train, valid, test = gr.split(DATA)
    expected = fit_biases(train, valid.take(np.arange(0))).predict(test.user_index, test.item_index)
    model = gr.fit(DATA, model="biases", steps=30, task="rating")
    np.testing.assert_allclose(predictions(model, test), expected, atol=1e-3)


def test_a_later_users_bias_is_solved_from_their_ratings():
    user = np.bincount(DATA.user_index).argmax()
    before = DATA.take(DATA.user_index != user)
    graph, net = gr.build_graph(before), Offsets()
    params = net.prefit(graph, before.take(np.arange(0)), 0)
    later = gr.build_graph(DATA, vocabulary=graph.vocabulary)

    _, item_bias = dense_ridge(before, *params["penalties"])
    own, mean = DATA.take(DATA.user_index == user), before.rating.mean()
    bias = (own.rating - mean - item_bias[own.item_index]).sum() / (
        len(own) + params["penalties"][0]
    )
    predicted = Predictor(net, {"params": params}, later).predict(np.array([user]), np.array([-1]))
    assert abs(bias) > 0.02
    assert predicted[0] == pytest.approx(mean + bias, abs=1e-3)
