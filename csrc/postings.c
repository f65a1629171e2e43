/* Builds the postings in three passes (count, lay out, fill), and multiplies rows by them. */
#include "postings.h"

#include "pair.h"

#define RUN_VECS 8
/* Up to this level a run is quicker than a list, but runs may only enlarge the whole so much. */
#define QUICK_RUN_LEVEL (DISSIM_BITS == 64 ? 5 : 7)
#define MOST_GROWTH 1.6
#define POSTING_BYTES (int64_t)(sizeof(real) + sizeof(int32_t))
/* Most columns are in fewer rows than this, and take their level from a table. */
#define RARE 64

typedef struct {
    real re, im;
    int64_t slot; /* -1 for a zero, or for a column without one */
} posting;

/* Entry `at` of a row, or its offset if `at` is its count. */
INLINE posting posting_of(const dissim_postings *index, const dissim_pattern *pattern,
                          const stored_row *row, const real *values, int parts, int64_t at) {
    posting p = {0, 0, index->slots};
    if (at == row->count) {
        p.re = (real)offset_of(pattern, row, 0), p.im = (real)offset_of(pattern, row, 1);
    } else {
        int64_t column = column_at(row, at);
        p.re = (real)shifted(pattern, row, values[at * parts], column, 0);
        if (parts == 2) p.im = (real)shifted(pattern, row, values[at * 2 + 1], column, 1);
        p.slot = slot_of(index, column);
    }
    if (p.re == 0 && p.im == 0) p.slot = -1;
    return p;
}

INLINE int64_t postings_in(const dissim_rows *rows, const stored_row *row) {
    return row->count + (rows->pattern.fills != NULL);
}

/* Under a matrix, a row's size is the greater length of its values and its duals. */
INLINE double size_of(const dissim_rows *rows, const real *others, int64_t count, double squares) {
    double other = rows->duals ? dot(others, others, count) : 0;
    return sqrt(other > squares ? other : squares);
}

/* Adds to each slot's count the rows in [start, stop) that hold it. */
void KERNEL(count_postings)(const dissim_postings *index, const dissim_rows *rows, int parts,
                            int64_t start, int64_t stop, int32_t *counts) {
    for (int64_t i = start; i < stop; i++) {
        const stored_row row = stored_of(rows, parts, i);
        for (int64_t at = 0; at < postings_in(rows, &row); at++) {
            int64_t slot = posting_of(index, &rows->pattern, &row, row.duals, parts, at).slot;
            if (slot >= 0) counts[slot]++;
        }
    }
}

INLINE int32_t level_of(const dissim_postings *index, int32_t count) {
    const double rarity = (double)index->count / count;
    return count ? (int32_t)smaller(ilogb(rarity * rarity), DISSIM_LEVELS - 1) : DISSIM_LEVELS - 1;
}

/* Places every column, given the counts of consecutive shares of the rows, which become each
 * share's cursors. `totals` gets the number of entries in the lists and in the runs. */
void KERNEL(lay_out_postings)(dissim_postings *index, int32_t *counts, int64_t shares,
                              int64_t *totals) {
    const int64_t slots = index->slots + 1;
    dissim_column *restrict columns = index->columns;
    int32_t levels[RARE];
    for (int32_t count = 0; count < RARE; count++) levels[count] = level_of(index, count);
    int64_t entries = 0, growth[QUICK_RUN_LEVEL + 1] = {0};
    for (int64_t slot = 0; slot < slots; slot++) {
        int32_t count = 0;
        for (int32_t *at = counts + slot, share = 0; share < shares; share++, at += slots)
            count += *at, *at = count - *at;
        const int32_t level = count < RARE ? levels[count] : level_of(index, count);
        columns[slot].count = count, columns[slot].level = level, entries += count;
        if (level <= QUICK_RUN_LEVEL)
            growth[level] += index->count * (int64_t)sizeof(real) - count * POSTING_BYTES;
    }
    double room = (MOST_GROWTH - 1) * (double)(entries * POSTING_BYTES);
    for (int level = 0; level <= QUICK_RUN_LEVEL && (room -= (double)growth[level]) >= 0; level++)
        index->run_level = level;
    int64_t listed = 0, in_runs = 0;
    for (dissim_column *column = columns; column < columns + slots; column++)
        if (is_run(index, *column)) column->start = in_runs, in_runs += index->count;
        else column->start = listed, listed += column->count;
    totals[0] = listed, totals[1] = in_runs;
}

