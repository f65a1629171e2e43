/* The assignment step of k-means: a holds the centres and b the rows.
 *
 * Rows whose margin is spent are gathered and sent through the argmin sink. Where the tiles'
 * two least values are too close to call, the pair kernel decides, so a row's label depends on
 * nothing but the row and the centres.
 */
#include "pair.h"

typedef struct {
    int64_t *chosen;
    real *values, *duals, *traces, *norms, *signs, *least, *second, *winner;
    void *tiles;
} workspace;

/* Divides the scratch memory, if given any; returns the bytes used. */
static int64_t lay_out(workspace *w, const dissim_plan *plan, int64_t batch, void *scratch) {
    int64_t room = round_up(batch + DISSIM_COLUMN_PADDING, LINE_REALS), width = plan->pairs.b.width;
    real **areas[] = {&w->values, &w->duals, &w->traces, &w->norms, &w->signs, &w->least, &w->second, &w->winner};
    int64_t used = room * (int64_t)sizeof(int64_t);
    char *start = scratch ? line_aligned(scratch) : NULL;
    w->chosen = (int64_t *)start;
    for (int area = 0; area < 8; area++) {
        if (start) *areas[area] = (real *)(start + used);
        int64_t per_row = area > 1 ? 1 : area == 0 || plan->pairs.b.duals ? width : 0;
        used += room * per_row * (int64_t)sizeof(real);
    }
    if (start) w->tiles = start + used;
    return used + CACHE_LINE + KERNEL(scratch_bytes)(plan, plan->pairs.a.count, batch);
}

int64_t KERNEL(assign_bytes)(const dissim_plan *plan, int64_t batch) {
    return lay_out(&(workspace){0}, plan, batch, NULL);
}

INLINE void copy_row(real *to, const real *from, int64_t width) {
    int64_t k = 0;
    for (; k + LANES <= width; k += LANES) v_store(to + k, v_load(from + k));
    if (k < width) v_store(to + k, v_load_first(from + k, (int)(width - k)));
}

/* The chosen rows, side by side. */
static dissim_rows gather(const dissim_rows *rows, const workspace *w, int64_t count) {
    int64_t first = w->chosen[0], width = rows->width;
    if (w->chosen[count - 1] - first == count - 1)
        return (dissim_rows){row_of(rows, first), rows->duals ? dual_of(rows, first) : NULL,
                             (const real *)rows->traces + first, count, width, {0}};
    for (int64_t j = 0; j < count; j++) {
        int64_t i = w->chosen[j];
        const real *ahead = row_of(rows, w->chosen[smaller(j + 8, count - 1)]);
        for (int64_t k = 0; k < smaller(width + LINE_REALS - 1, 8 * LINE_REALS); k += LINE_REALS)
            prefetch(ahead + k);
        copy_row(w->values + j * width, row_of(rows, i), width);
        if (rows->duals) copy_row(w->duals + j * width, dual_of(rows, i), width);
        w->traces[j] = trace_of(rows, i);
    }
    return (dissim_rows){w->values, rows->duals ? w->duals : NULL, w->traces, count, width, {0}};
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
                   int64_t count) {
    dissim_plan plan = *whole;
    plan.pairs.b = gather(&whole->pairs.b, w, count);
    plan.b = (dissim_survey){plan.needs_norms ? w->norms : NULL, plan.needs_signs ? w->signs : NULL};
    if (plan.needs_norms || plan.needs_signs) KERNEL(survey)(&plan, &plan.pairs.b, &plan.b, 0, count);
    for (int64_t j = 0; j < round_up(count, TILE_COLS); j++)
        w->least[j] = w->second[j] = INFINITY, w->winner[j] = 0;
    dissim_argmin argmin = {w->least, w->second, w->winner};
    KERNEL(fill)(&plan, &(dissim_sink){.layout = SINK_ARGMIN, .out = &argmin},
                 (dissim_block){0, plan.pairs.a.count, 0, count}, w->tiles);

    const vec shrink = v_set((real)(1 - state->relative)), grow = v_set((real)(1 + state->relative));
    for (int64_t j = 0; j < count; j += LANES) {
        vec near = v_fma(v_sqrt(v_load(w->least + j)), grow, v_set((real)(2 * state->absolute)));
        vec margin = v_sub(v_mul(v_sqrt(v_load(w->second + j)), shrink), near);
        v_store(w->second + j, margin);
        for (uint32_t close = v_not_above(margin, v_zero()); close; close &= close - 1) {
            int64_t c = j + lowest_bit(close);
            if (c < count) w->winner[c] = (real)nearest_by_pairs(&plan.pairs, c);
        }
    }
}

/* Gives rows [start, stop) their nearest centres. Lists those that changed in `moved`, with their
 * old labels in `former`, and returns how many. The plan needs no survey of b. */
int64_t KERNEL(assign)(const dissim_plan *plan, const dissim_assignment *state, int64_t start,
                       int64_t stop, int64_t *moved, int64_t *former, void *scratch) {
    workspace w;
    lay_out(&w, plan, state->batch, scratch);
    int64_t *labels = state->labels, changes = 0;
    double *margins = state->margins;
    const double *losses = state->losses;
    for (int64_t i = start, batch = state->batch; i < stop;) {
        int64_t count = 0;
        for (; i < stop && count < batch; i++) {
            double margin = labels[i] < 0 ? 0 : margins[i] - losses[labels[i]];
            margins[i] = margin;
            w.chosen[count] = i;
            count += !(margin > 0);
        }
        if (count) search(plan, state, &w, count);
        for (int64_t j = 0; j < count; j++) {
            int64_t row = w.chosen[j], label = (int64_t)w.winner[j];
            moved[changes] = row, former[changes] = labels[row];
            changes += label != labels[row];
            labels[row] = label, margins[row] = w.second[j];
        }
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
