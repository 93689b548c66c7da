import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import graphrec_jax as gr
from graphrec_jax.cli.main import main
from graphrec_jax.data.synthetic import generate
from graphrec_jax.metrics import calibration_error, log_losses
from graphrec_jax.models.distribution import Distribution, calibrate
from tests.runs.test_stored import opened
from tests.serving.shared import DATA, trained

PAIRS = generate(users=400, items=300, ratings=30_000)
TINY = generate(users=12, items=10, ratings=50)


def on_test(rating, mean, data=PAIRS):
    """The distribution around `mean`, its probabilities, and the rows of the test ratings."""
    part = np.arange(len(data), dtype=np.int8) % 3
    train, valid, test = replace(data, rating=np.float32(rating), part=part).parts
    found = Distribution(train, calibrate(train, valid, mean[part == 1]))
    return found, found.probabilities(test.user_index, test.item_index, mean[part == 2]), part == 2


def test_it_learns_each_users_habits_and_is_calibrated():
    """Half of the users give only the ends of the scale."""
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.2, 0.8, len(PAIRS))
    blunt = PAIRS.user_index % 2 == 0
    rating = 1 + np.where(blunt, 4 * rng.binomial(1, chance), rng.binomial(4, chance))
    found, p, rows = on_test(rating, 1 + 4 * chance)
    np.testing.assert_allclose(p @ found.levels, 1 + 4 * chance[rows], atol=1e-4)
    assert p[blunt[rows], 1:4].sum(1).mean() < 0.1
    assert p[~blunt[rows], 1:4].sum(1).mean() > 0.7
    assert calibration_error(p, rating[rows] - 1) < 0.02
    error = abs(found.quantile(p) - rating[rows]).mean()
    assert error < 0.92 * abs(1 + 4 * chance - rating)[rows].mean()


def test_a_model_that_is_too_bold_is_still_calibrated():
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.3, 0.7, len(PAIRS))
    rating = rng.binomial(4, chance)
    _, p, rows = on_test(rating, np.where(chance > 0.5, 4.0, 0.0))
    assert calibration_error(p, rating[rows]) < 0.01


@pytest.mark.parametrize("share", [0.05, 0.5, 0.9])
def test_a_continuous_scale_gets_the_true_quantiles(share):
    mean, noise = np.random.default_rng(0).normal(0, [[5], [10]], (2, len(PAIRS)))
    found, p, rows = on_test(mean + noise, mean)
    assert found.is_continuous
    assert abs(found.quantile(p, share) - norm.ppf(share, mean[rows], 10)).mean() < 0.7


@pytest.mark.parametrize("shape", [np.positive, np.exp])
def test_a_continuous_scale_is_fine_enough_for_a_good_model_and_its_extremes(shape):
    signal, noise = np.random.default_rng(0).normal(0, [[1], [0.3]], (2, len(PAIRS)))
    rating, best = shape(signal + noise), shape(signal)
    found, p, rows = on_test(rating, best)
    assert abs(found.quantile(p) - rating[rows]).mean() < 1.02 * abs(best - rating)[rows].mean()
    assert (rating[rows] > found.quantile(p, 0.95))[signal[rows] > 2].mean() < 0.12


@given(
    st.lists(st.sampled_from([-3, 0, 0.5, 1, 2, 1000]), min_size=50, max_size=50), st.integers(0)
)
def test_any_ratings_and_means_give_a_distribution_and_its_median(rating, seed):
    mean = np.random.default_rng(seed).uniform(min(rating), max(rating), 50)
    found, p, _ = on_test(rating, mean, TINY)
    assert found.levels.tolist() == sorted(set(rating[::3]))
    np.testing.assert_allclose(p.sum(1), 1, atol=1e-5)
    risk = p @ abs(found.levels[:, None] - found.levels)
    of_median = (p * abs(found.levels - found.quantile(p)[:, None])).sum(1)
    np.testing.assert_allclose(of_median, risk.min(1), rtol=1e-4, atol=1e-4)


def test_the_metrics_on_a_worked_example():
    p, level = np.array([[0.25, 0.75], [0.25, 0.75], [1, 0]]), np.array([0, 1, 0])
    np.testing.assert_allclose(log_losses(p, level), np.log([4, 4 / 3, 1]))
    assert calibration_error(p, level) == pytest.approx(2 / 3 * 0.25)


def test_the_report_scores_what_predict_gives():
    model = trained("biases")
    test = model.data.parts[2].to_frame()
    p = model.predict(test["user"], test["item"], "distribution")
    median = model.predict(test["user"], test["item"], estimate="median")
    given = p[model.levels == test[["rating"]].to_numpy()]
    for scores in (model.report.distribution, model.evaluate().distribution):
        assert scores["median_mae"] == pytest.approx(abs(median - test["rating"]).mean())
        assert scores["log_loss"] == pytest.approx(-np.log(given).mean())
    with pytest.raises(gr.InputError, match="one of mean, median, distribution"):
        model.predict(1, "i20", "mode")


def test_test_ratings_change_no_probability():
    data = trained("biases").data
    other = gr.fit(
        replace(data, rating=np.where(data.part == 2, 1, data.rating)),
        model="biases",
        task="rating",
    )
    found = (m.predict(1, DATA.items.labels, "distribution") for m in (other, trained("biases")))
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("older", [{}, {"parts": {}}])
def test_the_calibration_outlives_saving_and_adding_the_validation_ratings(older, tmp_path):
    model = replace(trained("biases"), **older)
    model.add(model.data.parts[1]).save(tmp_path)
    found = gr.Recommender.load(tmp_path).distribution.calibration["weights"]
    np.testing.assert_array_equal(found, model.distribution.calibration["weights"])


def test_the_commands_treat_the_biases_as_any_model(tmp_path, capsys):
    def run(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    DATA.to_frame().to_csv(path := tmp_path / "ratings.csv", index=False)
    result = run("train", path, "--model", "biases", "--out", tmp_path / "run")
    reference = result["references"]["biases"]["distribution"]
    assert result["distribution"] == pytest.approx(reference, abs=2e-3)
    mean, median, whole = (
        pd.DataFrame(run("predict", tmp_path / "run", path, "--estimate", name)["rows"])
        for name in ("mean", "median", "distribution")
    )
    assert list(whole) == [*mean, "p_1", "p_2", "p_3", "p_4", "p_5"]
    assert whole["prediction"].equals(mean["prediction"])
    below = whole.filter(like="p_").cumsum(axis=1) < 0.5
    assert median["prediction"].tolist() == (1 + below.sum(axis=1)).tolist()


def test_a_continuous_scale_has_quantiles_in_a_frame_and_no_levels():
    noise = np.random.default_rng(0).random(len(DATA), np.float32)
    model = gr.fit(
        replace(DATA, rating=DATA.rating + noise), model="centrality", train_ratio=1, task="rating"
    )
    quantiles = model.predict_frame([1, "who"], "i20", "distribution").filter(like="q_")
    assert (np.diff(quantiles) > 0).all()
    assert quantiles["q_50"].tolist() == model.predict([1, "who"], "i20", "median").tolist()
    with pytest.raises(gr.InputError, match="continuous"):
        model.predict(1, "i20", "distribution")


def test_a_released_run_gets_a_distribution(tmp_path):
    model = opened("format-1", tmp_path)
    test = model.data.parts[2].to_frame()
    p = model.predict(test["user"], test["item"], "distribution")
    np.testing.assert_allclose(p @ model.levels, model.predict(test["user"], test["item"]), 1e-4)