INLINE void fill_rows(const dissim_postings *index, const dissim_rows *rows, int parts,
                      int64_t start, int64_t stop, int32_t *cursors) {
    for (int64_t i = start; i < stop; i++) {
        const stored_row row = stored_of(rows, parts, i);
        double squares[DISSIM_TIERS] = {0}, total = 0;
        for (int64_t at = 0; at < postings_in(rows, &row); at++) {
            posting p = posting_of(index, &rows->pattern, &row, row.duals, parts, at);
            if (p.slot < 0) continue;
            dissim_column column = index->columns[p.slot];
            squares[tier_of(column.level)] += (double)p.re * p.re + (double)p.im * p.im;
            int64_t place = cursors[p.slot]++;
            real *to = (real *)(is_run(index, column) ? index->runs : index->values) +
                       column.start * parts;
            if (!is_run(index, column)) index->rows[column.start + place] = (int32_t)i;
            to += is_run(index, column) ? i : place;
            to[0] = p.re;
            if (parts == 2) to[is_run(index, column) ? index->count : column.count] = p.im;
        }
        for (int tier = 0; tier < DISSIM_TIERS; tier++) {
            total += squares[tier];
            if (index->tails)
                index->tails[tier * index->count + i] =
                    sqrtf((float)total) * (1 + 0x1p-20f) + 0x1p-60f;
        }
        ((real *)index->sizes)[i] = (real)size_of(rows, row.values, row.count * parts, total);
    }
}

/* Enters rows [start, stop). The runs must start as zeros. Tails are rounded up. */
void KERNEL(fill_postings)(const dissim_postings *index, const dissim_rows *rows, int parts,
                           int64_t start, int64_t stop, int32_t *cursors) {
    if (parts == 1) fill_rows(index, rows, 1, start, stop, cursors);
    else fill_rows(index, rows, 2, start, stop, cursors);
}

INLINE int64_t list_terms(const dissim_postings *index, const dissim_rows *rows, int parts,
                          int64_t i, term *terms, double *size) {
    const stored_row row = stored_of(rows, parts, i);
    int64_t count = 0;
    double squares = 0;
    for (int64_t at = 0; at < postings_in(rows, &row); at++) {
        posting p = posting_of(index, &rows->pattern, &row, row.values, parts, at);
        squares += (double)p.re * p.re + (double)p.im * p.im;
        if (p.slot < 0) continue;
        real sign = at == row.count ? -1 : 1;
        terms[count] = (term){index->columns[p.slot], sign * p.re, sign * p.im};
        count += terms[count].column.count > 0;
    }
    *size = size_of(rows, row.duals, row.count * parts, squares);
    return count;
}

/* The same for a real sparse row without offset or dual, whose size is 1 to rounding. */
INLINE int64_t list_plain_terms(const dissim_postings *index, const stored_row row, term *terms,
                                double *size) {
    const dissim_column *columns = index->columns;
    int64_t count = 0;
    for (int64_t at = 0; at < row.count; at++) {
        const dissim_column column = columns[((const int32_t *)row.columns)[at]];
        terms[count].column = column, terms[count].re = row.values[at], terms[count].im = 0;
        count += (column.count > 0) & (row.values[at] != 0);
    }
    *size = row.count ? 1 + 8 * ROUNDOFF : 0;
    return count;
}

int64_t KERNEL(terms_of)(const dissim_postings *index, const dissim_rows *rows, int parts,
                         int64_t i, term *terms, double *size) {
    if (parts == 1 && is_plainly_sparse(rows) && !index->names)
        return list_plain_terms(index, stored_of(rows, 1, i), terms, size);
    return parts == 1 ? list_terms(index, rows, 1, i, terms, size)
                      : list_terms(index, rows, 2, i, terms, size);
}

/* Whether a sum is as it was cleared; its bits tell that sooner than a comparison would. */
INLINE bool is_blank(real sum) { return !memcmp(&sum, &(real){0}, sizeof sum); }

