/* The sums of a batch of pairs, each with the bits that `sum_terms` gives it alone. */
#pragma once

#include "batch.h"

/* How the pairs of a batch are given, which tells what rows neighbours have in common. */
typedef enum {
    PAIRS_LISTED,
    PAIRS_IN_GRIDS,
    PAIRS_ALONG_B,    /* only the first is listed; the others have the next rows of b */
    PAIRS_ALONG_BOTH, /* or of both sides */
} arrangement;

/* Pairs whose lanes are added up together: whole vectors of them, and whole groups. */
#define SET (GRID * GRID)
/* So much of each row of a grid stays in the first-level cache for PAIR_VECS passes. */
#define STRETCH (1024 / (int)sizeof(real))
#define STEP (PAIR_VECS * LANES)
/* How far ahead consecutive rows are fetched. */
#define AHEAD (8192 / (int)sizeof(real))

/* Pairs of dense rows, with the c of `pair_terms`, and their sums. */
typedef struct {
    int count;
    int64_t width;
    arrangement given;
    const real *a[MOST_LISTED], *b[MOST_LISTED];
    real re[MOST_LISTED], im[MOST_LISTED];
    double sums[3][MOST_LISTED];
} batch;

INLINE bool is_run(arrangement given) { return given >= PAIRS_ALONG_B; }

INLINE pair_operands operands_at(pair_terms terms, arrangement given, const batch *b, int at,
                                 int64_t width, int64_t k) {
    const int listed = is_run(given) ? 0 : at;
    pair_operands x = {.a = b->a[listed] + k, .b = b->b[listed] + k};
    if (is_run(given)) x.b += at * width;
    if (given == PAIRS_ALONG_BOTH) x.a += at * width;
    if (terms == TERMS_RESIDUAL) x.re = b->re[at], x.im = b->im[at];
    return x;
}

/* With a constant arrangement and width, the compiler makes vectors of this loop. */
INLINE void sum_few_features(pair_terms terms, arrangement given, batch *restrict b, int width) {
    for (int at = 0, count = b->count; at < count; at++) {
        const pair_operands x = operands_at(terms, given, b, at, width, 0);
        const pair_sums sums = sum_few_terms(x.a, x.b, width);
        b->sums[0][at] = sums.first;
        if (terms == TERMS_CHORDS) b->sums[1][at] = sums.second;
    }
}

/* How many pairs are summed side by side, in registers. */
INLINE int group_size(pair_terms terms, arrangement given) {
    const int most = (TILE_ROWS * TILE_VECS >= SET ? SET : SET / 2) >> (sum_count(terms) - 1);
    return given == PAIRS_IN_GRIDS || most < SET ? most : SET / 2;
}

#define EACH_PAIR UNROLL for (int p = 0; p < group_size(terms, given); p++)
#define EACH_SUM EACH_PAIR UNROLL for (int s = 0; s < sum_count(terms); s++)

/* `sum_into_lanes` for a group: of short rows, or for one run of a grid's. Its pairs leave room
 * for only one of each one's PAIR_VECS partial sums, so those take turns. */
INLINE void sum_group(pair_terms terms, arrangement given, const batch *b, int first, int64_t from,
                      int64_t width, vec *lanes) {
    const int64_t whole = given == PAIRS_IN_GRIDS ? width / STEP * STEP : 0;
    pair_operands x[SET];
    vec sums[SET][3], parts[PAIR_VECS][3][SET];
    EACH_PAIR {
        x[p] = operands_at(terms, given, b, first + p, width, from);
        if (given == PAIRS_IN_GRIDS) x[p].a = x[p - p % GRID].a, x[p].b = x[p % GRID].b;
    }
    for (int64_t start = 0; start < whole; start += STRETCH)
        VECTORISE for (int v = 0; v < PAIR_VECS; v++) {
            EACH_SUM sums[p][s] = start ? parts[v][s][p] : v_zero();
            /* The hardware does not follow these strides. */
            int64_t next = start + STRETCH + v * (STRETCH / PAIR_VECS);
            for (int64_t k = start + v * LANES; k < smaller(start + STRETCH, whole); k += STEP) {
                EACH_PAIR {
                    if (p < GRID) prefetch(x[p].b + next);
                    if (p % GRID == 0) prefetch(x[p].a + next);
                    add_terms(terms, false, x + p, k, LANES, sums[p]);
                }
                next += LANES;
            }
            EACH_SUM parts[v][s][p] = sums[p][s];
        }
    EACH_SUM sums[p][s] = !whole ? v_zero()
                                 : v_add(v_add(parts[0][s][p], parts[1][s][p]),
                                         v_add(parts[2][s][p], parts[3][s][p]));
    int64_t k = whole;
    VECTORISE for (; k + LANES <= width; k += LANES)
        EACH_PAIR add_terms(terms, false, x + p, k, LANES, sums[p]);
    if (k < width) EACH_PAIR add_terms(terms, false, x + p, k, (width - k) % LANES, sums[p]);
    EACH_SUM lanes[s * SET + p] = sums[p][s];
}

