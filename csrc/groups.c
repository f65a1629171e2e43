/* Adds the rows of a table to the records of their groups. */
#include "groups.h"
#include "strip.h"

#define LONG_RUN 16 /* rows of one group that are worth summing in registers */
#define CHUNK 512   /* rows whose groups are looked up together */
#define MANY 100000 /* records, which lie far out in the caches and likely get few rows each */
/* Rows from a record's prefetch to its use: usually, and among MANY short records. */
#define NEAR_AHEAD 12
#define FAR_AHEAD 32

/* 1 if the record has no weight yet, else 0, in a way that the compiler cannot make a branch. */
INLINE double emptiness(const record *r) {
    uint64_t bits;
    memcpy(&bits, &r->unit, sizeof bits);
    return (double)(int)((bits - 1) >> 63);
}

/* Among many small groups no branch can foresee which rows come first. If `is_blind`, those take
 * the same steps as the others, to the same result. */
INLINE void add_row(const dissim_summary *how, record *r, const sample *x, double weight,
                    int64_t width, bool is_plain, bool is_blind) {
    bool has_weight = weight > 0 && weight <= DBL_MAX;
    if (!is_blind && r->unit == 0 && has_weight) {
        start_with(r, x, weight, width);
        r->count++;
        return;
    }
    double first = emptiness(r), unit = r->unit, squares = 0;
    if (is_blind && has_weight) unit += first * power_of_two_below(weight);
    double share = weight / unit, pending = r->pending + (is_blind ? share - first * share : share);
    if (!(weight >= 0 && pending <= MOST_PENDING)) {
        add_unusual(how, r, x, weight);
        return;
    }
    if (is_blind) {
        r->unit = unit, r->weight += first * share;
        for (int64_t k = 0; k < width; k++) pivot_of(r)[k] += first * x[k];
    }
    double *restrict pivot = pivot_of(r), *restrict sum = sum_of(r, width);
    int64_t k = 0;
    if (width >= LANES) {
        vec total = v_zero();
        for (; k + LANES <= width; k += LANES) {
            vec gap = v_sub(v_samples(x + k, LANES), v_load(pivot + k));
            vec shared = v_mul(gap, v_set(share));
            v_store(sum + k, v_add(v_load(sum + k), shared));
            if (!is_plain) gap = v_scaled(how, gap, k, LANES), shared = v_mul(gap, v_set(share));
            total = v_fma(shared, gap, total);
        }
        squares = v_sum(total);
    }
    for (; k < width; k++) {
        double gap = x[k] - pivot[k];
        sum[k] += gap * share;
        if (!is_plain && how->factors) gap *= how->factors[k];
        squares += gap * share * gap;
    }
    r->pending = pending, r->squares += squares;
    if ((int64_t)++r->count % PERIOD == 0) settle_record(how, r);
}

/* The rows of a chunk that this worker adds, and their records. */
typedef struct {
    int count;
    bool has_many;
    int rows[CHUNK + FAR_AHEAD];
    record *records[CHUNK + FAR_AHEAD];
} worklist;

INLINE void add_listed(const dissim_summary *how, run rows, const worklist *list, int64_t width,
                       bool is_plain, bool is_blind) {
    /* Beyond the first lines of a wide row or record, the CPU sees the pattern by itself. */
    int64_t last = smaller(record_bytes(width), 18 * CACHE_LINE) - 1;
    int ahead = list->has_many && width <= 16 ? FAR_AHEAD : NEAR_AHEAD;
    for (int j = -ahead; j < list->count; j++) {
        const sample *later = rows.x + list->rows[j + ahead] * rows.stride;
        if (width > 4)
            for (int64_t k = 0; k < smaller(width, 8 * LINE_SAMPLES); k += LINE_SAMPLES)
                prefetch(later + k);
        for (int64_t at = is_blind ? 0 : offsetof(record, count); at < last; at += CACHE_LINE)
            prefetch_at(list->records[j + ahead], at);
        prefetch_at(list->records[j + ahead], last);
        if (j < 0) continue;
        const sample *x = rows.x + list->rows[j] * rows.stride;
        if (!is_plain && how->omit_nan && first_nan(x, width) < width) continue;
        double weight = is_plain ? 1 : weight_of(rows, list->rows[j]);
        add_row(how, list->records[j], x, weight, width, is_plain, is_blind);
    }
}

/* Rows of up to three features. */
INLINE void add_narrow(const dissim_summary *how, run rows, const worklist *list, bool is_plain,
                       bool is_blind) {
    if (how->width == 1) add_listed(how, rows, list, 1, is_plain, is_blind);
    else if (how->width == 2) add_listed(how, rows, list, 2, is_plain, is_blind);
    else add_listed(how, rows, list, 3, is_plain, is_blind);
}

