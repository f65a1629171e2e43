/* The loops around the micro-kernel.
 *
 *   for each chunk of features            pack the block's rows of a    (third-level cache)
 *     for each slab of columns            pack those rows of b          (second-level cache)
 *       for each strip of TILE_ROWS rows                                (first-level cache)
 *         for each panel of TILE_COLS     accumulate; after the last chunk, finish, then store
 *                                         or reduce
 */
#include "arena.h"
#include "batch.h"
#include "epilogue.h"
#include "reduce.h"
#include "sink.h"

#define SLAB_BYTES (256 * 1024)
#define BLOCK_LINES 1008
/* How many tiles ahead the output is fetched. */
#define AHEAD 2
/* Rows longer than a chunk keep a running total for each pair of the block. */
#define TOTALS_BYTES (BLOCK_LINES * 5376)

/* Doubtful pairs, numbered from a strip's corner, that wait to be redone together. */
typedef struct {
    int count;
    kept_pair pairs[PAIR_BATCH];
    real *places[PAIR_BATCH];
} repairs;

typedef struct {
    const dissim_plan *plan;
    const dissim_sink *sink;
    real *left, *right, *totals; /* scratch */
    real *set_aside;             /* the totals of earlier groups of chunks */
    real *norms, *traces, *signs; /* of the slab's columns, padded to whole panels */
    int64_t total_count;
    repairs *waiting;
    int64_t features;            /* in this chunk */
    bool is_first, is_last;      /* chunk */
} sweep;

INLINE int lines_per_row(const dissim_plan *plan) { return parts_of(plan->pairs.measure); }

INLINE tile_step step_of(const dissim_plan *plan) {
    if (plan->method != METHOD_DIFFERENCE) return STEP_PRODUCT;
    if (plan->pairs.measure == MEASURE_COMPLEX) return STEP_COMPLEX_DIFFERENCE;
    return plan->pairs.a.duals ? STEP_DUAL_DIFFERENCE : STEP_DIFFERENCE;
}

/* Packed values per feature: the dual difference needs each row beside its dual. */
INLINE int planes(const dissim_plan *plan) { return step_of(plan) == STEP_DUAL_DIFFERENCE ? 2 : 1; }

INLINE bool has_totals(const dissim_plan *plan) {
    return plan->pairs.a.width * planes(plan) > CHUNK;
}

/* Chunks of about equal size, in whole runs, since a short last one would waste a pass. */
INLINE int64_t chunk_size(const dissim_plan *plan) {
    int64_t most = CHUNK / planes(plan), width = plan->pairs.a.width;
    if (!has_totals(plan)) return width;
    int64_t chunks = (width + most - 1) / most;
    return smaller(most,
                   round_up((width + chunks - 1) / chunks, plan->run < most ? plan->run : 16));
}

INLINE bool has_groups(const dissim_plan *plan) {
    return plan->pairs.a.width > GROUP_CHUNKS * chunk_size(plan);
}

INLINE int64_t slab_cols(const dissim_plan *plan) {
    int64_t row_bytes = (chunk_size(plan) * planes(plan) + 2) * (int64_t)sizeof(real);
    return round_up(SLAB_BYTES / row_bytes - TILE_COLS / 2, TILE_COLS);
}

typedef void accumulator(const real *, const real *, int64_t, int64_t, bool, real *);
#define ACCUMULATOR(name, step, rows)                                                   \
    NOINLINE void name(const real *left, const real *right, int64_t count, int64_t run, \
                       bool is_first, real *totals) {                                   \
        tile_accumulate(step, rows, left, right, count, run, is_first, totals);         \
    }
