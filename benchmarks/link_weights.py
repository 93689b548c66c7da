"""What the links' weights gain, where a quarter of the links are informative.

python benchmarks/link_weights.py
"""

from dataclasses import replace

import numpy as np
import pandas as pd

import graphrec_jax as gr


def variants():
    """Generated data with three random links of less weight for each of its own, and controls."""
    rng = np.random.default_rng(0)
    clean = gr.generate(users=4000, items=300, ratings=14_000, links=40_000)
    links = clean.links_frame()
    strays = pd.concat([links] * 3)
    strays["trustee"] = rng.choice(clean.users.labels, len(strays))
    strays["weight"] = rng.uniform(1, 60, len(strays))
    links["weight"] = rng.uniform(60, 100, len(links))
    data = gr.load(clean, trust=pd.concat([strays, links]))
    shuffled = np.random.default_rng(0).permutation(data.link_weight)
    return {
        "equal weights": replace(data, link_weight=None),
        "weights": data,
        "distances": replace(data, link_weight=1 / data.link_weight),
        "shuffled weights": replace(data, link_weight=shuffled),
        "informative links alone": clean,
    }


if __name__ == "__main__":
    table = gr.compare(variants(), ["graphrec"], seeds=1, members=1, task="rating")
    print(table.query("group == 'all'")[["data", "rmse"]].to_string(index=False))
