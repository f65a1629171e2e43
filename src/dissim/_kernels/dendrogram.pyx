"""Turns the edges of a tree into SciPy's linkage matrix."""

from libc.stdint cimport int64_t

from dissim._kernels.forest cimport root_of

import numpy as np


def linkage_matrix(first, second, heights):
    """Merge the clusters that hold the two ends of each edge, from the lowest edge up."""
    order = np.argsort(heights)
    if not (np.diff(heights[order]) > 0).all():  # only ties need the slower, stable sort
        order = np.argsort(heights, kind="stable")
    cdef const int64_t[::1] left = first[order].astype(np.int64, copy=False)
    cdef const int64_t[::1] right = second[order].astype(np.int64, copy=False)
    cdef int64_t n = len(order) + 1, step, x, y
    cdef int64_t[::1] parents = np.arange(2 * n - 1, dtype=np.int64)
    result = np.empty((n - 1, 4))
    result[:, 2] = heights[order]
    cdef double[:, ::1] out = result
    with nogil:
        for step in range(n - 1):
            x, y = root_of(&parents[0], left[step]), root_of(&parents[0], right[step])
            parents[x] = parents[y] = n + step
            out[step, 0], out[step, 1] = min(x, y), max(x, y)
            out[step, 3] = (1 if x < n else out[x - n, 3]) + (1 if y < n else out[y - n, 3])
    return result
