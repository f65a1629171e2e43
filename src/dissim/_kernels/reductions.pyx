"""The state of the sinks that reduce each column of a matrix."""

from libc.stdint cimport int64_t

from dissim._kernels.core cimport (
    DISSIM_COLUMN_PADDING,
    SINK_SHORTLIST,
    SINK_SUMS,
    dissim_shortlist,
    dissim_sums,
)
from dissim._kernels.tiles cimport Reduction

import numpy as np


cdef class Shortlist(Reduction):
    """For each column, the rows with the least value / (row's share + column's share).

    For float64 plans. `values` and `rows` are (columns, length), nearest first; places that no
    row fills keep infinity and -1. Each column leaves out its `excluded` row.
    """

    cdef dissim_shortlist state
    cdef const double[::1] row_shares
    cdef const int64_t[::1] excluded
    cdef double[:, ::1] padded
    cdef readonly object values, rows

    def __init__(
        self, const double[::1] row_shares, column_shares, const int64_t[::1] excluded,
        int64_t length
    ):
        cdef Py_ssize_t columns = excluded.shape[0]
        cdef double[:, ::1] values
        cdef int64_t[:, ::1] rows
        padded = np.zeros((2, columns + DISSIM_COLUMN_PADDING))
        padded[0, :columns], padded[1, :columns], padded[1, columns:] = column_shares, np.inf, -1
        self.row_shares, self.excluded, self.padded = row_shares, excluded, padded
        values = self.values = np.full((columns, length), np.inf)
        rows = self.rows = np.full((columns, length), -1, np.int64)
        self.state = dissim_shortlist(
            &row_shares[0], &self.padded[0, 0], &excluded[0], length, &values[0, 0], &rows[0, 0],
            &self.padded[1, 0]
        )
        self.sink.layout, self.sink.out = SINK_SHORTLIST, &self.state


cdef class Sums(Reduction):
    """For each column, its sum `within` its own group of rows and its least mean `between` others.

    The groups are runs of consecutive rows, with the given `sizes`.
    """

    cdef dissim_sums state
    cdef int64_t[::1] sizes, own
    cdef double[:, ::1] padded
    cdef readonly object within, between

    def __init__(self, sizes, own_groups):
        lasts = np.cumsum(sizes, dtype=np.int64) - 1
        ended = np.zeros(np.sum(sizes), np.int64)
        ended[lasts] = sizes
        padded = np.zeros((3, len(own_groups) + DISSIM_COLUMN_PADDING))
        padded[2] = np.inf
        self.sizes, self.own, self.padded = ended, lasts[own_groups], padded
        self.within, self.between = padded[1:, :len(own_groups)]
        self.state = dissim_sums(
            &self.sizes[0], &self.own[0], &self.padded[0, 0], &self.padded[1, 0], &self.padded[2, 0]
        )
        self.sink.layout, self.sink.out = SINK_SUMS, &self.state
