"""The files that a trained model is asked about."""

import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax.data.load import read_ids, read_pairs


@pytest.mark.parametrize(
    "text",
    [
        "ghost,007\n1,2\n1,2\n",
        "Item;User\n007;ghost\n\n2;1\n2;1\n",
        "ghost,007,\n1,2,4\n1,2,n/a\n",
        "user,item,rating,time\nghost,007,,\n1,2,,\n1,2,,\n",
    ],
)
def test_pairs_keep_every_row_in_order(write, text):
    pairs = read_pairs(write(text))
    assert pairs.to_dict("list") == {"user": ["ghost", "1", "1"], "item": ["007", "2", "2"]}


def test_pairs_with_columns_and_without_rows(write):
    assert read_pairs(write("9,9,1,2\n"), "4,3").to_numpy().tolist() == [[2, 1]]
    assert read_pairs(write("a,b\nc,d\n")).to_numpy().tolist() == [["a", "b"], ["c", "d"]]
    assert read_pairs(write("user,item\n")).shape == (0, 2)
    with pytest.raises(gr.InputError, match="empty"):
        read_pairs(write(""))
    with pytest.raises(gr.InputError, match="line 2: the item is missing"):
        read_pairs(write("1,2\n3,\n"))


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("3\r\n1\r\n\r\n3", [3, 1, 3]),
        ("Item ID\n007\n7\n", ["007", "7"]),
        ("x7\n7\n", ["x7", "7"]),
        ('Toy Story\nHeat, The\n"a ""b"""\n', ["Toy Story", "Heat, The", 'a "b"']),
        ("title,movieId\nHeat,6\n", [6]),
        (",item\n0,6\n1,5\n", [6, 5]),
        ("#sale\nb\n", ["#sale", "b"]),
        ("item\n", []),
        ("", []),
    ],
)
def test_id_lists(write, text, ids):
    assert read_ids(write(text)).tolist() == ids


def test_an_id_list_has_one_column(write):
    with pytest.raises(gr.InputError, match="one column"):
        read_ids(write("1,2\n3,4\n"))


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("alice,book\nbob,pen\n", [["alice", "book"], ["bob", "pen"]]),
        ("alice,book\n", [["alice", "book"]]),
        ("userA,book\nbob,pen\n", [["userA", "book"], ["bob", "pen"]]),
        ("user,book\nbob,pen\n", [["bob", "pen"]]),
        ("user,item\n1.0,book\n", [["1.0", "book"]]),
        ("user,item\n2.0,book\n", [[2, "book"]]),
    ],
)
def test_a_models_ids_settle_what_a_query_means(tmp_path, text, pairs):
    users = ["alice", "userA", "1", "1.0", "2"]
    known = gr.load(pd.DataFrame({"user": users, "item": "book", "rating": 1}))
    (path := tmp_path / "pairs.csv").write_text(text)
    assert read_pairs(path, known=known).to_numpy().tolist() == pairs
    path.write_text("book\npen\n")
    assert read_ids(path, known=known.items).tolist() == ["book", "pen"]