ACCUMULATOR(accumulate_products, STEP_PRODUCT, TILE_ROWS)
ACCUMULATOR(accumulate_few_products, STEP_PRODUCT, TILE_ROWS / 2)
ACCUMULATOR(accumulate_differences, STEP_DIFFERENCE, TILE_ROWS)
ACCUMULATOR(accumulate_few_differences, STEP_DIFFERENCE, TILE_ROWS / 2)
ACCUMULATOR(accumulate_dual_differences, STEP_DUAL_DIFFERENCE, TILE_ROWS)
ACCUMULATOR(accumulate_complex_differences, STEP_COMPLEX_DIFFERENCE, TILE_ROWS)

INLINE accumulator *accumulator_for(tile_step step, int64_t lines) {
    const bool is_few = lines <= TILE_ROWS / 2;
    if (step == STEP_PRODUCT) return is_few ? accumulate_few_products : accumulate_products;
    if (step == STEP_DUAL_DIFFERENCE) return accumulate_dual_differences;
    if (step == STEP_COMPLEX_DIFFERENCE) return accumulate_complex_differences;
    return is_few ? accumulate_few_differences : accumulate_differences;
}

/* Copies out what the sink wants of a tile that an edge or the diagonal cuts. A complex value's
 * imaginary part lies a line below its real part. */
NOINLINE void store_cut_tile(const sweep *s, dissim_block tile, const real *values) {
    const dissim_pairs *pairs = &s->plan->pairs;
    int parts = result_parts(pairs);
    for (int64_t i = tile.top; i < tile.bottom; i++, values += lines_per_row(s->plan) * TILE_COLS) {
        real *out = (real *)s->sink->out + (sink_row(pairs, s->sink, i) + tile.left * parts);
        int64_t from = larger(sink_first_column(s->sink, i) - tile.left, 0);
        if (parts == 2)
            for (int64_t c = from; c < tile.right - tile.left; c++)
                out[2 * c] = values[c], out[2 * c + 1] = values[TILE_COLS + c];
        else
            for (int64_t c = from; c < tile.right - tile.left; c++) out[c] = values[c];
    }
}

NOINLINE void repair_waiting(const sweep *s, dissim_block strip) {
    const dissim_pairs *pairs = &s->plan->pairs;
    repairs *waiting = s->waiting;
    real values[2 * PAIR_BATCH];
    KERNEL(listed_values)(pairs, strip.top, strip.left, waiting->pairs, waiting->count, values,
                          NULL);
    for (int at = 0, parts = result_parts(pairs); at < waiting->count; at++) {
        waiting->places[at][0] = values[at * parts];
        waiting->places[at][parts - 1] = values[at * parts + parts - 1];
    }
    waiting->count = 0;
}

/* Lists the doubtful pairs with their places: in the output, or in `values` for a reduction. */
NOINLINE void list_doubtful(const sweep *s, dissim_block strip, dissim_block tile,
                            const uint32_t *doubtful, real *values) {
    const dissim_pairs *pairs = &s->plan->pairs;
    const int parts = result_parts(pairs);
    repairs *waiting = s->waiting;
    for (int64_t i = tile.top; i < tile.bottom; i++, values += lines_per_row(s->plan) * TILE_COLS) {
        const int64_t first = sink_first_column(s->sink, i);
        real *line = values;
        if (!sink_reduces(s->sink))
            line = (real *)s->sink->out + (sink_row(pairs, s->sink, i) + tile.left * parts);
        if (waiting->count > PAIR_BATCH - TILE_COLS) repair_waiting(s, strip);
        for (uint32_t bits = *doubtful++; bits; bits &= bits - 1) {
            int64_t j = tile.left + lowest_bit(bits);
            if (j < first || j >= tile.right) continue;
            waiting->places[waiting->count] = line + (j - tile.left) * parts;
            waiting->pairs[waiting->count++] =
                (kept_pair){(int32_t)(i - strip.top), (int32_t)(j - strip.left), 0};
        }
    }
}

