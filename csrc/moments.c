/* Streams samples into records of running moments, reading each from memory once. */
#include "record.h"

#define STRIP_VECS 4
#define STRIP (STRIP_VECS * LANES)
#define LINE_SAMPLES (CACHE_LINE / (int)sizeof(sample))
#define BLOCK_BYTES 4096 /* of the rows that are walked strip by strip, and of the prefetch */
#define FEWEST_BLOCK_ROWS 8
#define CHUNK 256    /* rows whose groups are looked up together */
#define LOOKAHEAD 12 /* rows from a record's prefetch to its use */

/* Consecutive samples of one object. */
typedef struct {
    const sample *x;
    int64_t rows, stride;
    const double *weights; /* or NULL */
    int64_t weight_stride;
} run;

INLINE run run_of(const dissim_samples *samples, int64_t object) {
    const double *weights = samples->weights;
    return (run){(const sample *)samples->values + object * samples->object_stride, samples->rows,
                 samples->row_stride, weights ? weights + object * samples->weight_object_stride : NULL,
                 samples->weight_row_stride};
}

INLINE run part_of(run all, int64_t start, int64_t rows) {
    all.x += start * all.stride, all.rows = rows;
    if (all.weights) all.weights += start * all.weight_stride;
    return all;
}

INLINE double weight_of(run rows, int64_t i) {
    return rows.weights ? rows.weights[i * rows.weight_stride] : 1;
}

INLINE int64_t block_rows(int64_t width) {
    return larger(FEWEST_BLOCK_ROWS, BLOCK_BYTES / (int64_t)sizeof(sample) / larger(width, 1));
}

/* Hints at memory that may lie beyond the array, where no pointer may point. */
INLINE void prefetch_at(const void *p, int64_t bytes) { prefetch((void *)((uintptr_t)p + bytes)); }

/* ---- A strip: a few vectors of features, summed down the rows in registers ---- */

typedef struct {
    int vecs;
    int last; /* features in the last vector */
    int64_t k;
    vec pivots[STRIP_VECS], sums[STRIP_VECS], squares;
} strip;

INLINE int lanes_of(const strip *s, int v) { return v == s->vecs - 1 ? s->last : LANES; }

/* Sums about the strip's pivots. Rows count once each, unscaled, unless `shares` weighs them. */
INLINE void sum_strip(const dissim_summary *how, strip *s, run rows, const double *shares,
                      int64_t ahead) {
    const int vecs = s->vecs, together = STRIP_VECS / vecs; /* enough sums to hide their latency */
    vec sums[STRIP_VECS], squares[STRIP_VECS], factors[STRIP_VECS];
    UNROLL for (int v = 0; v < STRIP_VECS; v++) sums[v] = squares[v] = factors[v] = v_zero();
    if (shares)
        UNROLL for (int v = 0; v < vecs; v++)
            factors[v] = v_scaled(how, v_set(1), s->k + v * LANES, lanes_of(s, v));
    const sample *x = rows.x + s->k;
    for (int64_t i = 0; i < rows.rows; i += together) {
        UNROLL for (int j = 0; j < together; j++) {
            if (j && i + j >= rows.rows) break;
            const sample *row = x + (i + j) * rows.stride;
            UNROLL for (int v = 0; v < vecs; v++) {
                if ((j * vecs + v) * LANES % LINE_SAMPLES == 0) prefetch_at(row + v * LANES, ahead);
                int at = j * vecs + v;
                vec gap = v_sub(v_samples(row + v * LANES, lanes_of(s, v)), s->pivots[v]);
                if (shares) {
                    vec share = v_set(shares[i + j]), scaled = v_mul(gap, factors[v]);
                    sums[at] = v_fma(gap, share, sums[at]);
                    squares[at] = v_fma(v_mul(scaled, share), scaled, squares[at]);
                } else {
                    sums[at] = v_add(sums[at], gap);
                    squares[at] = v_fma(gap, gap, squares[at]);
                }
            }
        }
    }
    UNROLL for (int v = 0; v < vecs; v++) {
        s->sums[v] = sums[v];
        UNROLL for (int j = 1; j < together; j++) s->sums[v] = v_add(s->sums[v], sums[j * vecs + v]);
    }
    s->squares = v_add(v_add(squares[0], squares[1]), v_add(squares[2], squares[3]));
}

/* Runs `statement` on the strip of `features` from `k`, with its shape known to the compiler. */
#define STRIP_CASE(vectors, k, features, statement)                                                \
    case vectors:                                                                                  \
        if ((features) % LANES) {                                                                  \
            strip s = {.vecs = vectors, .last = (uint64_t)(features) % LANES, .k = k};             \
            statement;                                                                             \
        } else {                                                                                   \
            strip s = {.vecs = vectors, .last = LANES, .k = k};                                    \
            statement;                                                                             \
        }                                                                                          \
        break;
