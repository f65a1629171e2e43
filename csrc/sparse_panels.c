/* Blocks of plain sparse rows that would not repay postings: few, or few on one side.
 *
 * Some rows of one side become a panel, with a line of values for each column that any of them
 * holds, and the rows of the other side are read past it. Every product is summed as by
 * `shared_product`, so the values are the pair kernel's own and a search need not verify them.
 */
#include "arena.h"
#include "pair.h"
#include "sink.h"
#include "stored.h"

#define NARROWEST 8
#define WIDEST 32
/* Rows whose products are held at once, and products that are finished together. */
#define STRIP 32
#define FINISHED 128
#define MOST_FEATURES (1 << 22)
/* Clearing this many places in a row takes as long as clearing one by itself. */
#define CLEARED_AT_ONCE 16

typedef struct {
    int width;       /* of a line: a power of two */
    int32_t *places; /* per column: where its line starts. The first line is all zeros */
    void *lines;
} panel;

void KERNEL_F64(panel_products)(const panel *p, const dissim_rows *rows, bool has_floats,
                                int64_t start, int64_t stop, double *products);

#if DISSIM_BITS == 64
INLINE void multiply_as(const panel *p, int width, const dissim_rows *rows, bool has_floats,
                        int64_t start, int64_t stop, double *products) {
    const int32_t *columns = rows->pattern.columns, *places = p->places;
    const void *values = rows->values, *lines = p->lines;
    for (int64_t i = start; i < stop; i++, products += width) {
        vec sums[WIDEST / LANES];
        UNROLL for (int v = 0; v < width / LANES; v++) sums[v] = v_zero();
        for (int64_t at = rows->pattern.starts[i]; at < rows->pattern.starts[i + 1]; at++) {
            const int64_t place = places[columns[at]];
            const vec x =
                v_set(has_floats ? ((const float *)values)[at] : ((const double *)values)[at]);
            UNROLL for (int v = 0; v < width / LANES; v++) {
                const vec y = has_floats ? v_load_floats((const float *)lines + place + v * LANES)
                                         : v_load((const double *)lines + place + v * LANES);
                sums[v] = v_add(sums[v], v_mul(x, y));
            }
        }
        UNROLL for (int v = 0; v < width / LANES; v++) v_store(products + v * LANES, sums[v]);
    }
}

/* In double for both dtypes, so only that build has it. */
void KERNEL(panel_products)(const panel *p, const dissim_rows *rows, bool has_floats, int64_t start,
                            int64_t stop, double *products) {
#define MULTIPLY(width)                                                       \
    (has_floats ? multiply_as(p, width, rows, true, start, stop, products) \
                : multiply_as(p, width, rows, false, start, stop, products))
    if (p->width == NARROWEST) MULTIPLY(NARROWEST);
    else if (p->width == WIDEST) MULTIPLY(WIDEST);
    else MULTIPLY(WIDEST / 2);
}
#endif

INLINE int width_for(int64_t rows) {
    return rows <= NARROWEST ? NARROWEST : rows <= WIDEST / 2 ? WIDEST / 2 : WIDEST;
}

INLINE bool fits_panels(const dissim_rows *rows) { return rows->pattern.longest <= MOST_IN_ORDER; }

/* Whether it is a's rows that become panels, in a block of this size. */
INLINE bool packs_a(const dissim_pairs *pairs, int64_t rows, int64_t cols) {
    return !fits_panels(&pairs->b) || (fits_panels(&pairs->a) && rows < cols);
}

/* About what all the pairs would take through panels; infinite if they cannot. */
double KERNEL(panel_cycles)(const dissim_pairs *pairs) {
    const dissim_rows *few = &pairs->b, *many = &pairs->a;
    if (packs_a(pairs, many->count, few->count)) few = &pairs->a, many = &pairs->b;
    if (pairs->measure != MEASURE_REAL || !is_plainly_sparse(few) || !is_plainly_sparse(many) ||
        !fits_panels(few) || few->width > MOST_FEATURES || !few->count || !many->count)
        return INFINITY;
    const int64_t lanes = round_up(few->count, width_for(few->count));
    const int64_t vectors = larger(lanes * (int64_t)sizeof(double) / (int64_t)sizeof(vec), 2);
    return 500 + 14 * mean_length(few) * (double)few->count +
           1.35 * (double)vectors * (mean_length(many) + 8) * (double)many->count;
}

