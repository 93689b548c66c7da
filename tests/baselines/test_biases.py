import pytest

import graphrec_jax as gr
from graphrec_jax.models import biases


@pytest.mark.parametrize("items", [100, 5000])
def test_the_quick_search_of_large_data_finds_as_good_penalties(items, monkeypatch):
    train, valid, _ = gr.split(gr.generate(users=2000, items=items, ratings=20_000))

    def error(solved):
        return float(gr.rmse(solved.predict(valid.user_index, valid.item_index), valid.rating))

    first, best = biases.BiasSolver(train).solve(8, 3), biases.fit_biases(train, valid)
    monkeypatch.setattr(biases, "_MOST_SOLVED", 0)
    quick = biases.fit_biases(train, valid)
    assert error(quick) - error(best) < 0.1 * (error(first) - error(best))
