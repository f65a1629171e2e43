/* Adds the rows of a sparse table to the records of their groups.
 *
 * A group's rows are read twice: about the heaviest, for the mean, and then about that. The zeros
 * of a column are one more sample, with the weight that its stored values leave over. That is a
 * difference, so both of its terms keep their rounding errors, and rows whose weights are too far
 * apart even for that are added separately. */
#include "groups.h"

#define WEIGHT_RANGE 0x1p-32
#define LOOKAHEAD 12 /* rows from a prefetch to its use */

typedef dissim_sparse_samples table;

/* Rows that go into one record. */
typedef struct {
    const int64_t *rows, *end; /* other cohorts' rows follow them, up to `end` */
    int64_t count, heaviest;
    double unit;
} cohort;

INLINE double weight_of(const table *t, int64_t row) { return t->weights ? t->weights[row] : 1; }

INLINE double value_at(const table *t, int64_t entry) {
    return ((const sample *)t->values)[entry - t->starts[0]];
}

INLINE int64_t column_at(const table *t, int64_t entry) {
    return t->is_wide ? ((const int64_t *)t->columns)[entry] : ((const int32_t *)t->columns)[entry];
}

INLINE bool has_nan(const table *t, int64_t row) {
    bool found = false;
    for (int64_t entry = t->starts[row]; entry < t->starts[row + 1]; entry++)
        found |= isnan(value_at(t, entry));
    return found;
}

/* A group's rows lie anywhere, and where their entries lie must itself be fetched first. */
INLINE void prefetch_rows(const table *t, cohort c, int64_t i) {
    if (i + 2 * LOOKAHEAD >= c.end - c.rows) return;
    prefetch(t->starts + c.rows[i + 2 * LOOKAHEAD]);
    if (t->weights) prefetch(t->weights + c.rows[i + 2 * LOOKAHEAD]);
    int64_t entry = t->starts[c.rows[i + LOOKAHEAD]];
    prefetch((const sample *)t->values + (entry - t->starts[0]));
    prefetch((const char *)t->columns + entry * (t->is_wide ? 8 : 4));
}

/* Unlike `add_carefully`, this sums the rounding errors apart, and so keeps twice the digits. */
INLINE void add_weight(double *total, double *rest, double weight) {
    double lost = 0;
    add_carefully(total, &lost, weight);
    *rest += lost;
}

/* Fills an empty record. `stored` is zeros, for each column's weight and its rest, and stays so. */
INLINE void summarise(const dissim_summary *how, const table *t, cohort c, record *r,
                      double *stored, bool is_plain) {
    int64_t width = how->width;
    double *pivot = pivot_of(r), *sum = sum_of(r, width), *rests = stored + width;
    double weight = 0, weight_rest = 0;
    for (int64_t entry = t->starts[c.heaviest]; entry < t->starts[c.heaviest + 1]; entry++)
        pivot[column_at(t, entry)] = value_at(t, entry);
    for (int64_t i = 0; i < c.count; i++) {
        double share = is_plain ? 1 : weight_of(t, c.rows[i]) / c.unit;
        prefetch_rows(t, c, i);
        if (is_plain) weight++;
        else add_weight(&weight, &weight_rest, share);
        for (int64_t entry = t->starts[c.rows[i]]; entry < t->starts[c.rows[i] + 1]; entry++) {
            int64_t k = column_at(t, entry);
            if (is_plain) stored[k]++;
            else add_weight(stored + k, rests + k, share);
            sum[k] += share * (value_at(t, entry) - pivot[k]);
        }
    }
    r->unit = c.unit, r->pending = weight + weight_rest, r->count = (double)c.count;
    for (int64_t start = 0; start < width; start += PANEL) {
        vec squares = v_zero();
        for (int64_t k = start; k < smaller(start + PANEL, width); k += LANES) {
            int64_t n = width - k;
            vec zeros = v_sub(v_set(weight), v_load_upto(stored + k, n));
            v_store_upto(stored + k, v_zero(), n);
            if (!is_plain) {
                zeros = v_abs(v_add(zeros, v_sub(v_set(weight_rest), v_load_upto(rests + k, n))));
                v_store_upto(rests + k, v_zero(), n);
            }
            vec old = v_load_upto(pivot + k, n);
            vec total = v_fnma(zeros, old, v_load_upto(sum + k, n));
            vec mean = v_add(old, v_div(total, v_set(r->pending)));
            v_store_upto(pivot + k, mean, n);
            v_store_upto(sum + k, v_fnma(zeros, mean, v_zero()), n);
            mean = v_scaled(how, mean, k, n);
            squares = v_fma(v_mul(zeros, mean), mean, squares);
        }
        add_carefully(&r->spread, &r->spread_rest, v_sum(squares));
    }
    for (int64_t i = 0; i < c.count; i++) {
        double share = is_plain ? 1 : weight_of(t, c.rows[i]) / c.unit, squares = 0;
        for (int64_t entry = t->starts[c.rows[i]]; entry < t->starts[c.rows[i] + 1]; entry++) {
            int64_t k = column_at(t, entry);
            double gap = value_at(t, entry) - pivot[k];
            sum[k] += share * gap;
            if (!is_plain && how->factors) gap *= how->factors[k];
            squares += share * gap * gap;
            if (entry % PANEL) continue;
            add_carefully(&r->spread, &r->spread_rest, squares), squares = 0;
        }
        add_carefully(&r->spread, &r->spread_rest, squares);
    }
    settle_record(how, r);
}

