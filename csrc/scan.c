/* The loops around the screen: a batch of queries against slabs of the base, with each pair that
 * survives offered at once, so that the thresholds keep rising. */
#include "arena.h"
#include "collect.h"
#include "screen.h"

#define SLAB_BYTES (192 * 1024)
#define WIDEST_SLAB 2048
#define LONGEST_PAUSE 512
#define MOST_WAITING 32

typedef struct {
    dissim_collector *collector;
    const dissim_frame *frame;
    const dissim_sketch *queries, *base;
    int lines_per_row, options;
    double slack;
    int64_t count;           /* of queries that still want anything */
    int32_t *rows;           /* those queries */
    uint32_t *full, *projected; /* their codes */
    float *col_near, *col_far;
} scanner;

/* With x and y the embedded rows, a wanted pair has |x|^2 + |y|^2 - 2 x.y + trace <= reach. Two
 * directions' chords add up to 4, so a pair that is near the opposite has at least 4 - reach. */
INLINE screen_threshold threshold_of(const scanner *s, int64_t i) {
    const dissim_frame *frame = s->frame;
    double reach = reach_of(s->collector, i, s->slack), norm = s->queries->norms[i];
    if (reach == INFINITY || norm < 0) return (screen_threshold){-FARTHEST, -FARTHEST};
    if (reach < 0) return (screen_threshold){FARTHEST, FARTHEST};
    double squared_scale = frame->scale * frame->scale,
           chord = reach + trace_of(&s->collector->pairs.a, i);
    double room =
        frame->centre ? (reach - frame->least_trace) * frame->scale * frame->scale : chord;
    double near = (norm * (1 - SCREEN_SLACK) - room - SCREEN_SLACK * fabs(room)) / 2 - 1 / FARTHEST;
    double far = ((4 * (1 - 4 * SCREEN_SLACK) - chord) * squared_scale - norm) / 2;
    return (screen_threshold){(float)fmin(fmax(near, -FARTHEST), FARTHEST),
                              (float)fmin(fmax(far, -FARTHEST), FARTHEST)};
}

INLINE void set_column_threshold(const scanner *s, int64_t first, int64_t j) {
    screen_threshold threshold = threshold_of(s, j);
    s->col_near[j - first] = threshold.near, s->col_far[j - first] = threshold.far;
}

/* Rewrites the queries' codes as the screen broadcasts them. */
static void unpack(const scanner *s, const dissim_codes *codes, int64_t features, uint32_t *to) {
    int64_t pairs = pairs_in(features), lines = s->count * s->lines_per_row;
    for (int64_t line = 0; line < lines; line++) {
        int64_t source =
            (int64_t)s->rows[line / s->lines_per_row] * s->lines_per_row + line % s->lines_per_row;
        const int8_t *from = codes_of(codes, features, source);
        for (int64_t done = 0; done < pairs; done += RUN_PAIRS) {
            from += 2 * SCREEN_COLS; /* the run's start value */
            for (int64_t pair = smaller(RUN_PAIRS, pairs - done); pair > 0;
                 pair--, from += 2 * SCREEN_COLS) {
                uint16_t both;
                memcpy(&both, from, 2);
                /* With their sign bits flipped, both bytes are raised by 128 and neither borrows.
                 */
                if (BYTE_OFFSET) both = (uint16_t)((both ^ 0x8080) - (128 - BYTE_OFFSET) * 0x0101);
                *to++ = both * 0x10001u;
            }
        }
    }
    memset(to, 0, (size_t)((round_up(lines, SCREEN_ROWS) - lines) * pairs) * sizeof *to);
}

static screen_strip strip_of(const scanner *s, int64_t top, int rows, bool is_projected) {
    const dissim_codes *codes = is_projected ? &s->queries->projected : &s->queries->full;
    int64_t features = is_projected ? s->frame->rank : s->frame->width;
    screen_strip strip = {
        .options = s->options,
        .lines = rows * s->lines_per_row,
        .features = features,
        .left =
            (is_projected ? s->projected : s->full) + top * s->lines_per_row * pairs_in(features),
        .right = is_projected ? &s->base->projected : &s->base->full,
        .col_offsets = s->base->offsets,
        .col_near = s->col_near,
        .col_far = s->col_far,
    };
    for (int r = 0; r < rows; r++) {
        int64_t i = s->rows[top + r], line = i * s->lines_per_row;
        for (int part = 0; part < s->lines_per_row; part++)
            strip.steps[r * s->lines_per_row + part] =
                codes->steps[line + part] * (float)(1 << run_shift(features));
        strip.errors[r] = s->lines_per_row == 1
                              ? codes->errors[line]
                              : hypotf(codes->errors[line], codes->errors[line + 1]);
        strip.offsets[r] = s->base->offsets[s->options & SCREEN_BOTH_WAYS ? i : 0];
        strip.thresholds[r] = threshold_of(s, i);
    }
    return strip;
}