#define WITH_STRIP(k, features, statement)                                                         \
    switch (((features) + LANES - 1) / LANES) {                                                    \
        STRIP_CASE(1, k, features, statement)                                                      \
        STRIP_CASE(2, k, features, statement)                                                      \
        STRIP_CASE(3, k, features, statement)                                                      \
        STRIP_CASE(4, k, features, statement)                                                      \
    }

/* ---- Runs of samples into one record ---- */

INLINE vec add_strip(const dissim_summary *how, record *r, strip *s, run rows, const double *shares,
                     double share, int64_t ahead) {
    double *pivot = pivot_of(r) + s->k, *sum = sum_of(r, how->width) + s->k;
    UNROLL for (int v = 0; v < s->vecs; v++) s->pivots[v] = v_load_upto(pivot + v * LANES, lanes_of(s, v));
    sum_strip(how, s, rows, shares, ahead);
    UNROLL for (int v = 0; v < s->vecs; v++) {
        vec before = v_load_upto(sum + v * LANES, lanes_of(s, v));
        v_store_upto(sum + v * LANES, v_fma(s->sums[v], v_set(share), before), lanes_of(s, v));
    }
    return s->squares;
}

/* Adds a block to the record's sums, with each row weighing `share` times its entry in `shares`. */
INLINE void add_block(const dissim_summary *how, record *r, run rows, const double *shares,
                      double share, int64_t ahead) {
    int64_t width = how->width;
    double total = 0;
    for (int64_t start = 0; start < width; start += PANEL) {
        vec squares = v_zero();
        for (int64_t k = start; k < smaller(start + PANEL, width); k += STRIP)
            WITH_STRIP(k, smaller(width - k, STRIP),
                       squares = v_add(squares, add_strip(how, r, &s, rows, shares, share, ahead)))
        total += v_sum(squares);
    }
    r->squares += total * share;
}

INLINE void start_with(record *r, const sample *x, double weight, int64_t width) {
    r->unit = power_of_two_below(weight);
    r->weight = weight / r->unit;
    for (int64_t k = 0; k < width; k += LANES) {
        v_store_upto(pivot_of(r) + k, v_samples(x + k, width - k), width - k);
        v_store_upto(sum_of(r, width) + k, v_zero(), width - k);
    }
}

NOINLINE void merge_into(const dissim_summary *how, record *into, const record *from) {
    merge(how, into, from);
}

NOINLINE void settle_record(const dissim_summary *how, record *r) { settle(how, r); }

/* A sample that cannot simply be pending: the first, a very heavy one, or one with a bad weight. */
NOINLINE void add_unusual(const dissim_summary *how, record *r, const sample *x, double weight) {
    if (!(weight > 0 && weight <= DBL_MAX)) {
        if (weight != 0) r->spread = NAN;
        for (int64_t k = 0; k < how->width; k++) r->spread += 0 * x[k];
        r->count++;
    } else if (r->unit == 0) {
        start_with(r, x, weight, how->width);
        r->count++;
    } else {
        *how->spare = (record){.count = 1};
        start_with(how->spare, x, weight, how->width);
        merge_into(how, r, how->spare);
    }
}

/* Writes the weights in the record's unit, for as many rows as can be pending; returns how many. */
INLINE int64_t take_shares(record *r, run rows, double *shares) {
    double pending = r->pending, unit = r->unit;
    int64_t i = 0;
    for (; i < rows.rows; i++) {
        double weight = weight_of(rows, i);
        shares[i] = weight / unit;
        if (!(weight >= 0 && pending + shares[i] <= MOST_PENDING)) break;
        pending += shares[i];
    }
    r->pending = pending;
    return i;
}

NOINLINE void add_clean_run(const dissim_summary *how, record *r, run rows) {
    int64_t most = block_rows(how->width), ahead = most * rows.stride * (int64_t)sizeof(sample);
    double shares[PERIOD];
    for (int64_t i = 0; i < rows.rows;) {
        int64_t room = PERIOD - (int64_t)r->count % PERIOD;
        run block = part_of(rows, i, smaller(smaller(rows.rows - i, most), room));
        if (r->unit == 0) {
            block.rows = 0;
        } else if (rows.weights || how->factors) {
            block.rows = take_shares(r, block, shares);
            add_block(how, r, block, shares, 1, ahead);
        } else {
            double share = 1 / r->unit;
            add_block(how, r, block, NULL, share, ahead);
            r->pending += (double)block.rows * share;
        }
        r->count += (double)block.rows;
        if (block.rows == room) settle_record(how, r);
        if (block.rows == 0) add_unusual(how, r, block.x, weight_of(block, 0));
        i += larger(block.rows, 1);
    }
}

