#include "batch_sums.h"
#include "stored.h"

/* `out` holds the sums of the traces. */
NOINLINE void expected_values(dissim_form form, batch *b, real *restrict out) {
    sum_batch(TERMS_DIFFERENCE, b);
    for (int at = 0; at < b->count; at++) out[at] += (real)b->sums[0][at];
    if (form == FORM_ROOT)
        for (int at = 0; at < b->count; at++) out[at] = real_sqrt(out[at]);
}

/* Two passes, as a compiler would make a branch of a limit that is followed by a root. */
NOINLINE void real_values(dissim_form form, batch *b, real *restrict out, double *sides) {
    const double *to_b = b->sums[0], *to_opposite = b->sums[1];
    double *parts = b->sums[2];
    const int count = b->count;
    sum_batch(TERMS_CHORDS, b);
    if (sides)
        for (int at = 0; at < count; at++) sides[at] = to_opposite[at] - to_b[at];
    if (is_similarity(form))
        for (int at = 0; at < count; at++) parts[at] = chord_angle(to_b[at], to_opposite[at]).re;
    else
        for (int at = 0; at < count; at++) parts[at] = chord_angle(to_b[at], to_opposite[at]).sine2;
#define SPECIALISE(form)                                                         \
    case form:                                                                   \
        for (int at = 0; at < count; at++)                                       \
            out[at] = angle_value((pair_angle){parts[at], parts[at], 0}, form);  \
        break
    switch (form) {
        SPECIALISE(FORM_SQUARED);
        SPECIALISE(FORM_ROOT);
        SPECIALISE(FORM_ABSCOS);
        SPECIALISE(FORM_COS2);
    default: SPECIALISE(FORM_COS);
    }
}

/* The steps of `complex_angle`, each for all the pairs that need it. Exchanging two rows gives
 * exactly the conjugate cosine, so only the residuals need them in order. */
NOINLINE void complex_values(const dissim_pairs *pairs, batch *b, real *restrict out) {
    const int count = b->count;
    int orders[MOST_LISTED], narrow[MOST_LISTED];
    pair_angle angles[MOST_LISTED];
    sum_batch(TERMS_COMPLEX, b);
    int left = 0;
    for (int at = 0; at < count; at++) {
        angles[at] = angle_from_cosine(b->sums[0][at], b->sums[1][at], 0);
        narrow[left] = at;
        left += is_narrow_angle(angles[at]);
    }
    const real *narrow_rows[2][MOST_LISTED];
    for (int at = 0; at < left; at++) {
        const pair_operands x = operands_at(TERMS_COMPLEX, b->given, b, narrow[at], b->width, 0);
        const int order = orders[at] = dense_order(x.a, x.b, b->width);
        const pair_angle cosine = angles[narrow[at]];
        narrow_rows[order > 0][at] = x.a, narrow_rows[order <= 0][at] = x.b;
        b->re[at] = (real)cosine.re;
        b->im[at] = (real)angle_from_cosine(cosine.re, cosine.im, order).im;
    }
    for (int at = 0; at < left; at++) b->a[at] = narrow_rows[0][at], b->b[at] = narrow_rows[1][at];
    b->count = left;
    sum_arranged(TERMS_RESIDUAL, PAIRS_LISTED, b);
    for (int at = 0; at < left; at++) {
        const pair_sums residual = {b->sums[0][at], b->sums[1][at], b->sums[2][at]};
        pair_angle *angle = angles + narrow[at];
        *angle = refined(*angle, residual, orders[at], is_similarity(pairs->form));
    }
    if (pairs->form == FORM_ROOT)
        for (int at = 0; at < count; at++) out[at] = angle_value(angles[at], FORM_ROOT);
    else
        for (int at = 0; at < count; at++) store_angle(pairs, angles[at], out, at);
}

INLINE bool is_batched(const dissim_pairs *pairs) {
    return !pairs->a.duals && !has_sparse_side(pairs);
}

