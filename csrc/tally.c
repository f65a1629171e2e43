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

/* Both dtypes sum in double, so the float32 build borrows the float64 build's loop. */
void KERNEL_F64(transfer)(const dissim_folds *tally, double *terms, double *to, double *from);

#if DISSIM_BITS == 64
INLINE void transfer_folds(int folds, bool keeps_rest, const double *rounders, int64_t size,
                           double *terms, double *to, double *from) {
    vec rounder[3];
    UNROLL for (int f = 0; f < folds; f++) rounder[f] = v_set(rounders[f]);
    for (int64_t k = 0; k < size; k += LANES) {
        vec rest = v_load(terms + k);
        UNROLL for (int f = 0; f < folds; f++) {
            vec part = v_sub(v_add(rest, rounder[f]), rounder[f]);
            rest = v_sub(rest, part);
            v_store(to + f * size + k, v_add(v_load(to + f * size + k), part));
            if (from) v_store(from + f * size + k, v_sub(v_load(from + f * size + k), part));
        }
        if (keeps_rest) v_store(terms + k, rest);
    }
}

/* Adds the terms to one cluster's sums, and takes them from another's unless that is NULL. */
void KERNEL(transfer)(const dissim_folds *tally, double *terms, double *to, double *from) {
    const double *rounders = tally->rounders;
    int64_t folds = tally->folds, size = tally->size;
    for (; folds > 3; folds--, rounders++, to += size, from = from ? from + size : NULL)
        transfer_folds(1, true, rounders, size, terms, to, from);
    if (folds == 1) transfer_folds(1, false, rounders, size, terms, to, from);
    else if (folds == 2) transfer_folds(2, false, rounders, size, terms, to, from);
    else transfer_folds(3, false, rounders, size, terms, to, from);
}
#endif

/* `wide` has room for the row, and zeros after it. */
INLINE void outer_product(const real *row, int64_t width, double factor, double *restrict wide,
                          double *restrict terms) {
    for (int64_t k = 0; k < width; k++) wide[k] = row[k];
    for (int64_t a = 0; a < width; a += 4)
        for (int64_t b = 0; b <= a; b += 4, terms += 16)
            UNROLL for (int u = 0; u < 4; u++) {
                double scaled = factor * wide[a + u];
                UNROLL for (int v = 0; v < 4; v++) terms[4 * u + v] = scaled * wide[b + v];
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
    double *terms = line_aligned(scratch);
    for (int64_t m = 0; m < count; m++) {
        int64_t i = rows[m];
        if (tally->terms != TALLY_ROWS && trace_of(&pairs->b, i) != 0) continue; /* it has no direction */
        const real *row = row_of(&pairs->b, i);
        prefetch_row(&pairs->b, rows[smaller(m + 6, count - 1)]);
        double weight = tally->weights ? tally->weights[i] : 1, factor = weight * tally->scale;
        if (tally->terms == TALLY_ROWS)
            for (int64_t k = 0; k < width; k++) terms[k] = factor * row[k];
        else if (tally->terms == TALLY_SCATTER)
            outer_product(row, width, factor, terms + size, terms);
        else
            projection(pairs, i, (const real *)tally->vectors + labels[i] * width, factor, terms);
        terms[size - 1] = weight;
        double *from = former && former[m] >= 0 ? tally->sums + former[m] * stride : NULL;
        KERNEL_F64(transfer)(tally, terms, tally->sums + labels[i] * stride, from);
    }
}
