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

/* Insertion is the quickest sort for this many, or for entries no farther from their places. */
#define FEW_ENTRIES 16

INLINE void insertion_sort(entry *entries, int64_t count) {
    for (int64_t i = 1, at; i < count; i++) {
        entry next = entries[i];
        for (at = i; at > 0 && precedes(next, entries[at - 1]); at--) entries[at] = entries[at - 1];
        entries[at] = next;
    }
}

void KERNEL(sort_entries)(entry *entries, int64_t count);
