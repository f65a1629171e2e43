/* Splits a detour's excess for dissim.bounds.triangle_error, by Gram-Schmidt on its corners. */
#include "widened.h"

#define PANEL 1024 /* reals summed in a row */

typedef struct {
    const double *row, *dual;
} vector;

typedef struct {
    double re, im;
} scalar;

INLINE double size_of(scalar z) { return sqrt(z.re * z.re + z.im * z.im); }
INLINE scalar times(scalar z, double factor) { return (scalar){z.re * factor, z.im * factor}; }

/* The conjugate of a, times b. */
INLINE scalar product(const dissim_triangles *job, const double *a, const double *b) {
    scalar total = {0, 0};
    for (int64_t start = 0; start < job->width; start += PANEL) {
        vec re = v_zero(), im = v_zero();
        for (int64_t k = start; k < smaller(start + PANEL, job->width); k += LANES) {
            vec x = v_load_upto(a + k, job->width - k), y = v_load_upto(b + k, job->width - k);
            re = v_fma(x, y, re);
            if (job->parts == 2) im = v_fma(v_times_i(x), y, im);
        }
        total.re += v_sum(re), total.im += v_sum(im);
    }
    return total;
}

INLINE double squared(const dissim_triangles *job, vector v) {
    return fabs(product(job, v.dual, v.row).re);
}

INLINE void subtract(const dissim_triangles *job, const double *from, scalar share,
                     const double *axis, double *to) {
    for (int64_t k = 0; k < job->width; k += LANES) {
        vec x = v_load_upto(axis + k, job->width - k);
        vec rest = v_fnma(v_set(share.re), x, v_load_upto(from + k, job->width - k));
        if (job->parts == 2) rest = v_fnma(v_set(share.im), v_times_i(x), rest);
        v_store_upto(to + k, rest, job->width - k);
    }
}

/* Leaves in `room` the part of v that is orthogonal to an axis of this squared length.
 * Returns the coordinate that v had along it. */
NOINLINE scalar split(const dissim_triangles *job, vector *v, vector axis, double square,
                      double *room) {
    scalar along = product(job, axis.dual, v->row), share = {along.re / square, along.im / square};
    double *dual = v->dual == v->row ? room : room + job->width;
    subtract(job, v->row, share, axis.row, room);
    if (dual != room) subtract(job, v->dual, share, axis.dual, dual);
    *v = (vector){room, dual};
    return times(share, sqrt(square));
}

INLINE vector corner_of(const dissim_triangles *job, int corner, int64_t i) {
    dissim_corner all = job->corners[corner];
    return (vector){all.rows + i * all.stride, all.duals + i * all.stride};
}

/* The scratch has room for four rows. */
void KERNEL(split_detours)(const dissim_triangles *job, int64_t start, int64_t stop,
                           double *scratch) {
    for (int64_t i = start; i < stop; i++) {
        vector w = corner_of(job, 0, i), y = corner_of(job, 1, i), x = corner_of(job, 2, i);
        double first = squared(job, w), via = sqrt(squared(job, y)), last = sqrt(squared(job, x));
        double plain = x.dual == x.row ? last : sqrt(job->growth * product(job, x.row, x.row).re);

        /* In an orthonormal frame of the span, W = (1, 0), X = (cos, sine) and Y = (y1, y2). */
        scalar cos = times(split(job, &x, w, first, scratch), 1 / last), y2 = {0, 0};
        split(job, &x, w, first, scratch); /* once leaves too much of a nearly parallel row */
        double across = squared(job, x), *room = scratch + 2 * job->width;
        double sine = sqrt(across) > job->noise * plain ? sqrt(across) / last : 0;
        scalar y1 = times(split(job, &y, w, first, room), 1 / via);
        if (sine > 0) y2 = times(split(job, &y, x, across, room), 1 / via);
        double height = sqrt(squared(job, y)) / via;

        double to_w = size_of(y2), shadow = size_of((scalar){size_of(y1), to_w});
        double to_x = size_of((scalar){y1.re * sine - (y2.re * cos.re - y2.im * cos.im),
                                       y1.im * sine - (y2.re * cos.im + y2.im * cos.re)});
        double flat = shadow > job->noise ? (to_w + to_x) / shadow : sine;
        double detour = size_of((scalar){height, to_w}) + size_of((scalar){height, to_x});
        double in_plane = flat > sine ? flat - sine : 0, beyond = detour > flat ? detour - flat : 0;
        double factor = sine > 0 ? 1 + in_plane / sine : 1;
        double fields[5] = {beyond + in_plane, beyond, in_plane, height, factor};
        for (int field = 0; field < 5; field++) job->out[field * job->count + i] = fields[field];
    }
}
