/* Adds up spreads, in double for both dtypes. */
#include "unit.h"

#if DISSIM_BITS == 64

INLINE vec add_spread(vec sum, vec x, bool is_squared, vec *least) {
    *least = v_min(*least, x);
    return is_squared ? v_add(sum, x) : v_fma(x, x, sum);
}

INLINE vec spread_lanes(const void *x, bool has_floats, int64_t width, bool is_squared,
                        vec least[2]) {
    vec total = v_zero();
    int64_t k = 0;
    if (width >= 4 * LANES) {
        vec sum[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
        for (; k + 4 * LANES <= width; k += 4 * LANES)
            UNROLL for (int v = 0; v < 4; v++)
                sum[v] = add_spread(sum[v], values_at(x, has_floats, k + v * LANES, LANES),
                                    is_squared, least + v % 2);
        total = v_add(v_add(sum[0], sum[1]), v_add(sum[2], sum[3]));
    }
    for (; k < width; k += LANES)
        total = add_spread(total, values_at(x, has_floats, k, width - k), is_squared, least);
    return total;
}

INLINE bool add_rows_of(const void *x, bool has_floats, int64_t rows, int64_t width,
                        int64_t stride, bool is_squared, double *sums) {
    uint32_t negative = 0;
    for (int64_t top = 0; top < rows; top += LANES) {
        const int count = (int)smaller(LANES, rows - top);
        vec lanes[LANES], least[2] = {v_zero(), v_zero()};
        for (int i = 0; i < count; i++) {
            const void *row = advanced(x, has_floats, (top + i) * stride);
            lanes[i] = width < LANES
                           ? spread_lanes(row, has_floats, width % LANES, is_squared, least)
                           : spread_lanes(row, has_floats, width, is_squared, least);
        }
        if (count == LANES) v_store(sums + top, v_add(v_load(sums + top), v_sums(lanes)));
        else for (int i = 0; i < count; i++) sums[top + i] += v_sum(lanes[i]);
        negative |= ~v_not_above(v_zero(), v_min(least[0], least[1]));
    }
    return !(negative & ((1u << LANES) - 1));
}

bool KERNEL(add_rows)(const void *values, bool has_floats, int64_t rows, int64_t width,
                      int64_t stride, bool is_squared, double *sums) {
#define ADD(has_floats, is_squared) \
    add_rows_of(values, has_floats, rows, width, stride, is_squared, sums)
    if (has_floats) return is_squared ? ADD(true, true) : ADD(true, false);
    return is_squared ? ADD(false, true) : ADD(false, false);
}

#endif
