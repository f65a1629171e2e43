/* The pair kernel on many pairs at once. The sums come first, so that their cache misses overlap,
 * and then the divisions and roots, a vector at a time. */
#pragma once

#include "pair.h"

/* Not a power of two, or the arrays of a batch would share their cache sets. */
#define MOST_LISTED 480

typedef struct {
    int32_t i, j;
    real key;
} kept_pair;

/* The most pairs of a run that are worked on together. */
#define LONGEST_RUN 256

/* `count` pairs from (i, j) on, each a row further in a, in b or in both. */
typedef struct {
    int64_t i, j, i_step, j_step, count;
} pair_run;

/* Writes each pair's value: result_parts reals. Only a real value may have a j_step of 0. */
void KERNEL(run_values)(const dissim_pairs *pairs, pair_run run, real *out);

/* Likewise for up to MOST_LISTED pairs, numbered from the corner (top, left). With `sides`, for
 * the rows of a tree, also writes a number with the sign of each cosine. */
void KERNEL(listed_values)(const dissim_pairs *pairs, int64_t top, int64_t left,
                           const kept_pair *listed, int count, real *out, double *sides);

/* Likewise for a list of whole grids: GRID rows of a, each against the same GRID rows of b. */
#define GRID 4
void KERNEL(grid_values)(const dissim_pairs *pairs, int64_t top, int64_t left,
                         const kept_pair *listed, int count, real *out);

/* Whether grids load enough less than runs to repay listing them. */
INLINE bool suits_grids(const dissim_pairs *pairs, int64_t rows, int64_t cols) {
    return !pairs->a.duals && !pairs->a.pattern.starts && !pairs->b.pattern.starts &&
           pairs->a.width >= 16 * LANES && smaller(rows, cols) >= GRID - 1;
}
