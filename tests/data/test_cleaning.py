import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax.data.dataset import TEST, TRAIN
from graphrec_jax.data.load import extend
from tests.data.views import factors_of, links_of, ratings_of

small = st.integers(0, 3)


@given(st.lists(st.tuples(small, small, st.integers(-2, 2), small), min_size=1), st.booleans())
def test_a_pair_keeps_its_latest_rating(rows, timed):
    frame = pd.DataFrame(rows, columns=["user", "item", "rating", "time"])
    latest = {}
    for user, item, rating, _ in sorted(rows, key=lambda row: row[3] * timed):
        latest[user, item] = rating
    data = gr.load(frame if timed else frame.drop(columns="time"))
    assert sorted(ratings_of(data)) == sorted((*pair, r) for pair, r in latest.items())
    assert sum(data.dropped.values()) == len(rows) - len(data)


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("1000000000", "999999999"),
        ("1700000000000000001", "1700000000000000000"),
        ("2024-01-01T09:00-05:00", "2024-01-01T12:00Z"),
        ("01/02/2024", "13/01/2024"),
        ("02/01/2024", "01/13/2024"),
        ("1 Feb 2024", "2 Jan 2024"),
        ("2024-01-01", ""),
    ],
)
def test_times_as_they_are_written(write, later, earlier):
    path = write(f"user,item,rating,date\n1,1,5,{later}\n1,1,2,{earlier}\n")
    assert ratings_of(gr.load(path)) == [(1, 1, 5)]


def test_unclear_times_are_refused_only_where_they_matter(write):
    text = "user,item,rating,date\n1,1,5,01/02/2024\n1,1,2,02/01/2024\n"
    with pytest.raises(gr.InputError, match=r"line 3: .* the day or the month"):
        gr.load(write(text))
    with pytest.raises(gr.InputError, match="line 3: 'soon' is not a time"):
        gr.load(write(text.replace("02/01/2024", "soon")))
    assert ratings_of(gr.load(write(text + "2,1,3,25/12/2024\n"))) == [(1, 1, 5), (2, 1, 3)]
    assert ratings_of(gr.load(write(text.replace(",2,", ",5,")))) == [(1, 1, 5)]


@given(st.lists(st.tuples(small, small, st.integers(-1, 3))), st.booleans())
def test_links_equal_a_plain_reference(rows, mutual):
    rows = [*rows, (0, 9, 1)]
    weights = {(a, b): weight for a, b, weight in rows if a != b}
    expected = {link: weight for link, weight in weights.items() if weight > 0}
    dropped = len(rows) - len(expected)
    if mutual:
        expected |= {(b, a): weights[a, b] for a, b in expected if (b, a) not in weights}
    data = gr.load([(0, 0, 1)], trust=rows, mutual=mutual)
    found = [1] * len(data.truster) if data.link_weight is None else data.link_weight
    assert sorted(zip(links_of(data), found, strict=True)) == sorted(expected.items())
    assert set(data.users.labels) == {user for link in expected for user in link}
    assert sum(data.dropped.values()) == dropped


def test_mutual_applies_to_built_in_links():
    directed = set(links_of(gr.load("demo")))
    mutual = links_of(gr.load("demo", mutual=True))
    assert sorted(mutual) == sorted(directed | {(b, a) for a, b in directed})
    with pytest.raises(gr.InputError, match="pass --trust"):
        gr.load([(1, 1, 1)], mutual=True)


def test_factors(write):
    ratings = [(1, "a", 1), (1, "b", 1), (1, "c", 1)]
    path = write("Genre,Item\nDrama | War,a\nWar,b\nWar,b\n,c\nOpera,z\n", "factors.csv")
    data = gr.load(ratings, factors=path)
    assert factors_of(data) == [("a", "Drama"), ("a", "War"), ("b", "War")]
    assert data.dropped == {"items_with_factors_but_no_rating": 1, "repeated_factors": 1}
    listed = pd.DataFrame({"item": ["a", "b"], "tags": [["x", "y"], []]})
    assert factors_of(gr.load(ratings, factors=listed)) == [("a", "x"), ("a", "y")]
    with pytest.raises(gr.InputError, match="shares no item id"):
        gr.load(ratings, factors=[("z", "Opera")])


def test_extend_appends_and_replaces():
    data = gr.load([(1, "a", 1), (2, "a", 2)], test=[(1, "b", 3), (2, "b", 4)], trust=[(1, 2)])
    more = extend(data, [("new", "c", 5), ("1", "b", 0)], [(1, 2, 0), (7, 8, 1)])
    assert more.users.labels.tolist() == [1, 2, "new", 7, 8]
    assert more.items.labels.tolist() == ["a", "b", "c"]
    assert ratings_of(more) == [(1, "a", 1), (2, "a", 2), (2, "b", 4), ("new", "c", 5), (1, "b", 0)]
    assert more.part.tolist() == [TRAIN, TRAIN, TEST, TRAIN, TRAIN]
    assert links_of(more) == [(7, 8)]
    assert (len(data), links_of(data)) == (4, [(1, 2)])
    assert more.user_index.dtype == more.truster.dtype == np.int32


def test_extend_with_nothing():
    data = gr.load([(1, 1, 1)])
    assert extend(data, pd.DataFrame(columns=["user", "item", "rating"]), []) is data
    assert extend(data, [(2, 1, 1)]).part is None