dissim_limits KERNEL(panel_limits)(const dissim_pairs *pairs) {
    const int64_t most = most_merged(pairs);
    const int64_t few = smaller(smaller(pairs->a.count, pairs->b.count), 8 * WIDEST);
    const int64_t packed = round_up(few + 1, WIDEST), read = round_up(most / (few + 1) + 1, WIDEST);
    return pairs->a.count < pairs->b.count ? (dissim_limits){WIDEST, WIDEST, packed, read}
                                           : (dissim_limits){WIDEST, WIDEST, read, packed};
}

/* With room for either side's rows. */
static int64_t lay_out(panel *p, const dissim_pairs *pairs, void *scratch) {
    arena memory = {scratch, 0};
    int64_t reals = 0;
    for (int side = 0; side < 2; side++) {
        const dissim_rows *rows = side ? &pairs->b : &pairs->a;
        const int64_t most = smaller(rows->count, WIDEST) * rows->pattern.longest;
        if (fits_panels(rows)) reals = larger(reals, (smaller(most, rows->width) + 2) * WIDEST);
    }
    p->places = take(&memory, pairs->a.width, sizeof(int32_t));
    p->lines = take(&memory, reals, sizeof(real));
    return bytes_of(memory);
}

int64_t KERNEL(panel_bytes)(const dissim_pairs *pairs) { return lay_out(&(panel){0}, pairs, NULL); }

static void pack(panel *p, const dissim_rows *rows, int64_t first, int64_t count) {
    const int64_t *starts = rows->pattern.starts + first;
    const int32_t *columns = rows->pattern.columns, width = p->width = width_for(count);
    int32_t *places = p->places, used = width;
    real *lines = p->lines;
    for (int64_t at = starts[0]; at < starts[count]; at++) {
        const int32_t place = places[columns[at]], is_new = -(place == 0);
        places[columns[at]] = place | (used & is_new);
        used += width & is_new;
    }
    memset(lines, 0, (size_t)used * sizeof(real));
    for (int64_t lane = 0; lane < count; lane++)
        for (int64_t at = starts[lane]; at < starts[lane + 1]; at++)
            lines[places[columns[at]] + lane] = ((const real *)rows->values)[at];
}

static void clear_places(panel *p, const dissim_rows *rows, int64_t first, int64_t count) {
    const int64_t *starts = rows->pattern.starts + first;
    for (int64_t at = starts[0]; at < starts[count]; at++)
        p->places[((const int32_t *)rows->pattern.columns)[at]] = 0;
}

/* Of many columns, only those that the block's rows hold are cleared. */
static void clear_for(panel *p, const dissim_pairs *pairs, dissim_block block) {
    const int64_t *in_a = pairs->a.pattern.starts, *in_b = pairs->b.pattern.starts;
    const int64_t entries =
        in_a[block.bottom] - in_a[block.top] + in_b[block.right] - in_b[block.left];
    if (pairs->a.width < CLEARED_AT_ONCE * entries) {
        memset(p->places, 0, (size_t)pairs->a.width * sizeof(int32_t));
        return;
    }
    clear_places(p, &pairs->a, block.top, block.bottom - block.top);
    clear_places(p, &pairs->b, block.left, block.right - block.left);
}

/* Returns whether any of the angles is too narrow for its product. */
INLINE bool finish_as(dissim_form form, const double *products, int64_t count, real *values) {
    int64_t narrow = 0;
    for (int64_t at = 0; at < count; at++) {
        const pair_angle angle = angle_from_cosine(products[at], 0, 0);
        values[at] = angle_value(angle, form), narrow |= is_narrow_angle(angle);
    }
    return narrow;
}

