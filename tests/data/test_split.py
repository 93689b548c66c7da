from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax.cli.main import main
from graphrec_jax.data.split import assign_parts
from tests.data.views import links_of, ratings_of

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


def timed(times):
    return pd.DataFrame(ROWS[: len(times)], columns=["user", "item", "rating"]).assign(time=times)


SHUFFLED = timed(np.random.default_rng(0).permutation(100))


def seconds(part):
    return sorted(part.time.astype("datetime64[s]").astype(int).tolist())


def test_a_split_by_time_hides_later_ratings_and_links():
    trust = pd.DataFrame({"from": 1, "to": [2, 3, 4, 5], "time": [0, 59, 60, None]})
    data = gr.load(SHUFFLED, trust=trust)
    parts = gr.split(data, 0.6, by="time")
    assert list(map(seconds, parts)) == [[*range(60)], [*range(60, 80)], [*range(80, 100)]]
    assert links_of(parts[0]) == [(1, 2), (1, 3), (1, 5)]
    assert parts[0].dropped == {"links_after_the_cut": 1}
    assert len(gr.split(data, by="last")[0].truster) == 4


@given(st.lists(st.integers(0, 5), min_size=10, max_size=40).filter(lambda t: len(set(t)) > 2))
def test_a_moment_is_in_one_part_and_no_part_is_empty(times):
    train, valid, test = map(seconds, gr.split(gr.load(timed(times)), by="time"))
    assert train[-1] < valid[0] <= valid[-1] < test[0]
    assert train + valid + test == sorted(times)


@given(st.lists(st.integers(0, 5), max_size=30))
def test_each_users_last_ratings_are_held_out(times):
    frame = timed([9, 8, 7, *times])
    expected = [], [], []
    for _, rows in frame.groupby("user"):
        rows = [row[:3] for row in sorted(map(tuple, rows.values), key=lambda row: row[3])]
        for part in (2, 1):
            expected[part].extend([rows.pop()] if len(rows) > 1 else [])
        expected[0].extend(rows)
    found = map(ratings_of, gr.split(gr.load(frame), by="last"))
    assert list(map(sorted, found)) == list(map(sorted, expected))


def test_with_a_test_set_the_latest_ratings_validate():
    data = gr.load(SHUFFLED, test=[(0, 99, 1)])
    assert seconds(gr.split(data, by="time")[1]) == [*range(90, 100)]
    assert seconds(gr.split(data, by="last")[1]) == sorted(SHUFFLED.groupby("user")["time"].max())


@pytest.mark.parametrize("by", ["time", "last"])
@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        ({"source": ROWS}, "the data has none"),
        ({"source": timed([7] * 20)}, "the same one"),
        ({"source": timed([1, None] * 10)}, "10 of 20 ratings have none"),
        ({"source": timed(["01/02/2024", "03/02/2024"] * 10)}, "the day or the month"),
        ({"source": timed(["2024-01-01", "soon"] * 10)}, "row 2: 'soon' is not a time"),
        ({"source": SHUFFLED, "valid": ROWS[:5]}, "comes with its validation set"),
    ],
)
def test_times_that_cannot_split(reading, cause, by):
    data = gr.load(**reading)
    for ratio in (0.8, 1):
        with pytest.raises(gr.InputError, match=cause):
            gr.split(data, ratio, by=by)


def test_late_links_are_hidden_whenever_anything_is_held_out():
    links = pd.DataFrame({"truster": [0, 0], "trustee": [1, 2], "time": [99, 100]})
    data = gr.load(SHUFFLED, trust=links, test=[(0, 99, 1)])
    assert gr.split(data, 1, by="time")[0].links_frame()["trustee"].tolist() == [1]
    assert len(gr.split(gr.load(SHUFFLED, trust=links), 1, by="time")[0].truster) == 2


@pytest.mark.parametrize(("start", "link_time"), [(10**9, 2024), (0, "2024-01-31")])
def test_links_and_ratings_need_one_kind_of_time(start, link_time):
    links = pd.DataFrame({"truster": [0], "trustee": [1], "time": [link_time]})
    data = gr.load(SHUFFLED.assign(time=SHUFFLED["time"] + start), trust=links)
    with pytest.raises(gr.InputError, match="not of one kind"):
        gr.split(data, by="time")


def test_a_run_split_by_time(write, tmp_path):
    path, run = write(SHUFFLED.to_csv()), str(tmp_path / "run")
    assert main(["train", path, "--model", "mean", "--split", "time", "--out", run]) == 0
    model = gr.Recommender.load(run)
    assert seconds(model.data.parts[2]) == [*range(90, 100)]
    older = SHUFFLED.assign(rating=2, time=SHUFFLED["time"] - 1)
    assert ratings_of(model.add(older).data) == ROWS
    assert main(["tune", write(SHUFFLED.assign(time=7).to_csv()), "--split", "last"]) == 2


@pytest.mark.parametrize("learn", [gr.fit, gr.tune])
def test_equal_ratings_are_not_learned(learn):
    with pytest.raises(gr.InputError, match="every rating is 1"):
        learn(gr.load(SHUFFLED.assign(rating=1)), task="rating")


def test_by_default_equal_ratings_train_lists_alone():
    model = gr.fit(gr.load(SHUFFLED.assign(rating=1)))
    assert (model.settings.task, model.report.test) == ("ranking", None)
