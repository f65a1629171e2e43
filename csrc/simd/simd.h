/* The vector interface that every kernel is written against.
 *
 * CMake compiles each kernel once per instruction set (DISSIM_ISA) and dtype (DISSIM_BITS).
 * An instruction set's header defines:
 *
 *   vec, LANES               a vector of `real`; LANES is even
 *   TILE_ROWS, TILE_VECS     the register tile; TILE_ROWS is even, TILE_VECS * LANES <= 32
 *   v_set, v_load, v_store   broadcast; unaligned load and store
 *   v_load_first(p, n)       the first n < LANES values then zeros, reading no further
 *   v_load_floats(p)         LANES floats, widened to `real`
 *   v_load_first_floats      likewise for the first n < LANES floats
 *   v_add, v_sub, v_mul, v_div, v_sqrt, v_min, v_max
 *   v_fma(a, b, c)           c + a b, fused where the CPU can
 *   v_fnma(a, b, c)          c - a b, likewise
 *   v_not_above(a, b)        one bit per lane, set unless a > b (so set for NaN)
 *   v_if_less(a, b, x, y)    x in the lanes where a < b, and y in the others
 *   v_sum(a)                 the lanes added in a fixed order, with the same bits after v_swap_pairs
 *   v_sums(x)                in lane i, the very bits of v_sum(x[i])
 *   v_swap_pairs(a)          lanes 1, 0, 3, 2, ...
 *   v_transpose, SQUARE      copies a SQUARE x SQUARE block, transposed; SQUARE divides LANES
 *
 * and, in the float32 build, for the integer screen:
 *
 *   words                    2 LANES 16-bit integers, whose arithmetic wraps
 *   w_load, w_store, w_add, w_shift_right (keeping the sign)
 *   w_add_products(s, a, b)  s[i] + a[0] b[2i] + a[1] b[2i + 1], for signed bytes b and two bytes a
 *                            that are stored twice over, raised by BYTE_OFFSET
 *   v_load_words(p)          LANES 16-bit integers, as floats
 */
#pragma once

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#if DISSIM_BITS == 64
typedef double real;
#define ROUNDOFF (DBL_EPSILON / 2)
#define REAL_LEAST DBL_MIN
#define REAL_MOST DBL_MAX
#define real_sqrt sqrt
#else
typedef float real;
#define ROUNDOFF (FLT_EPSILON / 2)
#define REAL_LEAST FLT_MIN
#define REAL_MOST FLT_MAX
#define real_sqrt sqrtf
#endif

#ifdef DISSIM_COMPACT /* for instrumented builds, which would take many minutes unrolled */
#define INLINE static inline __attribute__((unused))
#define NOINLINE static __attribute__((noinline))
#define UNROLL
#define UNROLL_TWICE
#else
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#ifdef __clang__ /* which reads a count as a factor, and takes minutes over nested loops */
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define UNROLL_TWICE _Pragma("GCC unroll 2")
#endif

#define VECTORISE _Pragma("GCC unroll 1") /* unrolled first, a short loop would stay scalar */

#include DISSIM_ISA_HEADER

#define TILE_COLS (TILE_VECS * LANES)

INLINE vec v_zero(void) { return v_set(0); }
INLINE vec v_abs(vec a) { return v_max(a, v_sub(v_zero(), a)); }

/* Up to LANES values, padded with zeros. */
INLINE vec v_load_upto(const real *p, int64_t n) {
    return n >= LANES ? v_load(p) : v_load_first(p, (int)n);
}

/* The position of the lowest set bit, which must exist. */
INLINE int lowest_bit(uint32_t bits) { return __builtin_ctz(bits); }

/* A hint that never faults. */
INLINE void prefetch(const void *p) { __builtin_prefetch(p); }
