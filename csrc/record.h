/* Arithmetic on one record of running moments; moments.h describes the record.
 *
 * The spread is a difference, squares - |sum|^2 / weight. The pivot is the mean of settled samples
 * that weigh at least 1, and at most MOST_PENDING is pending, so the difference loses at most
 * 8 bits; at most PERIOD terms are summed in a row, which loses at most 8 more. */
#pragma once

#include "widened.h"

#define PERIOD 256
#define MOST_PENDING 256.0
#define PANEL 1024 /* features summed in a row */

typedef dissim_record record;

INLINE double *pivot_of(const record *r) { return (double *)(r + 1); }
INLINE double *sum_of(const record *r, int64_t width) { return pivot_of(r) + width; }
INLINE int64_t record_bytes(int64_t width) { return sizeof(record) + 2 * width * sizeof(double); }

INLINE record *record_at(const record *first, int64_t i, int64_t width) {
    return (record *)((char *)first + i * record_bytes(width));
}

/* Features [k, k + n) of a difference, in scaled units. */
INLINE vec v_scaled(const dissim_summary *how, vec a, int64_t k, int64_t n) {
    return how->factors ? v_mul(a, v_load_upto(how->factors + k, n)) : a;
}

INLINE double power_of_two_below(double x) {
    if (x < DBL_MIN) return ldexp(1, ilogb(x));
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits &= (uint64_t)0x7FF << 52;
    memcpy(&x, &bits, sizeof bits);
    return x;
}

/* Makes every sample of the record a settled one. */
INLINE void settle(const dissim_summary *how, record *r) {
    if (r->pending == 0) {
        r->spread += 0 * r->squares; /* a NaN without weight is still an error */
        return;
    }
    int64_t width = how->width;
    double *pivot = pivot_of(r), *sum = sum_of(r, width);
    add_carefully(&r->weight, &r->weight_rest, r->pending);
    double growth = power_of_two_below(r->weight);
    if (isinf(r->unit * growth)) growth = 1;
    double shrink = 1 / growth, explained = 0, left = 0;
    vec before = v_set(r->weight), after = v_set(r->weight * shrink);
    for (int64_t start = 0; start < width; start += PANEL) {
        vec moved = v_zero(), unmoved = v_zero();
        for (int64_t k = start; k < smaller(start + PANEL, width); k += LANES) {
            int64_t n = width - k;
            vec old = v_load_upto(pivot + k, n), total = v_load_upto(sum + k, n);
            vec step = v_div(total, before), mean = v_add(old, step), taken = v_sub(mean, old);
            vec rest = v_add(v_sub(old, v_sub(mean, taken)), v_sub(step, taken));
            v_store_upto(pivot + k, mean, n);
            v_store_upto(sum + k, v_mul(rest, after), n);
            moved = v_fma(v_scaled(how, total, k, n), v_scaled(how, step, k, n), moved);
            rest = v_scaled(how, rest, k, n);
            unmoved = v_fma(rest, rest, unmoved);
        }
        explained += v_sum(moved), left += v_sum(unmoved);
    }
    add_carefully(&r->spread, &r->spread_rest, r->squares - explained);
    r->weight *= shrink, r->weight_rest *= shrink, r->spread *= shrink, r->spread_rest *= shrink;
    r->unit *= growth, r->pending = 0, r->squares = r->weight * left;
}