/* The position of the first NaN, or `count`. */
INLINE int64_t first_nan(const sample *x, int64_t count) {
    for (int64_t k = 0; k < count; k += LANES) {
        prefetch_at(x + k, BLOCK_BYTES);
        vec size = v_samples(x + k, count - k);
        uint32_t found = v_not_above(v_mul(size, size), v_set(-1));
        if (found) return k + lowest_bit(found);
    }
    return count;
}

INLINE int64_t rows_before_nan(run rows, int64_t width) {
    if (width && rows.stride == width) return first_nan(rows.x, rows.rows * width) / width;
    int64_t i = 0;
    while (i < rows.rows && first_nan(rows.x + i * rows.stride, width) == width) i++;
    return i;
}

INLINE void add_run(const dissim_summary *how, record *r, run rows) {
    if (!how->omit_nan) {
        add_clean_run(how, r, rows);
        return;
    }
    for (int64_t i = 0, most = block_rows(how->width); i < rows.rows;) {
        run block = part_of(rows, i, smaller(rows.rows - i, most));
        int64_t clean = rows_before_nan(block, how->width);
        add_clean_run(how, r, part_of(block, 0, clean));
        i += clean + (clean < block.rows);
    }
}

/* ---- Whole objects ---- */

void KERNEL(add_objects)(const dissim_summary *how, const dissim_samples *samples, record *records) {
    for (int64_t i = 0; i < samples->objects; i++)
        add_run(how, record_at(records, i, how->width), run_of(samples, i));
}

/* Writes one strip of object i's mean; returns its share of the spread. */
INLINE vec finish_strip(const dissim_summary *how, strip *s, run rows, int64_t ahead,
                        const dissim_moments *out, int64_t i) {
    UNROLL for (int v = 0; v < s->vecs; v++)
        s->pivots[v] = v_samples(rows.x + s->k + v * LANES, lanes_of(s, v));
    sum_strip(how, s, rows, NULL, ahead);
    vec spread = s->squares;
    UNROLL for (int v = 0; v < s->vecs; v++) {
        vec step = v_div(s->sums[v], v_set((double)rows.rows)), mean = v_add(s->pivots[v], step);
        vec poison = store_mean(how, out, i, s->k + v * LANES, lanes_of(s, v), mean);
        spread = v_add(v_fnma(s->sums[v], step, spread), poison);
    }
    return spread;
}

/* Objects of one block each go from their samples to their moments without a record. */
NOINLINE int64_t summarise_blocks(const dissim_summary *how, const dissim_samples *samples,
                                  const dissim_moments *out) {
    int64_t width = how->width, bytes = samples->object_stride * (int64_t)sizeof(sample);
    int64_t ahead = bytes * (1 + BLOCK_BYTES / larger(larger(bytes, -bytes), 1));
    for (int64_t i = 0; i < samples->objects; i++) {
        run rows = run_of(samples, i);
        vec spread = v_zero();
        for (int64_t k = 0; k < width; k += STRIP)
            WITH_STRIP(k, smaller(width - k, STRIP),
                       spread = v_add(spread, finish_strip(how, &s, rows, ahead, out, i)))
        if (!store_trace(out, i, v_sum(spread) / (double)rows.rows, rows.rows)) return i;
    }
    return -1;
}

NOINLINE bool finish_record(const dissim_summary *how, const record *r, const dissim_moments *out,
                            int64_t i) {
    return finish(how, r, out, i);
}

/* Writes each object's moments, using one record of scratch.
 * Returns the first object that has no weight or is not finite, or -1. */
int64_t KERNEL(summarise)(const dissim_summary *how, const dissim_samples *samples, record *scratch,
                          const dissim_moments *out) {
    bool is_plain = !samples->weights && !how->factors && !how->omit_nan;
    if (is_plain && samples->rows && samples->rows <= smaller(PERIOD, 2 * block_rows(how->width)))
        return summarise_blocks(how, samples, out);
    for (int64_t i = 0; i < samples->objects; i++) {
        *scratch = (record){0};
        add_run(how, scratch, run_of(samples, i));
        if (!finish_record(how, scratch, out, i)) return i;
    }
    return -1;
}

/* ---- Rows in groups ---- */

