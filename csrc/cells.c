/* Moments of samples without weights, scale or omission, read where they lie in any layout.
 *
 * A cell is one feature of one object. The cells of a patch are summed about their pivots for up to
 * PERIOD rows, with the vectors along whichever axis is densest in memory. */
#include "box.h"
#include "strip.h"

#define CELLS 1024       /* in a patch, whose sums stay in the first-level cache */
#define SHORTEST 128     /* line of objects, which must be worth a trip to memory */
#define ROWS_TOGETHER 16 /* summed in registers */

typedef struct {
    const sample *x;
    dissim_box box; /* its steps are those of the arrays below */
    int axis;
    bool is_joined;  /* the features of all its objects are evenly spaced, and so one line */
    bool has_pivots; /* otherwise they are to be its first row */
    double pivots[CELLS], sums[CELLS], squares[CELLS];
} patch;

INLINE void add_strip(patch *p, int64_t at, strip *s, run rows, bool is_first, int64_t ahead) {
    double *pivots = p->pivots + at, *sums = p->sums + at, *squares = p->squares + at;
    UNROLL for (int v = 0; v < s->vecs; v++) {
        int64_t k = s->k + v * LANES, n = lanes_of(s, v);
        if (is_first && !p->has_pivots)
            v_store(pivots + k, s->pivots[v] = v_features(s, rows.x, k, n));
        else s->pivots[v] = v_load_upto(pivots + k, n);
    }
    sum_strip(NULL, s, rows, NULL, ahead);
    UNROLL for (int v = 0; v < s->vecs; v++) {
        int64_t k = s->k + v * LANES;
        v_store(sums + k, is_first ? s->sums[v] : v_add(v_load(sums + k), s->sums[v]));
        v_store(squares + k, is_first ? s->squares[v] : v_add(v_load(squares + k), s->squares[v]));
    }
}

/* Sums `count` cells from `at` on, which are `spacing` apart. The next line is `next` values on. */
INLINE void sum_line(patch *p, int64_t at, run all, int64_t count, bool is_spaced, int64_t spacing,
                     int64_t next) {
    for (int64_t i = 0; i < all.rows; i += ROWS_TOGETHER) {
        run rows = part_of(all, i, smaller(all.rows - i, ROWS_TOGETHER));
        int64_t ahead = i + rows.rows < all.rows ? rows.rows * all.stride : next - i * all.stride;
        ahead = ahead * (int64_t)sizeof(sample) | 1; /* never STREAM */
        for (int64_t k = 0; k < count; k += STRIP)
            WITH_STRIP(k, smaller(count - k, STRIP), s.is_spaced = is_spaced; s.spacing = spacing;
                       add_strip(p, at, &s, rows, i == 0, ahead))
    }
}

/* Sums one cell, with its rows across the lanes. */
INLINE void sum_cell(patch *p, int64_t at, run all, bool is_spaced, int64_t next) {
    if (!p->has_pivots) p->pivots[at] = all.x[0];
    strip s = {.vecs = 1, .last = LANES, .is_spaced = is_spaced, .spacing = all.stride};
    s.pivots[0] = v_set(p->pivots[at]);
    run whole = {.x = all.x, .rows = all.rows / LANES};
    whole.stride = LANES * (is_spaced ? all.stride : 1);
    sum_strip(NULL, &s, whole, NULL, next * (int64_t)sizeof(sample) | 1);
    double sum = v_sum(s.sums[0]), squares = v_sum(s.squares[0]);
    for (int64_t i = whole.rows * LANES; i < all.rows; i++) {
        double gap = all.x[i * all.stride] - p->pivots[at];
        sum += gap, squares += gap * gap;
    }
    p->sums[at] = sum, p->squares[at] = squares;
}

NOINLINE void sum_cell_by_cell(patch *p) {
    const dissim_box box = p->box;
    int64_t rows = box.sizes[ROWS], stride = box.strides[ROWS];
    int64_t nearest = box.sizes[FEATURES] > 1 ? box.strides[FEATURES] : box.strides[OBJECTS];
    int64_t next = magnitude(nearest) > PERIOD * magnitude(stride) ? PERIOD * stride
                   : nearest * (1 + PERIOD / larger(magnitude(nearest), 1));
    if (box.sizes[OBJECTS] * box.sizes[FEATURES] == 1) next = 2 * PERIOD * stride;
    for (int64_t i = 0; i < box.sizes[OBJECTS]; i++)
        for (int64_t k = 0; k < box.sizes[FEATURES]; k++) {
            const sample *x = p->x + i * box.strides[OBJECTS] + k * box.strides[FEATURES];
            run all = {.x = x, .rows = rows, .stride = stride};
            if (stride == 1) sum_cell(p, i * box.steps[OBJECTS] + k, all, false, next);
            else sum_cell(p, i * box.steps[OBJECTS] + k, all, true, next);
        }
}

