"""Accuracy and speed of `CentralityModel` on the 80% split that the other models use.

python benchmarks/centrality_model.py ciao epinions ml-1m
"""

import argparse
import json
import time

import numpy as np

import graphrec_jax as gr
from graphrec_jax.models.centrality.model import CentralityModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+")
    for name in parser.parse_args().data:
        train, _, test = gr.split(gr.load(name), train_ratio=0.8, seed=0)
        CentralityModel(train)  # compiles
        for rule in ("vote", "mean"):
            started = time.perf_counter()
            model = CentralityModel(train, rule)
            built = time.perf_counter()
            grid = model.predict(np.arange(100)[:, None], np.arange(len(train.items)))
            scored = time.perf_counter()
            predictions, fallback = model.predict_with_fallback(test.user_index, test.item_index)
            error = (predictions - test.rating).astype(np.float64)
            row = {
                "data": name,
                "rule": rule,
                "mae": abs(error).mean(),
                "rmse": np.sqrt((error**2).mean()),
                "fallback_share": fallback.mean(),
                "build_seconds": built - started,
                "pairs_per_second": grid.size / (scored - built),
            }
            print(json.dumps(row))


if __name__ == "__main__":
    main()
