"""Searches so small that dividing them into jobs would take longer than they do."""

from libc.stdint cimport int32_t, int64_t

from dissim._kernels.collect cimport Collector
from dissim._kernels.rows cimport Buffer, Rows, writable
from dissim._kernels.tiles cimport Plan

import numpy as np

cdef object empty = np.empty, zeros = np.zeros, INT32 = np.dtype("i4"), INT64 = np.dtype("i8")


cdef void search(Collector collector) except *:
    cdef Rows a = collector.a
    cdef Plan plan = Plan.__new__(
        Plan, a, collector.b, collector.form, None, True, a.rows.duals != NULL
    )
    plan.survey_all()
    collector.sift(plan, 0, a.rows.count, 0, collector.c.pairs.b.count)


def nearest(Rows a not None, Rows b, str form, int64_t k):
    """The values and rows of each query's k nearest."""
    shape = a.rows.count, k
    keys, indices = empty(shape, a.values.dtype), empty(shape, INT64)
    cdef Collector collector = Collector(a, b, form, "nearest", k=k, keys=keys, indices=indices)
    collector.clear(0, a.rows.count)
    search(collector)
    collector.sort_rows(None, 0, a.rows.count, k)
    return keys, indices


def counts(Rows a not None, str form, double limit, int64_t enough):
    """How many of the other rows are within the limit of each; counting may stop at `enough`."""
    found = zeros(a.rows.count, INT64)
    cdef Collector collector = Collector(
        a, None, form, "enough", both_ways=True, limit=limit, k=enough, counts=found
    )
    collector.c.owns_counts = True
    search(collector)
    return found


def pairs(Rows a not None, Rows b, str form, double limit):
    """The values, columns and row starts of the pairs within the limit."""
    cdef int64_t i, rows = a.rows.count, cols = rows if b is None else b.rows.count
    counts, starts, narrow = zeros(rows, INT64), empty(rows + 1, INT64), empty(rows + 1, INT32)
    cdef Collector found = Collector(
        a, b, form, "pairs", both_ways=b is None, limit=limit, counts=counts
    ).fork(16 * rows * cols)
    search(found)

    cdef Buffer wide_view = writable(starts), narrow_view = writable(narrow)
    cdef int64_t *offsets = <int64_t *>wide_view.view.buf
    offsets[0] = 0
    for i in range(rows):
        offsets[i + 1] = offsets[i] + found.c.counts[i]
        found.c.counts[i] = offsets[i]
    for i in range(rows + 1):
        (<int32_t *>narrow_view.view.buf)[i] = <int32_t>offsets[i]
    values, columns = empty(offsets[rows], a.values.dtype), empty(offsets[rows], INT32)
    cdef Collector filling = Collector(
        a, b, form, "fill", both_ways=b is None, limit=limit, keys=values, indices=columns,
        counts=counts
    )
    filling.absorb(found)
    filling.sort_rows(starts, 0, rows, cols)
    return values, columns, narrow
