import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from graphrec_jax.models.centrality import blocks, runner
from graphrec_jax.models.centrality.graphs import Graphs
from graphrec_jax.models.centrality.histories import Histories, item_factors
from graphrec_jax.models.centrality.profiles import Profiles
from graphrec_jax.models.centrality.ties import DOUBT
from tests.centrality.build import dataset, networkx_grid, random_dataset


def profiles_of(data, **options):
    return Profiles(Histories.of(data), item_factors(data), **options)


def grid(data, profiles=None):
    """The votes and the weighted means, each `[users, items]`."""
    user, item = np.indices((len(data.users), len(data.items))).reshape(2, -1)
    rated, _ = (profiles or profiles_of(data)).rate(user, item, "vote", "mean")
    return [ratings.reshape(len(data.users), -1) for ratings in rated]


def test_a_worked_example_of_both_votes():
    # BᵀB over (a, b) is [[3, 1], [1, 2]], so a : b = φ : 1, and items 0 to 3 weigh φ, φ, φ + 1, 1.
    # Factor a: rating 2 has 2φ, rating 5 has φ + 1, so 2. Factor b: 5 has φ + 1, 4 has 1, so 5.
    # An item with both: 2 has φ and 5 has 1, so 2.
    data = dataset([{0: 2, 1: 2, 2: 5, 3: 4}], ["a", "a", "ab", "b", "a", "b", "ab", "bc"])
    votes, means = grid(data)
    assert votes[0, 4:].tolist() == [2, 5, 2, 5]
    phi = (1 + 5**0.5) / 2
    a, b = (4 * phi + 5 * (phi + 1)) / (3 * phi + 1), (5 * (phi + 1) + 4) / (phi + 2)
    assert_allclose(means[0, 4:], [a, b, (phi * a + b) / (phi + 1), b], rtol=1e-6)


def test_a_single_item_gives_its_rating():
    votes, means = grid(dataset([{0: 3.5}], ["ab", "a", "bc"]))
    assert votes.tolist() == [[3.5] * 3]
    assert_allclose(means, 3.5)


def test_separate_stars_each_vote_for_their_commonest_rating():
    ratings = dict(enumerate([1] * 20 + [4] * 9 + [5, 5, 2]))
    votes, _ = grid(dataset([ratings], ["a"] * 29 + ["b"] * 3 + ["a", "b", "ab"]))
    # Both stars' centres have centrality 1/√2, so the last vote ties; 1 is nearer to the mean.
    assert votes[0, -3:].tolist() == [1, 5, 1]


@pytest.mark.parametrize(("other", "winner"), [(1, 2), (3, 4), (5, 4)])
def test_a_tie_goes_to_the_rating_nearest_the_mean_and_then_up(other, winner):
    votes, _ = grid(dataset([{0: 2, 1: 4, 2: other}], ["a", "a", "b"]))
    assert votes[0, 0] == winner


@pytest.mark.parametrize("half", [7, 1000, 5000])
def test_long_sums_neither_break_a_tie_nor_hide_a_lead_of_one(half):
    level = [1, 5] * half
    data = dataset([dict(enumerate(level)), dict(enumerate([*level, 1]))], ["a"] * (2 * half + 1))
    assert grid(data)[0][:, 0].tolist() == [5, 1]


@pytest.mark.parametrize(("left", "right"), [(300, 301), (301, 300), (300, 300)])
def test_two_nearly_equal_hubs(left, right):
    ratings = dict(enumerate([1] * left + [5] * right + [3]))
    data = dataset([ratings], ["a"] * left + ["b"] * right + ["ab"])
    profiles = profiles_of(data)
    assert profiles.in_float64.all()
    assert grid(data, profiles)[0][0, -1] == (1 if left > right else 5)


def test_the_far_end_of_a_chain_still_votes_by_centrality():
    # Centrality falls a hundredfold with each link, to below float32's range.
    factors = (
        [[0]] * 100 + [[link, link + 1] for link in range(30)] + [[link] for link in range(30)]
    )
    ratings = dict(enumerate([3] * 100 + [1, 5] * 15))
    assert grid(dataset([ratings], factors))[0][0, 131:].tolist() == ([1, 5] * 15)[:29]


@given(st.integers(0, 2**32 - 1), st.integers(1, 3))
def test_votes_equal_networkx(seed, most):
    data = random_dataset(seed, [1, 2, 5, 12, 30], most=most)
    assert_array_equal(grid(data)[0], networkx_grid(data))


def test_a_continuous_scale_equals_networkx():
    data = random_dataset(0, [40, 50, 60], items=80, continuous=True)
    assert_array_equal(grid(data)[0], networkx_grid(data))


def test_thousands_of_factors_equal_networkx():
    data = random_dataset(0, [3, 4, 150], items=400, factors=3000, most=20)
    assert len(data.factors) > 2000
    profiles = profiles_of(data)
    assert profiles.in_float64[2]
    assert_array_equal(grid(data, profiles)[0], networkx_grid(data))


def test_blocks_and_other_users_change_nothing():
    data = random_dataset(1, [3, 9, 30] * 5)
    votes, means = grid(data)
    small = grid(data, profiles_of(data, cells=1024))
    assert_array_equal(small[0], votes)
    assert_allclose(small[1], means, rtol=1e-5)
    assert_array_equal(grid(data.take(data.user_index == 4))[0][4], votes[4])


def test_a_heavy_user_pads_nobody():
    data = random_dataset(0, [10_000, 1500] + [10] * 3000, items=10_000)
    planned, too_large = blocks.plan(Graphs(Histories.of(data), item_factors(data)))
    assert too_large.tolist() == [0]
    assert {shape.items for users, shape in planned if 1 not in users} == {32}
    assert max(np.prod(shape[:3]) for _, shape in planned) <= blocks.BLOCK_CELLS


def test_the_device_agrees_with_float64(monkeypatch):
    data = random_dataset(2, [5, 30] * 100)
    profiles = profiles_of(data)
    votes, means = grid(data, profiles)
    assert profiles.in_float64.mean() < 0.1
    monkeypatch.setattr(blocks, "MAX_ITEMS", 0)
    exact = grid(data)
    assert_array_equal(votes, exact[0])
    assert_allclose(means, exact[1], rtol=1e-5)


def test_another_devices_rounding_changes_no_vote():
    # An item for every pair of factors, so that a few of the votes lie next to the tie line.
    rng, pairs = np.random.default_rng(0), list(itertools.combinations(range(50), 2))
    rated = (rng.choice(len(pairs), 60, replace=False) for _ in range(2000))
    data = dataset([dict(zip(own, rng.integers(1, 6, 60), strict=True)) for own in rated], pairs)

    class Rounded(runner.Runner):
        def run(self, *arguments):
            for users, rated in super().run(*arguments):
                error = rng.choice([-0.4, 0.4], rated.centrality.shape) * DOUBT
                yield users, rated._replace(centrality=rated.centrality * (1 + error))

    assert_array_equal(grid(data, profiles_of(data, runner=Rounded()))[0], grid(data)[0])
