"""Processor seconds of `implicit`'s ALS: to train, and for all users' top 10.

    OPENBLAS_NUM_THREADS=1 python benchmarks/lists/als_speed.py FOLDER/ciao.npz peers.jsonl

It has the settings that `peers.py` chose, and the fewest iterations that reach 99% of their test
nDCG. `speed.py` is the other side.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from peers import N, Split, als


def main(path, results):
    rows = map(json.loads, Path(results).read_text().splitlines())
    *_, tuned = (x for x in rows if (x["data"], x["model"]) == (Path(path).stem, "ials"))
    split, settings = Split(path, 0), tuned["settings"]
    x = split.train[settings.pop("ratings")]
    for iterations in (2, 3, 4, 6, 10):
        started = time.process_time()
        model = als(x, iterations=iterations, **settings)
        train = time.process_time() - started
        ndcg = split.ndcg(lambda users, m=model: m.user_factors[users] @ m.item_factors.T, 2)
        if ndcg >= 0.99 * tuned["ndcg"][0]:
            break
    started = time.process_time()
    model.recommend(np.arange(x.shape[0]), split.train["all"], N)
    row = {"data": tuned["data"], "model": "ials", "iterations": iterations, "items": x.shape[1]}
    print(json.dumps(row | {"ndcg": ndcg, "train": train, "top": time.process_time() - started}))


if __name__ == "__main__":
    main(*sys.argv[1:])
