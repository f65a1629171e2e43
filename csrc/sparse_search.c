/* The search through the postings of the base.
 *
 * A query adds up its products with the base, rarest column first, and stops once its remaining
 * columns, its tail, could add too little to matter. A row is a candidate if its partial sum plus
 * the product of the two tails' lengths reaches the least cosine still wanted, the floor.
 */
#include "sparse_bounds.h"

/* Rows searched at a time, so that their sums stay in the cache. */
#define SPAN 65536
/* A query that may stop early starts with this many. */
#define FIRST_SPAN 1024
/* Rows that share a tag of the forest. */
#define GROUP 1024
/* The share of a query's cost that goes to finding its first neighbours. */
#define SEED_SHARE 0.25
/* How many candidates ahead their rows are fetched. */
#define AHEAD 4

static int64_t lay_out(searcher *s, dissim_collector *c, const dissim_postings *index,
                       void *scratch) {
    const dissim_pairs *pairs = &c->pairs;
    arena memory = {scratch, 0};
    s->c = c, s->index = index, s->parts = parts_of(pairs->measure);
    s->ignores_sign = pairs->form != FORM_COS;
    const int64_t terms = longest_of(&pairs->a, s->parts) + 2, span = smaller(index->count, SPAN);
    s->slack = sparse_slack(pairs), s->verify_cycles = merge_cycles(pairs);
    for (s->mask = 255; s->mask < smaller(64 * terms, 32767);) s->mask = 2 * s->mask + 1;

    s->sums.re = take(&memory, span + LANES, sizeof(real));
    s->sums.im = s->parts == 2 ? take(&memory, span + LANES, sizeof(real)) : NULL;
    s->magnitudes = take(&memory, s->mask + 1, sizeof(float));
    if (scratch) memset(s->sums.re, 0, (size_t)memory.used);
    s->sums.touched = take(&memory, span + 1, sizeof(int32_t));
    s->candidates = take(&memory, span + 1, sizeof(entry));
    s->best = take(&memory, smaller(c->k, span), sizeof(entry));
    s->terms = take(&memory, terms, sizeof(term)), s->unsorted = take(&memory, terms, sizeof(term));
    s->tails = take(&memory, terms, sizeof(double)),
    s->cycles = take(&memory, terms, sizeof(double));
    return bytes_of(memory);
}

INLINE void update_floor(searcher *s) { s->floor = floor_of(s->c, s->i, s->slack) - s->error; }

/* Orders the query's terms from the rarest column to the commonest. */
static void begin_query(searcher *s, int64_t i) {
    s->i = i;
    s->count = KERNEL(terms_of)(s->index, &s->c->pairs.a, s->parts, i, s->unsorted, &s->size);
    s->error = error_of(&s->c->pairs, s->index, s->slack, s->count, s->size);
    int64_t places[DISSIM_LEVELS] = {0};
    for (int64_t t = 0; t < s->count; t++) places[s->unsorted[t].column.level]++;
    for (int64_t level = DISSIM_LEVELS - 1, before = 0; level >= 0; level--)
        before += places[level], places[level] = before - places[level];
    for (int64_t t = 0; t < s->count; t++)
        s->terms[places[s->unsorted[t].column.level]++] = s->unsorted[t];

    const double per_posting = 2 / (double)s->index->count;
    double squares = s->tails[s->count] = s->cycles[s->count] = 0;
    for (int64_t t = s->count - 1; t >= 0; t--) {
        const term *x = s->terms + t;
        squares += (double)x->re * x->re + (double)x->im * x->im;
        s->tails[t] = sqrt(squares);
        s->cycles[t] = s->cycles[t + 1] +
                       (is_run(s->index, x->column) ? 1.5 / LANES : x->column.count * per_posting);
    }
}

INLINE void add_until(searcher *s, int64_t stop) {
    /* Each list is about to be searched for the span's first row, which lies near here. */
    const double share = (double)s->sums.left / (double)s->index->count;
    for (const term *t = s->terms + s->added; t < s->terms + smaller(stop, s->added + 16); t++) {
        if (is_run(s->index, t->column)) break;
        int64_t at = (int64_t)(share * t->column.count);
        prefetch(s->index->rows + t->column.start + at);
        prefetch(s->index->rows + t->column.start + t->column.count / 2);
        prefetch((const real *)s->index->values + t->column.start * s->parts + at);
    }
    KERNEL(multiply)(s->index, s->terms + s->added, stop - s->added, &s->sums);
    s->added = stop;
}

INLINE void fetch_row(const searcher *s, int64_t at) {
    const stored_row row = stored_of(&s->c->pairs.b, s->parts, s->sums.left + at);
    for (int64_t k = 0; row.columns && k < smaller(row.count, 4 * LINE_REALS) + LINE_REALS / 2;
         k += LINE_REALS)
        prefetch(row.duals + k), prefetch((const int32_t *)row.columns + k);
}

INLINE void offer_at(searcher *s, int64_t at) {
    if (isnan(s->sums.re[at])) return;
    s->sums.re[at] = NAN;
    if (offer(s->c, s->i, s->sums.left + at, 0)) update_floor(s);
}

