import json
import subprocess
import sys
from dataclasses import replace
from types import ModuleType

import flax.linen as nn
import jax
import numpy as np
import optax
import pandas as pd
import pytest
from scipy import stats

import graphrec_jax as gr
from graphrec_jax.bench.compare import scores
from graphrec_jax.bench.compare.cells import Experiment, Results, Row
from graphrec_jax.bench.compare.definition import definition
from graphrec_jax.bench.compare.summary import interval, summarise
from graphrec_jax.cli.main import main
from tests.serving.own import Levels
from tests.serving.shared import DATA

FIXED = replace(DATA, time=np.arange(len(DATA)).astype("datetime64[s]").astype("datetime64[ns]"))
VOTE = {"model": "centrality", "task": "rating"}
CHEAP = {"vote": VOTE, "mean": VOTE | {"centrality_rule": "mean"}}


@pytest.fixture
def fitted(monkeypatch):
    """Each model that is trained, in order."""
    models = []

    def fit(data, **chosen):
        models.append(gr.fit(data, **chosen))
        return models[-1]

    monkeypatch.setattr(scores, "fit", fit)
    return models


def test_the_table_holds_the_scores_of_real_fits_on_shared_splits(fitted):
    table = gr.compare(DATA, CHEAP, seeds=2, seed=5).set_index(["group", "model"])
    assert [model.settings.seed for model in fitted] == [5, 5, 6, 6]
    assert (fitted[0].data.part == fitted[1].data.part).all()
    assert (fitted[0].data.part != fitted[2].data.part).any()

    row, (first, own) = table.loc["all", "mean"], (fitted[0::2], fitted[1::2])
    ours, theirs = (np.array([m.report.test.rmse for m in side]) for side in (own, first))
    expected = [ours.mean(), ours.std(ddof=1), (ours - theirs).mean(), (ours / theirs).mean()]
    assert row[["rmse", "rmse_std", "rmse_diff", "rmse_ratio"]].tolist() == pytest.approx(expected)
    assert row["rmse_low"] < row["rmse_diff"] < row["rmse_high"]
    assert row["mae"] == pytest.approx(np.mean([m.report.test.mae for m in own]))
    for name in ("median_mae", "log_loss", "calibration_error"):
        assert row[name] == pytest.approx(np.mean([m.report.distribution[name] for m in own]))

    def on_cold_items(model):
        train, _, test = (part.to_frame() for part in model.data.parts)
        cold = test[~test["item"].isin(train["item"])]
        return gr.rmse(model.predict(cold["user"], cold["item"]), cold["rating"])

    found = table.loc[("cold items", "mean"), "rmse"]
    assert found == pytest.approx(np.mean([on_cold_items(model) for model in own]))


def test_your_own_module_is_a_row(fitted):
    table = gr.compare({"mine": DATA}, [VOTE, Levels()], seeds=1, steps=2, task="rating")
    assert table["model"][:2].tolist() == ["centrality:task=rating", "Levels()"]
    assert table["rmse"][1] == pytest.approx(fitted[1].report.test.rmse)


def test_data_with_no_ratings_is_compared_on_its_lists(fitted):
    table = gr.compare(gr.load(DATA.to_frame()[["user", "item"]]), seeds=1)
    assert table["model"][:2].tolist() == ["popular", "graphrec"]
    assert "rmse" not in table
    row, reported = table.iloc[1], fitted[1].report.ranking
    for name in ("ndcg", "recall", "hit_rate", "coverage", "users"):
        assert row[name] == pytest.approx(reported[name])
    assert row["ndcg_diff"] == pytest.approx(reported["ndcg"] - reported["popular"]["ndcg"])
    assert row["ndcg_low"] < row["ndcg_diff"] < row["ndcg_high"]


def test_over_seeds_alone_the_interval_is_the_paired_t_tests():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 4))
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    assert interval((ours - theirs)[:, None]) == pytest.approx(expected)


def test_on_one_test_set_the_interval_covers_the_truth_nineteen_times_in_twenty():
    """Each user's ratings share some luck, and all seeds give the same result."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        user = rng.integers(300, size=2000)
        change = 0.3 + rng.normal(size=300)[user] + rng.normal(size=2000)
        low, high = interval(np.stack([scores.means(change, user)] * 3))
        covered.append(low < 0.3 < high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)


def test_a_few_users_get_students_interval_over_them_and_one_user_gets_none():
    change = np.array([0.1, 0.5, -0.2])
    found = interval(np.stack([scores.means(change, np.arange(3))] * 2))
    assert found == pytest.approx(stats.ttest_1samp(change, 0).confidence_interval())
    assert np.isnan(interval(np.stack([scores.means(change, np.zeros(3, int))] * 2))).all()


def test_it_resumes_and_runs_again_only_what_is_stale(fitted, monkeypatch, tmp_path):
    def compare(data=FIXED, **more):
        before = len(fitted)
        table = gr.compare(data, CHEAP, out=tmp_path, **{"split": "time", "seeds": 1} | more)
        return table, len(fitted) - before

    table, runs = compare()
    assert runs == 2
    again, runs = compare()
    assert runs == 0
    pd.testing.assert_frame_equal(again, table)
    assert compare(seeds=2)[1] == 2
    saved = min(tmp_path.glob("cells/*"))
    saved.write_text(saved.read_text()[:40])
    assert compare(seeds=2)[1] == 1
    assert compare(split="last")[1] == compare(patience=7)[1] == 2
    assert compare(replace(FIXED, time=FIXED.time[::-1]))[1] == 2


SOURCE = """
WIDTH, TABLE, KEY = 16, np.zeros(2000), jax.random.key(0)
@jax.jit
def helper(x): return x * 2
class Tower(nn.Module):
    def __call__(self, x): return nn.Dense(WIDTH)(x) + TABLE[0] + KEY
