/* Fills the matrices of dissim.bounds.Pivots. A pair's arithmetic is symmetric in its two rows. */
#include "widened.h"

#define VECS 4
#define STEP (VECS * LANES)
#define BLOCK_VALUES 16384 /* of the columns' coordinates, which stay in cache for all the rows */

typedef struct {
    vec low, high;
} interval;

/* The products of one part of a row's coordinates with one part of STEP columns'. */
INLINE void multiply(const double *a, const double *b, int64_t pivots, int64_t stride, vec *sums) {
    UNROLL for (int v = 0; v < VECS; v++) sums[v] = v_zero();
    for (int64_t k = 0; k < pivots; k++)
        UNROLL for (int v = 0; v < VECS; v++)
            sums[v] = v_fma(v_set(a[k]), v_load(b + k * stride + v * LANES), sums[v]);
}

INLINE interval around(vec middle, vec radius, double least) {
    vec low = v_max(v_sub(middle, radius), v_set(least)), high = v_add(middle, radius);
    return (interval){v_min(low, v_set(1)), v_max(v_min(high, v_set(1)), v_set(least))};
}

/* From the ends of an absolute cosine to those of the form. */
INLINE interval in_form(interval cos, int form, double margin) {
    if (form == FORM_ABSCOS) return cos;
    if (form == FORM_COS2) return (interval){v_mul(cos.low, cos.low), v_mul(cos.high, cos.high)};
    vec low = v_fnma(cos.high, cos.high, v_set(1)), high = v_fnma(cos.low, cos.low, v_set(1));
    if (form == FORM_ROOT) low = v_sqrt(low), high = v_sqrt(high);
    /* Near 1, a sine is rounded by more than any padding of the cosine moves it. */
    return (interval){v_mul(low, v_set(1 - margin)),
                      v_min(v_mul(high, v_set(1 + margin)), v_set(1))};
}

/* Writes the first n lanes, `step` values apart. */
INLINE void store(void *matrix, int64_t at, int step, vec values, int64_t n) {
    double lanes[LANES];
    v_store(lanes, values);
    sample *to = (sample *)matrix + at;
    if (n >= LANES) UNROLL for (int i = 0; i < LANES; i++) to[i * step] = (sample)lanes[i];
    else for (int i = 0; i < n; i++) to[i * step] = (sample)lanes[i];
}

/* Fills row i from column j on. An estimate is the low end of an interval of no width. */
INLINE void fill_step(const dissim_intervals *job, int64_t i, int64_t j, int parts,
                      bool is_estimate) {
    int64_t pivots = job->pivots, stride = round_up(job->columns, DISSIM_INTERVAL_PADDING);
    const double *a = job->a + i * parts * pivots, *b = job->b + j;
    vec middles[2][VECS], more[2][VECS];
    multiply(a, b, pivots, stride, middles[0]);
    if (parts == 2) {
        multiply(a + pivots, b + pivots * stride, pivots, stride, more[0]);
        multiply(a, b + pivots * stride, pivots, stride, middles[1]);
        multiply(a + pivots, b, pivots, stride, more[1]);
    }
    UNROLL for (int v = 0; v < VECS; v++, j += LANES) {
        vec radius = v_zero(), middle[2] = {middles[0][v], v_zero()}, size = v_abs(middle[0]);
        if (!is_estimate)
            radius = v_fma(v_set(job->a_residuals[i]), v_load(job->b_residuals + j),
                           v_set(job->padding));
        if (parts == 2) {
            middle[0] = v_add(middle[0], more[0][v]), middle[1] = v_sub(middles[1][v], more[1][v]);
            size = v_sqrt(v_fma(middle[0], middle[0], v_mul(middle[1], middle[1])));
        }
        int step = job->form == FORM_COS ? parts : 1;
        for (int part = 0; part < step; part++) {
            interval ends = job->form == FORM_COS ? around(middle[part], radius, -1)
                : in_form(around(size, radius, 0), job->form, is_estimate ? 0 : job->margin);
            int64_t at = (i * job->columns + j) * step + part;
            store(job->low, at, step, ends.low, job->columns - j);
            if (!is_estimate) store(job->high, at, step, ends.high, job->columns - j);
        }
    }
}

/* The job is a copy, so that the compiler knows that no store changes it. */
INLINE void fill_rows(const dissim_intervals job, int64_t top, int64_t bottom, int parts,
                      bool is_estimate) {
    int64_t block = round_up(BLOCK_VALUES / (parts * job.pivots + 1) + 1, STEP);
    for (int64_t left = 0; left < job.columns; left += block)
        for (int64_t i = top; i < bottom; i++)
            for (int64_t j = left; j < smaller(left + block, job.columns); j += STEP)
                fill_step(&job, i, j, parts, is_estimate);
}

INLINE void fill_diagonal(const dissim_intervals *job, sample *matrix, int64_t top,
                          int64_t bottom) {
    int step = job->form == FORM_COS ? job->parts : 1;
    for (int64_t i = top; i < bottom; i++)
        for (int part = 0; part < step; part++)
            matrix[(i * job->columns + i) * step + part] = !part && is_similarity(job->form);
}

void KERNEL(fill_intervals)(const dissim_intervals *job, int64_t top, int64_t bottom) {
    if (job->parts == 2) fill_rows(*job, top, bottom, 2, !job->high);
    else if (job->high) fill_rows(*job, top, bottom, 1, false);
    else fill_rows(*job, top, bottom, 1, true);
    if (job->is_self) fill_diagonal(job, job->low, top, bottom);
    if (job->is_self && job->high) fill_diagonal(job, job->high, top, bottom);
}
