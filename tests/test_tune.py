import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrec_jax as gr
from graphrec_jax.cli.main import main
from graphrec_jax.data.dataset import TEST
from graphrec_jax.data.split import assign_parts
from graphrec_jax.data.synthetic import generate
from graphrec_jax.train.step import train_until
from graphrec_jax.train.tuning import Trial, climb

DATA = generate(users=150, items=80, ratings=3000)
FIXED = {"model": "mf", "features": 4, "max_steps": 50}


@pytest.fixture
def ratings(tmp_path):
    DATA.to_frame().to_csv(tmp_path / "ratings.csv", index=False)
    return str(tmp_path / "ratings.csv")


@given(st.floats(1e-3, 1e3), st.sampled_from([8, 16, 64, 256]))
def test_the_search_finds_a_bowls_lowest_point_and_repeats_nothing(penalty, features):
    def attempt(values, _):
        gaps = (values["table_penalty"] / penalty, values["features"] / features)
        return Trial(values, sum(math.log2(gap) ** 2 for gap in gaps), 1, 0.0)

    trials = list(climb({"table_penalty": 15.0, "features": 16}, attempt))
    best = min(trials, key=lambda trial: trial.rmse).values
    assert best["features"] == features
    assert abs(math.log2(best["table_penalty"] / penalty)) <= 0.2501
    distinct = {(f"{t.values['table_penalty']:.4g}", t.values["features"]) for t in trials}
    assert len(distinct) == len(trials)


def test_test_ratings_change_nothing_and_trials_share_one_program():
    before = train_until._jitted()._cache_size()
    result = gr.tune(DATA, trials=5, **FIXED)
    assert train_until._jitted()._cache_size() - before <= 1
    assert len(result.trials) == 5
    assert result.best.rmse < result.trials[0].rmse

    rating = np.where(assign_parts(DATA) == TEST, 6 - DATA.rating, DATA.rating)
    other = gr.tune(replace(DATA, rating=rating), trials=5, **FIXED)
    assert [trial[:2] for trial in other.trials] == [trial[:2] for trial in result.trials]


def test_diverging_in_every_trial_is_an_error():
    with pytest.raises(gr.TrainingError, match="every trial"):
        gr.tune(DATA, trials=2, table_learning_rate=1e30, **FIXED)


def test_train_repeats_the_best_trial_from_the_file(ratings, tmp_path, capsys):
    def run(*words):
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    file = str(tmp_path / "settings.json")
    fixed = ["--model", "mf", "--features", "4", "--max-steps", "50", "--seed", "3"]
    tuned = run("tune", ratings, *fixed, "--trials", "4", "-o", file)
    assert run("train", ratings, "--settings", file)["validation"]["rmse"] == pytest.approx(
        tuned["rmse"], rel=1e-6
    )
    assert run("train", ratings, "--settings", file, "--max-steps", "7")["steps"] == 7


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--model", "biases"], "nothing to tune"),
        (["--steps", "5"], "max_steps"),
        (["--trials", "0"], "at least 1"),
        (["--train-ratio", "1"], "needs validation"),
    ],
)
def test_a_search_that_cannot_work_is_refused(ratings, capsys, words, cause):
    assert main(["tune", ratings, *words]) == 2
    assert cause in capsys.readouterr().err


def test_an_existing_file_is_not_replaced(ratings, capsys):
    assert main(["tune", ratings, "-o", ratings]) == 2
    assert "new file" in capsys.readouterr().err
    assert len(gr.load(ratings)) == len(DATA)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("{", "line 1"),
        ("[1]", "one JSON object"),
        ('{"rate": 1}', "unknown setting rate"),
        ('{"dropout": "high"}', "dropout must be"),
        ('{"learning_rate": NaN}', "learning_rate must be"),
    ],
)
def test_a_bad_settings_file_is_named_with_the_cause(ratings, tmp_path, capsys, text, cause):
    file = tmp_path / "settings.json"
    if text is not None:
        file.write_text(text)
    assert main(["train", ratings, "--settings", str(file)]) == 2
    message = capsys.readouterr().err
    assert "settings.json" in message
    assert cause in message
