/* The last two stages of every search: verify a candidate with the pair kernel, and collect it.
 *
 * Earlier stages ask `reach_of` how far a row's wanted pairs can lie, and call `offer` once on
 * each pair that they cannot rule out, in any order.
 */
#pragma once

#include "batch.h"
#include "entries.h"
#include "forest.h"

/* Up to this k a row's entries stay sorted; beyond it they are a heap with the worst on top. */
#define SORTED_K 24
#define FEW_K 8

INLINE real key_of(dissim_form form, real value) { return is_similarity(form) ? -value : value; }

/* The row of b that query i is, or -1. */
INLINE int32_t own_row(const dissim_collector *c, int64_t i) {
    return c->own ? c->own[i] : c->pairs.is_self ? (int32_t)i : -1;
}

INLINE int64_t *best_of_tree(const dissim_collector *c, int64_t i) {
    return c->bests + root_of(c->parents, own_row(c, i));
}

INLINE double shared_key(const int64_t *bits) {
    int64_t seen = shared_load(bits);
    double key;
    memcpy(&key, &seen, sizeof key);
    return key;
}

INLINE int64_t worst_at(const dissim_collector *c) { return c->k <= SORTED_K ? c->k - 1 : 0; }

/* The largest key that query i may still want. */
INLINE double limit_of(const dissim_collector *c, int64_t i) {
    if (c->goal == GOAL_ENOUGH && shared_load(c->counts + i) >= c->k) return -INFINITY;
    if (c->goal != GOAL_NEAREST) return c->limit;
    double worst = ((const real *)c->keys)[i * c->k + worst_at(c)];
    double best = c->bests ? shared_key(best_of_tree(c, i)) : worst;
    return best < worst ? best : worst;
}

/* The relative error of the pair kernel's sums, and of a tree's, with room to spare. */
INLINE double pair_slack(int64_t width) {
    return (2 * pair_roundings(width) + (double)smaller(width, DISSIM_TREE_WIDTH) + 16) * ROUNDOFF;
}

/* The largest squared chord between directions whose computed key is at most `limit`. Unless the
 * form is the signed cosine, that is the shorter of the chords to a row and to its opposite. */
INLINE double chord_reach(dissim_form form, double limit, double slack) {
    if (!is_similarity(form)) {
        if (limit < 0) return -1;
        double sine2 = (form == FORM_ROOT ? limit * limit : limit) * (1 + 2 * slack);
        return sine2 >= 1 ? INFINITY
                          : 2 * sine2 / (1 + sqrt(1 - sine2)) * (1 + 2 * slack) + REAL_LEAST;
    }
    double cosine = form == FORM_COS2 ? sqrt(at_least_zero(-limit - slack)) : -limit;
    return 2 * (1 - cosine) + 4 * slack;
}

/* A bound on |a_i - b_j|^2 + trace_j, in exact arithmetic, for every j that query i may still
 * want. Negative if it wants none. */
INLINE double reach_of(const dissim_collector *c, int64_t i, double slack) {
    double limit = limit_of(c, i), total;
    if (limit == INFINITY) return INFINITY;
    if (c->pairs.measure != MEASURE_EXPECTED)
        total = chord_reach(c->pairs.form, limit, slack);
    else if (limit < 0)
        total = -1;
    else
        total = (c->pairs.form == FORM_ROOT ? limit * limit : limit) * (1 + slack) + REAL_LEAST;
    return total == INFINITY ? total : total - trace_of(&c->pairs.a, i);
}

/* Ties are rare, so a branch on them predicts well and spares loading the row. */
INLINE bool goes_after(const real *keys, const int64_t *rows, int64_t at, real key,
                       const int64_t *row) {
    if (keys[at] == key) return rows[at] > *row;
    return keys[at] > key;
}

/* Drops the last of k sorted entries and opens a place for another. For a few, the loops run the
 * same course wherever that is, because a mispredicted exit would cost more than they do. */
INLINE int64_t open_in_order(real *keys, int64_t *rows, int64_t k, real key, int64_t row) {
    int64_t at = 0;
    for (int64_t e = 0; e < k; e += LANES) {
        const uint32_t held = (1u << smaller(k - e, LANES)) - 1;
        at += __builtin_popcount(~v_not_above(v_set(key), v_load_upto(keys + e, k - e)) & held);
    }
    while (keys[at] == key && rows[at] < row) at++;
    if (k > FEW_K) {
        memmove(keys + at + 1, keys + at, (size_t)(k - 1 - at) * sizeof *keys);
        memmove(rows + at + 1, rows + at, (size_t)(k - 1 - at) * sizeof *rows);
        return at;
    }
    for (int64_t e = k - 1; e > 0; e--) {
        int64_t from = e - (e > at);
        keys[e] = keys[from], rows[e] = rows[from];
    }
    return at;
}

