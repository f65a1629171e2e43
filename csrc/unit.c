#include "unit.h"

#if DISSIM_BITS == 64

/* So few features are summed one by one. */
#define FEW 4
#define BATCH 64
#define BATCH_REALS 1536
/* Between these, no square has overflowed, and none that matters has underflowed. */
#define LEAST_SQUARED 1e-200
#define MOST_SQUARED 1e200

INLINE vec add_product(vec sum, const void *a, bool has_floats, const double *b, int64_t k,
                       int64_t count) {
    vec x = values_at(a, has_floats, k, count);
    return v_fma(x, b ? v_load_upto(b + k, count) : x, sum);
}

/* Lanes that add up to a.b, or to a.a without b. Short sums are added with Kahan's compensation,
 * so that the error does not grow with n. */
INLINE vec dot_lanes(const void *a, bool has_floats, const double *b, int64_t n) {
    vec sum = v_zero(), excess = v_zero();
    int64_t k = 0;
    for (; k + 8 * LANES <= n; k += 8 * LANES) {
        vec part[2] = {v_zero(), v_zero()};
        UNROLL for (int v = 0; v < 8; v++)
            part[v % 2] = add_product(part[v % 2], a, has_floats, b, k + v * LANES, LANES);
        vec term = v_sub(v_add(part[0], part[1]), excess), next = v_add(sum, term);
        excess = v_sub(v_sub(next, sum), term);
        sum = next;
    }
    vec rest = v_sub(v_zero(), excess);
    for (; k + LANES <= n; k += LANES) rest = add_product(rest, a, has_floats, b, k, LANES);
    if (k < n) rest = add_product(rest, a, has_floats, b, k, (n - k) % LANES);
    return v_add(sum, rest);
}

/* Up to BATCH rows, which go through each step together so that none waits for its own sums. */
typedef struct {
    const void *values;
    bool has_floats;
    int64_t count, width, stride;
} row_batch;

INLINE const void *row_at(row_batch rows, int64_t i) {
    return advanced(rows.values, rows.has_floats, i * rows.stride);
}

/* Each row's product with b, or without b with itself. */
INLINE void dots(row_batch rows, const double *b, double *restrict out) {
    const int64_t n = rows.width;
    const bool has_floats = rows.has_floats;
    int64_t i = 0;
    for (; n <= FEW && i < rows.count; i++) {
        out[i] = 0;
        for (int64_t k = 0; k < n; k++) {
            double x = value_at(row_at(rows, i), has_floats, k);
            out[i] += x * (b ? b[k] : x);
        }
    }
    for (; n < 8 * LANES && i + LANES <= rows.count; i += LANES) {
        vec lanes[LANES];
        UNROLL for (int r = 0; r < LANES; r++) lanes[r] = v_zero();
        int64_t k = 0;
        VECTORISE for (; k + LANES <= n; k += LANES)
            UNROLL for (int r = 0; r < LANES; r++)
                lanes[r] = add_product(lanes[r], row_at(rows, i + r), has_floats, b, k, LANES);
        if (k < n)
            UNROLL for (int r = 0; r < LANES; r++)
                lanes[r] =
                    add_product(lanes[r], row_at(rows, i + r), has_floats, b, k, (n - k) % LANES);
        v_store(out + i, v_add(v_zero(), v_sums(lanes)));
    }
    for (; i < rows.count; i++) out[i] = v_sum(dot_lanes(row_at(rows, i), has_floats, b, n));
}

NOINLINE void staged_dots(row_batch rows, const double *b, double *out) {
    rows.has_floats = false;
    if (b) dots(rows, b, out);
    else dots(rows, NULL, out);
}

INLINE bool is_constant(const double *x, int64_t width, int parts) {
    for (int64_t k = parts; k < width; k++)
        if (x[k] != x[k - parts]) return false;
    return true;
}

/* A large offset leaves its rounding error behind as a new offset, so there is a second round, and
 * a third for each row whose second shift was not small against it. No double needs more. */
