"""Ratings without the codes for "not rated", and with none off the scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from graphrec_jax.data.read.choices import are_choices, choice_columns, to_choices
from graphrec_jax.data.read.columns import find_columns
from graphrec_jax.data.read.rows import Edges, to_edges
from graphrec_jax.data.read.schemas import Schema
from graphrec_jax.data.read.table import Table, as_numbers
from graphrec_jax.errors import InputError

_TELLING_RATINGS = 10
_SHORTEST_SCALE = 4
_NINES = (9, 99, 999, 9999)


@dataclass(frozen=True)
class Rules:
    """What the user says of the ratings."""

    missing: tuple[str, ...] = ()
    scale: tuple[float, float] | None = None

    @classmethod
    def given(cls, missing: Any, scale: str | Sequence[float] | None) -> Rules:
        listed = missing if pd.api.types.is_list_like(missing) else [missing]
        codes = tuple(str(code).strip() for code in listed if code is not None)
        if scale is None:
            return cls(codes)
        try:
            low, high = map(float, scale.split(",") if isinstance(scale, str) else scale)
        except TypeError, ValueError:
            low = high = 0
        if not low < high:
            raise InputError(f"expected --scale LOW,HIGH, such as 1,5, not {scale!r}")
        return cls(codes, (low, high))


def to_ratings(table: Table, schema: Schema, rules: Rules) -> Edges:
    if rules.scale is None and are_choices(table, schema):
        roles = choice_columns(table, schema)
        edges = to_choices(_without(rules.missing, table, roles.get("count")), roles)
    else:
        roles = find_columns(table, schema)
        edges = to_edges(_without(rules.missing, table, roles["rating"]), schema, roles)
    return replace(edges, not_rated=len(table) - len(edges.table))


def _without(values: tuple[str, ...], table: Table, column: int | None) -> Table:
    if not values or column is None:
        return table
    codes, cells = pd.factorize(table.cells[column], use_na_sentinel=False)
    text, missing = pd.Series(cells).astype(str).str.strip().fillna(""), pd.Series(values)
    unrated = text.isin(missing) | as_numbers(text).isin(as_numbers(missing).dropna())
    if missing.str.lower().isin(["", "nan"]).any():
        unrated |= text.str.lower().isin(["", "nan"])
    if unrated.all():
        raise InputError(f"{table.name}: no rating is left; each is a value of --missing")
    return table.take(~unrated.to_numpy()[codes])


def check_scale(ratings: Edges, rules: Rules, known: NDArray[np.float32]) -> None:
    """Refuse what is off the stated scale or, with none, off the one that the others show.

    `known` are ratings that were taken before. Nothing in their range is doubted.
    """
    if ratings.counted:
        return
    value = ratings.value
    if rules.scale:
        low, high = np.array(rules.scale, np.float32)
        cause = f"is outside the scale of {low:g} to {high:g}"
    elif len(known) and known.min() <= value.min() and value.max() <= known.max():
        return
    else:
        counts = pd.Series(np.concatenate([known, value])).value_counts(sort=False)
        levels = counts.index.to_numpy()
        usual = levels[~_strays(levels, counts.to_numpy())]
        low = known.min(initial=usual.min())
        high = known.max(initial=usual.max())
        cause = f"is far from the others, which run from {low:g} to {high:g}"
        if not len(known):
            _tell_zeros(ratings.table, counts)
    if value.min() < low or value.max() > high:
        row = int(np.argmax((value < low) | (value > high)))
        stray, count = f"{value[row]:g}", int((value == value[row]).sum())
        raise ratings.table.error(
            row,
            f"the rating {stray} ({count:,} of {len(value):,} rows) {cause}. Correct it, or pass "
            f'--missing {stray} if it means "not rated", or --scale '
            f"{min(low, value.min()):g},{max(high, value.max()):g} if it is a rating",
        )


def _strays(levels: NDArray[np.float32], counts: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Which distinct values are typos or codes: far past the end of a scale, or a lone -1."""
    order = np.argsort(np.abs(levels))
    size, below = np.abs(levels[order]).astype(np.float64), np.cumsum(counts[order])
    total = below[-1]
    reach = np.maximum(size[:-1], _SHORTEST_SCALE)
    rare = total - below[:-1] <= max(1, total / 100)
    factor = np.where(np.isin(size[1:], _NINES), 1.8, np.where(rare, 2, 5.5))
    for last in np.flatnonzero(size[1:] >= factor * reach):
        # A scale is in use up to its end. Counts thin out, so their gaps mean nothing.
        inside = below[last]
        top = inside - below[: last + 1][size[: last + 1] < 0.9 * size[last]].max(initial=0)
        median = size[np.searchsorted(below, inside / 2)]
        is_scale = top >= max(5, inside / 100) or median > size[last] / 2
        telling = inside >= max(_TELLING_RATINGS, total / 100)
        if last and is_scale and telling and not _is_next_leap(*size[last - 1 : last + 2]):
            return np.abs(levels) > size[last]
    negative = levels[levels < 0]
    coded = 0 < len(negative) <= 2 and not (negative % 1).any() and not _is_low_tail(levels, counts)
    return (levels < 0) & (coded and total >= _TELLING_RATINGS and levels.max() > -2 * levels.min())


def _is_next_leap(before: float, end: float, after: float) -> bool:
    """Weights of events grow by leaps, as 1, 10, 100 or 1, 2, 5, 10 do."""
    return 0 < 2 * before < end and after / end <= 1.2 * end / before and after not in _NINES


def _is_low_tail(levels: NDArray[np.float32], counts: NDArray[np.integer]) -> bool:
    """A scale such as -5 to 5, used mostly at its top, thins out through 0 with no gap."""
    negatives, zeros = counts[levels < 0].sum(), counts[levels == 0].sum()
    most = min(zeros + 2 * np.sqrt(zeros), max(3, counts.sum() / 50))
    return bool(levels.min() >= -3 and negatives <= most)


def _tell_zeros(table: Table, counts: pd.Series) -> None:
    others = counts.index[counts.index != 0]
    if counts.idxmax() == 0 and len(others) > 2 and others.min() == 1:
        table.tell(
            f"0 is the commonest rating ({counts.max():,} of {counts.sum():,} rows), and the "
            'others start at 1; if it means "not rated", pass --missing 0'
        )