/* Likewise for a heap. */
INLINE int64_t open_in_heap(real *keys, int64_t *rows, int64_t k, real key, int64_t row) {
    int64_t at = 0;
    for (int64_t child = 1; child < k; at = child, child = 2 * at + 1) {
        if (child + 1 < k) child += goes_after(keys, rows, child + 1, keys[child], rows + child);
        if (!goes_after(keys, rows, child, key, &row)) break;
        keys[at] = keys[child], rows[at] = rows[child];
    }
    return at;
}

/* Whether this replaced one of query i's k entries. */
INLINE bool keep_nearest(dissim_collector *c, int64_t i, entry next) {
    int64_t k = c->k, row = next.row;
    real *keys = (real *)c->keys + i * k;
    int64_t *rows = (int64_t *)c->indices + i * k;
    if (!goes_after(keys, rows, worst_at(c), next.key, &row)) return false;
    int64_t at = k <= SORTED_K ? open_in_order(keys, rows, k, next.key, row)
                               : open_in_heap(keys, rows, k, next.key, row);
    keys[at] = next.key, rows[at] = row;
    /* Losing a race here only leaves a looser bound. */
    if (c->bests && next.key < shared_key(best_of_tree(c, i))) {
        double key = next.key;
        int64_t bits;
        memcpy(&bits, &key, sizeof bits);
        shared_store(best_of_tree(c, i), bits);
    }
    return true;
}

INLINE int32_t index_at(const dissim_collector *c, int64_t at) {
    return c->is_wide ? (int32_t)((int64_t *)c->indices)[at] : ((int32_t *)c->indices)[at];
}

INLINE void store_at(const dissim_collector *c, int64_t at, real key, int32_t row) {
    ((real *)c->keys)[at] = key;
    if (c->is_wide)
        ((int64_t *)c->indices)[at] = row;
    else
        ((int32_t *)c->indices)[at] = row;
}

INLINE int64_t next_count(const dissim_collector *c, int64_t i) {
    return c->owns_counts ? c->counts[i]++ : shared_increment(c->counts + i);
}

/* Takes in a verified pair. Returns whether either row's limit may have fallen. */
INLINE bool collect(dissim_collector *c, int32_t i, int32_t j, real key) {
    if (c->goal == GOAL_NEAREST) {
        bool is_kept = keep_nearest(c, i, (entry){key, j});
        is_kept |= c->both_ways && keep_nearest(c, j, (entry){key, i});
        c->tally.accepted += is_kept;
        return is_kept;
    }
    if (!(key <= c->limit)) return false;
    c->tally.accepted++;
    if (c->goal == GOAL_LINK) {
        join(c->parents, own_row(c, i), j);
        return false;
    }
    int64_t at = next_count(c, i), mirrored_at = c->both_ways ? next_count(c, j) : 0;
    if (c->goal == GOAL_FILL) {
        /* There are more pairs than were counted only if a streamed array has changed since. */
        if (at < c->capacity) store_at(c, at, key, j);
        if (c->both_ways) store_at(c, mirrored_at, key, i);
    } else if (c->goal == GOAL_PAIRS && c->kept_count++ < c->capacity) {
        ((kept_pair *)c->kept)[c->kept_count - 1] = (kept_pair){i, j, key};
    }
    return c->goal == GOAL_ENOUGH && (at + 1 >= c->k || mirrored_at + 1 == c->k);
}

/* Whether the goal has any use for this pair, whatever its value. */
INLINE bool is_eligible(const dissim_collector *c, int64_t i, int64_t j) {
    int32_t own = own_row(c, i);
    return own != j && !(c->parents && root_of(c->parents, own) == root_of(c->parents, (int32_t)j));
}

/* Sets the keys of up to MOST_LISTED pairs. A nonzero `side` takes only the directions whose
 * cosine has that sign, zero counting as positive, so that two passes meet each pair once; the
 * others get NaN. */
void KERNEL(verify)(const dissim_pairs *pairs, kept_pair *candidates, int count, int side);

/* Verifies and collects up to PAIR_BATCH eligible pairs; returns a bit for each that may have
 * lowered a limit. All keys come first, so that their arithmetic and cache misses overlap. */
uint64_t KERNEL(offer_many)(dissim_collector *c, kept_pair *candidates, int count, int side);

INLINE bool offer(dissim_collector *c, int64_t i, int64_t j, int side) {
    return is_eligible(c, i, j) &&
           KERNEL(offer_many)(c, &(kept_pair){(int32_t)i, (int32_t)j, 0}, 1, side);
}