INLINE void subtract_means(const dissim_geometry *geometry, row_batch rows) {
    static const double evens[8] = {1, 0, 1, 0, 1, 0, 1, 0};
    const int64_t width = rows.width;
    uint64_t wanted = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        double *x = (double *)row_at(rows, i);
        if (!is_constant(x, width, geometry->parts)) wanted |= (uint64_t)1 << i;
        else /* zero, but an infinity still shows */
            for (int64_t k = 0; k < width; k++) x[k] -= x[k];
    }
    for (int round = 0; round < 3 && wanted; round++) {
        double res[BATCH], ims[BATCH];
        staged_dots(rows, geometry->averages, res);
        if (geometry->parts == 2) staged_dots(rows, geometry->averages + width, ims);
        for (uint64_t left = wanted; left; left &= left - 1) {
            const int i = __builtin_ctzll(left);
            double *x = (double *)row_at(rows, i), re = res[i], im = 0;
            vec mean = v_set(re);
            if (geometry->parts == 2)
                mean = v_if_less(v_zero(), v_load(evens), mean, v_set(im = ims[i]));
            const double first = (x[0] - re) * (geometry->roots ? geometry->roots[0] : 1);
            for (int64_t k = 0; k < width; k += LANES) v_store(x + k, v_sub(v_load(x + k), mean));
            if (round && (re * re + im * im) * (double)width < first * first)
                wanted ^= (uint64_t)1 << i;
        }
    }
}

/* Centres and weights staged rows in place. Whole vectors are stored, as a load would wait for the
 * several stores of a shorter tail. */
static void transform(const dissim_geometry *geometry, row_batch rows) {
    rows.has_floats = false;
    if (geometry->averages) subtract_means(geometry, rows);
    for (int64_t k = 0; geometry->roots && k < rows.width; k += LANES) {
        const vec roots = v_load_upto(geometry->roots + k, rows.width - k);
        for (int64_t i = 0; i < rows.count; i++) {
            double *x = (double *)row_at(rows, i) + k;
            v_store(x, v_mul(v_load(x), roots));
        }
    }
}

/* Brings the largest entry near 1, by a power of two and so without rounding. */
static void rescale(double *x, int64_t width) {
    double largest = 0;
    for (int64_t k = 0; k < width; k++) largest = fabs(x[k]) > largest ? fabs(x[k]) : largest;
    if (largest == 0) return;
    int exponent = ilogb(largest);
    double factor = ldexp(1, exponent < -1000 ? 1000 : -exponent);
    for (int64_t k = 0; k < width; k++) x[k] *= factor;
}

/* Adding zero turns -0 into +0, so that equal vectors have equal bytes. */
INLINE void store_value(double value, void *unit, bool gives_floats, int64_t at) {
    if (gives_floats) ((float *)unit)[at] = (float)value + 0.0f;
    else ((double *)unit)[at] = value + 0.0;
}

INLINE void store_values(vec values, void *unit, bool gives_floats, int64_t at) {
    typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
    const floats narrow = __builtin_convertvector(values, floats) + 0.0f;
    if (gives_floats) memcpy((float *)unit + at, &narrow, sizeof narrow);
    else v_store((double *)unit + at, v_add(values, v_zero()));
}

/* The last vector overlaps the one before, and is read first, as x may lie where `unit` does. */
INLINE void store_scaled(const void *x, bool has_floats, double factor, int64_t width, void *unit,
                         bool gives_floats, int64_t at) {
    if (width < LANES || width <= FEW) {
        for (int64_t k = 0; k < width; k++)
            store_value(value_at(x, has_floats, k) * factor, unit, gives_floats, at + k);
        return;
    }
    const vec by = v_set(factor), last = values_at(x, has_floats, width - LANES, LANES);
    for (int64_t k = 0; k + LANES < width; k += LANES)
        store_values(v_mul(values_at(x, has_floats, k, LANES), by), unit, gives_floats, at + k);
    store_values(v_mul(last, by), unit, gives_floats, at + width - LANES);
}

/* Copies rows of the job to `to` as doubles, each padded to whole vectors. */
static row_batch staged(const unit_job *job, int64_t top, int64_t count, double *restrict to) {
    const int64_t width = job->intake->array.width, stride = round_up(width, LANES);
    for (int64_t i = 0; i < count; i++) {
        const void *row = advanced(job->vectors, job->has_floats, (top + i) * width);
        for (int64_t k = 0; k < width; k += LANES)
            v_store(to + i * stride + k, values_at(row, job->has_floats, k, width - k));
    }
    return (row_batch){to, false, count, width, stride};
}

