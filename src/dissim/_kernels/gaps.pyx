"""Values between rows and centres chosen for them; csrc/gaps.c explains gaps and pulls.

Gaps are added up in blocks of a fixed size, so that no total depends on the workers.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from dissim._kernels.cluster cimport cluster_kernels_for
from dissim._kernels.core cimport dissim_pairs
from dissim._kernels.rows cimport Buffer, Rows, memory_of, pairs_of, readable

import numpy as np

cdef object empty = np.empty, INT32 = np.dtype("i4")

cdef enum:
    BATCH = 1024


def labelled_values(
    Rows centres not None, Rows rows not None, str form, const int64_t[::1] labels,
    double[::1] out, int64_t start, int64_t stop
):
    """The real value between each row and its centre. One label stands for all."""
    cdef dissim_pairs pairs = pairs_of(centres, rows, form)
    with nogil:
        cluster_kernels_for(rows.itemsize).labelled_values(
            &pairs, &labels[0], labels.shape[0] > 1, start, stop, &out[start]
        )


def canopy(
    Rows rows not None, str form, int64_t centre, double sign, double loose, double tight,
    is_open, span
):
    """Of a span of rows, those whose value to the centre, times `sign`, is within `loose`.

    The centre is among them. It and those within `tight` are no longer open.
    """
    cdef dissim_pairs pairs = pairs_of(rows, rows, form)
    cdef int64_t first = span.start, stop = span.stop, count = 0, at, some, before
    members = empty(stop - first, INT32)
    cdef int32_t *out = <int32_t *>memory_of(members)
    cdef char *flags = <char *>memory_of(is_open)
    cdef double[BATCH] values
    with nogil:
        while first < stop:
            some, before = min(<int64_t>BATCH, stop - first), count
            cluster_kernels_for(rows.itemsize).labelled_values(
                &pairs, &centre, 0, first, first + some, values
            )
            if first <= centre < first + some:
                values[centre - first] = -sign * INFINITY
            for at in range(some):
                out[count] = first + at
                count += sign * values[at] <= loose
            for at in range(before, count):
                flags[out[at]] &= sign * values[out[at] - first] > tight
            first += some
    return members[:count].copy()


def narrow(
    Rows centre not None, Rows rows not None, tiled, double[::1] gaps, int64_t start, int64_t stop
):
    """Narrow these rows' gaps to one centre, whose values from the tiles may be given."""
    cdef dissim_pairs pairs = pairs_of(centre, rows, "squared")
    cdef void *values = memory_of(tiled)
    with nogil:
        cluster_kernels_for(rows.itemsize).narrow_gaps(&pairs, values, &gaps[0], start, stop)


def add_up(
    values, const double[::1] gaps, const double[::1] pulls, int64_t block, double[:, ::1] totals,
    int64_t start, int64_t stop
):
    """For each row of `values`, or once for None, each block's pulls times the narrowed gaps."""
    cdef Buffer held = None if values is None else readable(values)
    cdef Py_ssize_t line, itemsize = 8 if held is None else held.view.itemsize
    cdef const char *first = NULL if held is None else <char *>held.view.buf
    cdef const double *weights = NULL
    if pulls is not None:
        weights = &pulls[0]
    with nogil:
        while start < stop:
            for line in range(totals.shape[0]):
                totals[line, start // block] = cluster_kernels_for(itemsize).total_gap(
                    first + (line * gaps.shape[0] + start) * itemsize if first else first,
                    &gaps[start], weights + start if weights else weights, min(block, stop - start)
                )
            start += block


def rows_at(
    const double[::1] gaps, const double[::1] pulls, int64_t block, const double[::1] ends,
    const Py_ssize_t[::1] blocks, const double[::1] positions
):
    """The row of each block in whose gap a position falls, given where the blocks end."""
    found = np.empty(blocks.shape[0], np.int64)
    cdef int64_t[::1] out = found
    cdef int64_t at, row, first
    cdef double reached, gap
    with nogil:
        for at in range(blocks.shape[0]):
            first = out[at] = blocks[at] * block
            reached = ends[blocks[at] - 1] if first else 0
            for row in range(first, min(first + block, gaps.shape[0])):
                gap = gaps[row] if pulls is None else gaps[row] * pulls[row]
                if gap > 0:  # rounding may put a position beyond the last of these
                    out[at] = row
                    reached += gap
                    if reached > positions[at]:
                        break
    return found
