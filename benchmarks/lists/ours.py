"""Test metrics of the default lists, as JSON lines: with links, without, and with no ratings.

    python -m benchmarks.lists.ours ciao --seeds 0 1 2 --forms biases "no links" clicks

`default` has the default settings. `biases` has the same lists at a tenth of the cost, but with
ridge biases to say which items a user dislikes; `no links` is that without the links.
Seconds are the processor's, and the first seed's include compiling.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

import graphrec_jax as gr

FORMS = {
    "default": lambda data, seed: gr.fit(data, seed=seed, progress=False),
    "biases": lambda data, seed: gr.fit(data, seed=seed, model="biases"),
    "no links": lambda data, seed: gr.fit(data, seed=seed, model="biases", social=False),
    "clicks": lambda data, seed: gr.fit(replace(data, rating=np.ones_like(data.rating)), seed=seed),
}


def main(source, seeds, forms):
    data = gr.load(source)
    for form in forms:
        for seed in seeds:
            started = time.process_time()
            report = FORMS[form](data, seed).report
            ranking = report.ranking
            few = ranking["groups"]["1-5"] or {}
            row = {"data": Path(source).stem, "form": form, "seed": seed}
            row |= {name: ranking[name] for name in ("ndcg", "recall", "hit_rate", "coverage")}
            row |= {"popular_ndcg": ranking["popular"]["ndcg"], "users": ranking["users"]}
            row |= {"few_ndcg": few.get("ndcg"), "few_users": few.get("users")}
            row |= {"rmse": report.test and report.test.rmse}
            row |= {"processor_seconds": round(time.process_time() - started, 2)}
            print(json.dumps(row | {"device": jax.devices()[0].device_kind}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=["default"])
    main(**vars(parser.parse_args()))