/* Adds up the lanes of some pairs, whose sums they start or add to. */
INLINE void add_lanes(pair_terms terms, batch *b, int first, int count, bool starts, vec *lanes) {
    UNROLL for (int s = 0; s < sum_count(terms); s++) {
        double *to = b->sums[s] + first;
        int at = 0;
        UNROLL for (int v = 0; v < SET / LANES; v++)
            if (at + LANES <= count) {
                real totals[LANES];
                v_store(totals, v_sums(lanes + s * SET + at));
                VECTORISE for (int p = 0; p < LANES; p++)
                    to[at + p] = (starts ? 0 : to[at + p]) + totals[p];
                at += LANES;
            }
        for (; at < count; at++) to[at] = (starts ? 0 : to[at]) + v_sum(lanes[s * SET + at]);
    }
}

/* Adds one run of features to each pair's sums. */
INLINE void sum_run(pair_terms terms, arrangement given, batch *b, int64_t from, int64_t width) {
    const int size = group_size(terms, given);
    const int set = given == PAIRS_IN_GRIDS ? SET : (int)larger(size, LANES);
    vec lanes[3 * SET];
    int first = 0;
    for (; (given == PAIRS_IN_GRIDS || b->width < STEP) && first + set <= b->count; first += set) {
        if (given == PAIRS_ALONG_B)
            for (int64_t k = 0; k < set * width; k += LINE_REALS)
                prefetch(b->b[0] + first * width + AHEAD + k);
        VECTORISE for (int at = 0; at < set; at += size)
            sum_group(terms, given, b, first + at, from, width, lanes + at);
        add_lanes(terms, b, first, set, given != PAIRS_IN_GRIDS || !from, lanes);
    }
    for (; given != PAIRS_IN_GRIDS && first < b->count; first += LANES) {
        const int count = (int)smaller(LANES, b->count - first);
        for (int at = 0; at < count; at++) {
            const pair_operands x = operands_at(terms, given, b, first + at, b->width, from);
            if (given == PAIRS_ALONG_B && b->width < AHEAD / 4)
                for (int64_t k = 0; k < width; k += LINE_REALS) prefetch(x.b + AHEAD + k);
            vec sums[3];
            sum_into_lanes(terms, false, &x, width, sums);
            UNROLL for (int s = 0; s < sum_count(terms); s++) lanes[s * SET + at] = sums[s];
        }
        if (from) add_lanes(terms, b, first, count, false, lanes);
        else add_lanes(terms, b, first, count, true, lanes);
    }
}

/* Long rows go a run at a time, as `sum_terms` adds them, so that pairs share rows in cache. */
INLINE void sum_arranged(pair_terms terms, arrangement given, batch *b) {
    const int64_t width = b->width;
    if (given != PAIRS_IN_GRIDS && has_few_terms(terms, width)) {
        if (width == 1) sum_few_features(terms, given, b, 1);
        else if (width == 2) sum_few_features(terms, given, b, 2);
        else if (width == 3) sum_few_features(terms, given, b, 3);
        else sum_few_features(terms, given, b, 4);
        return;
    }
    int64_t from = 0;
    do {
        const int64_t run = width - from < RUN_REALS + STEP ? width - from : RUN_REALS;
        sum_run(terms, given, b, from, run);
        from += run;
    } while (from < width);
}

INLINE void sum_batch(pair_terms terms, batch *b) {
    switch (b->given) {
    case PAIRS_LISTED: sum_arranged(terms, PAIRS_LISTED, b); break;
    case PAIRS_IN_GRIDS: sum_arranged(terms, PAIRS_IN_GRIDS, b); break;
    case PAIRS_ALONG_B: sum_arranged(terms, PAIRS_ALONG_B, b); break;
    case PAIRS_ALONG_BOTH: sum_arranged(terms, PAIRS_ALONG_BOTH, b); break;
    }
}
