"""Write the splits that `fit` makes, for peers that run in an environment of their own.

python -m benchmarks.lists.splits FOLDER filmtrust ciao epinions ml-1m

`NAME-clicks.npz` has the same rows with no ratings.
"""

import sys
from pathlib import Path

import numpy as np

import graphrec_jax as gr
from graphrec_jax.data.split import assign_parts

if __name__ == "__main__":
    folder, *sources = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    for source in sources:
        data = gr.load(source)
        parts = np.stack([assign_parts(data, seed=seed) for seed in range(3)])
        columns = {"user": data.user_index, "item": data.item_index, "parts": parts}
        for form, rating in ("", data.rating), ("-clicks", np.ones_like(data.rating)):
            np.savez(Path(folder, Path(source).stem + form), rating=rating, **columns)
