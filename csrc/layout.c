#include "layout.h"

/* Features read at a time, which fill whole cache lines of each row; or all, if they are few. */
#define BAND 16
#define WIDEST_BAND 64
#define LINES_AHEAD 256

/* A constant width lets the compiler interleave whole vectors. */
INLINE void interleave(int width, const real *from, int64_t step, int64_t rows, real *restrict to) {
    for (int64_t i = 0; i < rows; i++)
        UNROLL for (int k = 0; k < width; k++) to[i * width + k] = from[k * step + i];
}

static void lay_columns(const real *from, int64_t step, int64_t rows, int64_t width, real *to) {
    switch (width) {
    case 2: interleave(2, from, step, rows, to); return;
    case 3: interleave(3, from, step, rows, to); return;
    case 4: interleave(4, from, step, rows, to); return;
#if SQUARE > 4
    case 5: interleave(5, from, step, rows, to); return;
    case 6: interleave(6, from, step, rows, to); return;
    case 7: interleave(7, from, step, rows, to); return;
#endif
    }
    if (rows < SQUARE || width < SQUARE) {
        KERNEL(transpose)(from, step, width, rows, to, width);
        return;
    }
    const bool shares_cache_sets = step * (int64_t)sizeof(real) % 4096 == 0;
    const int64_t band = width <= (shares_cache_sets ? BAND : WIDEST_BAND) ? width : BAND;
    const int64_t lead = LINES_AHEAD / band * LINE_REALS;
    for (int64_t k = 0; k < width; k += band) {
        const int64_t stop = smaller(k + band, width);
        /* The columns are too many for the hardware to follow. After the rows of one band come
         * those of the next, and after the last band the next rows. */
        const int64_t next = stop < width ? band * step : rows - k * step;
        for (int64_t top = 0; top < rows; top += LINE_REALS) {
            const int64_t later = top + smaller(lead, rows);
            const int64_t ahead = later < rows ? later : next + later - rows;
            for (int64_t i = top; width > WIDEST_BAND && i < smaller(top + LINE_REALS, rows); i++)
                UNROLL for (int c = 0; c < BAND; c += LINE_REALS)
                    prefetch(to + i * width + k + 2 * BAND + c);
            for (int64_t first = k; first < stop; first += SQUARE) {
                const int64_t left = smaller(first, width - SQUARE);
                UNROLL for (int c = 0; c < SQUARE; c++) prefetch(from + (left + c) * step + ahead);
                UNROLL for (int i = 0; i < LINE_REALS; i += SQUARE)
                    transpose_square(from, step, left, smaller(top + i, rows - SQUARE), to, width);
            }
        }
    }
}

/* Complex features that lie apart, a band of them at a time if the columns are contiguous. */
static void lay_pairs(const dissim_array *array, const real *from, int64_t rows, real *to) {
    const int64_t row_step = array->row_step, step = array->feature_step, width = array->width;
    const int64_t band = row_step == 2 ? 2 * BAND : width;
    for (int64_t first = 0; first < width; first += band)
        for (int64_t i = 0; i < rows; i++)
            for (int64_t k = first; k < smaller(first + band, width); k += 2)
                memcpy(to + i * width + k, from + i * row_step + k / 2 * step, 2 * sizeof(real));
}

void KERNEL(lay_rows)(const dissim_array *array, dissim_block block, real *restrict to) {
    const int64_t rows = block.bottom - block.top, width = block.right - block.left;
    const int64_t row_step = array->row_step, step = array->feature_step;
    if (rows <= 0 || width <= 0) return;
    const real *from = array_at(array, block.top, block.left);
    if (array->has_pairs)
        lay_pairs(array, from, rows, to);
    else if (has_whole_rows(array) && row_step == width)
        memcpy(to, from, (size_t)(rows * width) * sizeof(real));
    else if (row_step == 1 && rows > 1)
        lay_columns(from, step, rows, width, to);
    else if (step == 1 && width >= LINE_REALS)
        for (int64_t i = 0; i < rows; i++)
            memcpy(to + i * width, from + i * row_step, (size_t)width * sizeof(real));
    else if (row_step == width * step && step == 2) /* as in the real parts of complex rows */
        for (int64_t k = 0; k < rows * width; k++) to[k] = from[2 * k];
    else if (row_step == width * step)
        for (int64_t k = 0; k < rows * width; k++) to[k] = from[k * step];
    else
        for (int64_t i = 0; i < rows; i++)
            for (int64_t k = 0; k < width; k++) to[i * width + k] = from[i * row_step + k * step];
}
