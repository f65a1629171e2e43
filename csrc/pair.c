#include "pair.h"

/* Above this squared sine, 1 - |cos|^2 loses too little to matter. */
#define WIDE_ANGLE 0.25

/* The chords from a to b and to -b are 2 sin and 2 cos of half the angle. */
INLINE pair_angle real_angle(bool has_duals, const pair_operands *x, int64_t width) {
    pair_sums chords = sum_terms(TERMS_CHORDS, has_duals, x, width);
    double to_b = at_least_zero(chords.first), to_opposite = at_least_zero(chords.second);
    double total = to_b + to_opposite;
    if (to_b == to_opposite) return (pair_angle){1, 0, 0};
    return (pair_angle){at_most_one(4 * (to_b * to_opposite) / (total * total)),
                        (to_opposite - to_b) / total, 0};
}

/* The sine is the length of b less its projection on a. The rounding error of the cosine leaves
 * a little of a in that residual, which is measured and taken out. */
INLINE pair_angle complex_angle(bool has_duals, pair_operands x, int64_t width) {
    /* The formula is not symmetric, so the rows enter it in the order of their bytes. */
    int order = memcmp(x.a, x.b, (size_t)width * sizeof(real));
    if (order > 0) x = (pair_operands){x.b, x.a, x.dual_b, x.dual_a, 0, 0};
    pair_sums cosine = sum_terms(TERMS_COMPLEX, has_duals, &x, width);
    double re = cosine.first, im = cosine.second, cos2 = re * re + im * im, sine2 = 1 - cos2;
    if (sine2 < WIDE_ANGLE) {
        if (order == 0) return (pair_angle){0, 1, 0};
        x.re = (real)re, x.im = (real)im;
        pair_sums r = sum_terms(TERMS_RESIDUAL, has_duals, &x, width);
        sine2 = at_most_one(at_least_zero(r.third - (r.first * r.first + r.second * r.second)));
        double correction = sqrt((1 - sine2) / cos2);
        re *= correction, im *= correction;
    }
    return (pair_angle){sine2, re, order > 0 ? 0 - im : im};
}

pair_angle KERNEL(angle)(const dissim_pairs *pairs, int64_t i, int64_t j) {
    const dissim_rows *a = &pairs->a, *b = &pairs->b;
    pair_operands x = {row_of(a, i), row_of(b, j), dual_of(a, i), dual_of(b, j), 0, 0};
    if (pairs->measure == MEASURE_COMPLEX)
        return a->duals ? complex_angle(true, x, a->width) : complex_angle(false, x, a->width);
    return a->duals ? real_angle(true, &x, a->width) : real_angle(false, &x, a->width);
}

void KERNEL(pair)(const dissim_pairs *pairs, int64_t i, int64_t j, real *out) {
    if (pairs->measure == MEASURE_EXPECTED) {
        *out = expected_value(pairs, i, j);
        return;
    }
    pair_angle angle = KERNEL(angle)(pairs, i, j);
    out[0] = angle_value(angle, pairs->form);
    if (result_parts(pairs) == 2) out[1] = (real)angle.im;
}

/* Row i of a against row i of b, for i in [start, stop). */
void KERNEL(paired)(const dissim_pairs *pairs, int64_t start, int64_t stop, void *out) {
    int parts = result_parts(pairs);
    for (int64_t i = start; i < stop; i++) KERNEL(pair)(pairs, i, i, (real *)out + i * parts);
}
