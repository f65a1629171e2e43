#include "window.h"

#include "batch.h"
#include "layout.h"
#include "unit.h"

#define MOST_ROWS 2048

/* Means in C order are a collection's rows as they lie. */
INLINE bool is_in_place(const dissim_intake *intake) {
    return !intake->geometry.parts && is_c_ordered(&intake->array);
}

int64_t KERNEL(window_rows)(const dissim_plan *plan) {
    const dissim_array *array = &plan->stream->array;
    int64_t rows = smaller(piece_rows(array, array->width), MOST_ROWS);
    if (plan->method == METHOD_PAIRWISE)
        return is_in_place(plan->stream) ? round_up(rows, 6 * GRID) : rows; /* for whole grids */
    /* Each window packs the other side again, and should fill its last tile. */
    int64_t other = plan->streams_a ? plan->pairs.b.count : plan->pairs.a.count;
    return round_up(larger(rows, 4 * other), TILE_ROWS * TILE_COLS / 2);
}

INLINE int64_t copied_reals(const dissim_intake *intake, int64_t rows) {
    return is_in_place(intake) ? 0 : round_up(rows * intake->array.width, LINE_REALS);
}

/* The scratch memory for windows on up to this many rows of the streamed side. */
int64_t KERNEL(window_bytes)(const dissim_plan *plan, int64_t rows) {
    const dissim_intake *intake = plan->stream;
    if (!intake) return 0;
    rows = smaller(rows, KERNEL(window_rows)(plan));
    int64_t reals = copied_reals(intake, rows) + 4 * round_up(rows, LINE_REALS);
    int64_t doubles = intake->geometry.parts ? intake->array.width + UNIT_PADDING : 0;
    return reals * (int64_t)sizeof(real) + doubles * (int64_t)sizeof(double) + CACHE_LINE;
}

static void narrow(const dissim_plan *plan, dissim_rows *rows, dissim_survey *survey, int64_t first,
                   int64_t count) {
    *rows = slice_of(*rows, parts_of(plan->pairs.measure), first, count);
    if (survey->norms) survey->norms = (real *)survey->norms + first;
    if (survey->signs)
        survey->signs = (real *)survey->signs + first * parts_of(plan->pairs.measure);
}

static bool take_in(const dissim_plan *plan, dissim_rows *rows, dissim_survey *survey,
                    int64_t first, int64_t count, void *scratch) {
    const dissim_intake *intake = plan->stream;
    const int64_t padded = round_up(count, LINE_REALS);
    real *values = line_aligned(scratch), *traces = values + copied_reals(intake, count);
    memset(traces, 0, (size_t)count * sizeof(real));
    if (intake->geometry.parts) {
        double *row = (double *)(traces + 4 * padded);
        if (KERNEL(take)(intake, first, first + count, values, traces, row) >= 0) return false;
    } else if (!is_in_place(intake)) {
        const dissim_block block = {first, first + count, 0, rows->width};
        KERNEL(lay_rows)(&intake->array, block, values);
    }
    rows->values = is_in_place(intake) ? array_at(&intake->array, first, 0) : values;
    rows->traces = traces, rows->count = count;
    survey->norms = plan->needs_norms ? traces + padded : NULL;
    survey->signs = plan->needs_signs ? traces + 2 * padded : NULL;
    if (plan->needs_norms || plan->needs_signs) KERNEL(survey)(plan, rows, survey, 0, count);
    return true;
}

bool KERNEL(open_window)(const dissim_plan *plan, dissim_block block, void *scratch,
                         dissim_plan *window) {
    const int64_t rows = block.bottom - block.top, cols = block.right - block.left;
    dissim_pairs *pairs = &window->pairs;
    *window = *plan;
    window->stream = NULL, pairs->is_self = false;
    if (!plan->stream || !plan->streams_a) narrow(plan, &pairs->a, &window->a, block.top, rows);
    if (!plan->stream || plan->streams_a) narrow(plan, &pairs->b, &window->b, block.left, cols);
    if (!plan->stream) return true;
    window->is_unchecked = !plan->stream->geometry.parts;
    return plan->streams_a ? take_in(plan, &pairs->a, &window->a, block.top, rows, scratch)
                           : take_in(plan, &pairs->b, &window->b, block.left, cols, scratch);
}

bool KERNEL(is_window_finite)(const dissim_plan *window, const real *values, int64_t step) {
    if (!window->is_unchecked) return true;
    const dissim_rows *rows = window->streams_a ? &window->pairs.a : &window->pairs.b;
    int is_finite = true;
    for (int64_t i = 0; i < rows->count; i++) is_finite &= fabs(values[i * step]) <= REAL_MOST;
    return is_finite || KERNEL(first_nonfinite)(rows->values, rows->count * rows->width) < 0;
}

/* `fill`, for a plan with a stream and a plain matrix as the sink. The scratch memory has
 * window_bytes and then scratch_bytes. */
bool KERNEL(fill_streamed)(const dissim_plan *plan, const dissim_sink *sink, dissim_block block,
                           void *scratch) {
    int64_t *from = plan->streams_a ? &block.top : &block.left;
    int64_t *to = plan->streams_a ? &block.bottom : &block.right;
    char *tiles = (char *)scratch + KERNEL(window_bytes)(plan, *to - *from);
    for (int64_t stop = *to; *from < stop; *from = *to) {
        *to = *from + smaller(KERNEL(window_rows)(plan), stop - *from);
        dissim_plan window;
        if (!KERNEL(open_window)(plan, block, scratch, &window)) return false;
        int64_t corner = (block.top - sink->first_row) * sink->stride +
                         block.left * result_parts(&plan->pairs);
        dissim_sink part = {SINK_MATRIX, (real *)sink->out + corner, 0, sink->stride};
        KERNEL(fill)(&window, &part, whole_of(&window.pairs), tiles);
        if (!KERNEL(is_window_finite)(&window, part.out, plan->streams_a ? part.stride : 1))
            return false;
    }
    return true;
}

/* `paired`, for a pairwise plan with a stream. */
bool KERNEL(pair_streamed)(const dissim_plan *plan, int64_t start, int64_t stop, void *out,
                           void *scratch) {
    for (int64_t top = start, bottom; top < stop; top = bottom) {
        bottom = top + smaller(KERNEL(window_rows)(plan), stop - top);
        dissim_plan window;
        if (!KERNEL(open_window)(plan, (dissim_block){top, bottom, top, bottom}, scratch, &window))
            return false;
        real *values = (real *)out + top * result_parts(&plan->pairs);
        KERNEL(paired)(&window.pairs, 0, bottom - top, values);
        if (!KERNEL(is_window_finite)(&window, values, 1)) return false;
    }
    return true;
}
