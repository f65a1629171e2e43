/* The assignment step of k-means: a holds the centres and b the rows.
 *
 * Rows whose margin is spent are gathered and sent through the argmin sink. Where the tiles'
 * two least values are too close to call, the pair kernel decides, so a row's label depends on
 * nothing but the row and the centres.
 */
#include "pair.h"
#include "stored.h"

typedef struct {
    int64_t *chosen, *upcoming;
    real *values, *duals, *offsets, *traces, *norms, *signs, *least, *second, *winner;
    void *tiles;
} workspace;

/* Divides the scratch memory, if given any; returns the bytes used. */
static int64_t lay_out(workspace *w, const dissim_plan *plan, int64_t batch, void *scratch) {
    const dissim_pairs *pairs = &plan->pairs;
    int64_t room = round_up(batch + DISSIM_COLUMN_PADDING, LINE_REALS);
    int64_t rows = has_sparse_side(pairs) ? 0 : room * pairs->b.width;
    real **areas[] = {&w->values, &w->duals, &w->offsets, &w->traces, &w->norms,
                      &w->signs,  &w->least, &w->second,  &w->winner};
    int64_t sizes[] = {rows, pairs->b.duals ? rows : 0, round_up(pairs->a.count + TILE_ROWS, LINE_REALS)};
    int64_t used = 2 * room * (int64_t)sizeof(int64_t);
    char *start = scratch ? line_aligned(scratch) : NULL;
    for (int area = 0; area < 9; area++) {
        if (start) *areas[area] = (real *)(start + used);
        used += (area < 3 ? sizes[area] : room) * (int64_t)sizeof(real);
    }
    if (start) w->chosen = (int64_t *)start, w->upcoming = w->chosen + room, w->tiles = start + used;
    return used + CACHE_LINE + KERNEL(scratch_bytes)(plan, pairs->a.count, batch);
}

int64_t KERNEL(assign_bytes)(const dissim_plan *plan, int64_t batch) {
    return lay_out(&(workspace){0}, plan, batch, NULL);
}

/* Whether the sink ranks bare products. The norms are then scaled down by the most that rounding
 * can add, so that what it finds are lower bounds, and no pair is redone. */
INLINE bool ranks_products(const dissim_plan *plan) {
    return plan->pairs.measure == MEASURE_EXPECTED && plan->method == METHOD_CENTRED;
}

/* The error of a centred value, as a share of its two norms. */
INLINE double norm_error(const dissim_plan *plan, const dissim_assignment *state) {
    return 1.5 * plan->doubt * state->relative;
}

/* May write a little beyond the row. */
INLINE void copy_row(real *to, const real *from, int64_t width) {
    int64_t k = 0;
    for (; k + LANES <= width; k += LANES) v_store(to + k, v_load(from + k));
    if (k < width) v_store(to + k, v_load_first(from + k, (int)(width - k)));
}

/* Consecutive rows, where they lie. */
static dissim_rows slice_of(dissim_rows rows, int parts, int64_t first, int64_t count) {
    if (rows.pattern.starts) {
        rows.pattern.starts += first;
        if (rows.pattern.fills) rows.pattern.fills += first * parts;
    } else {
        if (rows.duals) rows.duals = dual_of(&rows, first);
        rows.values = row_of(&rows, first);
    }
    rows.traces = (const real *)rows.traces + first, rows.count = count;
    return rows;
}

/* Points the plan's b at the chosen rows, side by side and surveyed. */
static void gather(dissim_plan *plan, const workspace *w, int64_t count) {
    const dissim_rows all = plan->pairs.b, *rows = &all;
    const int64_t first = w->chosen[0], width = rows->width;
    const real *centre = ranks_products(plan) ? plan->centre : NULL;
    plan->b = (dissim_survey){plan->needs_norms ? w->norms : NULL, plan->needs_signs ? w->signs : NULL};
    if (w->chosen[count - 1] - first == count - 1) {
        plan->pairs.b = slice_of(all, parts_of(plan->pairs.measure), first, count);
        centre = NULL;
    } else {
        for (int64_t j = 0; j < count; j++) {
            int64_t i = w->chosen[j];
            prefetch_row(rows, w->chosen[smaller(j + 8, count - 1)]);
            copy_row(w->values + j * width, row_of(rows, i), width);
            if (centre) w->norms[j] = (real)squared_distance(row_of(rows, i), centre, width);
            if (rows->duals) copy_row(w->duals + j * width, dual_of(rows, i), width);
            w->traces[j] = plan->pairs.measure == MEASURE_EXPECTED ? 0 : trace_of(rows, i);
        }
        plan->pairs.b = (dissim_rows){w->values, rows->duals ? w->duals : NULL, w->traces, count, width, {0}};
    }
    if (!centre && (plan->needs_norms || plan->needs_signs))
        KERNEL(survey)(plan, &plan->pairs.b, &plan->b, 0, count);
}

static int64_t nearest_by_pairs(const dissim_pairs *pairs, int64_t j) {
    int64_t nearest = 0;
    real least = INFINITY, value;
    for (int64_t i = 0; i < pairs->a.count; i++) {
        KERNEL(pair)(pairs, i, j, &value);
        if (value < least) least = value, nearest = i;
    }
    return nearest;
}

