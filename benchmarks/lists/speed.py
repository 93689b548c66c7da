"""Processor seconds of the default lists once compiled: to learn, and for all users' top 10.

    OPENBLAS_NUM_THREADS=1 python -m benchmarks.lists.speed ciao

`basis` stops before the weights are fitted, and keeps their starting values.
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import graphrec_jax as gr
from graphrec_jax.choice.blend import Blend
from graphrec_jax.choice.metrics import HeldOut


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def main(source):
    model = gr.fit(gr.load(source), task="ranking")
    row = {"data": Path(source).stem, "model": "graphrec", "ndcg": model.report.ranking["ndcg"]}
    row["train"] = timed(lambda: replace(model, parts={}).choices.learned)[1]
    history, none = replace(model).choices.history, np.zeros(0, np.int32)
    nobody = HeldOut.of(history, none, none, none)
    learned, row["basis"] = timed(lambda: Blend.learn(history, None, nobody, 0))
    row["basis_ndcg"] = replace(model, parts={"choice": learned}).evaluate().ranking["ndcg"]
    model.recommend(), model.recommend(user := model.data.users.labels[0])
    row |= {"items": int(history.usual.sum()), "top": timed(model.recommend)[1]}
    row["one_user"] = np.median([timed(lambda: model.recommend(user))[1] for _ in range(21)])
    print(json.dumps(row))


if __name__ == "__main__":
    main(*sys.argv[1:])
