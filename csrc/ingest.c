/* Checks and normalises rows on their way into a collection. */
#include "kernel.h"

/* The position of the first NaN or infinity, or -1. */
int64_t KERNEL(first_nonfinite)(const void *values, int64_t count) {
    const real *x = values;
    int64_t k = 0;
    for (; k + 4 * LANES <= count; k += 4 * LANES) {
        vec poison = v_zero();
        UNROLL for (int v = 0; v < 4; v++)
            poison = v_fma(v_load(x + k + v * LANES), v_zero(), poison);
        if (v_not_above(v_set(1), poison)) break;
    }
    for (; k < count; k++)
        if (!isfinite(x[k])) return k;
    return -1;
}

/* Both dtypes normalise in double, so the float32 build borrows the float64 build's sum. */
#define accurate_dot KERNEL_F64(accurate_dot)
double accurate_dot(const double *a, const double *b, int64_t n);

#if DISSIM_BITS == 64
/* Short sums added with Kahan's compensation: the error does not grow with n. */
double accurate_dot(const double *a, const double *b, int64_t n) {
    if (n < 8) { /* a vector load would wait for the scalar stores that wrote these */
        double few = 0;
        for (int64_t k = 0; k < n; k++) few += a[k] * b[k];
        return few;
    }
    vec sum = v_zero(), excess = v_zero();
    int64_t k = 0;
    for (; k + 8 * LANES <= n; k += 8 * LANES) {
        vec part[2] = {v_zero(), v_zero()};
        UNROLL for (int v = 0; v < 8; v++)
            part[v % 2] = v_fma(v_load(a + k + v * LANES), v_load(b + k + v * LANES), part[v % 2]);
        vec term = v_sub(v_add(part[0], part[1]), excess), next = v_add(sum, term);
        excess = v_sub(v_sub(next, sum), term);
        sum = next;
    }
    vec rest = v_sub(v_zero(), excess);
    for (; k < n; k += LANES) rest = v_fma(v_load_upto(a + k, n - k), v_load_upto(b + k, n - k), rest);
    return v_sum(v_add(sum, rest));
}
#endif

INLINE bool is_constant(const double *x, int64_t width, int parts) {
    for (int64_t k = parts; k < width; k++)
        if (x[k] != x[k - parts]) return false;
    return true;
}

/* A large offset leaves its rounding error behind as a new offset, so this repeats until the
 * last shift is small against the row. Three rounds clear any offset that a double can hold. */
INLINE void subtract_mean(const dissim_geometry *geometry, double *x) {
    int64_t width = geometry->width;
    if (is_constant(x, width, geometry->parts)) {
        for (int64_t k = 0; k < width; k++) x[k] -= x[k]; /* zero, but an infinity still shows */
        return;
    }
    for (int round = 0; round < 3; round++) {
        double re = accurate_dot(x, geometry->averages, width), im = 0;
        if (geometry->parts == 1) {
            for (int64_t k = 0; k < width; k++) x[k] -= re;
        } else {
            im = accurate_dot(x, geometry->averages + width, width);
            for (int64_t k = 0; k < width; k += 2) x[k] -= re, x[k + 1] -= im;
        }
        double first = geometry->roots ? x[0] * geometry->roots[0] : x[0];
        if ((re * re + im * im) * (double)width < first * first) return;
    }
}

/* Centres and weights x in place; returns its squared length. */
INLINE double transform(const dissim_geometry *geometry, double *x) {
    if (geometry->averages) subtract_mean(geometry, x);
    if (geometry->roots)
        for (int64_t k = 0; k < geometry->width; k++) x[k] *= geometry->roots[k];
    return accurate_dot(x, x, geometry->width);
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

/* Writes each vector at unit length, or as zeros with undefined set where it has no direction.
 * Returns the first row holding a NaN or infinity, or -1. scratch holds width doubles. */
int64_t KERNEL(normalize)(const dissim_geometry *geometry, const void *vectors, int64_t count,
                          void *unit, bool unit_is_float, bool *undefined, double *scratch) {
    int64_t width = geometry->width;
    double *restrict x = scratch;
    for (int64_t i = 0; i < count; i++) {
        const real *row = (const real *)vectors + i * width;
        for (int64_t k = 0; k < width; k++) x[k] = row[k];
        double squared = transform(geometry, x);
        if (!(squared > 1e-200 && squared < 1e200)) {
            if (KERNEL(first_nonfinite)(row, width) >= 0) return i;
            for (int64_t k = 0; k < width; k++) x[k] = row[k];
            rescale(x, width);
            transform(geometry, x);
            rescale(x, width);
            squared = accurate_dot(x, x, width);
        }
        undefined[i] = squared == 0;
        double factor = undefined[i] ? 0 : 1 / sqrt(squared);
        /* Adding zero turns -0 into +0, so that equal vectors have equal bytes. */
        if (unit_is_float)
            for (int64_t k = 0; k < width; k++)
                ((float *)unit)[i * width + k] = (float)(x[k] * factor) + 0.0f;
        else
            for (int64_t k = 0; k < width; k++) ((double *)unit)[i * width + k] = x[k] * factor + 0.0;
    }
    return -1;
}
