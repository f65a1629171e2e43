from libc.stdint cimport int32_t, int64_t


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void *)


cdef extern from "simd/atomic.h" nogil:
    int32_t shared_load(const int32_t *)
    void shared_store(int32_t *, int32_t)
    void shared_store_wide "shared_store"(int64_t *, int64_t)
    bint shared_replace(int32_t *, int32_t, int32_t)


cdef inline int32_t root_of(int32_t *parents, int32_t node) noexcept nogil:
    """The root of a node's tree, halving the path to it. Many workers may look at once."""
    cdef int32_t parent, grandparent
    while True:
        parent = shared_load(parents + node)
        grandparent = shared_load(parents + parent)
        if parent == grandparent:
            return parent
        shared_store(parents + node, grandparent)
        node = grandparent
