#include "collect.h"

double KERNEL(reach)(const dissim_collector *collector, int64_t i) {
    return reach_of(collector, i, pair_slack(collector->pairs.a.width));
}

void KERNEL(verify)(const dissim_pairs *pairs, kept_pair *candidates, int count, int side) {
    real values[MOST_LISTED];
    double sides[MOST_LISTED];
    KERNEL(listed_values)(pairs, 0, 0, candidates, count, values, side ? sides : NULL);
    for (int at = 0; at < count; at++)
        candidates[at].key =
            side && (sides[at] < 0) != (side < 0) ? NAN : key_of(pairs->form, values[at]);
}

uint64_t KERNEL(offer_many)(dissim_collector *c, kept_pair *candidates, int count, int side) {
    if (!count) return 0;
    KERNEL(verify)(&c->pairs, candidates, count, side);
    c->tally.verified += count;
    if (c->goal == GOAL_PAIRS || c->goal == GOAL_FILL) {
        /* No limit falls, and a branch on each key would often be mispredicted. */
        int within = 0;
        for (int at = 0; at < count; at++) {
            const kept_pair pair = candidates[at];
            candidates[within] = pair, within += pair.key <= c->limit;
        }
        count = within;
    }
    uint64_t changed = 0;
    for (int at = 0; at < count; at++)
        changed |= (uint64_t)collect(c, candidates[at].i, candidates[at].j, candidates[at].key)
                   << at;
    return changed;
}

/* Collects what another collector holds by itself: the pairs that it kept, or nearest rows. */
void KERNEL(absorb)(dissim_collector *c, const dissim_collector *other) {
    const kept_pair *kept = other->kept;
    for (int64_t at = 0; at < smaller(other->kept_count, other->capacity); at++)
        collect(c, kept[at].i, kept[at].j, kept[at].key);
    if (other->goal != GOAL_NEAREST) return;
    for (int64_t at = 0; at < c->pairs.a.count * c->k; at++)
        keep_nearest(c, at / c->k, (entry){((const real *)other->keys)[at], index_at(other, at)});
}

/* Copies a row's entries out in order. Distances spread smoothly, so dealing them into as many
 * buckets by size does nearly all of the work. `ends` has room for count + 1 positions. */
static void sort_out(const dissim_collector *c, int64_t start, int64_t count, entry *entries,
                     int32_t *ends) {
    const real *keys = (const real *)c->keys + start;
    real low = INFINITY, high = -INFINITY;
    for (int64_t e = 0; e < count; e++)
        low = keys[e] < low ? keys[e] : low, high = keys[e] > high ? keys[e] : high;
    double per_unit = (double)(count - 1) / ((double)high - low);
    if (!(per_unit > 0 && per_unit < INFINITY)) {
        for (int64_t e = 0; e < count; e++) entries[e] = (entry){keys[e], index_at(c, start + e)};
        KERNEL(sort_entries)(entries, count);
        return;
    }
#define BUCKET(key) (int64_t)(((double)(key) - low) * per_unit)
    memset(ends, 0, (size_t)(count + 1) * sizeof *ends);
    for (int64_t e = 0; e < count; e++) ends[BUCKET(keys[e]) + 1]++;
    for (int64_t b = 1; b < count; b++) ends[b] += ends[b - 1];
    for (int64_t e = 0; e < count; e++)
        entries[ends[BUCKET(keys[e])]++] = (entry){keys[e], index_at(c, start + e)};
#undef BUCKET
    for (int64_t b = 0, first = 0; b < count; first = ends[b++])
        if (ends[b] - first > FEW_ENTRIES) KERNEL(sort_entries)(entries + first, ends[b] - first);
    insertion_sort(entries, count);
}

/* Orders each query's entries nearest first, and turns their keys back into values. Rows begin at
 * `starts`, or have k entries each without them. scratch has 24 bytes per entry of the longest. */
void KERNEL(sort_rows)(const dissim_collector *c, const int64_t *starts, int64_t top,
                       int64_t bottom, void *scratch) {
    entry *entries = scratch;
    for (int64_t i = top; i < bottom; i++) {
        int64_t start = starts ? starts[i] : i * c->k,
                count = starts ? starts[i + 1] - start : c->k;
        if (count > 1 && (starts || c->k > SORTED_K)) {
            sort_out(c, start, count, entries, (int32_t *)(entries + count));
            for (int64_t e = 0; e < count; e++)
                store_at(c, start + e, entries[e].key, entries[e].row);
        }
        real *keys = (real *)c->keys + start;
        if (is_similarity(c->pairs.form))
            for (int64_t e = 0; e < count; e++) keys[e] = -keys[e];
    }
}
