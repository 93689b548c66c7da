import json
import statistics

import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax.bench.compare.cells import Cell
from graphrec_jax.bench.reproduce.plan import at_hand, plan
from graphrec_jax.cli.main import main
from graphrec_jax.data.synthetic import generate
from graphrec_jax.models.centrality.protocol import evaluate

OFFSETS = ("--parts", "table", "--quick", "--models", "biases", "mean")


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHREC_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def reproduce(capsys):
    def run(*words):
        assert main(["reproduce", *words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def write_ratings(seed=0):
    data = generate(users=60, items=50, ratings=700, seed=seed)
    data.to_frame().to_csv("ratings.csv", index=False)
    return "--data", "ratings.csv"


def test_tables_hold_the_mean_spread_and_paired_ratio_of_real_fits(reproduce, tmp_path):
    (table,) = reproduce(*OFFSETS, *write_ratings(), "--seeds", "2")["tables"]
    data = gr.load("ratings.csv")
    biases, mean = (
        [gr.fit(data, model=model, seed=seed, task="rating").report.test.rmse for seed in (0, 1)]
        for model in ("biases", "mean")
    )
    line = table["lines"][1]
    assert (line["label"], line["seeds"]) == ("Global mean", 2)
    spread = {"mean": statistics.mean(mean), "deviation": statistics.stdev(mean)}
    assert line["rmse"] == pytest.approx(spread)
    assert line["ratio"]["mean"] == pytest.approx((mean[0] / biases[0] + mean[1] / biases[1]) / 2)
    page = (tmp_path / "reproduction/table.md").read_text(encoding="utf-8")
    assert "{mean:.4f} ± {deviation:.4f}".format(**spread) in page
    assert (tmp_path / "reproduction/table.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("words", "seeds"), [((), 1), (("--seeds", "2"), 2)])
def test_a_quick_reproduction_plans_each_row_for_each_seed(reproduce, words, seeds):
    result = reproduce("--quick", *words, *write_ratings(), "--minutes", "0")
    assert result["runs_left"] == seeds * len(result["tables"][0]["lines"])


def test_results_of_other_data_under_the_same_name_are_not_reused(reproduce):
    reproduce(*OFFSETS, *write_ratings())
    assert reproduce(*OFFSETS, *write_ratings(seed=1), "--minutes", "0")["runs_left"] == 2


def test_the_centrality_table_is_the_protocols(reproduce, tmp_path):
    (tmp_path / "ml-1m-copy").mkdir()
    write_ratings()
    (tmp_path / "ratings.csv").rename("ml-1m-copy/ratings.csv")
    movies = pd.DataFrame({"movieId": range(1, 51), "title": "A (1999)", "genres": ["B", "C"] * 25})
    movies.to_csv("ml-1m-copy/movies.csv", index=False)
    (table,) = reproduce("centrality", "--data", "ml-1m-copy", "--seeds", "1")["tables"]
    expected = evaluate(gr.load("ml-1m-copy"))
    rules = (expected.vote, expected.weighted_mean, expected.user_mean)
    assert [line["rmse"]["mean"] for line in table["lines"]] == [rule.rmse for rule in rules]
    assert [line["published_mae"] for line in table["lines"]] == [0.8586, None, None]


def test_every_planned_row_is_a_distinct_run_with_its_published_figure(reproduce, monkeypatch):
    data = generate(users=30, items=20, ratings=100, links=50)
    monkeypatch.setattr("graphrec_jax.bench.reproduce.plan.load", lambda _: data)
    for experiment in plan(["table", "ablations", "sizes"]):
        keys = {Cell(experiment, row, 0).key for row in experiment.rows}
        assert len(keys) == len(experiment.rows)
    tables = reproduce("--parts", "table", "ablations", "--minutes", "0")["tables"]
    published = {(t["title"], x["label"]): x["published_rmse"] for t in tables for x in t["lines"]}
    title = "The GraphRec paper's table: epinions, 60%"
    assert published[title, "GraphRec, paper preset"] == 1.0878
    assert published[title, "PMF on ridge biases"] is None
    assert published["Ablations of the paper preset: ciao, 80%", "no opinions"] == 1.014
    assert published["Ablations of the paper preset: ciao, 80%", "whole model"] == 0.9794


def test_the_plot_of_sizes_is_in_order_of_size(reproduce, monkeypatch):
    drawn = []
    monkeypatch.setattr("graphrec_jax.cli.reproduce.plot", lambda x, _: drawn.append(x) or b"")
    reproduce("--parts", "sizes", *write_ratings(), "--minutes", "0")
    tables = [list(table["model"]) for _, table in drawn[0].groupby("data", sort=False)]
    assert tables == [
        ["8", "16 (the preset's)", "32", "64", "128", "256"],
        ["8", "16", "32", "64 (the preset's)", "128", "256"],
    ]


def test_rows_about_links_and_factors_are_left_out_without_them():
    (default, _) = plan(["ablations"], [write_ratings()[1]])
    labels = {row.label for row in default.rows}
    assert "no opinions" in labels
    assert not labels & {"no social graph", "mean for β", "with item factors"}


def test_equal_ratings_are_refused(tmp_path, capsys):
    rows = "".join(f"{k % 10},{k // 10},1,g{k // 10}\n" for k in range(100))
    (tmp_path / "ones.csv").write_text("user,item,rating,genre\n" + rows)
    assert main(["reproduce", "centrality", "--data", str(tmp_path / "ones.csv")]) == 2
    assert "every rating is 1" in capsys.readouterr().err


def test_only_movielens_sets_at_hand_are_used(tmp_path, capsys):
    assert main(["reproduce", "centrality"]) == 2
    assert "GRAPHREC_DATA" in capsys.readouterr().err
    for name in ("ml-100k.zip", "ml-1m-copy.zip"):
        (tmp_path / name).touch()
    assert at_hand("ml-100k", "ml-1m", "ml-10m") == ["ml-100k", str(tmp_path / "ml-1m-copy.zip")]


@pytest.mark.parametrize("words", [["--seeds", "0"], ["--minutes", "-1"], ["--out", "ratings.csv"]])
def test_bad_options_are_refused(words):
    assert main(["reproduce", *OFFSETS, *write_ratings(), *words]) == 2
