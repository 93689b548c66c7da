"""A `Dataset` and a `Vocabulary` as one `.npz`, free of tiles, padding and devices."""

import json
import zipfile
from typing import IO, Any

import jax
import numpy as np
import pandas as pd

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.ids import Ids, factorize
from graphrec_jax.graph.scale import Scale
from graphrec_jax.graph.vocabulary import Roster, Vocabulary, make_roster

_IDS = ("users", "items", "factors")
_ARRAYS = {
    "ratings": ("user_index", "item_index", "rating"),
    "split": ("part",),
    "links": ("truster", "trustee"),
    "item factors": ("factor_item", "factor_index"),
}
_NAMES = [name for names in _ARRAYS.values() for name in names]
_OPTIONAL = ("time", "link_time", "link_weight")  # not all data has them


def write_data(file: IO[bytes], data: Dataset, vocabulary: Vocabulary | None) -> None:
    arrays: dict[str, Any] = {name: getattr(data, name) for name in _NAMES}
    arrays |= {name: array for name in _OPTIONAL if (array := getattr(data, name)) is not None}
    if data.counted:
        arrays["counted"] = True
    if vocabulary is not None:
        arrays["range"] = [vocabulary.scale.low, vocabulary.scale.high]
        arrays["levels"] = vocabulary.scale.levels
        for side in ("users", "items"):
            roster = getattr(vocabulary, side)
            degree = np.asarray(roster.degree)[: len(getattr(data, side))]
            arrays[f"{side}_degree"] = degree.astype(np.int32)
            arrays[f"{side}_table_rows"] = [roster.rated, roster.frequent]
    labels = {name: getattr(data, name).labels for name in _IDS}
    arrays |= {name: labels.pop(name) for name in _IDS if labels[name].dtype == np.int64}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("ids.json", json.dumps(labels, default=pd.Index.tolist))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array), allow_pickle=False)


def read_data(file: IO[bytes]) -> tuple[Dataset, Vocabulary | None]:
    """The zip's checksums catch a changed byte."""
    stored = np.load(file, allow_pickle=False)
    labels = json.loads(stored["ids.json"])
    ids: dict[str, Any] = {
        name: Ids(factorize(labels[name])[1] if name in labels else pd.Index(stored[name]))
        for name in _IDS
    }
    optional = {name: stored.get(name) for name in _OPTIONAL}
    optional["counted"] = "counted" in stored
    data = Dataset(**ids, **{name: stored[name] for name in _NAMES}, **optional)
    if "levels" not in stored:
        return data, None

    def roster(side: str) -> Roster:
        rated, frequent = stored[f"{side}_table_rows"].tolist()
        return make_roster(stored[f"{side}_degree"]).replace(rated=rated, frequent=frequent)

    low, high = stored["range"]
    scale = jax.device_put(Scale(low, high, stored["levels"]))
    return data, Vocabulary(scale, roster("users"), roster("items"))


def data_difference(stored: Dataset, given: Dataset) -> str | None:
    """The first way in which two data sets differ, in words. Times matter only by the split."""
    for what, names in _ARRAYS.items():
        before, now = (len(getattr(data, names[0])) for data in (stored, given))
        if before != now:
            return f"the run has {before:,} {what} and the data has {now:,}"
        if not all(np.array_equal(getattr(stored, name), getattr(given, name)) for name in names):
            return f"the data differs in its {what}" + (what != "split") * ", or in their order"
    if not np.array_equal(np.asarray(stored.link_strength), np.asarray(given.link_strength)):
        return "the data differs in its links' weights"
    for name in _IDS:
        found = getattr(stored, name).lookup(getattr(given, name).labels)
        if not np.array_equal(found, np.arange(len(getattr(stored, name)))):
            return f"the data has other ids for its {name}"
    return None
