/* Checks the offsets and columns of sparse rows, which every other kernel then trusts. */
#include "stored.h"

/* Rows checked as one run of columns, so that short ones still fill vectors. */
#define GROUP 64

INLINE bool are_proper(const dissim_pattern *pattern, bool is_wide, int64_t top, int64_t bottom,
                       int64_t features, bool is_tidy) {
    const stored_row all = {.columns = pattern->columns, .is_wide = is_wide};
    const int64_t start = pattern->starts[top], stop = pattern->starts[bottom];
    if (start == stop || !all.columns) return true;
    int64_t most = column_at(&all, start), least = most, descents = 0;
    for (int64_t at = start + 1; at < stop; at++) {
        const int64_t column = column_at(&all, at);
        most = larger(most, column), least = smaller(least, column);
        descents += column <= column_at(&all, at - 1);
    }
    /* Columns may descend only where a row starts. */
    for (int64_t i = top; i < bottom && is_tidy; i++) {
        const int64_t first = pattern->starts[i];
        if (first > start && first < pattern->starts[i + 1])
            descents -= column_at(&all, first) <= column_at(&all, first - 1);
    }
    return least >= 0 && most < features && !(is_tidy && descents);
}

static bool is_sound(dissim_pattern *pattern, int64_t top, int64_t bottom, int64_t room,
                     int64_t features, bool is_tidy) {
    for (int64_t i = top; i < bottom; i++) {
        const int64_t start = pattern->starts[i], stop = pattern->starts[i + 1];
        if (start < 0 || start > stop || stop > room) return false;
        pattern->longest = larger(pattern->longest, stop - start);
    }
    return pattern->is_wide ? are_proper(pattern, true, top, bottom, features, is_tidy)
                            : are_proper(pattern, false, top, bottom, features, is_tidy);
}

/* The first row that is not a proper run of the `room` columns, or -1. Also finds the longest.
 * If the columns are NULL, only the offsets are checked. */
int64_t KERNEL(first_broken_row)(dissim_pattern *pattern, int64_t count, int64_t room,
                                 int64_t features, bool is_tidy) {
    for (int64_t top = 0; top < count; top += GROUP) {
        const int64_t bottom = smaller(top + GROUP, count);
        if (is_sound(pattern, top, bottom, room, features, is_tidy)) continue;
        while (top + 1 < bottom && is_sound(pattern, top, top + 1, room, features, is_tidy)) top++;
        return top;
    }
    return -1;
}