/* The k highest scores so far: a heap with the lowest on top, which a newcomer must beat. */
typedef struct {
    int64_t count, k;
    real cut;
} leaders;

NOINLINE void enter(searcher *s, leaders *heap, entry next) {
    if (!is_eligible(s->c, s->i, s->sums.left + next.row)) return;
    entry *best = s->best;
    int64_t at = 0;
    if (heap->count < heap->k) {
        for (at = heap->count++; at && next.key < best[(at - 1) / 2].key; at = (at - 1) / 2)
            best[at] = best[(at - 1) / 2];
    } else {
        for (int64_t child = 1; child < heap->k; at = child, child = 2 * at + 1) {
            child += child + 1 < heap->k && best[child + 1].key < best[child].key;
            if (next.key <= best[child].key) break;
            best[at] = best[child];
        }
    }
    best[at] = next;
    if (heap->count == heap->k) heap->cut = best[0].key;
}

/* Offers the rows with the highest scores above a cut, to raise the floor before the others are
 * looked at. They are taken from the candidates, or from the whole span if there are none. */
static void offer_best(searcher *s, double cut, int64_t candidates) {
    leaders heap = {0, smaller(s->c->k, span_of(s)), (real)cut};
    uint32_t lanes = 0;
    if (candidates) {
        for (int64_t t = 0; t < candidates; t++)
            if (s->candidates[t].key > heap.cut) enter(s, &heap, s->candidates[t]);
    } else if (s->sums.touched_room >= 0 && cut >= 0) {
        for (int64_t t = 0; t < s->sums.touched_count; t++) {
            entry next = {score_at(s, s->sums.touched[t]), s->sums.touched[t]};
            if (next.key > heap.cut) enter(s, &heap, next);
        }
    } else {
        s->sums.touched_room = -1;
        for (int64_t at = 0; (at = next_above(s, false, 0, heap.cut, at, &lanes)) < span_of(s);
             at += LANES)
            for (; lanes; lanes &= lanes - 1) {
                entry next = {score_at(s, at + lowest_bit(lanes)), (int32_t)at + lowest_bit(lanes)};
                if (next.key > heap.cut) enter(s, &heap, next);
            }
    }
    for (int64_t t = 0; t < smaller(heap.count, 4 * AHEAD); t++)
        fetch_row(s, s->best[heap.count - 1 - t].row);
    for (int64_t t = heap.count - 1; t >= 0; t--) offer_at(s, s->best[t].row);
}

static void offer_candidates(searcher *s, int64_t found) {
    const dissim_pairs *pairs = &s->c->pairs;
    const real tail = (real)s->tails[s->added];
    const float *tails = row_tails(s);
    const bool refines = tail > 0 && pairs->a.pattern.starts && pairs->b.pattern.starts;
    int64_t kept = 0;
    for (int64_t t = 0; t < found; t++) {
        const int64_t at = s->candidates[t].row;
        s->candidates[kept] = s->candidates[t];
        kept += score_at(s, at) + tail * tails[at] > s->floor;
    }
    for (int64_t t = 0; t < smaller(kept, AHEAD); t++) fetch_row(s, s->candidates[t].row);
    for (int64_t t = 0; t < kept; t++) {
        if (t + AHEAD < kept) fetch_row(s, s->candidates[t + AHEAD].row);
        const int64_t at = s->candidates[t].row, j = s->sums.left + at;
        const real score = score_at(s, at);
        if (!(score + tail * tails[at] > s->floor) || !is_eligible(s->c, s->i, j)) continue;
        if (score > s->floor || !refines || product_of_magnitudes(s, j) > s->floor) offer_at(s, at);
    }
}

/* Whether every row that shares no column with the query is at a cosine of exactly 0. */
INLINE bool strangers_tie(const searcher *s) {
    const dissim_pairs *pairs = &s->c->pairs;
    return s->size == 0 || !(pairs->a.duals || pairs->a.pattern.fills || pairs->b.pattern.fills);
}

INLINE void settle(searcher *s, int64_t at) {
    if (score_at(s, at) > s->floor) offer_at(s, at);
    s->sums.re[at] = NAN;
}

/* No bound can discard a tie, but ties go to the lower row: of the rows that share no column with
 * the query, only the first k can be among its nearest. */
static void offer_with_ties(searcher *s) {
    const int64_t left = s->sums.left, span = span_of(s);
    for (const term *t = s->terms; t < s->terms + s->count; t++)
        if (is_run(s->index, t->column)) {
            const real *run = (const real *)s->index->runs + t->column.start * s->parts + left;
            for (int64_t at = 0; at < span; at++)
                if (run[at] != 0 || run[at + (s->parts - 1) * s->index->count] != 0) settle(s, at);
        } else {
            list_part list = part_of(s->index, t->column, s->parts, left, s->sums.right);
            for (int64_t at = 0; at < list.count; at++) settle(s, list.rows[at] - left);
        }
    const dissim_form form = s->c->pairs.form;
    const real key = key_of(form, angle_value((pair_angle){1, 0, 0}, form));
    int64_t wanted = s->c->goal == GOAL_NEAREST ? s->c->k : span;
    for (int64_t at = 0; at < span && wanted && key <= limit_of(s->c, s->i); at++)
        if (!isnan(s->sums.re[at]) && is_eligible(s->c, s->i, left + at))
            offer(s->c, s->i, left + at, 0), wanted--;
}

