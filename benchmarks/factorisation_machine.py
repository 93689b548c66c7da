"""A tuned Bayesian factorisation machine, on the splits that `graphrec compare` uses.

    pip install myfm
    python benchmarks/factorisation_machine.py filmtrust --ranks 8 16 32 --seeds 0 1 2

It is myFM's Gibbs sampler on the features of Rendle, Zhang and Koren, "On the Difficulty of
Evaluating Baselines" (2019): ids, each user's items and each item's users, and here each user's
friends too. Sampling learns the penalties, and validation chooses the rank and between a normal
and an ordered probit likelihood. Prints a JSON line for each trial, and for each seed's choice.
"""

import argparse
import json
import time
from itertools import product

import myfm
import numpy as np
from scipy import sparse

import graphrec_jax as gr
from graphrec_jax.metrics import score
from graphrec_jax.models.biases import fit_biases
from graphrec_jax.models.distribution import Distribution, calibrate
from graphrec_jax.serving.estimates import judged


def sets(owner, member, shape):
    """A row for each owner, with 1/√size for each member of its set."""
    size = np.bincount(owner, minlength=shape[0])
    return sparse.csr_matrix((size[owner] ** -0.5, (owner, member)), shape)


def sample(train, held_out, likelihood, rank, sweeps, seed):
    """The posterior mean of each held-out part, over all but the first fifth of the sweeps."""
    users, items = len(train.users), len(train.items)
    of_user = [sparse.eye(users), sets(train.user_index, train.item_index, (users, items))]
    if len(train.truster):
        of_user.append(sets(train.truster, train.trustee, (users, users)))
    of_item = [sparse.eye(items), sets(train.item_index, train.user_index, (items, users))]
    rows = [sparse.hstack(side, "csr") for side in (of_user, of_item)]

    def blocks(part):
        return list(map(myfm.RelationBlock, (part.user_index, part.item_index), rows, strict=True))

    queries = [(sparse.csr_matrix((len(part), 0)), blocks(part)) for part in held_out]
    means, warm_up = [np.zeros(len(part)) for part in held_out], sweeps // 5

    levels, level = np.unique(train.rating, return_inverse=True)
    ordered = likelihood == "probit"

    def predict(machine, query):
        if ordered:
            return machine.oprobit_predict_proba(*query, 0) @ levels
        return machine.predict_score(*query)

    def add(sweep, machine, *_):
        for mean, query in zip(means, queries, strict=True):
            if sweep >= warm_up:
                mean += predict(machine, query) / (sweeps - warm_up)
        return False, None

    (myfm.MyFMOrderedProbit if ordered else myfm.MyFMRegressor)(rank, random_seed=seed).fit(
        None,
        level if ordered else train.rating,
        blocks(train),
        n_iter=sweeps,
        n_kept_samples=1,
        group_shapes=[block.shape[1] for block in of_user + of_item],
        callback=add,
    )
    return [mean.clip(train.rating.min(), train.rating.max()) for mean in means]


def trial(parts, likelihood, rank, sweeps, seed):
    (train, valid, test), started = parts, time.process_time()
    on_valid, on_test = sample(train, (valid, test), likelihood, rank, sweeps, seed)
    seconds, pairs = time.process_time() - started, (test.user_index, test.item_index)
    errors = score(on_test, test.rating)
    distribution = Distribution(train, calibrate(train, valid, on_valid))
    return {
        "likelihood": likelihood,
        "rank": rank,
        "validation_rmse": score(on_valid, valid.rating).rmse,
        **errors._asdict(),
        "ratio_to_biases": errors.rmse
        / gr.rmse(fit_biases(train, valid).predict(*pairs), test.rating).item(),
        **judged(distribution, *pairs, on_test, test.rating),
        "seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--ranks", type=int, nargs="+", default=[8, 16, 32])
    likelihoods = ["normal", "probit"]
    parser.add_argument("--likelihoods", nargs="+", choices=likelihoods, default=likelihoods)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--sweeps", type=int, default=500)
    args = parser.parse_args()
    data = gr.load(args.data)
    for seed in args.seeds:
        parts, trials = gr.split(data, seed=seed), []
        for choice in product(args.likelihoods, args.ranks):
            found = trial(parts, *choice, args.sweeps, seed)
            trials.append({"data": args.data, "seed": seed} | found)
            print(json.dumps(trials[-1]), flush=True)
        best = min(trials, key=lambda found: found["validation_rmse"])
        print(json.dumps(best | {"chosen": True}), flush=True)


if __name__ == "__main__":
    main()
