/* The arithmetic of taking rows in. It is in double for both dtypes, so only that build has it. */
#pragma once

#include "kernel.h"

/* The position of the first NaN or infinity, or -1. Each dtype has this one. */
int64_t KERNEL(first_nonfinite)(const void *values, int64_t count);

typedef struct {
    const dissim_intake *intake;
    const void *vectors; /* C-ordered; they may lie where `unit` does */
    bool has_floats;
    int64_t count;
    void *unit, *traces;
    double *scratch; /* width + UNIT_PADDING */
} unit_job;

/* Writes each vector at unit length, or as zeros with trace 1 where it has no direction. Returns
 * the first row that is refused, or -1. */
int64_t KERNEL_F64(normalize)(const unit_job *job);

/* Adds each row's values, or their squares, to its sum. Returns whether none is negative. */
bool KERNEL_F64(add_rows)(const void *values, bool has_floats, int64_t rows, int64_t width,
                          int64_t stride, bool is_squared, double *sums);

#if DISSIM_BITS == 64
INLINE double value_at(const void *x, bool has_floats, int64_t k) {
    return has_floats ? ((const float *)x)[k] : ((const double *)x)[k];
}

INLINE vec values_at(const void *x, bool has_floats, int64_t k, int64_t count) {
    if (!has_floats) return v_load_upto((const double *)x + k, count);
    const float *from = (const float *)x + k;
    return count >= LANES ? v_load_floats(from) : v_load_first_floats(from, (int)count);
}

INLINE const void *advanced(const void *x, bool has_floats, int64_t k) {
    return (const char *)x + k * (has_floats ? 4 : 8);
}
#endif
