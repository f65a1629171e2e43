/* The micro-kernel: TILE_ROWS rows of a against TILE_COLS rows of b, summed in registers.
 *
 * Contract: `left` holds TILE_ROWS lines LEFT_STRIDE apart. `right` holds, feature after feature,
 * TILE_COLS values. Both are padded to the full tile, so edges matter only at the store. Every
 * pair is summed in feature order, wherever in a tile it falls, and so has the same bits under
 * any division of the matrix into blocks.
 */
#pragma once

#include "kernel.h"

/* Features packed at a time: a tile's lines of a stay in the first-level cache. */
#define CHUNK (2048 / (int)sizeof(real))
/* Chunks whose sums are added up before they are set aside, so that long rows do not drift. */
#define GROUP_CHUNKS 32
/* The extra cache line keeps the lines of a tile out of each other's cache sets. */
#define LEFT_STRIDE (CHUNK + LINE_REALS)
#define TILE_SIZE (TILE_ROWS * TILE_COLS)

typedef enum {
    STEP_PRODUCT,
    STEP_DIFFERENCE,
    STEP_DUAL_DIFFERENCE, /* (a - b).(dual a - dual b); the duals follow the `count` features */
    STEP_COMPLEX_DIFFERENCE, /* |b - a|^2 on a's line, and (i a).(b - a) on the next */
} tile_step;

typedef struct { vec at[TILE_ROWS][TILE_VECS]; } tile;

/* Adds one feature's terms to the sums, or starts the sums with them. */
INLINE void tile_add_feature(tile_step step, int rows, bool starts, const real *left,
                             const real *right, int64_t count, tile *sums) {
    vec b[TILE_VECS];
    UNROLL for (int v = 0; v < TILE_VECS; v++) b[v] = v_load(right + v * LANES);
    UNROLL for (int r = 0; r < rows; r++) {
        vec a = v_set(left[r * LEFT_STRIDE]);
        UNROLL for (int v = 0; v < TILE_VECS; v++) {
            vec x = a, y = b[v];
            if (step == STEP_COMPLEX_DIFFERENCE) {
                y = v_sub(b[v], v_set(left[(r - r % 2) * LEFT_STRIDE]));
                x = r % 2 ? a : y;
            } else if (step != STEP_PRODUCT) {
                x = y = v_sub(a, b[v]);
            }
            if (step == STEP_DUAL_DIFFERENCE)
                y = v_sub(v_set(left[r * LEFT_STRIDE + count]),
                          v_load(right + count * TILE_COLS + v * LANES));
            sums->at[r][v] = starts ? v_mul(x, y) : v_fma(x, y, sums->at[r][v]);
        }
    }
}

/* Sums `count` >= 1 features, `run` at a time, into TILE_SIZE reals, which start from zero if
 * `is_first`. Short runs keep the rounding error of a long row small. Lines beyond `rows` are
 * padding, and get zeros. */
INLINE void tile_accumulate(tile_step step, int rows, const real *left, const real *right,
                            int64_t count, int64_t run, bool is_first, real *totals) {
    if (is_first)
        memset(totals + rows * TILE_COLS, 0, (TILE_ROWS - rows) * TILE_COLS * sizeof(real));
    const real *end = left + count;
    do {
        tile sums;
        const real *stop = left + smaller(run, end - left);
        tile_add_feature(step, rows, true, left++, right, count, &sums);
        right += TILE_COLS;
        UNROLL_TWICE for (; left < stop; left++, right += TILE_COLS)
            tile_add_feature(step, rows, false, left, right, count, &sums);
        if (!is_first)
            UNROLL for (int r = 0; r < rows; r++)
                UNROLL for (int v = 0; v < TILE_VECS; v++)
                    sums.at[r][v] =
                        v_add(sums.at[r][v], v_load(totals + r * TILE_COLS + v * LANES));
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < TILE_VECS; v++)
                v_store(totals + r * TILE_COLS + v * LANES, sums.at[r][v]);
        is_first = false;
    } while (left < end);
}
