/* The search that needs no preparing: compute blocks of the matrix, and verify the pairs whose
 * value, less the matrix's tolerance, is within a limit. */
#include "first_nearest.h"
#include "window.h"

#define MOST_ROWS 192
#define MOST_GROUPS 2048

typedef struct {
    dissim_collector *collector;
    dissim_plan window;
    dissim_block block; /* where the window lies */
    bool is_exact;      /* the values are the pair kernel's own */
    real *keys, *col_limits, *least;
    int64_t stride;
    int waiting, batch;
    kept_pair candidates[MOST_LISTED]; /* numbered within the window */
} sieve;

/* The largest key that the tiles can give a pair whose own key is at most `limit`, or the other
 * way round. docs/search.md proves it, under Tiles. */
INLINE real loosened(const sieve *s, double limit) {
    const dissim_pairs *pairs = &s->window.pairs;
    if (s->is_exact && s->collector->goal == GOAL_NEAREST) return (real)limit;
    if (!(fabs(limit) < REAL_MOST / 2)) return limit < 0 ? -INFINITY : INFINITY;
    if (s->is_exact) return (real)limit; /* rounding never moves it past a key */
    if (is_similarity(pairs->form)) return (real)(limit + 3 * TOLERANCE);
    bool is_root = pairs->form == FORM_ROOT;
    if (is_root && limit > sqrt(REAL_MOST / 2)) return INFINITY;
    const double sine2 = is_root ? limit * limit : limit;
    if (s->window.method == METHOD_PRODUCT && sine2 > 0.5) {
        const double rounding = 12 * ROUNDOFF, cosine = sqrt(at_least_zero(1 - sine2) + rounding);
        const double raised = sine2 + 4 * s->window.error * cosine + 2 * rounding;
        return (real)(is_root ? sqrt(raised) : raised);
    }
    if (pairs->measure == MEASURE_COMPLEX)
        limit += 32 * ROUNDOFF * (is_root ? 1 : 2 * sqrt(limit) + 32 * ROUNDOFF);
    return (real)(limit * (1 + 3 * TOLERANCE) +
                  (is_root ? sqrt(UNDERFLOW_GUARD) : UNDERFLOW_GUARD));
}

INLINE int64_t count_within(const real *x, int64_t count, real limit) {
    vec total = v_zero();
    for (int64_t at = 0; at < count; at += LANES)
        total = v_add(total, v_if_less(v_set(limit), v_load(x + at), v_zero(), v_set(1)));
    return (int64_t)v_sum(total);
}

INLINE real below(real x) { return x - (real)fabs(x) * (real)(2 * ROUNDOFF) - REAL_LEAST; }

/* A limit with at least k of the keys within it, and few more. Dealt into groups, the least keys
 * of k groups are k keys, and bisection finds a limit around about that many. */
INLINE real limit_around(const sieve *s, const real *keys, int64_t count, int64_t k) {
    const int64_t padded = round_up(count, LANES);
    if (k == 1 && count <= LANES) {
        real least = keys[0];
        for (int64_t at = 1; at < count; at++) least = keys[at] < least ? keys[at] : least;
        return least;
    }
    const int64_t groups =
        k == 1 ? LANES : smaller(smaller(round_up(3 * k, LANES), MOST_GROUPS), padded);
    vec lows = v_set(INFINITY), highs = v_set(-INFINITY);
    for (int64_t g = 0; g < groups; g += LANES) {
        vec least = v_load(keys + g);
        for (int64_t at = g + groups; at < padded; at += groups)
            least = v_min(least, v_load(keys + at));
        v_store(s->least + g, least);
        lows = v_min(lows, least);
        highs = v_max(highs, v_if_less(least, v_set(INFINITY), least, highs));
    }
    real lanes[2][LANES], low = INFINITY, high = -INFINITY;
    v_store(lanes[0], lows), v_store(lanes[1], highs);
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        low = lanes[0][lane] < low ? lanes[0][lane] : low;
        high = lanes[1][lane] > high ? lanes[1][lane] : high;
    }
    if (k == 1) return low;
    if (count_within(s->least, groups, high) < k) return INFINITY;
    /* Sparse rows with no column in common tie for the last places, which no bisection parts. */
    if (s->window.has_panels && count_within(s->least, groups, below(high)) < k) return high;
    for (int round = 0; round < 64; round++) {
        real middle = low / 2 + high / 2;
        if (!(low < middle && middle < high)) break;
        int64_t within = count_within(s->least, groups, middle);
        if (within >= k && within <= k + k / 8) return middle;
        *(within < k ? &low : &high) = middle;
    }
    return high;
}