INLINE void add_row(const dissim_summary *how, record *r, const sample *x, double weight,
                    int64_t width, bool is_plain) {
    double share = weight / r->unit, pending = r->pending + share, squares = 0;
    if (!(weight >= 0 && pending <= MOST_PENDING)) {
        add_unusual(how, r, x, weight);
        return;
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
    int rows[CHUNK];
    record *records[CHUNK + LOOKAHEAD];
} worklist;

INLINE void add_listed(const dissim_summary *how, run rows, const worklist *list, int64_t width,
                       bool is_plain) {
    for (int j = 0; j < list->count; j++) {
        /* Beyond the first lines of a wide record, the CPU sees the pattern by itself. */
        int64_t last = smaller(record_bytes(width), 10 * CACHE_LINE) - 1;
        for (int64_t at = offsetof(record, count); at < last; at += CACHE_LINE)
            prefetch_at(list->records[j + LOOKAHEAD], at);
        prefetch_at(list->records[j + LOOKAHEAD], last);
        const sample *x = rows.x + list->rows[j] * rows.stride;
        if (!is_plain && how->omit_nan && first_nan(x, width) < width) continue;
        add_row(how, list->records[j], x, is_plain ? 1 : weight_of(rows, list->rows[j]), width, is_plain);
    }
}

NOINLINE void add_scattered(const dissim_summary *how, run rows, const worklist *list) {
    if (rows.weights || how->factors || how->omit_nan) {
        add_listed(how, rows, list, how->width, false);
        return;
    }
    switch (how->width) {
    case 1: add_listed(how, rows, list, 1, true); break;
    case 2: add_listed(how, rows, list, 2, true); break;
    case 3: add_listed(how, rows, list, 3, true); break;
    case 4: add_listed(how, rows, list, 4, true); break;
    case 8: add_listed(how, rows, list, 8, true); break;
    default: add_listed(how, rows, list, how->width, true);
    }
}

/* Parts take turns at eight records each, which is a whole number of cache lines. */
INLINE bool is_mine(const dissim_groups *groups, int64_t slot) {
    return (slot >> 3 & (groups->parts - 1)) == groups->part;
}

/* Writes the records' numbers; returns how many differ from the one before, or -1 for a bad one. */
INLINE int64_t read_slots(const dissim_groups *groups, int64_t start, int count, int64_t *slots) {
    uint64_t first = groups->first, last = groups->records - 1, outside = 0;
    if (groups->is_narrow)
        for (int i = 0; i < count; i++) slots[i] = ((const int32_t *)groups->codes)[start + i] - first;
    else
        for (int i = 0; i < count; i++) slots[i] = ((const int64_t *)groups->codes)[start + i] - first;
    int64_t changes = 0;
    slots[count] = -1;
    for (int i = 0; i < count; i++) {
        outside |= slots[i] | (last - slots[i]);
        changes += slots[i] != slots[i + 1];
    }
    return outside >> 63 ? -1 : changes;
}

/* Adds the first object's rows to their groups' records. A record sees the same operations however
 * the groups are split into parts. Returns false, part way through, if a code has no record. */
bool KERNEL(add_groups)(const dissim_summary *how, const dissim_samples *samples,
                        const dissim_groups *groups, record *records) {
    int64_t width = how->width, slots[CHUNK + 1];
    worklist list;
    for (int64_t start = 0; start < samples->rows; start += CHUNK) {
        int count = (int)smaller(CHUNK, samples->rows - start);
        run rows = part_of(run_of(samples, 0), start, count);
        int64_t runs = read_slots(groups, start, count, slots);
        if (runs < 0) return false;
        if (runs * 16 <= count || width > PANEL) {
            for (int i = 0, next; i < count; i = next) {
                for (next = i + 1; slots[next] == slots[i];) next++;
                if (is_mine(groups, slots[i]))
                    add_run(how, record_at(records, slots[i], width), part_of(rows, i, next - i));
            }
            continue;
        }
        int mine = 0;
        for (int i = 0; i < count; i++) {
            list.rows[mine] = i, list.records[mine] = record_at(records, slots[i], width);
            mine += is_mine(groups, slots[i]);
        }
        list.count = mine;
        for (int j = 0; j < LOOKAHEAD; j++) list.records[mine + j] = records;
        add_scattered(how, rows, &list);
    }
    return true;
}

/* ---- Tables of records ---- */

void KERNEL(merge_records)(const dissim_summary *how, record *into, const record *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const record *other = record_at(from, i, how->width);
        if (other->count) merge_into(how, record_at(into, i, how->width), other);
    }
}

/* Returns the first object that has no weight or is not finite, or -1. */
int64_t KERNEL(finish_records)(const dissim_summary *how, const record *records, int64_t count,
                               const dissim_moments *out) {
    for (int64_t i = 0; i < count; i++)
        if (!finish_record(how, record_at(records, i, how->width), out, i)) return i;
    return -1;
}
