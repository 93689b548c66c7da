import numpy as np

import graphrec_jax as gr
from graphrec_jax.data.synthetic import generate
from graphrec_jax.train.predict import Predictor


def test_a_new_users_taste_is_fitted_and_survives_saving(tmp_path, optimised):
    ratings = generate(users=400, items=100, ratings=16_000).to_frame()
    is_new = ratings["user"] % 10 == 0
    given, scored = ratings[is_new][::2], ratings[is_new][1::2]
    model = gr.fit(gr.load(ratings[~is_new]), max_steps=75, members=2, task="rating").add(given)

    engine, data = model.engine, model.data
    plain = Predictor(engine.net, engine.variables, engine.graph)
    unfitted = plain.predict(data.users.lookup(scored["user"]), data.items.lookup(scored["item"]))
    fitted = model.predict(scored["user"], scored["item"])
    truth = scored["rating"].to_numpy()
    assert gr.rmse(fitted, truth) < 0.99 * gr.rmse(unfitted, truth)

    old = data.users.lookup(ratings["user"][~is_new].unique())
    np.testing.assert_array_equal(engine.predictor.users["taste"][old], plain.users["taste"][old])
    model.save(tmp_path / "run")
    loaded = gr.Recommender.load(tmp_path / "run")
    np.testing.assert_allclose(loaded.predict(scored["user"], scored["item"]), fitted, atol=1e-5)
