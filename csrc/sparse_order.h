/* Puts one sparse row in order: columns ascending, duplicates added up, and zeros dropped. */
#pragma once

#include "stored.h"

/* Columns that are ranked at once. */
#define FEW 32
/* Ranking compares every two columns, but a vector at a time and without a branch. */
#define MOST_RANKED (12 * FEW)
#define MOST_DIGIT_BITS 9

typedef struct { int64_t column, at; } placed;

/* Room for a row. The values have at least FEW reals, and those start as zeros. */
typedef struct {
    void *columns;
    bool is_wide;
    real *values;
    placed *order; /* twice the row's length */
} ordered_row;

/* A column in 32 bits; one that is out of range stays so. */
INLINE uint32_t narrowed(const stored_row *row, int64_t at) {
    if (!row->is_wide) return ((const uint32_t *)row->columns)[at];
    const uint64_t column = ((const uint64_t *)row->columns)[at];
    return (uint32_t)(column < UINT32_MAX ? column : UINT32_MAX);
}

INLINE int is_zero(const stored_row *row, int parts, int64_t at) {
    return (row->values[at * parts] == 0) & (row->values[at * parts + parts - 1] == 0);
}

/* Copies the columns of a row that is not empty; returns whether it needs nothing more. */
INLINE bool copy_if_tidy(const stored_row *row, int parts, uint32_t features, uint32_t *columns) {
    for (int64_t at = 0; at < row->count; at++) columns[at] = narrowed(row, at);
    int faults = (columns[row->count - 1] >= features) | is_zero(row, parts, 0);
    for (int64_t at = 1; at < row->count; at++)
        faults |= (columns[at] <= columns[at - 1]) | is_zero(row, parts, at);
    return !faults;
}

/* Moves each entry to the place given by the number of lower columns. Does nothing, and returns
 * false, if there is a duplicate, a zero or a column out of range. */
INLINE bool place_by_rank(const stored_row row, int parts, uint32_t features, int groups,
                          const ordered_row *to) {
    const int count = (int)row.count;
    uint32_t columns[MOST_RANKED], ranks[MOST_RANKED], total = 0;
    VECTORISE for (int at = 0; at < groups * FEW; at++)
        columns[at] = at < count ? narrowed(&row, at) : 0;
    for (int first = 0; first < groups * FEW; first += FEW) {
        uint32_t lower[2][FEW / 2] = {{0}};
        VECTORISE for (int at = 0; at < count; at++)
            UNROLL for (int half = 0; half < 2; half++)
                VECTORISE for (int k = 0; k < FEW / 2; k++)
                    lower[half][k] += (columns[at] - columns[first + half * FEW / 2 + k]) >> 31;
        memcpy(ranks + first, lower, sizeof lower);
    }
    /* The ranks of duplicates fall short of 0, 1, 2, ..., and any other fault weighs more. */
    VECTORISE for (int at = 0; at < groups * FEW; at++) {
        const int is_bad = (at < count ? is_zero(&row, parts, at) : 0) | (columns[at] >= features);
        total += is_bad ? MOST_RANKED * MOST_RANKED : ranks[at];
    }
    if (total != (uint32_t)(count * (count - 1) / 2)) return false;
    uint32_t *restrict ordered = to->columns;
    real *restrict values = to->values;
    for (int at = 0; at < count; at++) {
        ordered[ranks[at]] = columns[at];
        UNROLL for (int part = 0; part < parts; part++)
            values[ranks[at] * parts + part] = row.values[at * parts + part];
    }
    return true;
}

/* A radix sort, which is stable. Returns which of the two lists holds the result. */
static placed *sort_placed(placed *order, placed *spare, int64_t count, int64_t features) {
    int bits = 4;
    while (bits < MOST_DIGIT_BITS && (1 << bits) < count) bits++;
    const int64_t mask = (1 << bits) - 1;
    for (int shift = 0; shift < 63 && (features - 1) >> shift; shift += bits) {
        int64_t places[1 << MOST_DIGIT_BITS];
        memset(places, 0, sizeof *places << bits);
        for (int64_t at = 0; at < count; at++) places[order[at].column >> shift & mask]++;
        for (int64_t digit = 0, before = 0; digit <= mask; digit++)
            before += places[digit], places[digit] = before - places[digit];
        for (int64_t at = 0; at < count; at++)
            spare[places[order[at].column >> shift & mask]++] = order[at];
        placed *sorted = spare;
        spare = order, order = sorted;
    }
    return order;
}

/* For any row. Duplicates are added in the order in which they are stored. */
NOINLINE int64_t tidy(stored_row row, int parts, int64_t features, ordered_row to) {
    placed *order = to.order;
    bool is_sorted = true;
    for (int64_t at = 0; at < row.count; at++) {
        order[at] = (placed){column_at(&row, at), at};
        if ((uint64_t)order[at].column >= (uint64_t)features) return -1;
        is_sorted &= at == 0 || order[at - 1].column <= order[at].column;
    }
    if (!is_sorted) order = sort_placed(order, order + row.count, row.count, features);
    int64_t kept = 0;
    for (int64_t at = 0; at < row.count;) {
        const int64_t column = order[at].column;
        real re = 0, im = 0;
        for (; at < row.count && order[at].column == column; at++) {
            re += row.values[order[at].at * parts];
            if (parts == 2) im += row.values[order[at].at * 2 + 1];
        }
        if (to.is_wide) ((int64_t *)to.columns)[kept] = column;
        else ((int32_t *)to.columns)[kept] = (int32_t)column;
        to.values[kept * parts] = re;
        if (parts == 2) to.values[kept * 2 + 1] = im;
        kept += re != 0 || im != 0;
    }
    return kept;
}

/* Returns how many entries remain, or -1 if a column is out of range. `values` is set to those of
 * `to`, or to the row's own if they are more than FEW and can stay. */
INLINE int64_t put_in_order(const stored_row *row, int parts, int64_t features,
                            const ordered_row *to, const real **values) {
    const int64_t count = row->count;
    const uint32_t width = (uint32_t)features;
    *values = to->values;
    if (to->is_wide) return tidy(*row, parts, features, *to);
    if (count <= FEW) {
        if (place_by_rank(*row, parts, width, 1, to)) return count;
    } else if (copy_if_tidy(row, parts, width, to->columns)) {
        *values = row->values;
        return count;
    } else if (count <= MOST_RANKED) {
        if (place_by_rank(*row, parts, width, (int)(count + FEW - 1) / FEW, to)) return count;
    }
    return tidy(*row, parts, features, *to);
}