INLINE void add_part(list_part list, const term *t, product_sums *sums, int parts, bool notes) {
    const real x = t->re, x_im = t->im, *y = list.values, *y_im = y + t->column.count;
    real *restrict re = sums->re, *restrict im = sums->im;
    int32_t *restrict touched = sums->touched;
    int64_t left = sums->left, noted = sums->touched_count;
    int64_t at = 0;
    /* A list's rows differ, so several sums can be read before any is written. */
    for (; parts == 1 && at + 4 <= list.count; at += 4) {
        int64_t j[4];
        real before[4];
        UNROLL for (int k = 0; k < 4; k++) j[k] = list.rows[at + k] - left, before[k] = re[j[k]];
        UNROLL for (int k = 0; k < 4; k++) {
            re[j[k]] = before[k] + x * y[at + k];
            if (notes) touched[noted] = (int32_t)j[k], noted += is_blank(before[k]);
        }
    }
    for (; at < list.count; at++) {
        int64_t j = list.rows[at] - left;
        if (notes) touched[noted] = (int32_t)j, noted += is_blank(re[j]);
        if (parts == 1) re[j] += x * y[at];
        else re[j] += x * y[at] + x_im * y_im[at], im[j] += x * y_im[at] - x_im * y[at];
    }
    sums->touched_count = noted;
}

INLINE void add_list(const dissim_postings *index, const term *t, product_sums *sums, int parts) {
    const list_part list = part_of(index, t->column, parts, sums->left, sums->right);
    if (sums->touched_count + list.count > sums->touched_room) sums->touched_room = -1;
    if (sums->touched_room >= 0) add_part(list, t, sums, parts, true);
    else add_part(list, t, sums, parts, false);
}

/* Adds every run to some vectors of sums, the last of which may be cut short at `rest` lanes. */
INLINE void add_runs_at(const dissim_postings *index, const term *terms, int64_t count,
                        const product_sums *sums, int parts, int64_t at, int vecs, int64_t rest) {
    vec re[RUN_VECS], im[RUN_VECS];
    UNROLL for (int v = 0; v < vecs; v++) {
        re[v] = v_load(sums->re + at + v * LANES);
        if (parts == 2) im[v] = v_load(sums->im + at + v * LANES);
    }
    const real *runs = (const real *)index->runs + sums->left + at;
    for (const term *t = terms; t < terms + count; t++) {
        const real *run = runs + t->column.start * parts;
        const vec x = v_set(t->re), x_im = v_set(t->im);
        UNROLL for (int v = 0; v < vecs; v++) {
            vec y = v_load_upto(run + v * LANES, rest);
            re[v] = v_fma(x, y, re[v]);
            if (parts == 1) continue;
            vec y_im = v_load_upto(run + index->count + v * LANES, rest);
            re[v] = v_fma(x_im, y_im, re[v]);
            im[v] = v_fnma(x_im, y, v_fma(x, y_im, im[v]));
        }
    }
    UNROLL for (int v = 0; v < vecs; v++) {
        v_store(sums->re + at + v * LANES, re[v]);
        if (parts == 2) v_store(sums->im + at + v * LANES, im[v]);
    }
}

INLINE void add_all(const dissim_postings *index, term *terms, int64_t count, product_sums *sums,
                    int parts) {
    for (int64_t t = 0; t < count; t++)
        if (!is_run(index, terms[t].column)) add_list(index, terms + t, sums, parts);
    int64_t runs = 0;
    for (int64_t t = count - 1; t >= 0; t--)
        if (is_run(index, terms[t].column)) {
            term run = terms[t], *place = terms + count - ++runs;
            terms[t] = *place, *place = run;
        }
    terms += count - runs;
    if (runs) sums->touched_room = -1;
    const int vecs = RUN_VECS / parts;
    const int64_t width = sums->right - sums->left;
    /* The hardware follows only so many streams at once. */
    const int64_t group = width > 32 * LINE_REALS ? 8 : runs;
    for (int64_t first = 0; first < runs; first += group) {
        int64_t at = 0, some = smaller(group, runs - first);
        for (; at + vecs * LANES <= width; at += vecs * LANES)
            add_runs_at(index, terms + first, some, sums, parts, at, vecs, LANES);
        for (; at + 2 * LANES <= width; at += 2 * LANES)
            add_runs_at(index, terms + first, some, sums, parts, at, 2, LANES);
        for (; at < width; at += LANES)
            add_runs_at(index, terms + first, some, sums, parts, at, 1, width - at);
    }
}

void KERNEL(multiply)(const dissim_postings *index, term *terms, int64_t count,
                      product_sums *sums) {
    if (sums->im) add_all(index, terms, count, sums, 2);
    else add_all(index, terms, count, sums, 1);
}
