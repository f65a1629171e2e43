"""Turns the edges of a tree into SciPy's linkage matrix."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from dissim._kernels.forest cimport prefetch
from dissim._kernels.rows cimport Scratch, memory_of, scratch_of

import numpy as np
cdef object empty = np.empty

cdef enum:
    FEW_EDGES = 512
    AHEAD = 16  # merges between fetching a row and using it

# A root has minus its size for a parent.
cdef struct Node:
    int32_t parent
    unsigned int number

cdef struct Merge:
    double first, second, height, size


cdef stable_order(heights):
    """NumPy's stable sort is slow, and its plain one quick.

    So the heights are sorted with their positions in place of their last bits, and only those that
    this leaves alike are sorted again.
    """
    if len(heights) < FEW_EDGES:
        return heights.argsort(kind="stable")
    cdef const uint64_t *bits = <uint64_t *>memory_of(heights)
    cdef uint64_t mask = (1 << len(heights).bit_length()) - 1
    cdef Py_ssize_t at, found = 0, count = len(heights)
    order, places = empty(count, np.int64), empty(count, np.int64)
    cdef uint64_t *tags = <uint64_t *>memory_of(order)
    cdef int64_t *alike = <int64_t *>memory_of(places)
    cdef bint is_like_last = False, is_like_next
    for at in range(count):
        tags[at] = bits[at] & ~mask | at
    order.sort()
    for at in range(count):
        is_like_next = at + 1 < count and tags[at] ^ tags[at + 1] <= mask
        tags[at] &= mask
        alike[found] = at
        found += is_like_last | is_like_next
        is_like_last = is_like_next
    some = order.take(places[:found])
    order[places[:found]] = some.take(heights.take(some).argsort(kind="stable"))
    return order


def edges_in_order(firsts, seconds, heights, ordered, result, int64_t start, int64_t stop):
    cdef const Py_ssize_t *order = <Py_ssize_t *>memory_of(ordered)
    cdef const int32_t *first = <int32_t *>memory_of(firsts)
    cdef const int32_t *second = <int32_t *>memory_of(seconds)
    cdef const double *values = <double *>memory_of(heights)
    cdef Merge *out = <Merge *>memory_of(result)
    cdef int64_t step
    with nogil:
        for step in range(start, stop):
            out[step].first, out[step].second = first[order[step]], second[order[step]]
            out[step].height = values[order[step]]


cdef inline int32_t parent_of(const Node *nodes, int32_t row) noexcept nogil:
    """A root's is itself. With a mask, as no branch would be predicted."""
    cdef int32_t parent = nodes[row].parent
    return parent ^ (parent ^ row) & -(parent < 0)


cdef inline int32_t root_of(Node *nodes, int32_t row) noexcept nogil:
    """Most paths are short, and those take no branch."""
    cdef int32_t root = parent_of(nodes, parent_of(nodes, parent_of(nodes, row)))
    while nodes[root].parent >= 0:
        root = nodes[root].parent
    return root


def linkage_matrix(firsts, seconds, heights, share_out):
    """Merge the clusters that hold the two ends of each edge, from the lowest edge up.

    The ends are int32, and the heights float64. `share_out(work)`, unless it is None, calls `work`
    on spans of the edges.
    """
    cdef int64_t n = len(heights) + 1, step
    result = empty((n - 1, 4))
    edges = firsts, seconds, heights, stable_order(heights), result
    if share_out is None:
        edges_in_order(*edges, 0, n - 1)
    else:
        share_out(lambda span: edges_in_order(*edges, span.start, span.stop))
    cdef Merge *out = <Merge *>memory_of(result)
    cdef Scratch scratch = scratch_of(sizeof(Node) * n)
    cdef Node *nodes = <Node *>scratch.memory
    cdef Merge *later
    cdef Node a, b
    cdef int32_t x, y, root
    with nogil:
        for step in range(n):
            nodes[step] = Node(-1, step)
        for step in range(n - 1):
            if step + 2 * AHEAD < n - 1:
                later = out + step + 2 * AHEAD
                prefetch(nodes + <int32_t>later.first)
                prefetch(nodes + <int32_t>later.second)
                later -= AHEAD
                prefetch(nodes + parent_of(nodes, <int32_t>later.first))
                prefetch(nodes + parent_of(nodes, <int32_t>later.second))
            x = root_of(nodes, <int32_t>out[step].first)
            y = root_of(nodes, <int32_t>out[step].second)
            a, b = nodes[x], nodes[y]
            b.parent *= x != y  # the edges that are left after an overflow join nothing
            root = x if a.parent < b.parent else y
            nodes[x].parent = nodes[y].parent = root
            nodes[root] = Node(a.parent + b.parent, n + step)
            out[step].first, out[step].second = min(a.number, b.number), max(a.number, b.number)
            out[step].size = -(a.parent + b.parent)
    return result
