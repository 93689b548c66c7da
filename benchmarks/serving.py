"""How fast a run serves, and how well `add` does for users whom training never saw.

python benchmarks/serving.py speed RUN
python benchmarks/serving.py add DATA [--seed 0] [--max-steps N]
"""

import argparse
import json
import statistics
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import graphrec_jax as gr
from graphrec_jax.cli.runtime import start_jax
from graphrec_jax.settings import Settings

PAIRS = 1_000_000
NEW_USERS = 0.1


def warm_seconds(work: Callable[[], Any], repeats: int) -> float:
    work()
    return statistics.median(timeit.repeat(work, number=1, repeat=repeats))


def speed(folder: str) -> dict[str, Any]:
    """Whole calls, from the user's ids to the result on the host."""
    model = gr.Recommender.load(folder)
    rng, data = np.random.default_rng(0), model.data
    users, items = (
        ids.labels.take(rng.integers(len(ids), size=PAIRS)) for ids in (data.users, data.items)
    )
    some = data.users.labels[:512]
    one_user = warm_seconds(lambda: model.recommend(users[0], by="rating", min_ratings=0), 21)
    many_users = warm_seconds(lambda: model.recommend(some, by="rating", min_ratings=0), 1)
    return {
        "users": len(data.users),
        "items": len(data.items),
        "pairs_per_second": PAIRS / warm_seconds(lambda: model.predict(users, items), 5),
        "one_user_all_items_ms": 1000 * one_user,
        "one_user_default_ms": 1000
        * warm_seconds(lambda: model.recommend(users[0], by="rating"), 21),
        "scored_pairs_per_second": len(some) * len(data.items) / many_users,
        "all_users_default_seconds": warm_seconds(lambda: model.recommend(by="rating"), 1),
    }


def add(source: str, seed: int, max_steps: int) -> dict[str, Any]:
    """A tenth of the users give half their ratings, to `add` or to training. The rest is scored."""
    data, rng = gr.load(source), np.random.default_rng(seed)
    new_user = rng.random(len(data.users)) < NEW_USERS
    ratings, new = data.to_frame(), new_user[data.user_index]
    theirs = ratings[new].sample(frac=1, random_state=seed)
    gives = theirs.groupby("user").cumcount() % 2 == 0
    given, scored = theirs[gives], theirs[~gives]
    validates = rng.random((~new).sum()) < 0.1
    train, valid = ratings[~new][~validates], ratings[~new][validates]
    labels = data.users.labels
    links = pd.DataFrame({"truster": labels[data.truster], "trustee": labels[data.trustee]})
    new_link = new_user[data.truster] | new_user[data.trustee]

    def fitted(ratings: pd.DataFrame, links: pd.DataFrame) -> gr.Recommender:
        data = gr.load(ratings, valid=valid, trust=links if len(links) else None)
        return gr.fit(data, seed=seed, max_steps=max_steps)

    before = fitted(train, links[~new_link])
    models = {
        "unknown": before,
        "added": before.add(given, links[new_link]),
        "retrained": fitted(pd.concat([train, given]), links),
    }
    rmse = {name: model.evaluate(scored).rmse for name, model in models.items()}
    return {"count": len(scored), **rmse, "ratio": rmse["added"] / rmse["retrained"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("speed", "add"))
    parser.add_argument("source", metavar="RUN|DATA")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-steps", type=int, default=Settings().max_steps)
    args = parser.parse_args()
    start_jax()
    if args.what == "speed":
        print(json.dumps(speed(args.source)))
    else:
        print(json.dumps(add(args.source, args.seed, args.max_steps)))
