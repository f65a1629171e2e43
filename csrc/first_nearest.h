/* The first nearest rows of a query, chosen at once from a line of the pair kernel's own keys.
 * Inserting them one by one would take several times as long, and longer still among ties. */
#pragma once

#include "collect.h"

#define MOST_CHOSEN 128

/* Where a query keeps its entry of this rank: the reverse order is a heap. */
INLINE int64_t place_of_rank(const dissim_collector *c, int64_t i, int64_t rank) {
    return i * c->k + (c->k <= SORTED_K ? rank : c->k - 1 - rank);
}

INLINE bool has_no_nearest(const dissim_collector *c, int64_t i) {
    const int64_t *rows = (const int64_t *)c->indices + i * c->k;
    for (int64_t at = c->k <= SORTED_K ? 0 : c->k - 1; at >= 0; at--)
        if (rows[at] != INT32_MAX) return false;
    return true;
}

INLINE uint32_t lanes_below(vec a, vec b) { return ~v_not_above(b, a) & ((1u << LANES) - 1); }

/* `keys` are those of `count` rows from `left` on, padded with infinity to whole vectors, and the
 * best k are at most `limit`. Does nothing, and returns false, if too many are below it. */
INLINE bool choose_nearest(dissim_collector *c, int64_t i, int64_t left, const real *keys,
                           int64_t count, real limit) {
    const int64_t own = own_row(c, i) - left;
    real chosen[MOST_CHOSEN + 2 * LANES];
    int32_t rows[MOST_CHOSEN + LANES];
    int found = 0;
    for (int64_t at = 0; at < count; at += LANES) {
        for (uint32_t lanes = lanes_below(v_load(keys + at), v_set(limit)); lanes;
             lanes &= lanes - 1) {
            const int64_t col = at + lowest_bit(lanes);
            chosen[found] = keys[col], rows[found] = (int32_t)(left + col), found += col != own;
        }
        if (found > MOST_CHOSEN) return false;
    }
    v_store(chosen + found, v_set(INFINITY));
    for (int e = 0; e < found; e++) {
        const vec key = v_set(chosen[e]);
        int rank = 0;
        for (int at = 0; at < found; at += LANES) {
            const vec others = v_load(chosen + at);
            const uint32_t earlier = (1u << larger(smaller(e - at, LANES), 0)) - 1;
            rank += __builtin_popcount(lanes_below(others, key) |
                                       (v_not_above(others, key) & earlier));
        }
        if (rank < c->k) store_at(c, place_of_rank(c, i, rank), chosen[e], rows[e]);
    }
    for (int64_t col = 0; col < count && found < c->k; col++)
        if (keys[col] == limit && col != own)
            store_at(c, place_of_rank(c, i, found++), keys[col], (int32_t)(left + col));
    c->tally.verified += found, c->tally.accepted += smaller(found, c->k);
    return true;
}
