/* Takes rows into a collection, and their spreads into traces, checking each piece in cache. */
#include "layout.h"
#include "unit.h"

int64_t KERNEL(first_nonfinite)(const void *values, int64_t count) {
    const real *x = values;
    int64_t k = 0;
    for (; k + 8 * LANES <= count; k += 8 * LANES) {
        vec poison = v_zero();
        UNROLL for (int v = 0; v < 8; v++)
            poison = v_fma(v_load(x + k + v * LANES), v_zero(), poison);
        if (v_not_above(v_set(1), poison)) break;
    }
    for (; k < count; k++)
        if (!isfinite(x[k])) return k;
    return -1;
}

/* Rows [start, stop) of the array as a collection holds them. `values` and `traces` are those of
 * row `start`; the traces start at zero. Returns the first row that is refused, or -1. */
int64_t KERNEL(take)(const dissim_intake *intake, int64_t start, int64_t stop, void *values,
                     void *traces, double *scratch) {
    const dissim_array *array = &intake->array;
    const int64_t width = array->width, height = piece_rows(array, width);
    const int64_t size = intake->gives_floats ? 4 : 8;
    const bool reads_in_place = is_c_ordered(array) && intake->geometry.parts;
    for (int64_t top = start; top < stop; top += height) {
        int64_t rows = smaller(height, stop - top), refused;
        void *to = (char *)values + (top - start) * width * size;
        const real *from = reads_in_place ? array_at(array, top, 0) : to;
        if (!reads_in_place) KERNEL(lay_rows)(array, (dissim_block){top, top + rows, 0, width}, to);
        if (intake->geometry.parts) {
            void *marks = (char *)traces + (top - start) * size;
            unit_job job = {intake, from, DISSIM_BITS == 32, rows, to, marks, scratch};
            refused = KERNEL_F64(normalize)(&job);
        } else {
            refused = KERNEL(first_nonfinite)(from, rows * width);
            if (refused >= 0) refused /= width;
        }
        if (refused >= 0) return top + refused;
    }
    return -1;
}

/* A row is summed in parts of this many features, whatever its layout, for the same bits. */
#define PART 512
#define PART_ROWS (4 * LINE_REALS)
#define STAGED (PART * PART_ROWS / 4)

INLINE int64_t part_of(const dissim_array *array) { return larger(smaller(array->width, PART), 1); }

INLINE int64_t height_of(const dissim_array *array) {
    if (has_whole_rows(array) && array->width > PART) return 1; /* to read them straight through */
    return smaller(larger(STAGED / part_of(array) / PART_ROWS, 1) * PART_ROWS, array->count);
}

int64_t KERNEL(spread_bytes)(const dissim_array *array) {
    return height_of(array) * (int64_t)(part_of(array) * sizeof(real) + sizeof(double));
}

/* Writes the traces of rows [start, stop). Returns false if a spread is negative, or a trace is
 * not finite. */
bool KERNEL(add_spreads)(const dissim_spread *spread, int64_t start, int64_t stop, void *traces,
                         bool gives_floats, void *scratch) {
    const dissim_array *array = &spread->array;
    const int64_t part = part_of(array), height = height_of(array);
    double *sums = scratch;
    real *staged = (real *)(sums + height);
    int is_good = true;
    for (int64_t top = start; top < stop; top += height) {
        int64_t rows = smaller(height, stop - top);
        memset(sums, 0, (size_t)rows * sizeof *sums);
        for (int64_t k = 0; k < array->width; k += part) {
            int64_t width = smaller(part, array->width - k), stride = array->row_step;
            const real *x = array_at(array, top, k);
            if (!has_whole_rows(array)) {
                KERNEL(lay_rows)(array, (dissim_block){top, top + rows, k, k + width}, staged);
                x = staged, stride = width;
            }
            is_good &= KERNEL_F64(add_rows)(x, DISSIM_BITS == 32, rows, width, stride,
                                            spread->is_squared, sums);
        }
        if (gives_floats)
            for (int64_t i = 0; i < rows; i++)
                is_good &=
                    (((float *)traces)[top + i] = (float)(sums[i] * spread->factor)) <= FLT_MAX;
        else
            for (int64_t i = 0; i < rows; i++)
                is_good &= (((double *)traces)[top + i] = sums[i] * spread->factor) <= DBL_MAX;
    }
    return is_good;
}
