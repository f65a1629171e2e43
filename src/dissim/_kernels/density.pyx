"""The labels of DBSCAN, from a forest of its core rows. Workers take spans of the rows.

The searches have the rows in an order of their own; a row's name is its number in the input.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from dissim._kernels.forest cimport root_of, shared_load, shared_replace
from dissim._kernels.rows cimport memory_of

import numpy as np


def sort_out(
    const int64_t[::1] counts, int64_t enough, const int32_t[::1] names, int64_t[::1] labels, span
):
    """The core rows, their names, and the others that have neighbours. Labels start as noise."""
    cdef int64_t row, start = span.start, stop = span.stop, cores = 0, borders = 0
    found = np.empty((3, stop - start), np.int32)
    cdef int32_t[:, ::1] out = found
    with nogil:
        for row in range(start, stop):
            out[0, cores], out[1, cores], out[2, borders], labels[row] = row, names[row], row, -1
            cores += counts[row] >= enough
            borders += (0 < counts[row]) & (counts[row] < enough)
    return found[0, :cores], found[1, :cores], found[2, :borders]


@cython.final
cdef class Clusters:
    """The trees of the core rows, numbered in the order of their least names."""

    cdef object held, keys
    cdef int32_t *parents
    cdef const int32_t *names
    cdef int32_t *numbers  # per root; before `number`, the least name in its tree
    cdef int64_t *labels  # by name

    def __cinit__(self, parents, names, labels):
        self.held, self.keys = (parents, names, labels), names.copy()
        self.parents, self.names = <int32_t *>memory_of(parents), <int32_t *>memory_of(names)
        self.numbers, self.labels = <int32_t *>memory_of(self.keys), <int64_t *>memory_of(labels)

    def find_firsts(self, span):
        """Offer these rows' names to their trees, and return the rows that are roots."""
        cdef int64_t row, start = span.start, stop = span.stop, count = 0
        roots = np.empty(stop - start, np.int32)
        cdef int32_t *out = <int32_t *>memory_of(roots)
        cdef int32_t root, least
        with nogil:
            for row in range(start, stop):
                root, out[count] = root_of(self.parents, row), row
                count += root == row
                least = shared_load(self.numbers + root)
                while self.names[row] < least:
                    shared_replace(self.numbers + root, least, self.names[row])
                    least = shared_load(self.numbers + root)
        return roots[:count]

    def number(self, roots):
        self.keys[roots.take(self.keys.take(roots).argsort())] = np.arange(len(roots))

    def label_cores(self, span):
        cdef int64_t row, start = span.start, stop = span.stop
        with nogil:
            for row in range(start, stop):
                self.labels[self.names[row]] = self.numbers[root_of(self.parents, row)]

    def label_borders(
        self, const int32_t[::1] names, const int64_t[::1] starts, const int64_t[::1] ends,
        const int32_t[::1] found
    ):
        """Each row joins the first of the clusters of the core rows that were found for it."""
        cdef int64_t row, at
        cdef unsigned int first
        with nogil:
            for row in range(names.shape[0]):
                first = -1
                # Only damaged rows can find more than they counted.
                for at in range(starts[row], min(ends[row], found.shape[0])):
                    first = min(first, <unsigned int>self.numbers[root_of(self.parents, found[at])])
                self.labels[names[row]] = <int32_t>first
