from dataclasses import replace

import numpy as np
import pytest

import graphrec_jax as gr
from graphrec_jax.data.split import assign_parts
from tests.data.views import ratings_of

ROWS = [(i // 10, i % 10, i % 5) for i in range(100)]


@pytest.mark.parametrize(
    ("ratio", "sizes"), [(0.8, [80, 10, 10]), (0.6, [60, 20, 20]), (1, [100, 0, 0])]
)
def test_parts_cover_the_ratings_once(ratio, sizes):
    data = gr.load(ROWS + ROWS[:30])
    parts = gr.split(data, ratio)
    assert list(map(len, parts)) == sizes
    assert sorted(row for part in parts for row in ratings_of(part)) == ROWS
    assert all(part.users is data.users and part.items is data.items for part in parts)


def test_only_the_seed_decides():
    data = gr.load(ROWS)
    changed = replace(data, rating=np.zeros_like(data.rating))
    assert (assign_parts(data, seed=1) == assign_parts(changed, seed=1)).all()
    assert (assign_parts(data, seed=1) != assign_parts(data, seed=2)).any()


def test_given_sets_are_kept_and_never_overlap():
    data = gr.load(ROWS[:90], valid=ROWS[80:95], test=ROWS[92:] + ROWS[:1])
    train, valid, test = map(ratings_of, gr.split(data))
    assert (train, valid, test) == (ROWS[1:80], ROWS[80:92], ROWS[92:] + ROWS[:1])
    assert data.dropped == {"ratings_also_held_out": 14}


def test_one_given_set():
    train, valid, test = gr.split(gr.load(ROWS[:80], test=ROWS[80:]))
    assert (len(train), len(valid), ratings_of(test)) == (72, 8, ROWS[80:])
    assert list(map(len, gr.split(gr.load(ROWS[:80], valid=ROWS[80:])))) == [80, 20, 0]
    with pytest.raises(gr.InputError, match="nothing is left to train on"):
        gr.load(ROWS, test=ROWS)


@pytest.mark.parametrize(
    ("count", "ratio", "message"),
    [(4, 0.8, "too few"), (4, 0.01, "too few"), (99, 80, "at most 1"), (99, np.nan, "above 0")],
)
def test_impossible_splits(count, ratio, message):
    with pytest.raises(gr.InputError, match=message):
        gr.split(gr.load(ROWS[:count]), ratio)
