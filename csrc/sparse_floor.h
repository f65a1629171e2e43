/* What the searches through postings share: the least cosine that a query still wants, its floor,
 * and how far their sums can fall short of a cosine. */
#pragma once

#include "collect.h"
#include "postings.h"

/* The error of the pair kernel. */
INLINE double sparse_slack(const dissim_pairs *pairs) {
    const int parts = parts_of(pairs->measure);
    const int64_t lengths = longest_of(&pairs->a, parts) + longest_of(&pairs->b, parts);
    return pair_slack(MERGE_CHUNK) + (double)lengths / 4 * DBL_EPSILON;
}

/* How far the computed bound on a cosine can lie below the pair kernel's own, for a row of this
 * size with so many terms. */
INLINE double error_of(const dissim_pairs *pairs, const dissim_postings *index, double slack,
                       int64_t terms, double size) {
    const int parts = parts_of(pairs->measure);
    double error = product_error(terms + 8, parts), largest = index->largest_size;
    if (!pairs->a.duals) return error * size * largest + slack;
    /* Under a matrix, the pair kernel and the stored duals also err in proportion to the sizes. */
    double longest = (double)smaller(longest_of(&pairs->a, parts), longest_of(&pairs->b, parts));
    return (error + slack + longest * longest * DBL_EPSILON) * (size + largest) * (size + largest);
}

/* A cosine below this is of no use to query i. It is infinite if none is. */
INLINE double floor_of(const dissim_collector *c, int64_t i, double slack) {
    double chord = reach_of(c, i, slack) + trace_of(&c->pairs.a, i);
    return chord < 0 ? INFINITY : 1 - chord / 2;
}

/* What is compared with a floor: the sums, or their magnitudes. */
INLINE vec scores_at(const product_sums *sums, int parts, bool ignores_sign, int64_t at) {
    vec re = v_load(sums->re + at);
    if (parts == 1) return ignores_sign ? v_abs(re) : re;
    vec im = v_load(sums->im + at);
    return v_sqrt(v_fma(re, re, v_mul(im, im)));
}
