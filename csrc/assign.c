/* The assignment step of k-means. Rows whose margin is spent are gathered in batches. Those that
 * the screen does not decide go through the argmin sink, and the closest calls to the pair kernel.
 */
#include "assign.h"

/* Batches that skip the screen after it failed on most of one. */
#define PAUSE 16
/* Fewer rows than this do not repay packing the centres. */
#define FEWEST_FOR_TILES 3

typedef struct {
    int64_t *chosen, *upcoming;
    real *values, *duals, *traces, *signs;
    ranking ranks;
    void *inner; /* for the tiles, the screen or the table */
} workspace;

/* Divides the scratch memory, if given any; returns the bytes used. */
static int64_t lay_out(workspace *w, const dissim_plan *plan, const dissim_assignment *state,
                       void *scratch) {
    const dissim_pairs *pairs = &plan->pairs;
    const int64_t room = state->batch + DISSIM_COLUMN_PADDING;
    const int64_t values = has_sparse_side(pairs) ? 0 : state->batch * pairs->b.width;
    arena memory = {scratch, 0};
    int64_t inner = KERNEL(scratch_bytes)(plan, pairs->a.count, state->batch);
    w->chosen = take(&memory, room, sizeof(int64_t));
    w->upcoming = take(&memory, room, sizeof(int64_t));
    w->values = take(&memory, values + LANES, sizeof(real));
    w->duals = pairs->b.duals ? take(&memory, values + LANES, sizeof(real)) : NULL;
    real **areas[] = {&w->traces,      &w->signs,        &w->ranks.norms,
                      &w->ranks.least, &w->ranks.second, &w->ranks.winner};
    for (int area = 0; area < 6; area++)
        *areas[area] = take(&memory, room, sizeof(real));
    if (state->shortcut == SHORTCUT_SCREEN)
        inner = larger(inner, KERNEL(screen_batch_bytes)(pairs, state->batch));
    if (state->shortcut == SHORTCUT_TABLE) inner = (pairs->a.count + LANES) * (int64_t)sizeof(real);
    w->inner = take(&memory, inner, 1);
    return memory.used + CACHE_LINE;
}

int64_t KERNEL(assign_bytes)(const dissim_plan *plan, const dissim_assignment *state) {
    return lay_out(&(workspace){0}, plan, state, NULL);
}

/* Fills `prepared` for the shortcut, unless it is NULL; returns the bytes that it needs. */
int64_t KERNEL(prepare_centres)(const dissim_pairs *pairs, const dissim_assignment *state) {
    if (state->shortcut == SHORTCUT_SCREEN) return KERNEL(screen_centres)(pairs, state->prepared);
    return state->shortcut == SHORTCUT_TABLE ? KERNEL(tabulate_centres)(pairs, state->prepared) : 0;
}

/* May write a little beyond the row. */
INLINE void copy_row(real *to, const real *from, int64_t width) {
    int64_t k = 0;
    for (; k + LANES <= width; k += LANES) v_store(to + k, v_load(from + k));
    if (k < width) v_store(to + k, v_load_first(from + k, (int)(width - k)));
}

/* Points the plan's b at the batch's rows, side by side and surveyed. */
static void gather(dissim_plan *plan, const workspace *w, const batch *rows) {
    const dissim_rows all = plan->pairs.b;
    const int64_t first = rows->rows[0], count = rows->count, width = all.width;
    if (rows->rows[count - 1] - first == count - 1) {
        plan->pairs.b = slice_of(all, parts_of(plan->pairs.measure), first, count);
    } else {
        for (int64_t j = 0; j < count; j++) {
            int64_t i = rows->rows[j];
            prefetch_row(&all, rows->rows[smaller(j + 8, count - 1)]);
            copy_row(w->values + j * width, row_of(&all, i), width);
            if (all.duals) copy_row(w->duals + j * width, dual_of(&all, i), width);
            w->traces[j] = plan->pairs.measure == MEASURE_EXPECTED ? 0 : trace_of(&all, i);
        }
        plan->pairs.b = (dissim_rows){w->values, w->duals, w->traces, count, width, {0}};
    }
    plan->b.norms = plan->needs_norms ? w->ranks.norms : NULL;
    plan->b.signs = plan->needs_signs ? w->signs : NULL;
    if (plan->b.norms || plan->b.signs) KERNEL(survey)(plan, &plan->pairs.b, &plan->b, 0, count);
}

/* From a row's two least squared values. */
INLINE vec margin_of(const dissim_assignment *state, vec least, vec second) {
    const vec down = v_set((real)(1 - state->relative)), up = v_set((real)(1 + state->relative));
    const vec near = v_fma(v_sqrt(least), up, v_set((real)(2 * state->absolute)));
    return v_sub(v_mul(v_sqrt(second), down), near);
}

/* Labels each row from the centres x rows matrix of squared values, or with -1 if the call is too
 * close for their errors. Returns how many are. */
