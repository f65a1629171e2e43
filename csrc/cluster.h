/* The plain data of the clustering kernels; part of dissim.h. */
#pragma once

/* The rows' side of k-means. Row i is at least margins[i] nearer to centre labels[i] than to any
 * other, in the metric form; a margin that is not positive promises nothing. */
typedef struct {
    int64_t *labels;
    double *margins;
    const double *losses;    /* per centre: what its rows' margins lost since they were written */
    double relative, absolute; /* bounds on the error of a distance */
    int64_t batch;           /* rows that go through the tiles together */
} dissim_assignment;

typedef enum {
    TALLY_ROWS,     /* weight * row */
    TALLY_SCATTER,  /* weight * the lower triangle of row row^T, in whole 4 x 4 blocks */
    TALLY_PRODUCTS, /* weight * row * <row, the cluster's vector> */
} dissim_terms;

/* Sums per cluster that never round, and so do not depend on their order. A term, at most 1 in
 * size, is cut into `folds` parts on ever finer grids, and each fold has its own sums. */
typedef struct {
    dissim_terms terms;
    int64_t folds, size;    /* size is a multiple of 8 */
    const double *rounders; /* per fold: adding and subtracting this rounds to its grid */
    double scale;           /* a power of two that brings the terms down to 1 */
    const double *weights;  /* per row, at most 1; or NULL */
    const void *vectors;    /* clusters x width, for TALLY_PRODUCTS */
    double *sums;           /* clusters x folds x size; the last of `size` sums the weights */
} dissim_folds;

typedef enum { LINK_COMPLETE, LINK_AVERAGE, LINK_WEIGHTED, LINK_WARD } dissim_link;

/* Merges many pairs of clusters at once, in a square matrix. Of the `count` new clusters the
 * first `unions` have two parts, and each takes over the row of its first part. */
typedef struct {
    dissim_link method;
    void *matrix;
    const int64_t *starts; /* per old cluster: where its row lies in the matrix */
    int64_t count, unions;
    const int32_t *firsts, *seconds; /* the parts, as old clusters */
    const void *first_sizes, *second_sizes, *heights, *sizes;
    int64_t *nearest;
} dissim_round;
