import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphrec_jax as gr
from graphrec_jax.models.centrality import profiles
from graphrec_jax.models.centrality.model import CentralityModel
from tests.centrality.build import dataset, networkx_grid, random_dataset

SMALL = dataset([{0: 5, 1: 5, 2: 2}, {3: 1, 4: 1, 5: 1}, {}], ["a", "a", "b", "a", "c", "", "a"])


@pytest.mark.parametrize("rule", ["vote", "mean"])
@pytest.mark.parametrize(
    ("user", "item", "expected", "fallback"),
    [
        pytest.param(0, 3, 5, False, id="known factor"),
        pytest.param(0, 4, 4, True, id="factor outside the user's graph"),
        pytest.param(0, 5, 4, True, id="item with no factor"),
        pytest.param(0, 6, 5, False, id="item with a known factor and no rating"),
        pytest.param(0, -1, 4, True, id="unknown item"),
        pytest.param(2, 0, 2.5, True, id="user with no rating"),
        pytest.param(-1, 0, 2.5, True, id="unknown user"),
        pytest.param(-1, -1, 2.5, True, id="both unknown"),
    ],
)
def test_fallbacks(rule, user, item, expected, fallback):
    predictions, flags = CentralityModel(SMALL, rule).predict_with_fallback([user], [item])
    assert predictions.dtype == np.float32
    assert predictions.tolist() == [pytest.approx(expected)]
    assert flags.tolist() == [fallback]


def test_a_grid_in_small_batches_equals_networkx(monkeypatch):
    monkeypatch.setattr(profiles, "_BALLOTS", 16)
    data = random_dataset(0, [40, 3, 12, 25])
    predictions = CentralityModel(data).predict(np.arange(4)[:, None], np.arange(40))
    assert_array_equal(predictions, networkx_grid(data))


def test_an_empty_query():
    assert CentralityModel(SMALL).predict([], []).shape == (0,)


def test_no_rated_item_has_a_factor():
    model = CentralityModel(dataset([{0: 1, 1: 2}], ["", "", "a"]))
    assert model.predict(0, [0, 2]).tolist() == [1.5, 1.5]


@pytest.mark.parametrize(("user", "item"), [(3, 0), (-2, 0), (0, 7), (0.5, 0)])
def test_an_index_out_of_range_is_refused(user, item):
    with pytest.raises(gr.InputError, match="whole number from -1"):
        CentralityModel(SMALL).predict([user], [item])


def test_unusable_input_is_refused():
    with pytest.raises(gr.InputError, match="--factors FILE"):
        CentralityModel(dataset([{0: 1}], [""]))
    with pytest.raises(gr.InputError, match="'vote' or 'mean'"):
        CentralityModel(SMALL, "median")
    with pytest.raises(gr.InputError, match="one training rating"):
        CentralityModel(SMALL.take(np.arange(0)))