INLINE void add_cohort(const dissim_summary *how, const table *t, cohort c, record *r,
                       double *stored, bool is_plain) {
    record *fresh = r->count ? memset(how->spare, 0, record_bytes(how->width)) : r;
    summarise(how, t, c, fresh, stored, is_plain);
    if (fresh != r) merge_into(how, r, fresh);
}

/* Adds one group's rows, and may reorder them. */
NOINLINE void add_weighted(const dissim_summary *how, const table *t, int64_t *rows, int64_t count,
                           const int64_t *end, record *r, double *stored) {
    while (count) {
        cohort c = {.rows = rows, .end = end};
        double most = 0;
        for (int64_t i = 0; i < count; i++) {
            double weight = weight_of(t, rows[i]);
            if (!(weight >= 0 && weight <= DBL_MAX)) r->spread = NAN;
            else if (weight > most) most = weight, c.heaviest = rows[i];
        }
        if (most == 0 || isnan(r->spread)) break;
        for (int64_t i = 0; i < count; i++) {
            int64_t row = rows[i];
            if (weight_of(t, row) > most * WEIGHT_RANGE)
                rows[i] = rows[c.count], rows[c.count++] = row;
        }
        c.unit = power_of_two_below(most);
        add_cohort(how, t, c, r, stored, false);
        rows += c.count, count -= c.count;
    }
    r->count += (double)count;
    for (int64_t i = 0; i < count; i++) /* a NaN without weight is still an error */
        for (int64_t entry = t->starts[rows[i]]; entry < t->starts[rows[i] + 1]; entry++)
            r->spread += 0 * value_at(t, entry);
}

INLINE bool is_wanted(const dissim_summary *how, const table *t, const dissim_groups *groups,
                      int64_t row, int64_t slot) {
    return is_mine(groups, slot) && !(how->omit_nan && has_nan(t, row));
}

/* `order` is zeros, one for each row and record and one more; `stored` is two for each column.
 * Returns false if a code has no record. */
bool KERNEL(add_sparse_groups)(const dissim_summary *how, const table *samples,
                               const dissim_groups *groups, record *records, int64_t *order,
                               double *stored) {
    const table t = *samples;
    int64_t *ends = order + t.rows;
    for (int64_t row = 0; row < t.rows; row++) {
        uint64_t slot = slot_at(groups, row, groups->is_narrow);
        if (slot >= (uint64_t)groups->records) return false;
        ends[slot + 1] += is_wanted(how, &t, groups, row, slot);
    }
    for (int64_t slot = 0; slot < groups->records; slot++) ends[slot + 1] += ends[slot];
    for (int64_t row = 0; row < t.rows; row++) {
        int64_t slot = slot_at(groups, row, groups->is_narrow);
        if (is_wanted(how, &t, groups, row, slot)) order[ends[slot]++] = row;
    }
    const int64_t *end = order + ends[groups->records];
    for (int64_t slot = 0, start = 0; slot < groups->records; start = ends[slot++]) {
        int64_t *rows = order + start, count = ends[slot] - start;
        if (!count) continue; /* the record may be another worker's */
        record *r = record_at(records, slot, how->width);
        if (t.weights || how->factors) add_weighted(how, &t, rows, count, end, r, stored);
        else add_cohort(how, &t, (cohort){rows, end, count, rows[0], 1}, r, stored, true);
    }
    return true;
}
