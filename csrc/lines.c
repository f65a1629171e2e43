/* The line of one cluster, straight from its rows, which are real and have no fills or duals.
 *
 * The line is a combination of the rows. Its factors are their weighted cosines with it, so a few
 * rows give them exactly, as the leading eigenvector of their Gram matrix.
 */
#include "pair.h"
#include "stored.h"

#define STRIP 1024  /* columns of dense rows that stay in the cache together */
#define FEW_TERMS 8 /* whose plain sum is accurate enough */

/* Both dtypes work in double here, so the float32 build borrows from the float64 one. */
void KERNEL_F64(leading_vector)(const void *matrix, int64_t n, void *vector, void *scratch);
double KERNEL_F64(length_of)(const double *values, int64_t count);

typedef struct {
    const dissim_rows *all;
    const int64_t *listed;
    int64_t count;
    double *lost; /* room for what the sums of a row round away */
} members;

INLINE stored_row member(const members *rows, int64_t at) {
    return stored_of(rows->all, 1, rows->listed[at]);
}

/* A plain sum drifts over many rows that are alike. */
INLINE void add_to(bool is_kept, double *restrict sum, double *restrict lost, double term) {
    if (is_kept) add_carefully(sum, lost, term);
    else *sum += term;
}

/* These two take the row by value, so that the compiler knows how wide its columns are. */
INLINE double gather(bool is_wide, stored_row row, const real *vector) {
    double sums[4] = {0};
    int64_t at = 0;
    row.is_wide = is_wide;
    for (; at + 4 <= row.count; at += 4)
        UNROLL for (int s = 0; s < 4; s++)
            sums[s] += (double)row.values[at + s] * vector[column_at(&row, at + s)];
    for (; at < row.count; at++) sums[0] += (double)row.values[at] * vector[column_at(&row, at)];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

INLINE void scatter(bool is_kept, bool is_wide, stored_row row, double factor, double *restrict sum,
                    double *restrict lost) {
    row.is_wide = is_wide;
    for (int64_t at = 0; at < row.count; at++) {
        const int64_t k = column_at(&row, at);
        add_to(is_kept, sum + k, lost + k, factor * row.values[at]);
    }
}

INLINE double product(const stored_row *row, const real *vector) {
    if (!row->columns) return dot(row->values, vector, row->count);
    return row->is_wide ? gather(true, *row, vector) : gather(false, *row, vector);
}

INLINE void combine_in(bool is_kept, const members *rows, const double *factors,
                       double *restrict sum, double *restrict lost) {
    const int64_t width = rows->all->width, strip = rows->all->pattern.starts ? width : STRIP;
    for (int64_t first = 0; first < width; first += strip) {
        const int64_t some = smaller(strip, width - first);
        memset(sum + first, 0, (size_t)some * sizeof(double));
        if (is_kept) memset(lost, 0, (size_t)some * sizeof(double));
        for (int64_t at = 0; at < rows->count; at++) {
            const stored_row row = member(rows, at);
            const double factor = factors[at];
            if (!row.columns)
                for (int64_t k = 0; k < some; k++)
                    add_to(is_kept, sum + first + k, lost + k, factor * row.values[first + k]);
            else if (row.is_wide) scatter(is_kept, true, row, factor, sum, lost);
            else scatter(is_kept, false, row, factor, sum, lost);
        }
    }
}

static void combine(const members *rows, const double *factors, double *sum) {
    if (DISSIM_BITS == 64 && rows->count > FEW_TERMS)
        combine_in(true, rows, factors, sum, rows->lost);
    else
        combine_in(false, rows, factors, sum, rows->lost);
}

/* These two add to a lower triangle. `spread` has room for a row in full. */
static void add_gram(const members *rows, double *gram, real *spread) {
    const int64_t n = rows->count, width = rows->all->width;
    if (!rows->all->pattern.starts) {
        for (int64_t first = 0; first < width; first += STRIP)
            for (int64_t i = 0; i < n; i++)
                for (int64_t j = 0; j <= i; j++)
                    gram[i * n + j] += dot(row_of(rows->all, rows->listed[i]) + first,
                                           row_of(rows->all, rows->listed[j]) + first,
                                           smaller(STRIP, width - first));
        return;
    }
    memset(spread, 0, (size_t)width * sizeof(real));
    for (int64_t i = 0; i < n; i++) {
        const stored_row row = member(rows, i);
        for (int64_t at = 0; at < row.count; at++) spread[column_at(&row, at)] = row.values[at];
        for (int64_t j = 0; j <= i; j++) {
            const stored_row other = member(rows, j);
            gram[i * n + j] += product(&other, spread);
        }
        for (int64_t at = 0; at < row.count; at++) spread[column_at(&row, at)] = 0;
    }
}

static void add_scatter(const members *rows, const double *shares, double *matrix, double *lost) {
    const int64_t width = rows->all->width;
    memset(lost, 0, (size_t)(width * width) * sizeof(double));
    for (int64_t i = 0; i < rows->count; i++) {
        const stored_row row = member(rows, i);
        for (int64_t a = 0; a < row.count; a++) {
            const double factor = shares[i] * row.values[a];
            for (int64_t b = 0; b <= a; b++) {
                const int64_t at = column_at(&row, a) * width + column_at(&row, b);
                add_to(DISSIM_BITS == 64, matrix + at, lost + at, factor * row.values[b]);
            }
        }
    }
}

/* Solves the smaller of the two eigenproblems. Overwrites the shares. */
static void solve(const members *rows, double *shares, double *sum, double *matrix) {
    const int64_t n = smaller(rows->count, rows->all->width);
    const bool by_rows = n < rows->all->width;
    double *vector = matrix + n * n, *rest = vector + n;
    memset(matrix, 0, (size_t)(n * n) * sizeof(double));
    if (by_rows) add_gram(rows, matrix, (real *)sum);
    else add_scatter(rows, shares, matrix, rest);
    for (int64_t i = 0; i < n; i++) {
        shares[i] = by_rows ? sqrt(shares[i]) : 1;
        for (int64_t j = 0; j <= i; j++) {
            matrix[i * n + j] *= shares[i] * shares[j];
            matrix[j * n + i] = matrix[i * n + j];
        }
    }
    KERNEL_F64(leading_vector)(matrix, n, by_rows ? vector : sum, rest);
    if (!by_rows) return;
    for (int64_t i = 0; i < n; i++) shares[i] *= vector[i];
    combine(rows, shares, sum);
}

#if DISSIM_BITS == 64
double KERNEL(length_of)(const double *values, int64_t count) {
    double total = 0, lost = 0; /* the kernels rely on lengths being 1 */
    for (int64_t at = 0; at < count; at += STRIP / 4)
        add_carefully(&total, &lost, dot(values + at, values + at, smaller(STRIP / 4, count - at)));
    return sqrt(total);
}
#endif

/* Writes to `sum` the listed rows' scatter matrix, up to a factor, times `vector`; or its leading
 * eigenvector if that is NULL. The rows' weights are positive, or NULL. Unless `unit` is NULL, it
 * gets the sum at length 1; returns false if there is no such thing. scratch holds count + width
 * doubles, and without a vector 3 (n + 4)^2 more, where n is the lesser of those two. */
bool KERNEL(cluster_line)(const dissim_rows *all, const int64_t *listed, int64_t count,
                          const double *weights, const void *vector, double *sum, void *unit,
                          double *scratch) {
    const members rows = {all, listed, count, scratch};
    double heaviest = 0, *shares = scratch + all->width;
    for (int64_t at = 0; weights && at < count; at++)
        heaviest = fmax(heaviest, weights[listed[at]]);
    for (int64_t at = 0; at < count; at++)
        shares[at] = weights ? weights[listed[at]] / heaviest : 1;
    if (vector) {
        for (int64_t at = 0; at < count; at++) {
            const stored_row row = member(&rows, at);
            shares[at] *= product(&row, vector);
        }
        combine(&rows, shares, sum);
    } else {
        solve(&rows, shares, sum, shares + count);
    }
    if (!unit) return true;
    const double length = KERNEL_F64(length_of)(sum, all->width);
    if (!(length > 1e-140)) return false; /* any less, and its squares may have underflowed */
    for (int64_t k = 0; k < all->width; k++) ((real *)unit)[k] = (real)(sum[k] / length);
    return true;
}
