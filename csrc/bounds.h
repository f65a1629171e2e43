/* The jobs of dissim.bounds; part of dissim.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The columns' arrays are padded to a multiple of this, so that whole vectors can be read. */
#define DISSIM_INTERVAL_PADDING 32

/* A pair's cosine is within the product of their residuals, plus `padding`, of the product of their
 * coordinates. Complex coordinates have all their real parts first. */
typedef struct {
    const double *a, *a_residuals; /* rows x (parts x pivots), and one for each row */
    const double *b, *b_residuals; /* (parts x pivots) x padded columns, and one for each column */
    int64_t pivots, columns;
    int parts; /* 2 for complex coordinates, else 1 */
    int form;  /* a dissim_form */
    double padding;
    double margin;    /* a sine's own rounding, relative to it */
    bool is_self;     /* row i is column i, and their value is known */
    void *low, *high; /* rows x columns; without `high`, `low` takes the estimates */
} dissim_intervals;

/* One corner of every detour W, Y, X, at any length. */
typedef struct {
    const double *rows, *duals; /* without a matrix, the duals are the rows */
    int64_t stride;             /* 0 if one row stands for all */
} dissim_corner;

typedef struct {
    dissim_corner corners[3];
    int64_t count, width; /* of triangles, and of reals in a row */
    int parts;            /* 2 for complex rows, else 1 */
    double noise, growth; /* a sine that may be only rounding, and Space.growth */
    double *out;          /* the five fields of TriangleError x count */
} dissim_triangles;
