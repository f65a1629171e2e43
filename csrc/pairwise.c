/* Blocks that tiles would not speed up, being very thin or very small. */
#include "batch.h"
#include "reduce.h"
#include "sink.h"

/* Rows of the long side at a time, which meet all of the other while they are in cache. */
INLINE int64_t run_length(const dissim_pairs *pairs, int64_t others) {
    if (others == 1 || pairs->a.pattern.starts || pairs->b.pattern.starts) return LONGEST_RUN;
    const int64_t fitting = 16384 / (int64_t)sizeof(real) / (pairs->a.width + 1) + 2;
    return smaller(LONGEST_RUN, fitting < LANES ? fitting : fitting / LANES * LANES);
}

static void fill_by_rows(const dissim_pairs *pairs, const dissim_sink *sink, dissim_block block) {
    const int64_t length = run_length(pairs, block.bottom - block.top);
    for (int64_t left = block.left; left < block.right; left += length)
        for (int64_t i = block.top; i < block.bottom; i++) {
            int64_t j = larger(left, sink_first_column(sink, i));
            int64_t count = smaller(left + length, block.right) - j;
            if (count <= 0) break;
            real *out = (real *)sink->out + (sink_row(pairs, sink, i) + j * result_parts(pairs));
            KERNEL(run_values)(pairs, (pair_run){i, j, 0, 1, count}, out);
        }
}

static void fill_by_columns(const dissim_pairs *pairs, const dissim_sink *sink,
                            dissim_block block) {
    const int64_t length = run_length(pairs, block.right - block.left);
    real values[LONGEST_RUN];
    for (int64_t top = block.top; top < block.bottom; top += length)
        for (int64_t j = block.left; j < block.right; j++) {
            int64_t count = smaller(length, block.bottom - top), stride = sink->stride;
            KERNEL(run_values)(pairs, (pair_run){top, j, 1, 0, count}, values);
            real *out = (real *)sink->out + (sink_row(pairs, sink, top) + j);
            for (int64_t at = 0; at < count; at++) out[at * stride] = values[at];
        }
}

/* Grids at an edge repeat its last row or column. */
static void fill_by_grids(const dissim_pairs *pairs, const dissim_sink *sink, dissim_block block) {
    const int64_t rows = block.bottom - block.top;
    const int64_t height = rows <= 8 * GRID ? (rows + 2 * GRID - 1) / (2 * GRID) * GRID : 5 * GRID;
    const int64_t width = MOST_LISTED / height / GRID * GRID, parts = result_parts(pairs);
    kept_pair listed[MOST_LISTED];
    real values[2 * MOST_LISTED];
    for (int64_t left = block.left; left < block.right; left += width)
        for (int64_t top = block.top; top < block.bottom; top += height) {
            const int last_row = (int)smaller(height, block.bottom - top) - 1;
            const int last_col = (int)smaller(width, block.right - left) - 1;
            int count = 0;
            for (int j = 0; j <= last_col; j += GRID)
                for (int i = 0; i <= last_row; i += GRID) {
                    if (left + j + GRID <= sink_first_column(sink, top + i)) continue;
                    UNROLL for (int p = 0; p < GRID * GRID; p++)
                        listed[count++] = (kept_pair){(int32_t)smaller(i + p / GRID, last_row),
                                                      (int32_t)smaller(j + p % GRID, last_col), 0};
                }
            KERNEL(grid_values)(pairs, top, left, listed, count, values);
            for (int at = 0; at < count; at++) {
                const int64_t i = top + listed[at].i, j = left + listed[at].j;
                if (j < sink_first_column(sink, i)) continue;
                real *out = (real *)sink->out + (sink_row(pairs, sink, i) + j * parts);
                out[0] = values[at * parts], out[parts - 1] = values[at * parts + parts - 1];
            }
        }
}

static void reduce_by_tiles(const dissim_pairs *pairs, const dissim_sink *sink,
                            dissim_block block) {
    real values[TILE_SIZE] = {0};
    for (int64_t left = block.left; left < block.right; left += TILE_COLS)
        for (int64_t top = block.top; top < block.bottom; top += TILE_ROWS) {
            dissim_block tile = {top, smaller(top + TILE_ROWS, block.bottom), left,
                                 smaller(left + TILE_COLS, block.right)};
            for (int64_t i = top; i < tile.bottom; i++)
                KERNEL(run_values)(pairs, (pair_run){i, left, 0, 1, tile.right - left},
                                   values + (i - top) * TILE_COLS);
            reduce_tile(sink, tile, values, 1);
        }
}

void KERNEL(fill_pairwise)(const dissim_pairs *pairs, const dissim_sink *sink, dissim_block block) {
    bool is_tall = block.bottom - block.top > block.right - block.left;
    if (sink_reduces(sink))
        reduce_by_tiles(pairs, sink, block);
    else if (suits_grids(pairs, block.bottom - block.top, block.right - block.left))
        fill_by_grids(pairs, sink, block);
    else if (is_tall && sink->layout == SINK_MATRIX && result_parts(pairs) == 1)
        fill_by_columns(pairs, sink, block);
    else
        fill_by_rows(pairs, sink, block);
    KERNEL(sink_complete)(pairs, sink, block);
}