/* One strip of rows against the packed slab. */
INLINE void sweep_strip(epilogue kind, dissim_form form, bool reduces, const sweep *s,
                        dissim_block strip, const real *left, real *totals) {
    const dissim_plan *plan = s->plan;
    const int lines = is_complex(kind) ? 2 : 1, rows = TILE_ROWS / lines;
    const int parts = lines == 2 && form == FORM_COS ? 2 : 1;
    const int64_t features = s->features, panel_size = features * planes(plan) * TILE_COLS;
    const int64_t run = plan->run;
    const bool is_first = s->is_first, is_last = s->is_last;
    const real *const slab_norms = s->norms, *const slab_traces = s->traces;
    const vec doubt = v_set((real)plan->doubt), floor = v_set((real)plan->floor);
    const bool takes_products = reduces && kind == EXPECTED_FROM_CENTRED &&
                                s->sink->layout == SINK_ARGMIN &&
                                ((const dissim_argmin *)s->sink->out)->offsets;
    accumulator *const accumulate =
        accumulator_for(step_of(plan), (strip.bottom - strip.top) * lines);

    /* Rows beyond a short strip repeat its last, and are never stored. */
    real *out[TILE_ROWS], norms[TILE_ROWS], traces[TILE_ROWS], signs[TILE_ROWS];
    for (int r = 0; r < rows; r++) {
        int64_t i = smaller(strip.top + r, strip.bottom - 1);
        if (!reduces)
            out[r] =
                (real *)s->sink->out + (sink_row(&plan->pairs, s->sink, i) + strip.left * parts);
        norms[r] = plan->a.norms ? ((const real *)plan->a.norms)[i] : 0;
        signs[r] =
            kind == SINE_FROM_CENTRED && form == FORM_COS ? ((const real *)plan->a.signs)[i] : 1;
        traces[r] = trace_of(&plan->pairs.a, i);
    }
    const int64_t cols = strip.right - strip.left;
    const int64_t skipped =
        larger(sink_first_column(s->sink, strip.top) - strip.left, 0) / TILE_COLS;
    const bool is_plain = strip.bottom - strip.top == rows && parts == 1;
    const int64_t whole_from =
        is_plain ? sink_first_column(s->sink, strip.bottom - 1) - strip.left : cols;

    const real *right = s->right + skipped * panel_size;
    for (int64_t c = skipped * TILE_COLS; c < cols; c += TILE_COLS, right += panel_size) {
        real *sums = totals ? totals + c * TILE_ROWS : s->totals;
        if (totals)
            UNROLL for (int k = 0; k < TILE_SIZE; k += LINE_REALS) prefetch(sums + TILE_SIZE + k);
        if (is_last && !reduces)
            UNROLL for (int r = 0; r < rows; r++)
                UNROLL for (int k = 0; k < TILE_COLS * parts; k += LINE_REALS)
                    prefetch(out[r] + (c + AHEAD * TILE_COLS) * parts + k);
        accumulate(left, right, features, run, is_first, sums);
        if (!is_last) continue;
        if (takes_products) {
            dissim_block tile = {.top = strip.top, .left = strip.left + c};
            reduce_argmin(s->sink->out, tile, sums, TILE_ROWS, TILE_COLS, true);
            continue;
        }

        const bool is_whole = !reduces && c >= whole_from && c + TILE_COLS <= cols;
        vec col_norms[TILE_VECS], col_traces[TILE_VECS];
        UNROLL for (int v = 0; v < TILE_VECS; v++) {
            col_norms[v] = v_load(slab_norms + c + v * LANES);
            col_traces[v] = v_load(slab_traces + c + v * LANES);
        }
        uint32_t doubtful[TILE_ROWS], any = 0;
        UNROLL for (int r = 0; r < rows; r++) {
            real *line = sums + r * lines * TILE_COLS, *to = is_whole ? out[r] + c : line;
            vec norm = v_set(norms[r]), trace = v_set(traces[r]);
            doubtful[r] = 0;
            UNROLL for (int v = 0; v < TILE_VECS; v++) {
                uint32_t lanes;
                vec value = finish(kind, form, line + v * LANES, v_add(norm, col_norms[v]),
                                   v_add(trace, col_traces[v]), doubt, floor, &lanes);
                if (kind == SINE_FROM_CENTRED && form == FORM_COS)
                    value = v_mul(value, v_mul(v_set(signs[r]), v_load(s->signs + c + v * LANES)));
                v_store(to + v * LANES, value);
                doubtful[r] |= lanes << (v * LANES);
            }
            any |= doubtful[r];
        }
        if (is_whole && !any) continue;
        dissim_block tile = {strip.top, strip.bottom, strip.left + c,
                             strip.left + smaller(c + TILE_COLS, cols)};
        if (!is_whole && !reduces) store_cut_tile(s, tile, sums);
        if (any) list_doubtful(s, strip, tile, doubtful, sums);
        if (any && reduces) repair_waiting(s, strip);
        if (reduces) reduce_tile(s->sink, tile, sums, lines);
    }
    if (s->waiting->count) repair_waiting(s, strip);
}

