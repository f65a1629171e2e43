"""The bookkeeping of Borůvka's algorithm, in whose rounds each tree takes its cheapest way out."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from dissim._kernels.forest cimport root_of

import numpy as np


@cython.final
cdef class Forest:
    """Trees over rows that each have a list of their nearest.

    `lows` bounds each row's distance to any other tree from below. It is the value at the row's
    cursor, and stays once the list is spent. Each root has its tree's least edge so far in
    `bests`, from row `choosers` (or -1) to row `targets`.
    """

    cdef const double[:, ::1] values
    cdef const int64_t[:, ::1] neighbours
    cdef unsigned char[::1] cursors
    cdef readonly double[::1] lows, bests, heights
    cdef readonly int64_t[::1] roots, first, second
    cdef int64_t[::1] choosers, targets, sizes, trees, spent
    cdef readonly int64_t count  # of trees, whose roots lead `trees`

    def __cinit__(self, values, neighbours):
        rows = self.count = len(values)
        self.values, self.neighbours = values.astype(float, copy=False), neighbours
        self.cursors, self.lows = np.zeros(rows, np.uint8), values[:, 0].astype(float)
        self.roots, self.trees = np.arange(rows, dtype=np.int64), np.arange(rows, dtype=np.int64)
        self.sizes, self.bests = np.ones(rows, np.int64), np.empty(rows)
        self.choosers, self.targets, self.spent = np.empty((3, rows), np.int64)
        self.first, self.second = np.empty((2, rows - 1), np.int64)
        self.heights = np.empty(rows - 1)

    cdef inline bint could_improve(self, int64_t root, double value) noexcept nogil:
        return value < self.bests[root] or self.choosers[root] < 0

    def choose(self):
        """Choose edges from the lists; return the rows that might have a better one beyond."""
        cdef int64_t row, root, at, k = self.values.shape[1], found = 0, kept = 0
        cdef int64_t largest = self.trees[0]
        with nogil:
            for at in range(self.count):
                root = self.trees[at]
                self.bests[root], self.choosers[root] = INFINITY, -1
                if self.sizes[root] > self.sizes[largest]:
                    largest = root
            for row in range(self.roots.shape[0]):
                root = self.roots[row]
                # The largest tree sits out the round; the others' edges are progress enough.
                if root == largest or not self.could_improve(root, self.lows[row]):
                    continue
                at = self.cursors[row]
                while at < k and self.roots[self.neighbours[row, at]] == root:
                    at += 1
                self.cursors[row] = at
                self.lows[row] = max(self.lows[row], self.values[row, min(at, k - 1)])
                if at == k:
                    self.spent[found] = row
                    found += 1
                elif self.could_improve(root, self.lows[row]):
                    self.bests[root], self.choosers[root] = self.lows[row], row
                    self.targets[root] = self.neighbours[row, at]
            for at in range(found):
                row = self.spent[kept] = self.spent[at]
                kept += self.could_improve(self.roots[row], self.lows[row])
        return np.asarray(self.spent[:kept])

    def renew(self, const int64_t[::1] rows, const double[:] values, const int64_t[:] nearest):
        """Take in what those rows found in other trees, searching no farther than their best."""
        cdef int64_t at, root
        with nogil:
            for at in range(rows.shape[0]):
                root = self.roots[rows[at]]
                if nearest[at] < self.roots.shape[0] and self.could_improve(root, values[at]):
                    self.bests[root], self.choosers[root] = values[at], rows[at]
                    self.targets[root] = nearest[at]
            # Only a tree's best is certain: the rest depend on when its bound fell.
            for at in range(rows.shape[0]):
                self.lows[rows[at]] = max(self.lows[rows[at]], self.bests[self.roots[rows[at]]])

    def join(self):
        """Add each tree's edge, unless it closes a cycle, as equal ones can."""
        cdef int64_t *roots = &self.roots[0]
        cdef int64_t at, root, a, b, kept = 0, edge = self.roots.shape[0] - self.count
        with nogil:
            for at in range(self.count):
                root = self.trees[at]
                if self.choosers[root] < 0:
                    continue
                a, b = root_of(roots, root), root_of(roots, self.targets[root])
                if a != b:
                    roots[max(a, b)] = min(a, b)
                    self.sizes[min(a, b)] += self.sizes[max(a, b)]
                    self.first[edge], self.second[edge] = self.choosers[root], self.targets[root]
                    self.heights[edge] = self.bests[root]
                    edge += 1
            for at in range(self.roots.shape[0]):
                roots[at] = roots[roots[at]]  # a parent is lower, and so is flat already
            for at in range(self.count):
                root = self.trees[kept] = self.trees[at]
                kept += roots[root] == root
        self.count = kept
