/* A block of a matrix as a matrix of its own.
 *
 * A streamed side is a user's array, of which only the rows of the current window ever exist as
 * a collection's. So a long array beside a short collection is read once, and never copied whole.
 */
#pragma once

#include "kernel.h"

/* The most rows of the streamed side that a window takes. */
int64_t KERNEL(window_rows)(const dissim_plan *plan);

/* Makes `window` the plan of the block, with rows numbered from its corner. Returns false if a
 * streamed direction is refused. */
bool KERNEL(open_window)(const dissim_plan *plan, dissim_block block, void *scratch,
                         dissim_plan *window);

/* Whether a window's streamed means are finite, given a value of each, `step` reals apart. A NaN
 * or an infinity spoils every value of its row, so the rows are read again only if one is spoilt.
 */
bool KERNEL(is_window_finite)(const dissim_plan *window, const real *values, int64_t step);
