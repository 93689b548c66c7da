"""A table's columns as ids and numbers. Text is checked once for each distinct value."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from graphrec_jax.data.ids import Ids, factorize, narrow
from graphrec_jax.data.read.files import UNDECODED
from graphrec_jax.data.read.table import Table
from graphrec_jax.errors import InputError

_DECIMAL = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
# Integers that have become floating-point, as pandas (7.0), NumPy and R (1e+05) write them.
_WHOLE_FLOAT = r"0|-?[1-9][0-9]*|-?(0|[1-9][0-9]*)\.0+|-?[0-9](\.[0-9]+)?e\+[0-9]{2}"
_GROUPED = "0|[1-9][0-9]{0,2}([,.'\xa0\u202f][0-9]{3})*"
_ROUNDED = r"[0-9]([.,][0-9]+)?E\+[0-9]{2}"


@dataclass(frozen=True, eq=False)
class IdColumn:
    """Row `r` holds `labels[codes[r]]`."""

    codes: NDArray[np.intp]  # [rows]
    labels: pd.Index

    def expand(self) -> pd.Index:
        return self.labels.take(self.codes)

    def add_to(self, ids: Ids) -> tuple[Ids, NDArray[np.int32]]:
        """`ids` with this column's new ones, and the index of each row."""
        ids, index = ids.including(self.labels)
        return ids, index[self.codes]


def id_column(table: Table, position: int, role: str, known: Ids | None = None) -> IdColumn:
    """`7.0` is read as `7` among whole numbers, unless it is spelled so among the `known` ids."""
    try:
        codes, labels = factorize(table.cells[position])
    except InputError as error:
        raise InputError(f"{table.name}: the {role} column cannot be ids: {error}") from None

    def refuse(faulty: NDArray[np.bool_], cause: str) -> None:
        if faulty.any():
            row = int(np.argmax(faulty[codes]))
            raise table.error(row, cause.format(role, str(labels[codes[row]])[:60]))

    if (codes < 0).any():
        raise table.error(int(np.argmin(codes)), f"the {role} is missing")
    if labels.dtype == np.int64:
        return IdColumn(codes, labels)
    text = labels.astype(str).str.strip()
    refuse(np.asarray(text == ""), "the {} is missing")
    if not table.is_text:
        return IdColumn(codes, labels)

    if table.wrong_encoding:
        refuse(
            np.asarray(text.str.contains(UNDECODED, regex=False)),
            f"the {{}} {{!r}} has a byte that is not {table.wrong_encoding}; correct it, or name "
            "the file's encoding: --encoding cp1252 for Excel's CSV in western languages, or "
            "cp1250, cp1251, gbk, shift_jis, ...",
        )
    refuse(
        np.asarray(text.str.fullmatch(_ROUNDED)),
        "the {} {} is a number whose digits a spreadsheet has rounded; export ids as text",
    )
    if np.all(text.str.fullmatch(_GROUPED)):
        refuse(
            np.asarray(text.str.len() > 3),
            "the {} {!r} has a spreadsheet's thousands mark; export ids with no grouping",
        )
    if table.separator:
        has_rows = text.str.contains("[\r\n]") & text.str.contains(table.separator, regex=False)
        refuse(
            np.asarray(has_rows),
            "the {} {!r} runs over several rows; a quote is not closed",
        )
    if (narrowed := narrow(text)).dtype == np.int64:
        return IdColumn(codes, narrowed)
    literal = known is not None and (known.lookup(text[text.str.contains("[.e]")]) >= 0).any()
    if not literal and np.all(text.str.fullmatch(_WHOLE_FLOAT)):
        floats = text.astype(np.float64).to_numpy()
        if ((floats == np.round(floats)) & (np.abs(floats) < 2**53)).all():
            return IdColumn(codes, pd.Index(floats.astype(np.int64)))
    refuse(np.asarray(text == "\\N"), "the {} is missing (a database's \\N)")
    column = IdColumn(codes, text)
    _tell_doubts(table, column, role)
    return column


def _tell_doubts(table: Table, column: IdColumn, role: str) -> None:
    """Show an id that may hold escapes, or be no id, such as NULL or Total among numbers."""

    def tell(doubtful: NDArray[np.bool_], assumption: str) -> None:
        if doubtful.any():
            row = int(np.argmax(doubtful[column.codes]))
            table.tell(f"the {role} {column.labels[column.codes[row]][:60]!r} {assumption}", row)

    tell(
        np.asarray(column.labels.str.contains(r'\\["\\]')),
        "keeps its backslashes; if they are escapes, export with doubled quotes and no escapes",
    )
    remarks = np.asarray(column.labels.str.startswith("# "))
    tell(remarks, "is read as an id, as its row is full; if it is a comment, delete the row")
    words = ~np.asarray(column.labels.str.isdecimal()) & ~remarks
    if words.sum() <= max(2, len(words) / 100) and words.sum() < (~words & ~remarks).sum():
        tell(
            words, "is read as an id, though the others are numbers; if it is none, delete the row"
        )


def number_column(table: Table, position: int, role: str) -> NDArray[np.float32]:
    """Finite numbers, `[rows]`. Text may have decimal commas."""
    column = table.cells[position]
    if column.dtype.kind in "biuf":
        numbers = column.to_numpy(np.float64, na_value=np.nan)
    else:
        numbers = _parse_numbers(table, column.astype(str), role)
    with np.errstate(over="ignore"):
        values = numbers.astype(np.float32)
    if not (finite := np.isfinite(values)).all():
        row = int(np.argmin(finite))
        cell = str(column.iloc[row]).strip()
        cause = f"{cell[:60]!r} is not a finite number" if cell else "is missing"
        others = len(values) - int(finite.sum()) - 1
        more = f" (and {others:,} more like it)" if others else ""
        fix = f'; if it means "not rated", pass --missing {cell[:60]!r}' * (role == "rating")
        if fix and others and not finite.any():
            fix = "; for clicks, plays or purchases, pass --columns USER,ITEM"
        raise table.error(row, f"the {role} {cause}{more}{fix}")
    # A weight of 0 is no link, so one that is too small for float32 must not become 0.
    values[(values == 0) & (numbers > 0)] = np.finfo(np.float32).smallest_subnormal
    return values


def _parse_numbers(table: Table, column: pd.Series, role: str) -> NDArray[np.float64]:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    text = distinct.str.strip().str.replace("−", "-")
    if text.str.lower().isin(["true", "false"]).all():
        return np.asarray(text.str.lower() == "true", np.float64)[codes]
    commas = np.asarray(text.str.contains(","))
    if commas.any() or role == "count":  # a count is seldom a fraction
        points = np.asarray(text.str.contains(".", regex=False))
        for marked in (commas, points):
            if marked.any() and np.all(text[marked].str.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}")):
                row = int(np.argmax(marked[codes]))
                raise table.error(
                    row,
                    f"the {role} {text[int(codes[row])]!r} may have a decimal or a thousands "
                    "mark; "
                    "write numbers with a decimal point and no grouping",
                )
        text = text.str.replace(",", ".")
    text = text.where(np.asarray(text.str.fullmatch(_DECIMAL)))
    return text.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)[codes]
