/* Turns a tile's sums into values of a measure, and marks those that rounding may have spoilt. */
#pragma once

#include "tile.h"

typedef enum {
    EXPECTED_FROM_DIFFERENCE,
    EXPECTED_FROM_CENTRED,
    SINE_FROM_DIFFERENCE,
    SINE_FROM_CENTRED,
    SINE_FROM_COMPLEX_DIFFERENCE,
    SINE_FROM_COMPLEX_CENTRED,
    ANGLE_FROM_PRODUCT,
    ANGLE_FROM_COMPLEX_PRODUCT,
} epilogue;

INLINE epilogue epilogue_of(const dissim_plan *plan) {
    bool is_centred = plan->method == METHOD_CENTRED;
    if (plan->pairs.measure == MEASURE_EXPECTED)
        return is_centred ? EXPECTED_FROM_CENTRED : EXPECTED_FROM_DIFFERENCE;
    bool is_real = plan->pairs.measure == MEASURE_REAL;
    if (plan->method == METHOD_PRODUCT)
        return is_real ? ANGLE_FROM_PRODUCT : ANGLE_FROM_COMPLEX_PRODUCT;
    if (is_centred) return is_real ? SINE_FROM_CENTRED : SINE_FROM_COMPLEX_CENTRED;
    return is_real ? SINE_FROM_DIFFERENCE : SINE_FROM_COMPLEX_DIFFERENCE;
}

/* Whether complex rows are turned towards the centre. No such matrix is reduced. */
INLINE bool is_turned(epilogue kind) {
    return kind == SINE_FROM_COMPLEX_DIFFERENCE || kind == SINE_FROM_COMPLEX_CENTRED;
}

INLINE bool is_complex(epilogue kind) {
    return is_turned(kind) || kind == ANGLE_FROM_COMPLEX_PRODUCT;
}

/* `sum` comes from the tile; for complex rows the imaginary part lies one line below it.
 * `norms` and `traces` are those of the two rows, added. Lanes to redo, being at most `doubt` times
 * their scale plus `floor`, are set in `doubtful`. A centred cosine lacks the rows' signs. */
INLINE vec finish(epilogue kind, dissim_form form, const real *sum, vec norms, vec traces,
                  vec doubt, vec floor, uint32_t *doubtful) {
    const vec one = v_set(1);
    vec x = v_load(sum), squared;
    if (kind == EXPECTED_FROM_CENTRED || kind == SINE_FROM_CENTRED ||
        kind == SINE_FROM_COMPLEX_CENTRED)
        x = v_fnma(v_set(2), x, norms);
    switch (kind) {
    case EXPECTED_FROM_DIFFERENCE:
        *doubtful = 0;
        squared = v_add(x, traces);
        break;
    case EXPECTED_FROM_CENTRED:
        *doubtful = v_not_above(x, v_fma(doubt, norms, floor));
        squared = v_add(x, traces);
        break;
    case SINE_FROM_DIFFERENCE:
    case SINE_FROM_CENTRED:
    case SINE_FROM_COMPLEX_DIFFERENCE:
    case SINE_FROM_COMPLEX_CENTRED: {
        /* x is the squared chord, 2 - 2 cos. The traces make it 2 for an undefined direction. */
        x = v_add(x, traces);
        squared = v_min(v_fnma(v_mul(x, v_set(0.25)), x, x), one);
        if (is_complex(kind))
            squared = v_fnma(v_load(sum + TILE_COLS), v_load(sum + TILE_COLS), squared);
        /* A real chord of exactly zero from differences is right as it stands. */
        if (kind == SINE_FROM_DIFFERENCE) floor = v_set(-REAL_LEAST);
        if (kind == SINE_FROM_DIFFERENCE || kind == SINE_FROM_COMPLEX_DIFFERENCE) norms = v_abs(x);
        *doubtful = v_not_above(squared, v_fma(doubt, norms, floor));
        if (!is_similarity(form)) break;
        *doubtful |= v_not_above(one, traces); /* an undefined direction's cosine is exactly 0 */
        x = v_fnma(v_set(0.5), x, one);
        return form == FORM_COS ? x : form == FORM_ABSCOS ? v_abs(x) : v_mul(x, x);
    }
    default: {
        vec im = kind == ANGLE_FROM_COMPLEX_PRODUCT ? v_load(sum + TILE_COLS) : v_zero();
        squared = v_fnma(x, x, one);
        if (kind == ANGLE_FROM_COMPLEX_PRODUCT) squared = v_fnma(im, im, squared);
        *doubtful = form == FORM_DOT ? 0 : v_not_above(squared, doubt);
        if (form == FORM_COS || form == FORM_DOT) return x;
        if (form == FORM_ABSCOS && kind == ANGLE_FROM_PRODUCT) return v_abs(x);
        if (is_similarity(form)) squared = v_fma(im, im, v_mul(x, x));
    }
    }
    return form == FORM_ROOT || form == FORM_ABSCOS ? v_sqrt(squared) : squared;
}