/* Writes the rows at unit length, with their roots and divisions a vector at a time. Does nothing,
 * and returns false, if any of them is not of moderate length. */
INLINE bool scale_rows(row_batch rows, void *unit, bool gives_floats) {
    double factors[BATCH + LANES];
    dots(rows, NULL, factors);
    v_store(factors + rows.count, v_set(1));
    for (int64_t i = 0; i < rows.count; i += LANES) {
        vec squared = v_load(factors + i);
        if (v_not_above(squared, v_set(LEAST_SQUARED)) | v_not_above(v_set(MOST_SQUARED), squared))
            return false;
        v_store(factors + i, v_div(v_set(1), v_sqrt(squared)));
    }
    for (int64_t i = 0; i < rows.count; i++) {
        /* The next batch, as memory would otherwise rest while this one is scaled. */
        if (rows.width > FEW && rows.count > 1)
            for (int64_t k = 0; k < rows.width; k += CACHE_LINE / (rows.has_floats ? 4 : 8))
                prefetch(advanced(row_at(rows, rows.count + i), rows.has_floats, k));
        store_scaled(row_at(rows, i), rows.has_floats, factors[i], rows.width, unit, gives_floats,
                     i * rows.width);
    }
    return true;
}

/* A constant width lets the compiler put several rows into a vector. */
NOINLINE bool scale_any_rows(row_batch rows, void *unit, bool gives_floats) {
#define SCALE(has_floats, gives_floats, width, stride) \
    scale_rows((row_batch){rows.values, has_floats, rows.count, width, stride}, unit, gives_floats)
#define NARROW(n) (gives_floats ? SCALE(true, true, n, n) : SCALE(false, false, n, n))
    if (rows.has_floats == gives_floats && rows.stride == rows.width) switch (rows.width) {
        case 2: return NARROW(2);
        case 3: return NARROW(3);
        case 4: return NARROW(4);
    }
    if (rows.has_floats) return SCALE(true, true, rows.width, rows.stride);
    return gives_floats ? SCALE(false, true, rows.width, rows.stride)
                        : SCALE(false, false, rows.width, rows.stride);
}

INLINE void *unit_at(const unit_job *job, int64_t i) {
    return (void *)advanced(job->unit, job->intake->gives_floats, i * job->intake->array.width);
}

/* A row of any length, none included; returns whether it is accepted. */
NOINLINE bool normalize_row(const unit_job *job, int64_t i) {
    const dissim_geometry *geometry = &job->intake->geometry;
    const bool gives_floats = job->intake->gives_floats;
    double *x = job->scratch;
    const row_batch row = staged(job, i, 1, x);
    transform(geometry, row);
    if (scale_any_rows(row, unit_at(job, i), gives_floats)) return true;
    staged(job, i, 1, x);
    if (KERNEL(first_nonfinite)(x, row.width) >= 0) return false;
    rescale(x, row.width);
    transform(geometry, row);
    rescale(x, row.width);
    if (scale_any_rows(row, unit_at(job, i), gives_floats)) return true;
    memset(unit_at(job, i), 0, (size_t)row.width * (gives_floats ? 4 : 8));
    store_value(1, job->traces, gives_floats, i);
    return geometry->allows_undefined;
}

int64_t KERNEL(normalize)(const unit_job *job) {
    const dissim_intake *intake = job->intake;
    const int64_t width = intake->array.width;
    const int64_t fitting = smaller(BATCH, BATCH_REALS / round_up(larger(width, 1), LANES));
    const int64_t height = fitting < LANES ? fitting : fitting / LANES * LANES;
    const bool only_scales = !intake->geometry.averages && !intake->geometry.roots &&
                             job->has_floats == intake->gives_floats;
    _Alignas(CACHE_LINE) double stage[BATCH_REALS];
    for (int64_t top = 0, count; top < job->count; top += count) {
        count = smaller(larger(height, 1), job->count - top);
        row_batch rows = {advanced(job->vectors, job->has_floats, top * width), job->has_floats,
                          count, width, width};
        if (!only_scales) {
            rows = staged(job, top, count, height ? stage : job->scratch);
            transform(&intake->geometry, rows);
        }
        if (scale_any_rows(rows, unit_at(job, top), intake->gives_floats)) continue;
        for (int64_t i = top; i < top + count; i++)
            if (!normalize_row(job, i)) return i;
    }
    return -1;
}

#endif
