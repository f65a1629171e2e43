"""Gives each row of a table the number of its group's record."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from dissim import _gate, _pool
from dissim._errors import row_error
from dissim._kernels.keys import KeyIndex, as_texts, leading_words, number_objects, survey
from dissim._kernels.moments import Summariser
from dissim._labelled import has_missing_part
from dissim._types import Array

_PIECE = 1 << 16  # keys handled in one step
_GLIMPSE = 2048  # keys from which their range is guessed
_FEW_TEXTS = 256
_INT64 = np.dtype(np.int64)

Keys = Array | Sequence[Any]


def as_keys(groups: Any, count: int) -> Keys:
    keys: Keys
    if type(groups) is np.ndarray and groups.shape == (count,):
        return groups
    if isinstance(groups, str | bytes) or not hasattr(groups, "__iter__"):
        raise TypeError(f"groups must be a sequence with one group per row, not {groups!r}")
    if hasattr(groups, "__array__"):
        _gate.refuse_masked_cells(groups, "groups")
        keys = np.asarray(groups)
        keys = keys[:, 0] if keys.shape[1:] == (1,) else keys
        shape = keys.shape
    else:
        keys = groups if isinstance(groups, list | tuple) else list(groups)
        shape = (len(keys),)
    if shape != (count,):
        raise ValueError(f"groups must have one entry for each of {count} rows, not shape {shape}")
    return keys


class Numbering(abc.ABC):
    """Row i of a batch belongs to record `codes[i] - first`, of `len(self)` so far."""

    first = 0
    is_sorted = False  # whether the codes are expected never to fall

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def codes(self, rows: slice, workers: int) -> Array:
        """Integers for these rows, valid until the next call."""

    @abc.abstractmethod
    def labelled(self, records: Array, summariser: Summariser) -> tuple[Array, Array]:
        """The groups, and their records."""


class Range(Numbering):
    """Integers or dates that are expected to lie close together are their own codes."""

    def __init__(self, keys: Array, first: int, count: int, is_sorted: bool) -> None:
        self._keys, self.first, self._count, self.is_sorted = keys, first, count, is_sorted

    def __len__(self) -> int:
        return self._count

    def codes(self, rows: slice, workers: int) -> Array:
        return self._keys[rows]

    def labelled(self, records: Array, summariser: Summariser) -> tuple[Array, Array]:
        values, records = summariser.close_gaps(records, self.first)
        return values.astype(native(self._keys.dtype), copy=False), records


class Hashed(Numbering):
    """Keys of a fixed size are numbered by their bytes."""

    def __init__(self, keys: Array) -> None:
        self._keys, self._dtype = keys, native(keys.dtype)
        self._index = KeyIndex(self._dtype)
        self._codes = np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self._index)

    def codes(self, rows: slice, workers: int) -> Array:
        keys = self._keys[rows]
        if len(self._codes) < len(keys):
            self._codes = np.empty(len(keys), np.int64)
        codes, start = self._codes[: len(keys)], 0
        # Only one thread can add keys, so the others join in once few keys are new.
        is_settled = False
        while start < len(keys) and not is_settled:
            own, before = codes[start : start + _PIECE], len(self._index)
            own.fill(-1)
            self._index.add(key_bytes(keys[start : start + _PIECE], self._dtype), own)
            start += _PIECE
            is_settled = workers > 1 and len(self._index) - before < _PIECE // 256
            is_settled = is_settled and own.min() < before // 2 + 1
        if start >= len(keys):
            return codes
        pieces = _pool.spans(len(keys), _PIECE)[start // _PIECE :]
        unknown = set()

        def look_up(piece: slice) -> None:
            if not self._index.look_up(key_bytes(keys[piece], self._dtype), codes[piece]):
                unknown.add(piece.start)

        _pool.run(look_up, pieces, workers)
        for piece in pieces:
            if piece.start in unknown:
                self._index.add(key_bytes(keys[piece], self._dtype), codes[piece])
        return codes

    def labelled(self, records: Array, summariser: Summariser) -> tuple[Array, Array]:
        labels = self._index.distinct()
        if self._dtype.kind in "fMm" and (labels != labels).any():
            for piece in _pool.spans(len(self._keys), _PIECE):
                is_nan = self._keys[piece] != self._keys[piece]
                if is_nan.any():
                    _refuse_missing(self._keys, piece.start + _gate.first_row(is_nan))
        return labels, records


class Objects(Numbering):
    """Any other keys are numbered as Python objects."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._known: dict[Any, int] = {}

    def __len__(self) -> int:
        return len(self._known)

    def codes(self, rows: slice, workers: int) -> Array:
        codes = np.empty(rows.stop - rows.start, np.int64)
        for piece in _pool.spans(len(codes), _PIECE):
            start = rows.start + piece.start
            keys = self._keys[start : rows.start + piece.stop]
            keys = keys.tolist() if isinstance(keys, np.ndarray) else list(keys)
            try:
                self._known |= number_objects(keys, self._known, codes[piece])
            except TypeError as error:
                raise TypeError(
                    f"groups must hold numbers, text, dates or tuples of them ({error}); "
                    "turn each row of several columns into a tuple"
                ) from None
        return codes

    def labelled(self, records: Array, summariser: Summariser) -> tuple[Array, Array]:
        may_be_missing = not set(map(type, self._known)) <= {str, int}
        if may_be_missing and any(map(has_missing_part, self._known)):
            row = next(i for i, key in enumerate(self._keys) if has_missing_part(key))
            _refuse_missing(self._keys, row)
        return as_label_array(list(self._known)), records


