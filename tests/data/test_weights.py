import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax.data.load import extend

RATINGS = pd.DataFrame({"user": [1, 2, 3] * 4, "item": range(12), "rating": 3, "time": range(12)})
LINKS = pd.DataFrame({"truster": [1, 2, 3], "trustee": [2, 3, 1], "weight": [0.5, 20, 4]})


@pytest.mark.parametrize(
    "text",
    [
        "truster,trustee,weight\n1,2,0.5\n2,3,20\n3,1,4\n",
        "strength;to;from\n0,5;2;1\n20;3;2\n4;1;3\n",
        "1 2 5e-1\n2 3 20\n3 1 4\n",
    ],
)
def test_a_file_keeps_its_weights(write, text):
    data = gr.load(RATINGS, trust=write(text))
    pd.testing.assert_frame_equal(data.links_frame(), LINKS, check_dtype=False)
    assert gr.load(RATINGS, trust=data).link_weight.tolist() == [0.5, 20, 4]


def test_the_least_weight_is_still_a_link(write):
    data = gr.load(RATINGS, trust=write("1 2 1e-80\n2 3 1e-9\n3 1 0\n"))
    assert data.link_strength.tolist() == [0.5, 1.5]


def test_a_column_that_may_be_the_weight_is_named(write, caplog):
    path = write("from,to,calls\n1,2,5\n2,3,9\n")
    assert gr.load(RATINGS, trust=path).link_weight is None
    assert "pass --trust-columns TRUSTER,TRUSTEE,3" in caplog.text
    assert gr.load(RATINGS, trust=path, trust_columns="from,to,3").link_weight.tolist() == [5, 9]


def test_added_links_keep_their_weights_or_get_the_median():
    data = extend(gr.load(RATINGS, trust=LINKS), trust=[(2, 1)])
    assert extend(data, trust=[(1, 2, 7)]).link_weight.tolist() == [20, 4, 4, 7]


def test_links_that_replace_the_sources_own_bring_their_own_weights():
    assert gr.load(gr.load(RATINGS, trust=LINKS), trust=[(2, 1)]).link_weight is None


def test_a_split_by_time_keeps_the_weights_of_the_links_before_the_cut():
    train, *_ = gr.split(gr.load(RATINGS, trust=LINKS.assign(time=[1, 11, 2])), by="time")
    assert train.link_weight.tolist() == [0.5, 4]
