/* A union-find forest that many workers may join at once. A parent is always a lower row, so a
 * tree's root is its first row whatever the order of the joins. */
#pragma once

#include "kernel.h"
#include "simd/atomic.h"

INLINE int32_t root_of(int32_t *parents, int32_t row) {
    for (;;) {
        int32_t parent = (int32_t)shared_load(parents + row);
        int32_t grandparent = (int32_t)shared_load(parents + parent);
        if (parent == grandparent) return parent;
        shared_store(parents + row, grandparent);
        row = grandparent;
    }
}

INLINE void join(int32_t *parents, int32_t a, int32_t b) {
    for (;;) {
        a = root_of(parents, a), b = root_of(parents, b);
        int32_t low = a < b ? a : b, high = a < b ? b : a;
        if (a == b || shared_replace(parents + high, high, low)) return;
    }
}

/* The root that all of a group's rows share, or -1. Trees never part, so a tag remembers it.
 * The rows are ids[first...], or first... itself without ids. */
INLINE int32_t common_root(int32_t *parents, int32_t *tag, const int32_t *ids, int64_t first,
                           int64_t count) {
    int32_t known = (int32_t)shared_load(tag);
    if (known >= 0) return root_of(parents, known);
    int32_t root = root_of(parents, ids ? ids[first] : (int32_t)first);
    for (int64_t at = first + count - 1; at > first; at--)
        if (root_of(parents, ids ? ids[at] : (int32_t)at) != root) return -1;
    shared_store(tag, root);
    return root;
}
