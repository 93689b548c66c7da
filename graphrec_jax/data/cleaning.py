"""Ratings, links and factors joined to a `Dataset`, with a count of whatever is left out."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from graphrec_jax.data.dataset import TRAIN, Dataset, Indices
from graphrec_jax.data.factors import Tags
from graphrec_jax.data.ids import Ids, check_size
from graphrec_jax.data.rows import Edges
from graphrec_jax.data.times import time_ranks
from graphrec_jax.errors import InputError

Keys = NDArray[np.int64]


def empty() -> Dataset:
    none = np.zeros(0, np.int32)
    return Dataset(Ids(), Ids(), none, none, np.zeros(0, np.float32))


def count_dropped(data: Dataset, **counts: Any) -> Dataset:
    dropped = dict(data.dropped)
    for reason, count in counts.items():
        if count:
            dropped[reason] = dropped.get(reason, 0) + int(count)
    return replace(data, dropped=dropped)


def add_ratings(data: Dataset, ratings: Edges, part: int = TRAIN) -> Dataset:
    """Append ratings to one part. They replace any that `data` has for the same pairs."""
    users, user_index = ratings.source.add_to(data.users)
    items, item_index = ratings.target.add_to(data.items)
    keys = _pack(user_index, item_index)
    new, rating = _latest(keys, ratings)
    old = ~_among(_pack(data.user_index, data.item_index), keys)
    kept = int(new.sum())
    check_size(int(old.sum()) + kept, "ratings")

    parts = None
    if data.part is not None or part != TRAIN:
        before = np.full(len(data), TRAIN, np.int8) if data.part is None else data.part
        parts = np.concatenate([before[old], np.full(kept, part, np.int8)])
    reason = "replaced_ratings" if part == TRAIN else "ratings_also_held_out"
    data = count_dropped(data, repeated_ratings=len(new) - kept, **{reason: (~old).sum()})
    return replace(
        data,
        users=users,
        items=items,
        user_index=np.concatenate([data.user_index[old], user_index[new]]),
        item_index=np.concatenate([data.item_index[old], item_index[new]]),
        rating=np.concatenate([data.rating[old], rating[new]]),
        part=parts,
    )


def add_links(data: Dataset, links: Edges, mutual: bool = False) -> Dataset:
    """Append links. The last word on a link holds, so a weight of 0 or less can withdraw one."""
    everyone, truster = links.source.add_to(data.users)
    everyone, trustee = links.target.add_to(everyone)
    keys = _pack(truster, trustee)
    latest, weight = _latest(keys, links)
    loops = truster == trustee
    denied = latest & ~loops & (weight <= 0)
    new = latest & ~loops & ~denied
    old = ~_among(_pack(data.truster, data.trustee), keys)
    data = count_dropped(
        data,
        self_links=loops.sum(),
        repeated_links=(~latest & ~loops).sum() + (~old).sum(),
        links_without_trust=denied.sum(),
    )
    truster = np.concatenate([data.truster[old], truster[new]])
    trustee = np.concatenate([data.trustee[old], trustee[new]])
    if mutual:
        truster, trustee = _both_ways(truster, trustee, keys[denied])
    check_size(len(truster), "links")

    # Somebody who appears only in dropped links is not a user.
    wanted = np.arange(len(everyone)) < len(data.users)
    wanted[truster] = wanted[trustee] = True
    index = (np.cumsum(wanted) - 1).astype(np.int32)
    users = everyone if wanted.all() else Ids(everyone.labels[wanted])
    return replace(data, users=users, truster=index[truster], trustee=index[trustee])


def make_mutual(data: Dataset) -> Dataset:
    truster, trustee = _both_ways(data.truster, data.trustee, np.zeros(0, np.int64))
    return replace(data, truster=truster, trustee=trustee)


def set_factors(data: Dataset, tags: Tags) -> Dataset:
    listed = data.items.lookup(tags.item.labels)
    item = listed[tags.item.codes]
    rated = item >= 0
    if not rated.any():
        raise no_shared_id(tags.name, "item", tags.item.labels, data.items)
    codes, used = pd.factorize(tags.factor.codes[rated])
    factors, index = Ids().including(tags.factor.labels.take(used))
    item, factor = item[rated], index[codes]
    first = ~pd.Series(_pack(item, factor)).duplicated().to_numpy()
    data = count_dropped(data, items_with_factors_but_no_rating=(listed < 0).sum())
    # Where the factor is a column of the ratings, repeating it loses nothing.
    data = count_dropped(data, repeated_factors=0 if tags.inline else (~first).sum())
    return replace(data, factors=factors, factor_item=item[first], factor_index=factor[first])


def no_shared_id(name: str, role: str, labels: pd.Index, ids: Ids) -> InputError:
    return InputError(
        f"{name}: shares no {role} id with the ratings: it has {labels[:3].tolist()}, and they "
        f"have {ids.labels[:3].tolist()}; check the file, its columns and how ids are spelled"
    )


def _pack(first: Indices, second: Indices) -> Keys:
    return first.astype(np.int64) << 31 | second


def _among(keys: Keys, others: Keys) -> NDArray[np.bool_]:
    if not len(keys) or not len(others):
        return np.zeros(len(keys), bool)
    # Multiplying by an odd number keeps keys distinct and spreads them over the hash table.
    spread = np.int64(0x1E3779B97F4A7C15)
    return pd.Series(keys * spread).isin(others * spread).to_numpy()


def _both_ways(truster: Indices, trustee: Indices, denied: Keys) -> tuple[Indices, Indices]:
    back = ~_among(_pack(trustee, truster), np.concatenate([_pack(truster, trustee), denied]))
    return np.concatenate([truster, trustee[back]]), np.concatenate([trustee, truster[back]])


def _latest(keys: Keys, edges: Edges) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
    """A mask of each key's last row, and the values with each key's latest one in that row.

    Latest is by time where there are times, and then by position.
    """
    keep = np.ones(len(keys), bool)
    ordered = np.sort(keys)
    rows = np.flatnonzero(_among(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    rows = rows[np.argsort(keys[rows], kind="stable")]
    last = np.diff(keys[rows], append=-1) != 0
    keep[rows[~last]] = False
    differs = np.diff(edges.value[rows]) != 0
    disputed = _among(keys[rows], keys[rows[:-1][differs & ~last[:-1]]])
    if edges.time is None or not disputed.any():
        return keep, edges.value

    rows, last = rows[disputed], last[disputed]
    first, *others = (
        edges.value[rows[np.lexsort((ranks, keys[rows]))][last]]
        for ranks in time_ranks(edges.table, edges.time, rows)
    )
    if others and (unclear := first != others[0]).any():
        raise edges.table.error(
            rows[last][np.argmax(unclear)],
            "this pair repeats, and which row is the latest depends on whether dates start with "
            "the day or the month; write them as YYYY-MM-DD",
        )
    value = edges.value.copy()
    value[rows[last]] = first
    return keep, value
