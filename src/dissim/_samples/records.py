"""Tables of running moments: making them, adding them up in a fixed order, and finishing them."""

from __future__ import annotations

import threading
from typing import Any, NoReturn

import numpy as np

from dissim import _features, _gate, _memory, _parameters
from dissim._kernels.moments import HEAD, Output, Summariser
from dissim._samples.source import FLOATS
from dissim._types import Array

# Columns of a record that Python reads; csrc/moments.h has the whole layout.
WEIGHT, COUNT, UNIT, PENDING = 0, 4, 5, 6


def check_dtype(dtype: Any) -> np.dtype[Any]:
    checked: np.dtype[Any] = np.dtype(dtype)
    if checked not in FLOATS:
        raise TypeError(f"dtype must be float32 or float64, not {checked}")
    return checked


def omits_nan(nan_policy: str) -> bool:
    _parameters.check_choice(nan_policy, "nan_policy", ("raise", "omit"))
    return nan_policy == "omit"


def new_summariser(
    width: int, scale: Any, omit_nan: bool, features: Array | None = None
) -> Summariser:
    if scale is not None:
        scale = _features.per_feature(scale, features, "scale")
        scale = _parameters.positive_per_feature(scale, "scale", width)
    return Summariser(width, scale, omit_nan)


def new_records(summariser: Summariser, count: int) -> Array:
    return np.zeros((count, summariser.record_size))


def width_of(records: Array) -> int:
    return (int(records.shape[1]) - HEAD) // 2


def are_sound(records: Array) -> bool:
    """Whether loaded records hold only what samples could have put there."""
    if records.ndim != 2 or records.shape[1] < HEAD or records.shape[1] % 2:
        return False
    sizes = records[:, [WEIGHT, COUNT, UNIT, PENDING]]
    return bool(np.isfinite(records).all() and (sizes >= 0).all() and (sizes[:, 1] < 2**53).all())


def reordered(records: Array, order: Array) -> Array:
    """The records with their features in another order."""
    return records.take(np.concatenate([range(HEAD), HEAD + order, HEAD + len(order) + order]), 1)


def as_wholes(records: Array) -> Array:
    """A view with one item for each record. Those scatter several times faster than rows do."""
    return records.view(f"V{records.itemsize * records.shape[1]}")[:, 0]


def with_room(records: Array, count: int) -> Array:
    """The records, or a longer copy if there are fewer than `count`."""
    if len(records) >= count:
        return records
    longer = np.zeros((max(count, len(records) * 3 // 2), records.shape[1]))
    longer[: len(records)] = records
    return longer


def new_output(count: int, width: int, dtype: np.dtype[Any]) -> Output:
    size = count * (width * dtype.itemsize + 16)
    _memory.check_fits(size, "the summary", "check the axes, or summarise a part at a time")
    return Output(count, width, dtype)


def refuse_record(record: Array, name: str, omit_nan: bool, dtype: np.dtype[Any]) -> NoReturn:
    """Explain why an object whose samples are all valid has no moments."""
    if not record[COUNT]:
        left = " once those with NaN or masked cells are omitted" * omit_nan
        raise ValueError(f"{name} has no samples{left}; drop it")
    if not record[UNIT]:
        raise ValueError(f"weights are all 0 for {name}; drop it or give a sample some weight")
    refuse_overflow(name, dtype)


def refuse_overflow(name: str, dtype: np.dtype[Any]) -> NoReturn:
    wider = " or use dtype=float64" * (dtype == _gate.FLOAT32)
    raise ValueError(f"the moments of {name} overflow {dtype}; pass a larger scale={wider}")


class Total:
    """The sum of numbered tables, added in pairs up a fixed tree, whichever are ready first."""

    def __init__(self, summariser: Summariser, count: int) -> None:
        self._summariser, self._count = summariser, count
        self._lock = threading.Lock()
        self._waiting: dict[tuple[int, int], Array] = {}

    def add(self, position: int, records: Array) -> Array | None:
        """Take a table. After the last one, return the first, which now holds the sum."""
        for level in range((self._count - 1).bit_length()):
            node = position >> level
            if (node ^ 1) << level >= self._count:
                continue
            with self._lock:
                sibling = self._waiting.pop((level, node // 2), None)
                if sibling is None:
                    self._waiting[level, node // 2] = records
                    return None
            records, later = (sibling, records) if node % 2 else (records, sibling)
            self._summariser.merge(records, later)
        return records
