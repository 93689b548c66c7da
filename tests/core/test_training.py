from dataclasses import replace

import jax
import numpy as np
import pytest

import graphrec_jax as gr
from graphrec_jax.data.dataset import TRAIN
from graphrec_jax.data.split import assign_parts
from graphrec_jax.models.biases import BiasSolver, fit_biases
from tests.core.graphs import all_pairs, awkward
from tests.serving.shared import DATA as SMALL


def predictions(model):
    users, items = all_pairs(SMALL)
    return model.predict(SMALL.users.labels[users], SMALL.items.labels[items])


def test_the_same_seed_gives_the_same_model_and_another_does_not():
    data = replace(SMALL, part=assign_parts(SMALL))
    first, again, other = (
        predictions(gr.fit(data, seed=seed, steps=30, task="rating")) for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.01


def test_with_fixed_steps_held_out_ratings_change_no_prediction():
    held_out = assign_parts(SMALL) != TRAIN
    changed = replace(SMALL, rating=np.where(held_out, 7.5 - 3 * SMALL.rating, SMALL.rating))
    model, other = (
        gr.fit(SMALL, steps=130, task="rating"),
        gr.fit(changed, steps=130, task="rating"),
    )
    assert model.report.steps == other.report.steps == 130
    assert model.report.test.rmse < other.report.test.rmse
    np.testing.assert_array_equal(predictions(model), predictions(other))


def test_early_stopping_keeps_the_best_weights():
    chosen = {"table_penalty": 0.0, "members": 1, "task": "rating"}
    model = gr.fit(SMALL, max_steps=2000, **chosen)
    assert model.report.best_step < model.report.steps < 2000
    shorter = gr.fit(SMALL, max_steps=model.report.best_step, **chosen)
    np.testing.assert_array_equal(predictions(model), predictions(shorter))


def test_a_loss_that_is_not_finite_stops_training_with_its_cause():
    with pytest.raises(gr.TrainingError, match=r"not finite at step \d\b.*learning_rate"):
        gr.fit(SMALL, learning_rate=1e30, members=1, task="rating")


def test_the_units_of_the_scale_change_nothing():
    plain = predictions(gr.fit(SMALL, steps=5, task="rating"))
    scaled = predictions(
        gr.fit(replace(SMALL, rating=SMALL.rating * 25 - 75), steps=5, task="rating")
    )
    np.testing.assert_allclose((scaled + 75) / 25, plain, atol=0.01)


def test_on_demo_friends_help_and_shuffled_links_do_not(optimised):
    data = gr.load("demo")
    names = np.random.default_rng(0).permutation(len(data.users)).astype(np.int32)
    shuffled = replace(data, truster=names[data.truster], trustee=names[data.trustee])
    linked, misled = (
        gr.fit(x, max_steps=100, members=1, task="rating").report.test.rmse
        for x in (data, shuffled)
    )
    alone = gr.fit(data, social=False, max_steps=100, members=1, task="rating").report.test.rmse
    assert linked < 0.97 * alone
    assert misled == pytest.approx(alone, rel=0.01)


def test_shuffled_ratings_leave_nothing_to_learn(optimised):
    data = gr.load("demo")
    data = replace(data, rating=np.random.default_rng(0).permutation(data.rating))
    train, _, test = gr.split(data)
    of_mean = gr.rmse(train.rating.mean(), test.rating)
    assert gr.fit(data, members=1, task="rating").report.test.rmse == pytest.approx(
        of_mean, rel=0.01
    )


def test_ridge_biases_solve_the_normal_equations():
    data = awkward(0)
    users, items = len(data.users), len(data.items)
    design = np.hstack([np.eye(users)[data.user_index], np.eye(items)[data.item_index]])
    penalty = np.diag([4.0] * users + [1.5] * items)
    exact = np.linalg.solve(
        design.T @ design + penalty, design.T @ (data.rating - data.rating.mean())
    )
    found = BiasSolver(data).solve(4.0, 1.5)
    np.testing.assert_allclose(np.r_[found.user, found.item], exact, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "published"), [("ciao", 0.9794), ("epinions", 1.0631), ("filmtrust", np.inf)]
)
def test_the_default_beats_ridge_biases_on_real_data(real_data, optimised, name, published):
    data = gr.load(name)
    train, valid, test = gr.split(data)
    biases = fit_biases(train, valid).predict(test.user_index, test.item_index)
    result = gr.fit(data, max_steps=25, task="rating").report.test
    assert result.count == len(test)
    assert result.rmse < gr.rmse(biases, test.rating) < published


def test_another_split_with_the_same_sizes_compiles_nothing(caplog):
    data = replace(SMALL, part=assign_parts(SMALL))
    gr.fit(data, steps=1, task="rating")
    with jax.log_compiles():
        gr.fit(
            replace(data, item_index=data.item_index.max() - data.item_index),
            steps=1,
            task="rating",
        )
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(0)
        assert "Compiling" in caplog.text