NOINLINE void add_scattered(const dissim_summary *how, run rows, const worklist *list) {
    bool is_narrow = 1 <= how->width && how->width <= 3;
    if (rows.weights || how->factors || how->omit_nan) {
        if (is_narrow) add_narrow(how, rows, list, false, true);
        else add_listed(how, rows, list, how->width, false, false);
    } else if (is_narrow && list->has_many) add_narrow(how, rows, list, true, true);
    else if (is_narrow) add_narrow(how, rows, list, true, false);
    else if (how->width == 4) add_listed(how, rows, list, 4, true, false);
    else if (how->width == 8) add_listed(how, rows, list, 8, true, false);
    else add_listed(how, rows, list, how->width, true, false);
}

/* How many of the rows from `start` to `stop` are in the first one's group, without a break. */
INLINE int64_t run_length(const dissim_groups *groups, int64_t start, int64_t stop,
                          bool is_narrow) {
    int64_t code = code_at(groups, start, is_narrow), i = start;
    for (; i + LONG_RUN <= stop; i += LONG_RUN) {
        uint64_t wide = 0;
        uint32_t narrow = 0;
        const char *codes = (const char *)groups->codes + i * (is_narrow ? 4 : 8);
        prefetch_stream(codes);
        if (!is_narrow) prefetch_stream(codes + CACHE_LINE);
        VECTORISE for (int j = 0; j < LONG_RUN; j++)
            if (is_narrow) narrow |= (uint32_t)(code_at(groups, i + j, true) ^ code);
            else wide |= code_at(groups, i + j, false) ^ code;
        if (wide | narrow) break;
    }
    while (i < stop && code_at(groups, i, is_narrow) == code) i++;
    return i - start;
}

/* Lists this worker's rows among `count` from `start`; returns whether they all have records.
 * They are marked first: a store whose address waited for a code would hold up the next load. */
INLINE bool list_mine(worklist *list, const dissim_groups *groups, int64_t start, int count,
                      record *records, int64_t width, bool is_narrow) {
    int mine = 0;
    for (int first = 0; first < count; first += 32) {
        int some = (int)smaller(count - first, 32);
        uint32_t marks = 0;
        if (groups->parts == 1) marks = UINT32_MAX >> (32 - some);
        else
            VECTORISE for (int j = 0; j < some; j++) {
                uint32_t is_own = is_mine(groups, slot_at(groups, start + first + j, is_narrow));
                marks |= is_own << j;
            }
        for (; marks; marks &= marks - 1, mine++) {
            int row = first + lowest_bit(marks);
            uint64_t slot = slot_at(groups, start + row, is_narrow);
            if (slot >= (uint64_t)groups->records) return false;
            list->rows[mine] = row, list->records[mine] = record_at(records, slot, width);
        }
    }
    list->count = mine;
    return true;
}

INLINE bool add_groups(const dissim_summary *how, run all, const dissim_groups groups,
                       record *records, bool is_narrow) {
    int64_t width = how->width;
    worklist list;
    list.has_many = groups.records > MANY;
    for (int64_t start = 0, count; start < all.rows; start += count) {
        count = run_length(&groups, start, smaller(all.rows, start + 16 * PERIOD), is_narrow);
        bool is_run = count >= LONG_RUN || width > PANEL;
        if (!is_run) count = smaller(CHUNK, all.rows - start);
        if (!list_mine(&list, &groups, start, is_run ? 1 : (int)count, records, width, is_narrow))
            return false;
        if (is_run) {
            if (list.count) add_run(how, list.records[0], part_of(all, start, count));
            continue;
        }
        for (int64_t at = 0; at < CHUNK * (is_narrow ? 4 : 8); at += CACHE_LINE)
            prefetch_at(groups.codes, (start + count) * (is_narrow ? 4 : 8) + at);
        for (int j = list.count; j < list.count + FAR_AHEAD; j++)
            list.rows[j] = 0, list.records[j] = records;
        add_scattered(how, part_of(all, start, count), &list);
    }
    return true;
}

/* Adds the first object's rows to their groups' records. A record sees the same operations however
 * the groups are split into parts. Returns false at once if this part lacks a code's record. */
bool KERNEL(add_groups)(const dissim_summary *how, const dissim_samples *samples,
                        const dissim_groups *groups, record *records) {
    return groups->is_narrow ? add_groups(how, run_of(samples, 0), *groups, records, true)
                             : add_groups(how, run_of(samples, 0), *groups, records, false);
}
