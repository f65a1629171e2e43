/* Values between rows and centres chosen for them, as costs and for seeding. a holds the centres.
 * A row's gap is its squared value to the nearest centre so far, and its pull is its weight. */
#include "batch.h"

#define SUMS 16

/* The pair kernel's value between row j of b and row labels[j * step] of a, from out[0] on. */
void KERNEL(labelled_values)(const dissim_pairs *pairs, const int64_t *labels, int64_t step,
                             int64_t start, int64_t stop, double *out) {
    kept_pair listed[MOST_LISTED];
    real values[MOST_LISTED];
    for (int64_t first = start, count; first < stop; first += count, out += count) {
        count = smaller(step ? PAIR_BATCH : 4 * PAIR_BATCH, stop - first);
        if (step) {
            for (int at = 0; at < count; at++)
                listed[at] = (kept_pair){(int32_t)labels[first + at], at, 0};
            KERNEL(listed_values)(pairs, 0, first, listed, (int)count, values, NULL);
        } else {
            KERNEL(run_values)(pairs, (pair_run){*labels, first, 0, 1, count}, values);
        }
        for (int at = 0; at < count; at++) out[at] = values[at];
    }
}

/* Likewise between row i of a and up to MOST_LISTED rows of b. */
void KERNEL(values_from)(const dissim_pairs *pairs, int64_t i, const int32_t *rows, int count,
                         void *out) {
    kept_pair listed[MOST_LISTED];
    if (!count) return;
    for (int at = 0; at < count; at++) listed[at] = (kept_pair){0, rows[at], 0};
    KERNEL(listed_values)(pairs, i, 0, listed, count, out, NULL);
}

INLINE double add_gaps(bool has_values, bool has_pulls, const real *values, const double *gaps,
                       const double *pulls, int64_t count) {
    double sums[SUMS] = {0}, total = 0;
    for (int64_t first = 0; first < count; first += SUMS)
        for (int64_t at = 0, some = smaller(SUMS, count - first); at < some; at++) {
            double gap = gaps[first + at], value = has_values ? values[first + at] : gap;
            sums[at] += (value < gap ? value : gap) * (has_pulls ? pulls[first + at] : 1);
        }
    for (int at = 0; at < SUMS; at++) total += sums[at];
    return total;
}

/* The sum of pull times the lesser of gap and value. Values and pulls may be NULL. */
double KERNEL(total_gap)(const void *values, const double *gaps, const double *pulls,
                         int64_t count) {
    if (pulls) return add_gaps(values != NULL, true, values, gaps, pulls, count);
    if (values) return add_gaps(true, false, values, gaps, NULL, count);
    return add_gaps(false, false, NULL, gaps, NULL, count);
}

/* Narrows the gaps of rows [start, stop) to the one centre in a. `tiled` holds the tiles' values
 * for it, or is NULL. They only screen, as their last bits depend on the other rows. */
void KERNEL(narrow_gaps)(const dissim_pairs *pairs, const void *tiled, double *gaps, int64_t start,
                         int64_t stop) {
    const real *screen = tiled;
    real values[PAIR_BATCH];
    while (start < stop) {
        const int64_t first = start;
        kept_pair listed[PAIR_BATCH];
        int count = 0;
        for (; start < stop && count < PAIR_BATCH; start++) {
            listed[count] = (kept_pair){0, (int32_t)(start - first), 0};
            count += !(screen && screen[start] > gaps[start] * (1 + 2 * TOLERANCE));
        }
        KERNEL(listed_values)(pairs, 0, first, listed, count, values, NULL);
        for (int at = 0; at < count; at++) {
            double *gap = gaps + first + listed[at].j;
            *gap = values[at] < *gap ? values[at] : *gap;
        }
    }
}
