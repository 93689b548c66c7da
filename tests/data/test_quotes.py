"""Quotes inside an id, however the exporter wrote them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax.data.load import read_ids
from tests.data.views import ratings_of


def items_of(text):
    return [item for _, item, _ in ratings_of(gr.load(io.StringIO(text)))]


@pytest.mark.parametrize("separator", ",;\t| ")
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"a\"b"', 'a"b'),
        (r'"\"a\""', '"a"'),
        (r'"5\"/ black"', '5"/ black'),
        (r'"a\\\"b\\"', 'a\\"b\\'),
        (r'"C:\dir\"', "C:\\dir\\"),
        (r'"a\""b"', r"a\"b"),
        ('"Heroes"live', '"Heroes"live'),
        ('"a"b"', '"a"b"'),
    ],
)
def test_an_id_keeps_its_quotes(separator, written, meant):
    text = f"user/item/rating\n1/{written}/3\n2/plain/4\n".replace("/", separator)
    assert items_of(text) == [meant.replace("/", separator), "plain"]


@given(st.lists(st.text('a"\\, ').map("x{}".format).map(str.strip), unique=True), st.booleans())
def test_both_ways_of_escaping_come_back(items, doubled):
    items = [*items, 'say "hi" now']
    text = io.StringIO()
    style = {} if doubled else {"doublequote": False, "escapechar": "\\"}
    rows = [("user", "item", "rating"), *((1, item, 3) for item in items)]
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, **style).writerows(rows)
    assert items_of(text.getvalue()) == items


def test_escapes_in_a_review_shift_no_column():
    text = 'user,review,item,rating\n1,"a \\"gem\\", truly\\\nso",x,3\n2,"",y,4\n'
    assert items_of(text) == ["x", "y"]


def test_a_list_of_ids_is_unescaped_too():
    assert read_ids(io.StringIO('item\n"a\\"b"\nc\n')).tolist() == ['a"b', "c"]


@pytest.mark.parametrize("written", [r"a\"b", r'"a\\b"'])
def test_a_backslash_that_may_be_an_escape_is_kept_and_told(caplog, written):
    assert items_of(f"1,{written},3\n") == [written.strip('"')]
    assert "line 1: the item" in caplog.text
    assert "keeps its backslashes" in caplog.text