/* Returns whether a limit may have fallen. */
INLINE bool take_in(sieve *s, kept_pair pair) {
    const int32_t j = (int32_t)s->block.left + pair.j;
    if (!collect(s->collector, (int32_t)s->block.top + pair.i, j, pair.key)) return false;
    if (s->col_limits) s->col_limits[pair.j] = loosened(s, limit_of(s->collector, j));
    return true;
}

static void offer_waiting(sieve *s) {
    dissim_collector *c = s->collector;
    if (!s->is_exact) KERNEL(verify)(&s->window.pairs, s->candidates, s->waiting, 0);
    c->tally.verified += s->waiting;
    for (int at = 0; at < s->waiting; at++) take_in(s, s->candidates[at]);
    s->waiting = 0;
}

INLINE void sift_row(sieve *s, int64_t row) {
    dissim_collector *c = s->collector;
    const int64_t i = s->block.top + row, count = s->block.right - s->block.left;
    const int64_t first = c->both_ways ? larger(i + 1 - s->block.left, 0) : 0;
    const real *keys = s->keys + row * s->stride;
    double wanted = limit_of(c, i);
    if (first >= count || (wanted == -INFINITY && !s->col_limits)) return;
    real limit = loosened(s, wanted);
    if (c->goal == GOAL_NEAREST && !c->parents && count > c->k + 1) {
        /* Worth it only while more than about k keys are within the row's own limit. */
        int64_t k = c->k + (own_row(c, i) >= 0);
        if (wanted == INFINITY || count_within(keys, count, limit) > 2 * k + 4) {
            real tighter = loosened(s, loosened(s, limit_around(s, keys, count, k)));
            limit = tighter < limit ? tighter : limit;
        }
    }
    c->tally.bounded += count - first;
    if (s->is_exact && c->goal == GOAL_NEAREST && !c->parents && !c->both_ways &&
        has_no_nearest(c, i) && choose_nearest(c, i, s->block.left, keys, count, limit))
        return;
    const bool keeps_no_values = c->goal == GOAL_ENOUGH || c->goal == GOAL_LINK;
    for (int64_t at = first - first % 32; at < count; at += 32) {
        uint32_t bits = 0;
        for (int v = 0; v < 32 && at + v < count; v += LANES) {
            vec limits =
                s->col_limits ? v_max(v_set(limit), v_load(s->col_limits + at + v)) : v_set(limit);
            bits |= v_not_above(v_load(keys + at + v), limits) << v;
        }
        for (; bits; bits &= bits - 1) {
            int64_t col = at + lowest_bit(bits);
            if (col < first || col >= count || !is_eligible(c, i, s->block.left + col)) continue;
            const kept_pair pair = {(int32_t)row, (int32_t)col, keys[col]};
            /* Those goals need the pair kernel only for close calls. */
            if (keeps_no_values && loosened(s, pair.key) <= c->limit) {
                if (!take_in(s, pair)) continue;
            } else {
                s->candidates[s->waiting++] = pair;
                if (s->waiting < s->batch) continue;
                offer_waiting(s);
            }
            real latest = loosened(s, limit_of(c, i));
            limit = latest < limit ? latest : limit;
        }
    }
}