int64_t KERNEL(clear_winners)(const dissim_assignment *state, const void *values, int64_t centres,
                              int64_t rows) {
    int64_t doubtful = 0;
    for (int64_t j = 0; j < rows; j += LANES) {
        vec least = v_set(INFINITY), second = least, winner = v_zero();
        for (int64_t i = 0; i < centres; i++) {
            const vec value = v_load_upto((const real *)values + i * rows + j, rows - j);
            winner = v_if_less(value, least, v_set((real)i), winner);
            second = v_min(second, v_max(least, value)), least = v_min(least, value);
        }
        real found[LANES];
        v_store(found, v_if_less(v_zero(), margin_of(state, least, second), winner, v_set(-1)));
        for (int64_t lane = 0; lane < smaller(LANES, rows - j); lane++)
            state->labels[j + lane] = (int64_t)found[lane], doubtful += found[lane] < 0;
    }
    return doubtful;
}

static void assign_batch(const dissim_plan *whole, const dissim_assignment *state,
                         const workspace *w, const batch *rows, move_list *moves) {
    dissim_plan plan = *whole;
    const ranking *r = &w->ranks;
    gather(&plan, w, rows);
    rank_by_tiles(&plan, r, NULL, &whole->pairs.b, rows, w->inner);

    for (int64_t j = 0; j < rows->count; j += LANES) {
        vec margin = margin_of(state, v_load(r->least + j), v_load(r->second + j));
        v_store(r->second + j, margin);
        for (uint32_t close = v_not_above(margin, v_zero()); close; close &= close - 1) {
            int64_t c = j + lowest_bit(close);
            if (c < rows->count) r->winner[c] = (real)nearest_by_pairs(&plan.pairs, c);
        }
    }
    move_list kept = *moves;
    for (int64_t j = 0; j < rows->count; j++)
        relabel(state, &kept, rows->rows[j], (int64_t)r->winner[j], r->second[j]);
    *moves = kept;
}

/* Charges the rows from *next on with their losses, until a batch of them have no margin left. */
static int64_t choose(const dissim_assignment *state, int64_t *next, int64_t stop,
                      int64_t *chosen) {
    const int64_t *labels = state->labels, most = state->batch;
    const double *losses = state->losses;
    double *margins = state->margins;
    int64_t count = 0, i = *next;
    for (; i < stop && count < most; i++) {
        double margin = losses ? margins[i] - losses[labels[i]] : 0;
        margins[i] = margin;
        chosen[count] = i;
        count += !(margin > 0);
    }
    *next = i;
    return count;
}

/* The hardware keeps up with short rows that lie close together. */
INLINE bool is_worth_fetching(const dissim_pairs *pairs, const int64_t *rows, int64_t count) {
    const bool are_close = rows[count - 1] - rows[0] < 2 * count;
    return !has_sparse_side(pairs) && !(are_close && pairs->b.width <= 2 * LINE_REALS);
}

/* Gives rows [start, stop) their nearest centres. Lists those that changed in `moved`, with their
 * old labels in `former`, and returns how many. The plan needs no survey of b, and expected
 * distances no traces. Sparse rows cannot be gathered, so they must come without losses. */
int64_t KERNEL(assign)(const dissim_plan *plan, const dissim_assignment *state, int64_t start,
                       int64_t stop, int64_t *moved, int64_t *former, void *scratch) {
    const dissim_pairs *pairs = &plan->pairs;
    move_list moves = {moved, former, 0};
    workspace w;
    lay_out(&w, plan, state, scratch);
    if (state->shortcut == SHORTCUT_TABLE) {
        KERNEL(assign_sparse)(pairs, state, start, stop, &moves, w.inner);
        return moves.count;
    }
    int64_t pause = 0;
    for (int64_t count = choose(state, &start, stop, w.chosen); count;) {
        const int64_t upcoming = choose(state, &start, stop, w.upcoming);
        batch rows = {w.chosen, count, w.upcoming, w.upcoming};
        if (upcoming && is_worth_fetching(pairs, w.upcoming, upcoming)) rows.end += upcoming;
        if (state->shortcut == SHORTCUT_SCREEN && --pause < 0) {
            rows.count = KERNEL(screen_batch)(pairs, state, &rows, &moves, w.inner);
            rows.end = rows.upcoming, pause = 2 * rows.count > count ? PAUSE : 0;
        }
        if (rows.count == count || rows.count >= FEWEST_FOR_TILES)
            assign_batch(plan, state, &w, &rows, &moves);
        else
            for (int64_t *row = rows.rows; row < rows.rows + rows.count; row++)
                relabel(state, &moves, *row, nearest_by_pairs(pairs, *row), 0);
        w.chosen = w.upcoming, w.upcoming = rows.rows, count = upcoming;
    }
    return moves.count;
}
