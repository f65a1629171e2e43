/* The prelude of every file that is compiled per instruction set and dtype. */
#pragma once

#include <stddef.h>

#include "dissim.h"
#include "simd/simd.h"

#define PASTE(name, isa, bits) dissim_##name##_##isa##_f##bits
#define EXPAND_AND_PASTE(name, isa, bits) PASTE(name, isa, bits)

/* The linker's name for this build of a function, such as dissim_fill_avx2_f32. */
#define KERNEL(name) EXPAND_AND_PASTE(name, DISSIM_ISA, DISSIM_BITS)
/* Some steps work in one precision, whatever the data's. */
#define KERNEL_F32(name) EXPAND_AND_PASTE(name, DISSIM_ISA, 32)
#define KERNEL_F64(name) EXPAND_AND_PASTE(name, DISSIM_ISA, 64)

#define KERNEL_ENTRY(result, name, parameters) result KERNEL(name) parameters;
#include "kernels.def"
#undef KERNEL_ENTRY

#define TOLERANCE (DISSIM_BITS == 64 ? 1e-11 : 1e-4)

/* Below this, products that underflowed could matter, and the bound on their error fails. */
#define UNDERFLOW_GUARD (REAL_LEAST / ROUNDOFF)

#define CACHE_LINE 64
#define LINE_REALS (CACHE_LINE / (int)sizeof(real))

INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t round_up(int64_t n, int64_t step) { return (n + step - 1) / step * step; }

/* Adds a term to a total that carries its rounding error beside it (Knuth's two-sum). */
INLINE void add_carefully(double *total, double *rest, double term) {
    term += *rest;
    double next = *total + term, taken = next - *total;
    *rest = (*total - (next - taken)) + (term - taken);
    *total = next;
}

INLINE void *line_aligned(void *p) {
    return (char *)p + (CACHE_LINE - (uintptr_t)p % CACHE_LINE) % CACHE_LINE;
}

INLINE const real *row_of(const dissim_rows *rows, int64_t i) {
    return (const real *)rows->values + i * rows->width;
}

/* The vector that row i is multiplied by in an inner product: itself, without a matrix. */
INLINE const real *dual_of(const dissim_rows *rows, int64_t i) {
    return (const real *)(rows->duals ? rows->duals : rows->values) + i * rows->width;
}

/* Consecutive rows, where they lie. */
INLINE dissim_rows slice_of(dissim_rows rows, int parts, int64_t first, int64_t count) {
    if (rows.pattern.starts) {
        rows.pattern.starts += first;
        if (rows.pattern.fills) rows.pattern.fills += first * parts;
    } else {
        if (rows.duals) rows.duals = dual_of(&rows, first);
        rows.values = row_of(&rows, first);
    }
    rows.traces = (const real *)rows.traces + first, rows.count = count;
    return rows;
}

/* Fetches the start of a row, after which the hardware follows on its own. */
INLINE void prefetch_row(const dissim_rows *rows, int64_t i) {
    int64_t reals = smaller(rows->width + LINE_REALS - 1, 8 * LINE_REALS);
    for (int64_t k = 0; k < reals; k += LINE_REALS) prefetch(row_of(rows, i) + k);
}

INLINE real trace_of(const dissim_rows *rows, int64_t i) { return ((const real *)rows->traces)[i]; }

INLINE bool is_similarity(dissim_form form) { return form >= FORM_COS; }

INLINE int parts_of(dissim_measure measure) { return measure == MEASURE_COMPLEX ? 2 : 1; }

INLINE dissim_block whole_of(const dissim_pairs *pairs) {
    return (dissim_block){0, pairs->a.count, 0, pairs->b.count};
}

/* Reals per result: only the cosine of complex vectors is itself complex. */
INLINE int result_parts(const dissim_pairs *pairs) {
    return pairs->measure == MEASURE_COMPLEX && pairs->form == FORM_COS ? 2 : 1;
}

/* i times a vector of interleaved complex numbers. */
INLINE vec v_times_i(vec a) {
    static const real signs[16] = {-1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1};
    return v_mul(v_swap_pairs(a), v_load(signs));
}

/* Interleaved complex numbers times a phase. Packing and surveying must round alike. */
INLINE vec v_turn(vec a, const real phase[2]) {
    return v_fma(v_set(phase[0]), a, v_mul(v_set(phase[1]), v_times_i(a)));
}