/* The two switches give the compiler a constant epilogue and form to specialise each loop on. */
INLINE void sweep_strip_in_form(epilogue kind, const sweep *s, dissim_block strip, const real *left,
                                real *totals) {
    dissim_form form = s->plan->pairs.form;
    if (sink_reduces(s->sink) && !is_turned(kind)) {
        if (form == FORM_ROOT) sweep_strip(kind, FORM_ROOT, true, s, strip, left, totals);
        else sweep_strip(kind, FORM_SQUARED, true, s, strip, left, totals);
    } else if (form == FORM_ROOT) sweep_strip(kind, FORM_ROOT, false, s, strip, left, totals);
    else if (kind == SINE_FROM_CENTRED && form != FORM_SQUARED)
        sweep_strip(kind, form, false, s, strip, left, totals);
    else if (form == FORM_SQUARED || kind < ANGLE_FROM_PRODUCT)
        sweep_strip(kind, FORM_SQUARED, false, s, strip, left, totals);
    else if (form == FORM_COS) sweep_strip(kind, FORM_COS, false, s, strip, left, totals);
    else if (form == FORM_ABSCOS) sweep_strip(kind, FORM_ABSCOS, false, s, strip, left, totals);
    else if (form == FORM_COS2) sweep_strip(kind, FORM_COS2, false, s, strip, left, totals);
    else if (kind == ANGLE_FROM_PRODUCT) sweep_strip(kind, FORM_DOT, false, s, strip, left, totals);
}

NOINLINE void sweep_any_strip(const sweep *s, dissim_block strip, const real *left, real *totals) {
#define SPECIALISE(kind) case kind: sweep_strip_in_form(kind, s, strip, left, totals); break
    switch (epilogue_of(s->plan)) {
        SPECIALISE(EXPECTED_FROM_DIFFERENCE);
        SPECIALISE(EXPECTED_FROM_CENTRED);
        SPECIALISE(SINE_FROM_DIFFERENCE);
        SPECIALISE(SINE_FROM_CENTRED);
        SPECIALISE(SINE_FROM_COMPLEX_DIFFERENCE);
        SPECIALISE(SINE_FROM_COMPLEX_CENTRED);
        SPECIALISE(ANGLE_FROM_PRODUCT);
        SPECIALISE(ANGLE_FROM_COMPLEX_PRODUCT);
    }
}

static pack_source source_of(const sweep *s, const dissim_survey *survey, const real *row,
                             int64_t first, int64_t rows, int64_t feature) {
    const dissim_plan *plan = s->plan;
    return (pack_source){
        .values = row + feature,
        .stride = plan->pairs.a.width,
        .rows = rows,
        .features = s->features,
        .parts = lines_per_row(plan),
        .signs = survey->signs ? (const real *)survey->signs + first * lines_per_row(plan) : NULL,
        .centre = plan->method == METHOD_CENTRED ? (const real *)plan->centre + feature : NULL,
    };
}

