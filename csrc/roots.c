/* The square roots in the formulas of dissim.bounds, which NumPy takes in narrow vectors. */
#include "widened.h"

void KERNEL(take_roots)(double *values, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        v_store_upto(values + i, v_sqrt(v_load_upto(values + i, count - i)), count - i);
}
