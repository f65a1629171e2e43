/* The sums per cluster from which k-means takes its centres.
 *
 * No addition rounds (see dissim_folds), so a row can leave a cluster without a trace, and only
 * the rows that moved are ever read again.
 */
#include "pair.h"

/* Widens [least, most] to the nonzero magnitudes among the values. */
void KERNEL(magnitudes)(const void *values, int64_t count, double *least, double *most) {
    const vec infinity = v_set(INFINITY);
    vec low[2] = {infinity, infinity}, high[2] = {v_zero(), v_zero()};
    for (int64_t k = 0; k < count; k += 2 * LANES)
        UNROLL for (int v = 0; v < 2; v++) {
            int64_t at = smaller(k + v * LANES, count);
            vec x = v_abs(v_load_upto((const real *)values + at, count - at));
            low[v] = v_min(low[v], v_if_less(v_zero(), x, x, infinity));
            high[v] = v_max(high[v], x);
        }
    real lows[LANES], highs[LANES];
    v_store(lows, v_min(low[0], low[1]));
    v_store(highs, v_max(high[0], high[1]));
    for (int k = 0; k < LANES; k++) *least = fmin(*least, lows[k]), *most = fmax(*most, highs[k]);
}

/* Moves the part of each term that lies on a fold's grid from `from` to `to`. */
INLINE void transfer(double *restrict terms, int64_t size, double rounder, double *restrict to,
                     double *restrict from) {
    for (int64_t k = 0; k < size; k++) {
        double part = (terms[k] + rounder) - rounder;
        terms[k] -= part;
        to[k] += part;
        if (from) from[k] -= part;
    }
}

INLINE void outer_product(const real *row, int64_t width, double factor, double *restrict terms) {
    /* Whole vectors run past the end of a line of the triangle, and the next line overwrites. */
    enum { STEP = 4 };
    double *restrict wide = terms + width * (width + 1) / 2 + 2 * STEP;
    for (int64_t k = 0; k < width; k++) wide[k] = row[k];
    for (int64_t a = 0; a < width; a++, terms += a) {
        double scaled = factor * wide[a];
        for (int64_t b = 0; b <= a; b += STEP)
            UNROLL for (int u = 0; u < STEP; u++) terms[b + u] = scaled * wide[b + u];
    }
}

INLINE void projection(const dissim_pairs *pairs, int64_t i, const real *vector, double factor,
                       double *restrict terms) {
    const real *row = row_of(&pairs->b, i), *dual = dual_of(&pairs->b, i);
    int64_t width = pairs->b.width;
    if (pairs->measure != MEASURE_COMPLEX) {
        factor *= dot(dual, vector, width);
        for (int64_t k = 0; k < width; k++) terms[k] = factor * row[k];
        return;
    }
    pair_sums cosine = sum_terms(TERMS_COMPLEX, false, &(pair_operands){.a = dual, .b = vector}, width);
    double re = factor * cosine.first, im = factor * cosine.second;
    for (int64_t k = 0; k < width; k += 2) {
        terms[k] = re * row[k] - im * row[k + 1];
        terms[k + 1] = re * row[k + 1] + im * row[k];
    }
}

/* Adds each listed row of b to its cluster, and takes it from its former one, if it had one.
 * `former` follows the list, and may be NULL. scratch holds size + width + 16 zeros. */
void KERNEL(tally)(const dissim_folds *tally, const dissim_pairs *pairs, const int64_t *rows,
                   int64_t count, const int64_t *labels, const int64_t *former, double *scratch) {
    const int64_t width = pairs->b.width, size = tally->size, stride = tally->folds * size;
    double *terms = scratch;
    for (int64_t m = 0; m < count; m++) {
        int64_t i = rows[m];
        if (trace_of(&pairs->b, i) != 0) continue; /* it has no direction */
        const real *row = row_of(&pairs->b, i), *ahead = row_of(&pairs->b, rows[smaller(m + 4, count - 1)]);
        for (int64_t k = 0; k < smaller(width + LINE_REALS - 1, 8 * LINE_REALS); k += LINE_REALS)
            prefetch(ahead + k);
        double weight = tally->weights ? tally->weights[i] : 1, factor = weight * tally->scale;
        if (tally->terms == TALLY_ROWS)
            for (int64_t k = 0; k < width; k++) terms[k] = factor * row[k];
        else if (tally->terms == TALLY_SCATTER)
            outer_product(row, width, factor, terms);
        else
            projection(pairs, i, (const real *)tally->vectors + labels[i] * width, factor, terms);
        terms[size - 1] = weight;
        for (int64_t fold = 0; fold < tally->folds; fold++) {
            double *sums = tally->sums + fold * size, rounder = tally->rounders[fold];
            if (former && former[m] >= 0)
                transfer(terms, size, rounder, sums + labels[i] * stride, sums + former[m] * stride);
            else
                transfer(terms, size, rounder, sums + labels[i] * stride, NULL);
        }
    }
}