/* Returns false if a streamed row is refused. */
static bool sift_window(sieve *s, void *tiles) {
    const dissim_pairs *pairs = &s->window.pairs;
    const int64_t rows = pairs->a.count, cols = pairs->b.count;
    s->stride = round_up(cols, LANES);
    for (int64_t row = 0; row < rows; row++)
        v_store(s->keys + (row + 1) * s->stride - LANES,
                v_set(is_similarity(pairs->form) ? -INFINITY : INFINITY));
    KERNEL(fill)(&s->window, &(dissim_sink){SINK_MATRIX, s->keys, 0, s->stride}, whole_of(pairs),
                 tiles);
    if (!KERNEL(is_window_finite)(&s->window, s->keys, s->window.streams_a ? s->stride : 1))
        return false;
    if (is_similarity(pairs->form))
        for (int64_t at = 0; at < rows * s->stride; at++) s->keys[at] = -s->keys[at];
    if (s->col_limits)
        for (int64_t col = 0; col < s->stride; col++)
            s->col_limits[col] =
                col < cols ? loosened(s, limit_of(s->collector, s->block.left + col)) : 0;
    for (int64_t row = 0; row < rows; row++) sift_row(s, row);
    offer_waiting(s);
    return true;
}

/* The size of a window. Short rows want their values to stay in the second-level cache, and long
 * ones to be packed as seldom as can be. */
static dissim_block window_size(const dissim_plan *plan, int64_t rows, int64_t cols) {
    const bool is_short = plan->pairs.a.width * (int64_t)sizeof(real) <= 128;
    const int64_t room = (is_short ? 192 : 1536) * 1024 / (int64_t)sizeof(real);
    const bool reads_b_once = plan->stream && !plan->streams_a;
    const int64_t least_rows = is_short && !reads_b_once ? MOST_ROWS / 8 : MOST_ROWS;
    rows = smaller(rows, larger(least_rows, room / 8 / round_up(cols + 1, LANES)));
    cols = smaller(cols, round_up(room / larger(rows, 8), 32));
    if (plan->stream && plan->streams_a) rows = smaller(rows, KERNEL(window_rows)(plan));
    if (reads_b_once) cols = smaller(cols, KERNEL(window_rows)(plan));
    return (dissim_block){0, rows, 0, cols};
}

INLINE int64_t reals_for(dissim_block size) {
    return (size.bottom + 2) * round_up(size.right, LINE_REALS);
}

INLINE int64_t stream_bytes(const dissim_plan *plan, dissim_block size) {
    return KERNEL(window_bytes)(plan, plan->streams_a ? size.bottom : size.right);
}

int64_t KERNEL(sift_bytes)(const dissim_plan *plan, int64_t rows, int64_t cols) {
    dissim_block size = window_size(plan, rows, cols);
    return CACHE_LINE + reals_for(size) * (int64_t)sizeof(real) + stream_bytes(plan, size) +
           KERNEL(scratch_bytes)(plan, size.bottom, size.right);
}

/* Searches a block of dense rows. Returns false if a streamed row is refused. */
bool KERNEL(sift)(dissim_collector *c, const dissim_plan *plan, dissim_block block, void *scratch) {
    const dissim_block size = window_size(plan, block.bottom - block.top, block.right - block.left);
    const int64_t line = round_up(size.right, LINE_REALS);
    sieve s;
    s.collector = c, s.is_exact = plan->method == METHOD_PAIRWISE, s.waiting = 0;
    /* Limits tighten only between batches, but long rows are read once for each. */
    s.batch = plan->pairs.a.width < RUN_REALS ? PAIR_BATCH : MOST_LISTED;
    s.least = line_aligned(scratch), s.keys = s.least + 2 * line;
    const bool limits_fall = c->goal == GOAL_NEAREST || c->goal == GOAL_ENOUGH;
    s.col_limits = c->both_ways && limits_fall ? s.least + line : NULL;
    char *streamed = (char *)(s.least + reals_for(size));
    for (int64_t top = block.top; top < block.bottom; top += size.bottom) {
        int64_t left = c->both_ways ? larger(block.left, top) : block.left;
        for (; left < block.right; left += size.right) {
            s.block = (dissim_block){top, smaller(top + size.bottom, block.bottom), left,
                                     smaller(left + size.right, block.right)};
            if (!KERNEL(open_window)(plan, s.block, streamed, &s.window) ||
                !sift_window(&s, streamed + stream_bytes(plan, size)))
                return false;
        }
    }
    return true;
}
