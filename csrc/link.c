/* The two loops over a cluster's distances that agglomeration spends its time in. */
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

/* The distances to the union of clusters x and y, from those to each (Lance and Williams).
 * Operations are in the order that SciPy uses, because rounding decides among equal distances. */
void KERNEL(join_rows)(dissim_link method, const void *first, const void *second,
                       const void *sizes, int64_t count, int64_t x, int64_t y, void *out) {
    const real *restrict to_x = first, *restrict to_y = second, *restrict size = sizes;
    real *restrict joined = out;
    const real nx = size[x], ny = size[y], between = to_x[y];
    switch (method) {
    case LINK_COMPLETE:
        for (int64_t i = 0; i < count; i++) joined[i] = to_x[i] > to_y[i] ? to_x[i] : to_y[i];
        break;
    case LINK_AVERAGE:
        for (int64_t i = 0; i < count; i++) joined[i] = (nx * to_x[i] + ny * to_y[i]) / (nx + ny);
        break;
    case LINK_WEIGHTED:
        for (int64_t i = 0; i < count; i++) joined[i] = (real)0.5 * (to_x[i] + to_y[i]);
        break;
    case LINK_WARD:
        for (int64_t i = 0; i < count; i++) {
            real t = 1 / (nx + ny + size[i]);
            joined[i] = real_sqrt((size[i] + nx) * t * to_x[i] * to_x[i] +
                                  (size[i] + ny) * t * to_y[i] * to_y[i] -
                                  size[i] * t * between * between);
        }
    }
}
