/* Any CPU: 16-byte vectors in plain C, which compilers map to the baseline's own registers. */
#pragma once

#define LANES (128 / DISSIM_BITS)
#define TILE_ROWS 4
#define TILE_VECS 2
#define SQUARE LANES

typedef real vec __attribute__((vector_size(16)));

#define EACH_LANE UNROLL for (int i = 0; i < LANES; i++)
#define LANEWISE(value) vec out = {0}; EACH_LANE out[i] = (value); return out

INLINE vec v_load(const real *p) { vec a; memcpy(&a, p, sizeof a); return a; }
INLINE void v_store(real *p, vec a) { memcpy(p, &a, sizeof a); }
INLINE vec v_load_first(const real *p, int n) { LANEWISE(i < n ? p[i] : 0); }
INLINE vec v_load_floats(const float *p) { LANEWISE(p[i]); }
INLINE vec v_load_first_floats(const float *p, int n) { LANEWISE(i < n ? p[i] : 0); }
INLINE vec v_div(vec a, vec b) { LANEWISE(a[i] / b[i]); }
INLINE vec v_sqrt(vec a) { LANEWISE(real_sqrt(a[i])); }

INLINE vec v_add(vec a, vec b) { return a + b; }
INLINE vec v_sub(vec a, vec b) { return a - b; }
INLINE vec v_mul(vec a, vec b) { return a * b; }
INLINE vec v_set(real x) { return x - (vec){0}; }

#if DISSIM_BITS == 64
typedef int64_t truths __attribute__((vector_size(16)));
#else
typedef int32_t truths __attribute__((vector_size(16)));
#endif
INLINE vec v_if_less(vec a, vec b, vec x, vec y) {
    truths less = (truths)(a < b);
    return (vec)(((truths)x & less) | ((truths)y & ~less));
}

INLINE uint32_t v_not_above(vec a, vec b) {
#if DISSIM_BITS == 64
    truths bits = ~(truths)(a > b) & (truths){1, 2};
    return (uint32_t)(bits[0] | bits[1]);
#else
    typedef uint64_t halves __attribute__((vector_size(16)));
    halves bits = (halves)(~(truths)(a > b) & (truths){1, 2, 4, 8});
    uint64_t both = bits[0] | bits[1];
    return (uint32_t)(both | both >> 32);
#endif
}

INLINE vec v_min(vec a, vec b) { return v_if_less(a, b, a, b); }
INLINE vec v_max(vec a, vec b) { return v_if_less(b, a, a, b); }
INLINE vec v_fma(vec a, vec b, vec c) { return v_add(c, v_mul(a, b)); }
INLINE vec v_fnma(vec a, vec b, vec c) { return v_sub(c, v_mul(a, b)); }

INLINE vec v_swap_pairs(vec a) {
    real lanes[LANES];
    v_store(lanes, a);
    LANEWISE(lanes[i ^ 1]);
}

INLINE real v_sum(vec a) {
    real sum = a[0] + a[1];
    return LANES == 2 ? sum : sum + (a[LANES - 2] + a[LANES - 1]);
}

INLINE vec v_sums(const vec x[LANES]) { LANEWISE(v_sum(x[i])); }

INLINE void v_transpose(const real *from, int64_t from_stride, real *to, int64_t to_stride) {
    UNROLL for (int k = 0; k < SQUARE; k++)
        EACH_LANE to[k * to_stride + i] = from[i * from_stride + k];
}

#define BYTE_OFFSET 0

#if DISSIM_BITS == 32
INLINE vec v_load_words(const int16_t *p) { LANEWISE(p[i]); }

typedef uint16_t words __attribute__((vector_size(16)));
typedef int16_t signed_words __attribute__((vector_size(16)));

INLINE words w_load(const void *p) { words a; memcpy(&a, p, sizeof a); return a; }
INLINE void w_store(void *p, words a) { memcpy(p, &a, sizeof a); }

INLINE words w_add(words a, words b) { return a + b; }
INLINE words w_shift_right(words a, int n) { return (words)((signed_words)a >> n); }
INLINE words w_add_products(words sums, const uint32_t *a, const int8_t *b) {
    words x = (uint16_t)*a + (words){0}, y = w_load(b);
    return sums + w_shift_right(x, 8) * w_shift_right(y, 8) +
           w_shift_right(x << 8, 8) * w_shift_right(y << 8, 8);
}
#endif