static void pack_rows(const sweep *s, int64_t top, int64_t rows, int64_t feature) {
    const dissim_plan *plan = s->plan;
    for (int plane = 0; plane < planes(plan); plane++) {
        const real *row = plane ? dual_of(&plan->pairs.a, top) : row_of(&plan->pairs.a, top);
        pack_source source = source_of(s, &plan->a, row, top, rows, feature);
        KERNEL(pack_left)(&source, s->left + plane * s->features);
    }
}

static void pack_slab(const sweep *s, int64_t left, int64_t cols, int64_t feature) {
    const dissim_plan *plan = s->plan;
    const dissim_rows *b = &plan->pairs.b;
    int64_t plane_size = s->features * TILE_COLS;
    for (int plane = 0; plane < planes(plan); plane++) {
        const real *row = plane == planes(plan) - 1 ? dual_of(b, left) : row_of(b, left);
        pack_source source = source_of(s, &plan->b, row, left, cols, feature);
        KERNEL(pack_right)(&source, planes(plan) * plane_size, s->right + plane * plane_size);
    }
    if (!s->is_last) return;
    size_t bytes = (size_t)cols * sizeof(real);
    memcpy(s->traces, (const real *)b->traces + left, bytes);
    if (plan->b.norms) memcpy(s->norms, (const real *)plan->b.norms + left, bytes);
    if (plan->b.signs && plan->pairs.form == FORM_COS)
        memcpy(s->signs, (const real *)plan->b.signs + left, bytes);
    for (int64_t c = cols; c < round_up(cols, TILE_COLS); c++)
        s->norms[c] = s->traces[c] = s->signs[c] = 0;
}

/* Divides the scratch memory for a block of this size, if given any; returns the bytes used. */
static int64_t lay_out(sweep *s, int64_t rows, int64_t cols, void *scratch) {
    const dissim_plan *plan = s->plan;
    int64_t lines = round_up(rows * lines_per_row(plan), TILE_ROWS);
    int64_t padded = round_up(cols, TILE_COLS), slab = smaller(slab_cols(plan), padded);
    int64_t totals = has_totals(plan) ? lines * padded : 0;
    arena memory = {scratch, 0};
    s->total_count = totals;
    s->totals = take(&memory, totals + 2 * TILE_SIZE, sizeof(real));
    s->set_aside = take(&memory, has_groups(plan) ? totals : 0, sizeof(real));
    s->norms = take(&memory, slab, sizeof(real));
    s->traces = take(&memory, slab, sizeof(real));
    s->signs = take(&memory, slab, sizeof(real));
    s->right = take(&memory, slab * chunk_size(plan) * planes(plan), sizeof(real));
    s->left = take(&memory, lines * LEFT_STRIDE, sizeof(real));
    return bytes_of(memory);
}

int64_t KERNEL(scratch_bytes)(const dissim_plan *plan, int64_t rows, int64_t cols) {
    if (plan->has_panels) return KERNEL(panel_bytes)(&plan->pairs);
    if (plan->method == METHOD_PAIRWISE) return 0;
    dissim_limits most = KERNEL(limits)(plan);
    rows = smaller(rows, most.block_rows), cols = smaller(cols, most.block_cols);
    if (plan->postings) return KERNEL(sparse_scratch_bytes)(plan, rows, cols);
    return lay_out(&(sweep){.plan = plan}, rows, cols, NULL);
}

dissim_limits KERNEL(limits)(const dissim_plan *plan) {
    if (plan->postings) return KERNEL(sparse_limits)(plan);
    if (plan->has_panels) return KERNEL(panel_limits)(&plan->pairs);
    int lines = lines_per_row(plan);
    if (plan->method == METHOD_PAIRWISE) return (dissim_limits){1, 1, INT64_MAX, INT64_MAX};
    const int64_t column_bytes = BLOCK_LINES * (int64_t)sizeof(real) * (1 + has_groups(plan));
    const int64_t cols = has_totals(plan) ? TOTALS_BYTES / column_bytes : INT64_MAX;
    return (dissim_limits){TILE_ROWS / lines, TILE_COLS, BLOCK_LINES / lines, cols};
}

