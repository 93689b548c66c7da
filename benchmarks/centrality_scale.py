"""Time and peak memory of the centrality protocol on all users of generated data.

    python benchmarks/centrality_scale.py

The default size is ML-20M's, and each item has a year of release beside its genres, as there.
"""

import argparse
import dataclasses
import json
import resource
import sys

import numpy as np
import pandas as pd

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.ids import Ids
from graphrec_jax.data.synthetic import generate
from graphrec_jax.models.centrality.protocol import evaluate

YEARS = 118


def with_years(data: Dataset) -> Dataset:
    items = np.arange(len(data.items), dtype=np.int32)
    age = np.random.default_rng(0).geometric(1 / 20, len(items)) % YEARS
    return dataclasses.replace(
        data,
        factors=Ids(pd.Index([*data.factors.labels, *(f"year {n}" for n in range(YEARS))])),
        factor_item=np.concatenate([data.factor_item, items]),
        factor_index=np.concatenate([data.factor_index, len(data.factors) + age], dtype=np.int32),
    )


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--users", type=int, default=138_000)
    parser.add_argument("--items", type=int, default=27_000)
    parser.add_argument("--ratings", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()

    data = with_years(generate(users=args.users, items=args.items, ratings=args.ratings))
    generating = peak_gigabytes()
    result = dataclasses.asdict(evaluate(data, users=None, repeats=args.repeats))
    result["peak_gigabytes"] = {"generating": generating, "in_all": peak_gigabytes()}
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
