"""node2vec (Grover and Leskovec, KDD 2016): skip-gram with negative sampling on biased walks."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray
from scipy import sparse

from graphrec_jax.data.dataset import Indices

_WALKS_PER_NODE = 10
_WALK_LENGTH = 20
_WINDOW = 5
_NEGATIVES = 5  # for each positive pair, in expectation
_SHARED_NEGATIVES = 32  # nodes that stand for them in one step
_STEPS = 150  # fixed, with the batch growing instead, so that time is linear in the nodes
_OPTIMISER = optax.adam(0.03)


def node2vec(
    first: Indices,
    second: Indices,
    nodes: int,
    features: int,
    seed: int,
    weight: NDArray[np.float32] | None = None,  # [edges]
) -> NDArray[np.float32]:
    """Embeddings `[nodes, features]` of the undirected graph with the edges `first`–`second`.

    They are centred and have entries of about unit size. A node with no edge is zero.
    """
    rng = np.random.default_rng(seed)
    values = np.ones(len(first), bool) if weight is None else weight
    links = sparse.coo_array((values, (first, second)), (nodes, nodes)).tocsr()
    links = links.maximum(links.T).sorted_indices()
    linked = np.flatnonzero(np.diff(links.indptr))
    batch = -(-len(linked) * _WALKS_PER_NODE // _STEPS)
    walks = random_walks(links, rng.permutation(np.resize(linked, _STEPS * batch)), rng)
    noise = np.bincount(walks.ravel(), minlength=nodes) ** 0.75
    negatives = rng.choice(nodes, (_STEPS, _SHARED_NEGATIVES), p=noise / noise.sum())
    tables = rng.normal(0, 0.05, (2, nodes, features)).astype(np.float32)
    learned = np.asarray(_skip_gram(tables, walks.reshape(_STEPS, batch, -1), negatives))[linked]
    learned = learned - learned.mean(0)
    embeddings = np.zeros((nodes, features), np.float32)
    embeddings[linked] = learned / learned.std()
    return embeddings


def random_walks(
    links: sparse.csr_array,
    starts: NDArray[np.integer],
    rng: np.random.Generator,
    p: float = 1.0,
    q: float = 0.5,
) -> Indices:
    """A walk from each start, `[starts, length]`, on symmetric `links` with sorted indices.

    A step back has weight 1/p, one to a neighbour of the last node 1, and any other 1/q, each
    times the link's own. The defaults are the paper's for finding communities. All walks move at
    once, by rejection.
    """
    degree = np.diff(links.indptr)
    share = links.data / links.max(1).toarray().repeat(degree)  # of the node's heaviest link
    walks = np.empty((_WALK_LENGTH, len(starts)), np.int32)
    walks[0] = starts
    for place in range(1, _WALK_LENGTH):
        waiting = np.arange(len(starts))
        while len(waiting):
            here = walks[place - 1, waiting]
            link = links.indptr[here] + rng.integers(degree[here])
            to = walks[place, waiting] = links.indices[link]
            chance = share[link]
            if place > 1:
                last = walks[place - 2, waiting]
                bias = np.where(to == last, 1 / p, np.where(links[last, to], 1, 1 / q))
                chance *= bias / max(1 / p, 1, 1 / q)
            elif chance.min() == 1:
                break
            waiting = waiting[rng.random(len(to)) >= chance]
    return walks.T


@jax.jit
def _skip_gram(
    tables: jax.Array,  # [2, nodes, features]: as the centre, and as the context
    walks: jax.Array,  # [steps, batch, length]
    negatives: jax.Array,  # [steps, shared negatives]
) -> jax.Array:
    distance = abs(np.arange(_WALK_LENGTH)[:, None] - np.arange(_WALK_LENGTH))
    window = ((distance > 0) & (distance <= _WINDOW)).astype(np.float32)

    def loss(tables: Any, walks: jax.Array, negatives: jax.Array) -> jax.Array:
        centre, context = tables[0][walks], tables[1][walks]
        near = jax.nn.softplus(-jnp.einsum("bid,bjd->bij", centre, context)) * window
        far = jax.nn.softplus(centre @ tables[1][negatives].T).mean(-1) * window.sum(-1)
        return (near.sum() + _NEGATIVES * far.sum()) / walks.size

    def step(state: Any, batch: Any) -> tuple[Any, None]:
        tables, moments = state
        updates, moments = _OPTIMISER.update(jax.grad(loss)(tables, *batch), moments)
        return (optax.apply_updates(tables, updates), moments), None

    pair = (tables[0], tables[1])
    return jax.lax.scan(step, (pair, _OPTIMISER.init(pair)), (walks, negatives))[0][0][0]