/* Moves a finished group's totals aside, or before the last chunk brings all of them back. */
static void regroup(sweep *s, int64_t done) {
    const int64_t groups = (done - s->is_last) / GROUP_CHUNKS;
    if (groups <= 0 || !(s->is_last || done % GROUP_CHUNKS == 0)) return;
    real *to = s->is_last ? s->totals : s->set_aside, *from = s->is_last ? s->set_aside : s->totals;
    s->is_first = !s->is_last;
    if (groups == 1 && !s->is_last)
        memcpy(to, from, (size_t)s->total_count * sizeof(real));
    else
        for (int64_t at = 0; at < s->total_count; at++) to[at] += from[at];
}

static void fill_block(const dissim_plan *plan, const dissim_sink *sink, dissim_block block,
                       void *scratch) {
    if (plan->postings) {
        KERNEL(sparse_fill)(plan, sink, block, scratch);
        return;
    }
    if (plan->has_panels) {
        KERNEL(panel_fill)(&plan->pairs, sink, block, scratch);
        return;
    }
    if (plan->method == METHOD_PAIRWISE) {
        KERNEL(fill_pairwise)(&plan->pairs, sink, block);
        return;
    }
    if (sink_is_triangle(sink)) {
        block.left = larger(block.left, block.top);
        block.bottom = smaller(block.bottom, block.right);
    }
    int64_t rows = block.bottom - block.top, cols = block.right - block.left;
    if (rows <= 0 || cols <= 0) return;
    repairs waiting;
    waiting.count = 0;
    sweep s = {.plan = plan, .sink = sink, .waiting = &waiting};
    lay_out(&s, rows, cols, scratch);
    const int64_t width = plan->pairs.a.width, chunk = chunk_size(plan), slab = slab_cols(plan);
    const int lines = lines_per_row(plan), strip_rows = TILE_ROWS / lines;

    for (int64_t feature = 0; !s.is_last; feature += chunk) {
        s.features = smaller(chunk, width - feature);
        s.is_first = feature == 0;
        s.is_last = feature + chunk >= width;
        regroup(&s, feature / chunk);
        pack_rows(&s, block.top, rows, feature);
        real *totals = has_totals(plan) ? s.totals : NULL;
        for (int64_t left = block.left; left < block.right; left += slab) {
            int64_t right = smaller(left + slab, block.right);
            pack_slab(&s, left, right - left, feature);
            for (int64_t top = block.top; top < block.bottom; top += strip_rows) {
                dissim_block strip = {top, smaller(top + strip_rows, block.bottom), left, right};
                sweep_any_strip(&s, strip, s.left + (top - block.top) * lines * LEFT_STRIDE,
                                totals);
                if (totals) totals += round_up(right - left, TILE_COLS) * TILE_ROWS;
            }
            if (s.is_last)
                KERNEL(sink_complete)(&plan->pairs, sink,
                                      (dissim_block){block.top, block.bottom, left, right});
        }
    }
}

/* Computes a block into the sink. scratch has scratch_bytes for a block at least this large.
 * A reduction's blocks start at whole tiles, so that its rows always fall into the same strips. */
void KERNEL(fill)(const dissim_plan *plan, const dissim_sink *sink, dissim_block block,
                  void *scratch) {
    dissim_limits most = KERNEL(limits)(plan);
    int64_t height = smaller(block.bottom - block.top, most.block_rows);
    int64_t width = round_up(smaller(block.right - block.left, most.block_cols), TILE_COLS);
    for (int64_t left = block.left; left < block.right; left += width)
        for (int64_t top = block.top; top < block.bottom; top += height) {
            dissim_block part = {top, smaller(top + height, block.bottom), left,
                                 smaller(left + width, block.right)};
            fill_block(plan, sink, part, scratch);
        }
}
