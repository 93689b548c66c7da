import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax.data import ids
from graphrec_jax.data.ids import Ids, factorize
from tests.data.views import links_of


def test_text_ids_come_back_as_given(write):
    users = ["007", "7", "NA", "null", "12345678901234567890", "12345678901234567891", "1e3", "+7"]
    data = gr.load(write("".join(f"{user},1,1\n" for user in users)))
    assert data.users.labels.tolist() == users
    assert data.users.lookup([7, "007", 12345678901234567891, 1000]).tolist() == [1, 0, 5, -1]


@pytest.mark.parametrize("labels", [[5, 1], ["5", "1"], [5, "1"]])
@pytest.mark.parametrize(
    "query",
    [
        [1, 9],
        ["1", "01"],
        [1.0, 1.5],
        [" 1", None],
        np.array([1, 9], np.uint8),
        np.array([1, np.nan], np.float32),
        np.array(["1", "x"]),
        pd.Series([1, None], dtype="Int64"),
        pd.Categorical(["1", "9"]),
    ],
)
def test_an_id_matches_whatever_its_type(labels, query):
    assert Ids(factorize(labels)[1]).lookup(query).tolist() == [1, -1]


def test_empty_and_single_queries():
    known = Ids(pd.Index(["ann"]))
    assert known.lookup([]).tolist() == []
    assert known.lookup("ann").tolist() == [0]
    assert known.lookup([1]).tolist() == Ids().lookup(["ann"]).tolist() == [-1]


def test_frames_keep_their_types_and_match_each_other():
    ratings = pd.DataFrame({"user": [1, 2], "item": ["1", "2"], "rating": [1, 2]})
    data = gr.load(ratings, trust=pd.DataFrame({"source": ["1", "3"], "target": [2.0, 1.0]}))
    assert links_of(data) == [(1, 2), (3, 1)]
    assert data.items.labels.tolist() == ["1", "2"]


def test_accents_and_spaces_match_however_they_are_stored():
    assert Ids(pd.Index(["José M"])).lookup(["Jose\u0301\xa0M"]).tolist() == [0]


@pytest.mark.parametrize("user", [np.float64(2**53), np.float32(2**24)])
def test_floats_that_have_lost_digits_are_refused(user):
    with pytest.raises(gr.InputError, match="too large to hold all its digits"):
        gr.load(pd.DataFrame({"user": np.array([user]), "item": [1], "rating": [1]}))


def test_more_than_the_index_type_holds_is_refused(monkeypatch):
    rows = [(1, 1, 1), (1, 2, 1), (2, 1, 1)]
    monkeypatch.setattr(ids, "INDEX_LIMIT", 2)
    with pytest.raises(gr.InputError, match="3 ratings are more than 32-bit"):
        gr.load(rows)
    with pytest.raises(gr.InputError, match="3 ids are more than 32-bit"):
        gr.load(rows[:1], trust=[(1, 2), (1, 3)])


numbers = st.integers(-3, 3) | st.sampled_from([10**18, 2**63 - 1, -(2**63), 2**63, 10**20])
label = numbers | numbers.map(str) | st.sampled_from(["a", "01", "-0"])
batch = st.lists(label, max_size=6) | st.lists(numbers, max_size=4)


@given(batch, batch, batch)
def test_ids_behave_like_a_dictionary_of_text(first, second, query):
    known, reference = Ids(), {}
    for values in (first, second):
        codes, labels = factorize(values)
        known, index = known.including(labels)
        assert index[codes].tolist() == [
            reference.setdefault(str(value), len(reference)) for value in values
        ]
    assert list(map(str, known.labels)) == list(reference)
    assert known.lookup(query).tolist() == [reference.get(str(value), -1) for value in query]


LABELS = st.lists(
    st.integers() | st.text("a1 é") | st.sampled_from([1.5, 1, "7"]), min_size=1, max_size=3
)


@settings(max_examples=300)
@given(LABELS, LABELS)
def test_more_ids_leave_the_first_and_their_checksum_as_they_were(first, more):
    ids = Ids().including(factorize(first)[1])[0]
    longer = ids.including(factorize(more)[1])[0]
    assert longer.checksum(ids.checksum()[0]) == ids.checksum()
    assert (longer.lookup(first + more) >= 0).all()
    assert (longer.checksum() == ids.checksum()) == (len(longer) == len(ids))
