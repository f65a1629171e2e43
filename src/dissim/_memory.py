"""Outputs: refusing those that cannot fit, and checking those that the user provides."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from dissim import _aligned, _gate, _labelled
from dissim._csr import Csr
from dissim._types import Array

# Anything smaller fits on every machine.
_LARGE = 1 << 25

BLOCK_BYTES = 1 << 27
_NUMBERS = (int, float, np.integer, np.floating)


@functools.cache
def machine_bytes() -> float:
    if not hasattr(os, "sysconf"):
        return math.inf  # Windows never overcommits, so the allocation itself fails at once
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_fits(size: int, what: str, cure: str) -> None:
    """Raise MemoryError now, rather than let the OS kill the process later."""
    if size > machine_bytes():
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB, and this machine has "
            f"{machine_bytes() / 1e9:,.1f} GB; {cure}"
        )


def budget(memory: Any) -> int:
    """Check a `memory=` argument."""
    if not isinstance(memory, _NUMBERS):
        raise TypeError(f"memory must be a number of bytes, such as 2**27, not {memory!r}")
    if not 0 < memory < np.inf:
        raise ValueError(f"memory must be a positive number of bytes, not {memory}")
    return int(memory)


def output(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], *inputs: Any) -> Array:
    """A new array for a result, or `out` once it is known to be safe to write the result to."""
    if out is None:
        size = math.prod(shape) * dtype.itemsize
        if size < _LARGE:
            return np.empty(shape, dtype)
        check_fits(
            size,
            f"a result of shape {shape}, at {dtype.itemsize} bytes a value,",
            "use knn or within to search, blocks to go through it a part at a time, "
            "or out= with a memmap",
        )
        return _aligned.empty(shape, dtype)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or memmap, not {type(out).__name__}")
    if out.shape != shape or out.dtype != dtype:
        raise ValueError(
            f"out must be {dtype} of shape {shape}, not {out.dtype} of shape {out.shape}"
        )
    if not out.flags.writeable:
        raise ValueError('out is read-only; pass a writable array, or a memmap in mode "w+"')
    if not (out.flags.aligned and (out.flags.c_contiguous or _has_separate_rows(out))):
        raise ValueError("out must be aligned, with contiguous rows; use np.empty(shape, dtype)")
    if _overlaps(out, inputs):
        raise ValueError("out overlaps an input, which is never written to; pass another array")
    return out


def _has_separate_rows(out: Array) -> bool:
    return (
        out.ndim == 2
        and (out.strides[1] == out.itemsize or out.shape[1] == 1)
        and abs(out.strides[0]) >= out.shape[1] * out.itemsize
    )


def _overlaps(out: Array, values: Iterable[Any]) -> bool:
    for value in values:
        if isinstance(value, np.ndarray):
            if np.shares_memory(out, value):
                return True
        elif value is not None and _overlaps(out, _parts_of(value)):
            return True
    return False


def _parts_of(value: Any) -> Iterable[Any]:
    """What holds the memory of an input that is not an array."""
    parts: Iterable[Any] = ()
    if hasattr(value, "_key"):  # a collection, whose arrays may lie in the buffers of a pickle
        parts = value._fields.values()
    elif isinstance(value, list | tuple):
        parts = [row for row in value if not isinstance(row, list | tuple | float | int)]
    elif _gate.is_sparse(value) or type(value) is Csr:
        parts = [each for each in vars(value).values() if isinstance(each, np.ndarray)]
    elif _labelled.is_frame(value):
        table = _labelled.Table(value, "an input")
        parts = [np.asarray(table._series(position)) for position in table._positions]
    elif _labelled.is_xarray(value):
        parts = [each.data for each in getattr(value, "data_vars", {None: value}).values()]
    elif not hasattr(value, "chunks"):  # which would be computed or read all over again
        parts = [_gate.as_numbers(value, "an input", allow_complex=True)]
    return parts
