"""New users of 20 ratings join a run one by one. `hosts.py` runs this, in any release.

python benchmarks/adding.py RUN

Prints the seconds, and the processor's seconds, of each `add` and of that user's first answers.
"""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature

import jax
import numpy as np
import pandas as pd

import graphrec_jax as gr

USERS, RATINGS = 3, 20
seconds = defaultdict(list)


@contextmanager
def timing(name: str) -> Iterator[None]:
    wall, processor = time.perf_counter(), time.process_time()
    yield
    jax.block_until_ready(jax.live_arrays())
    spent = time.perf_counter() - wall, time.process_time() - processor
    seconds[name].append([round(each, 3) for each in spent])


if __name__ == "__main__":
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    with timing("load"):
        model = gr.Recommender.load(sys.argv[1])
    by = {"by": "rating"} if "by" in signature(model.recommend).parameters else {}
    for user in range(-1, -1 - USERS, -1):
        data = model.data
        rows = np.random.default_rng(-user).integers(len(data), size=RATINGS)
        items = data.items.labels[data.item_index[rows]]
        ratings = pd.DataFrame({"user": user, "item": items, "rating": data.rating[rows]})
        with timing("add"):
            model = model.add(ratings)
        with timing("predict"):
            model.predict(user, 1)
        with timing("recommend"):
            model.recommend(user, **by)
    print(json.dumps(seconds))
