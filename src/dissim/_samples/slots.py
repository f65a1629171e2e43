"""Each group's row among an accumulator's records, which batches of labels look up and extend."""

from __future__ import annotations

from typing import Any

import numpy as np

from dissim._kernels.keys import KeyIndex, number_objects
from dissim._samples.groups import ascend, has_plain_bytes, key_bytes, native, sort_order
from dissim._types import Array


class Slots:
    """Labels of one dtype, numbered in their order of arrival.

    They need no table for as long as they are consecutive integers.
    """

    def __init__(self, labels: Array) -> None:
        """`labels` are distinct."""
        self._dtype, self._example = native(labels.dtype), labels[:1].copy()
        self._index: range | KeyIndex | dict[Any, int] = _as_range(labels) or self._table_of(labels)

    def _table_of(self, labels: Array) -> KeyIndex | dict[Any, int]:
        is_plain = has_plain_bytes(self._dtype)
        table: KeyIndex | dict[Any, int] = KeyIndex(self._dtype) if is_plain else {}
        self._add_to(table, labels)
        return table

    def __len__(self) -> int:
        return len(self._index)

    def labels(self) -> Array:
        if isinstance(self._index, range):
            return np.asarray(np.arange(len(self)).astype(self._dtype) + self._example)
        if isinstance(self._index, dict):
            return np.fromiter(self._index, self._dtype, len(self))
        return self._index.distinct()

    def able_to_hold(self, labels: Array) -> Slots:
        """These slots, or the same in a wider dtype; an error for labels of another kind."""
        if labels.dtype == self._dtype and labels.dtype.kind != "O":
            return self
        dtype = _common_dtype(self._example, labels)
        return self if dtype == self._dtype else Slots(self.labels().astype(dtype))

    def add(self, labels: Array) -> Array | slice:
        """The slots of distinct labels, with new ones for those that have none yet."""
        if isinstance(known := self._index, range):
            if (new := _as_range(labels)) and known.start <= new.start <= known.stop:
                self._index = range(known.start, max(known.stop, new.stop))
                return slice(new.start - known.start, new.stop - known.start)
            self._index = known = self._table_of(self.labels())
        return self._add_to(known, labels)

    def _add_to(self, index: KeyIndex | dict[Any, int], labels: Array) -> Array:
        rows = np.empty(len(labels), np.int64)
        if isinstance(index, dict):
            objects = labels.astype(self._dtype, copy=False).tolist()
            index.update(number_objects(objects, index, rows))
        elif not index.look_up(keys := key_bytes(labels, self._dtype), rows):
            index.reserve(int(np.count_nonzero(rows < 0)))
            index.add(keys, rows)
        return rows


def _as_range(labels: Array) -> range | None:
    if labels.dtype.kind not in "iu" or not len(labels):
        return None
    first, last = labels.item(0), labels.item(-1)
    is_range = last - first == len(labels) - 1 and ascend(labels)
    return range(first, last + 1) if is_range else None


def _common_dtype(first: Array, second: Array) -> np.dtype[Any]:
    """The dtype that holds two batches' labels exactly."""
    dtypes = first.dtype, second.dtype
    kinds = {dtype.kind for dtype in dtypes}
    if kinds <= set("biu") or (len(kinds) == 1 and kinds != {"O"}):
        common = np.result_type(*dtypes)
        if common.kind != "f" or kinds == {"f"}:
            return common
    if kinds & set("Mm"):
        raise TypeError(
            f"groups were {dtypes[0]} and are now {dtypes[1]}; convert them all with .astype"
        )
    sort_order(np.concatenate([first[:1], second[:1]], dtype=object))
    return np.dtype(object)
