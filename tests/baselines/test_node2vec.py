import numpy as np
import pytest
from scipy import sparse

from graphrec_jax.models.node2vec import node2vec, random_walks


@pytest.mark.parametrize(("p", "q"), [(1, 0.5), (0.25, 4), (4, 1)])
def test_walks_follow_the_papers_transition_weights(p, q):
    # From 0 to 1, a walk can go back, on to 0's neighbour 2, or away to 3.
    dense = np.zeros((4, 4), bool)
    dense[[0, 0, 1, 1], [1, 2, 2, 3]] = True
    dense |= dense.T
    walks = random_walks(
        sparse.csr_array(dense), np.zeros(4000, int), np.random.default_rng(0), p, q
    )
    assert dense[walks[:, :-1], walks[:, 1:]].all()
    following = walks[:, 2:][(walks[:, :-2] == 0) & (walks[:, 1:-1] == 1)]
    weights = np.array([1 / p, 0, 1, 1 / q])
    np.testing.assert_allclose(
        np.bincount(following) / len(following), weights / weights.sum(), atol=0.02
    )


def test_walks_follow_the_links_weights():
    star = np.zeros((4, 4), np.float32)
    star[0, 1:] = star[1:, 0] = [1, 3, 6]
    starts, rng = np.zeros(4000, int), np.random.default_rng(0)
    walks = random_walks(sparse.csr_array(star), starts, rng, 1, 1)
    for place in (1, 3):
        np.testing.assert_allclose(np.bincount(walks[:, place]) / 4000, star[0] / 10, atol=0.02)


def test_nearest_embeddings_share_a_community_and_a_lone_node_is_zero():
    community = np.arange(120) // 30
    chance = np.where(community[:, None] == community, 0.2, 0.003)
    first, second = np.nonzero(np.triu(np.random.default_rng(0).random(chance.shape) < chance, 1))
    embeddings = node2vec(first, second, 121, 8, seed=0)
    assert not embeddings[120].any()
    distance = np.linalg.norm(embeddings[:120, None] - embeddings[:120], axis=-1)
    np.fill_diagonal(distance, np.inf)
    assert (community[distance.argmin(1)] == community).mean() > 0.95
