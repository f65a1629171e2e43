/* Blocks of a matrix with a sparse side. One side is indexed, and each row of the other asks for
 * its products with a span of it. The epilogue, the repairs and the sinks are those of the tiles.
 */
#include "epilogue.h"
#include "pair.h"
#include "postings.h"
#include "reduce.h"
#include "sink.h"

/* Terms added before the sums are set aside, so that long rows do not drift. */
#define TERM_RUN (DISSIM_BITS == 64 ? 4096 : 128)
#define SUMS_BYTES (128 * 1024)
#define RUNS_BYTES (4 * 1024 * 1024)
/* When a is the indexed side, this many columns of the result are turned at once. */
#define BAND 16
/* Blocks start at multiples of this, and so on whole tiles and vectors of any instruction set. */
#define WHOLE 96

typedef struct {
    const dissim_plan *plan;
    const dissim_rows *asking;
    int parts;
    term *terms;
    product_sums sums, totals;
    real *band; /* lines of finished values, for a sink that cannot take them as they come */
    int64_t line;
} workspace;

static int64_t lay_out(workspace *w, const dissim_plan *plan, int64_t rows, int64_t cols,
                       void *scratch) {
    arena memory = {scratch, 0};
    *w = (workspace){.sums.touched_room = -1};
    w->plan = plan, w->parts = parts_of(plan->pairs.measure);
    w->asking = plan->indexes_a ? &plan->pairs.b : &plan->pairs.a;
    w->line = round_up(plan->indexes_a ? rows : cols, TILE_COLS) + LINE_REALS;
    real **areas[] = {&w->sums.re, &w->totals.re, &w->sums.im, &w->totals.im};
    for (int area = 0; area < 4; area++)
        *areas[area] = area < 2 * w->parts ? take(&memory, w->line, sizeof(real)) : NULL;
    if (scratch) memset(w->sums.re, 0, (size_t)memory.used);
    w->band =
        take(&memory, w->line * (plan->indexes_a ? larger(BAND * w->parts, TILE_COLS) : TILE_ROWS),
             sizeof(real));
    w->terms = take(&memory, longest_of(w->asking, w->parts) + 1, sizeof(term));
    return bytes_of(memory);
}

int64_t KERNEL(sparse_scratch_bytes)(const dissim_plan *plan, int64_t rows, int64_t cols) {
    return lay_out(&(workspace){0}, plan, rows, cols, NULL);
}

dissim_limits KERNEL(sparse_limits)(const dissim_plan *plan) {
    const int64_t size = parts_of(plan->pairs.measure) * (int64_t)sizeof(real);
    int64_t pairs = most_merged(&plan->pairs);
    int64_t indexed =
        smaller(SUMS_BYTES / size, RUNS_BYTES / size / larger(plan->postings->run_count, 1));
    indexed =
        round_up(larger(smaller(indexed, plan->indexes_a ? 512 : pairs / 48), 2 * WHOLE), WHOLE);
    int64_t asking = round_up(pairs / smaller(indexed, plan->postings->count) + 1, WHOLE / 2);
    return plan->indexes_a ? (dissim_limits){64, BAND, indexed, asking}
                           : (dissim_limits){BAND, 64, asking, indexed};
}

static void move_sums(real *from, real *to, int64_t count) {
    for (int64_t at = 0; at < count; at += LANES) {
        v_store(to + at, v_add(v_load(to + at), v_load(from + at)));
        v_store(from + at, v_zero());
    }
}

/* Leaves the products of an asking row in the sums; returns their error per unit of the indexed
 * rows' sizes. */
static double find_products(workspace *w, int64_t row) {
    const dissim_postings *index = w->plan->postings;
    const int64_t span = w->sums.right - w->sums.left;
    double size;
    int64_t count = KERNEL(terms_of)(index, w->asking, w->parts, row, w->terms, &size), first = 0;
    for (; first + TERM_RUN < count; first += TERM_RUN) {
        KERNEL(multiply)(index, w->terms + first, TERM_RUN, &w->sums);
        move_sums(w->sums.re, w->totals.re, span);
        if (w->sums.im) move_sums(w->sums.im, w->totals.im, span);
    }
    KERNEL(multiply)(index, w->terms + first, count - first, &w->sums);
    if (first) move_sums(w->totals.re, w->sums.re, span);
    if (first && w->sums.im) move_sums(w->totals.im, w->sums.im, span);
    return product_error(smaller(count, TERM_RUN) + count / TERM_RUN, w->parts) * size;
}

NOINLINE void repair(const workspace *w, int64_t row, int64_t at, uint32_t lanes, real *out) {
    const dissim_pairs *pairs = &w->plan->pairs;
    for (; lanes; lanes &= lanes - 1) {
        int64_t place = at + lowest_bit(lanes), other = w->sums.left + place;
        if (other >= w->sums.right) continue;
        bool is_turned = w->plan->indexes_a;
        KERNEL(pair)(pairs, is_turned ? other : row, is_turned ? row : other,
                     out + place * result_parts(pairs));
    }
}