/* Leaves each chosen row's centre in `winner`, and its margin in `second`. */
static void search(const dissim_plan *whole, const dissim_assignment *state, const workspace *w,
                   int64_t count, int64_t upcoming) {
    dissim_plan plan = *whole;
    gather(&plan, w, count);
    for (int64_t j = 0; j < round_up(count, TILE_COLS); j++)
        w->least[j] = w->second[j] = INFINITY, w->winner[j] = 0;
    for (int64_t j = count; j < round_up(count, LANES); j++) w->norms[j] = 0;
    dissim_argmin argmin = {w->least, w->second, w->winner, ranks_products(&plan) ? w->offsets : NULL,
                            &whole->pairs.b, w->upcoming, w->upcoming + upcoming};
    KERNEL(fill)(&plan, &(dissim_sink){.layout = SINK_ARGMIN, .out = &argmin},
                 (dissim_block){0, plan.pairs.a.count, 0, count}, w->tiles);

    const double error = argmin.offsets ? norm_error(&plan, state) : 0;
    const vec shrink = v_set((real)(1 - state->relative)), two = v_set(2);
    const vec grow = v_set((real)(1 + state->relative + 4 * error));
    for (int64_t j = 0; j < count; j += LANES) {
        vec least = v_load(w->least + j), second = v_load(w->second + j);
        if (argmin.offsets) {
            /* The winner's norm is at most twice the row's plus twice their value. */
            vec norm = v_load(w->norms + j);
            least = v_fma(two, least, v_mul(norm, v_set((real)(1 + 5 * error))));
            second = v_fma(two, second, v_mul(norm, v_set((real)(1 - error))));
        }
        /* The root of a negative bound is NaN, which promises nothing. */
        vec near = v_fma(v_sqrt(least), grow, v_set((real)(2 * state->absolute)));
        vec margin = v_sub(v_mul(v_sqrt(second), shrink), near);
        v_store(w->second + j, margin);
        for (uint32_t close = v_not_above(margin, v_zero()); close; close &= close - 1) {
            int64_t c = j + lowest_bit(close);
            if (c < count) w->winner[c] = (real)nearest_by_pairs(&plan.pairs, c);
        }
    }
}

/* Charges the rows from *next on with their losses, until a batch of them have no margin left. */
static int64_t choose(const dissim_assignment *state, bool takes_all, int64_t *next, int64_t stop,
                      int64_t *chosen) {
    const int64_t *labels = state->labels, batch = state->batch;
    const double *losses = state->losses;
    double *margins = state->margins;
    int64_t count = 0, i = *next;
    for (; i < stop && count < batch; i++) {
        double margin = labels[i] < 0 || takes_all ? 0 : margins[i] - losses[labels[i]];
        margins[i] = margin;
        chosen[count] = i;
        count += !(margin > 0);
    }
    *next = i;
    return count;
}

/* Gives rows [start, stop) their nearest centres. Lists those that changed in `moved`, with their
 * old labels in `former`, and returns how many. The plan needs no survey of b, and expected
 * distances no traces. */
int64_t KERNEL(assign)(const dissim_plan *plan, const dissim_assignment *state, int64_t start,
                       int64_t stop, int64_t *moved, int64_t *former, void *scratch) {
    workspace w = {0};
    lay_out(&w, plan, state->batch, scratch);
    if (ranks_products(plan)) {
        const real *norms = plan->a.norms, half = (real)((1 - norm_error(plan, state)) / 2);
        for (int64_t i = 0; i < plan->pairs.a.count + TILE_ROWS; i++)
            w.offsets[i] = i < plan->pairs.a.count ? half * norms[i] : INFINITY;
    }
    int64_t *labels = state->labels, changes = 0;
    double *margins = state->margins;
    /* Sparse rows cannot be gathered, and are too near right angles to have margins. */
    const bool is_sparse = has_sparse_side(&plan->pairs);
    for (int64_t count = choose(state, is_sparse, &start, stop, w.chosen); count;) {
        int64_t upcoming = choose(state, is_sparse, &start, stop, w.upcoming), *done = w.chosen;
        search(plan, state, &w, count, is_sparse ? 0 : upcoming);
        for (int64_t j = 0; j < count; j++) {
            int64_t row = done[j], label = (int64_t)w.winner[j];
            moved[changes] = row, former[changes] = labels[row];
            changes += label != labels[row];
            labels[row] = label, margins[row] = w.second[j];
        }
        w.chosen = w.upcoming, w.upcoming = done, count = upcoming;
    }
    return changes;
}

/* The pair kernel's value between row j of b and row labels[j] of a, unless that is negative. */
void KERNEL(labelled_values)(const dissim_pairs *pairs, const int64_t *labels, int64_t start,
                             int64_t stop, double *out) {
    for (int64_t j = start; j < stop; j++) {
        if (labels[j] < 0) continue;
        real value;
        KERNEL(pair)(pairs, labels[j], j, &value);
        out[j] = value;
    }
}
