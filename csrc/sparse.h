/* The plain data of sparse directions; part of dissim.h. docs/sparse.md explains the method. */
#pragma once

/* Where a collection's stored values lie. Columns ascend within a row. A column that a row does
 * not store holds 0, or in centred rows the row's fill times the column's root. */
typedef struct {
    const int64_t *starts; /* count + 1 offsets into the values; NULL if the rows are dense */
    const void *columns;
    bool is_wide;          /* columns have 64 bits, not 32 */
    int64_t longest;       /* the most columns that a row stores */
    const double *fills;   /* a real or complex number per row, or NULL */
    const double *roots;   /* the square root of each column's weight, or NULL if all are 1 */
    double weight, excess; /* the sum of all the weights, and what rounding left out of it */
} dissim_pattern;

/* Sparse rows as they were given, and where to write them in order and at unit length. Each row
 * starts where it did. One is refused for a column out of range or a value that is not finite. */
typedef struct {
    int64_t features;
    int parts;
    dissim_pattern given, unit; /* the columns and fills of `unit` are written */
    const void *vectors;
    void *values;
    bool gives_floats, allows_undefined;
    int64_t *counts; /* per row: how many entries remain */
    bool *undefined;
} dissim_sparse_intake;

/* Columns are graded by how few rows hold them: level l has at most a 2^(-l/2) share. */
#define DISSIM_LEVELS 32
#define DISSIM_TIERS 8
/* The most queries that meet a sparse row at once. */
#define DISSIM_TURNED_BATCH 128

typedef struct {
    int64_t start; /* in the lists, or in the runs */
    int32_t count, level;
} dissim_column;

/* A collection turned on its side: for each column, the rows that hold it, in order. The
 * imaginary parts of a complex list or run follow its real parts. */
typedef struct {
    int64_t count, slots, run_count;
    const int64_t *names;     /* each slot's column, ascending; NULL if the slot is the column */
    const int64_t *directory; /* the first slot of each group of 2^shift columns */
    int shift;
    int run_level; /* up to this level, a column is a run with a value for every row, not a list */
    dissim_column *columns; /* per slot, and then one for the rows' offsets */
    int32_t *rows;
    void *values, *runs;
    void *sizes;  /* per row: the length of all that it has here */
    float *tails; /* per tier and row: its length in that tier and the commoner ones; or NULL */
    double largest_size, largest_tails[DISSIM_TIERS], typical_tails[DISSIM_TIERS];
} dissim_postings;
