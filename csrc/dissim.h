/* The C core's interface: plain data, and one table of kernels per instruction set and dtype.
 *
 * Every `void *` below points at the table's dtype. No kernel allocates, locks or keeps state,
 * so any number may run at once, each with scratch memory of its own.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "intake.h"
#include "moments.h"
#include "sparse.h"

typedef enum {
    MEASURE_EXPECTED,  /* rows are means */
    MEASURE_REAL,      /* rows are real unit vectors */
    MEASURE_COMPLEX,   /* rows are complex unit vectors, real and imaginary parts interleaved */
} dissim_measure;

typedef enum {
    FORM_SQUARED,
    FORM_ROOT, /* the sine, for directions */
    FORM_COS,
    FORM_ABSCOS,
    FORM_COS2,
    FORM_DOT, /* the bare product of any real rows, each summed in the same order */
} dissim_form;

/* A collection. A direction that is undefined is a zero row with trace 1; others have trace 0. */
typedef struct {
    const void *values; /* count x width */
    const void *duals;  /* the rows times the inner product's matrix, or NULL without one */
    const void *traces; /* count */
    int64_t count, width;
    dissim_pattern pattern; /* of sparse rows, whose values and duals are only those stored */
} dissim_rows;

/* Which value is wanted between the rows of a and of b. */
typedef struct {
    dissim_rows a, b;
    dissim_measure measure;
    dissim_form form;
    bool is_self; /* b is a, and a row is at 0 from itself */
} dissim_pairs;

typedef enum {
    METHOD_PRODUCT,    /* a.b */
    METHOD_CENTRED,    /* |a|^2 + |b|^2 - 2 a.b, about a common centre */
    METHOD_DIFFERENCE, /* |a - b|^2 */
    METHOD_PAIRWISE,   /* no tiles: the pair kernel throughout */
    METHOD_POSTINGS,   /* products through shared columns, if a side is sparse */
} dissim_method;

/* What the tiles need to know of each row. NULL where the plan has no use for it. */
typedef struct {
    void *norms; /* squared distance from the centre */
    void *signs; /* +1 or -1, turning a direction towards the centre; a phase, if complex */
} dissim_survey;

/* How the tile engine computes a matrix. It depends on the data alone, never on the workers. */
typedef struct {
    dissim_pairs pairs;
    dissim_method method;
    bool needs_norms, needs_signs;
    int64_t run;  /* features summed in registers before the sum is set aside */
    double doubt, floor; /* a result below doubt times its scale, plus floor, is redone */
    double error; /* of a tile's sum, as a share of the sum of its terms' magnitudes */
    double slowdown; /* the time over that of plain products, if a sample has shown it */
    void *centre; /* width values, owned by the caller */
    dissim_survey a, b;
    const dissim_postings *postings; /* of b, or of a if indexes_a; or NULL */
    bool indexes_a;
    bool has_panels; /* a pairwise plan of sparse rows, whose values come a panel at a time */
    bool is_stored; /* no sink will reduce it, which leaves more methods to choose from */
    double verified; /* the share of pairs that a search will send to the pair kernel anyway */
    const dissim_intake *stream; /* stands for the rows of b, or of a if streams_a; or NULL */
    bool streams_a;
    bool is_unchecked; /* a window on streamed means */
    void *spare; /* with a stream, a window of one row for `plan` to sample through */
} dissim_plan;

typedef enum {
    SINK_MATRIX,    /* every pair */
    SINK_MIRRORED,  /* the upper triangle, copied to the lower */
    SINK_CONDENSED, /* the upper triangle, row after row */
    /* These reduce each column. They meet its rows in order, so one worker takes all of them. */
    SINK_ARGMIN,
    SINK_SHORTLIST,
    SINK_SUMS,
} dissim_layout;

/* Arrays with an entry per column have room for this many more, which hold nothing of use. */
#define DISSIM_COLUMN_PADDING 32

/* For each column, its two least values, which start at infinity, and the row of the least. */
typedef struct {
    void *least, *second, *row;
    /* With these, the value is offsets[row] less the bare product, which ranks a column's rows
     * as the centred method would, and the caller answers for its error. Padded with infinity. */
    const void *offsets;
    /* Rows that the caller will read next, fetched one per tile behind the arithmetic. */
    const dissim_rows *upcoming;
    const int64_t *next, *end;
} dissim_argmin;

/* For each column, the `length` least of value / (row's share + column's share), in order. */
typedef struct {
    const void *row_shares, *column_shares;
    const int64_t *excluded; /* per column, a row to leave out */
    int64_t length;
    void *values;  /* columns x length, starting at infinity */
    int64_t *rows; /* columns x length */
    void *limits;  /* per column, what a value must not exceed to be listed */
} dissim_shortlist;

/* For each column, sums over groups of consecutive rows. */
typedef struct {
    const int64_t *sizes; /* per row: the size of the group that it ends, or 0 */
    const int64_t *own;   /* per column: the last row of its own group */
    double *running;      /* the sum over the unfinished group, starting at 0 */
    double *within;       /* the sum over its own group */
    double *between;      /* the least mean over another group, starting at infinity */
} dissim_sums;

typedef struct {
    dissim_layout layout;
    void *out;         /* the values, or the reduction's struct above */
    int64_t first_row; /* the row of a that out starts with */
    int64_t stride;    /* reals from one row of out to the next */
} dissim_sink;

/* Rows [top, bottom) of a against rows [left, right) of b. */
typedef struct {
    int64_t top, bottom, left, right;
} dissim_block;

/* The tile's shape, and the largest block that the engine takes in one call. */
typedef struct {
    int64_t tile_rows, tile_cols, block_rows, block_cols;
} dissim_limits;

/* The position of the pair i < j in the condensed form of an n x n matrix. */
static inline int64_t dissim_condensed_offset(int64_t n, int64_t i, int64_t j) {
    return i * (2 * n - i - 1) / 2 + (j - i - 1);
}

#include "cluster.h"
#include "search.h"

typedef struct {
#define KERNEL_ENTRY(result, name, parameters) result(*name) parameters;
#include "kernels.def"
#undef KERNEL_ENTRY
} dissim_kernels;

typedef struct {
    const char *name;
    const dissim_kernels *f32, *f64;
} dissim_isa;

#define DISSIM_MAX_ISAS 4

/* Lists the instruction sets that this CPU and OS can run, best first; returns how many. */
int dissim_usable_isas(dissim_isa found[DISSIM_MAX_ISAS]);
