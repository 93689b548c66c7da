"""A name or a publisher's zip to a `Dataset`."""

import io
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.ids import Ids, factorize


def load(source: Any, **options: Any) -> Dataset:
    if any(options.values()):
        raise NotImplementedError("reading options")
    if source == "demo":
        from graphrec_jax.data.synthetic import demo

        return demo()
    path = Path(source)
    if not path.is_file():
        path = Path(os.environ["GRAPHREC_DATA"]) / f"{source}.zip"
    with zipfile.ZipFile(path) as archive:
        files = {Path(name).name: io.BytesIO(archive.read(name)) for name in archive.namelist()}
    links: Any = np.zeros((0, 2), int)
    tags = pd.DataFrame({"item": [], "factor": []})
    if "rating.mat" in files:
        rows = scipy.io.loadmat(files["rating.mat"])["rating"]
        links = scipy.io.loadmat(files["trustnetwork.mat"])["trustnetwork"].astype(int)
        rows = rows[np.isin(rows[:, 0], links) & (rows[:, 3] > 0)]
        frame = pd.DataFrame(rows[:, [0, 1, 3]])
        tags = pd.DataFrame({"item": rows[:, 1], "factor": rows[:, 2]})
    elif "ratings.txt" in files:
        frame = pd.read_csv(files["ratings.txt"], sep=" ", header=None)
        links = pd.read_csv(files["trust.txt"], sep=" ", header=None).to_numpy()[:, :2]
    else:
        if "ratings.dat" in files:
            frame = pd.read_csv(files["ratings.dat"], sep=":", header=None)[[0, 2, 4]]
            movies = pd.read_csv(
                files["movies.dat"], sep="::", header=None, encoding="latin-1", engine="python"
            )
        else:
            frame = pd.read_csv(files["ratings.csv"]).iloc[:, :3]
            movies = pd.read_csv(files["movies.csv"])
        movies = movies.set_axis(["item", "title", "factor"], axis=1)
        years = movies.assign(factor=movies.title.str.extract(r"\((\d{4})\)\s*$")[0]).dropna()
        genres = movies.assign(factor=movies.factor.str.split("|")).explode("factor")
        tags = pd.concat([genres[genres.factor != "(no genres listed)"], years])
    frame = frame.set_axis(["user", "item", "rating"], axis=1)
    frame = frame.drop_duplicates(["user", "item"], keep="last")
    links = pd.DataFrame(links[links[:, 0] != links[:, 1]]).drop_duplicates().to_numpy()
    users = Ids(factorize(np.append(frame.user, links))[1])
    items = Ids(factorize(frame["item"])[1])
    tags = tags[items.lookup(tags["item"]) >= 0].drop_duplicates(["item", "factor"])
    factors = Ids(factorize(tags.factor)[1])
    return Dataset(
        users,
        items,
        users.lookup(frame.user),
        items.lookup(frame["item"]),
        frame.rating.to_numpy(np.float32),
        users.lookup(links[:, 0]),
        users.lookup(links[:, 1]),
        factors,
        items.lookup(tags["item"]),
        factors.lookup(tags.factor),
    )
