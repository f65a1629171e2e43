#include "pair.h"

#include "merge.h"

/* A vector's sparse and dense forms are normalised by sums in different orders. A smaller squared
 * sine than this may be nothing but that, and counts as 0. */
#define ROUNDING_ANGLE (16 * DBL_EPSILON * DBL_EPSILON)

/* A larger squared offset would magnify the errors of a product that leaves it out. */
#define SMALL_OFFSET 4

/* Long rows add one term per block in `shared_product`, so still longer ones could drift. */
#define SHARED_BLOCK 32
#define MOST_SHARED (1 << 16)

/* The sums over x, or over the sparse rows if there are any. */
INLINE pair_sums sums_of(pair_terms terms, bool has_duals, const pair_operands *x, int64_t width,
                         const row_pair *sparse) {
    if (!sparse) return sum_terms(terms, has_duals, x, width);
    merger m;
    m.p = m.q = m.columns = 0;
    pair_operands chunk = {m.a, m.b, m.dual_a, m.dual_b, x->re, x->im};
    pair_sums total = {0, 0, 0};
    do {
        pair_sums part = sum_terms(terms, has_duals, &chunk, merge_chunk(sparse, &m));
        total.first += part.first, total.second += part.second, total.third += part.third;
    } while (!m.is_done);
    return total;
}

INLINE pair_angle real_angle(bool has_duals, const pair_operands *x, int64_t width,
                             const row_pair *sparse) {
    pair_sums chords = sums_of(TERMS_CHORDS, has_duals, x, width, sparse);
    return chord_angle(at_least_zero(chords.first), at_least_zero(chords.second));
}

/* The rows of x are in their `order`, as `dense_order` defines it. */
INLINE pair_angle complex_angle(bool has_duals, pair_operands x, int64_t width,
                                const row_pair *sparse, int order) {
    const pair_sums cosine = sums_of(TERMS_COMPLEX, has_duals, &x, width, sparse);
    const pair_angle rough = angle_from_cosine(cosine.first, cosine.second, order);
    if (!is_narrow_angle(rough)) return rough;
    x.re = (real)cosine.first, x.im = (real)cosine.second;
    return refined(rough, sums_of(TERMS_RESIDUAL, has_duals, &x, width, sparse), order, true);
}

/* An order of rows that depends on nothing else. Sparse rows come before dense ones. */
INLINE int order_of(const stored_row *a, const stored_row *b, int parts) {
    if (!a->columns || !b->columns) return a->columns ? -1 : 1;
    if (a->count != b->count) return a->count < b->count ? -1 : 1;
    int order = memcmp(a->columns, b->columns, (size_t)a->count * (a->is_wide ? 8 : 4));
    if (!order) order = memcmp(a->values, b->values, (size_t)(a->count * parts) * sizeof(real));
    return order ? order : memcmp(a->fill, b->fill, sizeof a->fill);
}

/* Against a dense row, the cosine needs only the sparse row's columns: a centred b is orthogonal
 * to the constant part of a. */
INLINE pair_angle gathered_angle(const row_pair *rows, int parts) {
    const stored_row *a = &rows->a;
    double re = 0, im = 0;
    for (int64_t from = 0; from < a->count; from += MERGE_CHUNK / 8) {
        double part_re = 0, part_im = 0;
        for (int64_t at = from; at < smaller(from + MERGE_CHUNK / 8, a->count); at++) {
            int64_t column = column_at(a, at);
            const real *y = rows->b.duals + column * parts;
            double x = shifted(rows->pattern, a, a->values[at * parts], column, 0);
            part_re += x * y[0];
            if (parts == 1) continue;
            double x_im = shifted(rows->pattern, a, a->values[at * 2 + 1], column, 1);
            part_re += x_im * y[1], part_im += x * y[1] - x_im * y[0];
        }
        re += part_re, im += part_im;
    }
    return (pair_angle){1 - (re * re + im * im), re, im};
}

/* The product of two plain real rows. Each of b's columns meets a block of a's at once, which is
 * quicker than a merge, whose every step waits for the one before. Unless both rows are long, the
 * terms are added in order of columns, which is symmetric and what sparse_panels.c does too. */