static void clear_sums(searcher *s) {
    real *areas[] = {s->sums.re, s->sums.im};
    for (int part = 0; part < s->parts; part++)
        if (s->sums.touched_room < 0)
            memset(areas[part], 0, (size_t)round_up(span_of(s), LANES) * sizeof(real));
        else
            for (int64_t t = 0; t < s->sums.touched_count; t++) areas[part][s->sums.touched[t]] = 0;
}

/* Finds some near rows from the rarest columns, which are cheap and say the most. */
static void seed(searcher *s) {
    const double span = (double)span_of(s), k = (double)s->c->k, all = s->cycles[0] * span;
    const double budget = fmax(SEED_SHARE * all, 8 * k);
    int64_t stop = 0;
    while (stop < s->count && all - s->cycles[stop] * span < budget) stop++;
    if (s->cycles[stop] * span < k * s->verify_cycles) return;
    add_until(s, stop);
    offer_best(s, 0, 0);
}

static void search_span(searcher *s) {
    const bool is_nearest = s->c->goal == GOAL_NEAREST;
    const double span = (double)span_of(s);
    s->added = s->sums.touched_count = 0;
    s->sums.touched_room = smaller(span_of(s), span_of(s) / LANES + 16);
    if (is_nearest && s->floor <= 0) seed(s);

    /* Columns are added until a typical row's tail brings well under the floor. The lower the
     * floor, the more rows come near it by chance, and the wider the margin that pays. */
    const double allowed = s->floor > 0 ? s->floor * (0.5 + 0.35 * s->floor) : -1;
    int64_t stop = s->added, found = 0;
    while (stop < s->count &&
           s->tails[stop] * s->index->typical_tails[tier_from(s, stop)] > allowed)
        stop++;
    if (stop < s->count) {
        add_until(s, stop);
        /* Beyond so many candidates, the remaining columns cost less than they do. */
        int64_t most = (int64_t)((s->cycles[stop] + 1.0 / LANES) * span / (s->verify_cycles / 4)) +
                       s->c->k * is_nearest;
        found = gather(s, most);
        if (found > most) stop = s->count;
    }
    if (stop == s->count) {
        add_until(s, stop);
        if (is_nearest && s->floor <= 0) offer_best(s, strangers_tie(s) ? 0 : s->floor, 0);
        if (s->floor <= 0 && strangers_tie(s)) {
            offer_with_ties(s);
            clear_sums(s);
            return;
        }
        found = gather(s, INT64_MAX);
    }
    if (is_nearest && found > 2) offer_best(s, -INFINITY, found);
    offer_candidates(s, found);
    clear_sums(s);
}

/* The first row from `left` on whose group is not all in the query's tree already. */
static int64_t first_unjoined(const dissim_collector *c, int64_t i, int64_t left) {
    for (const int64_t count = c->pairs.b.count; c->parents && left < count;) {
        int64_t group = left / GROUP, first = group * GROUP;
        int32_t root =
            common_root(c->parents, c->tags + group, NULL, first, smaller(GROUP, count - first));
        if (root != root_of(c->parents, own_row(c, i))) break;
        left = first + GROUP;
    }
    return left;
}

int64_t KERNEL(probe_bytes)(dissim_collector *c, const dissim_postings *index) {
    return lay_out(&(searcher){0}, c, index, NULL);
}

/* Searches the postings of the base for queries from `start`, until `stop` or until about `budget`
 * cycles are spent. Returns the next query. */
int64_t KERNEL(probe)(dissim_collector *c, const dissim_postings *index, int64_t start,
                      int64_t stop, double budget, void *scratch) {
    searcher s = {0};
    lay_out(&s, c, index, scratch);
    const int64_t verified = c->tally.verified;
    int64_t i = start;
    for (; i < stop && (double)(c->tally.verified - verified) * s.verify_cycles < budget; i++) {
        begin_query(&s, i);
        budget -= (s.cycles[0] + 0.5) * (double)index->count;
        int64_t left = c->both_ways ? i + 1 : 0, span = c->goal == GOAL_ENOUGH ? FIRST_SPAN : SPAN;
        if (!(s.error < 1)) { /* rows whose offsets dwarf them, under extreme weights */
            for (int64_t j = left; j < index->count; j++) offer(c, i, j, 0);
            continue;
        }
        while ((left = first_unjoined(c, i, left)) < index->count) {
            update_floor(&s);
            if (s.floor == INFINITY) break;
            s.sums.left = left, s.sums.right = left = smaller(left + span, index->count);
            search_span(&s);
            span = SPAN;
        }
        if (s.has_magnitudes) set_magnitudes(&s, false);
    }
    return i;
}
