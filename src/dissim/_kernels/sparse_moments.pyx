"""Moments of groups of sparse rows, as the settled records that csrc/moments.h describes."""

from cython cimport floating
from libc.math cimport fabs, frexp, isinf, ldexp
from libc.stdint cimport int32_t, int64_t

import numpy as np

ctypedef fused index:
    int32_t
    int64_t

cdef enum:
    WEIGHT, WEIGHT_REST, SPREAD, SPREAD_REST, COUNT, UNIT, PENDING, SQUARES, HEAD


cdef inline void add_carefully(double *pair, double term) noexcept nogil:
    """Add to a total that has its rounding error beside it."""
    cdef double total = pair[0] + term, taken = total - pair[0]
    pair[1] += (pair[0] - (total - taken)) + (term - taken)
    pair[0] = total


cdef inline double power_of_two_below(double x) noexcept nogil:
    cdef int exponent
    frexp(x, &exponent)
    return ldexp(1, exponent - 1)


def summarise_groups(
    const floating[::1] values,
    const index[::1] columns,
    const int64_t[::1] starts,
    const double[::1] weights,
    const int64_t[::1] order,
    const int64_t[::1] edges,
    const double[::1] scale,
    double[:, ::1] records,
):
    """Fill empty record g from the rows order[edges[g]:edges[g + 1]], which are all finite.

    The zeros of a column are one more sample, with the weight that its stored values leave over.
    That is a difference, so both sums carry their rounding errors.
    """
    cdef int64_t width = (records.shape[1] - HEAD) // 2, group, at, row, entry, k
    cdef double[:, ::1] stored = np.empty((width, 2))
    cdef double unit, weight, total, gap, squares, zeros, explained
    cdef double *record
    cdef double *pivot
    cdef double *sums
    cdef int is_last
    cdef bint is_scaled = scale is not None
    with nogil:
        for group in range(records.shape[0]):
            record = &records[group, 0]
            pivot, sums = record + HEAD, record + HEAD + width
            record[COUNT], unit, total = edges[group + 1] - edges[group], 0, 0
            for at in range(edges[group], edges[group + 1]):
                unit = max(unit, weights[order[at]])
            if unit == 0:
                continue
            unit = power_of_two_below(unit)
            for at in range(edges[group], edges[group + 1]):
                total += weights[order[at]] / unit
            if not isinf(unit * power_of_two_below(total)):
                unit, total = unit * power_of_two_below(total), total / power_of_two_below(total)
            record[UNIT] = unit

            stored[:, :] = 0
            for at in range(edges[group], edges[group + 1]):
                row = order[at]
                weight = weights[row] / unit
                add_carefully(record + WEIGHT, weight)
                for entry in range(starts[row], starts[row + 1]):
                    add_carefully(&stored[columns[entry], 0], weight)
                    pivot[columns[entry]] += weight / total * values[entry]

            # The first round corrects the mean, and the second measures the spread about it.
            for is_last in range(2):
                record[SPREAD] = record[SPREAD_REST] = explained = 0
                for k in range(width):
                    pivot[k] += sums[k] / record[WEIGHT]
                    zeros = fabs(
                        (record[WEIGHT] - stored[k, 0]) + (record[WEIGHT_REST] - stored[k, 1])
                    )
                    gap = pivot[k] / scale[k] if is_scaled else pivot[k]
                    sums[k] = -zeros * pivot[k]
                    add_carefully(record + SPREAD, zeros * gap * gap)
                for at in range(edges[group], edges[group + 1]):
                    row = order[at]
                    weight, squares = weights[row] / unit, 0
                    for entry in range(starts[row], starts[row + 1] if weight else 0):
                        k = columns[entry]
                        gap = values[entry] - pivot[k]
                        sums[k] += weight * gap
                        if is_last:
                            gap = gap / scale[k] if is_scaled else gap
                            squares += gap * gap
                    add_carefully(record + SPREAD, weight * squares)
            for k in range(width):
                gap = sums[k] / scale[k] if is_scaled else sums[k]
                explained += gap * gap / record[WEIGHT]
            add_carefully(record + SPREAD, -explained)
            record[SQUARES] = explained
            # Elsewhere the errors beside these totals are taken to be below their last bit.
            for k in range(WEIGHT, SPREAD_REST, 2):
                gap, record[k + 1] = record[k + 1], 0
                add_carefully(record + k, gap)
