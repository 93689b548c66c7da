"""EASE, iALS and RP3β, each tuned on the first seed's validation data and tested on three seeds.

    OPENBLAS_NUM_THREADS=1 python benchmarks/lists/peers.py FOLDER/ciao.npz [ease ials rp3beta]

It needs only `implicit`, and shares no code with the package; `splits.py` writes its input. Each
peer gets the 20,000 most rated items, and learns from all ratings or from the high ones alone,
whichever validates better.
"""

import json
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import linalg, sparse

ITEMS, TUNING_USERS, N = 20_000, 4000, 10


class Split:
    def __init__(self, path, seed, items=ITEMS):
        stored = np.load(path)
        user, item, rating = stored["user"], stored["item"], stored["rating"]
        part = stored["parts"][seed]
        high = rating >= rating.min() + 0.7 * (rating.max() - rating.min())
        kept = np.argsort(-np.bincount(item[part == 0]), kind="stable")[:items]

        def matrix(rows):
            ones, shape = np.ones(rows.sum(), np.float32), (user.max() + 1, item.max() + 1)
            return sparse.csr_matrix((ones, (user[rows], item[rows])), shape)

        self.has_rows = matrix(part == 0).getnnz(1) > 0
        self.train = {
            "all": matrix(part == 0)[:, kept],
            "high": matrix((part == 0) & high)[:, kept],
        }
        self.hidden = {held: matrix(part < held)[:, kept] for held in (1, 2)}
        relevant = {held: matrix((part == held) & high) for held in (1, 2)}
        self.count = {held: found.getnnz(1) for held, found in relevant.items()}
        self.relevant = {held: found[:, kept] for held, found in relevant.items()}

    def ndcg(self, scores, held, most=None):
        users = np.flatnonzero(self.has_rows & (self.count[held] > 0))
        users = np.random.default_rng(0).permutation(users)[:most]
        gain, total = 1 / np.log2(np.arange(N) + 2), 0.0
        for block in np.array_split(users, -(-len(users) // 512)):
            found = np.ascontiguousarray(scores(block))
            found[self.hidden[held][block].nonzero()] = -np.inf
            top = np.argpartition(-found, N, axis=1)[:, :N]
            top = np.take_along_axis(top, np.argsort(-np.take_along_axis(found, top, 1), 1), 1)
            hits = np.take_along_axis(self.relevant[held][block].toarray(), top, 1)
            total += (hits @ gain / gain.cumsum()[np.minimum(self.count[held][block], N) - 1]).sum()
        return total / len(users)


def inverse(gram, penalty):
    dense = gram.toarray()
    dense[np.diag_indices(len(dense))] += penalty
    return linalg.inv(dense, overwrite_a=True, check_finite=False, assume_a="pos")


def ease(x, penalty):
    """Steck 2019. With fewer users than items, Woodbury's identity gives the smaller inverse."""
    if x.shape[1] <= x.shape[0]:
        p = inverse(x.T @ x, penalty)
        p = np.ascontiguousarray(p / -p.diagonal())
        return lambda users: x[users] @ p
    k, raters = inverse(x @ x.T, penalty), x.T.tocsr()
    sets = np.split(raters.indices, raters.indptr[1:-1])
    diagonal = np.array([1 - k[np.ix_(them, them)].sum() for them in sets]) / penalty
    return lambda users: -(raters @ k[users].T).T / diagonal


def als(x, factors, penalty, alpha, iterations=10):
    model = AlternatingLeastSquares(
        factors, penalty, alpha, iterations=iterations, num_threads=1, random_state=0
    )
    model.fit(x, show_progress=False)
    return model


def ials(x, **settings):
    """Hu, Koren and Volinsky 2008."""
    model = als(x, **settings)
    return lambda users: model.user_factors[users] @ model.item_factors.T


def rp3beta(x, alpha, beta, neighbours):
    """Paudel et al. 2016, with each item's strongest neighbours alone."""
    users, items = (np.maximum(x.getnnz(axis), 1).astype(np.float32) for axis in (1, 0))
    first = (sparse.diags(items**-alpha) @ x.T).tocsr()
    second = sparse.diags(users**-alpha) @ x @ sparse.diags(items**-beta)
    walk = first @ second
    walk.setdiag(0)
    for row in np.split(walk.data, walk.indptr[1:-1]):
        if len(row) > neighbours:
            row[np.argpartition(-row, neighbours)[neighbours:]] = 0
    walk.eliminate_zeros()
    return lambda users: (x[users] @ walk).toarray()


# The search starts in the middle of each list.
PEERS = {
    "ease": (ease, {"penalty": [10, 30, 100, 300, 1000, 3000, 10_000]}),
    "ials": (
        ials,
        {
            "penalty": [10, 30, 60, 100, 300, 800],
            "alpha": [2, 4, 8, 16, 32, 64],
            "factors": [64, 128, 256, 512],
        },
    ),
    "rp3beta": (
        rp3beta,
        {
            "beta": [0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8],
            "alpha": [0, 0.2, 0.4, 0.6, 0.8, 1, 1.2],
            "neighbours": [30, 100, 300, 1000, 3000],
        },
    ),
}


def tuned(split, model, grid):
    """Move one setting at a time to a neighbouring value, for as long as validation gains."""
    grid = {"ratings": ["high", "all"]} | grid

    def settings(place):
        return {name: values[at] for (name, values), at in zip(grid.items(), place, strict=True)}

    @cache
    def validation(place):
        chosen = settings(place)
        return split.ndcg(model(split.train[chosen.pop("ratings")], **chosen), 1, TUNING_USERS)

    best, before = tuple(len(values) // 2 for values in grid.values()), None
    while best != before:
        before = best
        for axis, values in enumerate(grid.values()):
            for move in (-1, 1):
                while 0 <= best[axis] + move < len(values):
                    place = (*best[:axis], best[axis] + move, *best[axis + 1 :])
                    if validation(place) <= validation(best):
                        break
                    best = place
    return settings(best), validation(best), validation.cache_info().currsize


def main(path, *names):
    splits = [Split(path, seed) for seed in range(3)]
    for name in names or PEERS:
        model, grid = PEERS[name]
        chosen, validation, trials = tuned(splits[0], model, grid)
        row = {"data": Path(path).stem, "model": name, "settings": dict(chosen), "trials": trials}
        ratings, ndcg, seconds = chosen.pop("ratings"), [], []
        for split in splits:
            started = time.process_time()
            scores = model(split.train[ratings], **chosen)
            seconds.append(round(time.process_time() - started, 2))
            ndcg.append(split.ndcg(scores, 2))
        row |= {"validation": validation, "ndcg": ndcg, "processor_seconds": seconds}
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
