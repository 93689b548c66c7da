"""Ratings, links and factors joined to a `Dataset`, with a count of whatever is left out."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from graphrec_jax.data.dataset import TRAIN, Dataset, Times, is_marked
from graphrec_jax.data.ids import Ids, check_size
from graphrec_jax.data.read.factors import Tags
from graphrec_jax.data.read.rows import Edges
from graphrec_jax.data.read.schemas import matching
from graphrec_jax.data.repeats import Keys, Mask, among, latest, outdated, pack
from graphrec_jax.errors import InputError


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
    """Append ratings to one part. They replace those that `data` has for the same pairs.

    For training, a rating that is dated before the one in `data` is left out instead. The
    counts of a pair that repeats among the new rows are summed.
    """
    users, user_index = ratings.source.add_to(data.users)
    items, item_index = ratings.target.add_to(data.items)
    rates = np.zeros(len(users), bool)
    rates[user_index] = True
    near = np.flatnonzero(is_marked(data.user_index, rates))  # the rows that may be replaced
    keys = pack(user_index, item_index)
    old_keys = pack(data.user_index[near], data.item_index[near])
    if ratings.counted and data.has_ratings:
        raise InputError(
            f"{ratings.table.name}: it has no ratings, but the data that it joins has; give a "
            "column of ratings, or name it with --columns USER,ITEM,RATING"
        )
    is_rated = not ratings.counted and matching("rating", ratings.table.header or [])
    if data.counted and is_rated and np.ptp(ratings.value):
        raise InputError(
            f"{ratings.table.name}: it has ratings, but the data that it joins has none; to read "
            "each row as a choice, pass --columns USER,ITEM"
        )
    if ratings.counted:
        totals = pd.Series(ratings.value).groupby(keys).transform("sum")
        ratings = replace(ratings, value=totals.to_numpy(np.float32))
    rows = latest(keys, ratings)
    old_time = data.time[near] if part == TRAIN and data.time is not None else None
    new = rows.keep & ~outdated(keys, ratings, rows, old_keys, old_time)
    replaced = near[among(old_keys, keys[new] if len(near) else old_keys)]
    old = np.ones(len(data), bool)
    old[replaced] = False
    kept = int(new.sum())
    check_size(len(data) - len(replaced) + kept, "ratings")

    parts = None
    if data.part is not None or part != TRAIN:
        before = np.full(len(data), TRAIN, np.int8) if data.part is None else data.part
        parts = np.concatenate([before[old], np.full(kept, part, np.int8)])
    reason = "replaced_ratings" if part == TRAIN else "ratings_also_held_out"
    data = count_dropped(data, repeated_ratings=len(new) - kept, **{reason: len(replaced)})
    return replace(
        count_dropped(data, not_rated=ratings.not_rated),
        users=users,
        items=items,
        user_index=np.concatenate([data.user_index[old], user_index[new]]),
        item_index=np.concatenate([data.item_index[old], item_index[new]]),
        rating=np.concatenate([data.rating[old], rows.value[new]]),
        part=parts,
        counted=data.counted or ratings.counted,
        time=_join_times(data.time, old, rows.time, new),
        time_fault=data.time_fault or rows.time_fault,
    )


def add_links(data: Dataset, links: Edges, mutual: bool = False) -> Dataset:
    """Append links. The last word on a link holds, so a weight of 0 or less can withdraw one.

    Among links that have weights, those that come with none get the median.
    """
    everyone, truster = links.source.add_to(data.users)
    everyone, trustee = links.target.add_to(everyone)
    keys, old_keys = pack(truster, trustee), pack(data.truster, data.trustee)
    rows = latest(keys, links)
    holds = rows.keep & ~outdated(keys, links, rows, old_keys, data.link_time)
    loops = truster == trustee
    denied = holds & ~loops & (rows.value <= 0)
    new = holds & ~loops & ~denied
    old = ~among(old_keys, keys[holds])
    before = np.ones(len(old), np.float32) if data.link_weight is None else data.link_weight
    unit = 1 if links.has_values or not len(before) else np.median(before)
    weight = np.concatenate([before[old], unit * rows.value[new]])
    data = count_dropped(
        data,
        self_links=loops.sum(),
        repeated_links=(~holds & ~loops).sum() + (~old).sum(),
        links_without_trust=denied.sum(),
    )
    data = replace(
        data,
        truster=np.concatenate([data.truster[old], truster[new]]),
        trustee=np.concatenate([data.trustee[old], trustee[new]]),
        link_time=_join_times(data.link_time, old, rows.time, new),
        link_weight=None if (weight == 1).all() else weight,
        time_fault=data.time_fault or rows.time_fault,
    )
    if mutual:
        data = make_mutual(data, keys[denied])
    check_size(len(data.truster), "links")

    # Somebody who appears only in dropped links is not a user.
    wanted = np.arange(len(everyone)) < len(data.users)
    wanted[data.truster] = wanted[data.trustee] = True
    index = (np.cumsum(wanted) - 1).astype(np.int32)
    users = everyone if wanted.all() else Ids(everyone.labels[wanted])
    return replace(data, users=users, truster=index[data.truster], trustee=index[data.trustee])


def make_mutual(data: Dataset, denied: Keys | None = None) -> Dataset:
    """Add each link's reverse, with its weight and time, unless it is there or is `denied`."""
    truster, trustee, weight = data.truster, data.trustee, data.link_weight
    settled = pack(truster, trustee)
    back = ~among(pack(trustee, truster), settled if denied is None else np.append(settled, denied))
    return replace(
        data,
        truster=np.concatenate([truster, trustee[back]]),
        trustee=np.concatenate([trustee, truster[back]]),
        link_time=_join_times(data.link_time, np.ones_like(back), data.link_time, back),
        link_weight=None if weight is None else np.concatenate([weight, weight[back]]),
    )


def set_factors(data: Dataset, tags: Tags) -> Dataset:
    listed = data.items.lookup(tags.item.labels)
    item = listed[tags.item.codes]
    rated = item >= 0
    if not rated.any():
        raise no_shared_id(tags.name, "item", tags.item.labels, data.items)
    codes, used = pd.factorize(tags.factor.codes[rated])
    factors, index = Ids().including(tags.factor.labels.take(used))
    item, factor = item[rated], index[codes]
    first = ~pd.Series(pack(item, factor)).duplicated().to_numpy()
    data = count_dropped(data, items_with_factors_but_no_rating=(listed < 0).sum())
    # Where the factor is a column of the ratings, repeating it loses nothing.
    data = count_dropped(data, repeated_factors=0 if tags.inline else (~first).sum())
    return replace(data, factors=factors, factor_item=item[first], factor_index=factor[first])


def no_shared_id(name: str, role: str, labels: pd.Index, ids: Ids) -> InputError:
    return InputError(
        f"{name}: shares no {role} id with the ratings: it has {labels[:3].tolist()}, and they "
        f"have {ids.labels[:3].tolist()}; check the file, its columns and how ids are spelled"
    )


def _join_times(first: Times | None, old: Mask, second: Times | None, new: Mask) -> Times | None:
    if first is None and second is None:
        return None
    pieces = [
        np.full(rows.sum(), "NaT", "datetime64[ns]") if times is None else times[rows]
        for times, rows in ((first, old), (second, new))
    ]
    return np.concatenate(pieces)
