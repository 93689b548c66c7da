"""Times are kept, and decide between an old row and a new one."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax.runs.stored_data import read_data, write_data
from tests.data.views import links_of, ratings_of

DAYS = pd.to_datetime(["2021-03-04", "2021-03-25", "2022-12-01"]).as_unit("ns")
FORMS = ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%Y/%m/%d", "%b %d, %Y"]
FORMS += ["%d-%b-%y", "%m/%d/%Y %I:%M %p", "%a %b %d %H:%M:%S +0000 %Y", "%d/%m/%y %H:%M:%S.%f"]
COLUMNS = {form: DAYS.strftime(form) for form in FORMS} | {
    "day numbers": (DAYS - pd.Timestamp("1899-12-30")).days,
    "typed": DAYS,
    "days": DAYS.date,
    "zoned": DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "seconds": DAYS.asi8 // 10**9,
    "seconds as floats": DAYS.asi8 / 10**9,
    "milliseconds": DAYS.asi8 // 10**6,
    "nanoseconds": DAYS.asi8,
    "several forms": ["2021-03-04", "25 March 2021", "2022-12-01T01:00+01:00"],
}


def timed(rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time"])


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_times_come_back(write, column):
    frame = pd.DataFrame({"user": 1, "item": [1, 2, 3], "rating": 3, "date": column})
    for source in (frame, write(frame.to_csv())):
        assert gr.load(source).to_frame()["time"].tolist() == DAYS.tolist()


small = st.integers(0, 2)
rows = st.lists(st.tuples(small, small, small, small), min_size=1, max_size=8)


@given(rows, rows)
def test_extending_equals_loading_at_once(old, new):
    newest = {row[:2]: row for row in sorted(old + new, key=lambda row: row[3])}
    data = gr.extend(gr.load(timed(old)), timed(new))
    seconds = data.time.astype("datetime64[s]").astype(int).tolist()
    found = [(*row, second) for row, second in zip(ratings_of(data), seconds, strict=True)]
    assert sorted(found) == sorted(newest.values())
    assert sum(data.dropped.values()) == len(old + new) - len(data)


def test_old_and_new_may_write_times_differently():
    data = gr.load(timed([(1, 1, 5, 1_700_000_000)]))

    def after(time):
        return gr.extend(data, timed([(1, 1, 2, time)])).rating.tolist()

    times = "2023-11-01", "01/02/2023", "2023-12-01", None
    assert list(map(after, times)) == [[5], [5], [2], [2]]
    assert gr.extend(data, [(1, 1, 2)]).rating.tolist() == [2]
    for time, cause in (("01/12/2023", "the day or the month"), (45_000, "not of one kind")):
        with pytest.raises(gr.InputError, match=cause):
            after(time)


def test_an_older_row_withdraws_no_link():
    data = gr.load([(1, 1, 1)], trust=[(1, 2, 1, "2024-02-01"), (1, 3, 1, "2024-02-01")])
    more = gr.extend(data, trust=[(1, 2, 0, "2024-01-01"), (1, 3, 0, "2024-03-01")])
    assert links_of(more) == [(1, 2)]


def test_a_run_keeps_times():
    data = gr.load(
        timed([(1, 1, 5, 7), (2, 1, 5, None)]), trust=[(1, 2, "2024-02-01")], mutual=True
    )
    write_data(file := io.BytesIO(), gr.load(data, test=[(2, 2, 1)]), None)
    stored, _ = read_data(io.BytesIO(file.getvalue()))
    np.testing.assert_array_equal(stored.time, np.array([7, "NaT", "NaT"], "datetime64[s]"))
    assert stored.links_frame()["time"].tolist() == [pd.Timestamp("2024-02-01")] * 2


@pytest.mark.parametrize(
    ("never", "usual", "for_ever"),
    [
        ("0001-01-01 00:00:00", "2024-01-31 10:00:00", "9999-12-31 23:59:59"),
        ("0000-00-00", "2024-01-31", "9999-12-31"),
        ("1/1/0001", "1/31/2024", "12/31/9999"),
        ("01.01.0001", "31.01.2024", "31.12.9999"),
    ],
)
def test_a_databases_first_and_last_dates_settle_repeats(write, never, usual, for_ever):
    rows = f"1,1,5,{usual}\n1,1,1,{never}\n2,1,4,{for_ever}\n2,1,2,{usual}\n"
    data = gr.load(write("user,item,rating,time\n" + rows))
    assert data.rating.tolist() == [5, 4]
    assert data.to_frame()["time"].dt.year.tolist() == [2024, 2261]