/* Whether query i is in one tree of the forest with all of the panel's rows. */
INLINE bool is_joined_to_panel(const dissim_collector *c, int64_t i, int64_t column) {
    int64_t first = column - column % DISSIM_PANEL;
    return common_root(c->parents, c->tags + first / DISSIM_PANEL, NULL, first,
                       smaller(DISSIM_PANEL, c->pairs.b.count - first)) ==
           root_of(c->parents, own_row(c, i));
}

/* Pairs that passed the screen, waiting while their rows are fetched. */
typedef struct {
    int count;
    kept_pair pairs[MOST_WAITING];
    int strip_rows[MOST_WAITING];
} survivors;

static void offer_survivors(const scanner *s, screen_strip *strip, survivors *waiting) {
    uint64_t changed = KERNEL(offer_many)(s->collector, waiting->pairs, waiting->count, 0);
    uint32_t updated = 0;
    for (uint32_t bits = (uint32_t)changed; bits; bits &= bits - 1) {
        int at = lowest_bit(bits), r = waiting->strip_rows[at];
        if (!(updated >> r & 1)) strip->thresholds[r] = threshold_of(s, waiting->pairs[at].i);
        updated |= 1u << r;
        if (s->options & SCREEN_BOTH_WAYS)
            set_column_threshold(s, strip->first, waiting->pairs[at].j);
    }
    waiting->count = 0;
}

INLINE void add_survivors(const scanner *s, screen_strip *strip, survivors *waiting, int r,
                          int32_t i, int64_t column, uint64_t mask) {
    const dissim_collector *c = s->collector;
    if (c->parents && is_joined_to_panel(c, i, column)) return;
    for (int half = 0; half < SCREEN_COLS; half += 32)
        for (uint32_t bits = (uint32_t)(mask >> half); bits; bits &= bits - 1) {
            int64_t j = column + half + lowest_bit(bits);
            if (j >= strip->stop || (c->both_ways && j <= i) || !is_eligible(c, i, j)) continue;
            prefetch_row(&c->pairs.b, j);
            waiting->pairs[waiting->count] = (kept_pair){i, (int32_t)j, 0};
            waiting->strip_rows[waiting->count++] = r;
            if (waiting->count == MOST_WAITING) offer_survivors(s, strip, waiting);
        }
}

/* Where the projection costs more in verifying than it saves, leaves it for longer each time. */
static void weigh_projection(const scanner *s, bool was_projected, int64_t pairs,
                             int64_t verified) {
    dissim_collector *c = s->collector;
    double share = (double)verified / (double)pairs, width = (double)s->frame->width;
    if (!was_projected) {
        c->full_share += (share - c->full_share) / 4;
        return;
    }
    c->tally.projected += pairs;
    bool has_lost =
        (share - c->full_share) * (100 + width / 2) > (width - (double)s->frame->rank) / 50;
    c->next_pause = has_lost ? smaller(2 * c->next_pause + 1, LONGEST_PAUSE) : c->next_pause / 2;
    c->pause = has_lost ? c->next_pause / 2 : 0;
    c->full_share *= 0.99;
}

