#include "collect.h"

double KERNEL(reach)(const dissim_collector *collector, int64_t i) {
    return reach_of(collector, i, pair_slack(collector->pairs.a.width));
}

/* The search without bounds, for jobs too small to repay preparing any. */
void KERNEL(offer_all)(dissim_collector *c, dissim_block block) {
    /* A few columns at a time, so that the base is read from memory once. */
    for (int64_t left = block.left; left < block.right; left += 16)
        for (int64_t i = block.top; i < block.bottom; i++) {
            if (limit_of(c, i) == -INFINITY) continue;
            int64_t first = c->both_ways ? larger(left, i + 1) : left;
            for (int64_t j = first; j < smaller(left + 16, block.right); j++) {
                c->tally.bounded++;
                offer(c, i, j, 0);
            }
        }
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

/* Orders each query's entries nearest first, and turns their keys back into values. Rows begin at
 * `starts`, or have k entries each without them. scratch holds the longest row's entries. */
void KERNEL(sort_rows)(const dissim_collector *c, const int64_t *starts, int64_t top, int64_t bottom,
                       void *scratch) {
    entry *entries = scratch;
    for (int64_t i = top; i < bottom; i++) {
        int64_t start = starts ? starts[i] : i * c->k, count = starts ? starts[i + 1] - start : c->k;
        for (int64_t e = 0; e < count; e++)
            entries[e] = (entry){((const real *)c->keys)[start + e], index_at(c, start + e)};
        KERNEL(sort_entries)(entries, count);
        for (int64_t e = 0; e < count; e++)
            store_at(c, start + e, key_of(c->pairs.form, entries[e].key), entries[e].row);
    }
}
