/* Finds the nearest lines of real sparse rows. The centres are turned into a table with a line for
 * each column, so a stored value meets all of them a vector at a time. */
#include "assign.h"
#include "pack.h"

#define MOST_VECS 6
#define COLUMNS_AT_ONCE 64

INLINE int64_t line_of(const dissim_pairs *pairs) { return round_up(pairs->a.count, LANES); }

/* Returns the bytes that `prepared` needs, which is all that it does if that is NULL. */
int64_t KERNEL(tabulate_centres)(const dissim_pairs *pairs, void *prepared) {
    const int64_t width = pairs->a.width, line = line_of(pairs);
    for (int64_t first = 0; prepared && first < width; first += COLUMNS_AT_ONCE) {
        int64_t columns = smaller(COLUMNS_AT_ONCE, width - first);
        real *to = (real *)line_aligned(prepared) + first * line;
        for (int64_t k = 1; k <= columns; k++) v_store(to + k * line - LANES, v_zero());
        KERNEL(transpose)(row_of(&pairs->a, 0) + first, width, pairs->a.count, columns, to, line);
    }
    return width * line * (int64_t)sizeof(real) + CACHE_LINE;
}

INLINE void multiply(int vecs, const stored_row *row, const real *table, int64_t line, real *out) {
    vec sums[MOST_VECS];
    UNROLL for (int v = 0; v < vecs; v++) sums[v] = v_zero();
    for (int64_t at = 0; at < row->count; at++) {
        const real *centres = table + column_at(row, at) * line;
        UNROLL for (int v = 0; v < vecs; v++)
            sums[v] = v_fma(v_set(row->values[at]), v_load(centres + v * LANES), sums[v]);
    }
    UNROLL for (int v = 0; v < vecs; v++) v_store(out + v * LANES, v_abs(sums[v]));
}

static void find_cosines(const stored_row *row, const real *table, int64_t line, real *out) {
    for (int64_t at = 0; at < line; at += MOST_VECS * LANES) switch ((line - at) / LANES) {
        case 1: multiply(1, row, table + at, line, out + at); break;
        case 2: multiply(2, row, table + at, line, out + at); break;
        case 3: multiply(3, row, table + at, line, out + at); break;
        case 4: multiply(4, row, table + at, line, out + at); break;
        case 5: multiply(5, row, table + at, line, out + at); break;
        default: multiply(MOST_VECS, row, table + at, line, out + at);
    }
}

/* Both rows have length 1, so a cosine is within `error`. The pair kernel's 1 - cos^2 then rounds
 * once if the angle is wide, and is otherwise well within the tolerance. */
static int64_t nearest_line(const dissim_pairs *pairs, int64_t row, const real *cosines,
                            double error) {
    const int64_t count = pairs->a.count;
    vec most = v_load(cosines);
    for (int64_t i = LANES; i < count; i += LANES) most = v_max(most, v_load(cosines + i));
    real lanes[LANES];
    v_store(lanes, most);
    UNROLL for (int half = LANES / 2; half; half /= 2)
        UNROLL for (int at = 0; at < half; at++)
            lanes[at] = lanes[at + half] > lanes[at] ? lanes[at + half] : lanes[at];
    const real largest = lanes[0];
    if ((largest + error) * (largest + error) < ROUNDOFF / 4) return 0; /* every value is 1 */
    const double low = at_least_zero(largest - error);
    const double slack = largest + error < 0.8 ? 4 * ROUNDOFF : TOLERANCE;
    /* The factor allows for rounding it to the cosines' dtype. */
    const real rival =
        (real)((sqrt(at_least_zero(low * low - slack)) - error) * (1 - 2 * ROUNDOFF));
    int64_t nearest = 0, strips = 0;
    uint32_t rivals = 0;
    for (int64_t i = 0; i < count; i += LANES) {
        const uint32_t some = v_not_above(v_set(rival), v_load(cosines + i));
        rivals |= some, strips += some != 0, nearest += some ? i : 0;
    }
    /* The padding is zero, and so no rival if there is only one. */
    if (strips == 1 && !(rivals & (rivals - 1))) return nearest + lowest_bit(rivals);
    real least = INFINITY, value;
    nearest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (cosines[i] < rival) continue;
        KERNEL(pair)(pairs, i, row, &value);
        if (value < least) least = value, nearest = i;
    }
    return nearest;
}

/* Such rows are too near right angles to have margins. */
void KERNEL(assign_sparse)(const dissim_pairs *pairs, const dissim_assignment *state, int64_t start,
                           int64_t stop, move_list *moves, real *cosines) {
    for (int64_t i = start; i < stop; i++) {
        const stored_row row = stored_of(&pairs->b, 1, i);
        find_cosines(&row, line_aligned(state->prepared), line_of(pairs), cosines);
        double error = 2 * (double)(row.count + 4) * ROUNDOFF;
        relabel(state, moves, i, nearest_line(pairs, i, cosines, error), 0);
    }
}
