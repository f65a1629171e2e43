"""New arrays that start where the hardware reads them best."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dissim._types import Array

# Aligning takes a microsecond, which a smaller array would not repay.
LEAST_BYTES = 1 << 18
# Smaller arrays often reuse memory that is mapped already.
_FRESHLY_MAPPED = 1 << 25
_CACHE_LINE, _HUGE_PAGE = 64, 1 << 21


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """From NumPy's own 16-byte boundaries, every 64-byte load would straddle two cache lines, and
    ends that share a huge page with other memory would be faulted in 4 kB at a time."""
    size = math.prod(shape) * dtype.itemsize
    if size < LEAST_BYTES:
        return np.empty(shape, dtype)
    boundary = _CACHE_LINE if size < _FRESHLY_MAPPED else _HUGE_PAGE
    memory = np.empty(size + 2 * boundary, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % boundary)