static void scan_strip(const scanner *s, int64_t top, int rows, int64_t left, int64_t right) {
    dissim_collector *c = s->collector;
    int64_t column = left, pairs = 0, verified = c->tally.verified;
    if (c->both_ways) column = larger(left, s->rows[top] - s->rows[top] % SCREEN_COLS);
    for (int r = 0; r < rows; r++)
        pairs += larger(right - (c->both_ways ? larger(left, s->rows[top + r] + 1) : left), 0);
    if (!pairs) return;
    bool is_projected = s->frame->rank && c->pause-- <= 0;
    screen_strip strip = strip_of(s, top, rows, is_projected);
    strip.first = left, strip.stop = right;

    uint64_t masks[SCREEN_ROWS];
    survivors waiting;
    waiting.count = 0;
    for (; (column = KERNEL_F32(screen)(&strip, column, masks)) < right; column += SCREEN_COLS) {
        uint32_t hit = 0;
        for (int r = 0; r < rows; r++) hit |= (uint32_t)(masks[r] != 0) << r;
        for (; hit; hit &= hit - 1) {
            int r = lowest_bit(hit);
            add_survivors(s, &strip, &waiting, r, s->rows[top + r], column, masks[r]);
        }
    }
    offer_survivors(s, &strip, &waiting);
    c->tally.bounded += pairs;
    weigh_projection(s, is_projected, pairs, c->tally.verified - verified);
}

/* Divides the scratch memory, if given any; returns the bytes used. */
static int64_t lay_out(scanner *s, int64_t rows, void *scratch) {
    int64_t lines = round_up(rows * (s->frame->measure == MEASURE_COMPLEX ? 2 : 1), SCREEN_ROWS);
    int64_t full = lines * pairs_in(s->frame->width), projected = lines * pairs_in(s->frame->rank);
    arena memory = {scratch, 0};
    s->col_near = take(&memory, WIDEST_SLAB, sizeof(float));
    s->col_far = take(&memory, WIDEST_SLAB, sizeof(float));
    s->full = take(&memory, full, sizeof(uint32_t));
    s->projected = take(&memory, projected, sizeof(uint32_t));
    s->rows = take(&memory, rows, sizeof(int32_t));
    return bytes_of(memory);
}

int64_t KERNEL(scan_scratch_bytes)(const dissim_frame *frame, int64_t rows) {
    return lay_out(&(scanner){.frame = frame}, rows, NULL);
}

/* A step that visits each of `count` slabs once, in a scattered order. Scanning sorted rows from
 * one end would find every next row nearer than the last, and so verify them all. */
static int64_t scattering_step(int64_t count) {
    for (int64_t step = count * 5 / 8 + 1;; step++) {
        int64_t a = count, b = step;
        for (int64_t rest; b; a = b, b = rest) rest = a % b;
        if (a == 1) return step;
    }
}

/* Searches a block whose left edge is a multiple of DISSIM_PANEL. */
void KERNEL(scan)(dissim_collector *c, const dissim_frame *frame, const dissim_sketch *queries,
                  const dissim_sketch *base, dissim_block block, void *scratch) {
    scanner s = {c, frame, queries, base, .lines_per_row = 1, .slack = pair_slack(frame->width)};
    if (frame->measure == MEASURE_COMPLEX)
        s.options = SCREEN_COMPLEX, s.lines_per_row = 2;
    else if (frame->measure == MEASURE_REAL && (c->pairs.form != FORM_COS || frame->aligns))
        s.options = SCREEN_FAR_SIDE;
    if (c->both_ways && c->goal == GOAL_NEAREST) s.options |= SCREEN_BOTH_WAYS;
    lay_out(&s, block.bottom - block.top, scratch);
    for (int64_t i = block.top; i < block.bottom; i++)
        if (limit_of(c, i) > -INFINITY) s.rows[s.count++] = (int32_t)i;
    if (!s.count || block.left >= block.right) return;
    unpack(&s, &queries->full, frame->width, s.full);
    if (frame->rank) unpack(&s, &queries->projected, frame->rank, s.projected);

    int64_t slab = smaller(round_up(SLAB_BYTES / frame->width + 1, DISSIM_PANEL), WIDEST_SLAB);
    int64_t slabs = (block.right - block.left + slab - 1) / slab, step = scattering_step(slabs);
    int strip_rows = SCREEN_ROWS / s.lines_per_row;
    for (int64_t turn = 0; turn < slabs; turn++) {
        int64_t left = block.left + turn * step % slabs * slab,
                right = smaller(left + slab, block.right);
        if (s.options & SCREEN_BOTH_WAYS) {
            for (int64_t j = left; j < right; j++) set_column_threshold(&s, left, j);
            for (int64_t j = right; j % SCREEN_COLS; j++)
                s.col_near[j - left] = s.col_far[j - left] = FARTHEST;
        }
        for (int64_t top = 0; top < s.count; top += strip_rows)
            scan_strip(&s, top, (int)smaller(strip_rows, s.count - top), left, right);
    }
}
