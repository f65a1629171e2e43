#include "layout.h"

/* Features read at a time, which fill a cache line of each row. */
#define BAND LINE_REALS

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
    for (int64_t k = 0; k < width; k += BAND) {
        /* Too short for the hardware to see. After the last band come the next rows. */
        const real *next = k + BAND < width ? from + smaller(k + BAND, width - SQUARE) * step
                                            : from + rows;
        for (int64_t i = 0; i < rows; i += SQUARE) {
            if (i % LINE_REALS == 0)
                UNROLL for (int line = 0; line < BAND; line++) prefetch(next + line * step + i);
            for (int64_t first = k; first < smaller(k + BAND, width); first += SQUARE)
                transpose_square(from, step, smaller(first, width - SQUARE),
                                 smaller(i, rows - SQUARE), to, width);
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