class Huber:
    def __init__(self, delta): self.delta = delta
    def __call__(self, x, y): return optax.huber_loss(x, y, delta=self.delta)
class Mine(Levels):
    slope = 0.5
    @staticmethod
    def fixed(x): return x + 3
    @property
    def size(self): return 4
    def terms(self, u, i): return [Tower()(x) for x in u.data], (lambda: helper(i))(), shared.NAME
data = 'unread'
whole = Mine(width=6), Huber(7.0), optax.adam(0.1, b1=0.8)
"""


def defined(source, name="a"):
    shared = ModuleType("shared")
    shared.NAME = name
    names = {"np": np, "jax": jax, "nn": nn, "optax": optax, "Levels": Levels, "shared": shared}
    exec(source, names := names | {"__name__": "notebook"})
    return definition(names["whole"])


def test_each_edit_that_a_model_can_read_changes_its_definition():
    first = defined(SOURCE)
    edits = {"16": "17", "key(0)": "key(1)", "x * 2": "x / 2", "nn.Dense": "nn.Conv"}
    edits |= {"np.zeros(2000)": "np.eye(2000)[1000]", "0.5": "0.6", "+ 3": "- 3", "n 4": "n 5"}
    edits |= {"=6": "=5", "7.0": "8.0", "0.1": "0.2", "0.8": "0.7", "huber_loss": "l2_loss"}
    assert [old for old, new in edits.items() if defined(SOURCE.replace(old, new)) == first] == []
    assert defined(SOURCE, "b") != first
    assert defined(SOURCE.replace("unread", "edited")) == first


def test_a_definition_is_the_same_in_another_process():
    code = "from tests.bench.test_compare import *; print(defined(SOURCE))"
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True) == f"{defined(SOURCE)}\n"
    )


def test_a_loss_that_keeps_state_has_its_own_row_and_keeps_it():
    class Loss:
        def __init__(self, power):
            self.power, self.calls = power, 0

        def __call__(self, predictions, ratings):
            self.calls += 1
            return abs(predictions - ratings) ** self.power

    def run(data, loss, **_):
        return {"all": {"mae": [loss(3, 1)]}}

    rows = [Row(str(power), {"loss": Loss(power)}, run) for power in (1, 2)]
    experiment, results = Experiment("", DATA, rows), Results(None)
    for cell in results.missing([experiment], range(2)):
        results.run(cell)
    table = summarise(experiment, range(2), results)
    assert table[["seeds", "mae"]].to_numpy().tolist() == [[2, 2], [2, 4]]


def test_labels_stay_text_in_every_form(tmp_path):
    label = r"=a|*b*_$\c{%"
    table = gr.compare({"$\\d$": DATA}, {label: VOTE}, seeds=1, out=tmp_path)
    assert r"| =a\|\*b\*\_\$\\c{% | " in (tmp_path / "comparison.md").read_text()
    assert r"=a$|${*}b{*}\_\$\textbackslash{}c\{\% & " in (tmp_path / "comparison.tex").read_text()
    saved = pd.read_csv(tmp_path / "comparison.csv")
    assert set(saved["model"]) == {f"'{label}"}
    np.testing.assert_allclose(saved["rmse"], table["rmse"])
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_gives_a_value_for_each_seed(fitted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.to_frame().to_csv("a.csv", index=False)
    pd.DataFrame({"item": DATA.items.labels, "genre": ["x", "y"] * 300}).to_csv(
        "g.csv", index=False
    )
    words = [
        "compare",
        "a.csv",
        "--factors",
        "g.csv",
        "--task=rating",
        "--models",
        "centrality",
        "centrality:centrality-rule=mean,dropout=.5,social=false",
    ]
    assert main([*words, "--seeds", "2", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [(row["data"], row["model"]) for row in rows] == [("a.csv", name) for name in words[6:]]
    settings = fitted[1].settings
    assert (settings.centrality_rule, settings.dropout, settings.social) == ("mean", 0.5, False)
    assert rows[1]["rmse"] == pytest.approx([model.report.test.rmse for model in fitted[1::2]])

    assert main([*words, "--minutes", "0"]) == 0
    printed = capsys.readouterr()
    assert f"{np.mean(rows[1]['rmse']):.4f}" in printed.out
    assert "2 runs are left" in printed.err


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"models": ["biases", "nope"]}, "must be one of"),
        ({"models": ["biases", "biases"]}, "label of its own"),
        ({"models": []}, "needs data and models"),
        ({"models": {"a": {"seed": 1}}}, "share their seeds"),
        ({"model": "biases"}, "--models"),
        ({"seeds": 0}, "at least 1"),
        ({"train_ratio": 1}, "no test ratings"),
        ({"split": "time"}, "needs times"),
    ],
)
def test_faults_are_refused_before_anything_trains(fitted, given, cause):
    with pytest.raises(gr.InputError, match=cause):
        gr.compare(DATA, **given)
    assert not fitted