/* Turns the sums into values, and clears them. */
INLINE void finish_row(int parts, dissim_form form, const workspace *w, int64_t row, double error,
                       real *out) {
    const real *sizes = (const real *)w->plan->postings->sizes + w->sums.left;
    const int64_t span = w->sums.right - w->sums.left;
    const real turn = w->plan->indexes_a ? -1 : 1;
    /* A pair is doubtful near a sine of 0, or whatever its value if its error could pass the
     * tolerance. */
    const vec doubt = v_set((real)(error * w->plan->doubt));
    const vec largest = v_set((real)fmin(TOLERANCE / (2.1 * error), REAL_MOST));
    real *re = w->sums.re, *im = w->sums.im, sum[TILE_COLS + LANES], values[LANES];
    for (int64_t at = 0; at < span; at += LANES) {
        const vec size = v_load_upto(sizes + at, span - at);
        v_store(sum, v_load(re + at)), v_store(re + at, v_zero());
        if (parts == 2) v_store(sum + TILE_COLS, v_load(im + at)), v_store(im + at, v_zero());
        uint32_t doubtful;
        vec value = finish(parts == 2 ? ANGLE_FROM_COMPLEX_PRODUCT : ANGLE_FROM_PRODUCT, form, sum,
                           v_zero(), v_zero(), v_mul(doubt, size), v_zero(), &doubtful);
        doubtful |= v_not_above(largest, size);
        const bool is_complex = parts == 2 && form == FORM_COS;
        if (at + LANES <= span && !is_complex) {
            v_store(out + at, value);
        } else {
            v_store(values, value);
            for (int64_t k = 0; k < smaller(LANES, span - at); k++)
                if (is_complex)
                    out[2 * (at + k)] = values[k],
                                  out[2 * (at + k) + 1] = turn * sum[TILE_COLS + k] + 0;
                else out[at + k] = values[k];
        }
        if (doubtful) repair(w, row, at, doubtful, out);
    }
}

INLINE void finish_in_form(int parts, const workspace *w, int64_t row, double error, real *out) {
#define SPECIALISE(form) case form: finish_row(parts, form, w, row, error, out); break
    switch (w->plan->pairs.form) {
        SPECIALISE(FORM_SQUARED);
        SPECIALISE(FORM_ROOT);
        SPECIALISE(FORM_ABSCOS);
        SPECIALISE(FORM_COS2);
    default: finish_row(parts, FORM_COS, w, row, error, out);
    }
}

/* The values of an asking row against indexed rows [from, to). */
NOINLINE void fill_line(workspace *w, int64_t row, int64_t from, int64_t to, real *out) {
    w->sums.left = from, w->sums.right = to;
    double error = find_products(w, row);
    if (w->parts == 1) finish_in_form(1, w, row, error, out);
    else finish_in_form(2, w, row, error, out);
}

static void fill_turned(workspace *w, const dissim_sink *sink, dissim_block block) {
    const dissim_pairs *pairs = &w->plan->pairs;
    const int64_t rows = block.bottom - block.top, parts = result_parts(pairs),
                  line = w->line * parts;
    for (int64_t left = block.left; left < block.right; left += BAND) {
        int64_t cols = smaller(BAND, block.right - left);
        for (int64_t c = 0; c < cols; c++)
            fill_line(w, left + c, block.top, block.bottom, w->band + c * line);
        real *out = (real *)sink->out + (sink_row(pairs, sink, block.top) + left * parts);
        if (parts == 1) KERNEL(transpose)(w->band, line, cols, rows, out, sink->stride);
        for (int64_t r = 0; r < rows && parts == 2; r++)
            for (int64_t c = 0; c < cols; c++)
                memcpy(out + r * sink->stride + 2 * c, w->band + c * line + 2 * r,
                       2 * sizeof(real));
    }
}

static void reduce_block(workspace *w, const dissim_sink *sink, dissim_block block) {
    const bool is_turned = w->plan->indexes_a;
    const int64_t height = is_turned ? block.bottom - block.top : TILE_ROWS;
    const int64_t width = is_turned ? TILE_COLS : block.right - block.left;
    const int64_t down = is_turned ? 1 : w->line, across = is_turned ? w->line : 1;
    real values[TILE_SIZE] = {0};
    for (int64_t top = block.top; top < block.bottom; top += height)
        for (int64_t left = block.left; left < block.right; left += width) {
            int64_t bottom = smaller(top + height, block.bottom),
                    right = smaller(left + width, block.right);
            if (is_turned)
                for (int64_t j = left; j < right; j++)
                    fill_line(w, j, top, bottom, w->band + (j - left) * w->line);
            else
                for (int64_t i = top; i < bottom; i++)
                    fill_line(w, i, left, right, w->band + (i - top) * w->line);
            for (int64_t i = top; i < bottom; i += TILE_ROWS)
                for (int64_t j = left; j < right; j += TILE_COLS) {
                    dissim_block tile = {i, smaller(i + TILE_ROWS, bottom), j,
                                         smaller(j + TILE_COLS, right)};
                    const real *from = w->band + (i - top) * down + (j - left) * across;
                    for (int64_t r = 0; r < tile.bottom - i; r++)
                        for (int64_t c = 0; c < tile.right - j; c++)
                            values[r * TILE_COLS + c] = from[r * down + c * across];
                    reduce_tile(sink, tile, values, 1);
                }
        }
}

void KERNEL(sparse_fill)(const dissim_plan *plan, const dissim_sink *sink, dissim_block block,
                         void *scratch) {
    const dissim_pairs *pairs = &plan->pairs;
    workspace w;
    lay_out(&w, plan, block.bottom - block.top, block.right - block.left, scratch);
    if (sink_reduces(sink) || plan->indexes_a) {
        (sink_reduces(sink) ? reduce_block : fill_turned)(&w, sink, block);
        return;
    }
    for (int64_t top = block.top; top < block.bottom; top += 4 * BAND) {
        dissim_block strip = {top, smaller(top + 4 * BAND, block.bottom), block.left, block.right};
        for (int64_t i = top; i < strip.bottom; i++) {
            int64_t from = larger(block.left, sink_first_column(sink, i));
            if (from < block.right)
                fill_line(&w, i, from, block.right,
                          (real *)sink->out +
                              (sink_row(pairs, sink, i) + from * result_parts(pairs)));
        }
        KERNEL(sink_complete)(pairs, sink, strip);
    }
}