/* Adds `from` to `into`, about the pivot of whichever is heavier, and settles it. */
INLINE void merge(const dissim_summary *how, record *into, const record *from) {
    int64_t width = how->width;
    record heavy = *into, light = *from;
    const double *heavy_pivot = pivot_of(into), *light_pivot = pivot_of(from);
    if (from->unit > into->unit)
        heavy = *from, light = *into, heavy_pivot = pivot_of(from), light_pivot = pivot_of(into);
    heavy.count += light.count;
    if (light.unit == 0) {
        heavy.spread += light.spread;
        if (heavy_pivot != pivot_of(into))
            memcpy(pivot_of(into), heavy_pivot, 2 * width * sizeof(double));
    } else {
        double ratio = light.unit / heavy.unit, weight = light.weight + light.pending, moved = 0;
        for (int64_t start = 0; start < width; start += PANEL) {
            vec squares = v_zero();
            for (int64_t k = start; k < smaller(start + PANEL, width); k += LANES) {
                int64_t n = width - k;
                vec pivot = v_load_upto(heavy_pivot + k, n);
                vec gap = v_sub(v_load_upto(light_pivot + k, n), pivot);
                vec own = v_mul(v_load_upto(light_pivot + width + k, n), v_set(ratio));
                vec sum = v_fma(gap, v_set(weight * ratio), own);
                vec both = v_scaled(how, v_add(sum, own), k, n);
                squares = v_fma(v_scaled(how, gap, k, n), both, squares);
                sum = v_add(v_load_upto(heavy_pivot + width + k, n), sum);
                v_store_upto(sum_of(into, width) + k, sum, n);
                v_store_upto(pivot_of(into) + k, pivot, n);
            }
            moved += v_sum(squares);
        }
        heavy.pending += weight * ratio;
        heavy.squares += (light.spread + light.squares) * ratio + moved;
    }
    *into = heavy;
    settle(how, into);
}

/* Writes one value of the means; returns zero, or NaN if it is not finite. */
INLINE double store_value(const dissim_moments *out, int64_t at, double value) {
    if (out->is_float) value = ((float *)out->means)[at] = (float)value;
    else ((double *)out->means)[at] = value;
    return 0 * value;
}

/* Writes up to LANES features of object i's mean; returns zeros, or NaN where one is not finite. */
INLINE vec store_mean(const dissim_summary *how, const dissim_moments *out, int64_t i, int64_t k,
                      int64_t n, vec mean) {
    int64_t at = i * how->width + k;
    if (!how->scale && !out->is_float) {
        v_store_upto((double *)out->means + at, mean, n);
        return v_mul(mean, v_zero());
    }
    double lanes[LANES], poison = 0;
    v_store(lanes, mean);
    for (int j = 0; j < smaller(n, LANES); j++)
        poison += store_value(out, at + j, how->scale ? lanes[j] / how->scale[k + j] : lanes[j]);
    return v_set(poison);
}

/* Writes object i's trace and count; returns whether the trace is finite. */
INLINE bool store_trace(const dissim_moments *out, int64_t i, double trace, int64_t count) {
    trace = fabs(trace); /* underflow can leave a zero just below 0 */
    if (out->is_float) trace = ((float *)out->traces)[i] = (float)trace;
    else ((double *)out->traces)[i] = trace;
    out->counts[i] = count;
    return trace <= DBL_MAX;
}

/* Writes object i's moments; returns whether it has weight and they are finite. */
INLINE bool finish(const dissim_summary *how, const record *r, const dissim_moments *out,
                   int64_t i) {
    int64_t width = how->width;
    const double *pivot = pivot_of(r), *sum = sum_of(r, width);
    double weight = r->weight + r->pending, explained = 0;
    vec poison = v_zero();
    for (int64_t start = 0; start < width; start += PANEL) {
        vec moved = v_zero();
        for (int64_t k = start; k < smaller(start + PANEL, width); k += LANES) {
            int64_t n = width - k;
            vec total = v_load_upto(sum + k, n), step = v_div(total, v_set(weight));
            moved = v_fma(v_scaled(how, total, k, n), v_scaled(how, step, k, n), moved);
            vec mean = v_add(v_load_upto(pivot + k, n), step);
            poison = v_add(poison, store_mean(how, out, i, k, n, mean));
        }
        explained += v_sum(moved);
    }
    double trace = (r->spread + (r->squares - explained)) / weight;
    return store_trace(out, i, trace + v_sum(poison), (int64_t)r->count);
}

/* What moments.c compiles once for the other kernels. */
#define settle_record KERNEL(settle_record)
#define merge_into KERNEL(merge_into)
void settle_record(const dissim_summary *how, record *r);
void merge_into(const dissim_summary *how, record *into, const record *from);
