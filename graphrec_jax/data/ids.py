"""The user's own ids, and the dense indices that stand for them in arrays."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphrec_jax.errors import InputError

INDEX_LIMIT = int(np.iinfo(np.int32).max)

# The one way that an integer is written: "007", "+7" and "-0" are text.
_INTEGER = r"0|-?[1-9][0-9]{0,17}"


def check_size(count: int, what: str) -> None:
    if count > INDEX_LIMIT:
        raise InputError(f"{count:,} {what} are more than 32-bit indices hold ({INDEX_LIMIT:,})")


def narrow(text: pd.Index) -> pd.Index:
    """Text labels as integers if all of them print back the same; otherwise unchanged."""
    return text.astype("int64[pyarrow]").astype(np.int64) if _is_integer(text).all() else text


@contextmanager
def _checking() -> Iterator[None]:
    """pandas and Arrow find the values that cannot be ids."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise InputError(f"the id {error.object[:60]!r} is not valid UTF-8 text") from None
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"ids must be a flat list of numbers or text ({error})") from None


@_checking()
def factorize(ids: Any) -> tuple[NDArray[np.intp], pd.Index]:
    """Codes `[n]` into the distinct labels, in order of first appearance. Missing ids get -1."""
    codes, distinct = pd.factorize(_as_array(ids))
    labels = pd.Index(distinct, tupleize_cols=False)
    if isinstance(labels, pd.CategoricalIndex):
        labels = labels.astype(labels.categories.dtype)
    if labels.dtype.kind == "i":
        return codes, labels.astype(np.int64)
    if labels.dtype == "string":
        return codes, labels.astype(str)
    if labels.dtype.kind == "f":
        _check_exact(labels.to_numpy())
    return codes, _index([_plain(label) for label in labels.tolist()])


@dataclass(frozen=True, eq=False)
class Ids:
    """Distinct labels. Index `i` in any array stands for `labels[i]`.

    Two labels are one id if they print the same, outer spaces aside: `1`, `1.0` and `"1"` are one
    id, and `"007"` is not `7`. The labels are integers, text, or a mixture that JSON can hold.
    """

    labels: pd.Index = field(default_factory=lambda: pd.Index([], dtype=str))

    def __len__(self) -> int:
        return len(self.labels)

    def lookup(self, ids: Any) -> NDArray[np.int32]:
        """The index of each id, `[n]`, or -1 where it is unknown or missing."""
        ids = _as_array(ids)
        if isinstance(ids.dtype, np.dtype) and ids.dtype.kind == "i":
            return self._find(pd.Index(ids, dtype=np.int64))
        codes, labels = factorize(ids)
        return np.append(self._find(labels), np.int32(-1))[codes]

    def including(self, labels: pd.Index) -> tuple[Ids, NDArray[np.int32]]:
        """These ids followed by the new ones among `labels`, and the index of each label."""
        index = self._find(labels) if len(self) else np.full(len(labels), -1, np.int32)
        unknown = index < 0
        if not unknown.any():
            return self, index
        new = labels[unknown]
        codes, _ = pd.factorize(new if new.dtype == np.int64 else _keys(new))
        new = new[np.unique(codes, return_index=True)[1]]
        check_size(len(self) + len(new), "ids")
        index[unknown] = len(self) + codes
        if not len(self):
            return Ids(new), index
        # New ids take the type of the old where that changes nobody's spelling.
        if self.labels.dtype == "str":
            new = _text(new)
        elif self.labels.dtype == np.int64 and new.dtype == "str":
            new = narrow(new)
        if new.dtype == self.labels.dtype != object:
            return Ids(self.labels.append(new)), index
        # pandas would give a mixture of numbers one type, and so turn 1 into 1.0.
        return Ids(_index([*self.labels.tolist(), *new.tolist()])), index

    def checksum(self, size: int | None = None) -> tuple[int, int]:
        """The size and CRC of the labels' text, or of its start. `including` only lengthens it."""
        text = "\0".join([*_text(self.labels).tolist(), ""]).encode()[:size]
        return len(text), zlib.crc32(text)

    def _find(self, labels: pd.Index) -> NDArray[np.int32]:
        if labels.dtype == np.int64:
            integers, positions = self._integers
            found = positions[integers.get_indexer(labels)]
            if integers is not self.labels:
                long = (labels >= 10**18) | (labels <= -(10**18))
                if long.any():
                    found[long] = self._find(_text(labels[long]))
            return found
        keys = _keys(labels)
        if self.labels.dtype == np.int64 and not keys.str.fullmatch("-?[0-9]{19}").any():
            found, is_integer = np.full(len(keys), -1, np.int32), _is_integer(keys)
            found[is_integer] = self._find(narrow(keys[is_integer]))
            return found
        return self._keys.get_indexer(keys.astype(object)).astype(np.int32)

    @cached_property
    def _keys(self) -> pd.Index:
        # An index of objects keeps its hash table between queries.
        return _keys(self.labels).astype(object)

    @cached_property
    def _integers(self) -> tuple[pd.Index, NDArray[np.int32]]:
        """The ids that are integers, and their indices followed by -1."""
        if self.labels.dtype == np.int64:
            integers, positions = self.labels, np.arange(len(self))
        else:
            keys = _keys(self.labels)
            positions = np.flatnonzero(_is_integer(keys))
            integers = narrow(keys[positions])
        return integers, np.append(positions, -1).astype(np.int32)


@_checking()
def _as_array(ids: Any) -> Any:
    if isinstance(ids, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return ids
    if hasattr(ids, "__array__"):
        array = np.atleast_1d(np.asarray(ids))
        if array.ndim > 1:
            raise InputError(f"ids must be a flat list, not an array of shape {array.shape}")
        return array
    return _index(list(ids) if pd.api.types.is_list_like(ids) else [ids])


def _index(values: list[Any]) -> pd.Index:
    """An index of integers or of text where all values are one of those. Never of floats."""
    index = pd.Index(values, dtype=object, tupleize_cols=False)
    if index.inferred_type in ("string", "empty"):
        return index.astype(str)
    if index.inferred_type == "integer" and (narrowed := index.infer_objects()).dtype == np.int64:
        return narrowed
    return index


def _plain(label: Any) -> int | float | str:
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        _check_exact(np.array([label]))
        return int(label)
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return label if type(label) in (int, float) else str(label).encode().decode()


def _check_exact(floats: NDArray[np.floating]) -> None:
    rounded = floats[np.abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1)]
    if len(rounded):
        raise InputError(
            f"the id {rounded[0]} is a floating-point number too large to hold all its digits; "
            "store ids as integers or text"
        )


def _is_integer(text: pd.Index) -> NDArray[np.bool_]:
    return np.asarray(text.str.fullmatch(_INTEGER))


def _text(labels: pd.Index) -> pd.Index:
    if labels.dtype == np.int64:
        return pd.Index(pc.cast(pa.array(labels), pa.large_string()), dtype=str)
    return labels.astype(str)


def _keys(labels: pd.Index) -> pd.Index:
    """The text by which labels are compared."""
    text = pc.replace_substring(pa.array(_text(labels), pa.large_string()), "\xa0", " ")
    return pd.Index(pc.utf8_normalize(pc.utf8_trim_whitespace(text), "NFC"), dtype=str)
