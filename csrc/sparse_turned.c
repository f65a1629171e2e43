/* The search for dense queries, which no filter helps, and for a few that would not repay listing
 * the base: they are the listed side, and each row of the base meets a batch of them at once. */
#include "sparse_floor.h"

#define ROOM (DISSIM_TURNED_BATCH + LANES)

int64_t KERNEL(turned_bytes)(const dissim_pairs *pairs) {
    return (longest_of(&pairs->b, parts_of(pairs->measure)) + 2) * (int64_t)sizeof(term);
}

void KERNEL(probe_turned)(dissim_collector *c, const dissim_postings *index, dissim_block block,
                          void *scratch) {
    const dissim_pairs *pairs = &c->pairs;
    const int parts = parts_of(pairs->measure);
    const int64_t batch = block.bottom - block.top;
    const double slack = sparse_slack(pairs);
    real floors[ROOM], re[ROOM] = {0}, im[ROOM] = {0};
    product_sums sums = {re, parts == 2 ? im : NULL, block.top, block.bottom, NULL, 0, -1};
    for (int64_t at = 0; at < batch + LANES; at++)
        floors[at] = at < batch ? (real)floor_of(c, block.top + at, slack) : INFINITY;
    for (int64_t j = block.left; j < block.right; j++) {
        double size;
        const int64_t count = KERNEL(terms_of)(index, &pairs->b, parts, j, scratch, &size);
        KERNEL(multiply)(index, scratch, count, &sums);
        const vec error = v_set((real)error_of(pairs, index, slack, count, size));
        for (int64_t at = 0; at < batch; at += LANES) {
            const vec bound = v_add(scores_at(&sums, parts, pairs->form != FORM_COS, at), error);
            v_store(re + at, v_zero()), v_store(im + at, v_zero());
            for (uint32_t lanes = v_not_above(v_load(floors + at), bound); lanes;
                 lanes &= lanes - 1) {
                const int64_t place = at + lowest_bit(lanes);
                if (place < batch && offer(c, block.top + place, j, 0))
                    floors[place] = (real)floor_of(c, block.top + place, slack);
            }
        }
    }
    c->tally.bounded += batch * (block.right - block.left);
}
