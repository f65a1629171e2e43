/* The loops over clusters' distances that agglomeration spends its time in. */
#include "kernel.h"

#define STRETCH (32 * LANES)

/* The position of the first of the least values, or -1 if none is finite. */
int64_t KERNEL(first_least)(const void *values, int64_t count) {
    const real *x = values;
    real least = INFINITY;
    int64_t start = -1, k = 0;
    for (; k + STRETCH <= count; k += STRETCH) {
        vec low[4];
        UNROLL for (int v = 0; v < 4; v++) low[v] = v_load(x + k + v * LANES);
        UNROLL for (int at = 4 * LANES; at < STRETCH; at += 4 * LANES)
            UNROLL for (int v = 0; v < 4; v++) low[v] = v_min(low[v], v_load(x + k + at + v * LANES));
        vec lowest = v_min(v_min(low[0], low[1]), v_min(low[2], low[3]));
        if (v_not_above(v_set(least), lowest) == (1u << LANES) - 1) continue;
        real lanes[LANES];
        v_store(lanes, lowest);
        for (int lane = 0; lane < LANES; lane++)
            if (lanes[lane] < least) least = lanes[lane], start = k;
    }
    for (; k < count; k++)
        if (x[k] < least) least = x[k], start = k;
    while (start >= 0 && x[start] != least) start++;
    return start;
}

/* Sizes or heights: one per entry if `step` is 1, or the same for all if it is 0. */
typedef struct { const real *at; int step; } series;

INLINE series each(const real *values) { return (series){values, 1}; }
INLINE series same(const real *value) { return (series){value, 0}; }

/* The distances from clusters of sizes `others` to unions of x and y, from those to each part (Lance
 * and Williams). Operations are in SciPy's order, because rounding decides among equal distances. */
INLINE void join(dissim_link method, int64_t count, const real *restrict to_x,
                 const real *restrict to_y, series x, series y, series heights, series others,
                 real *restrict out) {
    switch (method) {
    case LINK_COMPLETE:
        for (int64_t i = 0; i < count; i++) out[i] = to_x[i] > to_y[i] ? to_x[i] : to_y[i];
        break;
    case LINK_AVERAGE:
        for (int64_t i = 0; i < count; i++) {
            real nx = x.at[i * x.step], ny = y.at[i * y.step];
            out[i] = (nx * to_x[i] + ny * to_y[i]) / (nx + ny);
        }
        break;
    case LINK_WEIGHTED:
        for (int64_t i = 0; i < count; i++) out[i] = (real)0.5 * (to_x[i] + to_y[i]);
        break;
    case LINK_WARD:
        for (int64_t i = 0; i < count; i++) {
            real nx = x.at[i * x.step], ny = y.at[i * y.step], n = others.at[i * others.step];
            real height = heights.at[i * heights.step], t = 1 / (nx + ny + n);
            out[i] = real_sqrt((n + nx) * t * to_x[i] * to_x[i] + (n + ny) * t * to_y[i] * to_y[i] -
                               n * t * height * height);
        }
    }
}

/* The row of the union of clusters x and y, from theirs. */
void KERNEL(join_rows)(dissim_link method, const void *first, const void *second,
                       const void *sizes, int64_t count, int64_t x, int64_t y, void *out) {
    const real *size = sizes, *to_x = first;
    join(method, count, to_x, second, same(size + x), same(size + y), same(to_x + y), each(size), out);
}

/* Row r's two parts joined, against `count` clusters of these sizes. */
NOINLINE void join_down(const dissim_round *round, int64_t r, int64_t count, const real *to_x,
                        const real *to_y, const real *sizes, real *out) {
    const real *x = round->first_sizes, *y = round->second_sizes, *heights = round->heights;
    join(round->method, count, to_x, to_y, same(x + r), same(y + r), same(heights + r), each(sizes), out);
}

/* A cluster of this size against the unions [from, to). The arrays start at union 0. */
NOINLINE void join_across(const dissim_round *round, real size, int64_t from, int64_t to,
                          const real *to_x, const real *to_y, real *out) {
    const real *x = round->first_sizes, *y = round->second_sizes, *heights = round->heights;
    join(round->method, to - from, to_x + from, to_y + from, each(x + from), each(y + from),
         each(heights + from), same(&size), out + from);
}

INLINE void pick(const real *row, const int32_t *places, int64_t count, real *restrict out) {
    UNROLL for (int64_t i = 0; i < count; i++) out[i] = row[places[i]];
}

/* Rewrites rows [start, stop) of a round in place, and finds each one's nearest cluster.
 * scratch holds 6 values for each new cluster. */
void KERNEL(merge_round)(const dissim_round *round, int64_t start, int64_t stop, void *scratch) {
    const int64_t count = round->count, unions = round->unions;
    const real *first_sizes = round->first_sizes, *second_sizes = round->second_sizes;
    const real *sizes = round->sizes;
    real *x1 = scratch, *x2 = x1 + count, *y1 = x2 + unions, *y2 = y1 + count;
    real *u = y2 + unions, *v = u + unions;
    for (int64_t r = start; r < stop; r++) {
        real *row = (real *)round->matrix + round->starts[round->firsts[r]];
        pick(row, round->firsts + unions, count - unions, x1 + unions);
        pick(row, round->firsts, unions, x1);
        pick(row, round->seconds, unions, x2);
        if (r >= unions) {
            join_across(round, sizes[r], 0, unions, x1, x2, row);
            memcpy(row + unions, x1 + unions, (size_t)(count - unions) * sizeof(real));
        } else {
            const real *other = (real *)round->matrix + round->starts[round->seconds[r]];
            pick(other, round->firsts + unions, count - unions, y1 + unions);
            pick(other, round->firsts, unions, y1);
            pick(other, round->seconds, unions, y2);
            /* Of two unions the earlier is joined first, which keeps the matrix symmetric. */
            join_across(round, first_sizes[r], 0, r, x1, x2, u);
            join_across(round, second_sizes[r], 0, r, y1, y2, v);
            join_down(round, r, r, u, v, sizes, row);
            join_down(round, r, unions - r, x1 + r, y1 + r, first_sizes + r, u + r);
            join_down(round, r, unions - r, x2 + r, y2 + r, second_sizes + r, v + r);
            join_across(round, sizes[r], r, unions, u, v, row);
            join_down(round, r, count - unions, x1 + unions, y1 + unions, sizes + unions, row + unions);
        }
        row[r] = INFINITY;
        round->nearest[r] = KERNEL(first_least)(row, count);
    }
}
