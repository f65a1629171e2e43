/* Any CPU: 16-byte vectors in plain C, which compilers map to the baseline's own registers. */
#pragma once

#define LANES (128 / DISSIM_BITS)
#define TILE_ROWS 4
#define TILE_VECS 2
#define SQUARE LANES

#ifdef __GNUC__
typedef real vec __attribute__((vector_size(16)));
#define LANE(a) (a)[i]
#else
typedef struct { real lane[LANES]; } vec;
#define LANE(a) (a).lane[i]
#endif

#define EACH_LANE UNROLL for (int i = 0; i < LANES; i++)
#define LANEWISE(value) vec out = {0}; EACH_LANE LANE(out) = (value); return out

INLINE vec v_set(real x) { LANEWISE(x); }
INLINE vec v_load(const real *p) { vec a; memcpy(&a, p, sizeof a); return a; }
INLINE void v_store(real *p, vec a) { memcpy(p, &a, sizeof a); }
INLINE vec v_load_first(const real *p, int n) { LANEWISE(i < n ? p[i] : 0); }
INLINE vec v_load_floats(const float *p) { LANEWISE(p[i]); }
INLINE vec v_load_first_floats(const float *p, int n) { LANEWISE(i < n ? p[i] : 0); }
INLINE vec v_div(vec a, vec b) { LANEWISE(LANE(a) / LANE(b)); }
INLINE vec v_min(vec a, vec b) { LANEWISE(LANE(a) < LANE(b) ? LANE(a) : LANE(b)); }
INLINE vec v_max(vec a, vec b) { LANEWISE(LANE(a) > LANE(b) ? LANE(a) : LANE(b)); }
INLINE vec v_sqrt(vec a) { LANEWISE(real_sqrt(LANE(a))); }

#ifdef __GNUC__
INLINE vec v_add(vec a, vec b) { return a + b; }
INLINE vec v_sub(vec a, vec b) { return a - b; }
INLINE vec v_mul(vec a, vec b) { return a * b; }
INLINE void prefetch(const void *p) { __builtin_prefetch(p); }
#else
INLINE vec v_add(vec a, vec b) { LANEWISE(LANE(a) + LANE(b)); }
INLINE vec v_sub(vec a, vec b) { LANEWISE(LANE(a) - LANE(b)); }
INLINE vec v_mul(vec a, vec b) { LANEWISE(LANE(a) * LANE(b)); }
INLINE void prefetch(const void *p) { (void)p; }
#endif

INLINE vec v_fma(vec a, vec b, vec c) { return v_add(c, v_mul(a, b)); }
INLINE vec v_fnma(vec a, vec b, vec c) { return v_sub(c, v_mul(a, b)); }

INLINE vec v_swap_pairs(vec a) {
    real lanes[LANES];
    v_store(lanes, a);
    LANEWISE(lanes[i ^ 1]);
}

INLINE real v_sum(vec a) {
    real sum = 0;
    EACH_LANE sum += LANE(a);
    return sum;
}

INLINE uint32_t v_not_above(vec a, vec b) {
    uint32_t bits = 0;
    EACH_LANE bits |= (uint32_t)!(LANE(a) > LANE(b)) << i;
    return bits;
}

INLINE void v_transpose(const real *from, int64_t from_stride, real *to, int64_t to_stride) {
    UNROLL for (int k = 0; k < SQUARE; k++)
        EACH_LANE to[k * to_stride + i] = from[i * from_stride + k];
}