NOINLINE void sum_line_by_line(patch *p) {
    const dissim_box box = p->box;
    int other = OBJECTS + FEATURES - p->axis;
    int64_t count = box.sizes[p->axis], spacing = box.strides[p->axis], lines = box.sizes[other];
    if (p->is_joined) count *= lines, lines = 1;
    /* A line of a few rows is over too soon to fetch the next, so it fetches its own sequel. */
    bool is_brief = p->axis == OBJECTS && box.sizes[ROWS] <= ROWS_TOGETHER / 2;
    int64_t next = lines > 1 && !is_brief ? box.strides[other] : count * spacing;
    for (int64_t j = 0; j < lines; j++) {
        run all = {.x = p->x + j * box.strides[other], .rows = box.sizes[ROWS]};
        all.stride = box.strides[ROWS];
        if (spacing == 1) sum_line(p, j * box.steps[other], all, count, false, 1, next);
        else sum_line(p, j * box.steps[other], all, count, true, spacing, next);
    }
}

INLINE void sum_patch(patch *p) {
    if (p->axis == ROWS) sum_cell_by_cell(p);
    else sum_line_by_line(p);
}

/* Chooses the axis and the steps; returns the box of the largest patch. */
INLINE dissim_box plan(patch *p, const dissim_samples *samples, int64_t width) {
    dissim_box box = {{samples->objects, smaller(samples->rows, PERIOD), width},
                      {samples->object_stride, samples->row_stride, samples->feature_stride},
                      {0, 0, 1}};
    p->axis = line_axis(&box);
    p->is_joined = p->axis != ROWS && width > 1 && width <= CELLS / 2 &&
                   samples->object_stride == width * samples->feature_stride;
    if (p->is_joined) p->axis = FEATURES;
    if (p->axis == OBJECTS) {
        int64_t longest = larger(CELLS / width / STRIP * STRIP, SHORTEST);
        box.sizes[OBJECTS] = smaller(samples->objects, longest);
        box.steps[OBJECTS] = 1, box.steps[FEATURES] = round_up(box.sizes[OBJECTS], LANES);
        box.sizes[FEATURES] = smaller(width, CELLS / box.steps[FEATURES]);
    } else {
        box.sizes[FEATURES] = smaller(width, CELLS);
        bool is_padded = p->axis == FEATURES && !p->is_joined;
        box.steps[OBJECTS] = round_up(box.sizes[FEATURES], is_padded ? LANES : 1);
        box.sizes[OBJECTS] = smaller(samples->objects, CELLS / box.steps[OBJECTS]);
    }
    return box;
}

/* Moves the patch to start at this object, row and feature. */
INLINE void move(patch *p, const dissim_box *largest, const dissim_samples *samples, int64_t width,
                 int64_t object, int64_t row, int64_t feature) {
    int64_t starts[3] = {object, row, feature}, ends[3] = {samples->objects, samples->rows, width};
    p->box = *largest, p->x = samples->values;
    UNROLL for (int axis = 0; axis < 3; axis++) {
        p->box.sizes[axis] = smaller(largest->sizes[axis], ends[axis] - starts[axis]);
        p->x += starts[axis] * largest->strides[axis];
    }
}

/* Writes the patch's means from `first` on, and adds each object's share of its spread. */
INLINE void finish_patch(const patch *p, const dissim_summary *how, const dissim_moments *out,
                         int64_t first, int64_t feature, double *spreads) {
    const dissim_box box = p->box;
    int along = p->axis == OBJECTS ? OBJECTS : FEATURES, other = OBJECTS + FEATURES - along;
    vec rows = v_set((double)box.sizes[ROWS]);
    for (int64_t j = 0; j < box.sizes[other]; j++) {
        vec total = v_zero();
        for (int64_t k = 0; k < box.sizes[along]; k += LANES) {
            int64_t at = j * box.steps[other] + k, n = box.sizes[along] - k;
            vec sum = v_load_upto(p->sums + at, n), step = v_div(sum, rows);
            vec mean = v_add(v_load_upto(p->pivots + at, n), step);
            vec spread = v_fnma(sum, step, v_load_upto(p->squares + at, n));
            if (along == FEATURES) {
                vec poison = store_mean(how, out, first + j, feature + k, n, mean);
                total = v_add(total, v_add(spread, poison));
                continue;
            }
            double lanes[LANES];
            v_store(lanes, mean);
            v_store(spreads + k, v_add(v_load(spreads + k), spread));
            int64_t cell = (first + k) * how->width + feature + j;
            UNROLL for (int i = 0; i < LANES; i++) {
                if (i >= n) break;
                double poison = store_value(out, cell + i * how->width, lanes[i]);
                if (out->is_float) spreads[k + i] += poison; /* a double cannot overflow alone */
            }
        }
        if (along == FEATURES) spreads[j] += v_sum(total);
    }
}

