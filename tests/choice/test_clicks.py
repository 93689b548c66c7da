"""Data with no ratings, from its files to every command."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import graphrec_jax as gr
from graphrec_jax.cli import opening, train
from graphrec_jax.cli.main import main
from tests.choice.shared import CLICKS, LINKS, fitted

ONCE = [[1, 10, 1], [2, 11, 1]]


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("user,item\n1,10\n2,11\n", None, ONCE),
        ("item_id\tuser_id\n10\t1\n11\t2\n", None, ONCE),
        ("who;what\n1;10\n2;11\n", None, ONCE),
        (",user,item\n0,1,10\n1,2,11\n", None, ONCE),
        ("a,b,c\n978300760,1,10\n978300761,2,11\n", "b,c,a", ONCE),
        ("1 10\n2 11\n", None, ONCE),
        ("ann,Up\nbob,The Fly\n", None, [["ann", "Up", 1], ["bob", "The Fly", 1]]),
        ("user,item\nann,Up\nbob,Jaws\n", None, [["ann", "Up", 1], ["bob", "Jaws", 1]]),
        ("1,10,978300760\n2,11,978300761\n", None, ONCE),
        ("user,item,timestamp\n1,10,1\n2,11,2\n1,10,3\n", None, [[2, 11, 1], [1, 10, 2]]),
        ("user,item,plays\n1,10,2\n1,10,5\n2,11,0\n", None, [[1, 10, 7]]),
        ("date,quantity,sku,customer\n2024-01-31,3,10,1\n", None, [[1, 10, 3]]),
        ("user,item,rating\n1,10,5\n2,11,2\n", "user,item", ONCE),
        ("a,b,c\nbuy,10,1\nview,11,2\n", "3,2", ONCE),
    ],
)
def test_choices_are_read_as_people_save_them(text, columns, rows):
    data = gr.load(io.BytesIO(text.encode()), columns=columns)
    assert not data.has_ratings
    assert data.to_frame()[["user", "item", "count"]].to_numpy().tolist() == rows
    assert (data.time is not None) == any(word in text for word in ("time", "date", "9783"))


def test_a_code_for_no_value_leaves_counts_as_counts():
    data = gr.load(io.BytesIO(b"user,item,plays\n1,10,2\n1,11,NA\n2,11,0\n2,10,7\n"), missing="NA")
    assert (data.has_ratings, data.rating.tolist(), data.dropped) == (
        False,
        [2, 7],
        {"not_rated": 2},
    )


def test_a_long_tail_under_no_telling_name_is_a_count(caplog):
    plays = np.arange(1, 60) ** 6 // 10**6 + 1
    plays[:30] = 1
    frame = pd.DataFrame({"userID": np.arange(59) % 7, "artistID": range(59), "weight": plays})
    matrix = sparse.coo_array((plays, (frame["userID"], frame["artistID"])))
    for source in frame, matrix:
        caplog.clear()
        assert not gr.load(source).has_ratings
        assert "column 3 is read as a count" in caplog.text
        assert gr.load(source).rating.tolist() == plays.tolist()
    assert gr.load(frame, columns="1,2,3").has_ratings
    assert gr.load(frame.assign(weight=plays % 5)).has_ratings
    with pytest.raises(gr.InputError, match="name the user and the item alone"):
        gr.load(frame.rename(columns={"weight": "price"}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,count\n1,10,2\n1,11,-1\n", "line 3: the count is below 0"),
        ("user,item,count\n1,10,0\n", "nothing was chosen"),
        ("user,item,event,price\n1,10,buy,3\n", "name the user and the item alone"),
        ("user,item,liked\n1,10,no\n2,10,yes\n", "the rating 'no'.*--columns USER,ITEM$"),
        ("user,item,plays\n1,10,3\n2,10,1.200\n", "line 3: the count '1.200' may have"),
        ("user,item,event\n1,10,view\n2,10,buy\n", "name the user and the item alone"),
        ("user,item,order_id\n1,10,4\n2,10,5\n", "name the user and the item alone"),
        ("user,item,value\n1,10,\n2,10,\n", "too few columns"),
        ("".join(f"{100 + n},{n % 9 / 2}\n" for n in range(40)), "too few columns"),
    ],
)
def test_a_doubtful_column_is_never_passed_over(text, message):
    with pytest.raises(gr.InputError, match=message):
        gr.load(io.BytesIO(text.encode()))


def test_clicks_go_through_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for module in (opening, train):
        monkeypatch.setattr(module, "start_jax", lambda _: None)
    CLICKS.to_csv("clicks.csv", index=False)
    LINKS.to_csv("links.csv", index=False)

    def run(line):
        assert main(line.split()) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in line else out

    assert run("inspect clicks.csv --json")["has_ratings"] is False
    assert "most popular" in run("train clicks.csv --trust links.csv --out run")
    result = run("train clicks.csv --trust links.csv --out run --resume --json")
    assert (result["test"], result["ranking"]) == (None, fitted().report.ranking)
    assert run("evaluate run --json")["ranking"] == result["ranking"]
    assert "1-5 ratings" in run("evaluate run clicks.csv")
    header, first, *_ = run("recommend run --user 5").splitlines()
    _, _, item, prediction, score = first.split(",")
    assert (header, prediction) == ("user,rank,item,prediction,score", "")
    found = run(f"explain run --user 5 --item {item} --json")
    assert found["score"] == pytest.approx(float(score), abs=1e-4)
    assert "adds to the score" in run(f"explain run --user 5 --item {item}")
    assert run("predict run clicks.csv --json")["rows"][0]["prediction"] is None
    assert run("similar run --item 0 -n 2").startswith("query,rank,neighbour,similarity\n0,1,")
    run("similar run --user 0 --user 1 -o similar.xlsx")
    run("recommend run --user 0 -o lists.xlsx")
    assert pd.read_excel("similar.xlsx", engine="openpyxl").shape == (20, 4)
    assert pd.read_excel("lists.xlsx", engine="openpyxl")["prediction"].isna().all()
