/* Leading eigenvectors without BLAS or LAPACK, whose threads would spin against ours.
 *
 * Squaring a matrix squares the ratios of its eigenvalues, so its powers soon have no other
 * direction left in their columns. No start is needed, and so none can be unlucky.
 */
#include "pair.h"

#define MOST_SQUARINGS 64
/* From this purity on, the other eigenvalues of the square are below 3e-5 of the first, and a few
 * products with a vector finish the work more cheaply than squaring would. */
#define NEARLY_PURE 0.99
#define LAST_PRODUCTS 4

/* The step that Lanczos' method is made of. */
void KERNEL(add_multiple)(void *to, const void *from, double factor, int64_t count) {
    real *restrict sums = to;
    for (int64_t k = 0; k < count; k++) sums[k] += (real)factor * ((const real *)from)[k];
}

static real trace(const real *matrix, int64_t n) {
    real sum = 0;
    for (int64_t i = 0; i < n; i++) sum += matrix[i * n + i];
    return sum;
}

/* May write LANES values beyond `to`. */
static void square(const real *from, int64_t n, real factor, real *to) {
    for (int64_t i = 0; i < n; i += 8)
        for (int64_t j = (n - 1) / LANES * LANES; j >= 0; j -= LANES) {
            vec sums[8];
            const real *rows[8];
            UNROLL for (int r = 0; r < 8; r++)
                sums[r] = v_zero(), rows[r] = from + smaller(i + r, n - 1) * n;
            for (int64_t k = 0; k < n; k++) {
                vec line = v_load_upto(from + k * n + j, n - j);
                UNROLL for (int r = 0; r < 8; r++)
                    sums[r] = v_fma(v_set(rows[r][k]), line, sums[r]);
            }
            /* A line's overhang lands on the next line's start, which is written later. */
            UNROLL for (int r = 0; r < 8; r++)
                if (i + r < n) v_store(to + (i + r) * n + j, v_mul(sums[r], v_set(factor)));
        }
}

/* For an n x n matrix whose eigenvalues are real and not negative. The vector has any length, and
 * is zero if the matrix is. scratch holds 2 (n n + 16) values. */
void KERNEL(leading_vector)(const void *matrix, int64_t n, void *vector, void *scratch) {
    real *power = scratch, *next = power + n * n + 16;
    real total = trace(matrix, n), purity = 0;
    for (int64_t k = 0; k < n * n; k++)
        power[k] = total > 0 ? ((const real *)matrix)[k] / total : 0;
    total = total > 0;
    /* The trace of the square over the square of the trace rises until nothing more is lost. */
    for (int round = 0; round < MOST_SQUARINGS && total > purity * (1 + 8 * ROUNDOFF); round++) {
        square(power, n, 1 / (total * total), next);
        real *swapped = power;
        power = next, next = swapped;
        purity = round ? total : 0, total = trace(power, n);
        if (total > NEARLY_PURE) break;
    }
    int64_t best = 0;
    for (int64_t j = 1; j < n; j++)
        if (power[j * n + j] > power[best * n + best]) best = j;
    real *found = vector;
    for (int64_t i = 0; i < n; i++) found[i] = power[i * n + best];
    for (int product = 0; product < LAST_PRODUCTS; product++) {
        memcpy(next, found, (size_t)n * sizeof(real));
        for (int64_t i = 0; i < n; i++) found[i] = (real)dot(power + i * n, next, n);
    }
}
