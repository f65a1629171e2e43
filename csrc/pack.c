#include "pack.h"

void KERNEL(pack_left)(const pack_source *source, real *to) {
    const int lines_per_row = source->parts;
    int64_t features = source->features, lines = source->rows * lines_per_row;
    for (int64_t i = 0; i < source->rows; i++) {
        const real *row = source->values + i * source->stride;
        real *restrict line = to + i * lines_per_row * LEFT_STRIDE;
        real sign = source->signs ? source->signs[i] : 1;
        if (i + 2 < source->rows)
            for (int64_t k = 0; k < features; k += LINE_REALS)
                prefetch(row + 2 * source->stride + k);
        if (source->signs && source->parts == 2)
            for (int64_t k = 0; k < features; k += LANES) {
                vec x = v_turn(v_load_upto(row + k, features - k), source->signs + 2 * i);
                if (source->centre) x = v_sub(x, v_load_upto(source->centre + k, features - k));
                v_store(line + k, x);
            }
        else if (source->centre)
            for (int64_t k = 0; k < features; k++) line[k] = sign * row[k] - source->centre[k];
        else
            for (int64_t k = 0; k < features; k++) line[k] = sign * row[k];
        if (lines_per_row == 2)
            for (int64_t k = 0; k < features; k += LANES)
                v_store(line + LEFT_STRIDE + k, v_times_i(v_load_upto(line + k, features - k)));
    }
    for (int64_t i = lines; i < round_up(lines, TILE_ROWS); i++)
        memset(to + i * LEFT_STRIDE, 0, (size_t)features * sizeof(real));
}

void KERNEL(transpose)(const real *from, int64_t from_stride, int64_t rows, int64_t cols, real *to,
                       int64_t to_stride) {
    if (rows < SQUARE || cols < SQUARE) {
        const bool is_flat = rows < cols;
        for (int64_t i = 0; is_flat && i < rows; i++)
            for (int64_t k = 0; k < cols; k++) to[k * to_stride + i] = from[i * from_stride + k];
        for (int64_t k = 0; !is_flat && k < cols; k++)
            for (int64_t i = 0; i < rows; i++) to[k * to_stride + i] = from[i * from_stride + k];
        return;
    }
    for (int64_t k = 0; k < cols; k += SQUARE)
        for (int64_t i = 0; i < rows; i += SQUARE)
            transpose_square(from, from_stride, smaller(i, rows - SQUARE),
                             smaller(k, cols - SQUARE), to, to_stride);
}

INLINE vec centre_at(const pack_source *source, int64_t k) {
    return v_set(source->centre ? source->centre[k] : 0);
}

static void shift_panel(const pack_source *source, int64_t first, int64_t rows, real *panel) {
    real signs[TILE_COLS];
    for (int i = 0; i < TILE_COLS; i++)
        signs[i] = source->signs && i < rows ? source->signs[first + i] : 1;
    for (int64_t k = 0; k < source->features; k++) {
        vec centre = centre_at(source, k);
        UNROLL for (int v = 0; v < TILE_COLS; v += LANES) {
            real *at = panel + k * TILE_COLS + v;
            v_store(at, v_sub(v_mul(v_load(at), v_load(signs + v)), centre));
        }
    }
}

/* `v_turn` and the shift, with the real and the imaginary parts in vectors of their own. */
static void turn_panel(const pack_source *source, int64_t first, int64_t rows, real *panel) {
    real phases[2][TILE_COLS];
    for (int i = 0; i < 2 * TILE_COLS; i++)
        phases[i % 2][i / 2] = i < 2 * rows ? source->signs[2 * first + i] : 0;
    for (int64_t k = 0; k < source->features; k += 2)
        UNROLL for (int v = 0; v < TILE_COLS; v += LANES) {
            real *at = panel + k * TILE_COLS + v;
            vec re = v_load(at), im = v_load(at + TILE_COLS);
            vec cosine = v_load(phases[0] + v), sine = v_load(phases[1] + v);
            vec turned_re = v_fma(cosine, re, v_mul(sine, v_sub(v_zero(), im)));
            v_store(at, v_sub(turned_re, centre_at(source, k)));
            v_store(at + TILE_COLS,
                    v_sub(v_fma(cosine, im, v_mul(sine, re)), centre_at(source, k + 1)));
        }
}

void KERNEL(pack_right)(const pack_source *source, int64_t panel_stride, real *to) {
    for (int64_t j = 0; j < source->rows; j += TILE_COLS, to += panel_stride) {
        int64_t rows = smaller(TILE_COLS, source->rows - j);
        if (rows < TILE_COLS) memset(to, 0, (size_t)source->features * TILE_COLS * sizeof(real));
        KERNEL(transpose)(source->values + j * source->stride, source->stride, rows,
                          source->features, to, TILE_COLS);
        if (source->signs || source->centre)
            (source->parts == 2 ? turn_panel : shift_panel)(source, j, rows, to);
    }
}
