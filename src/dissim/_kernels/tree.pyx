"""A k-d tree: putting rows in order, boxing them, and descending with packets of queries."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from dissim._kernels.collect cimport Collector
from dissim._kernels.core cimport DISSIM_LEAF, DISSIM_TREE_WIDTH, dissim_kernels, dissim_tree
from dissim._kernels.dispatch cimport kernels_for
from dissim._kernels.rows cimport Buffer, Rows, writable

import numpy as np

LEAF = DISSIM_LEAF
WIDEST = DISSIM_TREE_WIDTH


ctypedef fused number:
    int32_t
    int64_t


def count_up(number[::1] out, int64_t first):
    cdef int64_t at
    with nogil:
        for at in range(out.shape[0]):
            out[at] = first + at


def split(Rows rows not None, bint by_trace, tickets, bint fully):
    """Divide a node's int64 tickets between its children; return the left one's count."""
    cdef Buffer buffer = writable(tickets)
    cdef int64_t left
    with nogil:
        left = kernels_for(rows.itemsize).split(
            &rows.rows, by_trace, buffer.view.buf, buffer.view.shape[0], fully
        )
    return left


@cython.final
cdef class Boxes:
    """The rows in the order given, and a box around each node of them."""

    cdef dissim_tree tree
    cdef const dissim_kernels *kernels
    cdef Rows rows
    cdef const int32_t[::1] order
    cdef Buffer points, boxes

    def __cinit__(self, Rows rows not None, const int32_t[::1] order not None):
        cdef int64_t width = rows.rows.width
        cdef int64_t leaves = (order.shape[0] + DISSIM_LEAF - 1) // DISSIM_LEAF
        self.rows, self.order = rows, order
        self.kernels = kernels_for(rows.itemsize)
        self.points = writable(np.empty((leaves * DISSIM_LEAF, width + 1), f"f{rows.itemsize}"))
        self.boxes = writable(np.empty((2 * leaves, 2 * width + 1), f"f{rows.itemsize}"))
        self.tree = dissim_tree(
            order.shape[0], width, &order[0], self.points.view.buf, self.boxes.view.buf
        )

    def enclose(self, int64_t depth, int64_t subtree):
        """Fill in one of the subtrees at this depth; last, with -1, the nodes above them."""
        with nogil:
            self.kernels.enclose(&self.rows.rows, &self.tree, depth, subtree)

    def descend(
        self, Collector collector not None, const int32_t[::1] queries not None,
        int64_t start, int64_t stop, int64_t budget
    ):
        """Search for queries[start:stop] until the budget is spent; return where to go on."""
        with nogil:
            start = self.kernels.descend(&collector.c, &self.tree, &queries[0], start, stop, budget)
        return start