static void values_of(const dissim_pairs *pairs, batch *b, real *out, double *sides) {
    b->width = pairs->a.width;
    if (pairs->measure == MEASURE_EXPECTED) expected_values(pairs->form, b, out);
    else if (pairs->measure == MEASURE_REAL) real_values(pairs->form, b, out, sides);
    else complex_values(pairs, b, out);
}

INLINE void add_traces(const dissim_rows *rows, int64_t first, int64_t step, int count,
                       bool starts, real *restrict to) {
    const real *traces = (const real *)rows->traces + first;
    if (step)
        for (int at = 0; at < count; at++) to[at] = starts ? traces[at] : to[at] + traces[at];
    else
        for (int at = 0; at < count; at++) to[at] = starts ? *traces : to[at] + *traces;
}

void KERNEL(run_values)(const dissim_pairs *pairs, pair_run run, real *out) {
    const int parts = result_parts(pairs);
    if (!is_batched(pairs)) {
        for (int64_t at = 0; at < run.count; at++)
            KERNEL(pair)(pairs, run.i + at * run.i_step, run.j + at * run.j_step, out + at * parts);
        return;
    }
    const int64_t width = pairs->a.width;
    batch b;
    b.given = run.i_step == run.j_step ? PAIRS_ALONG_BOTH : PAIRS_ALONG_B;
    /* Pairs that share no row gain nothing from taking turns. */
    const int most = run.i_step == run.j_step && width >= RUN_REALS ? 1 : LONGEST_RUN;
    for (int64_t done = 0; done < run.count; done += most, out += most * parts) {
        const int64_t i = run.i + done * run.i_step, j = run.j + done * run.j_step;
        const int count = b.count = (int)smaller(most, run.count - done);
        b.a[0] = run.j_step ? row_of(&pairs->a, i) : row_of(&pairs->b, j);
        b.b[0] = run.j_step ? row_of(&pairs->b, j) : row_of(&pairs->a, i);
        if (pairs->measure == MEASURE_EXPECTED) {
            add_traces(&pairs->a, i, run.i_step, count, true, out);
            add_traces(&pairs->b, j, run.j_step, count, false, out);
        }
        values_of(pairs, &b, out, NULL);
    }
}

static void listed_values(const dissim_pairs *pairs, int64_t top, int64_t left, arrangement given,
                          const kept_pair *listed, int count, real *out, double *sides) {
    if (!is_batched(pairs)) {
        for (int at = 0; at < count; at++)
            store_angle(pairs, KERNEL(angle)(pairs, top + listed[at].i, left + listed[at].j), out,
                        at);
        return;
    }
    const dissim_rows a_rows = pairs->a, b_rows = pairs->b;
    const bool is_expected = pairs->measure == MEASURE_EXPECTED;
    batch b;
    b.count = count, b.given = given;
    for (int at = 0; at < count; at++) {
        const int64_t i = top + listed[at].i, j = left + listed[at].j;
        b.a[at] = row_of(&a_rows, i), b.b[at] = row_of(&b_rows, j);
        if (is_expected) out[at] = trace_of(&a_rows, i) + trace_of(&b_rows, j);
    }
    values_of(pairs, &b, out, sides);
}

void KERNEL(listed_values)(const dissim_pairs *pairs, int64_t top, int64_t left,
                           const kept_pair *listed, int count, real *out, double *sides) {
    listed_values(pairs, top, left, PAIRS_LISTED, listed, count, out, sides);
}

void KERNEL(grid_values)(const dissim_pairs *pairs, int64_t top, int64_t left,
                         const kept_pair *listed, int count, real *out) {
    listed_values(pairs, top, left, PAIRS_IN_GRIDS, listed, count, out, NULL);
}

/* Row i of a against row i of b, for i in [start, stop). */
void KERNEL(paired)(const dissim_pairs *pairs, int64_t start, int64_t stop, void *out) {
    KERNEL(run_values)(pairs, (pair_run){start, start, 1, 1, stop - start},
                       (real *)out + start * result_parts(pairs));
}
