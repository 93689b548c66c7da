import json

import numpy as np
import pytest

import graphrec_jax as gr
from benchmarks import centrality_networkx as peer
from graphrec_jax.cli import centrality as command
from graphrec_jax.cli.main import main
from graphrec_jax.models.centrality import protocol
from graphrec_jax.models.centrality.histories import Histories
from tests.centrality.build import dataset, random_dataset


@pytest.fixture(autouse=True)
def no_compilation_cache(monkeypatch):
    monkeypatch.setattr(command, "start_jax", lambda _: None)


@pytest.fixture
def files(tmp_path):
    ratings, factors = tmp_path / "r.csv", tmp_path / "f.csv"
    rows = [f"u{user},i{item},{1 + item % 2 * 4}" for user in range(6) for item in range(20)]
    ratings.write_text("\n".join(["user,item,rating", *rows]))
    factors.write_text("\n".join(["item,factor", *(f"i{i},g{i % 2}" for i in range(20))]))
    return [str(ratings), "--factors", str(factors)]


def test_each_user_is_split_once_in_each_repeat():
    data = random_dataset(0, [0, 1, 2, 5, 13, 30])
    whole = {len(ratings): ratings for ratings in peer.each_user(Histories.of(data))}
    [(repeat, train, test)] = protocol.draw_trials(data, None, 2, 0)
    splits = []
    for known, held in zip(peer.each_user(train), peer.each_user(test), strict=True):
        assert known | held == whole[len(known) + len(held)]
        splits.append((len(known), len(held)))
    for number in range(2):
        drawn = sorted(np.array(splits)[repeat == number].tolist())
        assert drawn == [[1, 1], [4, 1], [10, 3], [24, 6]]


def test_every_rating_is_as_likely_to_be_held_out():
    data = dataset([dict.fromkeys(range(10), 3)], ["a"] * 10)
    [(_, _, test)] = protocol.draw_trials(data, 1, 5000, 0)
    assert np.bincount(test.item) / 5000 == pytest.approx(0.2, abs=0.025)


@pytest.mark.parametrize("batch", [2**21, 100])
def test_the_metrics_equal_networkx(monkeypatch, batch):
    monkeypatch.setattr(protocol, "_BATCH_RATINGS", batch)
    data = random_dataset(0, [2, 6, 15, 35] * 5)
    result, expected = protocol.evaluate(data, 12, 3, 7), peer.run_networkx(data, 12, 3, 7)
    assert result.vote == pytest.approx((expected["mae"], expected["rmse"]))
    assert (result.users, result.repeats) == (12, 3)
    assert protocol.evaluate(data, 12, 3, 8).vote != result.vote


def test_fallbacks_are_scored_and_counted():
    result = protocol.evaluate(dataset([{0: 1, 1: 4}], ["a", "b"]), repeats=2)
    assert result.vote == result.weighted_mean == result.user_mean == (3, 3)
    assert result.fallbacks == result.predictions == 2


def test_the_command(files, capsys):
    assert main(["centrality", *files, "--users", "all", "--repeats", "2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [result[key] for key in ("mae", "rmse", "users", "repeats")] == [0, 0, 6, 2]
    assert result["user_mean"]["mae"] >= 2
    assert set(result["seconds"]) == {"load", "compile", "compute", "total"}
    assert main(["centrality", *files]) == 0
    printed = capsys.readouterr()
    assert "Centrality-weighted mean" in printed.out
    assert "Only 6 users" in printed.err


@pytest.mark.parametrize("option", ["--users=0", "--repeats=0", "--seed=-1"])
def test_a_bad_option_is_refused(files, capsys, option):
    assert main(["centrality", *files, option]) == 2
    assert option[2:].split("=")[0] in capsys.readouterr().err


def test_data_with_no_factors_says_how_to_give_them(files, capsys):
    assert main(["centrality", files[0]]) == 2
    assert "--factors FILE" in capsys.readouterr().err


def test_users_with_one_rating_cannot_be_split():
    with pytest.raises(gr.InputError, match="two ratings"):
        protocol.evaluate(dataset([{0: 1}], ["a"]))


def test_the_papers_result_on_ml_1m(real_data):
    data = gr.load(real_data / "ml-1m-no-timestamps.zip")
    mae, rmse = protocol.evaluate(data).vote
    assert mae == pytest.approx(0.8586, abs=0.02)
    assert rmse == pytest.approx(1.162, abs=0.025)
    assert peer.run_networkx(data, 100, 1, 0)["equal_on_connected"] >= 0.99