INLINE int64_t summarise_cells(int64_t width, const dissim_samples *samples,
                               const dissim_moments out) {
    const dissim_summary how = {.width = width};
    patch p;
    p.has_pivots = false;
    dissim_box largest = plan(&p, samples, width);
    double spreads[CELLS];
    for (int64_t first = 0; first < samples->objects; first += largest.sizes[OBJECTS]) {
        memset(spreads, 0, round_up(largest.sizes[OBJECTS], LANES) * sizeof(double));
        int64_t count = smaller(largest.sizes[OBJECTS], samples->objects - first);
        for (int64_t k = 0; k < width; k += largest.sizes[FEATURES]) {
            move(&p, &largest, samples, width, first, 0, k);
            sum_patch(&p);
            finish_patch(&p, &how, &out, first, k, spreads);
        }
        for (int64_t i = 0; i < count; i += LANES)
            v_store(spreads + i, v_div(v_load(spreads + i), v_set((double)samples->rows)));
        for (int64_t i = 0; i < count; i++)
            if (!store_trace(&out, first + i, spreads[i], samples->rows)) return first + i;
    }
    return -1;
}

/* Writes the moments of objects that have 1 to PERIOD rows, and some features.
 * Returns the first object that is not finite, or -1. */
int64_t KERNEL(summarise_cells)(const dissim_summary *how, const dissim_samples *samples,
                                const dissim_moments *out) {
    dissim_moments wide = {out->means, out->traces, out->counts, false};
    return out->is_float ? summarise_cells(how->width, samples, *out)
                         : summarise_cells(how->width, samples, wide);
}

/* Adds the patch, which starts at this feature, to its objects' records. */
INLINE void add_patch(patch *p, record *records, int64_t width, int64_t feature) {
    const dissim_box box = p->box;
    for (int64_t i = 0; i < box.sizes[OBJECTS]; i++) {
        record *r = record_at(records, i, width);
        double *pivot = pivot_of(r) + feature, *sum = sum_of(r, width) + feature;
        for (int64_t k = 0; k < box.sizes[FEATURES]; k++) {
            if (r->unit == 0)
                pivot[k] = p->x[i * box.strides[OBJECTS] + k * box.strides[FEATURES]], sum[k] = 0;
            p->pivots[i * box.steps[OBJECTS] + k * box.steps[FEATURES]] = pivot[k];
        }
    }
    sum_patch(p);
    for (int64_t i = 0; i < box.sizes[OBJECTS]; i++) {
        record *r = record_at(records, i, width);
        double *sum = sum_of(r, width) + feature, share = r->unit ? 1 / r->unit : 1, squares = 0;
        for (int64_t k = 0; k < box.sizes[FEATURES]; k++) {
            int64_t at = i * box.steps[OBJECTS] + k * box.steps[FEATURES];
            sum[k] += share * p->sums[at], squares += p->squares[at];
        }
        r->squares += share * squares;
    }
}

/* Adds each object's rows to its record, which has no samples with weights. There are features. */
void KERNEL(add_cells)(const dissim_summary *how, const dissim_samples *samples, record *records) {
    int64_t width = how->width;
    patch p;
    p.has_pivots = true;
    dissim_box largest = plan(&p, samples, width);
    for (int64_t first = 0; first < samples->objects; first += largest.sizes[OBJECTS])
        for (int64_t row = 0; row < samples->rows; row += PERIOD) {
            for (int64_t k = 0; k < width; k += largest.sizes[FEATURES]) {
                move(&p, &largest, samples, width, first, row, k);
                add_patch(&p, record_at(records, first, width), width, k);
            }
            for (int64_t i = 0; i < p.box.sizes[OBJECTS]; i++) {
                record *r = record_at(records, first + i, width);
                if (r->unit == 0) r->unit = 1;
                r->pending += (double)p.box.sizes[ROWS] / r->unit;
                r->count += (double)p.box.sizes[ROWS];
                settle_record(how, r);
            }
        }
}
