"""Searches so small that dividing them into jobs would take longer than they do."""

from libc.stdint cimport int64_t

from dissim._kernels.collect cimport Collector, lay_out_rows
from dissim._kernels.rows cimport Rows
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
    cdef int64_t rows = a.rows.count, cols = rows if b is None else b.rows.count
    counts = zeros(rows, INT64)
    cdef Collector found = Collector(
        a, b, form, "pairs", both_ways=b is None, limit=limit, counts=counts
    ).fork(16 * rows * cols)
    search(found)
    starts, longest = lay_out_rows(counts)
    cdef int64_t total = found.c.kept_count * (1 + found.c.both_ways)
    values, columns = empty(total, a.values.dtype), empty(total, INT32)
    cdef Collector filling = Collector(
        a, b, form, "fill", both_ways=b is None, limit=limit, keys=values, indices=columns,
        counts=counts
    )
    filling.absorb(found)
    filling.sort_rows(starts, 0, rows, longest)
    return values, columns, starts.astype(INT32)
