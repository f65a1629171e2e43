/* Keys with row numbers, ordered by key and then by row, so that no two are equal. */
#pragma once

#include "kernel.h"

typedef struct {
    real key;
    int32_t row;
} entry;

INLINE bool precedes(entry a, entry b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.row < b.row));
}

/* Moves the `rank` first entries to the front, in any order. */
void KERNEL(select_entries)(entry *entries, int64_t count, int64_t rank);

void KERNEL(sort_entries)(entry *entries, int64_t count);