def has_plain_bytes(dtype: np.dtype[Any]) -> bool:
    """Whether two keys are equal exactly when their `key_bytes` are."""
    return dtype.itemsize > 0 and (dtype.kind in "biuMmSU" or dtype.char in "efd")


def key_bytes(keys: Array, dtype: np.dtype[Any]) -> Array:
    if keys.dtype.kind == "f":
        keys = keys + 0  # -0 is the same group as 0
    return np.ascontiguousarray(keys, dtype)


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder()


def ranges(keys: Keys, spare: int) -> list[Numbering]:
    """The ranges to try, fastest first. They are guessed from a few keys.

    One is tried if at most `spare` of its records can go unused, or a third are seen in use.
    """
    if not (isinstance(keys, np.ndarray) and keys.dtype.kind in "iuMm" and len(keys)):
        return []
    is_partial = len(keys) > _GLIMPSE
    seen = np.append(keys[:: len(keys) // _GLIMPSE + 1], keys[-1]) if is_partial else keys
    low, high, is_sorted, _ = survey(seen.astype(np.int64))
    least = 0 if keys.dtype.kind == "u" else -(1 << 62)  # beyond which codes would wrap
    is_short = high - low < len(keys) + 64 and least <= low < 1 << 62
    if not (is_short and (high - low < spare or _is_dense(keys, low, high))):
        return []
    exact = Range(keys, low, high - low + 1, is_sorted)
    if not is_partial:
        return [exact]
    margin = (high - low) // 32 + 4
    low = max(low - margin, least)
    wider = Range(keys, low, high + margin - low + 1, False)
    return [exact, wider] if is_sorted else [wider]


def by_value(keys: Keys) -> Numbering:
    """The numbering that cannot be wrong."""
    if isinstance(keys, np.ndarray) and has_plain_bytes(keys.dtype):
        return Hashed(keys)
    return Objects(keys)


def _is_dense(keys: Array, low: int, high: int) -> bool:
    """Whether at least a third of these integers are keys, by looking at about as many keys."""
    is_seen = np.zeros(high - low + 1, bool)
    some = keys[:: max(len(keys) // len(is_seen), 1)]
    for piece in _pool.spans(len(some), _PIECE):
        is_seen.put(some[piece].astype(np.int64) - low, True, mode="clip")
    return 3 * int(np.count_nonzero(is_seen)) >= len(is_seen)


def as_label_array(labels: list[Any]) -> Array:
    """Labels in a plain dtype if one holds them exactly, else as objects."""
    if labels and (texts := as_texts(labels)) is not None:
        return texts
    if set(map(type, labels)) != {str} and all(map(np.isscalar, labels)):
        plain = np.array(labels)
        if plain.dtype.kind in "iu" or all(map(_are_same, plain, labels)):
            return plain
    return np.fromiter(labels, object, len(labels))


def _are_same(stored: Any, given: Any) -> bool:
    # NumPy would call a rounded integer equal to the original, and Python does not.
    is_number = isinstance(stored, np.floating)
    return bool((stored.item() if is_number else stored) == given)


def ascend(labels: Array) -> bool:
    """Whether labels of a plain dtype are in strict order."""
    if labels.dtype == _INT64 and labels.flags.c_contiguous and labels.flags.aligned:
        return survey(labels)[3]
    if len(labels) > _GLIMPSE and not ascend(labels[:_GLIMPSE]):
        return False
    return int(np.count_nonzero(labels[:-1] < labels[1:])) >= len(labels) - 1


def sort_order(labels: Array) -> Array:
    if labels.dtype.kind == "U" and labels.itemsize and len(labels) > _FEW_TEXTS:
        # Integers sort many times faster, and leave text that is in order, or nearly.
        texts = key_bytes(labels, native(labels.dtype)).view(np.uint32)
        words = leading_words(texts.reshape(len(labels), -1))
        order = words.argsort()
        words = words.take(order)
        has_ties = (words[1:] == words[:-1]).any()
        return order.take(labels.take(order).argsort(kind="stable")) if has_ties else order
    try:
        # Whichever sort is quicker for the dtype.
        return labels.argsort(kind=None if labels.dtype.kind in "iuf" else "stable")
    except TypeError as error:
        raise TypeError(f"groups cannot be sorted ({error}); give them all one type") from None


def _refuse_missing(keys: Keys, row: int) -> NoReturn:
    raise row_error(f"groups holds {keys[row]} in", row, "; drop the row or give it a group")
