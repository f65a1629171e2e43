"""The leading eigenvectors that are the centres of k-lines."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from dissim._kernels.cluster cimport cluster_kernels_for
from dissim._kernels.rows cimport Rows, Scratch, memory_of, scratch_of

import numpy as np


def cluster_lines(
    Rows rows not None, listed, ends, weights, clusters, int64_t most_solved, vectors, out,
    bint are_centres
):
    """For each of the clusters, its rows' scatter matrix times its vector, up to a factor.

    The rows of cluster c are listed[ends[c]:ends[c + 1]]. If they `are_centres`, the vectors and
    `out` have a row for every cluster, and results have length 1, or else repeat the vector. A
    matrix of up to `most_solved` rows or columns then gives its leading eigenvector instead.
    """
    cdef const int64_t *members = <int64_t *>memory_of(listed)
    cdef const int64_t *starts = <int64_t *>memory_of(ends)
    cdef const int64_t *which = <int64_t *>memory_of(clusters)
    cdef const double *shares = <double *>memory_of(weights)
    cdef char *given = <char *>memory_of(vectors)
    cdef char *results = <char *>memory_of(out)
    cdef int64_t at, place, count, longest = 0, total = len(clusters), width = rows.rows.width
    cdef int64_t size = width * rows.itemsize, side = most_solved + 4
    for at in range(total):
        longest = max(longest, starts[which[at] + 1] - starts[which[at]])
    cdef Scratch scratch = scratch_of(8 * (2 * width + longest + 3 * side * side))
    cdef double *spare = <double *>scratch.memory
    with nogil:
        for at in range(total):
            count = starts[which[at] + 1] - starts[which[at]]
            place = which[at] if are_centres else at
            if not cluster_kernels_for(rows.itemsize).cluster_line(
                &rows.rows, members + starts[which[at]], count, shares,
                NULL if min(count, width) <= most_solved else given + place * size,
                spare if are_centres else <double *>results + at * width,
                results + place * size if are_centres else NULL, spare + width
            ):
                memcpy(results + place * size, given + place * size, size)


def add_multiples(
    double[:, ::1] sums, const double[:] factors, const double[:, ::1] vectors,
    const Py_ssize_t[:] places
):
    """sums[i] += factors[i] * vectors[places[i]], without a temporary."""
    cdef Py_ssize_t at
    with nogil:
        for at in range(sums.shape[0]):
            cluster_kernels_for(8).add_multiple(
                &sums[at, 0], &vectors[places[at], 0], factors[at], sums.shape[1]
            )


def leading_eigenvectors(const double[:, :, ::1] matrices):
    """One vector, of any length, for each matrix with real eigenvalues that are not negative."""
    cdef Py_ssize_t at, n = matrices.shape[1]
    result, scratch = np.empty((matrices.shape[0], n)), np.empty(2 * (n * n + 16))
    cdef double *out = <double *>memory_of(result)
    cdef void *memory = memory_of(scratch)
    with nogil:
        for at in range(matrices.shape[0]):
            cluster_kernels_for(8).leading_vector(&matrices[at, 0, 0], n, out + at * n, memory)
    return result
