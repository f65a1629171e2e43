/* Puts one sparse row in order: columns ascending, duplicates added up, and zeros dropped.
 * Duplicates are added in the order in which they are stored. */
#pragma once

#include "stored.h"

/* Columns that are ranked at once. */
#define FEW 32
/* Ranking compares every two columns, but a vector at a time and without a branch. */
#define MOST_RANKED (12 * FEW)
#define MOST_DIGIT_BITS 9

typedef struct { int64_t column, at; } placed;

/* Room for a row, and for FEW values more. */
typedef struct {
    void *columns;
    bool is_wide;
    real *values;
    placed *order; /* twice the row's length */
} ordered_row;

INLINE void set_column(const ordered_row *to, int64_t at, int64_t column) {
    if (to->is_wide) ((int64_t *)to->columns)[at] = column;
    else ((int32_t *)to->columns)[at] = (int32_t)column;
}

/* A 32-bit column, or -1 if it is out of range. */
INLINE int32_t narrowed(const stored_row *row, int64_t at, int64_t features) {
    if (row->is_wide) {
        const int64_t column = ((const int64_t *)row->columns)[at];
        return (uint64_t)column < (uint64_t)features ? (int32_t)column : -1;
    }
    const int32_t column = ((const int32_t *)row->columns)[at];
    return (uint32_t)column < (uint32_t)features ? column : -1;
}

INLINE bool is_zero(const real *values, int parts, int64_t at) {
    return (values[at * parts] == 0) & (values[at * parts + parts - 1] == 0);
}

/* Copies the columns of a row that is not empty; returns whether it needs nothing more. */
INLINE bool copy_if_tidy(const stored_row *row, int parts, int64_t features, int32_t *columns) {
    for (int64_t at = 0; at < row->count; at++) columns[at] = narrowed(row, at, features);
    int faults = (columns[0] < 0) | is_zero(row->values, parts, 0);
    for (int64_t at = 1; at < row->count; at++)
        faults |= (columns[at] <= columns[at - 1]) | is_zero(row->values, parts, at);
    return !faults;
}

INLINE void add_entry(const stored_row *row, int parts, int64_t at, real *to) {
    UNROLL for (int part = 0; part < parts; part++) to[part] += row->values[at * parts + part];
}

/* Each entry goes to the place given by the number of lower columns, so that duplicates share one
 * and leave zeros after it. Returns whether all the columns are in range. */
INLINE bool place_by_rank(const stored_row *row, int parts, int64_t features, int groups,
                          const ordered_row *to) {
    const int count = (int)row->count;
    int32_t columns[MOST_RANKED], ranks[MOST_RANKED], strays = 0;
    VECTORISE for (int at = 0; at < groups * FEW; at++)
        strays |= columns[at] = at < count ? narrowed(row, at, features) : 0;
    for (int first = 0; first < groups * FEW; first += FEW) {
        int32_t lower[FEW] = {0};
        for (int at = 0; at < count; at++)
            VECTORISE for (int k = 0; k < FEW; k++) lower[k] += columns[at] < columns[first + k];
        memcpy(ranks + first, lower, sizeof lower);
    }
    memset(to->values, 0, (size_t)(groups * FEW * parts) * sizeof(real));
    for (int at = 0; at < count; at++) {
        ((int32_t *)to->columns)[ranks[at]] = columns[at];
        add_entry(row, parts, at, to->values + ranks[at] * parts);
    }
    return strays >= 0;
}

/* The same by a radix sort, for any row. */
NOINLINE bool place_by_digits(const stored_row *row, int parts, int64_t features,
                              const ordered_row *to) {
    const int64_t count = row->count;
    placed *order = to->order, *spare = order + count;
    bool is_sorted = true;
    for (int64_t at = 0; at < count; at++) {
        order[at] = (placed){column_at(row, at), at};
        if ((uint64_t)order[at].column >= (uint64_t)features) return false;
        is_sorted &= at == 0 || order[at - 1].column <= order[at].column;
    }
    int bits = 4;
    while (bits < MOST_DIGIT_BITS && (1 << bits) < count) bits++;
    const int64_t mask = (1 << bits) - 1;
    for (int shift = 0; !is_sorted && shift < 63 && (features - 1) >> shift; shift += bits) {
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
    memset(to->values, 0, (size_t)(count * parts + FEW) * sizeof(real));
    for (int64_t at = 0, rank = 0; at < count; at++) {
        rank = order[at].column == order[rank].column ? rank : at;
        set_column(to, rank, order[at].column);
        add_entry(row, parts, order[at].at, to->values + rank * parts);
    }
    return true;
}

NOINLINE int64_t drop_zeros(const ordered_row *to, int parts, int64_t count) {
    const stored_row row = {.columns = to->columns, .is_wide = to->is_wide};
    int64_t kept = 0;
    for (int64_t at = 0; at < count; at++) {
        if (is_zero(to->values, parts, at)) continue;
        set_column(to, kept, column_at(&row, at));
        for (int part = 0; part < parts; part++)
            to->values[kept * parts + part] = to->values[at * parts + part];
        kept++;
    }
    memset(to->values + kept * parts, 0, (size_t)((count - kept) * parts) * sizeof(real));
    return kept;
}

/* Returns how many entries remain, or -1 if a column is out of range. `values` is set to the
 * row's own if they are many and can stay, or else to those of `to`, padded with zeros to FEW. */
INLINE int64_t put_in_order(const stored_row *row, int parts, int64_t features,
                            const ordered_row *to, const real **values) {
    const int64_t count = row->count;
    int filled = 0;
    *values = to->values;
    if (count <= FEW && !to->is_wide) {
        if (!place_by_rank(row, parts, features, 1, to)) return -1;
        VECTORISE for (int at = 0; at < FEW; at++) filled += !is_zero(to->values, parts, at);
        return filled == count ? count : drop_zeros(to, parts, count);
    }
    if (!to->is_wide && copy_if_tidy(row, parts, features, to->columns)) {
        *values = row->values;
        return count;
    }
    if (count > MOST_RANKED || to->is_wide) {
        if (!place_by_digits(row, parts, features, to)) return -1;
    } else if (!place_by_rank(row, parts, features, (int)(count + FEW - 1) / FEW, to)) {
        return -1;
    }
    int has_zeros = 0;
    for (int64_t at = 0; at < count; at++) has_zeros |= is_zero(to->values, parts, at);
    return has_zeros ? drop_zeros(to, parts, count) : count;
}