INLINE bool finish(dissim_form form, const double *products, int64_t count, real *values) {
    switch (form) {
    case FORM_SQUARED: return finish_as(FORM_SQUARED, products, count, values);
    case FORM_ROOT: return finish_as(FORM_ROOT, products, count, values);
    case FORM_ABSCOS: return finish_as(FORM_ABSCOS, products, count, values);
    case FORM_COS2: return finish_as(FORM_COS2, products, count, values);
    default: return finish_as(FORM_COS, products, count, values);
    }
}

/* Passes the panel's rows against a strip of the other side's to the sink. */
static void fill_strip(const panel *p, const dissim_pairs *pairs, bool is_turned,
                       const dissim_sink *sink, dissim_block strip) {
    const int64_t start = is_turned ? strip.left : strip.top;
    const int64_t count = (is_turned ? strip.right : strip.bottom) - start, width = p->width;
    _Alignas(CACHE_LINE) double products[STRIP * WIDEST];
    _Alignas(CACHE_LINE) real values[STRIP * WIDEST];
    real *out = sink->out;
    KERNEL_F64(panel_products)(p, is_turned ? &pairs->b : &pairs->a, DISSIM_BITS == 32, start,
                               start + count, products);
    for (int64_t first = 0; first < count * width; first += FINISHED) {
        const int64_t some = smaller(FINISHED, count * width - first);
        if (!finish(pairs->form, products + first, some, values + first)) continue;
        for (int64_t at = first; at < first + some; at++)
            if (is_narrow_angle(angle_from_cosine(products[at], 0, 0)))
                KERNEL(pair)(pairs, strip.top + (is_turned ? at % width : at / width),
                             strip.left + (is_turned ? at / width : at % width), values + at);
    }
    if (is_turned) {
        KERNEL(transpose)(values, width, count, strip.bottom - strip.top,
                          out + (sink_row(pairs, sink, strip.top) + strip.left), sink->stride);
        return;
    }
    for (int64_t i = strip.top; i < strip.bottom; i++) {
        const int64_t from = larger(strip.left, sink_first_column(sink, i));
        if (from >= strip.right) continue;
        const real *line = values + (i - start) * width + (from - strip.left);
        real *to = out + (sink_row(pairs, sink, i) + from);
        if (strip.right - from == WIDEST) memcpy(to, line, WIDEST * sizeof(real));
        else memcpy(to, line, (size_t)(strip.right - from) * sizeof(real));
    }
}

/* For a sink that stores. */
void KERNEL(panel_fill)(const dissim_pairs *pairs, const dissim_sink *sink, dissim_block block,
                        void *scratch) {
    const bool is_triangle = sink_is_triangle(sink);
    const bool is_turned =
        !is_triangle && packs_a(pairs, block.bottom - block.top, block.right - block.left);
    const dissim_rows *packed = is_turned ? &pairs->a : &pairs->b;
    const dissim_block b =
        is_turned ? (dissim_block){block.left, block.right, block.top, block.bottom} : block;
    panel p;
    lay_out(&p, pairs, scratch);
    clear_for(&p, pairs, block);
    for (int64_t left = is_triangle ? larger(b.left, b.top) : b.left; left < b.right;
         left += WIDEST) {
        const int64_t right = smaller(left + WIDEST, b.right);
        const int64_t last = is_triangle ? smaller(b.bottom, right) : b.bottom;
        pack(&p, packed, left, right - left);
        for (int64_t top = b.top; top < last; top += STRIP) {
            const int64_t bottom = smaller(top + STRIP, last);
            fill_strip(&p, pairs, is_turned, sink,
                       is_turned ? (dissim_block){left, right, top, bottom}
                                 : (dissim_block){top, bottom, left, right});
        }
        clear_places(&p, packed, left, right - left);
    }
    KERNEL(sink_complete)(pairs, sink, block);
}
