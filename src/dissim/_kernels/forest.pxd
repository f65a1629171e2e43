from libc.stdint cimport int64_t


cdef inline int64_t root_of(int64_t *parents, int64_t node) noexcept nogil:
    """The root of a node's tree, halving the path to it."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
