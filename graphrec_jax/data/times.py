"""Times, which matter only to choose among the ratings of a repeated pair."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from graphrec_jax.data.header import HEAD_ROWS
from graphrec_jax.data.schemas import matching
from graphrec_jax.data.table import Table, as_numbers, is_blank

_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d|[A-Za-z]{3,9} \d\d?, \d{4}"
)
# Below Unix times since 1971 and dates written as 19700101, and above any rating scale.
_EARLIEST = 19_000_000
_NULLS = ("NA", "NaT", "NaN", "nan", "NULL", "null", "None", "\\N")


def are_times(column: pd.Series) -> bool:
    head = column.head(HEAD_ROWS)
    text = head[~is_blank(head)].astype(str).str.strip()
    return bool(len(text) and (text.str.match(_DATE) | (as_numbers(text) >= _EARLIEST)).all())


def time_ranks(table: Table, position: int, rows: NDArray[np.intp]) -> list[NDArray[Any]]:
    """The order in time of some rows, `[rows]`, under each reading that the column allows.

    There are two readings if days and months cannot be told apart. An empty time is the earliest.
    """
    column = table.cells[position]
    text = _text(column.iloc[rows])
    dates = matching("time", table.header or [], [position])
    if dates and text.dropna().str.match(r"\d\d?:\d\d").all():  # the date has its own column
        column = table.cells[dates[0]]
        text = (_text(column.iloc[rows]) + " " + text.fillna("")).str.strip()
    blank = text.isna().to_numpy()
    readings = [as_numbers(text)]
    if readings[0].count() < text.count():
        readings = [pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")]
    if readings[0].count() < text.count():
        with warnings.catch_warnings(action="ignore"):
            readings = [
                pd.to_datetime(text, format="mixed", dayfirst=first, utc=True, errors="coerce")
                for first in _day_first(column)
            ]
    if len(unread := np.flatnonzero(readings[0].isna().to_numpy() & ~blank)):
        cause = f"{text.iloc[unread[0]]!r} is not a time, and one is needed as the pair repeats"
        raise table.error(rows[unread[0]], cause)
    return [times.rank(method="dense", na_option="top").to_numpy() for times in readings]


def _text(column: pd.Series) -> pd.Series:
    text = column.astype(str).str.strip()
    return text.mask(is_blank(column) | text.isin(_NULLS))


def _day_first(column: pd.Series) -> list[bool]:
    text = column.astype(str)
    above_twelve = "(?:1[3-9]|[23][0-9])"
    if text.str.match(rf"\s*{above_twelve}[-/.]\d\d?[-/.]").any():
        return [True]
    if text.str.match(rf"\s*(?:\d\d?[-/.]{above_twelve}[-/.]|\d{{4}}[-/.])").any():
        return [False]
    return [True, False]