INLINE double shared_product(const stored_row a, const stored_row b) {
    const int32_t *in_b = b.columns;
    const bool is_short = smaller(a.count, b.count) <= MOST_IN_ORDER;
    double total = 0;
    for (int64_t p = 0, q = 0; p < a.count && q < b.count; p += SHARED_BLOCK) {
        const int32_t *in_a = (const int32_t *)a.columns + p;
        const int count = (int)smaller(SHARED_BLOCK, a.count - p);
        const int32_t last = p + count < a.count ? in_a[count - 1] : INT32_MAX;
        int32_t columns[SHARED_BLOCK], places[2][SHARED_BLOCK / 2] = {{0}};
        uint32_t met = 0;
        VECTORISE for (int k = 0; k < SHARED_BLOCK; k++) columns[k] = k < count ? in_a[k] : -1;
        for (; q < b.count && in_b[q] <= last; q++)
            UNROLL for (int half = 0; half < 2; half++)
                VECTORISE for (int k = 0; k < SHARED_BLOCK / 2; k++)
                    places[half][k] = columns[half * SHARED_BLOCK / 2 + k] == in_b[q]
                                          ? (int32_t)q + 1
                                          : places[half][k];
        int32_t partners[SHARED_BLOCK];
        memcpy(partners, places, sizeof places);
        VECTORISE for (int k = 0; k < SHARED_BLOCK; k++) met |= (uint32_t)(partners[k] != 0) << k;
        double sum = is_short ? total : 0;
        for (; met; met &= met - 1)
            sum += (double)a.values[p + lowest_bit(met)] * b.values[partners[lowest_bit(met)] - 1];
        total = is_short ? sum : total + sum;
    }
    return total;
}

INLINE pair_angle sparse_angle_in(int parts, const dissim_pairs *pairs, int64_t i, int64_t j) {
    const stored_row a = stored_of(&pairs->a, parts, i), b = stored_of(&pairs->b, parts, j);
    const int order = order_of(&a, &b, parts);
    const row_pair rows = {order > 0 ? b : a, order > 0 ? a : b,
                           order > 0 ? &pairs->b.pattern : &pairs->a.pattern,
                           pairs->a.width / parts, parts, pairs->a.duals != NULL};
    const double *fill = rows.a.fill;
    if (!rows.b.columns &&
        (fill[0] * fill[0] + fill[1] * fill[1]) * rows.pattern->weight < SMALL_OFFSET) {
        pair_angle angle = gathered_angle(&rows, parts);
        if (order > 0) angle.im = 0 - angle.im;
        if (!is_narrow_angle(angle)) return angle;
    }
    const pair_operands x = {0};
    pair_angle angle;
    if (parts == 2)
        angle = rows.has_duals ? complex_angle(true, x, 0, &rows, order)
                               : complex_angle(false, x, 0, &rows, order);
    else
        angle = rows.has_duals ? real_angle(true, &x, 0, &rows) : real_angle(false, &x, 0, &rows);
    /* The complex formula leaves some rounding even between equal rows; the chord does not. */
    if (parts == 2 && angle.sine2 < 64 * ROUNDOFF * ROUNDOFF &&
        sums_of(TERMS_DIFFERENCE, false, &x, 0, &rows).first <= ROUNDING_ANGLE)
        return (pair_angle){0, 1, 0};
    if (angle.sine2 <= ROUNDING_ANGLE) angle.sine2 = 0;
    return angle;
}

NOINLINE pair_angle sparse_angle(const dissim_pairs *pairs, int64_t i, int64_t j) {
    if (pairs->measure == MEASURE_REAL && is_plainly_sparse(&pairs->a) &&
        is_plainly_sparse(&pairs->b)) {
        const stored_row a = stored_of(&pairs->a, 1, i), b = stored_of(&pairs->b, 1, j);
        const int64_t shorter = smaller(a.count, b.count);
        if (shorter <= MOST_SHARED) {
            const bool swaps = shorter > MOST_IN_ORDER && order_of(&a, &b, 1) > 0;
            const double cosine = shared_product(swaps ? b : a, swaps ? a : b);
            const pair_angle angle = angle_from_cosine(cosine, 0, 0);
            if (!is_narrow_angle(angle)) return angle;
        }
    }
    return pairs->measure == MEASURE_COMPLEX ? sparse_angle_in(2, pairs, i, j)
                                             : sparse_angle_in(1, pairs, i, j);
}

INLINE pair_angle dense_angle(bool has_duals, const dissim_pairs *pairs, int64_t i, int64_t j) {
    const dissim_rows *a = &pairs->a, *b = &pairs->b;
    pair_operands x = {row_of(a, i), row_of(b, j), dual_of(a, i), dual_of(b, j), 0, 0};
    if (pairs->measure != MEASURE_COMPLEX) return real_angle(has_duals, &x, a->width, NULL);
    const int order = dense_order(x.a, x.b, a->width);
    if (order > 0) x = (pair_operands){x.b, x.a, x.dual_b, x.dual_a, 0, 0};
    return complex_angle(has_duals, x, a->width, NULL, order);
}

pair_angle KERNEL(angle)(const dissim_pairs *pairs, int64_t i, int64_t j) {
    if (has_sparse_side(pairs)) return sparse_angle(pairs, i, j);
    return pairs->a.duals ? dense_angle(true, pairs, i, j) : dense_angle(false, pairs, i, j);
}

void KERNEL(pair)(const dissim_pairs *pairs, int64_t i, int64_t j, real *out) {
    if (pairs->measure == MEASURE_EXPECTED) *out = expected_value(pairs, i, j);
    else store_angle(pairs, KERNEL(angle)(pairs, i, j), out, 0);
}
