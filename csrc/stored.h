/* One row as a list of columns and values, whether it is stored sparsely or densely. */
#pragma once

#include "kernel.h"

/* How many values of two rows the pair kernel lays side by side at a time. */
#define MERGE_CHUNK 256
/* The product of two plain rows is one sum, in order of columns, if the shorter has no more. */
#define MOST_IN_ORDER 4096

typedef struct {
    const real *values, *duals;
    const void *columns; /* NULL for a dense row */
    bool is_wide;
    int64_t count;
    double fill[2];
} stored_row;

INLINE bool has_sparse_side(const dissim_pairs *pairs) {
    return pairs->a.pattern.starts || pairs->b.pattern.starts;
}

/* Sparse rows with 32-bit columns, and zeros in all the others. */
INLINE bool is_plainly_sparse(const dissim_rows *rows) {
    return rows->pattern.starts && !rows->pattern.fills && !rows->pattern.is_wide && !rows->duals;
}

INLINE int64_t longest_of(const dissim_rows *rows, int parts) {
    return rows->pattern.starts ? rows->pattern.longest : rows->width / parts;
}

/* How many values a sparse row stores on average; 0 for dense rows. */
INLINE double mean_length(const dissim_rows *rows) {
    const int64_t *starts = rows->pattern.starts;
    return starts && rows->count ? (double)(starts[rows->count] - starts[0]) / rows->count : 0;
}

/* What a typical pair costs in the pair kernel, at worst. */
INLINE double merge_cycles(const dissim_pairs *pairs) {
    return 100 + 8 * (mean_length(&pairs->a) + mean_length(&pairs->b));
}

/* The pairs that a block may have, so that Ctrl-C is answered even if all of them are merged. */
INLINE int64_t most_merged(const dissim_pairs *pairs) {
    return (int64_t)(2e9 / merge_cycles(pairs));
}

INLINE stored_row stored_of(const dissim_rows *rows, int parts, int64_t i) {
    const dissim_pattern *pattern = &rows->pattern;
    if (!pattern->starts)
        return (stored_row){row_of(rows, i), dual_of(rows, i),    NULL,
                            false,           rows->width / parts, {0, 0}};
    int64_t start = pattern->starts[i];
    const double *fill = pattern->fills ? pattern->fills + i * parts : (const double[]){0, 0};
    return (stored_row){
        (const real *)rows->values + start * parts,
        (const real *)(rows->duals ? rows->duals : rows->values) + start * parts,
        (const char *)pattern->columns + start * (pattern->is_wide ? 8 : 4),
        pattern->is_wide,
        pattern->starts[i + 1] - start,
        {fill[0], parts == 2 ? fill[1] : 0},
    };
}

INLINE int64_t column_at(const stored_row *row, int64_t at) {
    if (!row->columns) return at;
    return row->is_wide ? ((const int64_t *)row->columns)[at] : ((const int32_t *)row->columns)[at];
}

/* Past the end of the row, a column beyond any other. */
INLINE int64_t column_or_end(const stored_row *row, int64_t at) {
    return at < row->count ? column_at(row, at) : INT64_MAX;
}

INLINE double root_at(const dissim_pattern *pattern, int64_t column) {
    return pattern->roots ? pattern->roots[column] : 1;
}

/* A centred row is a sparse vector plus its offset times the constant unit vector. These give
 * one part of the offset, and of an entry of that sparse vector. */
INLINE double offset_of(const dissim_pattern *pattern, const stored_row *row, int part) {
    return pattern->fills ? row->fill[part] * sqrt(pattern->weight) : 0;
}

INLINE double shifted(const dissim_pattern *pattern, const stored_row *row, real value,
                      int64_t column, int part) {
    return pattern->fills ? value - row->fill[part] * root_at(pattern, column) : value;
}

/* The weight of the columns that neither row stores. The pattern must have roots. */
double KERNEL_F64(weight_outside)(const dissim_pattern *pattern, int64_t features, const void *a,
                                  int64_t a_count, const void *b, int64_t b_count);
