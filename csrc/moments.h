/* The running moments of an object, as the rest of the library sees them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bounds.h"

/* One object's record, all doubles: this head, then a pivot and a sum of `width` each. Zeros are
 * an empty record. Weights are in multiples of `unit`, so their own size cannot overflow a sum.
 *
 * New samples are pending: they add w (x - pivot) to the sum and w |x - pivot|^2 to `squares`.
 * Settling moves the pivot to the mean and leaves in the sum only what rounding could not move. */
typedef struct {
    double weight, weight_rest; /* of the settled samples, at least 1, and its rounding error */
    double spread, spread_rest; /* their sum of w |x - mean|^2, likewise; NaN after a bad sample */
    double count;               /* of all samples */
    double unit;                /* a power of two, or 0 until a sample has weight */
    double pending, squares;    /* the pending samples' weight and sum of squares */
} dissim_record;

typedef struct {
    int64_t width;
    const double *scale, *factors; /* the features' scale and its reciprocal, or NULL */
    bool omit_nan;
    dissim_record *spare; /* room for one record */
} dissim_summary;

/* objects x rows x width samples. Strides count values, not bytes. Only the kernels of cells.c read
 * `feature_stride`; for the others the features are adjacent. */
typedef struct {
    const void *values;
    int64_t objects, rows, object_stride, row_stride, feature_stride;
    const double *weights; /* objects x rows, or NULL */
    int64_t weight_object_stride, weight_row_stride;
    bool is_stream; /* long and without gaps, so that it pays to prefetch far ahead */
} dissim_samples;

/* Rows of a sparse table: row i stores the entries from starts[i] to starts[i + 1]. */
typedef struct {
    int64_t rows;
    const int64_t *starts;
    const void *values;    /* from entry starts[0] on */
    const void *columns;   /* from entry 0 on; distinct within a row */
    bool is_wide;          /* columns have 64 bits, not 32 */
    const double *weights; /* or NULL */
} dissim_sparse_samples;

/* Objects, rows and features: their numbers, and their strides before and after a copy. */
typedef struct {
    int64_t sizes[3], strides[3], steps[3];
} dissim_box;

/* Row i belongs to record codes[i] - first. Workers that share records each take one part. */
typedef struct {
    const void *codes;
    bool is_narrow; /* int32, not int64 */
    int64_t first, records;
    int64_t part, parts; /* parts is a power of two */
} dissim_groups;

/* Where finished objects go. */
typedef struct {
    void *means, *traces;
    int64_t *counts;
    bool is_float;
} dissim_moments;
